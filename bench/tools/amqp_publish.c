/* The bare publisher that baton is compared with: persistent, mandatory and confirmed messages,
 * straight from memory, with at most WINDOW of them unconfirmed.
 * FILE has one message per line: routing key, key, id, type and body, separated by tabs.
 * Prints JSON: the CPU time that publishing took. */
#include "amqp_session.h"
#include "tool.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct row {
    char *line;
    amqp_bytes_t routing_key, key, id, type, body;
};

/* Delivery tags start at 1, and a broker may confirm them out of order. */
struct confirms {
    bool *confirmed;
    uint64_t sent, count, prefix;
};

static amqp_bytes_t take_field(char **cursor)
{
    const char *field = strsep(cursor, "\t\n");
    if (!field)
        tool_fail("a line has too few fields");
    return amqp_cstring_bytes(field);
}

static struct row *read_rows(const char *path, uint64_t count)
{
    FILE *file = fopen(path, "r");
    if (!file)
        tool_fail("cannot open %s", path);
    struct row *rows = tool_allocate(count, sizeof *rows);
    for (struct row *row = rows; row < rows + count; row++) {
        size_t capacity = 0;
        if (getline(&row->line, &capacity, file) < 0)
            tool_fail("%s has too few lines", path);
        char *cursor = row->line;
        row->routing_key = take_field(&cursor);
        row->key = take_field(&cursor);
        row->id = take_field(&cursor);
        row->type = take_field(&cursor);
        row->body = take_field(&cursor);
    }
    fclose(file);
    return rows;
}

static void publish(amqp_connection_state_t session, amqp_bytes_t exchange, const struct row *row)
{
    amqp_table_entry_t key = {
        .key = amqp_cstring_bytes("key"),
        .value = {.kind = AMQP_FIELD_KIND_UTF8, .value.bytes = row->key},
    };
    amqp_basic_properties_t properties = {
        ._flags = AMQP_BASIC_DELIVERY_MODE_FLAG | AMQP_BASIC_MESSAGE_ID_FLAG |
                  AMQP_BASIC_TYPE_FLAG | AMQP_BASIC_HEADERS_FLAG,
        .delivery_mode = AMQP_DELIVERY_PERSISTENT,
        .message_id = row->id,
        .type = row->type,
        .headers = {.num_entries = 1, .entries = &key},
    };
    int status = amqp_basic_publish(session, SESSION_CHANNEL, exchange, row->routing_key, true,
                                    false, &properties, row->body);
    if (status != AMQP_STATUS_OK)
        tool_fail("cannot publish: %s", amqp_error_string2(status));
}

static void await_confirm(amqp_connection_state_t session, struct confirms *confirms)
{
    amqp_frame_t frame;
    amqp_maybe_release_buffers(session);
    if (amqp_simple_wait_frame(session, &frame) != AMQP_STATUS_OK ||
        frame.frame_type != AMQP_FRAME_METHOD || frame.payload.method.id != AMQP_BASIC_ACK_METHOD)
        tool_fail("the broker returned or rejected a message, or hung up");

    const amqp_basic_ack_t *ack = frame.payload.method.decoded;
    uint64_t last = ack->delivery_tag;
    if (last > confirms->sent)
        tool_fail("the broker confirmed a message that was never sent");
    for (uint64_t tag = ack->multiple ? confirms->prefix + 1 : last; tag <= last; tag++) {
        confirms->count += !confirms->confirmed[tag];
        confirms->confirmed[tag] = true;
    }
    if (ack->multiple && last > confirms->prefix)
        confirms->prefix = last;
}

int main(int argc, char **argv)
{
    if (argc != 6)
        tool_fail("usage: URL EXCHANGE FILE COUNT WINDOW");
    amqp_bytes_t exchange = amqp_cstring_bytes(argv[2]);
    uint64_t count = tool_number(argv[4]), window = tool_number(argv[5]);
    if (window == 0)
        tool_fail("WINDOW must be at least 1");
    struct row *rows = read_rows(argv[3], count);
    struct confirms confirms = {.confirmed = tool_allocate(count + 1, sizeof(bool))};

    amqp_connection_state_t session = session_open(argv[1]);
    amqp_confirm_select(session, SESSION_CHANNEL);
    session_check(session, "turn on confirms");

    clock_t start = clock();
    while (confirms.count < count) {
        if (confirms.sent < count && confirms.sent - confirms.count < window)
            publish(session, exchange, &rows[confirms.sent++]);
        else
            await_confirm(session, &confirms);
    }
    printf("{\"cpu_s\":%f}\n", (double)(clock() - start) / CLOCKS_PER_SEC);

    session_close(session);
    for (uint64_t i = 0; i < count; i++)
        free(rows[i].line);
    free(rows);
    free(confirms.confirmed);
    return 0;
}
