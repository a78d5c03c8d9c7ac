/* YAML to settings to a configuration, which is either complete or refused with the file's name. */
#include <librdkafka/rdkafka.h>
#include <stdio.h>

#include "io/handlers/handlers.h"
#include "lib/builder.h"
#include "lib/yaml_settings.h"
#include "tests/fuzz/fuzz.h"

#define PATH "baton.yaml"

DECLARE_WRAP(getenv);
DECLARE_WRAP(rd_kafka_conf_set);

char *WRAP(getenv)(const char *name)
{
    return same_text(name, "V") ? "value" : NULL;
}

/* librdkafka would load the libraries that this property names. */
rd_kafka_conf_res_t WRAP(rd_kafka_conf_set)(rd_kafka_conf_t *conf, const char *name,
                                            const char *value, char *reason, size_t reason_size)
{
    if (!strstr(name, "plugin"))
        return REAL(rd_kafka_conf_set)(conf, name, value, reason, reason_size);
    snprintf(reason, reason_size, "no plug-ins");
    return RD_KAFKA_CONF_INVALID;
}

static void check_complete(const struct config *config)
{
    invariant(config->pipeline_count > 0);
    for (size_t i = 0; i < config->pipeline_count; i++) {
        const struct pipeline_config *pipeline = &config->pipelines[i];
        invariant(*pipeline->name && pipeline->source.label && pipeline->sink_count > 0);
        invariant(pipeline->shards > 0 && pipeline->buffer_bytes > 0 && pipeline->lease_us > 0);
        for (size_t j = 0; j < i; j++)
            invariant(!same_text(pipeline->name, config->pipelines[j].name));
        for (size_t j = 0; j < pipeline->sink_count; j++) {
            const struct sink_config *sink = &pipeline->sinks[j];
            invariant(sink->label && sink->route.key);
            invariant(sink->route.destination || sink->type == &handlers_sink);
        }
    }
}

void fuzz(struct slice input)
{
    fuzz_provide_file(PATH, input);
    struct error error = {0};
    struct config config = {0};
    struct setting *root = yaml_read_settings(PATH, &error);
    if (root && builder_finish(&config, root, CONFIG_NEEDS_SINKS, &error))
        check_complete(&config);
    else
        invariant(error.permanent && strncmp(error.text, PATH ":", strlen(PATH ":")) == 0);
    config_free(&config);
}
