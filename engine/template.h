/* Text with placeholders that an event fills, such as "{topic}.{key|before(:)}".
 *
 * Fields:  topic, key, type, id (the message id), header.NAME
 * Filters: before(TEXT), after(TEXT), or(TEXT), lower, nonempty
 * {{ and }} stand for braces. A parsed template is immutable, and any thread may render it. */
#pragma once

#include "base/error.h"
#include "engine/arena.h"
#include "engine/event.h"
#include "include/baton.h"

struct text_template;

struct text_template *template_parse(const char *text, struct error *error);
/* The same, but the fields are a row's columns. `find` numbers each name, or fails with -1. */
struct text_template *template_parse_over_columns(const char *text,
                                                  int (*find)(void *context, struct slice name,
                                                              struct error *error),
                                                  void *context, struct error *error);

/* A library caller's function, which can stand in for a template. */
struct selector {
    baton_selector *select;
    void *context;
};

struct text_template *template_of_selector(const struct selector *selector);
void template_free(struct text_template *parsed);

const char *template_source(const struct text_template *parsed);
/* The text of a template without placeholders, and otherwise null. */
const char *template_constant(const struct text_template *parsed);

bool template_has_column(const struct text_template *parsed, int number);

enum template_result {
    TEMPLATE_RENDERED,
    TEMPLATE_NULL_KEY, /* it needs the key, which is null */
    TEMPLATE_MISSING,  /* it needs a type or a header that the event lacks */
};

/* The result may point into the event, the template or the arena. When nothing is rendered, it is
 * the name of the field that was lacking, or null from a selector. */
enum template_result template_render(const struct text_template *parsed, const struct event *event,
                                     struct arena *arena, struct slice *result);
/* The values are by the columns' numbers. A null among those needed makes the result null. */
struct slice template_render_columns(const struct text_template *parsed, const struct slice *values,
                                     struct arena *arena);
