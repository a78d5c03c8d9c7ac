/* A member of a consumer group. When the group takes its partitions back, it stops reading, lets
 * what is in flight settle, and commits before it gives them up: so the next owner repeats nothing,
 * and never runs beside this one. If the partitions are lost already, or the sinks take too long,
 * all in flight is made stale, and a new consumer takes the place of this one. */
#include "io/kafka/source.h"

#include "engine/bare_store.h"
#include "engine/pipeline.h"
#include "io/kafka/chore.h"
#include "io/kafka/intake.h"

/* What settled since the last commit comes again after a crash. */
#define COMMIT_INTERVAL_US (250 * MILLISECOND)
/* With nothing left to commit, a stop waits no longer than this to leave the group. */
#define LEAVE_WAIT_US SECOND

enum {
    HANDFULS_PER_TURN = 8,
};

struct member {
    struct reader *reader;
    struct core *core;
    const struct pipeline_config *config;
    const struct membership *membership;
    struct reconnect reconnect;
    struct consumer *consumer; /* null while connecting, and after leaving */
    partition_list *ends;      /* at the start */
    struct offsets offsets;
    struct intake intake;

    bool reading;
    bool assigned; /* no rebalance is under way */
    bool history_skipped;
    bool commit_due;
    bool ending; /* nothing more will settle */
    struct chore *chore;
    /* A rebalance event that has yet to be answered. */
    partition_list *gaining;
    partition_list *losing;

    struct task notice_task;
    struct task record_task;
    struct timer tick;
    struct timer handover;
    struct timer leave_timer;
    bool troubled;
    struct log_limit log_limit;
};

static void warn(struct member *member, const char *text)
{
    /* A reset may mean that records expired unread, which must not go unsaid. */
    bool reset = strstr(text, "offset reset");
    if (!reset && !log_limit_allows(&member->log_limit, core_now_us(member->core), LOG_REPEAT_US))
        return;
    log_warning(member->reconnect.log, "%s: %s", member->reconnect.label, text);
    member->troubled |= !reset;
}

static partition_list *take_list(partition_list **list)
{
    partition_list *taken = *list;
    *list = NULL;
    return taken;
}

/* On one of librdkafka's threads. */
static void announce_notices(rd_kafka_t *handle, void *argument)
{
    (void)handle;
    struct member *member = argument;
    core_post(member->core, &member->notice_task);
}

static void announce_records(rd_kafka_t *handle, void *argument)
{
    (void)handle;
    struct member *member = argument;
    core_post(member->core, &member->record_task);
}

static void listen_to_consumer(struct member *member, bool on)
{
    const struct consumer *consumer = member->consumer;
    rd_kafka_queue_cb_event_enable(consumer->client.queue, on ? announce_notices : NULL, member);
    rd_kafka_queue_cb_event_enable(consumer->group, on ? announce_notices : NULL, member);
    rd_kafka_queue_cb_event_enable(consumer->records, on ? announce_records : NULL, member);
}

static void abandon_chore(struct member *member)
{
    if (member->chore)
        job_abandon(&member->chore->job);
    member->chore = NULL;
}

/* Returns the chore that ends the consumer, for the caller to start. */
static struct chore *part_with_consumer(struct member *member, bool commits)
{
    listen_to_consumer(member, false);
    core_withdraw(member->core, &member->notice_task);
    core_withdraw(member->core, &member->record_task);
    timer_cancel(&member->tick);
    timer_cancel(&member->handover);
    abandon_chore(member);
    struct chore *chore = chore_new(member->consumer, member);
    chore->last = true;
    chore->commit = commits ? offsets_uncommitted(&member->offsets) : NULL;
    chore->assign = take_list(&member->gaining);
    chore->unassign = take_list(&member->losing);
    member->consumer = NULL;
    member->assigned = false;
    offsets_revoke(&member->offsets, NULL);
    intake_sift(&member->intake);
    return chore;
}

static void replace_consumer(struct member *member, bool commits, const struct error *error)
{
    bool in_flight = member->offsets.unsettled;
    chore_start(part_with_consumer(member, commits), member->core, NULL);
    if (member->ending)
        warn(member, error->text);
    else
        reconnect_failed(&member->reconnect, error);
    /* A drain that seemed complete is not, if its last commit was lost. */
    if (in_flight || (!member->reading && member->config->drain))
        reader_rewind(member->reader);
    else
        reader_proceed(member->reader);
}

static void stop_leaving(struct timer *timer)
{
    struct member *member = container_of(timer, struct member, leave_timer);
    abandon_chore(member);
    reader_proceed(member->reader);
}

static void have_left(struct job *job)
{
    struct chore *chore = container_of(job, struct chore, job);
    struct member *member = chore->owner;
    member->chore = NULL;
    chore_free(chore);
    timer_cancel(&member->leave_timer);
    reader_proceed(member->reader);
}

static void plan_assignment(struct member *member, struct chore *chore)
{
    chore->assign = take_list(&member->gaining);
    if (member->membership->starts_now && !member->history_skipped)
        chore->history = rd_kafka_topic_partition_list_copy(member->ends);
    offsets_assign(&member->offsets, chore->assign, member->config->drain ? member->ends : NULL);
}

static void plan_handover(struct member *member, struct chore *chore)
{
    timer_cancel(&member->handover);
    if (!rd_kafka_assignment_lost(member->consumer->client.handle))
        chore->commit = offsets_uncommitted(&member->offsets);
    chore->unassign = take_list(&member->losing);
    offsets_revoke(&member->offsets, chore->unassign);
    intake_sift(&member->intake);
}

static bool needs_prod(const struct member *member)
{
    const struct consumer *consumer = member->consumer;
    return consumer->prod_records && (member->intake.taken_records >= consumer->prod_records ||
                                      member->intake.taken_bytes >= consumer->prod_bytes);
}

static void finish_chore(struct job *job);

static void leave(struct member *member)
{
    member->chore = part_with_consumer(member, false);
    chore_start(member->chore, member->core, have_left);
    timer_set(member->core, &member->leave_timer, LEAVE_WAIT_US);
}

/* Starts the next chore, if there is one. */
static void proceed(struct member *member)
{
    if (!member->consumer || member->chore)
        return;
    bool hands_over = member->losing && member->offsets.unsettled == 0;
    partition_list *commit = NULL;
    if (member->commit_due && !hands_over) {
        commit = offsets_uncommitted(&member->offsets);
        if (commit->cnt == 0)
            partition_list_free(take_list(&commit));
        if (!commit && member->ending) {
            leave(member);
            return;
        }
        member->commit_due = false;
    }
    bool prods = needs_prod(member);
    if (!commit && !hands_over && !member->gaining && !prods)
        return;

    struct chore *chore = member->chore = chore_new(member->consumer, member);
    chore->commit = commit;
    if (prods) {
        chore->prod = offsets_owned(&member->offsets);
        member->intake.taken_records = member->intake.taken_bytes = 0;
    }
    if (hands_over)
        plan_handover(member, chore);
    else if (member->gaining)
        plan_assignment(member, chore);
    chore_start(chore, member->core, finish_chore);
}

static void note_assignment(struct member *member)
{
    partition_list *owned = offsets_owned(&member->offsets);
    log_info(member->reconnect.log, "%s: reading %d partition%s in group %s",
             member->reconnect.label, owned->cnt, owned->cnt == 1 ? "" : "s",
             member->membership->group);
    partition_list_free(owned);
    reconnect_worked(&member->reconnect);
    member->history_skipped = true;
    member->assigned = !member->gaining && !member->losing;
    core_post(member->core, &member->record_task);
}

static void finish_chore(struct job *job)
{
    struct chore *chore = container_of(job, struct chore, job);
    struct member *member = chore->owner;
    member->chore = NULL;
    if (chore->committed) {
        offsets_note_committed(&member->offsets, chore->commit);
        member->commit_due |= member->ending;
        if (member->troubled && chore->commit->cnt)
            log_info(member->reconnect.log, "%s: committing again", member->reconnect.label);
        member->troubled &= chore->commit->cnt == 0;
    } else if (chore->commit && !chore->broken) {
        error_prefix(&chore->error, "handled messages may come again");
        warn(member, chore->error.text);
    }
    if (chore->broken)
        replace_consumer(member, false, &chore->error);
    else if (chore->assign)
        note_assignment(member);
    chore_free(chore);
    proceed(member);
}

static void miss_handover(struct timer *timer)
{
    struct member *member = container_of(timer, struct member, handover);
    if (member->offsets.unsettled == 0)
        return;
    struct error error;
    error_set(&error, false,
              "%zu messages were still in flight at the handover_timeout, and will come again",
              member->offsets.unsettled);
    replace_consumer(member, true, &error);
}

static void on_rebalance(struct member *member, rd_kafka_event_t *event)
{
    member->assigned = false;
    partition_list *partitions =
        rd_kafka_topic_partition_list_copy(rd_kafka_event_topic_partition_list(event));
    bool gains = rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    partition_list_free(take_list(&member->gaining));
    partition_list_free(take_list(&member->losing));
    *(gains ? &member->gaining : &member->losing) = partitions;
    if (gains)
        return;
    /* The group waits for no longer than the poll interval. */
    timer_set(
        member->core, &member->handover,
        MIN(member->membership->handover_timeout_us, member->consumer->poll_interval_us / 5 * 4));
}

/* Returns false, with the error, if the consumer cannot go on. */
static bool judge_error(struct member *member, rd_kafka_resp_err_t code, const char *text,
                        struct error *error)
{
    char reason[512];
    if (rd_kafka_fatal_error(member->consumer->client.handle, reason, sizeof reason))
        return fail_for_now(error, "%s", reason);
    if (client_login_failed(code))
        return fail_for_now(error, "%s", text); /* a new one reads new secrets */
    bool denied = code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
                  code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    bool misfit = code == RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL ||
                  code == RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT ||
                  code == RD_KAFKA_RESP_ERR_INVALID_GROUP_ID;
    if ((denied || misfit) && !member->reconnect.history.has_worked)
        return fail(error, "group %s: %s; check the %s", member->membership->group, text,
                    denied ? "ACLs" : "properties");
    warn(member, text);
    return true;
}

static bool read_queue(struct member *member, rd_kafka_queue_t *queue, struct error *error)
{
    bool ok = true;
    for (rd_kafka_event_t *event; ok && (event = rd_kafka_queue_poll(queue, 0));) {
        rd_kafka_event_type_t type = rd_kafka_event_type(event);
        invariant(type != RD_KAFKA_EVENT_FETCH);
        const char *warning =
            type == RD_KAFKA_EVENT_LOG ? client_warning_in(event, member->reconnect.log) : NULL;
        if (warning)
            warn(member, warning);
        else if (type == RD_KAFKA_EVENT_REBALANCE)
            on_rebalance(member, event);
        else if (type == RD_KAFKA_EVENT_ERROR)
            ok = judge_error(member, rd_kafka_event_error(event),
                             rd_kafka_event_error_string(event), error);
        rd_kafka_event_destroy(event);
    }
    return ok;
}

static void read_notices(struct task *task)
{
    struct member *member = container_of(task, struct member, notice_task);
    const struct consumer *consumer = member->consumer;
    struct error error;
    if (!read_queue(member, consumer->client.queue, &error) ||
        !read_queue(member, consumer->group, &error)) {
        replace_consumer(member, false, &error);
    } else if (member->losing && member->offsets.unsettled &&
               rd_kafka_assignment_lost(consumer->client.handle)) {
        error_set(&error, false, "the group took its partitions away; %zu messages will come again",
                  member->offsets.unsettled);
        replace_consumer(member, false, &error);
    } else {
        proceed(member);
    }
}

/* Polling, even in vain, also tells librdkafka that this member is alive. */
static void on_tick(struct timer *timer)
{
    struct member *member = container_of(timer, struct member, tick);
    timer_set(member->core, timer, COMMIT_INTERVAL_US);
    member->commit_due = true;
    core_post(member->core, &member->notice_task);
}

static bool can_read(const struct member *member)
{
    return member->reading && member->assigned;
}

/* librdkafka reads on behind such a batch, which the next commit would pass, or else fetches it
 * again for ever. */
static bool means_unreadable(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR__BAD_MSG || code == RD_KAFKA_RESP_ERR__BAD_COMPRESSION ||
           code == RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED;
}

static void read_records(struct task *task)
{
    struct member *member = container_of(task, struct member, record_task);
    struct intake *intake = &member->intake;
    enum intake_result result = INTAKE_MORE;
    for (int i = 0; i < HANDFULS_PER_TURN && result == INTAKE_MORE && can_read(member); i++)
        result = intake_run(intake, member->consumer->records);
    if (result == INTAKE_TROUBLE) {
        struct error error;
        rd_kafka_resp_err_t code = intake->trouble;
        intake->trouble = RD_KAFKA_RESP_ERR_NO_ERROR;
        if (means_unreadable(code)) {
            error_set(&error, true, "%s: cannot read a batch of records: %s",
                      member->reconnect.label, intake->error.text);
            reader_fail(member->reader, &error);
        } else if (!judge_error(member, code, intake->error.text, &error)) {
            replace_consumer(member, false, &error);
        }
    }
    if (!can_read(member))
        return;
    if (member->config->drain && member->offsets.behind == 0)
        reader_end(member->reader);
    else if (result == INTAKE_MORE || result == INTAKE_TROUBLE)
        core_post(member->core, task);
    proceed(member);
}

static void *connect_blocking(const void *argument, struct history history, struct error *error)
{
    const struct pipeline_config *config = argument;
    const struct membership *membership = config->source.options;
    bool wants_ends = !history.has_worked && (config->drain || membership->starts_now);
    return consumer_connect(&config->source, wants_ends, error);
}

static void discard(void *consumer)
{
    consumer_destroy(consumer);
}

static void on_connected(struct reconnect *reconnect, void *connection)
{
    struct member *member = container_of(reconnect, struct member, reconnect);
    member->consumer = connection;
    if (!member->ends)
        member->ends = rd_kafka_topic_partition_list_copy(member->consumer->ends);
    timer_cancel(&reconnect->deadline); /* the topics exist, however long joining takes */
    listen_to_consumer(member, true);
    on_tick(&member->tick);
}

static const struct connector connector = {
    .connect = connect_blocking,
    .discard = discard,
    .connected = on_connected,
};

static void *member_open(struct reader *reader)
{
    const struct pipeline_config *config = reader_config(reader);
    struct member *member = allocate(sizeof *member);
    *member = (struct member){
        .reader = reader,
        .core = reader_core(reader),
        .config = config,
        .membership = config->source.options,
        .notice_task.run = read_notices,
        .record_task.run = read_records,
        .tick.fire = on_tick,
        .handover.fire = miss_handover,
        .leave_timer.fire = stop_leaving,
    };
    offsets_init(&member->offsets, member->membership->topics);
    intake_open(&member->intake, reader, &member->offsets);
    return member;
}

static void member_resume(void *source)
{
    struct member *member = source;
    if (can_read(member))
        core_post(member->core, &member->record_task);
}

static void connect_first(struct member *member)
{
    member->reconnect = reconnect_for_source(member->reader, &member->membership->wait);
    member->reconnect.connector = &connector;
    member->reconnect.config = member->config;
    member->reconnect.attempt_timeout_us = MINUTE;
    reconnect_start(&member->reconnect);
}

/* It joins only now, since a member whose sinks are not ready would hold partitions in vain. */
static void member_start(void *source, const struct claim *claim)
{
    (void)claim;
    struct member *member = source;
    bool connects = member->ending || !member->reconnect.connector;
    member->reading = true;
    member->ending = false;
    if (member->reconnect.connector && connects)
        reconnect_now(&member->reconnect);
    else if (connects)
        connect_first(member);
    member_resume(member);
}

static void member_halt(void *source)
{
    struct member *member = source;
    member->reading = false;
}

static void member_settled(void *source, struct event *event)
{
    struct member *member = source;
    offsets_settle(&member->offsets, event_bytes(event));
    if (member->losing && member->offsets.unsettled == 0)
        core_post(member->core, &member->notice_task);
}

static bool member_is_busy(void *source)
{
    struct member *member = source;
    if (!member->ending) {
        member->ending = member->commit_due = true;
        reconnect_stop(&member->reconnect);
        proceed(member);
    }
    return member->consumer || member->chore;
}

static void member_close(void *source)
{
    struct member *member = source;
    reconnect_stop(&member->reconnect);
    if (member->consumer)
        chore_start(part_with_consumer(member, true), member->core, NULL);
    abandon_chore(member);
    timer_cancel(&member->leave_timer);
    intake_close(&member->intake);
    offsets_free(&member->offsets);
    partition_list_free(member->ends);
    free(member);
}

static const struct source_mode member_mode = {
    .open = member_open,
    .start = member_start,
    .resume = member_resume,
    .halt = member_halt,
    .settled = member_settled,
    .is_busy = member_is_busy,
    .close = member_close,
};

static bool accepts(const char *url)
{
    return url_has_scheme(url, "kafka");
}

static bool configure(struct source_config *config, struct error *error)
{
    config->mode = &member_mode;
    config->store = &bare_store;
    return membership_configure(config, error);
}

const struct source_type kafka_source = {
    .url_form = "kafka://HOST:PORT/TOPIC?group=GROUP",
    .subscribes = true,
    .accepts = accepts,
    .options = membership_options,
    .options_size = sizeof(struct membership),
    .configure = configure,
    .unconfigure = membership_unconfigure,
};
