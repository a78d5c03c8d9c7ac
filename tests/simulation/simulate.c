/* Usage: simulate COUNT [FIRST_SEED] [-v]
 *
 * Runs the real engine through seeded schedules on a fake clock. Two relays share one pipeline. The
 * seed picks their shape, which core runs next, and when they crash, freeze or are stopped. The
 * promises are checked after every step, and a failure names the seed that repeats it. */
#include <inttypes.h>
#include <stdio.h>

#include "engine/stages.h"
#include "tests/simulation/world.h"

enum {
    CORES_MAX = 3,
    PROCESSES = 2,
};

/* Faults and bad events end by then, after which everything must arrive. */
#define TROUBLE_US (6 * SECOND)
#define LONGEST_US (10 * MINUTE)

struct process {
    struct relay relay;
    struct core cores[CORES_MAX];
    size_t core_count;
    struct pipeline *pipeline; /* null while it does not run */
    int64_t frozen_until_us;
    bool finished;
};

struct simulation {
    struct process processes[PROCESSES];
    struct reactor reactor;
    struct world world;
    int64_t now_us;
    int64_t next_upset_us;
    unsigned seed;
    bool verbose;
    bool faults;
};

static int64_t pick(struct simulation *simulation, int64_t limit)
{
    return rand_r(&simulation->seed) % limit;
}

static void do_nothing(struct reactor *reactor)
{
    (void)reactor;
}

static int64_t read_clock(struct reactor *reactor)
{
    return container_of(reactor, struct simulation, reactor)->now_us;
}

static void note_finished(void *process)
{
    ((struct process *)process)->finished = true;
}

static void discard_line(const struct log *log, const char *level, const char *message)
{
    (void)log, (void)level, (void)message;
}

static void start(struct simulation *simulation, struct process *process)
{
    *process = (struct process){.core_count = 1 + pick(simulation, CORES_MAX)};
    for (size_t i = 0; i < process->core_count; i++)
        core_init(&process->cores[i], &simulation->reactor, i, process->core_count,
                  rand_r(&simulation->seed));
    relay_configure(&process->relay, &simulation->world, 1 + pick(simulation, 4));
    struct pipeline_config *config = &process->relay.config;
    config->retry.attempts = 1 + pick(simulation, 3);
    /* A stop at the limit leaves events unsettled, and so counts as a fault. */
    if (simulation->faults && pick(simulation, 4) == 0)
        config->park_limit = 1 + pick(simulation, 8);
    process->pipeline =
        pipeline_start(config, &(struct pipeline_host){
                                   .cores = process->cores,
                                   .core_count = process->core_count,
                                   .log.write = simulation->verbose ? NULL : discard_line,
                                   .finished = note_finished,
                                   .context = process,
                               });
}

/* For one that has not finished, this is kill -9. */
static void end(struct process *process)
{
    relay_end(&process->relay);
    pipeline_free(process->pipeline);
    for (size_t i = 0; i < process->core_count; i++)
        core_free(&process->cores[i]);
    process->pipeline = NULL;
}

static void discard_one(struct simulation *simulation)
{
    struct world *world = &simulation->world;
    int64_t id = 1 + pick(simulation, world->event_count);
    while (id <= world->event_count && !world->parked[id].present)
        id++;
    if (id <= world->event_count) {
        world->parked[id].present = false;
        world->discarded[id] = true;
    }
}

static void upset(struct simulation *simulation)
{
    struct process *process = &simulation->processes[pick(simulation, PROCESSES)];
    switch (pick(simulation, simulation->faults ? 4 : 2)) {
    case 0:
        pipeline_stop(process->pipeline);
        break;
    case 1:
        discard_one(simulation);
        break;
    case 2:
        process->frozen_until_us = simulation->now_us + pick(simulation, 3 * SECOND);
        break;
    default:
        end(process);
        start(simulation, process);
    }
    simulation->next_upset_us = simulation->now_us + pick(simulation, 2 * SECOND);
    if (simulation->next_upset_us > TROUBLE_US)
        simulation->next_upset_us = INT64_MAX;
}

static int64_t next_turn_us(const struct process *process, const struct core *core)
{
    int64_t due_us = core->signal || core->loaded_ports ? 0
                     : core->timers                     ? core->timers->due_us
                                                        : INT64_MAX;
    return MAX(due_us, process->frozen_until_us);
}

/* Gives one core a turn, or moves the clock to when there is something to do. */
static void step(struct simulation *simulation)
{
    struct core *runnable[PROCESSES * CORES_MAX];
    int64_t count = 0;
    int64_t soonest_us = simulation->next_upset_us;
    for (struct process *process = simulation->processes;
         process < simulation->processes + PROCESSES; process++) {
        for (struct core *core = process->cores; core < process->cores + process->core_count;
             core++) {
            soonest_us = MIN(soonest_us, next_turn_us(process, core));
            if (next_turn_us(process, core) <= simulation->now_us)
                runnable[count++] = core;
        }
    }
    if (simulation->next_upset_us <= simulation->now_us)
        upset(simulation);
    else if (count)
        core_turn(runnable[pick(simulation, count)]);
    simulation->now_us =
        MAX(simulation->now_us + pick(simulation, 2 * MILLISECOND), MIN(soonest_us, LONGEST_US));
}

static void check(struct simulation *simulation, struct process *process)
{
    struct world *world = &simulation->world;
    const struct batch_pool *pool = &process->pipeline->reader.pool;
    if (pool->bytes_taken + pool->bytes_kept >
        MAX(pool->bytes_max, batch_event_bytes(EVENT_BYTES_MAX)))
        world->violation = "more memory was in use than the buffer or the largest event";
    if (process->finished && pipeline_status(process->pipeline).result == PIPELINE_FAILED)
        world->violation = "a pipeline failed";
    if (process->finished) {
        end(process);
        start(simulation, process);
        process->frozen_until_us = simulation->now_us + pick(simulation, SECOND);
    }
}

static void make_world(struct simulation *simulation)
{
    struct world *world = &simulation->world;
    world->event_count = 10 + pick(simulation, 70);
    world->event_interval_us = 1 + pick(simulation, 40 * MILLISECOND);
    world->delay_us = 5 * MILLISECOND + pick(simulation, 50 * MILLISECOND);
    world->one_per_key = pick(simulation, 2);
    world->swelling = world->event_count % 4 == 0;
    world->faults = simulation->faults = pick(simulation, 4);
    for (int64_t count = pick(simulation, 5); count; count--)
        world->bad_until_us[1 + pick(simulation, world->event_count)] =
            1 + pick(simulation, TROUBLE_US / 2);
    simulation->next_upset_us = pick(simulation, 2 * SECOND);
}

/* Returns the promise that was broken, or null. */
static const char *simulate(struct simulation *simulation)
{
    struct world *world = &simulation->world;
    make_world(simulation);
    for (size_t i = 0; i < PROCESSES; i++)
        start(simulation, &simulation->processes[i]);
    while (!world->violation && (world->saved < world->event_count || world_parked_count(world))) {
        step(simulation);
        world_check(world);
        for (size_t i = 0; i < PROCESSES; i++)
            check(simulation, &simulation->processes[i]);
        if (simulation->now_us >= LONGEST_US)
            world->violation = "delivery never finished";
    }
    const char *violation = world->violation;
    for (size_t i = 0; i < PROCESSES; i++)
        end(&simulation->processes[i]);
    return violation;
}

int main(int count, char **arguments)
{
    if (count < 2) {
        fputs("usage: simulate COUNT [FIRST_SEED] [-v]\n", stderr);
        return 2;
    }
    unsigned schedules = strtoul(arguments[1], NULL, 10);
    unsigned first = count > 2 ? strtoul(arguments[2], NULL, 10) : 0;
    struct simulation *simulation = allocate_aligned(sizeof *simulation);
    for (unsigned seed = first; seed - first < schedules; seed++) {
        *simulation = (struct simulation){
            .reactor = {.dispatch = do_nothing, .wake = do_nothing, .now_us = read_clock},
            .seed = seed * 2654435761U, /* neighbouring seeds would begin alike */
            .verbose = count > 3,
        };
        const char *violation = simulate(simulation);
        if (violation) {
            printf("seed %u, at %" PRId64 " ms: %s\n", seed, simulation->now_us / MILLISECOND,
                   violation);
            free(simulation);
            return 1;
        }
    }
    printf("%u schedules kept every promise\n", schedules);
    free(simulation);
    return 0;
}
