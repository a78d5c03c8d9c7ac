#pragma once

#include <stddef.h>

/* How many CPUs this process can keep busy, given its cpuset and its cgroup's quota. At least 1. */
size_t cpus_available(void);
