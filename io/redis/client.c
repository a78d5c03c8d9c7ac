#include "io/redis/client.h"

#include "engine/pipeline.h"
#include "io/redis/login.h"

enum {
    PROBE_KEYS = 2,
};

struct entry {
    size_t size;
    size_t elements;
};

static struct entry *entries_of(const struct redis_client *client)
{
    return (struct entry *)client->commands.data;
}

static size_t count_entries(const struct redis_client *client)
{
    return client->commands.size / sizeof(struct entry);
}

static void watch_silence(struct redis_client *client)
{
    if (client->greetings || client->sent_bytes > client->done_bytes)
        timer_set(client->stream.core, &client->silence, client->options->timeout_us);
    else
        timer_cancel(&client->silence);
}

/* Nothing follows the login unanswered, since a write must not reach the wrong database. */
void redis_client_flush(struct redis_client *client)
{
    if (!stream_is_open(&client->stream) || client->greetings ||
        client->sent_bytes == client->bytes.size)
        return;
    buffer_append(&client->stream.output,
                  slice_skip(buffer_slice(&client->bytes), client->sent_bytes));
    client->sent_bytes = client->bytes.size;
    stream_flush(&client->stream);
    if (!timer_is_set(&client->silence))
        watch_silence(client);
}

void redis_client_queue(struct redis_client *client, const struct slice *words, size_t count,
                        size_t elements)
{
    size_t start = client->bytes.size;
    command_append(&client->bytes, words, count);
    struct entry entry = {client->bytes.size - start, elements};
    buffer_append(&client->commands, (struct slice){(const char *)&entry, sizeof entry});
    client->writes += elements == 0;
}

static void remove_done(struct redis_client *client)
{
    buffer_consume(&client->bytes, client->done_bytes);
    buffer_consume(&client->commands, client->done_commands * sizeof(struct entry));
    client->sent_bytes -= client->done_bytes;
    client->done_bytes = client->done_commands = 0;
}

static void disconnect(struct redis_client *client)
{
    stream_close(&client->stream);
    timer_cancel(&client->silence);
    if (client->replies)
        redisReaderFree(client->replies);
    client->replies = NULL;
    client->greetings = 0;
    remove_done(client);
    client->sent_bytes = 0;
}

static void fail_client(struct redis_client *client, const struct error *error)
{
    disconnect(client);
    reconnect_failed(&client->reconnect, error);
}

static void on_stream_failed(struct stream *stream, const char *reason)
{
    struct redis_client *client = container_of(stream, struct redis_client, stream);
    struct error error;
    error_set(&error, false, "the connection was lost: %s%s", reason,
              client->greetings ? "; check whether the port needs rediss:// or a cert_file" : "");
    fail_client(client, &error);
}

static void on_silence(struct timer *timer)
{
    struct error error;
    error_set(&error, false, "there was no reply within the timeout");
    fail_client(container_of(timer, struct redis_client, silence), &error);
}

/* Returns false if there is no whole reply, or the connection has failed. */
static bool take_reply(struct redis_client *client)
{
    bool greeting = client->greetings;
    if (!greeting && client->done_bytes == client->sent_bytes)
        return false;
    struct entry entry = greeting ? (struct entry){0, client->greetings == 1 ? PROBE_KEYS : 0}
                                  : entries_of(client)[client->done_commands];
    redisReply *reply;
    struct error error;
    if (!command_take_reply(client->replies, entry.elements, &reply, &error))
        fail_client(client, &error);
    if (!reply)
        return false;
    client->greetings -= greeting;
    client->done_commands += !greeting;
    client->done_bytes += entry.size;
    /* A server that takes the login may still refuse the first command. */
    if (!greeting || (!client->greetings && client->bytes.size == 0))
        reconnect_worked(&client->reconnect);
    if (!greeting && entry.elements)
        client->answered(client, reply);
    else if (!greeting && --client->writes == 0)
        reader_proceed(client->reader);
    freeReplyObject(reply);
    return true;
}

static void on_received(struct stream *stream)
{
    struct redis_client *client = container_of(stream, struct redis_client, stream);
    redisReaderFeed(client->replies, stream->input.data, stream->input.size);
    buffer_consume(&stream->input, stream->input.size);
    while (stream_is_open(stream) && take_reply(client))
        continue;
    if (!stream_is_open(stream))
        return;
    if (client->done_bytes >= client->bytes.size / 2)
        remove_done(client);
    watch_silence(client);
    redis_client_flush(client);
    stream_receive(stream);
}

/* The login ends with a read, so that a missing password or right shows at the start. Its two keys
 * fall into different slots, which shows a cluster. */
static void append_probe(struct redis_client *client)
{
    struct buffer key = {0};
    buffer_append(&key, client->probe);
    buffer_append(&key, SLICE("-"));
    struct slice words[1 + PROBE_KEYS] = {SLICE("MGET"), client->probe, buffer_slice(&key)};
    command_append(&client->stream.output, words, count_of(words));
    buffer_free(&key);
}

static void on_connected(struct reconnect *reconnect, void *connection)
{
    struct redis_client *client = container_of(reconnect, struct redis_client, reconnect);
    struct redis_login *login = connection;
    client->replies = redisReaderCreate();
    invariant(client->replies);
    stream_open(&client->stream, reconnect->core, login->socket);
    buffer_append(&client->stream.output, buffer_slice(&login->commands));
    append_probe(client);
    client->greetings = login->command_count + 1;
    login->socket = (struct socket){.fd = -1};
    redis_login_free(login);
    stream_flush(&client->stream);
    stream_receive(&client->stream);
    watch_silence(client);
}

static const struct connector connector = {
    .connect = redis_login_dial,
    .discard = redis_login_free,
    .connected = on_connected,
};

static void give_up(void *reader, const struct error *error)
{
    reader_fail(reader, error);
}

void redis_client_open(struct redis_client *client, struct reader *reader)
{
    const struct dedup_config *config = &reader_config(reader)->dedup;
    client->reader = reader;
    client->options = config->options;
    client->stream.received = on_received;
    client->stream.failed = on_stream_failed;
    client->silence.fire = on_silence;
    client->reconnect = (struct reconnect){
        .connector = &connector,
        .config = config,
        .core = reader_core(reader),
        .log = reader_log(reader),
        .label = client->options->label,
        .attempt_timeout_us = 3 * client->options->timeout_us,
        .gave_up = give_up,
        .owner = reader,
    };
    reconnect_start(&client->reconnect);
}

/* A new connection is the simplest way to be rid of replies that are on their way. */
void redis_client_drop_reads(struct redis_client *client)
{
    if (count_entries(client) - client->done_commands == client->writes)
        return;
    bool was_open = stream_is_open(&client->stream);
    disconnect(client);
    struct entry *entries = entries_of(client);
    size_t count = count_entries(client), kept = 0;
    const char *from = client->bytes.data;
    client->bytes.size = 0;
    for (size_t i = 0; i < count; i++) {
        struct entry entry = entries[i];
        if (entry.elements == 0) {
            memmove(client->bytes.data + client->bytes.size, from, entry.size);
            client->bytes.size += entry.size;
            entries[kept++] = entry;
        }
        from += entry.size;
    }
    client->commands.size = kept * sizeof *entries;
    if (was_open)
        reconnect_now(&client->reconnect);
}

void redis_client_close(struct redis_client *client)
{
    reconnect_stop(&client->reconnect);
    disconnect(client);
    buffer_free(&client->bytes);
    buffer_free(&client->commands);
}
