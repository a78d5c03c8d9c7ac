#include "io/kafka/producer.h"

#include <unistd.h>

#include "io/kafka/dead_letters.h"
#include "io/runtime/job.h"

/* Also looks for the topic, unless that is null. */
static bool reach_broker(const struct client *client, const char *name, bool wait,
                         struct error *error)
{
    const struct rd_kafka_metadata *metadata = client_look_up(client, name, error);
    if (!metadata)
        return false;
    bool ok = !name || metadata->topic_cnt == 0 ||
              client_judge_topic(metadata->topics, "wait", wait, error);
    rd_kafka_metadata_destroy(metadata);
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
    return client_create(client, RD_KAFKA_PRODUCER, conf, error);
}

/* A topic's handle would keep its default settings for as long as the client lives, so a client of
 * its own does the looking. */
static bool find_topic(const struct sink_config *config, const rd_kafka_conf_t *conf,
                       struct error *error)
{
    const char *name = template_constant(config->route.destination);
    if (!name || (kafka_value_starts(conf, "allow.auto.create.topics", "true") &&
                  !kafka_serves_source(config)))
        return true;
    struct producer *scout = allocate(sizeof *scout);
    bool ok =
        open_client(scout->clients, config, false, error) &&
        (kafka_serves_source(config) ? dead_letters_create(scout->clients, name, error)
                                     : reach_broker(scout->clients, name, config->wait, error));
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
        client_empty_queue(client->queue);
        rd_kafka_queue_destroy(client->queue);
        rd_kafka_destroy(client->handle);
    }
    free(producer);
}
