/* Events are written and synced in groups: all that gathered while the last group was under way. */
#include "io/file/file.h"

#include <errno.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/units.h"
#include "base/url.h"
#include "codecs/json_line.h"
#include "io/file/output.h"
#include "io/file/path.h"
#include "io/runtime/io.h"
#include "io/runtime/reconnect.h"
#include "io/runtime/runtime.h"

#define GROUP_BYTES (2 * MIB)
#define STDOUT_RETRY_US MILLISECOND

struct file_options {
    struct setting *topic;
    const char *path; /* null for stdout */
};

struct file {
    struct writer *writer;
    struct core *core;
    const struct file_options *options;
    struct reconnect reconnect;
    struct output output; /* its descriptor is negative while it is closed */
    struct chain group;
    struct buffer lines;
    size_t written;
    struct io io;
    bool holds_stdout;
    struct timer stdout_timer;
};

static const struct option_spec file_options[] = {
    {.name = "topic",
     .kind = OPTION_TEXT,
     .offset = offsetof(struct file_options, topic),
     .help = "template for the topic (default {topic})"},
    {0},
};

static bool file_accepts(const char *url)
{
    return url_has_scheme(url, "file") || strcasecmp(url, "stdout") == 0;
}

static bool file_configure(struct sink_config *config, struct error *error)
{
    struct file_options *options = config->options;
    if (!path_of_url(config->url, &options->path, error))
        return false;
    if (config->wait)
        return setting_fail(config->url, error, "a file has nothing to wait for; remove wait");
    config->label = options->path ? text_format("file:%s", options->path) : text_copy("stdout");
    return sink_parse_template(config, options->topic, NULL, "{topic}", &config->route.destination,
                               error);
}

static bool take_stdout(struct file *file)
{
    file->holds_stdout = !atomic_exchange(&runtime_of(file->core)->stdout_busy, true);
    if (!file->holds_stdout)
        timer_set(file->core, &file->stdout_timer, STDOUT_RETRY_US);
    return file->holds_stdout;
}

static void end_group(struct file *file)
{
    if (file->holds_stdout)
        atomic_store(&runtime_of(file->core)->stdout_busy, false);
    file->holds_stdout = false;
    buffer_consume(&file->lines, file->lines.size);
    file->written = 0;
}

static void write_rest(struct file *file)
{
    io_start(file->core, &file->io, IO_WRITE, file->output.fd, file->lines.data + file->written,
             file->lines.size - file->written);
}

static void file_send(void *sink)
{
    struct file *file = sink;
    if (file->output.fd < 0 || file->io.pending || timer_is_set(&file->stdout_timer))
        return;
    for (struct event *event;
         file->lines.size < GROUP_BYTES && (event = writer_next(file->writer));) {
        buffer_append(&file->lines, event->encoded);
        chain_push(&file->group, event);
    }
    if (file->group.first && (file->options->path || take_stdout(file)))
        write_rest(file);
}

static void retry_stdout(struct timer *timer)
{
    file_send(container_of(timer, struct file, stdout_timer));
}

static void close_output(struct file *file)
{
    io_cancel(file->core, &file->io);
    if (file->output.fd >= 0)
        close(file->output.fd);
    file->output.fd = -1;
    end_group(file);
}

static void on_failure(struct file *file, int failure)
{
    close_output(file);
    for (struct event *event; (event = chain_pop(&file->group));)
        writer_unknown(file->writer, event);
    struct error error;
    if (file->options->path) {
        error_set(&error, false, "cannot write: %s", strerror(failure));
        reconnect_failed(&file->reconnect, &error);
        return;
    }
    /* There is no opening stdout again. */
    error_set(&error, true, "cannot write to stdout: %s; the next start sends the rest",
              strerror(failure));
    writer_fail(file->writer, &error);
}

static void on_io(struct io *io, int result)
{
    struct file *file = container_of(io, struct file, io);
    if (result == -EAGAIN || result == -EINTR) {
        /* Whoever shares stdout may have made it non-blocking. */
        io_start(file->core, io, IO_WRITABLE, file->output.fd, NULL, 0);
        return;
    }
    if (result < 0) {
        on_failure(file, -result);
        return;
    }
    if (io->kind == IO_WRITE)
        file->written += result;
    if (file->written < file->lines.size) {
        write_rest(file);
    } else if (io->kind != IO_SYNC && file->output.on_disk) {
        io_start(file->core, io, IO_SYNC, file->output.fd, NULL, 0);
    } else {
        end_group(file);
        for (struct event *event; (event = chain_pop(&file->group));)
            writer_stored(file->writer, event);
    }
}

static void *open_output(const void *config, struct history history, struct error *error)
{
    (void)history;
    const struct file_options *options = ((const struct sink_config *)config)->options;
    struct output *output = allocate(sizeof *output);
    if (output_open(output, options->path, error))
        return output;
    free(output);
    return NULL;
}

static void discard_output(void *connection)
{
    struct output *output = connection;
    close(output->fd);
    free(output);
}

static void on_opened(struct reconnect *reconnect, void *connection)
{
    struct file *file = container_of(reconnect, struct file, reconnect);
    file->output = *(struct output *)connection;
    free(connection);
    reconnect_worked(reconnect);
    writer_ready(file->writer);
}

static const struct connector file_connector = {
    .connect = open_output,
    .discard = discard_output,
    .connected = on_opened,
};

static void *file_open(struct writer *writer)
{
    struct file *file = allocate(sizeof *file);
    file->writer = writer;
    file->core = writer_core(writer);
    file->options = writer_config(writer)->options;
    file->output.fd = -1;
    file->io.done = on_io;
    file->stdout_timer.fire = retry_stdout;
    /* Opening a named pipe waits for its reader, however long that takes. */
    reconnect_start_sink(&file->reconnect, &file_connector, writer, 365 * DAY);
    return file;
}

static void file_close(void *sink)
{
    struct file *file = sink;
    reconnect_stop(&file->reconnect);
    timer_cancel(&file->stdout_timer);
    close_output(file);
    buffer_free(&file->lines);
    free(file);
}

const struct sink_type file_sink = {
    .name = "file",
    .url_form = "file:PATH or stdout",
    .wire = WIRE_LINE,
    .accepts = file_accepts,
    .options = file_options,
    .options_size = sizeof(struct file_options),
    .single_writer = true,
    .configure = file_configure,
    .encode = json_line_encode,
    .open = file_open,
    .send = file_send,
    .close = file_close,
};
