/* Allocation that cannot fail, and checks of invariants. Both abort, in release builds too:
 * a restart resumes from the saved position, which is safer than limping on. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define container_of(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define count_of(array) (sizeof(array) / sizeof((array)[0]))
#define invariant(condition)                                                                       \
    (__builtin_expect(!!(condition), 1) ? (void)0                                                  \
                                        : invariant_broken(#condition, __FILE__, __LINE__))

_Noreturn void invariant_broken(const char *condition, const char *file, int line);

/* Zeroed. */
void *allocate(size_t size) __attribute__((returns_nonnull));
/* Zeroed, and aligned so that no other object shares its cache lines. */
void *allocate_aligned(size_t size) __attribute__((returns_nonnull));
/* New bytes are not zeroed. */
void *reallocate(void *memory, size_t size) __attribute__((returns_nonnull));

char *text_copy(const char *text) __attribute__((returns_nonnull));
char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

enum {
    CACHE_LINE_BYTES = 64,
};

/* Also takes the line from other cores' caches, which on x86-64 the builtin does only when it is
 * compiled for a particular processor. */
static inline void prefetch_for_writing(const void *memory)
{
#ifdef __x86_64__
    __asm__ volatile("prefetchw (%0)" : : "r"(memory));
#else
    __builtin_prefetch(memory, 1);
#endif
}

static inline size_t round_up(size_t size, size_t multiple)
{
    return (size + multiple - 1) / multiple * multiple;
}
