/* Entries for a command's option table, for a struct that has an event_filter named `filter`. */
#pragma once

#include "io/postgres/filter.h"

#define FILTER_FLAG(type, field, text)                                                             \
    {                                                                                              \
        .name = #field, .kind = OPTION_TEXT, .offset = offsetof(type, filter.field),               \
        .help = (text)                                                                             \
    }

#define FILTER_FLAGS(type)                                                                         \
    FILTER_FLAG(type, id,                                                                          \
                "events with this id, in a range such as 100..200, or with this message id"),      \
        FILTER_FLAG(type, key, "events with this key, as it was written"),                         \
        FILTER_FLAG(type, topic, "events whose topic matches, where * is any text"),               \
        FILTER_FLAG(type, since,                                                                   \
                    "events written from this time on, or within a duration such as 2h"),          \
        FILTER_FLAG(type, until, "events written before this time")
