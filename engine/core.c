#include "engine/core.h"

#include "base/units.h"

/* Every change of core->signal is an exchange. A sender publishes its work and then exchanges; the
 * core exchanges and then looks for work. Exchanges on one variable are totally ordered, so either
 * the core sees the work, or the sender sees that it sleeps and wakes it. */
enum {
    SIGNAL_NONE,
    SIGNAL_WORK,
    SIGNAL_ASLEEP,
};

/* A full ring has no way to say that it has room again. */
#define FULL_RING_RETRY_US 200

static void notify(struct core *core)
{
    if (atomic_exchange(&core->signal, SIGNAL_WORK) == SIGNAL_ASLEEP)
        core->reactor->wake(core->reactor);
}

void core_init(struct core *core, struct reactor *reactor, size_t index, size_t core_count,
               unsigned seed)
{
    *core = (struct core){
        .reactor = reactor,
        .index = index,
        .core_count = core_count,
        .seed = seed,
        .rings = allocate_aligned(core_count * sizeof(struct ring)),
    };
}

void core_free(struct core *core)
{
    free(core->rings);
}

void core_post(struct core *core, struct task *task)
{
    if (atomic_exchange(&task->posted, true))
        return;
    task->next = atomic_load(&core->inbox);
    while (!atomic_compare_exchange_weak(&core->inbox, &task->next, task))
        continue;
    notify(core);
}

static void empty_inbox(struct core *core)
{
    struct task **end = &core->tasks;
    while (*end)
        end = &(*end)->next;
    for (struct task *task = atomic_exchange(&core->inbox, NULL), *older; task; task = older) {
        older = task->next;
        task->next = *end;
        *end = task;
    }
}

void core_withdraw(struct core *core, struct task *task)
{
    empty_inbox(core);
    for (struct task **link = &core->tasks; *link; link = &(*link)->next) {
        if (*link == task) {
            *link = task->next;
            atomic_store(&task->posted, false);
            return;
        }
    }
}

static void run_tasks(struct core *core)
{
    empty_inbox(core);
    for (struct task *task; (task = core->tasks);) {
        core->tasks = task->next;
        /* An exchange, to acquire what was written by posters who found it posted already. */
        atomic_exchange(&task->posted, false);
        task->run(task);
    }
}

void timer_cancel(struct timer *timer)
{
    if (!timer->link)
        return;
    *timer->link = timer->next;
    if (timer->next)
        timer->next->link = timer->link;
    timer->link = NULL;
}

void timer_set(struct core *core, struct timer *timer, int64_t delay_us)
{
    timer_cancel(timer);
    timer->due_us = core_now_us(core) + delay_us;
    struct timer **link = &core->timers;
    while (*link && (*link)->due_us <= timer->due_us)
        link = &(*link)->next;
    timer->next = *link;
    timer->link = link;
    if (timer->next)
        timer->next->link = &timer->next;
    *link = timer;
}

static void fire_timers(struct core *core)
{
    int64_t now_us = core_now_us(core);
    for (struct timer *timer; (timer = core->timers) && timer->due_us <= now_us;) {
        timer_cancel(timer);
        timer->fire(timer);
    }
}

static void receive_parcels(struct core *core)
{
    for (size_t sender = 0; sender < core->core_count; sender++) {
        /* Bounded, so that a fast sender cannot starve I/O. What it adds meanwhile is signalled. */
        struct parcel parcel;
        for (size_t i = 0; i < RING_CAPACITY && ring_pop(&core->rings[sender], &parcel); i++)
            parcel.to->receive(parcel.to, parcel.events);
    }
}

static void flush_ports(struct core *core)
{
    struct port **link = &core->loaded_ports;
    for (struct port *port; (port = *link);) {
        struct core *target = port->to->core;
        if (ring_push(&target->rings[core->index], (struct parcel){port->to, port->events})) {
            port->events = (struct chain){0};
            *link = port->next_loaded;
            notify(target);
        } else {
            link = &port->next_loaded;
        }
    }
}

int64_t core_turn(struct core *core)
{
    atomic_exchange(&core->signal, SIGNAL_NONE);
    core->reactor->dispatch(core->reactor);
    /* What I/O callbacks sent goes first, so that a stage on this core gets it in this turn. */
    flush_ports(core);
    receive_parcels(core);
    run_tasks(core);
    fire_timers(core);
    flush_ports(core);

    int64_t sleep_us = core->loaded_ports ? FULL_RING_RETRY_US : MINUTE;
    if (core->timers)
        sleep_us = MIN(sleep_us, core->timers->due_us - core_now_us(core));
    return MAX(sleep_us, 0);
}

void core_run(struct core *core)
{
    for (;;) {
        int64_t sleep_us = core_turn(core);
        if (atomic_load(&core->stopped))
            return;
        if (sleep_us && atomic_exchange(&core->signal, SIGNAL_ASLEEP) == SIGNAL_WORK)
            sleep_us = 0;
        core->reactor->wait(core->reactor, sleep_us);
    }
}

void core_stop(struct core *core)
{
    atomic_store(&core->stopped, true);
    notify(core);
}
