/* References: any text can be escaped, and what a reference yields is never expanded again. */
#include "base/reference.h"
#include "tests/fuzz/fuzz.h"

DECLARE_WRAP(getenv);

static const char *variable;

/* setenv would keep every value for ever. */
char *WRAP(getenv)(const char *name)
{
    return same_text(name, "V") ? (char *)variable : NULL;
}

static void expect(const char *text, const char *expected)
{
    struct error error;
    char *expanded = reference_expand(text, &error);
    invariant(same_text(expanded, expected));
    free(expanded);
}

static void check_escaping(const char *text)
{
    struct buffer out = {0};
    for (const char *in = text; *in; in++)
        buffer_format(&out, in[0] == '$' && in[1] == '{' ? "$%c" : "%c", *in);
    char *escaped = buffer_take_text(&out);
    expect(escaped, text);
    free(escaped);
}

static void check_file(const char *text)
{
    char *contents = text_format("\xEF\xBB\xBF%s.\r\n", text);
    fuzz_provide_file("secret", slice_of(contents));
    expect("${file:secret}", fuzz_text((struct slice){contents + 3, strlen(text) + 1}));
    free(contents);
}

void fuzz(struct slice input)
{
    const char *text = variable = fuzz_text(input);
    struct error error;
    fuzz_provide_file("secret", input);
    free(reference_expand(text, &error));
    expect("${V}", text);
    check_escaping(text);
    check_file(text);
    variable = NULL;
}
