/* Any messages from a replication stream: each is refused or skipped, or gives an event that fits
 * the size promised. */
#include "io/postgres/decoder.h"
#include "lib/config.h"
#include "lib/yaml_settings.h"
#include "tests/fuzz/fuzz.h"

enum {
    OUTBOX_OID = 1,
    FRAME_BYTES = 25, /* that come before a change */
};

static const char *const settings[] = {
    "pipelines: [{mode: wal}]",
    "pipelines: [{mode: wal, table: t, messages: baton, columns: {id: id, topic: 'x.{topic}', "
    "time: 'at?', payload: 'payload?', headers: {n: 'n?', t: 'typeof(n?)'}, headers_from: 'h?'}}]",
};

static void check_within(struct slice part, const char *memory, size_t size)
{
    invariant(part.size == 0 || (part.data >= memory && part.data + part.size <= memory + size));
}

static void take(struct decoder *decoder, const struct wal_message *change)
{
    size_t size = decoder_take(decoder, change, SLICE("0/1#1"), 1);
    invariant(size || change->kind == WAL_INSERT);
    if (size == 0)
        return;
    char *memory = allocate(size);
    struct event event = {0};
    decoder_put(decoder, memory, &event);
    invariant(event.topic.data && event.message_id.data);
    invariant(!event.origin->fault || *event.origin->fault);
    const struct slice parts[] = {event.topic, event.key, event.type, event.payload,
                                  event.message_id};
    for (size_t i = 0; i < count_of(parts); i++)
        check_within(parts[i], memory, size);
    for (size_t i = 0; i < event.header_count; i++)
        check_within(event.headers[i].value, memory, size);
    free(memory);
}

/* A line that starts with w or k is a whole message. Any other is a change, and gets its frame. */
static struct slice framed(struct slice line)
{
    if (line.size && (*line.data == 'w' || *line.data == 'k'))
        return line;
    struct buffer frame = {0};
    buffer_append(&frame, (struct slice){(char[FRAME_BYTES]){'w'}, FRAME_BYTES});
    buffer_append(&frame, line);
    struct slice copy = {fuzz_copy(buffer_slice(&frame)), frame.size};
    buffer_free(&frame);
    return copy;
}

static void stream(const struct postgres_options *options, struct slice input)
{
    struct column columns[] = {{"id", TYPE_BIGINT, false, false},
                               {"topic", TYPE_TEXT, false, true},
                               {"payload", TYPE_BYTEA, false, true}};
    const struct shape shape = {.columns = columns,
                                .type_oids = (uint32_t[]){20, 25, 17},
                                .count = count_of(columns),
                                .unmoved_count = 1,
                                .oid = OUTBOX_OID};
    struct decoder decoder;
    struct error error;
    struct wal_message message;
    invariant(decoder_open(&decoder, options, &error));
    for (struct slice line; (line = fuzz_line(&input)).data;) {
        if (!pgoutput_parse(framed(line), &message))
            continue;
        if (message.kind == WAL_RELATION)
            invariant(decoder_learn(&decoder, &message, &shape, true, &error) || *error.text);
        else if ((message.kind == WAL_INSERT || message.kind == WAL_MESSAGE) &&
                 decoder_wants(&decoder, &message))
            take(&decoder, &message);
    }
    decoder_close(&decoder);
}

void fuzz(struct slice input)
{
    for (size_t i = 0; i < count_of(settings); i++) {
        struct setting *root = setting_add(NULL, SETTING_MAP, NULL, "settings");
        struct config config;
        struct error error;
        invariant(yaml_parse_settings(root, slice_of(settings[i]), &error));
        invariant(config_read(&config, root, CONFIG_NEEDS_NO_URL, &error));
        stream(postgres_options_of(&config.pipelines->source), input);
        config_free(&config);
    }
}
