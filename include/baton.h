/* libbaton: a transactional outbox, its relay and its subscribers, inside your program. */
#ifndef BATON_H
#define BATON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Events */

/* Bytes that someone else owns, and that need not end in a NUL. Null data differs from empty. */
struct baton_bytes {
    const char *data;
    size_t size;
};

struct baton_header {
    struct baton_bytes name;
    struct baton_bytes value;
};

enum baton_change {
    BATON_INSERT = 1,
    BATON_UPDATE = 2,
    BATON_DELETE = 4,
};

struct baton_event {
    struct baton_bytes id;
    struct baton_bytes topic;
    struct baton_bytes key;
    struct baton_bytes type;
    struct baton_bytes payload;
    const struct baton_header *headers;
    size_t header_count;
    int64_t time_us; /* since 1970; 0 if it is not known */
};

/* A function that takes one returns false or null on failure, and describes the cause here. */
struct baton_error {
    char text[768];
};

/* Handlers */

struct baton_delivery {
    struct baton_event event;
    struct baton_bytes entity_type; /* the header of that name, or else the topic */
    struct baton_bytes entity_id;   /* the header of that name, or else the key */
    unsigned change;                /* a baton_change, or 0 for any other event */
    unsigned attempt;               /* from 1 */
};

enum baton_verdict {
    BATON_HANDLED,
    BATON_FAILED,      /* it is retried while it has attempts left, and then is a dead letter */
    BATON_REJECTED,    /* it is a dead letter at once */
    BATON_UNAVAILABLE, /* something else is down; it comes again, and no attempt is used up */
};

/* It runs on one of baton's handler threads, and may block. The delivery lasts for the call. */
typedef enum baton_verdict baton_handler(void *context, const struct baton_delivery *delivery,
                                         struct baton_error *reason);

#ifdef __cplusplus
}
#endif

#endif
