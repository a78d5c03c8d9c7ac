#include "engine/stages.h"

static size_t writers_for(const struct pipeline_config *config, const struct sink_config *sink)
{
    return sink->type->single_writer ? 1 : config->shards;
}

size_t pipeline_cores_wanted(const struct pipeline_config *config)
{
    return 1 + config->shards;
}

/* The reader has the pipeline's first core, and each shard's worker and writers share a later one.
 * With few cores, the count wraps around. */
static struct core *core_at(const struct pipeline_host *host, size_t offset)
{
    return &host->cores[(host->first_core + offset) % host->core_count];
}

static void lay_out(struct pipeline *pipeline)
{
    const struct pipeline_config *config = pipeline->config;
    pipeline->first_writers = allocate(config->sink_count * sizeof(size_t));
    for (size_t i = 0; i < config->sink_count; i++) {
        pipeline->first_writers[i] = pipeline->writer_count;
        pipeline->writer_count += writers_for(config, &config->sinks[i]);
    }
    pipeline->workers = allocate_aligned(config->shards * sizeof(struct worker));
    pipeline->writers = allocate_aligned(pipeline->writer_count * sizeof(struct writer));
    atomic_init(&pipeline->writers_open, pipeline->writer_count);

    /* Stages on one core can share an arena, since they never run at the same time. */
    const struct pipeline_host *host = &pipeline->host;
    size_t arena_count = MIN(host->core_count, pipeline_cores_wanted(config));
    reader_init(&pipeline->reader, pipeline, core_at(host, 0));
    pipeline->reader.pool.arena_count = pipeline->reader.parking.pool.arena_count = arena_count;
    for (size_t shard = 0; shard < (size_t)config->shards; shard++) {
        struct core *core = core_at(host, 1 + shard);
        size_t arena = (1 + shard) % arena_count;
        worker_init(&pipeline->workers[shard], pipeline, core, arena);
        for (size_t i = 0; i < config->sink_count; i++)
            if (shard < writers_for(config, &config->sinks[i]))
                writer_init(&pipeline->writers[pipeline->first_writers[i] + shard], pipeline, core,
                            arena, &config->sinks[i]);
    }
}

struct pipeline *pipeline_start(const struct pipeline_config *config,
                                const struct pipeline_host *host)
{
    struct pipeline *pipeline = allocate_aligned(sizeof *pipeline);
    pipeline->config = config;
    pipeline->host = *host;
    pipeline->log = host->log;
    pipeline->log.subject = text_format("pipeline %s", config->name);
    lay_out(pipeline);
    core_post(pipeline->reader.stage.core, &pipeline->reader.open_task);
    return pipeline;
}

void pipeline_stop(struct pipeline *pipeline)
{
    core_post(pipeline->reader.stage.core, &pipeline->reader.stop_task);
}

struct pipeline_status pipeline_status(const struct pipeline *pipeline)
{
    return (struct pipeline_status){
        .result = atomic_load(&pipeline->result),
        .delivered = atomic_load(&pipeline->reader.delivered),
        .parked = atomic_load(&pipeline->reader.parking.total),
        .duplicates = atomic_load(&pipeline->reader.duplicates),
        .dead_letters = atomic_load(&pipeline->reader.dead_letters),
        .skipped = atomic_load(&pipeline->reader.skipped),
        .expected = atomic_load(&pipeline->reader.expected),
    };
}

void pipeline_free(struct pipeline *pipeline)
{
    for (int64_t i = 0; i < pipeline->config->shards; i++)
        worker_free(&pipeline->workers[i]);
    for (size_t i = 0; i < pipeline->writer_count; i++) {
        gate_free(&pipeline->writers[i].gate);
        holds_clear(&pipeline->writers[i].holds);
    }
    batch_pool_free(&pipeline->reader.parking.pool);
    ledger_clear(&pipeline->reader.ledger);
    batch_pool_free(&pipeline->reader.pool);
    free(pipeline->reader.to_workers);
    free(pipeline->reader.claimed_position);
    free(pipeline->reader.claimed_token);
    free(pipeline->reader.saving_position);
    free(pipeline->workers);
    free(pipeline->writers);
    free(pipeline->first_writers);
    free((char *)pipeline->log.subject);
    free(pipeline);
}
