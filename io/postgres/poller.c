#include "io/postgres/poller.h"

#include "engine/pipeline.h"

/* The pause between polls while events trickle in. It doubles when there are none. */
#define POLL_PAUSE_US MILLISECOND

static struct poller *poller_of(struct link *link)
{
    return container_of(link, struct poller, listener);
}

static void on_due(struct timer *timer)
{
    struct poller *poller = container_of(timer, struct poller, timer);
    poller->due(poller);
}

static void wake(struct link *link)
{
    struct poller *poller = poller_of(link);
    if (poller_is_waiting(poller) && !poller->notified)
        timer_set(link->core, &poller->timer, 0);
    poller->notified = true;
}

static void on_ready(struct link *link)
{
    link_query(link, "LISTEN \"$!1\"", SQL_VALUES(link->options->notify->value));
}

static void on_listening(struct link *link)
{
    poller_of(link)->listening = !link->pooled;
    if (link->pooled)
        log_warning(reader_log(link->reader),
                    "notifications may not pass the connection pooler, so polling goes on as "
                    "usual; set direct_url");
    wake(link);
}

static void on_disconnected(struct link *link)
{
    poller_of(link)->listening = false;
    wake(link);
}

static const struct link_owner link_owner = {
    .purpose = LINK_LISTENS,
    .ready = on_ready,
    .finished = on_listening,
    .disconnected = on_disconnected,
    .notified = wake,
};

void poller_init(struct poller *poller, struct reader *reader, void (*due)(struct poller *))
{
    *poller = (struct poller){
        .due = due,
        .reader = reader,
        .options = postgres_options_of(&reader_config(reader)->source),
        .pause_us = POLL_PAUSE_US,
        .timer.fire = on_due,
    };
}

void poller_poll(struct poller *poller)
{
    poller->notified = false;
    if (poller->options->notify && !poller->listener.core && !reader_config(poller->reader)->drain)
        link_open(&poller->listener, &link_owner, poller->reader);
}

void poller_note(struct poller *poller, bool had_events)
{
    poller->pause_us = had_events ? POLL_PAUSE_US : poller->pause_us * 2;
    poller->pause_us = MIN(poller->pause_us, poller->options->poll_interval_us);
}

void poller_wait(struct poller *poller, bool rows_wait)
{
    int64_t pause_us = poller->notified                  ? POLL_PAUSE_US
                       : poller->listening && !rows_wait ? poller->options->fallback_interval_us
                                                         : poller->pause_us;
    timer_set(reader_core(poller->reader), &poller->timer, pause_us);
}

void poller_close(struct poller *poller)
{
    timer_cancel(&poller->timer);
    link_close(&poller->listener);
}
