#include "tests/unit/test.h"

#include <pthread.h>
#include <sched.h>

#include "engine/ring.h"

enum {
    PARCELS = 200000,
};

struct crossing {
    struct ring ring;
    struct event *events;
};

TEST(holds_exactly_its_capacity)
{
    struct ring ring = {0};
    struct parcel parcel = {0};
    assert_false(ring_pop(&ring, &parcel));
    for (size_t i = 0; i < RING_CAPACITY; i++)
        assert_true(ring_push(&ring, parcel));
    assert_false(ring_push(&ring, parcel));
    assert_true(ring_pop(&ring, &parcel));
    assert_true(ring_push(&ring, parcel));
}

static void *produce(void *argument)
{
    struct crossing *crossing = argument;
    for (size_t i = 0; i < PARCELS; i++) {
        /* A plain write, which the ring alone must publish. */
        crossing->events[i].id = (int64_t)i;
        while (!ring_push(&crossing->ring, (struct parcel){.events.first = &crossing->events[i]}))
            sched_yield();
    }
    return NULL;
}

TEST(carries_parcels_between_threads_in_order)
{
    struct crossing crossing = {.events = allocate(PARCELS * sizeof(struct event))};
    pthread_t producer;
    assert_int_equal(pthread_create(&producer, NULL, produce, &crossing), 0);
    for (size_t i = 0; i < PARCELS; i++) {
        struct parcel parcel;
        while (!ring_pop(&crossing.ring, &parcel))
            sched_yield();
        assert_int_equal(parcel.events.first->id, i);
    }
    pthread_join(producer, NULL);
    free(crossing.events);
}

RUN_TESTS(cmocka_unit_test(holds_exactly_its_capacity),
          cmocka_unit_test(carries_parcels_between_threads_in_order))
