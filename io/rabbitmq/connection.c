#include "io/rabbitmq/connection.h"

#include "base/bytes.h"
#include "base/reference.h"
#include "base/units.h"

#define DIAL_TIMEOUT_US (10 * SECOND)
#define FRAME_BYTES_WANTED (128 * KIB)

enum {
    /* The timer ticks twice in a heartbeat, and the protocol gives a peer two heartbeats. */
    SILENT_BEATS_MAX = 4,
};

struct login {
    struct socket socket;
    struct url url;
    struct buffer response; /* for SASL PLAIN */
};

static void free_login(void *argument)
{
    struct login *login = argument;
    if (!login)
        return;
    socket_close(&login->socket);
    url_free(&login->url);
    buffer_free(&login->response);
    free(login);
}

static bool read_credentials(struct login *login, const struct setting *secret, struct error *error)
{
    char *password = secret ? reference_expand(secret->raw, error)
                            : text_copy(login->url.password ? login->url.password : "guest");
    if (password)
        buffer_format(&login->response, "%c%s%c%s", 0, login->url.user ? login->url.user : "guest",
                      0, password);
    free(password);
    return login->response.size;
}

/* Each failure moves the start on, since a frozen node still accepts connections. */
static bool dial_any(struct login *login, unsigned start, const struct endpoint *endpoint,
                     struct error *error)
{
    for (size_t i = 0; i < login->url.host_count; i++) {
        const struct url_host *host = &login->url.hosts[(start + i) % login->url.host_count];
        struct dial_options target = {
            .host = host->name,
            .port = host->port ? host->port : endpoint_default_port(&login->url),
            .timeout_us = DIAL_TIMEOUT_US,
            .tls = endpoint_is_tls(&login->url),
            .ca_file = setting_value(endpoint->ca_file),
            .cert_file = setting_value(endpoint->cert_file),
            .key_file =
                setting_value(endpoint->key_file ? endpoint->key_file : endpoint->cert_file),
        };
        if (dial(&target, &login->socket, error))
            return true;
    }
    return false;
}

static void *connect_blocking(const void *argument, struct history history, struct error *error)
{
    const struct endpoint *endpoint = argument;
    struct login *login = allocate(sizeof *login);
    login->socket.fd = -1;
    if (url_read(&login->url, endpoint->url, error) &&
        read_credentials(login, endpoint->password, error) &&
        dial_any(login, history.failures, endpoint, error))
        return login;
    free_login(login);
    return NULL;
}

static void release(struct connection *connection)
{
    stream_close(&connection->stream);
    timer_cancel(&connection->heartbeat);
    timer_cancel(&connection->resumption);
    connection->paused = false;
    connection->input_used = 0;
    free_login(connection->login);
    connection->login = NULL;
}

void connection_fail(struct connection *connection, const struct error *error)
{
    release(connection);
    connection->owner->closed(connection);
    reconnect_failed(&connection->reconnect, error);
}

static void on_stream_failed(struct stream *stream, const char *reason)
{
    struct connection *connection = container_of(stream, struct connection, stream);
    struct error error;
    /* With TLS 1.3, a refusal of the client's certificate comes only after the handshake. */
    if (connection->login && strstr(reason, "alert"))
        error_set(&error, true,
                  "the broker refused the TLS session: %s; check cert_file and key_file", reason);
    else
        error_set(&error, false, "%s%s", reason,
                  connection->login ? " during the login; check the port, and amqp or amqps" : "");
    connection_fail(connection, &error);
}

void connection_send(struct connection *connection, uint16_t channel, amqp_method_number_t method,
                     void *fields)
{
    size_t extra_bytes = connection->login ? connection->login->response.size : 0;
    frame_append_method(&connection->stream.output, channel, method, fields, extra_bytes);
    stream_flush(&connection->stream);
}

void connection_open_channel(struct connection *connection, uint16_t channel)
{
    connection_send(connection, channel, AMQP_CHANNEL_OPEN_METHOD,
                    &(amqp_channel_open_t){.out_of_band = amqp_cstring_bytes("")});
}

static amqp_table_entry_t capability(const char *name)
{
    return (amqp_table_entry_t){amqp_cstring_bytes(name),
                                {.kind = AMQP_FIELD_KIND_BOOLEAN, .value.boolean = true}};
}

static void log_in(struct connection *connection, const amqp_connection_start_t *offer)
{
    bool external = connection->endpoint->auth == AUTH_EXTERNAL;
    const char *mechanism = external ? "EXTERNAL" : "PLAIN";
    struct slice offered = slice_of_bytes(offer->mechanisms);
    if (!memmem(offered.data, offered.size, mechanism, strlen(mechanism))) {
        struct error error;
        error_set(&error, true, "the broker offers no %s login, only %.*s; check the setting auth",
                  mechanism, SLICE_SHOWN(offered));
        connection_fail(connection, &error);
        return;
    }
    amqp_table_entry_t capabilities[] = {
        capability("authentication_failure_close"), capability("basic.nack"),
        capability("connection.blocked"),           capability("consumer_cancel_notify"),
        capability("publisher_confirms"),
    };
    amqp_table_entry_t properties[] = {
        text_entry(SLICE("product"), SLICE("baton")),
        text_entry(SLICE("connection_name"), slice_of(connection->reconnect.log->subject)),
        {amqp_cstring_bytes("capabilities"),
         {.kind = AMQP_FIELD_KIND_TABLE, .value.table = {count_of(capabilities), capabilities}}},
    };
    connection_send(
        connection, 0, AMQP_CONNECTION_START_OK_METHOD,
        &(amqp_connection_start_ok_t){
            .client_properties = {count_of(properties), properties},
            .mechanism = amqp_cstring_bytes(mechanism),
            .response = bytes_of(external ? SLICE("") : buffer_slice(&connection->login->response)),
            .locale = amqp_cstring_bytes("en_US"),
        });
}

static void tune(struct connection *connection, const amqp_connection_tune_t *offer)
{
    if (offer->frame_max >= AMQP_FRAME_MIN_SIZE)
        connection->frame_bytes_max = MIN(offer->frame_max, FRAME_BYTES_WANTED);
    connection_send(connection, 0, AMQP_CONNECTION_TUNE_OK_METHOD,
                    &(amqp_connection_tune_ok_t){
                        .channel_max = CHANNEL_COUNT,
                        .frame_max = connection->frame_bytes_max,
                        .heartbeat = connection->endpoint->heartbeat_us / SECOND,
                    });
    const char *path = connection->login->url.path;
    connection_send(
        connection, 0, AMQP_CONNECTION_OPEN_METHOD,
        &(amqp_connection_open_t){.virtual_host = amqp_cstring_bytes(path && *path ? path : "/")});
}

static void on_close(struct connection *connection, const amqp_connection_close_t *close)
{
    bool refused =
        close->reply_code == AMQP_ACCESS_REFUSED || close->reply_code == AMQP_NOT_ALLOWED;
    struct error error;
    error_set(&error, refused, "%.*s%s", (int)close->reply_text.len,
              (char *)close->reply_text.bytes,
              refused ? "; check the user, password and virtual host" : "");
    frame_append_method(&connection->stream.output, 0, AMQP_CONNECTION_CLOSE_OK_METHOD,
                        &(amqp_connection_close_ok_t){0}, 0);
    stream_close_politely(&connection->stream);
    connection_fail(connection, &error);
}

static void on_connection_method(struct connection *connection, amqp_method_number_t method,
                                 void *fields)
{
    const struct reconnect *reconnect = &connection->reconnect;
    if (method == AMQP_CONNECTION_CLOSE_METHOD) {
        on_close(connection, fields);
    } else if (method == AMQP_CONNECTION_BLOCKED_METHOD) {
        struct slice reason = slice_of_bytes(((amqp_connection_blocked_t *)fields)->reason);
        log_warning(reconnect->log, "%s: the broker has stopped taking messages: %.*s; waiting",
                    reconnect->label, SLICE_SHOWN(reason));
    } else if (method == AMQP_CONNECTION_UNBLOCKED_METHOD) {
        log_info(reconnect->log, "%s: the broker takes messages again", reconnect->label);
    } else if (connection->login && method == AMQP_CONNECTION_START_METHOD) {
        log_in(connection, fields);
    } else if (connection->login && method == AMQP_CONNECTION_TUNE_METHOD) {
        tune(connection, fields);
    } else if (connection->login && method == AMQP_CONNECTION_OPEN_OK_METHOD) {
        free_login(connection->login);
        connection->login = NULL;
        connection->owner->opened(connection);
    }
}

/* Returns false if the frame cannot be decoded. */
static bool on_frame(struct connection *connection, const struct frame *frame)
{
    struct slice payload = frame->payload;
    void *fields;
    if (frame->channel > CHANNEL_COUNT)
        return false;
    if (frame->type == AMQP_FRAME_HEADER || frame->type == AMQP_FRAME_BODY)
        return frame->channel && connection->owner->content(connection, frame);
    if (frame->type == AMQP_FRAME_METHOD) {
        if (payload.size < sizeof(amqp_method_number_t))
            return false;
        amqp_method_number_t method = load_be32(payload.data);
        struct slice encoded = {payload.data + sizeof method, payload.size - sizeof method};
        if (amqp_decode_method(method, &connection->pool, bytes_of(encoded), &fields) < 0)
            return false;
        if (frame->channel == 0)
            on_connection_method(connection, method, fields);
        else
            connection->owner->method(connection, frame->channel, method, fields);
    }
    return true;
}

static void on_received(struct stream *stream)
{
    struct connection *connection = container_of(stream, struct connection, stream);
    connection->silent_beats = 0;
    for (;;) {
        struct slice rest = slice_skip(buffer_slice(&stream->input), connection->input_used);
        struct frame frame;
        /* A returned message's header can outgrow the agreed size. */
        ssize_t size = frame_parse(rest, 2 * FRAME_BYTES_WANTED, &frame);
        if (size == 0)
            break;
        if (size < 0 || !on_frame(connection, &frame)) {
            struct error error;
            error_set(&error, true,
                      "the server does not speak AMQP 0-9-1; check the port, and amqp or amqps");
            connection_fail(connection, &error);
        }
        recycle_amqp_pool(&connection->pool);
        if (!stream_is_open(stream))
            return;
        connection->input_used += size;
        if (connection->paused)
            return;
    }
    buffer_consume(&stream->input, connection->input_used);
    connection->input_used = 0;
    stream_receive(stream);
}

void connection_pause(struct connection *connection)
{
    connection->paused = true;
}

static void read_on(struct timer *timer)
{
    struct connection *connection = container_of(timer, struct connection, resumption);
    connection->paused = false;
    on_received(&connection->stream);
}

void connection_resume(struct connection *connection)
{
    if (connection->paused)
        timer_set(connection->core, &connection->resumption, 0);
}

static void on_sent(struct stream *stream)
{
    struct connection *connection = container_of(stream, struct connection, stream);
    if (connection->owner->sent)
        connection->owner->sent(connection);
}

static void beat(struct timer *timer)
{
    struct connection *connection = container_of(timer, struct connection, heartbeat);
    struct stream *stream = &connection->stream;
    if (!connection->paused && ++connection->silent_beats > SILENT_BEATS_MAX) {
        on_stream_failed(stream, "the broker has gone silent");
        return;
    }
    /* Output that is stuck, as under a memory alarm, needs no heartbeats piling up behind it. */
    if (!connection->login && stream->output.size == 0) {
        frame_append(&stream->output, (struct frame){.type = AMQP_FRAME_HEARTBEAT});
        stream_flush(stream);
    }
    timer_set(connection->core, timer, connection->endpoint->heartbeat_us / 2);
}

static void on_connected(struct reconnect *reconnect, void *login)
{
    struct connection *connection = container_of(reconnect, struct connection, reconnect);
    struct stream *stream = &connection->stream;
    connection->login = login;
    connection->frame_bytes_max = FRAME_BYTES_WANTED;
    connection->silent_beats = 0;
    stream_open(stream, connection->core, connection->login->socket);
    connection->login->socket = (struct socket){.fd = -1};
    buffer_append(&stream->output, SLICE("AMQP\0\0\x09\x01"));
    stream_flush(stream);
    stream_receive(stream);
    beat(&connection->heartbeat);
}

static const struct connector connector = {
    .connect = connect_blocking,
    .discard = free_login,
    .connected = on_connected,
};

void connection_start(struct connection *connection, const struct connection_owner *owner,
                      const struct endpoint *endpoint, const struct reconnect *plan)
{
    *connection = (struct connection){
        .owner = owner,
        .core = plan->core,
        .endpoint = endpoint,
        .reconnect = *plan,
        .stream = {.received = on_received, .sent = on_sent, .failed = on_stream_failed},
        .heartbeat.fire = beat,
        .resumption.fire = read_on,
    };
    init_amqp_pool(&connection->pool, 4 * KIB);
    connection->reconnect.connector = &connector;
    connection->reconnect.config = endpoint;
    connection->reconnect.attempt_timeout_us = URL_HOSTS_MAX * DIAL_TIMEOUT_US;
    reconnect_start(&connection->reconnect);
}

void connection_stop(struct connection *connection)
{
    reconnect_stop(&connection->reconnect);
    if (stream_is_open(&connection->stream) && !connection->login)
        frame_append_method(&connection->stream.output, 0, AMQP_CONNECTION_CLOSE_METHOD,
                            &(amqp_connection_close_t){.reply_code = AMQP_REPLY_SUCCESS,
                                                       .reply_text = bytes_of(SLICE("stopping"))},
                            0);
    stream_close_politely(&connection->stream);
    release(connection);
    empty_amqp_pool(&connection->pool);
}
