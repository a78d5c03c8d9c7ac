#include "engine/batch.h"

static struct batch *make(struct batch_pool *pool, size_t capacity)
{
    struct batch *batch =
        allocate_aligned(sizeof *batch + pool->arena_count * sizeof(struct arena));
    batch->capacity = capacity;
    batch->data = aligned_alloc(CACHE_LINE_BYTES, capacity);
    invariant(batch->data);
    batch->next_made = pool->made;
    if (pool->made)
        pool->made->previous_made = batch;
    pool->made = batch;
    return batch;
}

static void clear_arenas(const struct batch_pool *pool, struct batch *batch)
{
    for (size_t i = 0; i < pool->arena_count; i++)
        arena_clear(&batch->arenas[i]);
}

static void destroy(struct batch_pool *pool, struct batch *batch)
{
    *(batch == pool->made ? &pool->made : &batch->previous_made->next_made) = batch->next_made;
    if (batch->next_made)
        batch->next_made->previous_made = batch->previous_made;
    clear_arenas(pool, batch);
    free(batch->data);
    free(batch);
}

/* The one released last, since it is the likeliest to be in the cache. */
static struct batch *pop_free(struct batch_pool *pool)
{
    struct batch *batch = pool->free;
    pool->free = batch->next_free;
    pool->bytes_kept -= batch->capacity;
    return batch;
}

struct batch *batch_take(struct batch_pool *pool, size_t size)
{
    /* An event that would waste much of a pooled batch gets one of its own size. */
    size = batch_event_bytes(size);
    size_t capacity = size > BATCH_BYTES / 2 ? size : BATCH_BYTES;
    if (pool->bytes_taken && pool->bytes_taken + capacity > pool->bytes_max)
        return NULL;
    pool->bytes_taken += capacity;
    if (capacity == BATCH_BYTES && pool->free)
        return pop_free(pool);
    while (pool->free && pool->bytes_taken + pool->bytes_kept > pool->bytes_max)
        destroy(pool, pop_free(pool));
    return make(pool, capacity);
}

void batch_release(struct batch_pool *pool, struct batch *batch)
{
    pool->bytes_taken -= batch->capacity;
    if (batch->capacity != BATCH_BYTES) {
        destroy(pool, batch);
        return;
    }
    clear_arenas(pool, batch);
    batch->used = 0;
    batch->blocked = false;
    batch->round = 0;
    batch->next_free = pool->free;
    pool->free = batch;
    pool->bytes_kept += batch->capacity;
}

void batch_pool_free(struct batch_pool *pool)
{
    while (pool->made)
        destroy(pool, pool->made);
    pool->free = NULL;
}
