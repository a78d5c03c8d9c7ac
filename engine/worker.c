/* A codec worker turns the events of one shard into their sinks' wire formats. */
#include "engine/stages.h"

static bool encode(struct worker *worker, struct event *event, const struct sink_config *sink,
                   struct arena *arena, struct error *error)
{
    return (!worker->codec_type ||
            worker->codec_type->encode(worker->codec, event, sink, arena, error)) &&
           (!sink->type->encode || sink->type->encode(event, arena, error));
}

static void receive(struct stage *stage, struct chain events)
{
    struct worker *worker = container_of(stage, struct worker, stage);
    for (struct event *event; (event = chain_pop(&events));) {
        struct port *port = &worker->to_writers[event->writer];
        const struct sink_config *sink = container_of(port->to, struct writer, stage)->config;
        struct arena *arena = &event->batch->arenas[worker->arena];
        struct error error;
        /* A rejected event goes on all the same, so that the key gate holds its key. */
        if (event->outcome == OUTCOME_PENDING && !encode(worker, event, sink, arena, &error))
            event_reject(event, arena, error.text);
        port_send(port, event);
    }
}

void worker_init(struct worker *worker, struct pipeline *pipeline, struct core *core, size_t arena)
{
    const struct codec_config *codec = &pipeline->config->codec;
    *worker = (struct worker){
        .stage = {.core = core, .receive = receive},
        .arena = arena,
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
