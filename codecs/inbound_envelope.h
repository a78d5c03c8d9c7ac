/* Recognises a received message's envelope, and reads its event's fields and headers from it. */
#pragma once

#include "base/buffer.h"
#include "codecs/inbound_body.h"
#include "engine/message.h"
#include "engine/sink.h"

enum inbound_envelope {
    INBOUND_AUTOMATIC,
    INBOUND_BATON,
    INBOUND_CLOUDEVENTS,
    INBOUND_RAYTREE,
};

#define INBOUND_ENVELOPE_NAMES "auto|baton|cloudevents|raytree"

/* What a header means to some envelope. Of several with one name, only the first has a role. */
enum role {
    ROLE_NONE,
    ROLE_ID,
    ROLE_TYPE,
    ROLE_KEY,
    ROLE_CONTENT_TYPE,
    ROLE_CONTENT_ENCODING,
    ROLE_CE_SPECVERSION,
    ROLE_CE_ID,
    ROLE_CE_TYPE,
    ROLE_CE_TIME,
    ROLE_ENTITY_TYPE,
    ROLE_ENTITY_ID,
    ROLE_CHANGE_TYPE,
    ROLE_CORRELATION_ID,
    ROLE_TIMESTAMP,
    ROLE_COUNT,
};

/* What one pass over a message's headers has found. It also holds for a copy of the message. */
struct survey {
    enum inbound_envelope envelope;
    unsigned present; /* a bit for each role */
    unsigned taken;   /* those of them whose headers the event does not keep */
    size_t index[ROLE_COUNT];
    struct buffer roles; /* a byte for each header */
    size_t room;         /* for the texts that survey_open writes */
};

void survey_make(struct survey *survey, const struct message *message, enum wire wire,
                 enum inbound_envelope envelope);
static inline size_t survey_kept_headers(const struct survey *survey, const struct message *message)
{
    size_t count = message->header_count;
    for (unsigned taken = survey->taken; taken; taken &= taken - 1)
        count--;
    return count;
}

/* The body as it came, with its type and encoding from properties or headers. */
struct body survey_body(const struct survey *survey, const struct message *message);
/* Fails if the message lacks what its envelope requires. */
bool survey_check(const struct survey *survey, const struct message *message, struct error *error);
/* Sets the event's message id, type, key and time, and adds its headers, but none for the content's
 * type and encoding. */
void survey_open(const struct survey *survey, const struct message *message, char *room,
                 struct event *event);
