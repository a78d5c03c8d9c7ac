/* Times are microseconds in an int64_t, and sizes are bytes, everywhere. */
#pragma once

#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#define MILLISECOND INT64_C(1000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
