#include "io/plugins/call.h"

#include "io/plugins/plugins.h"

#define FIRST_RETRY_US (10 * MILLISECOND)
#define LONGEST_RETRY_US (5 * SECOND)

static void run(struct job *job)
{
    struct call *call = container_of(job, struct call, job);
    call->error.text[0] = '\0';
    call->worked = call->type->run(call, &call->error);
}

static void done(struct job *job)
{
    struct call *call = container_of(job, struct call, job);
    if (call->worked) {
        call->busy = false;
        backoff_reset(&call->backoff);
        call->type->done(call);
        return;
    }
    if (log_limit_allows(&call->failure_log, core_now_us(call->core), LOG_REPEAT_US))
        log_warning(call->log, "%s failed: %s; trying again", call->type->subject,
                    public_reason(&call->error));
    timer_set(call->core, &call->retry, backoff_next_us(&call->backoff));
}

static void discard(struct job *job)
{
    struct call *call = container_of(job, struct call, job);
    call->type->free(call);
}

void call_start(struct call *call)
{
    call->busy = true;
    call->job = (struct job){.run = run, .done = done, .discard = discard};
    job_start(call->core, &call->job);
}

static void retry(struct timer *timer)
{
    call_start(container_of(timer, struct call, retry));
}

void call_init(struct call *call, const struct call_type *type, struct core *core,
               const struct log *log)
{
    *call = (struct call){
        .type = type,
        .core = core,
        .log = log,
        .retry.fire = retry,
        .backoff = {.first_us = FIRST_RETRY_US, .ceiling_us = LONGEST_RETRY_US, .seed = core->seed},
    };
}

void call_close(struct call *call)
{
    bool running = call->busy && !timer_is_set(&call->retry);
    timer_cancel(&call->retry);
    if (running)
        job_abandon(&call->job);
    else
        call->type->free(call);
}

bool plugin_accepts(const char *url)
{
    return strcmp(url, PLUGIN_URL) == 0;
}

bool plugin_check(const struct setting *url, struct error *error)
{
    return url->object ||
           setting_fail(url, error, "its functions are missing; only libbaton can give them");
}
