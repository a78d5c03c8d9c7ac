/* Google Benchmark for benchmarks written in C. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct micro {
    const char *name;
    /* Does the work this many times. The count is large enough to hide any set-up. */
    void (*run)(size_t count);
};

/* Each list ends with an entry that has no name. */
extern const struct micro ring_micros[];
extern const struct micro routing_micros[];
extern const struct micro row_micros[];

/* Keeps the compiler from dropping the work that filled this memory. */
static inline void micro_keep(const void *result)
{
    __asm__ volatile("" : : "r"(result) : "memory");
}

#ifdef __cplusplus
}
#endif
