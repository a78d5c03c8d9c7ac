#include "io/postgres/napper.h"

#include <linux/tcp.h>
#include <netinet/in.h>

#define NAP_US (5 * MILLISECOND)
#define WINDOW_BYTES (64 * KIB)

enum {
    /* Farther away, the small window would limit the stream. */
    NEAR_ROUND_TRIP_US = 300,
};

static void end_turn(struct task *task)
{
    struct napper *napper = container_of(task, struct napper, turn_task);
    if (napper->behind && !napper->link->paused && napper->bytes < WINDOW_BYTES / 4)
        timer_set(napper->link->core, &napper->timer, NAP_US);
    napper->bytes = 0;
}

static void wake(struct timer *timer)
{
    struct napper *napper = container_of(timer, struct napper, timer);
    /* What was held back says nothing of what waits in the socket. */
    napper->bytes = WINDOW_BYTES;
    link_resume(napper->link);
    core_post(napper->link->core, &napper->turn_task);
}

void napper_start(struct napper *napper, struct link *link)
{
    napper_stop(napper);
    *napper = (struct napper){.link = link, .turn_task.run = end_turn, .timer.fire = wake};
    int fd = PQsocket(link->connection);
    struct tcp_info info;
    socklen_t size = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
        info.tcpi_min_rtt < NEAR_ROUND_TRIP_US)
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){(int)WINDOW_BYTES}, sizeof(int));
}

bool napper_admits(struct napper *napper, size_t size)
{
    if (timer_is_set(&napper->timer))
        return false;
    if (napper->bytes == 0)
        core_post(napper->link->core, &napper->turn_task);
    napper->bytes += size;
    return true;
}

void napper_stop(struct napper *napper)
{
    timer_cancel(&napper->timer);
    if (napper->link)
        core_withdraw(napper->link->core, &napper->turn_task);
}
