/* One thread's event loop.
 *
 * Stage   something that takes events: a reader, a codec worker or a writer. It lives on one core.
 * Port    a stage's way to another. Events gather in it during a turn, and cross as one parcel on
 *         the ring between the two cores. Those of one port arrive in the order they were sent.
 * Task    a call for the core to make soon. Any thread may post one to its inbox.
 * Timer   a call for the core to make later.
 *
 * Only core_post and core_stop may be called from other threads. */
#pragma once

#include "engine/reactor.h"
#include "engine/ring.h"

struct stage {
    struct core *core;
    void (*receive)(struct stage *stage, struct chain events);
};

struct port {
    struct core *core;
    struct stage *to;
    struct chain events;
    struct port *next_loaded;
};

struct task {
    void (*run)(struct task *task);
    struct task *next;
    atomic_bool posted;
};

struct timer {
    void (*fire)(struct timer *timer);
    int64_t due_us;
    struct timer *next;
    struct timer **link; /* null unless the timer is set */
};

struct core {
    struct reactor *reactor;
    size_t index;
    size_t core_count;
    unsigned seed;      /* for jitter */
    struct ring *rings; /* incoming, by the index of the sender */
    struct port *loaded_ports;
    struct timer *timers; /* soonest first */
    struct task *tasks;   /* taken from the inbox, oldest first */

    alignas(CACHE_LINE_BYTES) _Atomic(struct task *) inbox; /* newest first */
    atomic_int signal;
    atomic_bool stopped;
};

void core_init(struct core *core, struct reactor *reactor, size_t index, size_t core_count,
               unsigned seed);
void core_free(struct core *core);

/* Does the work that is due, and returns how long the core may sleep. */
int64_t core_turn(struct core *core);
/* Turns and sleeps until core_stop. */
void core_run(struct core *core);
void core_stop(struct core *core);

/* Posting a task that has not run yet does nothing more. */
void core_post(struct core *core, struct task *task);
/* Takes a task back. The caller makes sure that no other thread is posting it. */
void core_withdraw(struct core *core, struct task *task);

static inline int64_t core_now_us(const struct core *core)
{
    return core->reactor->now_us(core->reactor);
}

/* Setting a timer again moves it. */
void timer_set(struct core *core, struct timer *timer, int64_t delay_us);
void timer_cancel(struct timer *timer);

static inline bool timer_is_set(const struct timer *timer)
{
    return timer->link;
}

static inline void port_send(struct port *port, struct event *event)
{
    if (!port->events.first) {
        port->next_loaded = port->core->loaded_ports;
        port->core->loaded_ports = port;
    }
    chain_push(&port->events, event);
}
