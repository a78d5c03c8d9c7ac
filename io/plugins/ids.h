/* Copies of message ids, which gather on a core and then go to a call. A zeroed list is empty. */
#pragma once

#include "base/buffer.h"
#include "base/public.h"

struct id_list {
    size_t count;
    struct buffer items;
    struct buffer bytes;
};

static inline void id_list_add(struct id_list *list, struct slice id)
{
    struct baton_bytes item = {.size = id.size};
    buffer_append(&list->items, (struct slice){(const char *)&item, sizeof item});
    buffer_append(&list->bytes, id);
    list->count++;
}

/* They last until the list changes. */
static inline const struct baton_bytes *id_list_items(struct id_list *list)
{
    struct baton_bytes *items = (void *)list->items.data;
    const char *next = list->bytes.data;
    for (size_t i = 0; i < list->count; next += items[i++].size)
        items[i].data = next;
    return items;
}

static inline void id_list_clear(struct id_list *list)
{
    list->count = list->items.size = list->bytes.size = 0;
}

static inline void id_list_swap(struct id_list *a, struct id_list *b)
{
    struct id_list kept = *a;
    *a = *b;
    *b = kept;
}

static inline void id_list_free(struct id_list *list)
{
    buffer_free(&list->items);
    buffer_free(&list->bytes);
}
