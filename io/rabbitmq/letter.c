#include "io/rabbitmq/letter.h"

#include "io/rabbitmq/frame.h"
#include "io/rabbitmq/properties.h"

/* Not DEAD_PREFIX, whose headers a second failure replaces. */
#define MOVED_PREFIX "baton-original-"

static bool tells_of_failure(struct slice name)
{
    return slice_after(name, SLICE(DEAD_PREFIX), &name);
}

static void move_to_header(struct buffer *table, struct slice name, struct slice *property)
{
    if (property->data)
        table_append(table, (struct field){name, AMQP_FIELD_KIND_UTF8, *property});
    *property = (struct slice){0};
}

void letter_append_properties(struct buffer *out, const struct message *letter)
{
    struct properties properties;
    invariant(properties_split(letter->properties, &properties));
    struct slice *values = properties.values;
    struct buffer table = {0};
    for (size_t i = 0; i < letter->header_count; i++) {
        const struct header *header = &letter->headers[i];
        if (tells_of_failure(header->name))
            table_append(&table, (struct field){header->name, AMQP_FIELD_KIND_UTF8, header->value});
    }
    move_to_header(&table, SLICE(MOVED_PREFIX "expiration"), &values[PROPERTY_EXPIRATION]);
    /* The broker takes only the publisher's own name here. */
    move_to_header(&table, SLICE(MOVED_PREFIX "user-id"), &values[PROPERTY_USER_ID]);

    struct slice rest = values[PROPERTY_HEADERS];
    for (struct field field; table_next(&rest, &field);) {
        /* The broker would route a copy by each of its elements. */
        if (slice_equal(field.name, SLICE("CC")))
            field.name = SLICE(MOVED_PREFIX "cc");
        if (!tells_of_failure(field.name))
            table_append(&table, field);
    }
    buffer_append(&table, rest);
    values[PROPERTY_HEADERS] = buffer_slice(&table);
    values[PROPERTY_DELIVERY_MODE] = (struct slice){&(char){AMQP_DELIVERY_PERSISTENT}, 1};
    properties_append(out, &properties);
    buffer_free(&table);
}
