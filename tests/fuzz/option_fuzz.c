/* Option values: one that is accepted is within bounds, and reads the same in its base unit. */
#include <inttypes.h>

#include "base/option.h"
#include "base/units.h"
#include "tests/fuzz/fuzz.h"

static bool read_option(struct option_spec option, const char *text, void *out)
{
    option.name = "option";
    struct setting value = {.name = "option", .origin = "origin", .value = (char *)text};
    struct setting map = {.kind = SETTING_MAP, .first = &value};
    struct error error;
    bool ok = option_read((struct option_spec[]){option, {0}}, &map, out, &error);
    invariant(ok || strncmp(error.text, "origin: expected ", 17) == 0);
    return ok;
}

static void check_quantity(struct option_spec option, const char *text, int64_t max,
                           const char *base_unit)
{
    int64_t value = 0, again = 0;
    if (!read_option(option, text, &value))
        return;
    invariant(value >= 1 && value <= max);
    invariant(option.kind != OPTION_COUNT || value == strtoll(text, NULL, 10));
    char *plain = text_format("%" PRId64 "%s", value, base_unit);
    invariant(read_option(option, plain, &again) && again == value);
    free(plain);
}

static bool is_either(const char *text, const char *a, const char *b, const char *c)
{
    return strcasecmp(text, a) == 0 || strcasecmp(text, b) == 0 || strcasecmp(text, c) == 0;
}

void fuzz(struct slice input)
{
    const char *text = fuzz_text(input);
    check_quantity((struct option_spec){.kind = OPTION_COUNT, .min = "1", .max = "1000000"}, text,
                   1000000, "");
    check_quantity((struct option_spec){.kind = OPTION_DURATION, .min = "1us", .max = "36500d"},
                   text, 36500 * DAY, "us");
    check_quantity((struct option_spec){.kind = OPTION_SIZE, .min = "1B", .max = "64GiB"}, text,
                   64 * GIB, "B");

    int64_t duration_us = 0;
    invariant(!option_parse_duration(text, &duration_us) || duration_us >= 0);

    bool on = false;
    bool accepted = read_option((struct option_spec){.kind = OPTION_SWITCH}, text, &on);
    invariant((accepted && on) == is_either(text, "true", "yes", "on"));
    invariant((accepted && !on) == is_either(text, "false", "no", "off"));

    static const char *const choices[] = {"old", "oldest", "now"};
    int index = 0;
    accepted = read_option((struct option_spec){.kind = OPTION_CHOICE, .choices = "old|oldest|now"},
                           text, &index);
    invariant(accepted == is_either(text, choices[0], choices[1], choices[2]));
    invariant(!accepted || strcasecmp(text, choices[index]) == 0);
}
