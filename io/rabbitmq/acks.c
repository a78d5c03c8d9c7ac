#include "io/rabbitmq/acks.h"

#include "io/rabbitmq/frame.h"

struct entry {
    uint64_t tag;
    bool settled;
};

static struct entry *entries_of(const struct acks *acks)
{
    return (struct entry *)(void *)acks->entries.data;
}

static size_t count_entries(const struct acks *acks)
{
    return acks->entries.size / sizeof(struct entry);
}

size_t acks_unsettled(const struct acks *acks)
{
    return count_entries(acks) - acks->settled;
}

void acks_expect(struct acks *acks, uint64_t tag)
{
    struct entry entry = {.tag = tag};
    buffer_append(&acks->entries, (struct slice){(const char *)&entry, sizeof entry});
}

static int compare(const void *key, const void *entry)
{
    uint64_t wanted = *(const uint64_t *)key, tag = ((const struct entry *)entry)->tag;
    return (wanted > tag) - (wanted < tag);
}

void acks_settle(struct acks *acks, uint64_t tag)
{
    struct entry *entry =
        bsearch(&tag, entries_of(acks), count_entries(acks), sizeof *entry, compare);
    invariant(entry && !entry->settled);
    entry->settled = true;
    acks->settled++;
}

void acks_flush(struct acks *acks, struct buffer *out, uint16_t channel)
{
    struct entry *entries = entries_of(acks);
    size_t count = count_entries(acks), kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (!entries[i].settled)
            entries[kept++] = entries[i];
        else if (kept || i + 1 == count || !entries[i + 1].settled)
            frame_append_method(
                out, channel, AMQP_BASIC_ACK_METHOD,
                &(amqp_basic_ack_t){.delivery_tag = entries[i].tag, .multiple = kept == 0}, 0);
    }
    acks->entries.size = kept * sizeof *entries;
    acks->settled = 0;
}

void acks_clear(struct acks *acks)
{
    buffer_free(&acks->entries);
    acks->settled = 0;
}
