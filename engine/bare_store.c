#include "engine/bare_store.h"

#include "engine/pipeline.h"

struct store {
    struct reader *reader;
    struct timer claim;
    struct timer save;
};

static void grant(struct timer *timer)
{
    struct reader *reader = container_of(timer, struct store, claim)->reader;
    reader_claimed(reader,
                   &(struct claim){.position = reader_config(reader)->source.first_position});
}

static void confirm(struct timer *timer)
{
    reader_saved(container_of(timer, struct store, save)->reader);
}

static void *store_open(struct reader *reader)
{
    struct store *store = allocate(sizeof *store);
    *store = (struct store){reader, .claim.fire = grant, .save.fire = confirm};
    return store;
}

static void store_claim(void *self)
{
    struct store *store = self;
    timer_set(reader_core(store->reader), &store->claim, 0);
}

static void store_save(void *self, const char *position, bool release)
{
    (void)position, (void)release;
    struct store *store = self;
    timer_set(reader_core(store->reader), &store->save, 0);
}

static void store_close(void *self)
{
    struct store *store = self;
    timer_cancel(&store->claim);
    timer_cancel(&store->save);
    free(store);
}

const struct store_type bare_store = {
    .open = store_open,
    .claim = store_claim,
    .save = store_save,
    .close = store_close,
};
