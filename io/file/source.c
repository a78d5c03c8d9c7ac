/* Each start reads from the first line, and an event's id is its line number. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "codecs/inbound_line.h"
#include "engine/bare_store.h"
#include "engine/pipeline.h"
#include "io/file/file.h"
#include "io/file/input.h"
#include "io/file/path.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define DEFAULT_TOPIC "events"

struct source_options {
    const char *path; /* null for stdin */
};

struct lines {
    struct reader *reader;
    const struct pipeline_config *config;
    struct input *input;
    struct inbound *inbound;
    struct line_reader line_reader;
    bool reading;
    bool pumping;

    struct buffer text;
    size_t taken;    /* where the next line starts */
    size_t searched; /* there is no line feed between the two */
    int64_t number;  /* of the line taken last */
    bool ended;      /* the text is all that is left */
    bool skipping;   /* the rest of a line that is too long */

    /* A message that waits for room. The text stays put meanwhile. */
    bool in_hand;
    size_t event_size;
    char place[32];
    struct error fault;
};

static const struct option_spec no_options[] = {{0}};

static bool accepts(const char *url)
{
    return url_has_scheme(url, "file") || strcasecmp(url, "stdin") == 0;
}

static void fail_lines(struct lines *lines, struct error error)
{
    error_prefix(&error, "%s", lines->config->source.label);
    reader_fail(lines->reader, &error);
}

static struct slice trim(struct slice line)
{
    /* Not only on the first line, since files get concatenated. */
    slice_after(line, SLICE(BYTE_ORDER_MARK), &line);
    while (line.size && isspace((unsigned char)line.data[line.size - 1]))
        line.size--;
    return line;
}

/* A dead letter would have to hold all of it, so it can only be skipped or end the pipeline. */
static void refuse_long_line(struct lines *lines, struct received *received, size_t size_max)
{
    error_set(&lines->fault, true, "it is longer than %zu bytes; raise decode.max_size", size_max);
    received->fault = lines->fault.text;
    if (lines->config->on_failure == FAILURE_SKIP)
        return;
    error_prefix(&lines->fault, "%s", lines->place);
    fail_lines(lines, lines->fault);
}

static void take_message(struct lines *lines, struct slice line, size_t size_max)
{
    snprintf(lines->place, sizeof lines->place, "line %" PRId64, lines->number);
    struct received received = {
        .wire = WIRE_LINE, .topic = SLICE(DEFAULT_TOPIC), .place = slice_of(lines->place)};
    if (line.size > size_max) {
        refuse_long_line(lines, &received, size_max);
    } else if ((line = trim(line)).size == 0) {
        return;
    } else if (!line_read(&lines->line_reader, line, &received, &lines->fault)) {
        received.message.body = line;
        received.fault = lines->fault.text;
    }
    lines->event_size = inbound_take(lines->inbound, &received);
    lines->in_hand = true;
}

/* Returns false if that needs more input. */
static bool take_line(struct lines *lines)
{
    struct buffer *text = &lines->text;
    if (lines->taken == text->size)
        return false;
    size_t size_max = inbound_size_max(lines->config->source.decoding);
    const char *feed = memchr(text->data + lines->searched, '\n', text->size - lines->searched);
    lines->searched = feed ? (size_t)(feed - text->data) : text->size;
    struct slice line = {text->data + lines->taken, lines->searched - lines->taken};
    if (!feed && !lines->ended && !lines->skipping && line.size <= size_max)
        return false;
    lines->taken = lines->searched += feed != NULL;
    if (!lines->skipping) {
        lines->number++;
        take_message(lines, line, size_max);
    }
    lines->skipping = !feed;
    return true;
}

static bool submit(struct lines *lines)
{
    struct event *event = reader_room(lines->reader, 1, 0, lines->event_size)
                              ? reader_add(lines->reader, lines->event_size)
                              : NULL;
    if (!event)
        return false;
    inbound_put(lines->inbound, event_bytes(event), event);
    event->id = lines->number;
    lines->in_hand = false;
    reader_submit(lines->reader, event);
    return true;
}

static void lines_resume(void *source)
{
    struct lines *lines = source;
    if (lines->pumping)
        return;
    lines->pumping = true;
    while (lines->reading && (lines->in_hand ? submit(lines) : take_line(lines)))
        continue;
    lines->pumping = false;
    if (!lines->reading || lines->in_hand)
        return;
    if (lines->ended)
        reader_end(lines->reader);
    else
        input_read(lines->input);
}

static void on_input(void *source, struct slice bytes, const struct error *error)
{
    struct lines *lines = source;
    if (error) {
        fail_lines(lines, *error);
        return;
    }
    if (lines->taken)
        buffer_consume(&lines->text, lines->taken);
    lines->searched -= lines->taken;
    lines->taken = 0;
    buffer_append(&lines->text, bytes);
    lines->ended = bytes.size == 0;
    lines_resume(lines);
}

static void *lines_open(struct reader *reader)
{
    struct lines *lines = allocate(sizeof *lines);
    lines->reader = reader;
    lines->config = reader_config(reader);
    const struct source_options *options = lines->config->source.options;
    lines->input = input_open(reader_core(reader), options->path, on_input, lines);
    lines->inbound = inbound_open(lines->config->source.decoding);
    return lines;
}

static void lines_start(void *source, const struct claim *claim)
{
    (void)claim;
    ((struct lines *)source)->reading = true;
    lines_resume(source);
}

static void lines_halt(void *source)
{
    ((struct lines *)source)->reading = false;
}

static void lines_close(void *source)
{
    struct lines *lines = source;
    input_close(lines->input);
    inbound_close(lines->inbound);
    line_reader_free(&lines->line_reader);
    buffer_free(&lines->text);
    free(lines);
}

static const struct source_mode lines_mode = {
    .open = lines_open,
    .start = lines_start,
    .resume = lines_resume,
    .halt = lines_halt,
    .close = lines_close,
};

static bool is_shareable(const char *path)
{
    struct stat status;
    return path && (stat(path, &status) != 0 || S_ISREG(status.st_mode));
}

static bool configure(struct source_config *config, struct error *error)
{
    struct source_options *options = config->options;
    if (!path_of_url(config->url, &options->path, error))
        return false;
    config->label = options->path ? text_format("file:%s", options->path) : text_copy("stdin");
    if (config->isolation && !is_shareable(options->path))
        return setting_fail(config->url, error,
                            "named handlers each read all of the input, which a pipe cannot give "
                            "them; use a file, or leave out the names");
    /* Not the path, since the next file may repeat messages of this one. */
    config->subscriber = container_of(config, struct pipeline_config, source)->name;
    config->mode = &lines_mode;
    config->store = &bare_store;
    return true;
}

const struct source_type file_source = {
    .url_form = "file:PATH or stdin",
    .subscribes = true,
    .accepts = accepts,
    .options = no_options,
    .options_size = sizeof(struct source_options),
    .configure = configure,
};
