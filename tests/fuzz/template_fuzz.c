/* Templates. The input is a line with one, and then an event. */
#include "engine/template.h"
#include "tests/fuzz/fuzz.h"

/* Null unless the template parses and renders. */
static struct slice render(const char *text, const struct event *event)
{
    struct error error;
    struct text_template *parsed = template_parse(text, &error);
    if (!parsed)
        return (struct slice){0};
    struct arena arena = {0};
    struct slice result;
    bool rendered = template_render(parsed, event, &arena, &result) == TEMPLATE_RENDERED;
    const char *constant = template_constant(parsed);
    invariant(!constant || (rendered && same_slice(result, slice_of(constant))));
    result.data = fuzz_copy(result);
    arena_clear(&arena);
    template_free(parsed);
    return rendered ? result : (struct slice){0};
}

static void check_escaping(const char *text, const struct event *event)
{
    struct buffer out = {0};
    size_t braces = 0;
    for (const char *in = text; *in; in++) {
        size_t count = *in == '{' || *in == '}' ? 2 : 1;
        buffer_append(&out, (struct slice){(char[]){*in, *in}, count});
        braces += count - 1;
    }
    char *escaped = buffer_take_text(&out);
    /* More braces may exceed the limit on parts. */
    invariant(braces > 15 || same_slice(render(escaped, event), slice_of(text)));
    free(escaped);
}

static void check_split(const char *separator, const struct event *event)
{
    if (!*separator || strpbrk(separator, "){}") || !event->key.data)
        return;
    bool found = memmem(event->key.data, event->key.size, separator, strlen(separator));
    char *text =
        found ? text_format("{key|before(%s)}%s{key|after(%s)}", separator, separator, separator)
              : text_format("{key|before(%s)|after(%s)}", separator, separator);
    invariant(same_slice(render(text, event), event->key));
    free(text);
}

void fuzz(struct slice input)
{
    const char *text = fuzz_text(fuzz_line(&input));
    struct event event = fuzz_event(input.data ? input : SLICE("topic"));
    render(text, &event);
    check_escaping(text, &event);
    check_split(text, &event);
}
