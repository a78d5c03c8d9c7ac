/* A codec worker turns the events of one shard into their sinks' wire formats. */
#include "engine/stages.h"

static void receive(struct stage *stage, struct chain events)
{
    struct worker *worker = container_of(stage, struct worker, stage);
    for (struct event *event; (event = chain_pop(&events));) {
        struct port *port = &worker->to_writers[event->writer];
        const struct sink_type *type = container_of(port->to, struct writer, stage)->config->type;
        struct arena *arena = &event->batch->arenas[worker->arena];
        struct error error;
        /* A rejected event goes on all the same, so that the key gate holds its key. */
        if (type->encode && event->outcome == OUTCOME_PENDING &&
            !type->encode(event, arena, &error))
            event_reject(event, arena, error.text);
        port_send(port, event);
    }
}

void worker_init(struct worker *worker, struct pipeline *pipeline, struct core *core, size_t arena)
{
    *worker = (struct worker){
        .stage = {.core = core, .receive = receive},
        .arena = arena,
        .to_writers = allocate_aligned(pipeline->writer_count * sizeof(struct port)),
    };
    for (size_t i = 0; i < pipeline->writer_count; i++)
        worker->to_writers[i] = (struct port){.core = core, .to = &pipeline->writers[i].stage};
}
