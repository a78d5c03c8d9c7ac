#include "io/postgres/rules.h"

#include <ctype.h>

#include "io/postgres/decoder.h"

enum {
    /* Leaves room for the prefix of the trigger's name. */
    CHANNEL_BYTES_MAX = 50,
};

/* Returns what is wrong, or null. */
static const char *judge_mode(const struct postgres_options *options)
{
    const struct mapping *mapping = options->mapping;
    bool own = options->layout == LAYOUT_BATON;
    if (!options->has_table && options->mode != MODE_WAL)
        return "table none needs mode wal";
    if (!own && !mapping)
        return "layout custom needs `columns`, in a file that you give with -c";
    if (!own && options->mode == MODE_WINDOW)
        return "mode window needs baton's own layout; set mode to mark, delete or wal";
    if (own && options->mode == MODE_MARK)
        return "baton's own layout has nothing to mark; use mode window, or set layout";
    if (mapping && options->has_table && !mapping_name(mapping, ROLE_ID))
        return "`columns` needs id, the column that tells rows apart";
    if (options->mode == MODE_MARK &&
        !(mapping->fragments[FRAGMENT_PENDING] && mapping->fragments[FRAGMENT_MARK]))
        return "mode mark needs pending and mark under `columns`";
    if (!options->has_table && !options->message_prefix)
        return "table none needs a prefix for messages";
    return NULL;
}

static const char *judge_extras(const struct postgres_options *options)
{
    if (options->clean && options->mode != MODE_MARK)
        return "clean needs mode mark";
    /* A preset has a minimum age for its own mode. */
    if (options->min_age_us && !postgres_consumes_rows(options) && options->layout <= LAYOUT_CUSTOM)
        return "min_age needs mode mark or delete";
    if (options->start == START_NOW && options->mode == MODE_WAL)
        return "in mode wal a pipeline starts at `baton init`; give that --existing-rows skip "
               "instead of --start now";
    if (options->start == START_NOW && options->mode != MODE_WINDOW)
        return "start now needs mode window; mark the older rows as delivered instead";
    if (options->notify && options->mode == MODE_WAL)
        return "mode wal needs no notify, since the server sends each event at once";
    if ((options->slot || options->publication || options->messages) && options->mode != MODE_WAL)
        return "slot, publication and messages need mode wal";
    return NULL;
}

static bool check_name(const struct setting *setting, size_t size_max, const char *others,
                       const char *expected, struct error *error)
{
    if (!setting)
        return true;
    bool ok = *setting->value && strlen(setting->value) <= size_max;
    for (const char *letter = setting->value; *letter; letter++)
        ok &= islower((unsigned char)*letter) || isdigit((unsigned char)*letter) ||
              strchr(others, *letter);
    return ok || setting_fail(setting, error, "expected 1 to %zu %s", size_max, expected);
}

static bool check_messages(const struct postgres_options *options, struct error *error)
{
    struct decoder decoder;
    bool ok = decoder_open(&decoder, options, error) ||
              fail_within(error, "this layout cannot take messages");
    decoder_close(&decoder);
    error->misuse = !ok;
    return ok;
}

bool rules_check(const struct postgres_options *options, struct error *error)
{
    const char *mistake = judge_mode(options);
    mistake = mistake ? mistake : judge_extras(options);
    if (mistake) {
        error_set(error, true, "%s", mistake);
        error->misuse = true;
        return false;
    }
    if (options->layout == LAYOUT_BATON && strlen(options->table.name) > TABLE_NAME_BYTES_MAX)
        return setting_fail(options->table_setting, error,
                            "the table's name is longer than %d bytes", TABLE_NAME_BYTES_MAX);
    const char *others = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-.:";
    const char *expected = "letters, digits or any of _ - . :";
    return check_name(options->slot, IDENTIFIER_BYTES_MAX, "_", "lower-case letters, digits or _",
                      error) &&
           check_name(options->publication, IDENTIFIER_BYTES_MAX, others, expected, error) &&
           check_name(options->notify, CHANNEL_BYTES_MAX, others, expected, error) &&
           (!options->message_prefix || check_messages(options, error));
}
