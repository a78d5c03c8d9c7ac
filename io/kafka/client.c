#include "io/kafka/client.h"

#include <syslog.h>

enum {
    PROBE_MS = 1000,
    PROBES_MAX = 15,
    SCRAM_VERSION_MIN =
        0x020601ff, /* before it, librdkafka repeats a nonce, which Kafka 4 refuses */
};

bool client_create(struct client *client, rd_kafka_type_t type, rd_kafka_conf_t *conf,
                   struct error *error)
{
    char reason[256];
    client->handle = rd_kafka_new(type, conf, reason, sizeof reason);
    if (!client->handle) {
        rd_kafka_conf_destroy(conf);
        return fail(error, "%s; check the properties", reason);
    }
    rd_kafka_set_log_queue(client->handle, NULL);
    client->queue = rd_kafka_queue_get_main(client->handle);
    return true;
}

void client_empty_queue(rd_kafka_queue_t *queue)
{
    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(queue, 0));)
        rd_kafka_event_destroy(event);
}

bool client_login_failed(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL ||
           code == RD_KAFKA_RESP_ERR__FATAL;
}

/* librdkafka adds how long the attempt took, which would make each retry look like a new cause. */
static void note_cause(const struct client *client, rd_kafka_event_t *event, struct error *error)
{
    bool old_scram = rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__AUTHENTICATION &&
                     rd_kafka_version() < SCRAM_VERSION_MIN &&
                     kafka_value_starts(rd_kafka_conf(client->handle), "sasl.mechanisms", "SCRAM");
    const char *text = rd_kafka_event_error_string(event);
    const char *timing = strstr(text, " (after ");
    /* With TLS 1.3, a refusal of the client's certificate comes only after the handshake. */
    bool refused =
        client_login_failed(rd_kafka_event_error(event)) || strstr(text, "SSL alert number");
    error_set(error, refused, "%.*s; %s", (int)(timing ? (size_t)(timing - text) : strlen(text)),
              text,
              old_scram ? "check the credentials; SCRAM on Kafka 4 also needs librdkafka 2.6.1 or "
                          "later, which this is not"
              : refused ? "check the credentials and the security properties"
                        : "check the address, and that the broker runs");
}

/* Returns true once there is no point in waiting longer. */
static bool collect_errors(const struct client *client, struct error *error)
{
    bool hopeless = false;
    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(client->queue, 0));) {
        rd_kafka_resp_err_t code = rd_kafka_event_error(event);
        if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
            hopeless = true;
        else if (code && !error->permanent)
            note_cause(client, event, error);
        rd_kafka_event_destroy(event);
    }
    return hopeless || error->permanent;
}

const struct rd_kafka_metadata *client_look_up(const struct client *client, const char *name,
                                               struct error *error)
{
    rd_kafka_topic_t *topic = name ? rd_kafka_topic_new(client->handle, name, NULL) : NULL;
    error_set(error, false, "no broker answers; check the address and security.protocol");
    const struct rd_kafka_metadata *metadata = NULL;
    for (int i = 0;
         i < PROBES_MAX && rd_kafka_metadata(client->handle, false, topic, &metadata, PROBE_MS);
         i++)
        if (collect_errors(client, error))
            break;
    if (topic)
        rd_kafka_topic_destroy(topic);
    return metadata;
}

bool client_judge_topic(const rd_kafka_metadata_topic_t *topic, const char *wait_option, bool wait,
                        struct error *error)
{
    if (topic->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        return wait ? fail_for_now(error, "topic %s does not exist yet", topic->topic)
                    : fail(error, "topic %s does not exist; create it, or set %s", topic->topic,
                           wait_option);
    if (topic->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        return fail(error, "access to topic %s is refused; check the ACLs", topic->topic);
    return !topic->err || fail_for_now(error, "topic %s is not ready: %s", topic->topic,
                                       rd_kafka_err2str(topic->err));
}

const char *client_warning_in(rd_kafka_event_t *event, const struct log *log)
{
    const char *facility, *text;
    int level;
    rd_kafka_event_log(event, &facility, &text, &level);
    /* Error events tell of fatal errors. Users need no notice that a setting of ours is new, that a
     * broker which has just started takes a moment over its first producer id, or that the producer
     * of dead letters ignores their consumer's properties. */
    bool noise = strcmp(facility, "FATAL") == 0 || strstr(text, "enable.gapless.guarantee is") ||
                 strstr(text, "Coordinator load in progress") ||
                 strstr(text, "is a consumer property");
    if (level == LOG_DEBUG)
        log_write(log, "debug", "%s: %s", facility, text);
    return level <= LOG_WARNING && !noise ? text : NULL;
}
