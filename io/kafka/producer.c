#include "io/kafka/producer.h"

#include <unistd.h>

#include "io/runtime/job.h"

enum {
    PROBE_MS = 1000,
    PROBES_MAX = 15,
    SCRAM_VERSION_MIN =
        0x020601ff, /* before it, librdkafka repeats a nonce, which Kafka 4 refuses */
};

bool producer_login_failed(rd_kafka_resp_err_t code)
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
        producer_login_failed(rd_kafka_event_error(event)) || strstr(text, "SSL alert number");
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

static bool judge_topic(const rd_kafka_metadata_topic_t *topic, bool wait, struct error *error)
{
    if (topic->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
        error_set(error, !wait, "topic %s does not exist%s", topic->topic,
                  wait ? " yet" : "; create it, or set wait");
        return false;
    }
    if (topic->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        return fail(error, "access to topic %s is refused; check the ACLs", topic->topic);
    return !topic->err || fail_for_now(error, "topic %s is not ready: %s", topic->topic,
                                       rd_kafka_err2str(topic->err));
}

/* Also looks for the topic, unless that is null. */
static bool reach_broker(const struct client *client, const char *name, bool wait,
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
    bool ok = metadata &&
              (!name || metadata->topic_cnt == 0 || judge_topic(metadata->topics, wait, error));
    if (metadata)
        rd_kafka_metadata_destroy(metadata);
    if (topic)
        rd_kafka_topic_destroy(topic);
    return ok;
}

static bool open_client(struct client *client, const struct sink_config *config, bool gapless,
                        struct error *error)
{
    rd_kafka_conf_t *conf = kafka_make_conf(config, error);
    if (!conf)
        return false;
    if (!gapless) {
        rd_kafka_conf_set(conf, "enable.gapless.guarantee", "false", NULL, 0);
        rd_kafka_conf_set(conf, "linger.ms", "0", NULL, 0);
    }
    char reason[256];
    client->handle = rd_kafka_new(RD_KAFKA_PRODUCER, conf, reason, sizeof reason);
    if (!client->handle) {
        rd_kafka_conf_destroy(conf);
        return fail(error, "%s; check the properties", reason);
    }
    rd_kafka_set_log_queue(client->handle, NULL);
    client->queue = rd_kafka_queue_get_main(client->handle);
    return true;
}

/* A topic's handle would keep its default settings for as long as the client lives, so a client of
 * its own does the looking. */
static bool find_topic(const struct sink_config *config, const rd_kafka_conf_t *conf,
                       struct error *error)
{
    const char *name = template_constant(config->route.destination);
    if (!name || kafka_value_starts(conf, "allow.auto.create.topics", "true"))
        return true;
    struct producer *scout = allocate(sizeof *scout);
    bool ok = open_client(scout->clients, config, false, error) &&
              reach_broker(scout->clients, name, config->wait, error);
    producer_destroy(scout);
    return ok;
}

static bool open_clients(struct producer *producer, const struct sink_config *config, bool first,
                         struct error *error)
{
    if (!open_client(&producer->clients[CLIENT_MAIN], config, true, error) ||
        (!first && !open_client(&producer->clients[CLIENT_SUSPECTS], config, false, error)))
        return false;
    producer_for_each (client, producer)
        if (!reach_broker(client, NULL, false, error))
            return false;
    const rd_kafka_conf_t *conf = rd_kafka_conf(producer->clients[CLIENT_MAIN].handle);
    producer->partitioner = kafka_partitioner_of(conf);
    producer->batch_events = kafka_number(conf, "batch.num.messages");
    producer->batch_bytes = kafka_number(conf, "batch.size");
    producer->lingers_by_choice = kafka_number(conf, "linger.ms") != KAFKA_LINGER_MS;
    return !first || find_topic(config, conf, error);
}

struct producer *producer_connect(const struct sink_config *config, bool first, struct error *error)
{
    struct producer *producer = allocate(sizeof *producer);
    if (open_clients(producer, config, first, error))
        return producer;
    producer_destroy(producer);
    return NULL;
}

struct hurry {
    struct job job;
    struct producer *producer;
};

/* librdkafka lingers unless some thread is inside a flush. */
static void flush(struct job *job)
{
    struct producer *producer = container_of(job, struct hurry, job)->producer;
    rd_kafka_flush(producer->clients[CLIENT_MAIN].handle, KAFKA_LINGER_MS);
    atomic_store(&producer->hurrying, false);
}

static void free_hurry(struct job *job)
{
    free(container_of(job, struct hurry, job));
}

void producer_hurry(struct producer *producer, struct core *core)
{
    if (producer->lingers_by_choice || atomic_exchange(&producer->hurrying, true))
        return;
    struct hurry *hurry = allocate(sizeof *hurry);
    *hurry = (struct hurry){{.run = flush, .discard = free_hurry}, producer};
    job_start(core, &hurry->job);
}

void producer_destroy(struct producer *producer)
{
    while (atomic_load(&producer->hurrying))
        usleep(KAFKA_LINGER_MS * 1000);
    producer_for_each (client, producer) {
        /* Reports hold references that the destruction would wait for. */
        rd_kafka_purge(client->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
        for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(client->queue, 0));)
            rd_kafka_event_destroy(event);
        rd_kafka_queue_destroy(client->queue);
        rd_kafka_destroy(client->handle);
    }
    free(producer);
}
