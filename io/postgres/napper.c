#include "io/postgres/napper.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "io/postgres/transport.h"

#define SHORT_NAP_US 200
#define LONG_NAP_US (20 * MILLISECOND)
/* Any less than a segment of the loopback device would stall the stream. */
#define WINDOW_BYTES (64 * KIB)
/* What a nap should gather. On loopback, the server's socket holds more than this. */
#define GATHERED_BYTES (1536 * KIB)

enum {
    LOOPBACK_SEGMENT_BYTES_MIN = 16000, /* no network's frames are so large */
};

/* Over TLS a turn takes only so many messages, so a short one need not have emptied the socket. */
static bool has_records_waiting(const struct link *link)
{
    int size;
    return link->connection && link->transport == &libpq_transport &&
           ioctl(PQsocket(link->connection), FIONREAD, &size) == 0 && size > 0;
}

static void end_turn(struct task *task)
{
    struct napper *napper = container_of(task, struct napper, turn_task);
    struct core *core = napper->link->core;
    bool drained = !napper->link->paused && napper->bytes < WINDOW_BYTES / 4;
    napper->gathered += napper->bytes;
    napper->bytes = 0;
    if (!napper->behind || !drained || has_records_waiting(napper->link))
        return;
    int64_t cycle_us = core_now_us(core) - napper->napped_at_us;
    int64_t filling_us = cycle_us * (int64_t)GATHERED_BYTES / (int64_t)(napper->gathered + 1);
    timer_set(core, &napper->timer, napper->local ? MIN(filling_us, LONG_NAP_US) : SHORT_NAP_US);
    napper->napped_at_us += cycle_us;
    napper->gathered = 0;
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
    napper->napped_at_us = core_now_us(link->core);
    int fd = PQsocket(link->connection);
    struct tcp_info info;
    socklen_t size = sizeof info;
    /* Over a network, the server's socket may be too small for a long nap, and the window for the
     * distance. */
    napper->local = getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
                    info.tcpi_advmss >= LOOPBACK_SEGMENT_BYTES_MIN;
    if (napper->local)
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
