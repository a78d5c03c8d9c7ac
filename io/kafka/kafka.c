/* An idempotent producer with a gapless guarantee keeps each partition in order, and retries
 * through outages by itself. A failure that it reports ends that producer: the sink collects the
 * remaining reports, gives back all that was not stored, and starts a new one. A broker rejects
 * whole batches, so an event counts as rejected only once it has failed a second time, alone. */
#include "io/kafka/kafka.h"

#include <sys/time.h>

#include "base/units.h"
#include "base/url.h"
#include "io/kafka/record.h"
#include "io/kafka/topic.h"
#include "io/runtime/job.h"
#include "io/runtime/reconnect.h"

#define PURGE_INTERVAL_US (10 * MILLISECOND)
/* Requests under way get this long to be answered, since dropping them makes duplicates. */
#define ANSWER_WAIT_US (10 * SECOND)

enum {
    /* Below this many events in flight, latency counts for more than full batches. */
    LIGHT_LOAD_EVENTS = 256,
};

struct kafka {
    struct writer *writer;
    struct core *core;
    struct reconnect reconnect;
    struct producer *producer; /* null while connecting */
    bool dormant; /* it connects, and creates its topic, only for the first dead letter */
    struct topics topics;
    size_t in_flight;
    bool queue_full;
    bool emptying; /* it pulls no more events until it has none */
    struct task report_task;

    /* Read once per turn. */
    int64_t now_us;
    int64_t timestamp_ms;

    bool retiring;
    bool outage; /* why, as opposed to a rejection */
    struct error error;
    int64_t answers_due_us;
    struct timer purge_timer;

    bool troubled;
    struct log_limit log_limit;
};

struct disposal {
    struct job job;
    struct producer *producer;
    struct topics topics;
};

static void read_clocks(struct kafka *kafka)
{
    struct timeval time;
    gettimeofday(&time, NULL);
    kafka->timestamp_ms = time.tv_sec * 1000 + time.tv_usec / 1000;
    kafka->now_us = core_now_us(kafka->core);
}

static enum client_role role_for(const struct kafka *kafka, const struct event *event)
{
    return event->suspect && kafka->producer->clients[CLIENT_SUSPECTS].handle ? CLIENT_SUSPECTS
                                                                              : CLIENT_MAIN;
}

static void give_back(struct kafka *kafka, struct chain events)
{
    for (struct event *event; (event = chain_pop(&events));)
        writer_unknown(kafka->writer, event);
}

static void retire_producer(struct kafka *kafka)
{
    if (kafka->retiring)
        return;
    kafka->retiring = true;
    /* Despite its name this is the one call that stops a producer from sending any more. Without
     * it, a purge could take out a message that is being retried and let a later one through. */
    producer_for_each (client, kafka->producer)
        rd_kafka_test_fatal_error(client->handle, RD_KAFKA_RESP_ERR__FAIL, "retired");
    give_back(kafka, topics_take_waiting(&kafka->topics));
    kafka->answers_due_us = kafka->now_us + ANSWER_WAIT_US;
    timer_set(kafka->core, &kafka->purge_timer, 0);
}

static void retire_for_outage(struct kafka *kafka, const char *reason)
{
    if (!kafka->retiring) {
        kafka->outage = true;
        error_set(&kafka->error, false, "%s", reason);
    }
    retire_producer(kafka);
}

static void reject(struct kafka *kafka, struct event *event, rd_kafka_resp_err_t code)
{
    struct error reason;
    error_set(&reason, true, "Kafka refused it for topic %s: %s", partition_of(event)->topic->name,
              rd_kafka_err2str(code));
    writer_rejected(kafka->writer, event,
                    record_fault(event, code) == FAULT_TOPIC ? BLAME_DESTINATION : BLAME_EVENT,
                    reason.text);
}

/* `batch_bytes` is the size of the batch that failed, or 0 if the event was all of it. */
static void on_failure(struct kafka *kafka, struct event *event, rd_kafka_resp_err_t code,
                       size_t batch_bytes)
{
    struct partition *partition = partition_of(event);
    enum fault fault = record_fault(event, code);
    /* The gate must see the waiting events again, to keep those of the same key behind this one. */
    give_back(kafka, partition_take_waiting(partition));
    if (fault == FAULT_SIZE)
        topic_note_too_large(partition->topic, batch_bytes ? batch_bytes : event->size);
    if (fault != FAULT_OUTAGE && event->suspect) {
        reject(kafka, event, code);
    } else {
        /* A batch that was too large may hold no such event, and will now go in smaller ones. */
        event->suspect |= fault != FAULT_OUTAGE && !(fault == FAULT_SIZE && batch_bytes);
        writer_unknown(kafka->writer, event);
    }

    /* A purge follows from some other failure, whose own report may be yet to come. */
    bool consequence = code == RD_KAFKA_RESP_ERR__PURGE_QUEUE || code == RD_KAFKA_RESP_ERR__FATAL;
    const struct client *clients = kafka->producer->clients;
    if (fault == FAULT_OUTAGE && !consequence)
        retire_for_outage(kafka, rd_kafka_err2str(code));
    else if (consequence || partition->in_flight || !clients[CLIENT_SUSPECTS].handle ||
             rd_kafka_fatal_error(clients[CLIENT_MAIN].handle, NULL, 0))
        retire_producer(kafka);
}

static rd_kafka_resp_err_t produce(struct kafka *kafka, struct event *event)
{
    enum client_role role = role_for(kafka, event);
    rd_kafka_topic_t *topic = topic_handle(partition_of(event)->topic, kafka->producer, role);
    return record_produce(kafka->producer->clients[role].handle, topic, event, kafka->timestamp_ms);
}

/* All that waits for a partition has one destination, and nothing of it is in flight. */
static bool turn_away(struct kafka *kafka, struct partition *partition)
{
    const struct event *first = partition->waiting.first;
    const char *known = first->suspect ? writer_known_rejection(kafka->writer, first) : NULL;
    if (!known)
        return false;
    char *reason = text_copy(known);
    struct chain waiting = partition_take_waiting(partition);
    for (struct event *event; (event = chain_pop(&waiting));)
        writer_rejected(kafka->writer, event, BLAME_KNOWN, reason);
    free(reason);
    return true;
}

static void send_wave(struct kafka *kafka, struct wave *wave)
{
    if (turn_away(kafka, wave->partition))
        return;
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    struct event *event;
    while ((event = wave_next(wave)) && !(code = produce(kafka, event)))
        kafka->in_flight++;
    if (!event)
        return;

    /* Nothing behind this event may go before it. */
    topics_landed(&kafka->topics, event);
    kafka->queue_full = code == RD_KAFKA_RESP_ERR__QUEUE_FULL && kafka->in_flight;
    if (!kafka->queue_full) {
        on_failure(kafka, event, code, 0);
        return;
    }
    writer_unknown(kafka->writer, event);
    give_back(kafka, partition_take_waiting(wave->partition));
}

static bool can_send(const struct kafka *kafka)
{
    return kafka->producer && !kafka->retiring && !kafka->queue_full;
}

static size_t event_count(const struct kafka *kafka)
{
    return kafka->in_flight + topics_waiting_count(&kafka->topics);
}

/* An event for a partition that the topic seems to lack shares no queue with the others of its key.
 * So it goes when the sink has nothing else, and nothing follows until its fate is known. */
static void isolate(struct kafka *kafka, struct partition *scout)
{
    kafka->emptying = true;
    if (event_count(kafka) > 1)
        give_back(kafka, partition_take_waiting(scout));
}

static void pull_events(struct kafka *kafka)
{
    struct error error;
    kafka->emptying = kafka->emptying && event_count(kafka) > 0;
    for (struct event *event;
         can_send(kafka) && !kafka->emptying && (event = writer_next(kafka->writer));) {
        if (!topics_queue(&kafka->topics, event, kafka->producer, &error))
            writer_rejected(kafka->writer, event, BLAME_KNOWN, error.text);
        else if (partition_of(event)->index == PARTITION_SCOUT &&
                 partition_of(event)->topic->partition_count)
            isolate(kafka, partition_of(event));
    }
}

static const struct connector connector;

static void wake_up(struct kafka *kafka)
{
    kafka->dormant = false;
    reconnect_start_sink(&kafka->reconnect, &connector, kafka->writer, MINUTE);
}

static void kafka_send(void *sink)
{
    struct kafka *kafka = sink;
    struct event *first = kafka->dormant ? writer_next(kafka->writer) : NULL;
    if (first) {
        writer_unknown(kafka->writer, first);
        wake_up(kafka);
    }
    pull_events(kafka);
    read_clocks(kafka);
    size_t before = kafka->in_flight;
    for (struct wave wave;
         can_send(kafka) && topics_begin_wave(&kafka->topics, kafka->now_us, &wave);)
        send_wave(kafka, &wave);
    if (kafka->in_flight > before && kafka->in_flight < LIGHT_LOAD_EVENTS)
        producer_hurry(kafka->producer, kafka->core);
}

static struct event *land(struct kafka *kafka, const rd_kafka_message_t *message)
{
    struct event *event = message->_private;
    kafka->in_flight--;
    topics_landed(&kafka->topics, event);
    return event;
}

static void note_stored(struct kafka *kafka, const rd_kafka_message_t *message)
{
    struct event *event = land(kafka, message);
    struct partition *partition = partition_of(event);
    if (partition->in_flight == 0) {
        topic_note_stored(event);
        if (role_for(kafka, event) == CLIENT_MAIN)
            topic_warm(partition->topic, message->partition, kafka->now_us);
    }
    /* Those behind a scout pass the gate again, and then get their real partitions. */
    if (partition->index == PARTITION_SCOUT)
        give_back(kafka, partition_take_waiting(partition));
    writer_stored(kafka->writer, event);
}

static void on_stored(struct kafka *kafka, rd_kafka_event_t *report)
{
    /* The events have left the cache by now, so several are fetched at once. */
    const rd_kafka_message_t *messages[32];
    for (size_t count;
         (count = rd_kafka_event_message_array(report, messages, count_of(messages)));) {
        for (size_t i = 0; i < count; i++)
            __builtin_prefetch(messages[i]->_private, true);
        for (size_t i = 0; i < count; i++)
            note_stored(kafka, messages[i]);
    }
    if (kafka->troubled)
        log_info(kafka->reconnect.log, "%s: delivering again", kafka->reconnect.label);
    kafka->troubled = false;
}

/* A report covers one batch, or one purge. */
static void on_not_stored(struct kafka *kafka, rd_kafka_event_t *report)
{
    struct chain events = {0};
    size_t batch_bytes = 0;
    for (const rd_kafka_message_t *message; (message = rd_kafka_event_message_next(report));) {
        chain_push(&events, land(kafka, message));
        batch_bytes += events.last->size;
    }
    if (events.first == events.last)
        batch_bytes = 0;
    for (struct event *event; (event = chain_pop(&events));)
        on_failure(kafka, event, rd_kafka_event_error(report), batch_bytes);
}

static void warn(struct kafka *kafka, const char *text)
{
    if (kafka->retiring || !log_limit_allows(&kafka->log_limit, kafka->now_us, LOG_REPEAT_US))
        return;
    log_warning(kafka->reconnect.log, "%s: %s", kafka->reconnect.label, text);
    kafka->troubled = true;
}

static void on_error(struct kafka *kafka, const struct client *client, rd_kafka_event_t *event)
{
    char reason[512];
    rd_kafka_resp_err_t fatal = rd_kafka_fatal_error(client->handle, reason, sizeof reason);
    if (fatal == RD_KAFKA_RESP_ERR__GAPLESS_GUARANTEE)
        return; /* the report of the batch that caused it follows */
    if (fatal)
        retire_for_outage(kafka, reason);
    else if (client_login_failed(rd_kafka_event_error(event)))
        retire_for_outage(kafka, rd_kafka_event_error_string(event)); /* to read new secrets */
    else
        warn(kafka, rd_kafka_event_error_string(event));
}

static void on_log(struct kafka *kafka, rd_kafka_event_t *event)
{
    const char *text = client_warning_in(event, kafka->reconnect.log);
    if (text)
        warn(kafka, text);
}

static void read_queue(struct kafka *kafka, const struct client *client)
{
    /* All of them, since librdkafka calls only when the queue stops being empty. */
    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(client->queue, 0));) {
        rd_kafka_event_type_t type = rd_kafka_event_type(event);
        if (type == RD_KAFKA_EVENT_DR)
            (rd_kafka_event_error(event) ? on_not_stored : on_stored)(kafka, event);
        else if (type == RD_KAFKA_EVENT_ERROR)
            on_error(kafka, client, event);
        else if (type == RD_KAFKA_EVENT_LOG)
            on_log(kafka, event);
        rd_kafka_event_destroy(event);
    }
}

static void read_reports(struct task *task)
{
    struct kafka *kafka = container_of(task, struct kafka, report_task);
    read_clocks(kafka);
    producer_for_each (client, kafka->producer)
        read_queue(kafka, client);
    kafka->queue_full = false;
    /* Not at once, so that the reader settles these events while they are in the cache. */
    writer_ready(kafka->writer);
}

/* On one of librdkafka's threads. */
static void announce_reports(rd_kafka_t *handle, void *argument)
{
    (void)handle;
    struct kafka *kafka = argument;
    core_post(kafka->core, &kafka->report_task);
}

static void run_disposal(struct job *job)
{
    struct disposal *disposal = container_of(job, struct disposal, job);
    if (disposal->producer)
        producer_destroy(disposal->producer);
    topics_free(&disposal->topics);
}

static void free_disposal(struct job *job)
{
    free(container_of(job, struct disposal, job));
}

static void dispose_of_producer(struct kafka *kafka, bool topics_too)
{
    if (kafka->producer)
        producer_for_each (client, kafka->producer)
            rd_kafka_queue_cb_event_enable(client->queue, NULL, NULL);
    core_withdraw(kafka->core, &kafka->report_task);
    timer_cancel(&kafka->purge_timer);
    topics_detach(&kafka->topics);
    struct disposal *disposal = allocate(sizeof *disposal);
    *disposal = (struct disposal){
        .job = {.run = run_disposal, .discard = free_disposal},
        .producer = kafka->producer,
        .topics = topics_too ? kafka->topics : (struct topics){.first = NULL},
    };
    kafka->producer = NULL;
    job_start(kafka->core, &disposal->job);
}

/* Repeats, because a request that fails after one purge puts its messages back in the queue. */
static void purge(struct timer *timer)
{
    struct kafka *kafka = container_of(timer, struct kafka, purge_timer);
    if (kafka->in_flight) {
        bool overdue = core_now_us(kafka->core) > kafka->answers_due_us;
        producer_for_each (client, kafka->producer)
            rd_kafka_purge(client->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_NON_BLOCKING |
                                               (overdue ? RD_KAFKA_PURGE_F_INFLIGHT : 0));
        timer_set(kafka->core, timer, PURGE_INTERVAL_US);
        return;
    }
    dispose_of_producer(kafka, false);
    if (kafka->outage)
        reconnect_failed(&kafka->reconnect, &kafka->error);
    else
        reconnect_now(&kafka->reconnect);
    kafka->retiring = kafka->outage = kafka->queue_full = false;
}

static void *connect_blocking(const void *config, struct history history, struct error *error)
{
    return producer_connect(config, !history.has_worked, error);
}

static void discard(void *producer)
{
    producer_destroy(producer);
}

static void on_connected(struct reconnect *reconnect, void *producer)
{
    struct kafka *kafka = container_of(reconnect, struct kafka, reconnect);
    kafka->producer = producer;
    producer_for_each (client, kafka->producer)
        rd_kafka_queue_cb_event_enable(client->queue, announce_reports, kafka);
    core_post(kafka->core, &kafka->report_task);
    reconnect_worked(reconnect);
    writer_ready(kafka->writer);
}

static const struct connector connector = {
    .connect = connect_blocking,
    .discard = discard,
    .connected = on_connected,
};

static void *kafka_open(struct writer *writer)
{
    struct kafka *kafka = allocate(sizeof *kafka);
    kafka->writer = writer;
    kafka->core = writer_core(writer);
    kafka->report_task.run = read_reports;
    kafka->purge_timer.fire = purge;
    kafka->dormant = kafka_serves_source(writer_config(writer));
    if (kafka->dormant)
        writer_ready(writer);
    else
        wake_up(kafka);
    return kafka;
}

static void kafka_close(void *sink)
{
    struct kafka *kafka = sink;
    reconnect_stop(&kafka->reconnect);
    dispose_of_producer(kafka, true);
    free(kafka);
}

static bool kafka_accepts(const char *url)
{
    return url_has_scheme(url, "kafka");
}

const struct sink_type kafka_sink = {
    .name = "kafka",
    .url_form = "kafka://HOST:PORT",
    .wire = WIRE_KAFKA,
    .accepts = kafka_accepts,
    .options = kafka_options,
    .options_size = sizeof(struct kafka_options),
    .configure = kafka_configure,
    .open = kafka_open,
    .send = kafka_send,
    .close = kafka_close,
};
