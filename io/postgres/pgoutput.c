#include "io/postgres/pgoutput.h"

#include "base/bytes.h"
#include "base/timestamp.h"
#include "io/postgres/row.h"

/* Past the end it yields zeros, and remembers that. */
struct cursor {
    struct slice rest;
    bool overrun;
};

static const char *take(struct cursor *cursor, size_t size)
{
    static const char zeros[sizeof(uint64_t)];
    cursor->overrun |= size > cursor->rest.size;
    if (cursor->overrun)
        return zeros;
    const char *start = cursor->rest.data;
    cursor->rest = slice_skip(cursor->rest, size);
    return start;
}

static struct slice take_counted(struct cursor *cursor)
{
    size_t size = load_be32(take(cursor, 4));
    const char *start = take(cursor, size);
    return (struct slice){start, cursor->overrun ? 0 : size};
}

static struct slice take_text(struct cursor *cursor)
{
    size_t size = strnlen(cursor->rest.data, cursor->rest.size);
    const char *start = take(cursor, size + 1);
    return (struct slice){start, cursor->overrun ? 0 : size};
}

static int64_t take_time_us(struct cursor *cursor)
{
    return row_time_us((struct slice){take(cursor, 8), 8});
}

static void parse_change(struct cursor *cursor, struct wal_message *message)
{
    switch (*take(cursor, 1)) {
    case 'B':
        message->kind = WAL_BEGIN;
        message->lsn = load_be64(take(cursor, 8));
        message->committed_us = take_time_us(cursor);
        break;
    case 'C':
        message->kind = WAL_COMMIT;
        take(cursor, 1 + 8); /* flags, and the record's start */
        message->lsn = load_be64(take(cursor, 8));
        break;
    case 'R':
        message->kind = WAL_RELATION;
        message->relation = load_be32(take(cursor, 4));
        message->schema = take_text(cursor);
        message->name = take_text(cursor);
        take(cursor, 1); /* replica identity */
        message->column_count = load_be16(take(cursor, 2));
        message->body = cursor->rest;
        break;
    case 'I':
        message->kind = WAL_INSERT;
        message->relation = load_be32(take(cursor, 4));
        take(cursor, 1); /* N, for a new row */
        message->column_count = load_be16(take(cursor, 2));
        message->body = cursor->rest;
        break;
    case 'M':
        message->kind = WAL_MESSAGE;
        message->transactional = *take(cursor, 1) & 1;
        message->lsn = load_be64(take(cursor, 8));
        message->name = take_text(cursor);
        message->body = take_counted(cursor);
        break;
    default:
        break;
    }
}

bool pgoutput_parse(struct slice bytes, struct wal_message *message)
{
    struct cursor cursor = {.rest = bytes};
    char type = *take(&cursor, 1);
    *message = (struct wal_message){.lsn = load_be64(take(&cursor, 8))};
    if (type == 'w')
        take(&cursor, 8); /* the server's end of WAL */
    message->sent_us = take_time_us(&cursor);
    if (type == 'w') {
        parse_change(&cursor, message);
    } else if (type == 'k') {
        message->kind = WAL_KEEPALIVE;
        message->wants_reply = *take(&cursor, 1);
    }
    return !cursor.overrun;
}

bool pgoutput_read_relation(const struct wal_message *message, struct column *columns,
                            uint32_t *type_oids)
{
    struct cursor cursor = {.rest = message->body};
    for (size_t i = 0; i < message->column_count; i++) {
        take(&cursor, 1); /* flags */
        struct slice name = take_text(&cursor);
        columns[i] = (struct column){0};
        if (name.size > COLUMN_NAME_BYTES_MAX)
            return false;
        slice_put(columns[i].name, name);
        type_oids[i] = load_be32(take(&cursor, 4));
        take(&cursor, 4); /* the type's modifier */
    }
    return !cursor.overrun;
}

bool pgoutput_read_insert(const struct wal_message *message, struct slice *values)
{
    struct cursor cursor = {.rest = message->body};
    for (size_t i = 0; i < message->column_count; i++) {
        char form = *take(&cursor, 1);
        if (form != 't' && form != 'n')
            return false;
        values[i] = form == 't' ? take_counted(&cursor) : (struct slice){0};
    }
    return !cursor.overrun;
}

void pgoutput_put_status(char out[STATUS_BYTES], uint64_t saved)
{
    *out++ = 'r';
    for (int i = 0; i < 3; i++) /* written, flushed and applied */
        out = store_be64(out, saved);
    out = store_be64(out, timestamp_now_us() - POSTGRES_EPOCH_US);
    *out = 1;
}
