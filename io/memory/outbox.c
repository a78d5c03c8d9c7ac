/* The in-memory outbox's public functions. A baton_outbox is a journal. */
#include <inttypes.h>
#include <xxhash.h>

#include "base/buffer.h"
#include "base/map.h"
#include "io/memory/deposit.h"

struct baton_outbox *baton_outbox_new(const struct baton_box_options *options,
                                      struct baton_error *error)
{
    return (struct baton_outbox *)journal_new(BOX_OUTBOX, options, box_now_us(), error);
}

bool baton_outbox_add(struct baton_outbox *outbox, const struct baton_event *events, size_t count,
                      struct baton_error *error)
{
    return deposit_events((struct journal *)outbox, events, count, error);
}

struct baton_box_status baton_outbox_status(struct baton_outbox *outbox)
{
    return journal_status((struct journal *)outbox, box_now_us());
}

bool baton_outbox_unsubscribe(struct baton_outbox *outbox, const char *subscription,
                              struct baton_error *error)
{
    return journal_unsubscribe((struct journal *)outbox, subscription, box_now_us(), error);
}

void baton_outbox_free(struct baton_outbox *outbox)
{
    journal_free((struct journal *)outbox);
}

/* Dispatching by id. It searches, since an index would slow down every add for a rare call. */

struct wish {
    struct supply supply;
    struct slice id;
    struct wish *same_hash;
    const char *chunk;  /* where its newest entry was found, or null */
    struct buffer copy; /* of that entry, if it must be added again */
    bool granted;
};

struct search {
    struct map wishes;
    size_t missing;
};

static struct wish *find_wish(const struct search *search, struct slice id)
{
    struct wish *wish = map_get(&search->wishes, XXH3_64bits(id.data, id.size));
    while (wish && !slice_equal(wish->id, id))
        wish = wish->same_hash;
    return wish;
}

static bool visit(void *context, const struct record *record, bool dispatched)
{
    struct search *search = context;
    struct wish *wish = find_wish(search, record_id(record));
    const char *chunk = (const char *)record - record->offset;
    if (wish && (!wish->chunk || wish->chunk == chunk)) {
        search->missing -= !wish->chunk;
        wish->chunk = chunk;
        wish->copy.size = 0;
        if (dispatched)
            buffer_append(&wish->copy, (struct slice){(const char *)record, record->size});
    }
    return search->missing > 0;
}

static size_t measure_copy(const struct supply *supply, size_t index)
{
    (void)index;
    return supply->bytes;
}

static void write_copy(const struct supply *supply, size_t index, struct record *record)
{
    (void)index;
    size_t own = offsetof(struct record, time_us);
    memcpy((char *)record + own, ((const struct wish *)supply)->copy.data + own,
           record->size - own);
    record->unique = true;
}

static bool grant(struct journal *journal, struct wish *wish)
{
    const struct box *box = &journal->box;
    if (!wish->chunk) {
        log_error(&box->log,
                  "cannot dispatch message id %.*s, which is not in the in-memory outbox; most "
                  "likely it was dispatched before and then %s, or else it was never added",
                  SLICE_SHOWN(wish->id),
                  box->options.entry_limit < 0
                      ? "expired (raise time_to_live_us)"
                      : "expired or was compacted away (raise time_to_live_us or entry_limit)");
        return false;
    }
    struct baton_error error;
    wish->supply = (struct supply){1, wish->copy.size, measure_copy, write_copy};
    if (wish->copy.size == 0 || journal_add(journal, &wish->supply, &error))
        return true;
    log_error(&box->log, "cannot dispatch message id %.*s: %s", SLICE_SHOWN(wish->id), error.text);
    return false;
}

size_t baton_outbox_dispatch(struct baton_outbox *outbox, const struct baton_bytes *ids,
                             size_t count)
{
    struct journal *journal = (struct journal *)outbox;
    struct wish *wishes = allocate(count * sizeof *wishes);
    struct search search = {0};
    for (size_t i = 0; i < count; i++) {
        struct slice id = wishes[i].id = ids[i].data ? box_slice(ids[i]) : SLICE("");
        if (find_wish(&search, id))
            continue;
        uint64_t hash = XXH3_64bits(id.data, id.size);
        wishes[i].same_hash = map_get(&search.wishes, hash);
        map_put(&search.wishes, hash, &wishes[i]);
        search.missing++;
    }
    journal_status(journal, box_now_us()); /* removes what is due */
    journal_search(journal, visit, &search);
    size_t granted = 0;
    for (size_t i = 0; i < count; i++) {
        /* An id that is given twice is sent once. */
        struct wish *first = find_wish(&search, wishes[i].id);
        if (first == &wishes[i])
            first->granted = grant(journal, first);
        granted += first->granted;
        buffer_free(&wishes[i].copy);
    }
    map_free(&search.wishes);
    free(wishes);
    return granted;
}
