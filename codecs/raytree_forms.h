/* RayTree's message bodies, byte for byte as its .NET serializers write them. */
#pragma once

#include "base/log.h"
#include "base/option.h"
#include "codecs/serializer.h"

enum raytree_generation {
    RAYTREE_NEW,
    RAYTREE_OLD,
};

enum raytree_sort {
    RAYTREE_SORT_CULTURE,
    RAYTREE_SORT_ORDINAL,
};

/* What a table cannot tell. The settings must outlive any writer or reader made from them. */
struct raytree_options {
    int generation; /* of MessagePack and of LZ4 */
    struct setting *type_name;
    struct setting *properties;
    int sort;
    struct setting *unmapped;
    struct setting *field_numbers;
    struct setting *types;
    const struct setting *map; /* that holds them, for errors of no single one; may be null */
};

extern const struct option_spec raytree_option_table[];

/* Call it after option_read, and before making a writer or a reader. */
bool raytree_options_check(const struct raytree_options *options, enum serializer_kind kind,
                           struct error *error);

/* Each belongs to one thread at a time. SERIALIZER_RAW stands for RayTree's default, JSON. Buffers
 * and results work as for a serializer_function. */
struct raytree_writer;
struct raytree_reader;

/* The log hears of overrides that match no column. It may be null. */
struct raytree_writer *raytree_writer_make(const struct raytree_options *options,
                                           enum serializer_kind kind, const struct log *log);
void raytree_writer_free(struct raytree_writer *writer);
/* Takes a record, as in raytree_record.h. An error is a whole reason, which names the column. */
bool raytree_write(struct raytree_writer *writer, struct slice record, struct buffer *room,
                   struct slice *result, struct error *error);

struct raytree_reader *raytree_reader_make(const struct raytree_options *options,
                                           enum serializer_kind kind);
void raytree_reader_free(struct raytree_reader *reader);
/* Turns a body of either generation into RayTree's JSON. */
bool raytree_read(struct raytree_reader *reader, struct slice body, struct buffer *room,
                  struct slice *result, struct error *error);
