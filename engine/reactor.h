/* A core's only window on time and the outside. The runtime backs it with io_uring or epoll; a
 * test can back it with a fake clock. */
#pragma once

#include <stdint.h>

struct reactor {
    /* Sleeps until some I/O finishes, but for at most this long. */
    void (*wait)(struct reactor *reactor, int64_t timeout_us);
    /* Runs the callbacks of the I/O that has finished. */
    void (*dispatch)(struct reactor *reactor);
    /* Ends the current or the next wait. Any thread may call it. */
    void (*wake)(struct reactor *reactor);
    /* Monotonic. */
    int64_t (*now_us)(struct reactor *reactor);
};
