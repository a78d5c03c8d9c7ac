/* Lease owners: only a process of this host and pid namespace can count as dead. */
#include <errno.h>
#include <signal.h>

#include "io/postgres/owner.h"
#include "tests/fuzz/fuzz.h"

#define HOST "host:"
#define SPACE " boot/4026531836"

DECLARE_WRAP(kill);

/* No real process is asked. Those with even ids have ended. */
int WRAP(kill)(pid_t pid, int number)
{
    invariant(pid > 0 && number == 0);
    errno = ESRCH;
    return pid % 2 ? 0 : -1;
}

void fuzz(struct slice input)
{
    const char *holder = fuzz_text(input);
    bool dead = owner_is_dead(holder, HOST "7" SPACE);
    char *end = NULL;
    bool beside = strncmp(holder, HOST, strlen(HOST)) == 0;
    long pid = beside ? strtol(holder + strlen(HOST), &end, 10) : 0;
    bool ended = pid > 0 && pid <= INT32_MAX && pid % 2 == 0 && same_text(end, SPACE);
    invariant(dead == ended);
}
