#include "io/kafka/producer.h"

#include <unistd.h>

#include "io/runtime/job.h"

enum {
    PROBE_MS = 1000,
    PROBES_MAX = 15,
};

bool producer_login_failed(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL ||
           code == RD_KAFKA_RESP_ERR__FATAL;
}

/* librdkafka adds how long the attempt took, which would make each retry look like a new cause. */
static void note_cause(rd_kafka_event_t *event, struct error *error)
{
    const char *text = rd_kafka_event_error_string(event);
    const char *timing = strstr(text, " (after ");
    bool refused = producer_login_failed(rd_kafka_event_error(event));
    error_set(error, refused, "%.*s; %s", (int)(timing ? (size_t)(timing - text) : strlen(text)),
              text,
              refused ? "check the credentials and the security properties"
                      : "check the address, and that the broker runs");
}

/* Returns true once there is no point in waiting longer. */
static bool collect_errors(const struct producer *producer, struct error *error)
{
    bool hopeless = false;
    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(producer->queue, 0));) {
        rd_kafka_resp_err_t code = rd_kafka_event_error(event);
        if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
            hopeless = true;
        else if (code && !error->permanent)
            note_cause(event, error);
        rd_kafka_event_destroy(event);
    }
    return hopeless || error->permanent;
}

static bool reach_broker(const struct producer *producer, struct error *error)
{
    error_set(error, false, "no broker answers; check the address and security.protocol");
    for (int i = 0; i < PROBES_MAX; i++) {
        const struct rd_kafka_metadata *metadata;
        if (rd_kafka_metadata(producer->handle, false, NULL, &metadata, PROBE_MS) == 0) {
            rd_kafka_metadata_destroy(metadata);
            return true;
        }
        if (collect_errors(producer, error))
            break;
    }
    return false;
}

struct producer *producer_connect(const struct sink_config *config, struct error *error)
{
    rd_kafka_conf_t *conf = kafka_make_conf(config, error);
    if (!conf)
        return NULL;
    char reason[256];
    rd_kafka_t *handle = rd_kafka_new(RD_KAFKA_PRODUCER, conf, reason, sizeof reason);
    if (!handle) {
        rd_kafka_conf_destroy(conf);
        error_set(error, true, "%s; check the properties", reason);
        return NULL;
    }
    rd_kafka_set_log_queue(handle, NULL);
    struct producer *producer = allocate(sizeof *producer);
    *producer = (struct producer){
        .handle = handle,
        .queue = rd_kafka_queue_get_main(handle),
        .partitioner = kafka_partitioner_of(rd_kafka_conf(handle)),
        .batch_events = kafka_number(rd_kafka_conf(handle), "batch.num.messages"),
        .batch_bytes = kafka_number(rd_kafka_conf(handle), "batch.size"),
        .lingers_by_choice = kafka_number(rd_kafka_conf(handle), "linger.ms") != KAFKA_LINGER_MS,
    };
    if (reach_broker(producer, error))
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
    rd_kafka_flush(producer->handle, KAFKA_LINGER_MS);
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
    /* Reports hold references that the destruction would wait for. */
    rd_kafka_purge(producer->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(producer->queue, 0));)
        rd_kafka_event_destroy(event);
    rd_kafka_queue_destroy(producer->queue);
    rd_kafka_destroy(producer->handle);
    free(producer);
}
