#include "io/kafka/record.h"

static void add_header(rd_kafka_headers_t *headers, struct slice name, struct slice value)
{
    rd_kafka_header_add(headers, name.data, (ssize_t)name.size, value.data, (ssize_t)value.size);
}

static rd_kafka_headers_t *make_headers(const struct event *event)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(2 + event->header_count);
    add_header(headers, SLICE("id"), event->message_id);
    if (event->type.data)
        add_header(headers, SLICE("type"), event->type);
    for (size_t i = 0; i < event->header_count; i++) {
        struct slice name = event->headers[i].name;
        if (!slice_equal(name, SLICE("id")) &&
            !(event->type.data && slice_equal(name, SLICE("type"))))
            add_header(headers, name, event->headers[i].value);
    }
    return headers;
}

rd_kafka_resp_err_t record_produce(rd_kafka_t *client, rd_kafka_topic_t *topic, struct event *event,
                                   int64_t timestamp_ms)
{
    rd_kafka_headers_t *headers = make_headers(event);
    rd_kafka_resp_err_t code =
        rd_kafka_producev(client, RD_KAFKA_V_RKT(topic),
                          RD_KAFKA_V_KEY(event->routed_key.data, event->routed_key.size),
                          RD_KAFKA_V_VALUE((void *)event->payload.data, event->payload.size),
                          RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_TIMESTAMP(timestamp_ms),
                          RD_KAFKA_V_OPAQUE(event), RD_KAFKA_V_END);
    if (code)
        rd_kafka_headers_destroy(headers);
    return code;
}

enum fault record_fault(rd_kafka_resp_err_t code)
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
    default:
        return FAULT_OUTAGE;
    }
}
