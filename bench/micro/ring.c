#include <pthread.h>

#include "bench/micro/harness.h"
#include "engine/ring.h"

struct crossing {
    struct ring ring;
    size_t count;
};

static void push_and_pop(size_t count)
{
    struct ring ring = {0};
    struct parcel parcel = {0};
    for (size_t i = 0; i < count; i++) {
        ring_push(&ring, parcel);
        micro_keep(&ring);
        ring_pop(&ring, &parcel);
    }
}

static void *produce(void *argument)
{
    struct crossing *crossing = argument;
    for (size_t left = crossing->count; left;)
        left -= ring_push(&crossing->ring, (struct parcel){0});
    return NULL;
}

static void cross_threads(size_t count)
{
    struct crossing crossing = {.count = count};
    pthread_t producer;
    invariant(pthread_create(&producer, NULL, produce, &crossing) == 0);
    for (struct parcel parcel; count;)
        count -= ring_pop(&crossing.ring, &parcel);
    pthread_join(producer, NULL);
}

const struct micro ring_micros[] = {
    {"ring/one_thread", push_and_pop},
    {"ring/two_threads", cross_threads},
    {0},
};
