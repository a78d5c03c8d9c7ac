#include "io/postgres/parcel.h"

#include <ctype.h>
#include <unistr.h>

#include "base/timestamp.h"
#include "codecs/json.h"
#include "engine/route.h"
#include "io/postgres/sql.h"

/* A reason can quote bytes that are not text, or end in the middle of a character, and either would
 * fail the whole call. */
static char *printable_reason(const struct event *event)
{
    const char *text = event->outcome == OUTCOME_REJECTED ? event->reason : NULL;
    char *reason =
        slice_copy(slice_of(event->origin && event->origin->fault ? event->origin->fault : text));
    for (char *letter = reason; letter && *letter; letter++)
        if (!isprint((unsigned char)*letter))
            *letter = '?';
    return reason;
}

void outcomes_add(struct outcomes *outcomes, const struct event *event)
{
    char *reason = printable_reason(event);
    sql_array_add(&outcomes->ids, sql_integer(event->id).text);
    sql_array_add(&outcomes->hashes, sql_integer((int64_t)route_order_hash(event)).text);
    sql_array_add(&outcomes->reasons, reason);
    free(reason);
}

void outcomes_free(struct outcomes *outcomes)
{
    buffer_free(&outcomes->ids);
    buffer_free(&outcomes->hashes);
    buffer_free(&outcomes->reasons);
}

static void append_string(struct buffer *json, struct slice text, bool ascii)
{
    size_t start = json->size;
    buffer_commit(json, json_put_string(buffer_reserve(json, json_string_room(text)), text));
    if (!ascii)
        return;
    size_t count;
    uint16_t *units = u8_to_u16((uint8_t *)json->data + start, json->size - start, NULL, &count);
    if (!units)
        return;
    json->size = start;
    for (size_t i = 0; i < count; i++)
        buffer_format(json, units[i] < 0x80 ? "%c" : "\\u%04x", units[i]);
    free(units);
}

/* As PostgreSQL prints jsonb, which is how parked events are read back. */
static struct buffer spell_headers(const struct event *event, bool ascii)
{
    struct buffer json = {0};
    for (size_t i = 0; i < event->header_count; i++) {
        const struct header *header = &event->headers[i];
        buffer_append(&json, i ? SLICE(", ") : SLICE("{"));
        append_string(&json, header->name, ascii);
        buffer_append(&json, SLICE(": "));
        if (header->type == HEADER_JSON)
            buffer_append(&json, header->value);
        else
            append_string(&json, header->value, ascii);
    }
    if (json.size)
        buffer_append(&json, SLICE("}"));
    return json;
}

static void append_bytea(struct buffer *sql, struct slice bytes)
{
    buffer_append(sql, SLICE(", decode('"));
    char *out = buffer_reserve(sql, 2 * bytes.size);
    for (size_t i = 0; i < bytes.size; i++) {
        *out++ = "0123456789abcdef"[(unsigned char)bytes.data[i] >> 4];
        *out++ = "0123456789abcdef"[bytes.data[i] & 15];
    }
    sql->size += 2 * bytes.size;
    buffer_append(sql, SLICE("', 'hex')"));
}

static void append_text(struct buffer *sql, struct slice text)
{
    buffer_append(sql, SLICE(", "));
    sql_append_literal(sql, text);
}

void parcel_append(struct buffer *sql, const struct event *event, bool ascii)
{
    const struct origin *origin = event->origin;
    struct buffer headers = spell_headers(event, ascii);
    char *reason = printable_reason(event);
    char time[TIMESTAMP_BYTES_MAX];
    char *time_end = timestamp_put(time, event->time_us, TIMESTAMP_SHORTEST);
    size_t size =
        event->topic.size + event->key.size + event->type.size + headers.size + event->payload.size;

    buffer_format(sql, "ROW(NULL, %lld, '%lld', '%.*s', now()", (long long)event->id,
                  (long long)route_order_hash(event), (int)(time_end - time), time);
    append_text(sql, event->message_id);
    buffer_format(sql, ", %zu", size);
    const struct slice texts[] = {slice_of(reason), event->topic, event->key, event->type,
                                  buffer_slice(&headers)};
    for (size_t i = 0; i < count_of(texts); i++)
        append_text(sql, texts[i]);
    append_text(sql, origin->binary ? (struct slice){0} : event->payload);
    if (origin->binary)
        append_bytea(sql, event->payload);
    else
        buffer_append(sql, SLICE(", NULL"));
    append_text(sql, origin->name);
    buffer_format(sql, ", %s)::baton.parked", sql_boolean(origin->fault));
    buffer_free(&headers);
    free(reason);
}
