#include "audit.h"

#include "tool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    UUID_TEXT_BYTES = 36,
    NUMBER_DIGITS_MAX = 18,
};

struct audit *audit_create(int64_t count)
{
    struct audit *audit = tool_allocate(1, sizeof *audit);
    audit->expected = count;
    audit->seen = tool_allocate(count, sizeof *audit->seen);
    return audit;
}

void audit_destroy(struct audit *audit)
{
    free(audit->seen);
    free(audit);
}

/* Consumes the prefix and the number after it. Returns -1 if either is absent. */
static int64_t take_number(struct bytes *text, const char *prefix)
{
    const char *data = text->data;
    size_t start = strlen(prefix);
    if (text->size <= start || memcmp(data, prefix, start) != 0)
        return -1;

    int64_t number = 0;
    size_t end = start;
    while (end < text->size && end - start < NUMBER_DIGITS_MAX && data[end] >= '0' &&
           data[end] <= '9')
        number = number * 10 + (data[end++] - '0');
    *text = (struct bytes){data + end, text->size - end};
    return end > start ? number : -1;
}

int64_t audit_accept(struct audit *audit, const struct message *message)
{
    struct bytes payload = message->payload, key_text = message->key;
    int64_t number = take_number(&payload, "{\"seq\":");
    int64_t key = take_number(&payload, ",\"order\":");

    if (message->payload.size != AUDIT_PAYLOAD_BYTES || number < 0 || number >= audit->expected ||
        key < 0 || key >= AUDIT_KEYS)
        tool_fail("message %" PRId64 " has a payload that was never written", audit->received);
    if (take_number(&key_text, "order:") != key || key_text.size != 0)
        tool_fail("event %" PRId64 " has the wrong key", number);
    if (message->id.size != UUID_TEXT_BYTES || message->type.size == 0)
        tool_fail("event %" PRId64 " lacks its id or type", number);
    if (audit->seen[number])
        tool_fail("event %" PRId64 " arrived twice", number);
    if (number < audit->next_allowed[key])
        tool_fail("event %" PRId64 " arrived after event %" PRId64 " of the same key", number,
                  audit->next_allowed[key] - 1);

    audit->seen[number] = true;
    audit->next_allowed[key] = number + 1;
    audit->received++;
    return number;
}

void audit_fail_missing(const struct audit *audit)
{
    tool_fail("only %" PRId64 " of %" PRId64 " events arrived", audit->received, audit->expected);
}
