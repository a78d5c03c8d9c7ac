/* Events in the form that a library caller's functions take. */
#pragma once

#include "base/public.h"
#include "engine/arena.h"
#include "engine/event.h"

static inline const struct baton_header *export_headers(const struct header *headers, size_t count,
                                                        struct arena *arena)
{
    struct baton_header *copies = arena_allocate(arena, count * sizeof *copies);
    for (size_t i = 0; i < count; i++)
        copies[i] =
            (struct baton_header){public_bytes(headers[i].name), public_bytes(headers[i].value)};
    return copies;
}

static inline struct baton_event export_event(const struct event *event, struct arena *arena)
{
    return (struct baton_event){
        .id = public_bytes(event->message_id),
        .topic = public_bytes(event->topic),
        .key = public_bytes(event->key),
        .type = public_bytes(event->type),
        .payload = public_bytes(event->payload),
        .headers = export_headers(event->headers, event->header_count, arena),
        .header_count = event->header_count,
        .time_us = event->time_us,
    };
}
