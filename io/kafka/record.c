#include "io/kafka/record.h"

#include "base/units.h"

static void add_header(rd_kafka_headers_t *headers, struct slice name, struct slice value)
{
    rd_kafka_header_add(headers, name.data, (ssize_t)name.size, value.data, (ssize_t)value.size);
}

static rd_kafka_headers_t *make_headers(const struct message *message)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(2 + message->header_count);
    if (message->id.data)
        add_header(headers, SLICE("id"), message->id);
    if (message->type.data)
        add_header(headers, SLICE("type"), message->type);
    for (size_t i = 0; i < message->header_count; i++) {
        struct slice name = message->headers[i].name;
        if (!(message->id.data && slice_equal(name, SLICE("id"))) &&
            !(message->type.data && slice_equal(name, SLICE("type"))))
            add_header(headers, name, message->headers[i].value);
    }
    return headers;
}

rd_kafka_resp_err_t record_produce(rd_kafka_t *client, rd_kafka_topic_t *topic, struct event *event,
                                   int64_t now_ms)
{
    struct message message = message_of(event);
    rd_kafka_headers_t *headers = make_headers(&message);
    int64_t timestamp_ms = message.has_time ? message.time_us / MILLISECOND : now_ms;
    rd_kafka_resp_err_t code = rd_kafka_producev(
        client, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_KEY(message.key.data, message.key.size),
        RD_KAFKA_V_VALUE((void *)message.body.data, message.body.size), RD_KAFKA_V_HEADERS(headers),
        RD_KAFKA_V_TIMESTAMP(timestamp_ms), RD_KAFKA_V_OPAQUE(event), RD_KAFKA_V_END);
    if (code)
        rd_kafka_headers_destroy(headers);
    return code;
}

enum fault record_fault(const struct event *event, rd_kafka_resp_err_t code)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
    case RD_KAFKA_RESP_ERR__QUEUE_FULL:
        return FAULT_SIZE;
    case RD_KAFKA_RESP_ERR_INVALID_MSG:
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
        return FAULT_RECORD;
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        return FAULT_TOPIC;
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
        return message_of(event).has_partition ? FAULT_RECORD : FAULT_OUTAGE;
    default:
        return FAULT_OUTAGE;
    }
}
