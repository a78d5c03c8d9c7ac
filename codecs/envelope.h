/* An envelope puts an event into the form that some consumers expect: it chooses the message's
 * headers and properties, and may wrap its body. The body is serialized and compressed afterwards.
 *
 * Adding one takes a file, and an entry in each of the two lists below. */
#pragma once

#include "base/buffer.h"
#include "engine/message.h"
#include "engine/sink.h"

enum {
    DRAFT_SCRATCH_COUNT = 2,
};

/* A message in the making, on a codec worker. It starts out in baton's own form. Its content type
 * and encoding name the serializer and the compressor, and become headers where they are no
 * properties. */
struct draft {
    struct message *message;
    const struct event *event;
    const struct sink_config *sink;
    enum wire wire;
    const void *options;
    struct arena *arena;
    size_t header_room;
    struct buffer *scratch; /* DRAFT_SCRATCH_COUNT of the worker's, which start out empty */
};

struct envelope {
    /* Optional. They are given in a map that has the envelope's name. */
    const struct option_spec *options;
    size_t options_size;
    /* Optional. Checks the options and derives more from them. */
    bool (*configure)(void *options, struct error *error);
    /* Optional. Adds what it needs of a row to the settings of the column mapping, which may be
     * null. */
    bool (*map_columns)(void *options, struct setting *columns, struct error *error);
    /* Optional. Frees what configure has made, whether or not that was called. */
    void (*release)(void *options);

    size_t headers_max; /* that it adds beyond the event's own */
    bool fills_null;    /* a null payload may get a body; if it does not, seal clears the content's
                           names */
    /* Null leaves the draft as it is. A failure parks the event, and its text is the reason. */
    bool (*seal)(struct draft *draft, struct error *error);
};

/* In the order of the array. */
#define ENVELOPE_NAMES "baton|cloudevents|raytree|brighter|trendyol|debezium"

extern const struct envelope *const envelopes[];
extern const size_t envelope_count;

extern const struct envelope baton_envelope, cloudevents_envelope, raytree_envelope,
    brighter_envelope, trendyol_envelope, debezium_envelope;

/* Drops the headers, and whatever else baton's own form would send as a header. */
void draft_clear_headers(struct draft *draft);
void draft_add(struct draft *draft, struct header header);
/* Adds nothing for a null value. */
void draft_add_text(struct draft *draft, struct slice name, struct slice value);
/* Removes those of this name, in any letter case, and returns the value of the last. */
struct slice draft_remove(struct draft *draft, struct slice name);

/* Takes what was written into the arena's reserved room, up to `end`. */
struct slice draft_commit(struct draft *draft, const char *end);
struct slice draft_copy(struct draft *draft, struct slice bytes);
/* The event's time in RFC 3339, as timestamp_put writes it. */
struct slice draft_time(struct draft *draft, int fraction_digits);
