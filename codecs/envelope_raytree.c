/* RayTree's headers and properties, which never name the serializer or the compressor. */
#include "codecs/envelope.h"
#include "codecs/hex.h"
#include "codecs/raytree_forms.h"

enum {
    UUID_BYTES = 16,
    UUID_TEXT_BYTES = 36,
    TICK_DIGITS = 7, /* .NET counts in 100 ns */
};

static bool copy_header(struct draft *draft, struct slice name, enum header_type type,
                        struct error *error)
{
    struct slice value = event_header(draft->event, name);
    if (!value.data)
        return fail(error, "it has no header %s, which RayTree's envelope needs", name.data);
    draft_add(draft, (struct header){name, value, type});
    return true;
}

/* As .NET lays out a Guid: its first three groups are little-endian. */
static bool put_guid(char *out, struct slice text)
{
    static const uint8_t offsets[UUID_BYTES] = {6,  4,  2,  0,  11, 9,  16, 14,
                                                19, 21, 24, 26, 28, 30, 32, 34};
    for (size_t i = 0; i < UUID_BYTES; i++) {
        int byte = text.size == UUID_TEXT_BYTES ? hex_byte(text.data + offsets[i]) : -1;
        if (byte < 0)
            return false;
        out[i] = (char)byte;
    }
    return true;
}

static bool add_correlation_id(struct draft *draft, struct error *error)
{
    struct slice id = draft->event->message_id;
    char guid[UUID_BYTES];
    if (!put_guid(guid, id))
        return fail(error, "its message id is no UUID, which RayTree's envelope needs");
    if (draft->wire == WIRE_KAFKA)
        id = draft_copy(draft, (struct slice){guid, sizeof guid});
    if (draft->wire != WIRE_AMQP)
        draft_add_text(draft, SLICE("correlation_id"), id);
    return true;
}

static bool seal(struct draft *draft, struct error *error)
{
    struct message *message = draft->message;
    draft_clear_headers(draft);
    message->content_type = message->content_encoding = (struct slice){0};
    if (!copy_header(draft, SLICE("entity_type"), HEADER_TEXT, error) ||
        !copy_header(draft, SLICE("entity_id"), HEADER_TEXT, error) ||
        !copy_header(draft, SLICE("change_type"), HEADER_TEXT, error) ||
        !add_correlation_id(draft, error) ||
        !copy_header(draft, SLICE("version"), HEADER_JSON, error))
        return false;
    if (draft->wire == WIRE_AMQP) {
        message->type = (struct slice){0};
        message->content_type = SLICE("application/octet-stream");
        message->typed_headers = message->has_time = true;
        message->time_us = draft->event->time_us;
    } else {
        draft_add_text(draft, SLICE("timestamp"), draft_time(draft, TICK_DIGITS));
    }
    /* Any that the user has added to the mapping. */
    size_t own_count = message->header_count;
    for (size_t i = 0; i < draft->event->header_count; i++) {
        struct header header = draft->event->headers[i];
        if (!header_find(message->headers, own_count, header.name))
            draft_add(draft, header);
    }
    return true;
}

const struct envelope raytree_envelope = {
    .options = raytree_option_table,
    .options_size = sizeof(struct raytree_options),
    .headers_max = 2,
    .seal = seal,
};
