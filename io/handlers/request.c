#include "io/handlers/request.h"

#include "base/timestamp.h"

static bool fits_name(char letter)
{
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '-' || letter == '_' || letter == '.';
}

static bool is_visible(char letter)
{
    return letter > ' ' && letter <= '~';
}

bool request_is_name(const char *text)
{
    const char *end = text;
    while (fits_name(*end))
        end++;
    return end > text && !*end;
}

bool request_is_value(const char *text)
{
    while (is_visible(*text) || *text == ' ')
        text++;
    return !*text;
}

static void add_encoded(struct buffer *lines, struct baton_bytes text, bool (*fits)(char))
{
    static const char digits[] = "0123456789ABCDEF";
    char *out = buffer_reserve(lines, 3 * text.size);
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (byte != '%' && fits(text.data[i])) {
            *out++ = text.data[i];
            continue;
        }
        *out++ = '%';
        *out++ = digits[byte >> 4];
        *out++ = digits[byte & 15];
    }
    buffer_commit(lines, out);
}

/* To libcurl, "Name:" removes a header, and "Name;" is one with an empty value. */
static void end_name(struct buffer *lines, size_t value_size)
{
    buffer_append(lines, value_size ? SLICE(": ") : SLICE(";"));
}

void request_add(struct buffer *lines, const char *name, struct slice value)
{
    buffer_append(lines, slice_of(name));
    end_name(lines, value.size);
    buffer_append(lines, value);
    buffer_append(lines, SLICE("\0"));
}

static void add_field(struct buffer *lines, const char *prefix, struct baton_bytes name,
                      struct baton_bytes value)
{
    if (!value.data)
        return;
    buffer_append(lines, slice_of(prefix));
    add_encoded(lines, name, fits_name);
    end_name(lines, value.size);
    add_encoded(lines, value, is_visible);
    buffer_append(lines, SLICE("\0"));
}

void request_describe(struct buffer *lines, const struct baton_delivery *delivery)
{
    const struct baton_event *event = &delivery->event;
    const struct baton_bytes none = {0};
    add_field(lines, "Baton-Id", none, event->id);
    add_field(lines, "Baton-Topic", none, event->topic);
    add_field(lines, "Baton-Key", none, event->key);
    add_field(lines, "Baton-Type", none, event->type);
    add_field(lines, "Baton-Entity-Type", none, delivery->entity_type);
    add_field(lines, "Baton-Entity-Id", none, delivery->entity_id);
    if (delivery->change)
        request_add(lines, "Baton-Change",
                    slice_of(delivery->change == BATON_INSERT   ? "insert"
                             : delivery->change == BATON_UPDATE ? "update"
                                                                : "delete"));
    buffer_format(lines, "Baton-Attempt: %u", delivery->attempt);
    buffer_append(lines, SLICE("\0"));
    if (event->time_us && timestamp_is_valid(event->time_us)) {
        char time[TIMESTAMP_BYTES_MAX];
        char *end = timestamp_put(time, event->time_us, TIMESTAMP_SHORTEST);
        request_add(lines, "Baton-Time", (struct slice){time, end - time});
    }
    for (size_t i = 0; i < event->header_count; i++)
        add_field(lines, "Baton-Header-", event->headers[i].name, event->headers[i].value);
}
