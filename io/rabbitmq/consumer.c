/* The broker keeps the position: whatever is unacknowledged when the channel closes, it delivers
 * again. So any trouble closes the connection and rewinds.
 *
 *     SETTING_UP ─▶ IDLE ─▶ SUBSCRIBING ─▶ CONSUMING ─▶ HALTED ─▶ SYNCING ─▶ CLOSING ─▶ CLOSED
 */
#include "io/rabbitmq/consumer.h"

#include "engine/bare_store.h"
#include "engine/pipeline.h"
#include "io/rabbitmq/acks.h"
#include "io/rabbitmq/delivery.h"
#include "io/rabbitmq/flow.h"
#include "io/rabbitmq/topology.h"

#define ACK_DELAY_US (2 * MILLISECOND)
/* A quorum queue may take back what was on its way to a cancelled consumer after the cancel-ok. A
 * new consumer that came sooner would get later messages first. */
#define CANCEL_PAUSE_US (500 * MILLISECOND)
#define COUNT_INTERVAL_US (200 * MILLISECOND)

enum {
    ACKS_PER_PREFETCH = 4,
};

enum state {
    SETTING_UP,
    IDLE,
    SUBSCRIBING,
    CONSUMING,
    HALTED, /* what still arrives is left for the broker to take back */
    SYNCING,
    CLOSING,
    CLOSED,
};

/* At the start of an event's memory. The properties, as they came, are at its end. */
struct receipt {
    uint64_t tag;
};

struct consumer {
    struct reader *reader;
    const struct subscription *subscription;
    struct inbound *inbound;
    struct connection connection;
    struct topology topology;
    struct flow flow;
    struct timer cancel_timer;
    struct timer review_timer;
    enum state state;
    bool started;
    int64_t last_id;

    struct delivery delivery;
    size_t event_size; /* of a whole delivery */
    struct acks acks;
    struct timer ack_timer;

    /* A drain ends once it has what was in the queue, or others have taken the rest. */
    int64_t remaining;
    bool counting;
    bool emptied;
    struct timer count_timer;
};

static struct consumer *consumer_of(struct connection *connection)
{
    return container_of(connection, struct consumer, connection);
}

static bool is_draining(const struct consumer *consumer)
{
    return reader_config(consumer->reader)->drain;
}

static void acknowledge(struct timer *timer)
{
    struct consumer *consumer = container_of(timer, struct consumer, ack_timer);
    timer_cancel(timer);
    acks_flush(&consumer->acks, &consumer->connection.stream.output, SOURCE_CHANNEL);
    stream_flush(&consumer->connection.stream);
}

static void count_messages(struct timer *timer)
{
    struct consumer *consumer = container_of(timer, struct consumer, count_timer);
    /* Messages that are about to go back would be missed. */
    if (consumer->state == CONSUMING && consumer->flow.state != FLOW_ON) {
        timer_set(consumer->connection.core, timer, COUNT_INTERVAL_US);
        return;
    }
    consumer->counting = true;
    topology_find_queue(&consumer->topology);
}

static void subscribe_if_ready(struct consumer *consumer)
{
    if (consumer->state != IDLE || !consumer->started)
        return;
    consumer->state = SUBSCRIBING;
    count_messages(&consumer->count_timer);
    flow_reset(&consumer->flow);
    flow_start(&consumer->flow);
}

static void flow_again_if_room(struct consumer *consumer)
{
    if (consumer->state == CONSUMING && consumer->flow.state == FLOW_OFF &&
        !timer_is_set(&consumer->cancel_timer) &&
        reader_room(consumer->reader, 1, 0, consumer->event_size))
        flow_start(&consumer->flow);
}

static void end_cancel_pause(struct timer *timer)
{
    flow_again_if_room(container_of(timer, struct consumer, cancel_timer));
}

static void review(struct timer *timer)
{
    struct consumer *consumer = container_of(timer, struct consumer, review_timer);
    timer_set(consumer->connection.core, timer, flow_review_interval_us(&consumer->flow));
    if (flow_review(&consumer->flow, acks_unsettled(&consumer->acks),
                    consumer->delivery.state == DELIVERY_WHOLE)) {
        consumer->emptied = false;
        delivery_clear(&consumer->delivery);
        connection_resume(&consumer->connection);
    }
}

static void on_subscribed(struct consumer *consumer)
{
    consumer->state = CONSUMING;
    reconnect_worked(&consumer->connection.reconnect);
    log_info(reader_log(consumer->reader), "consuming queue %s", consumer->subscription->queue);
    timer_set(consumer->connection.core, &consumer->review_timer,
              flow_review_interval_us(&consumer->flow));
    if (!is_draining(consumer))
        return;
    reader_expect(consumer->reader, consumer->remaining);
    if (consumer->remaining)
        timer_set(consumer->connection.core, &consumer->count_timer, COUNT_INTERVAL_US);
    else
        reader_end(consumer->reader);
}

static void close_channel(struct consumer *consumer)
{
    consumer->state = CLOSING;
    connection_send(&consumer->connection, SOURCE_CHANNEL, AMQP_CHANNEL_CLOSE_METHOD,
                    &(amqp_channel_close_t){.reply_code = AMQP_REPLY_SUCCESS});
}

static void on_count(struct consumer *consumer, uint32_t ready)
{
    consumer->counting = false;
    if (consumer->state == SUBSCRIBING) {
        consumer->remaining = ready;
    } else if (consumer->state == SYNCING) {
        close_channel(consumer);
    } else if (consumer->state == HALTED) {
        reader_proceed(consumer->reader);
    } else if (consumer->state == CONSUMING) {
        timer_set(consumer->connection.core, &consumer->count_timer, COUNT_INTERVAL_US);
        /* Deliveries can trail a count, but not a cancel-ok. */
        consumer->emptied = ready == 0 && consumer->flow.state == FLOW_ON;
        if (consumer->emptied)
            flow_cancel(&consumer->flow);
    }
}

static void on_deliver(struct consumer *consumer, const amqp_basic_deliver_t *method)
{
    consumer->flow.last_tag = method->delivery_tag;
    if (!consumer->flow.first_unwanted)
        delivery_begin(&consumer->delivery, method, slice_of(consumer->subscription->queue));
}

static void on_flow_cancelled(struct consumer *consumer)
{
    flow_on_cancelled(&consumer->flow);
    timer_set(consumer->connection.core, &consumer->cancel_timer, CANCEL_PAUSE_US);
    if (consumer->emptied)
        reader_end(consumer->reader);
}

static void on_channel_closed(struct consumer *consumer, const amqp_channel_close_t *close)
{
    struct error error;
    error_set(&error, close->reply_code == AMQP_ACCESS_REFUSED,
              "the broker closed the channel: %.*s", (int)close->reply_text.len,
              (char *)close->reply_text.bytes);
    connection_fail(&consumer->connection, &error);
}

static void on_broker_cancel(struct consumer *consumer)
{
    struct error error;
    error_set(&error, false,
              "the broker cancelled the consumer; the queue was deleted or has moved");
    connection_fail(&consumer->connection, &error);
}

static void on_method(struct connection *connection, uint16_t channel, amqp_method_number_t method,
                      void *fields)
{
    (void)channel;
    struct consumer *consumer = consumer_of(connection);
    if (consumer->state == SETTING_UP) {
        if (topology_on_method(&consumer->topology, method, fields))
            consumer->state = IDLE;
        subscribe_if_ready(consumer);
    } else if (method == AMQP_BASIC_DELIVER_METHOD && consumer->state == CONSUMING) {
        on_deliver(consumer, fields);
    } else if (method == AMQP_BASIC_CONSUME_OK_METHOD && consumer->state == SUBSCRIBING) {
        on_subscribed(consumer);
    } else if (method == AMQP_QUEUE_DECLARE_OK_METHOD) {
        on_count(consumer, ((amqp_queue_declare_ok_t *)fields)->message_count);
    } else if (method == AMQP_BASIC_CANCEL_OK_METHOD && consumer->state == CONSUMING) {
        on_flow_cancelled(consumer);
    } else if (method == AMQP_BASIC_CANCEL_METHOD) {
        on_broker_cancel(consumer);
    } else if (method == AMQP_CHANNEL_CLOSE_METHOD) {
        on_channel_closed(consumer, fields);
    } else if (method == AMQP_CHANNEL_CLOSE_OK_METHOD) {
        consumer->state = CLOSED;
        reader_proceed(consumer->reader);
    }
}

/* Returns false if the reader has no room for the delivery. */
static bool submit(struct consumer *consumer)
{
    struct reader *reader = consumer->reader;
    struct delivery *delivery = &consumer->delivery;
    struct slice properties = buffer_slice(&delivery->properties);
    size_t size = sizeof(struct receipt) + consumer->event_size + properties.size;
    struct event *event = reader_room(reader, 1, 0, size) ? reader_add(reader, size) : NULL;
    if (!event)
        return false;
    struct receipt *receipt = event_bytes(event);
    receipt->tag = delivery->tag;
    inbound_put(consumer->inbound, receipt + 1, event);
    char *copy = (char *)(receipt + 1) + consumer->event_size;
    slice_put(copy, properties);
    ((struct message *)event->origin->message)->properties = (struct slice){copy, properties.size};
    event->id = ++consumer->last_id;
    acks_expect(&consumer->acks, delivery->tag);
    delivery_clear(delivery);
    reader_submit(reader, event);
    if (--consumer->remaining == 0 && is_draining(consumer))
        reader_end(reader);
    return true;
}

static bool on_content(struct connection *connection, const struct frame *frame)
{
    struct consumer *consumer = consumer_of(connection);
    if (consumer->state != CONSUMING || consumer->flow.first_unwanted)
        return true;
    if (!delivery_add(&consumer->delivery, frame))
        return false;
    if (consumer->delivery.state != DELIVERY_WHOLE)
        return true;
    consumer->event_size = inbound_take(consumer->inbound, &consumer->delivery.received);
    if (!submit(consumer))
        connection_pause(connection);
    return true;
}

static void on_opened(struct connection *connection)
{
    topology_start(&consumer_of(connection)->topology);
}

static void on_closed(struct connection *connection)
{
    struct consumer *consumer = consumer_of(connection);
    bool had_deliveries = consumer->state >= CONSUMING && consumer->state != CLOSED;
    consumer->state = SETTING_UP;
    consumer->counting = consumer->emptied = false;
    delivery_clear(&consumer->delivery);
    acks_clear(&consumer->acks);
    timer_cancel(&consumer->ack_timer);
    timer_cancel(&consumer->count_timer);
    timer_cancel(&consumer->review_timer);
    if (had_deliveries)
        reader_rewind(consumer->reader);
}

static const struct connection_owner connection_owner = {
    .opened = on_opened,
    .method = on_method,
    .content = on_content,
    .closed = on_closed,
};

static void *consumer_open(struct reader *reader)
{
    const struct source_config *config = &reader_config(reader)->source;
    const struct subscription *subscription = config->options;
    struct consumer *consumer = allocate(sizeof *consumer);
    *consumer = (struct consumer){
        .reader = reader,
        .subscription = subscription,
        .inbound = inbound_open(config->decoding),
        .topology = {.connection = &consumer->connection, .subscription = subscription},
        .cancel_timer.fire = end_cancel_pause,
        .flow = {.connection = &consumer->connection, .subscription = subscription},
        .review_timer.fire = review,
        .ack_timer.fire = acknowledge,
        .count_timer.fire = count_messages,
    };
    struct reconnect plan = reconnect_for_source(reader, &subscription->wait);
    connection_start(&consumer->connection, &connection_owner, &subscription->endpoint, &plan);
    return consumer;
}

static void consumer_start(void *source, const struct claim *claim)
{
    (void)claim;
    struct consumer *consumer = source;
    consumer->started = true;
    subscribe_if_ready(consumer);
}

static void consumer_resume(void *source)
{
    struct consumer *consumer = source;
    if (consumer->delivery.state == DELIVERY_WHOLE && submit(consumer))
        connection_resume(&consumer->connection);
    flow_again_if_room(consumer);
}

static void consumer_halt(void *source)
{
    struct consumer *consumer = source;
    consumer->started = false;
    if (consumer->state != SUBSCRIBING && consumer->state != CONSUMING)
        return;
    consumer->state = HALTED;
    timer_cancel(&consumer->count_timer);
    timer_cancel(&consumer->review_timer);
    delivery_clear(&consumer->delivery);
    connection_resume(&consumer->connection);
}

static void consumer_settled(void *source, struct event *event)
{
    struct consumer *consumer = source;
    acks_settle(&consumer->acks, ((struct receipt *)event_bytes(event))->tag);
    consumer->flow.settled++;
    /* Never at once: keys come back interleaved, and one acknowledgement covers only a run without
     * gaps. */
    bool plenty = consumer->acks.settled * ACKS_PER_PREFETCH >= consumer->flow.prefetch;
    if (plenty || !timer_is_set(&consumer->ack_timer))
        timer_set(consumer->connection.core, &consumer->ack_timer, plenty ? 0 : ACK_DELAY_US);
}

/* Acknowledgements get no answer. A round trip to the queue lets the channel pass on those that it
 * holds back, and its closing then returns the unhandled messages ahead of any new consumer. */
static bool consumer_is_busy(void *source)
{
    struct consumer *consumer = source;
    if (consumer->state == HALTED && !consumer->counting) {
        consumer->state = SYNCING;
        acknowledge(&consumer->ack_timer);
        count_messages(&consumer->count_timer);
    }
    return consumer->state >= HALTED && consumer->state != CLOSED;
}

static void consumer_rewind(void *source)
{
    struct consumer *consumer = source;
    if (consumer->state < HALTED)
        return;
    /* The reader is rewinding already. */
    consumer->state = CLOSED;
    struct error error;
    error_set(&error, false, "giving back the messages in flight");
    connection_fail(&consumer->connection, &error);
}

static void consumer_close(void *source)
{
    struct consumer *consumer = source;
    /* After a missed deadline, some have settled and are not yet acknowledged. */
    acks_flush(&consumer->acks, &consumer->connection.stream.output, SOURCE_CHANNEL);
    connection_stop(&consumer->connection);
    timer_cancel(&consumer->ack_timer);
    timer_cancel(&consumer->count_timer);
    timer_cancel(&consumer->review_timer);
    timer_cancel(&consumer->cancel_timer);
    acks_clear(&consumer->acks);
    delivery_free(&consumer->delivery);
    inbound_close(consumer->inbound);
    free(consumer);
}

static const struct source_mode mode = {
    .open = consumer_open,
    .start = consumer_start,
    .resume = consumer_resume,
    .halt = consumer_halt,
    .close = consumer_close,
    .settled = consumer_settled,
    .is_busy = consumer_is_busy,
    .rewind = consumer_rewind,
};

static bool configure(struct source_config *config, struct error *error)
{
    config->mode = &mode;
    config->store = &bare_store;
    return subscription_configure(config, error);
}

const struct source_type rabbitmq_source = {
    .url_form = "amqp[s]://USER:PASSWORD@HOST:PORT?queue=NAME[&exchange=NAME]",
    .subscribes = true,
    .accepts = endpoint_accepts,
    .options = subscription_options,
    .options_size = sizeof(struct subscription),
    .configure = configure,
    .unconfigure = subscription_release,
};
