#include "io/handlers/webhook.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdio.h>

#include "base/public.h"
#include "base/reference.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "base/url.h"
#include "codecs/json_line.h"
#include "codecs/json_reader.h"
#include "io/handlers/request.h"

#define CONNECT_TIMEOUT_US (10 * SECOND)
#define REFRESH_US (100 * MILLISECOND)
/* Beyond what servers take, and within what libcurl does. */
#define HEADER_BYTES_MAX (256 * KIB)

enum {
    STATUS_UNAUTHORIZED = 401,
    STATUS_UNPROCESSABLE = 422,
    STATUS_TOO_MANY_REQUESTS = 429,
    /* These and the one between them are how a proxy says that its backend is down. */
    STATUS_BAD_GATEWAY = 502,
    STATUS_GATEWAY_TIMEOUT = 504,
};

struct caller {
    const struct webhook *webhook;
    CURL *curl;
    struct buffer own_lines; /* from the settings */
    int64_t refresh_at_us;
    struct buffer lines;
    struct buffer links; /* the list of lines, made here since libcurl's allocates for each */
    struct buffer batch;
    struct arena arena;
    char failure[CURL_ERROR_SIZE];
};

static void set_up_curl(void)
{
    invariant(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
}

static bool check_headers(const struct setting *map, struct error *error)
{
    if (map && map->kind != SETTING_MAP)
        return setting_fail(map, error, "expected lines of header: value");
    for (const struct setting *item = map ? map->first : NULL; item; item = item->next)
        if (item->kind != SETTING_VALUE || !request_is_name(item->name) ||
            !request_is_value(item->value))
            return setting_fail(item, error,
                                "expected a header's name, and a value of printable ASCII");
    return true;
}

static bool is_http(const char *url)
{
    /* libcurl would take the path of http:///path for a host. */
    return (url_has_scheme(url, "http") || url_has_scheme(url, "https")) &&
           strspn(strchrnul(url, '/'), "/") == 2;
}

/* Without the user, the path and the query, since a secret may be in any of them. */
static char *label_of(const char *text)
{
    CURLU *url = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    bool ok = !curl_url_set(url, CURLUPART_URL, text, 0) &&
              !curl_url_get(url, CURLUPART_SCHEME, &scheme, 0) &&
              !curl_url_get(url, CURLUPART_HOST, &host, 0) &&
              !curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
    char *label = ok ? text_format("%s://%s:%s", scheme, host, port) : NULL;
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(url);
    return label;
}

static bool check(const struct webhook *webhook, const struct setting *url, struct error *error)
{
    const struct setting *tls = webhook->ca_file ? webhook->ca_file : webhook->cert_file;
    if (tls && !url_has_scheme(url->value, "https"))
        return setting_fail(tls, error, "it needs an https:// URL");
    if (webhook->key_file && !webhook->cert_file)
        return setting_fail(webhook->key_file, error, "it needs cert_file");
    return check_headers(webhook->headers, error);
}

char *webhook_configure(struct webhook *webhook, const struct setting *url, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up_curl);
    if (!check(webhook, url, error))
        return NULL;
    webhook->url = url;
    char *label = is_http(url->value) ? label_of(url->value) : NULL;
    if (!label)
        (void)setting_fail(url, error, "expected http://HOST[:PORT]/PATH, or the same with https");
    return label;
}

/* An answer's body may repeat the payload, so it stays out of reasons and logs. */
static size_t ignore_body(char *data, size_t size, size_t count, void *context)
{
    (void)data, (void)context;
    return size * count;
}

static int check_cancelled(void *cancelled, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                           curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    return atomic_load((const atomic_bool *)cancelled);
}

static void aim(CURL *curl, const struct webhook *webhook)
{
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(webhook->timeout_us / MILLISECOND));
    curl_easy_setopt(curl, CURLOPT_SSLCERT, setting_value(webhook->cert_file));
    curl_easy_setopt(curl, CURLOPT_SSLKEY, setting_value(webhook->key_file));
    if (!webhook->ca_file)
        return;
    curl_easy_setopt(curl, CURLOPT_CAINFO, webhook->ca_file->value);
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
}

struct caller *caller_open(const struct webhook *webhook, const atomic_bool *cancelled)
{
    struct caller *caller = allocate_aligned(sizeof *caller);
    CURL *curl = caller->curl = curl_easy_init();
    invariant(curl);
    caller->webhook = webhook;
    aim(curl, webhook);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)(CONNECT_TIMEOUT_US / MILLISECOND));
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "baton");
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, caller->failure);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, ignore_body);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_cancelled);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, cancelled);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    return caller;
}

void caller_close(struct caller *caller)
{
    curl_easy_cleanup(caller->curl);
    buffer_free(&caller->own_lines);
    buffer_free(&caller->lines);
    buffer_free(&caller->links);
    buffer_free(&caller->batch);
    free(caller);
}

static struct curl_slist *link_lines(struct caller *caller)
{
    struct buffer *lines = &caller->lines;
    caller->links.size = 0;
    for (char *line = lines->data; line < lines->data + lines->size; line += strlen(line) + 1)
        buffer_append(&caller->links,
                      (struct slice){(const char *)&(struct curl_slist){.data = line},
                                     sizeof(struct curl_slist)});
    struct curl_slist *links = (struct curl_slist *)caller->links.data;
    for (size_t i = 1; i < caller->links.size / sizeof *links; i++)
        links[i - 1].next = &links[i];
    return links;
}

/* For the caller to free. If a reference has gone bad since the start, it is the value of then. */
static char *current_value(const struct setting *setting, bool (*is_valid)(const char *))
{
    char *value = reference_expand(setting->raw, &(struct error){0});
    if (value && is_valid(value))
        return value;
    free(value);
    return text_copy(setting->value);
}

/* A connection may outlast a token, so secrets are followed by the clock, not at each connect. */
static void refresh(struct caller *caller)
{
    const struct setting *headers = caller->webhook->headers;
    int64_t now_us = timestamp_monotonic_us();
    if (now_us < caller->refresh_at_us)
        return;
    caller->refresh_at_us = now_us + REFRESH_US;
    char *url = current_value(caller->webhook->url, is_http);
    curl_easy_setopt(caller->curl, CURLOPT_URL, url);
    free(url);
    caller->own_lines.size = 0;
    for (const struct setting *item = headers ? headers->first : NULL; item; item = item->next) {
        char *value = current_value(item, request_is_value);
        request_add(&caller->own_lines, item->name, slice_of(value));
        free(value);
    }
}

static void add_own_lines(struct caller *caller, bool is_json)
{
    struct buffer *lines = &caller->lines;
    buffer_append(lines, buffer_slice(&caller->own_lines));
    if (!setting_find(caller->webhook->headers, "Content-Type"))
        request_add(lines, "Content-Type",
                    is_json ? SLICE("application/json") : SLICE("application/octet-stream"));
    /* Else a large body would wait for a go-ahead that many servers never send. */
    buffer_append(lines, SLICE("Expect:\0"));
}

static void judge_status(CURL *curl, struct answer *answer)
{
    long status = 0;
    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after_s);
    bool blameless = status == STATUS_UNAUTHORIZED || status == STATUS_TOO_MANY_REQUESTS ||
                     (status >= STATUS_BAD_GATEWAY && status <= STATUS_GATEWAY_TIMEOUT);
    answer->verdict = status / 100 == 2                ? BATON_HANDLED
                      : blameless                      ? BATON_UNAVAILABLE
                      : status == STATUS_UNPROCESSABLE ? BATON_REJECTED
                                                       : BATON_FAILED;
    answer->retry_after_us = MIN(MAX(retry_after_s, 0), HOUR / SECOND) * SECOND;
    snprintf(answer->reason.text, sizeof answer->reason.text, "it answered with status %ld%s",
             status, status / 100 == 3 ? ", and redirects are not followed" : "");
}

/* Whether the event cannot be to blame, since the endpoint never saw it. */
static bool was_unreachable(const struct caller *caller, CURLcode code)
{
    long sent_bytes = 0;
    curl_easy_getinfo(caller->curl, CURLINFO_REQUEST_SIZE, &sent_bytes);
    /* Bytes also count that went to a kept connection which was dead. And in TLS 1.3, the alert
     * that refuses a client's certificate comes only after the request. */
    return sent_bytes == 0 || code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST ||
           code == CURLE_SSL_CONNECT_ERROR || code == CURLE_PEER_FAILED_VERIFICATION ||
           strstr(caller->failure, " alert ");
}

static void refuse(struct answer *answer, const char *reason)
{
    answer->verdict = BATON_REJECTED;
    answer->retry_after_us = 0;
    snprintf(answer->reason.text, sizeof answer->reason.text, "%s", reason);
}

static void post(struct caller *caller, struct slice body, bool is_json, struct answer *answer)
{
    CURL *curl = caller->curl;
    refresh(caller);
    add_own_lines(caller, is_json);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, link_lines(caller));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data ? body.data : "");
    caller->failure[0] = '\0';
    CURLcode code = curl_easy_perform(curl);
    buffer_consume(&caller->lines, caller->lines.size);
    if (code == CURLE_OK) {
        judge_status(curl, answer);
        return;
    }
    answer->verdict = was_unreachable(caller, code) ? BATON_UNAVAILABLE : BATON_FAILED;
    answer->retry_after_us = 0;
    snprintf(answer->reason.text, sizeof answer->reason.text, "%s",
             *caller->failure ? caller->failure : curl_easy_strerror(code));
}

void caller_post(struct caller *caller, const struct baton_delivery *delivery,
                 struct answer *answer)
{
    struct slice body = public_slice(delivery->event.payload);
    request_describe(&caller->lines, delivery);
    if (caller->lines.size <= HEADER_BYTES_MAX) {
        post(caller, body, body.size && json_check(body, &(struct error){0}), answer);
        return;
    }
    buffer_consume(&caller->lines, caller->lines.size);
    refuse(answer, "its key and headers are too large for an HTTP request; set batch");
}

bool caller_add(struct caller *caller, const struct event *event, struct answer *answer)
{
    /* Field by field, since the gate may be writing others. */
    struct event copy = {.message = event->message,
                         .payload = event->payload,
                         .headers = event->headers,
                         .header_count = event->header_count,
                         .routed_key = event->key,
                         .message_id = event->message_id,
                         .type = event->type,
                         .destination = event->topic};
    struct error error;
    if (!json_line_encode(&copy, &caller->arena, &error)) {
        buffer_consume(&caller->batch, caller->batch.size);
        arena_clear(&caller->arena);
        refuse(answer, error.text);
        return false;
    }
    buffer_append(&caller->batch, caller->batch.size ? SLICE(",") : SLICE("["));
    buffer_append(&caller->batch, copy.encoded);
    return true;
}

void caller_post_batch(struct caller *caller, struct answer *answer)
{
    arena_clear(&caller->arena);
    answer->verdict = BATON_HANDLED;
    if (caller->batch.size == 0)
        return;
    buffer_append(&caller->batch, SLICE("]"));
    post(caller, buffer_slice(&caller->batch), true, answer);
    buffer_consume(&caller->batch, caller->batch.size);
}
