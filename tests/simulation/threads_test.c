/* The whole engine on real threads and reactors, for the thread sanitizer to watch. */
#include "tests/unit/test.h"

#include <semaphore.h>

#include "io/runtime/runtime.h"
#include "tests/simulation/world.h"

static void note_finished(void *semaphore)
{
    sem_post(semaphore);
}

static void drain(enum runtime_reactor reactor, size_t threads, int64_t shards)
{
    struct error error;
    struct runtime *runtime = runtime_start(threads, reactor, &(struct log){0}, &error);
    assert_non_null(runtime);
    sem_t finished;
    sem_init(&finished, false, 0);
    struct world world = {
        .event_count = EVENTS_MAX,
        .event_interval_us = 1,
        .delay_us = 100,
        .one_per_key = shards % 2,
        .swelling = threads == 2,
        .faults = threads > 2,
        .bad_until_us[EVENTS_MAX - 3 * KEY_STRIDE - 1] = INT64_MAX,
    };
    struct relay relay;
    relay_configure(&relay, &world, shards);
    struct pipeline_host host = {
        .cores = runtime->cores,
        .core_count = threads,
        .finished = note_finished,
        .context = &finished,
    };
    struct pipeline *pipeline = pipeline_start(&relay.config, &host);
    sem_wait(&finished);
    assert_true(runtime_stop(runtime));

    world_check(&world);
    assert_null(world.violation);
    /* After a rewind, repeats of the key's earlier events may be parked along with these. */
    int64_t undelivered = 0;
    for (int64_t id = 1; id <= world.event_count; id++)
        undelivered += world.parked[id].present && !world_arrivals(&world, id);
    assert_int_equal(undelivered, 4);
    assert_true(world.faults || world_parked_count(&world) == 4);
    assert_int_equal(pipeline_status(pipeline).result, PIPELINE_DRAINED);
    assert_int_equal(world.saved, world.event_count);
    relay_end(&relay);
    pipeline_free(pipeline);
}

TEST(any_number_of_shards_and_threads_delivers_in_order)
{
    const int shapes[][2] = {{1, 1}, {2, 1}, {2, 4}, {9, 3}, {16, 16}};
    for (size_t i = 0; i < count_of(shapes); i++) {
        drain(RUNTIME_AUTOMATIC, shapes[i][0], shapes[i][1]);
        drain(RUNTIME_EPOLL, shapes[i][0], shapes[i][1]);
    }
}

RUN_TESTS(cmocka_unit_test(any_number_of_shards_and_threads_delivers_in_order))
