/* Names this process as the holder of a lease: "HOST:PID SPACE", where SPACE identifies the running
 * kernel and the pid namespace. */
#pragma once

#include <stdbool.h>

/* For the caller to free. */
char *owner_name(void);

/* Whether the holder was a process beside this one that has ended, so that a restart after a crash
 * need not wait out the lease. A wrong yes would cost only duplicates, since saves are fenced. */
bool owner_is_dead(const char *holder, const char *own_name);
