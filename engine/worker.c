/* A codec worker turns the events of one shard into their sinks' wire formats.
 *
 * The buffer bounds events as they were read, and so their encoded copies only by some factor. What
 * a copy takes beyond an ordinary factor is its excess. A worker waits while the excess of its
 * unfinished events is more than its share of the buffer. */
#include "engine/message.h"
#include "engine/stages.h"

#define ORDINARY_OVERHEAD_BYTES (2 * KIB)

enum {
    ORDINARY_GROWTH = 4,
};

static size_t excess_of(const struct event *event)
{
    size_t size = event->encoded.size + (event->message ? event->message->body.size : 0);
    return size - MIN(size, ORDINARY_OVERHEAD_BYTES + ORDINARY_GROWTH * event->payload.size);
}

static bool encode(struct worker *worker, struct event *event, const struct sink_config *sink,
                   struct arena *arena, struct error *error)
{
    /* A dead letter has its message already. */
    return (!worker->codec_type || event->dead ||
            worker->codec_type->encode(worker->codec, event, sink, arena, error)) &&
           (!sink->type->encode || sink->type->encode(event, arena, error));
}

static void pass_on(struct worker *worker, struct event *event)
{
    struct port *port = &worker->to_writers[event->writer];
    const struct sink_config *sink = container_of(port->to, struct writer, stage)->config;
    struct arena *arena = &event->batch->arenas[worker->arena];
    struct error error;
    /* A rejected event goes on all the same, so that the key gate holds its key. */
    if (event->outcome == OUTCOME_PENDING && !encode(worker, event, sink, arena, &error))
        event_reject(event, arena, error.text);
    size_t excess = excess_of(event);
    event->swollen = excess > 0;
    if (excess)
        atomic_fetch_add(&worker->excess, excess);
    port_send(port, event);
}

static void work(struct task *task)
{
    struct worker *worker = container_of(task, struct worker, work_task);
    while (worker->waiting.first && !worker_is_full(worker))
        pass_on(worker, chain_pop(&worker->waiting));
}

static void receive(struct stage *stage, struct chain events)
{
    struct worker *worker = container_of(stage, struct worker, stage);
    chain_append(&worker->waiting, events);
    work(&worker->work_task);
}

bool worker_is_full(const struct worker *worker)
{
    return atomic_load(&worker->excess) > worker->excess_max;
}

void worker_relieve(struct pipeline *pipeline, const struct event *event)
{
    struct worker *worker =
        &pipeline->workers[route_shard(event->key_hash, pipeline->config->shards)];
    if (atomic_fetch_sub(&worker->excess, excess_of(event)) > worker->excess_max)
        core_post(worker->stage.core, &worker->work_task);
}

void worker_init(struct worker *worker, struct pipeline *pipeline, struct core *core, size_t arena)
{
    const struct codec_config *codec = &pipeline->config->codec;
    *worker = (struct worker){
        .stage = {.core = core, .receive = receive},
        .arena = arena,
        .excess_max = pipeline->config->buffer_bytes / pipeline->config->shards,
        .work_task.run = work,
        .to_writers = allocate_aligned(pipeline->writer_count * sizeof(struct port)),
        .codec_type = codec->type,
        .codec = codec->type ? codec->type->open(codec->settings, &pipeline->log) : NULL,
    };
    for (size_t i = 0; i < pipeline->writer_count; i++)
        worker->to_writers[i] = (struct port){.core = core, .to = &pipeline->writers[i].stage};
}

void worker_free(struct worker *worker)
{
    if (worker->codec_type)
        worker->codec_type->close(worker->codec);
    free(worker->to_writers);
}
