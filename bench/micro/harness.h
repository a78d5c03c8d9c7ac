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

/* Work that is measured in bytes per second of CPU time, on both sides of a conversion. */
struct micro_conversion {
    void (*run)(const struct micro_conversion *conversion);
    size_t json_bytes; /* in each run */
    size_t wire_bytes;
};

void micro_add_conversion(const char *name, const struct micro_conversion *conversion);
void add_serializer_micros(void);
void add_compressor_micros(void);

/* Keeps the compiler from dropping the work that filled this memory. */
static inline void micro_keep(const void *result)
{
    __asm__ volatile("" : : "r"(result) : "memory");
}

#ifdef __cplusplus
}
#endif
