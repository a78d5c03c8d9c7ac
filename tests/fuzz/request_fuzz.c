/* Whatever an event holds, each of its fields is one well-formed header line of baton's own. */
#include "base/public.h"
#include "io/handlers/request.h"
#include "tests/fuzz/fuzz.h"

static void check_line(const char *line)
{
    size_t name_size = strcspn(line, ":;");
    invariant(strncmp(line, "Baton-", strlen("Baton-")) == 0);
    invariant(request_is_value(line) && strcspn(line, " ") > name_size);
    invariant(line[name_size] == ':' ? line[name_size + 2] : strcmp(line + name_size, ";") == 0);
}

void fuzz(struct slice input)
{
    /* The whole input is a name and a value, since lines could not hold a line feed. */
    struct baton_header header = {public_bytes(input), {input.data ? input.data : "", input.size}};
    struct baton_delivery delivery = {
        .event = {.key = header.value, .headers = &header, .header_count = 1}};
    struct buffer lines = {0};
    request_describe(&lines, &delivery);
    size_t count = 0;
    for (char *line = lines.data; line < lines.data + lines.size; line += strlen(line) + 1) {
        check_line(line);
        count++;
    }
    invariant(count == 3); /* the key, the attempt and the header */
    buffer_free(&lines);
}
