/* Writes events on a library caller's connection: any number in one statement, from one binary
 * array for each column. The arrays hold bytes, so the connection's encoding does not matter. */
#include "io/postgres/emit.h"

#include <uuid.h>

#include "base/bytes.h"
#include "codecs/json_reader.h"
#include "codecs/json_writer.h"
#include "codecs/utf8.h"
#include "io/postgres/sql.h"

#define STATEMENT_BYTES_MAX (512 * MIB)

enum {
    COLUMNS_MAX = 7,
    BYTEA_OID = 17,
    BYTEA_ARRAY_OID = 1001,
    UUID_TEXT_BYTES = 36,
};

static const char emit_sql[] =
    "INSERT INTO :\"outbox\" (message_id, topic, key, type, headers, payload, payload_bytes) "
    "SELECT coalesce(convert_from(id, 'UTF8')::uuid, gen_random_uuid()), "
    "convert_from(topic, 'UTF8'), convert_from(key, 'UTF8'), convert_from(type, 'UTF8'), "
    "convert_from(headers, 'UTF8')::jsonb, convert_from(body, 'UTF8'), bytes "
    "FROM unnest($!1) WITH ORDINALITY e (id, topic, key, type, headers, body, bytes, place) "
    "ORDER BY place";

/* What outbox_record in sql/track.sql writes, which is not installed until a table is tracked. */
static const char track_sql[] =
    "INSERT INTO :\"outbox\" (id, topic, key, type, headers, payload, payload_bytes) "
    "OVERRIDING SYSTEM VALUE "
    "SELECT version, convert_from(topic, 'UTF8'), convert_from(key, 'UTF8'), change, "
    "jsonb_build_object('entity_type', convert_from(entity_type, 'UTF8'), "
    "'entity_id', convert_from(id, 'UTF8'), 'change_type', change, 'version', version, "
    "'timestamp', to_char(clock_timestamp() AT TIME ZONE 'UTC', "
    "'YYYY-MM-DD\"T\"HH24:MI:SS.US\"Z\"')), convert_from(body, 'UTF8'), bytes "
    "FROM (SELECT nextval(:'outbox_id_seq') AS version, convert_from(type, 'UTF8') AS change, * "
    "FROM unnest($!1) WITH ORDINALITY e (id, topic, key, type, entity_type, body, bytes, place) "
    "ORDER BY place) numbered";

struct rows {
    PGconn *connection;
    size_t size;
    struct buffer columns[COLUMNS_MAX];
};

static void put_number(struct buffer *out, uint32_t number)
{
    buffer_commit(out, store_be32(buffer_reserve(out, sizeof number), number));
}

static struct rows begin_rows(PGconn *connection, size_t count)
{
    struct rows rows = {.connection = connection};
    /* Dimensions, whether there may be nulls, the items' type, their count and the first index. */
    const uint32_t head[] = {1, 1, BYTEA_OID, count, 1};
    for (size_t i = 0; i < COLUMNS_MAX; i++)
        for (size_t j = 0; j < count_of(head); j++)
            put_number(&rows.columns[i], head[j]);
    return rows;
}

static bool is_text(struct slice bytes)
{
    return !bytes.data || (utf8_is_valid(bytes) && !memchr(bytes.data, '\0', bytes.size));
}

/* Takes five texts and the payload. That goes as text where the database keeps it byte for byte. */
static bool add_row(struct rows *rows, struct slice values[COLUMNS_MAX], struct error *error)
{
    struct slice *text = &values[COLUMNS_MAX - 2];
    for (const struct slice *value = values; value < text; value++)
        if (!is_text(*value))
            return fail(error, "only its payload may have a NUL, or bytes that are not UTF-8");
    const char *encoding = PQparameterStatus(rows->connection, "server_encoding");
    if (!encoding || strcmp(encoding, "UTF8") != 0 || !is_text(*text)) {
        text[1] = text[0];
        text[0] = (struct slice){0};
    }
    for (size_t i = 0; i < COLUMNS_MAX; i++) {
        rows->size += sizeof(uint32_t) + values[i].size;
        if (rows->size > STATEMENT_BYTES_MAX)
            return fail(error, "the events take more than 512 MiB; write fewer at a time");
        put_number(&rows->columns[i], values[i].data ? values[i].size : UINT32_MAX);
        if (values[i].data)
            buffer_append(&rows->columns[i], values[i]);
    }
    return true;
}

PGresult *emit_check_result(PGconn *connection, PGresult *result, struct error *error)
{
    ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK)
        return result;
    /* The details may quote a row. */
    const char *cause = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    error_set(error, true, "%s", cause ? cause : PQerrorMessage(connection));
    log_flatten(error->text);
    PQclear(result);
    return NULL;
}

static bool insert_rows(struct rows *rows, const char *sql, const char *outbox, struct error *error)
{
    struct table table;
    if (!table_parse(&table, outbox ? outbox : "baton.outbox", error))
        return fail_within(error, "the outbox");
    const char *values[COLUMNS_MAX];
    int sizes[COLUMNS_MAX], binary[COLUMNS_MAX];
    Oid types[COLUMNS_MAX];
    for (size_t i = 0; i < COLUMNS_MAX; i++) {
        values[i] = rows->columns[i].data;
        sizes[i] = (int)rows->columns[i].size;
        binary[i] = 1;
        types[i] = BYTEA_ARRAY_OID;
    }
    struct buffer statement = {0};
    sql_append(&statement, sql, &table, SQL_VALUES("$1, $2, $3, $4, $5, $6, $7"));
    char *text = buffer_take_text(&statement);
    PGresult *result =
        PQexecParams(rows->connection, text, COLUMNS_MAX, types, values, sizes, binary, 0);
    free(text);
    if (!emit_check_result(rows->connection, result, error))
        return fail_within(error, "cannot write to %s", table.display);
    PQclear(result);
    return true;
}

static void free_rows(struct rows *rows)
{
    for (size_t i = 0; i < COLUMNS_MAX; i++)
        buffer_free(&rows->columns[i]);
}

static bool check_transaction(PGconn *connection, struct error *error)
{
    switch (PQtransactionStatus(connection)) {
    case PQTRANS_INTRANS:
        return true;
    case PQTRANS_IDLE:
        return fail(error, "no transaction is open; begin the one that makes the change first");
    case PQTRANS_INERROR:
        return fail(error, "the transaction has failed; roll it back");
    default:
        return fail(error, "the connection is closed, or busy with another statement");
    }
}

static bool write_headers(struct buffer *out, const struct baton_event *event, struct error *error)
{
    out->size = 0;
    json_open(out, '{');
    for (size_t i = 0; i < event->header_count; i++) {
        struct slice name = public_slice(event->headers[i].name);
        struct slice value = public_slice(event->headers[i].value);
        if (!name.data || !value.data || !is_text(name) || !is_text(value))
            return fail(error, "a header's name and value must be UTF-8 text without a NUL");
        json_append_name(out, name);
        json_append_string(out, value);
    }
    json_close(out, '}');
    json_end(out);
    return true;
}

static bool add_event(struct rows *rows, const struct baton_event *event, struct buffer *headers,
                      struct error *error)
{
    struct slice id = public_slice(event->id);
    uuid_t parsed;
    if (id.data &&
        (id.size != UUID_TEXT_BYTES || uuid_parse_range(id.data, id.data + id.size, parsed) != 0))
        return fail(error, "its id must be a UUID, or null for a random one");
    if (!event->topic.data || !event->topic.size)
        return fail(error, "it has no topic");
    if (!write_headers(headers, event, error))
        return false;
    struct slice values[COLUMNS_MAX] = {
        id,
        public_slice(event->topic),
        public_slice(event->key),
        public_slice(event->type),
        event->header_count ? buffer_slice(headers) : (struct slice){0},
        public_slice(event->payload),
    };
    return add_row(rows, values, error);
}

bool baton_emit(PGconn *connection, const char *outbox, const struct baton_event *events,
                size_t count, struct baton_error *error)
{
    struct error cause;
    struct rows rows = begin_rows(connection, count);
    struct buffer headers = {0};
    bool ok = check_transaction(connection, &cause);
    for (size_t i = 0; ok && i < count; i++)
        ok = add_event(&rows, &events[i], &headers, &cause) || fail_within(&cause, "event %zu", i);
    ok = ok && (!count || insert_rows(&rows, emit_sql, outbox, &cause));
    buffer_free(&headers);
    free_rows(&rows);
    return ok || public_fail(error, "%s", cause.text);
}

bool emit_render_key(struct buffer *out, const char *key, struct slice type, struct slice id)
{
    for (struct slice rest = slice_of(key); rest.size;) {
        if (slice_after(rest, SLICE("{entity_type}"), &rest)) {
            buffer_append(out, type);
        } else if (slice_after(rest, SLICE("{entity_id}"), &rest)) {
            buffer_append(out, id);
        } else if (*rest.data == '{') {
            return false;
        } else {
            buffer_append(out, (struct slice){rest.data, 1});
            rest = slice_skip(rest, 1);
        }
    }
    return true;
}

static const char *name_of(enum baton_change change)
{
    return change == BATON_INSERT   ? "Insert"
           : change == BATON_UPDATE ? "Update"
           : change == BATON_DELETE ? "Delete"
                                    : NULL;
}

bool emit_check_tracking(const struct baton_tracking *tracking, enum baton_change change,
                         struct error *error)
{
    if (!tracking || !tracking->entity_type || !*tracking->entity_type)
        return fail(error, "the entity type is missing");
    if ((tracking->topic && !*tracking->topic) || (tracking->key && !*tracking->key))
        return fail(error, "the topic and the key cannot be empty; null gives the default");
    return name_of(change) || fail(error, "the change must be one insert, update or delete");
}

static bool add_change(struct rows *rows, const struct baton_tracking *tracking,
                       enum baton_change change, const struct baton_record *entity,
                       struct buffer *key, struct error *error)
{
    struct slice type = slice_of(tracking->entity_type), id = public_slice(entity->id);
    if (!id.data || !entity->state.data)
        return fail(error, "it needs an id and a state");
    if (!json_check(public_slice(entity->state), error))
        return fail_within(error, "its state");
    key->size = 0;
    if (!emit_render_key(key, tracking->key ? tracking->key : "{entity_type}:{entity_id}", type,
                         id))
        return fail(error, "the key can use only {entity_type} and {entity_id}");
    struct slice values[COLUMNS_MAX] = {
        id,
        tracking->topic ? slice_of(tracking->topic) : type,
        buffer_slice(key),
        slice_of(name_of(change)),
        type,
        public_slice(entity->state),
    };
    return add_row(rows, values, error);
}

bool baton_track(PGconn *connection, const struct baton_tracking *tracking,
                 enum baton_change change, const struct baton_record *entities, size_t count,
                 struct baton_error *error)
{
    struct error cause;
    struct rows rows = begin_rows(connection, count);
    struct buffer key = {0};
    bool ok =
        emit_check_tracking(tracking, change, &cause) && check_transaction(connection, &cause);
    for (size_t i = 0; ok && i < count; i++)
        ok = add_change(&rows, tracking, change, &entities[i], &key, &cause) ||
             fail_within(&cause, "entity %zu", i);
    ok = ok && (!count || insert_rows(&rows, track_sql, tracking->outbox, &cause));
    buffer_free(&key);
    free_rows(&rows);
    return ok || public_fail(error, "%s", cause.text);
}
