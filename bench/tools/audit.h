/* Checks a stream of the events that harness/workload.sql defines: each of 0 to count - 1 arrives
 * once, with its key, id and type, and in rising order within its key. A breach ends the process.
 * Owned by one thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    AUDIT_KEYS = 10000,
    AUDIT_PAYLOAD_BYTES = 256,
    /* Events whose numbers differ modulo this never share a key. */
    AUDIT_LANES = 16,
};

struct bytes {
    const void *data;
    size_t size;
};

struct message {
    struct bytes key, id, type, payload;
};

struct audit {
    int64_t expected, received;
    bool *seen;
    int64_t next_allowed[AUDIT_KEYS];
};

struct audit *audit_create(int64_t count);
void audit_destroy(struct audit *audit);

/* Returns the event's number. */
int64_t audit_accept(struct audit *audit, const struct message *message);

_Noreturn void audit_fail_missing(const struct audit *audit);
