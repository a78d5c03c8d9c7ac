#include "base/option.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/units.h"

struct unit {
    const char *name;
    int64_t factor;
};

struct quantity {
    const char *expected;
    struct unit units[8];
};

static const struct quantity quantities[] = {
    [OPTION_COUNT] = {"a whole number", {{"", 1}}},
    [OPTION_DURATION] = {"a duration with a unit (us, ms, s, m, h or d)",
                         {{"us", 1},
                          {"ms", MILLISECOND},
                          {"s", SECOND},
                          {"m", MINUTE},
                          {"min", MINUTE},
                          {"h", HOUR},
                          {"d", DAY}}},
    [OPTION_SIZE] = {"a size with a unit (KiB, MiB or GiB)",
                     {{"B", 1},
                      {"KiB", KIB},
                      {"MiB", MIB},
                      {"GiB", GIB},
                      {"kB", 1000},
                      {"MB", 1000000},
                      {"GB", 1000000000}}},
};

static bool parse_quantity(enum option_kind kind, const char *text, double *out)
{
    char *end;
    double number = strtod(text, &end);
    size_t digits = strspn(text, kind == OPTION_COUNT ? "0123456789" : "0123456789.");
    if (digits == 0 || end != text + digits)
        return false;
    end += strspn(end, " ");
    for (const struct unit *unit = quantities[kind].units; unit->name; unit++) {
        if (strcasecmp(end, unit->name) == 0) {
            *out = number * (double)unit->factor;
            return true;
        }
    }
    return false;
}

bool option_parse_duration(const char *text, int64_t *duration_us)
{
    double value;
    bool ok = parse_quantity(OPTION_DURATION, text, &value) && value < 36500.0 * DAY;
    *duration_us = ok ? (int64_t)value : 0;
    return ok;
}

static bool read_quantity(const struct option_spec *option, const char *text, int64_t *out,
                          struct error *error)
{
    double value, min, max;
    invariant(parse_quantity(option->kind, option->min, &min));
    invariant(parse_quantity(option->kind, option->max, &max));
    if (!parse_quantity(option->kind, text, &value) || value < min || value > max)
        return fail(error, "expected %s from %s to %s", quantities[option->kind].expected,
                    option->min, option->max);
    *out = (int64_t)value;
    return true;
}

struct slice option_choice(const char *choices, int index)
{
    for (; choices && index; index--) {
        choices = strchr(choices, '|');
        choices = choices ? choices + 1 : NULL;
    }
    return (struct slice){choices, choices ? strcspn(choices, "|") : 0};
}

int option_find_choice(const char *choices, const char *text)
{
    struct slice choice;
    for (int index = 0; (choice = option_choice(choices, index)).data; index++)
        if (choice.size == strlen(text) && strncasecmp(choice.data, text, choice.size) == 0)
            return index;
    return -1;
}

static bool read_value(const struct option_spec *option, const char *text, void *field,
                       struct error *error)
{
    if (option->kind == OPTION_SWITCH) {
        int index = option_find_choice("false|true|no|yes|off|on", text);
        *(bool *)field = index % 2 == 1;
        return index >= 0 || fail(error, "expected true or false");
    }
    if (option->kind == OPTION_CHOICE) {
        *(int *)field = option_find_choice(option->choices, text);
        return *(int *)field >= 0 || fail(error, "expected %s", option->choices);
    }
    return read_quantity(option, text, field, error);
}

void option_set_defaults(const struct option_spec *table, void *target)
{
    struct error error;
    for (const struct option_spec *option = table; option->name; option++)
        if (option->fallback)
            invariant(
                read_value(option, option->fallback, (char *)target + option->offset, &error));
}

bool option_read(const struct option_spec *table, const struct setting *map, void *target,
                 struct error *error)
{
    for (const struct option_spec *option = table; option->name; option++) {
        struct setting *setting = setting_find(map, option->name);
        if (!setting)
            continue;
        setting->known = true;
        void *field = (char *)target + option->offset;
        if (option->kind != OPTION_TREE && setting->kind != SETTING_VALUE)
            return setting_fail(setting, error,
                                "expected a single value; put quotes around one that starts with "
                                "{ or [");
        if (option->kind == OPTION_TEXT || option->kind == OPTION_TREE)
            *(struct setting **)field = setting;
        else if (!read_value(option, setting->value, field, error))
            return setting_blame(setting, error);
    }
    return true;
}

bool option_check_known(const struct setting *map, const struct option_spec *const *tables,
                        struct error *error)
{
    const struct setting *setting = map ? map->first : NULL;
    while (setting && setting->known)
        setting = setting->next;
    if (!setting)
        return true;
    struct buffer names = {0};
    for (; *tables; tables++)
        for (const struct option_spec *option = *tables; option->name; option++)
            buffer_format(&names, "%s%s", names.size ? ", " : "", option->name);
    error_set(error, true, "unknown setting here; expected one of %s", names.data);
    buffer_free(&names);
    return setting_blame(setting, error);
}

const struct option_spec *option_find(const struct option_spec *table, const char *name)
{
    while (table->name && !setting_name_equal(table->name, name))
        table++;
    return table->name ? table : NULL;
}
