#include "cli/supervise.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/progress.h"
#include "lib/relay.h"

enum {
    PROGRESS_INTERVAL_MS = 200,
};

/* Blocked before any thread starts, so that all inherit the mask and only this one hears. */
static int watch_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    invariant(fd >= 0);
    return fd;
}

static void await_end(struct baton *relay, int signal_fd, const struct config *config, bool show)
{
    struct progress progress = {0};
    struct pollfd watched[] = {{baton_ended_fd(relay), POLLIN, 0}, {signal_fd, POLLIN, 0}};
    /* The pipelines keep the deadline themselves. This is for a thread stuck in the kernel. */
    int last_resort_ms = (int)((config->stop_timeout_us + SECOND) / MILLISECOND);
    for (bool stopping = false; !watched[0].revents;) {
        int ready = poll(watched, count_of(watched),
                         stopping ? last_resort_ms
                         : show   ? PROGRESS_INTERVAL_MS
                                  : -1);
        struct signalfd_siginfo signal = {0};
        if (ready > 0 && watched[1].revents)
            invariant(read(signal_fd, &signal, sizeof signal) > 0);
        /* Supervisors often send SIGTERM twice, to a process and to its group. */
        if (stopping && (ready == 0 || signal.ssi_signo == SIGINT)) {
            log_error(&(struct log){0},
                      "ending without a last save; the next start repeats some events");
            _exit(EXIT_FAILED);
        }
        if (signal.ssi_signo && !stopping) {
            stopping = true;
            log_info(&(struct log){0}, "stopping");
            baton_stop(relay);
        }
        if (show && ready == 0)
            progress_show(&progress, baton_get_status(relay));
    }
    if (show)
        progress_erase();
}

static bool writes_to_terminal(const struct config *config)
{
    for (size_t i = 0; i < config->pipeline_count; i++)
        for (size_t j = 0; j < config->pipelines[i].sink_count; j++)
            if (strcmp(config->pipelines[i].sinks[j].label, "stdout") == 0)
                return isatty(STDOUT_FILENO);
    return false;
}

enum exit_code supervise(struct config *config, bool drain)
{
    int signal_fd = watch_signals();
    struct error error;
    struct baton *relay =
        relay_start(config, drain ? BATON_DRAIN : BATON_RUN, &(struct observers){0}, &error);
    if (!relay)
        return command_fail(&error);
    await_end(relay, signal_fd, config,
              drain && isatty(STDERR_FILENO) && !writes_to_terminal(config));

    /* A script must not take an interrupted drain for a finished one. */
    struct baton_status status = baton_get_status(relay);
    enum exit_code code = drain && status.parked ? EXIT_PARKED : EXIT_DONE;
    if (status.state > (drain ? BATON_DRAINED : BATON_STOPPED))
        code = EXIT_FAILED;
    /* Libraries' exit handlers must not run under a call that is still stuck in them. */
    if (!baton_free(relay))
        _exit(code);
    return code;
}
