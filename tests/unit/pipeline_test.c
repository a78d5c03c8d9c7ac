/* The whole engine on a fake clock, with a seeded choice of which core runs next. */
#include "tests/unit/test.h"

#include "tests/unit/world.h"

enum {
    SCHEDULES = 400,
    CORES_MAX = 5,
    STEPS_MAX = 1000000,
    NEVER = -1,
};

struct simulation {
    struct reactor reactor;
    int64_t now_us;
    unsigned seed;
    bool finished;
};

static void do_nothing(struct reactor *reactor)
{
    (void)reactor;
}

static int64_t read_clock(struct reactor *reactor)
{
    return container_of(reactor, struct simulation, reactor)->now_us;
}

static void note_finished(void *simulation)
{
    ((struct simulation *)simulation)->finished = true;
}

static void discard_line(const struct log *log, const char *level, const char *message)
{
    (void)log, (void)level, (void)message;
}

static enum pipeline_result simulate(struct world *world, unsigned seed, long stop_step)
{
    struct simulation simulation = {
        .reactor = {.dispatch = do_nothing, .wake = do_nothing, .now_us = read_clock},
        .seed = seed,
    };
    struct core cores[CORES_MAX];
    struct pipeline_host host = {
        .cores = cores,
        .core_count = 1 + random_below(&simulation.seed, CORES_MAX),
        .finished = note_finished,
        .context = &simulation,
        .log.write = discard_line,
    };
    for (size_t i = 0; i < host.core_count; i++)
        core_init(&cores[i], &simulation.reactor, i, host.core_count, seed + i);
    world_configure(world, 1 + (int64_t)random_below(&simulation.seed, 6));
    struct pipeline *pipeline = pipeline_start(&world->config, &host);

    for (long step = 0; !simulation.finished && !world->violation && step < STEPS_MAX; step++) {
        if (step == stop_step)
            pipeline_stop(pipeline);
        core_turn(&cores[random_below(&simulation.seed, host.core_count)]);
        simulation.now_us += (int64_t)random_below(&simulation.seed, 200);
    }
    if (!simulation.finished)
        print_error("seed %u: %s\n", seed, world->violation ? world->violation : "it never ended");
    assert_null(world->violation);
    assert_true(simulation.finished);

    enum pipeline_result result = pipeline_status(pipeline).result;
    pipeline_free(pipeline);
    for (size_t i = 0; i < host.core_count; i++)
        core_free(&cores[i]);
    world_free(world);
    return result;
}

TEST(all_arrives_in_order_through_faults)
{
    for (unsigned seed = 0; seed < SCHEDULES; seed++) {
        struct world world = {.event_count = 300, .one_per_key = seed % 2, .faults = true};
        assert_int_equal(simulate(&world, seed, NEVER), PIPELINE_DRAINED);
        assert_int_equal(world.saved, world.event_count);
    }
}

TEST(a_stop_and_restart_repeats_nothing)
{
    for (unsigned seed = 0; seed < SCHEDULES; seed++) {
        struct world world = {.event_count = 300, .one_per_key = seed % 2};
        assert_int_not_equal(simulate(&world, seed, seed / 2), PIPELINE_FAILED);
        assert_int_equal(simulate(&world, seed + 1, NEVER), PIPELINE_DRAINED);
        for (size_t id = 1; id <= world.event_count; id++)
            assert_int_equal(world.arrivals[id], 1);
        assert_int_equal(world.settled_count, world.event_count);
    }
}

TEST(a_rejected_event_stops_the_pipeline_and_is_not_skipped)
{
    for (unsigned seed = 0; seed < SCHEDULES; seed++) {
        struct world world = {.event_count = 300,
                              .one_per_key = seed % 2,
                              .faults = seed % 3,
                              .bad_id = 1 + seed % 300};
        assert_int_equal(simulate(&world, seed, NEVER), PIPELINE_FAILED);
        assert_true(world.saved < world.bad_id);
        world.bad_id = 0;
        assert_int_equal(simulate(&world, seed, NEVER), PIPELINE_DRAINED);
        assert_int_equal(world.saved, world.event_count);
    }
}

RUN_TESTS(cmocka_unit_test(all_arrives_in_order_through_faults),
          cmocka_unit_test(a_stop_and_restart_repeats_nothing),
          cmocka_unit_test(a_rejected_event_stops_the_pipeline_and_is_not_skipped))
