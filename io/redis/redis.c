/* The questions of one turn share an MGET, and each handled id is a SET with an expiry. Both go
 * through one queue, so a question counts all that was remembered before it. While writes fail no
 * question is answered, so the reader's buffer bounds that queue too. */
#include "io/redis/redis.h"

#include <inttypes.h>

#include "base/url.h"
#include "engine/pipeline.h"
#include "io/redis/client.h"

enum {
    FORMS_MAX = 2,
};

/* What stands around an id in a key. */
struct key_form {
    struct buffer before;
    struct buffer after;
};

struct redis {
    struct redis_client client;
    struct key_form forms[FORMS_MAX]; /* baton's, then RayTree's */
    size_t forms_read;
    size_t forms_written;
    char *retention_ms;
    struct task flush_task;
    unsigned rewinds;

    /* The MGET in the making. Its words get their addresses last, since the text may move. */
    struct buffer text;
    struct slice words[COMMAND_WORDS_MAX];
    size_t key_count;
};

static size_t append_key(struct buffer *out, const struct key_form *form, struct slice id)
{
    size_t start = out->size;
    buffer_append(out, buffer_slice(&form->before));
    buffer_append(out, id);
    buffer_append(out, buffer_slice(&form->after));
    return out->size - start;
}

static void queue_questions(struct redis *redis)
{
    if (redis->key_count == 0)
        return;
    const char *key = redis->text.data;
    for (size_t i = 1; i <= redis->key_count; key += redis->words[i++].size)
        redis->words[i].data = key;
    redis->words[0] = SLICE("MGET");
    redis_client_queue(&redis->client, redis->words, 1 + redis->key_count, redis->key_count);
    buffer_consume(&redis->text, redis->text.size);
    redis->key_count = 0;
}

static void flush(struct task *task)
{
    struct redis *redis = container_of(task, struct redis, flush_task);
    queue_questions(redis);
    redis_client_flush(&redis->client);
}

static void redis_check(void *dedup, const struct event *event)
{
    struct redis *redis = dedup;
    if (redis->key_count == 0)
        core_post(reader_core(redis->client.reader), &redis->flush_task);
    for (size_t i = 0; i < redis->forms_read; i++)
        redis->words[++redis->key_count].size =
            append_key(&redis->text, &redis->forms[i], dedup_identity(event));
    if (redis->key_count + redis->forms_read >= COMMAND_WORDS_MAX)
        queue_questions(redis);
}

static void redis_remember(void *dedup, const struct event *event)
{
    struct redis *redis = dedup;
    size_t start = redis->text.size;
    for (size_t i = 0; i < redis->forms_written; i++) {
        size_t size = append_key(&redis->text, &redis->forms[i], dedup_identity(event));
        struct slice words[] = {SLICE("SET"),
                                {redis->text.data + start, size},
                                SLICE("1"),
                                SLICE("PX"),
                                slice_of(redis->retention_ms)};
        redis_client_queue(&redis->client, words, count_of(words), 0);
        redis->text.size = start;
    }
    core_post(reader_core(redis->client.reader), &redis->flush_task);
}

static void on_answered(struct redis_client *client, const redisReply *reply)
{
    struct redis *redis = container_of(client, struct redis, client);
    unsigned rewinds = redis->rewinds;
    for (size_t i = 0; i < reply->elements && rewinds == redis->rewinds; i += redis->forms_read) {
        bool seen = false;
        for (size_t form = 0; form < redis->forms_read; form++)
            seen |= reply->element[i + form]->type == REDIS_REPLY_STRING;
        dedup_answer(client->reader, seen);
    }
}

static void make_forms(struct redis *redis, const struct redis_options *options,
                       const struct source_config *source)
{
    struct key_form *own = &redis->forms[0], *raytree = &redis->forms[1];
    buffer_format(&own->before, "%s:", options->prefix ? options->prefix->value : "baton:dedup");
    /* Without this, "a:b" with the id "c" and "a" with the id "b:c" would share a key. */
    for (const char *letter = source->subscriber ? source->subscriber : ""; *letter; letter++)
        buffer_format(&own->before, strchr(":%", *letter) ? "%%%02X" : "%c", *letter);
    buffer_append(&own->before, SLICE(":"));

    buffer_format(&raytree->before, "raytree:dedup:%s:",
                  options->raytree_prefix ? options->raytree_prefix->value : "default");
    if (source->isolation)
        buffer_format(&raytree->after, ":%s", source->isolation);
    redis->forms_read = options->raytree_keys == RAYTREE_KEYS_IGNORE ? 1 : 2;
    redis->forms_written = options->raytree_keys == RAYTREE_KEYS_WRITE ? 2 : 1;
}

static void *redis_open(struct reader *reader)
{
    const struct pipeline_config *config = reader_config(reader);
    const struct redis_options *options = config->dedup.options;
    struct redis *redis = allocate(sizeof *redis);
    make_forms(redis, options, &config->source);
    redis->retention_ms = text_format("%" PRId64, options->retention_us / MILLISECOND);
    redis->flush_task.run = flush;
    redis->client.answered = on_answered;
    redis->client.probe = buffer_slice(&redis->forms[0].before);
    redis_client_open(&redis->client, reader);
    return redis;
}

static bool redis_is_busy(void *dedup)
{
    return ((struct redis *)dedup)->client.writes;
}

static void redis_rewind(void *dedup)
{
    struct redis *redis = dedup;
    redis->rewinds++;
    redis->key_count = redis->text.size = 0;
    redis_client_drop_reads(&redis->client);
}

static void redis_close(void *dedup)
{
    struct redis *redis = dedup;
    struct redis_client *client = &redis->client;
    if (client->writes)
        log_warning(reader_log(client->reader),
                    "%s: %zu keys were not stored; copies of their messages will be handled again",
                    client->options->label, client->writes);
    core_withdraw(reader_core(client->reader), &redis->flush_task);
    redis_client_close(client);
    for (size_t i = 0; i < FORMS_MAX; i++) {
        buffer_free(&redis->forms[i].before);
        buffer_free(&redis->forms[i].after);
    }
    buffer_free(&redis->text);
    free(redis->retention_ms);
    free(redis);
}

static bool redis_accepts(const char *url)
{
    return url_has_scheme(url, "redis") || url_has_scheme(url, "rediss");
}

const struct dedup_type redis_dedup = {
    .url_form = "redis[s]://[USER:PASSWORD@]HOST[:PORT][/DATABASE]",
    .accepts = redis_accepts,
    .options = redis_options,
    .options_size = sizeof(struct redis_options),
    .configure = redis_configure,
    .unconfigure = redis_unconfigure,
    .open = redis_open,
    .check = redis_check,
    .remember = redis_remember,
    .is_busy = redis_is_busy,
    .rewind = redis_rewind,
    .close = redis_close,
};
