/* Says when a table is worth reading again: soon while events trickle in, ever later while there
 * are none, or, with a channel to listen on, when a writer says so. Owned by the reader's core. */
#pragma once

#include "io/postgres/link.h"

struct poller {
    void (*due)(struct poller *poller);
    struct reader *reader;
    const struct postgres_options *options;
    int64_t pause_us;
    struct timer timer;

    struct link listener;
    bool listening;
    bool notified; /* since the last poll began */
};

void poller_init(struct poller *poller, struct reader *reader, void (*due)(struct poller *));
/* A poll begins. */
void poller_poll(struct poller *poller);
/* It has ended. */
void poller_note(struct poller *poller, bool had_events);
/* Calls `due` later. Rows that only need to grow older bring no notification, so say if any wait.
 */
void poller_wait(struct poller *poller, bool rows_wait);
void poller_close(struct poller *poller);

static inline bool poller_is_waiting(const struct poller *poller)
{
    return timer_is_set(&poller->timer);
}

static inline bool poller_is_idle(const struct poller *poller)
{
    return poller->pause_us == poller->options->poll_interval_us;
}
