/* Consumes COUNT messages from a queue, and audits them. */
#include "amqp_session.h"
#include "audit.h"
#include "tool.h"

#include <stdio.h>
#include <string.h>
#include <sys/time.h>

enum {
    PREFETCH = 2000,
    ACKNOWLEDGE_EVERY = 500,
    SILENCE_S_MAX = 30,
};

static struct bytes to_bytes(amqp_bytes_t bytes)
{
    return (struct bytes){bytes.bytes, bytes.len};
}

static struct bytes key_header(const amqp_table_t *headers)
{
    for (int i = 0; i < headers->num_entries; i++) {
        const amqp_table_entry_t *entry = &headers->entries[i];
        if (entry->key.len == 3 && memcmp(entry->key.bytes, "key", 3) == 0 &&
            entry->value.kind == AMQP_FIELD_KIND_UTF8)
            return to_bytes(entry->value.value.bytes);
    }
    return (struct bytes){0};
}

static void audit_delivery(struct audit *audit, const amqp_message_t *delivery)
{
    const amqp_basic_properties_t *properties = &delivery->properties;
    const amqp_flags_t required = AMQP_BASIC_DELIVERY_MODE_FLAG | AMQP_BASIC_MESSAGE_ID_FLAG |
                                  AMQP_BASIC_TYPE_FLAG | AMQP_BASIC_HEADERS_FLAG;
    if ((properties->_flags & required) != required ||
        properties->delivery_mode != AMQP_DELIVERY_PERSISTENT)
        tool_fail("a message is not persistent, or lacks its id, type or headers");

    struct message message = {
        .key = key_header(&properties->headers),
        .id = to_bytes(properties->message_id),
        .type = to_bytes(properties->type),
        .payload = to_bytes(delivery->body),
    };
    audit_accept(audit, &message);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        tool_fail("usage: URL QUEUE COUNT");
    struct audit *audit = audit_create(tool_number(argv[3]));
    amqp_connection_state_t session = session_open(argv[1]);
    session_consume(session, argv[2], PREFETCH);

    while (audit->received < audit->expected) {
        amqp_envelope_t envelope;
        struct timeval patience = {.tv_sec = SILENCE_S_MAX};
        amqp_maybe_release_buffers(session);
        if (amqp_consume_message(session, &envelope, &patience, 0).reply_type !=
            AMQP_RESPONSE_NORMAL)
            audit_fail_missing(audit);
        audit_delivery(audit, &envelope.message);
        if (audit->received % ACKNOWLEDGE_EVERY == 0)
            amqp_basic_ack(session, SESSION_CHANNEL, envelope.delivery_tag, 1);
        amqp_destroy_envelope(&envelope);
    }
    session_close(session);
    audit_destroy(audit);
    puts("{}");
    return 0;
}
