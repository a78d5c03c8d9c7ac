#include "codecs/raytree_forms.h"

#include "base/units.h"
#include "codecs/raytree_bodies.h"

#define NOT_A_RECORD "its payload is not a row of a RayTree outbox"

struct raytree_writer {
    struct raytree_job job;
    enum serializer_kind kind;
    const struct log *log;
    struct buffer heading; /* that the model was made from; empty if there is no model */
};

struct raytree_reader {
    struct raytree_job job;
    enum serializer_kind kind;
};

static void free_job(struct raytree_job *job)
{
    raytree_model_free(&job->model);
    free(job->values);
    buffer_free(&job->scratch);
}

struct raytree_writer *raytree_writer_make(const struct raytree_options *options,
                                           enum serializer_kind kind, const struct log *log)
{
    struct raytree_writer *writer = allocate(sizeof *writer);
    *writer = (struct raytree_writer){.job.options = options, .kind = kind, .log = log};
    return writer;
}

void raytree_writer_free(struct raytree_writer *writer)
{
    if (!writer)
        return;
    free_job(&writer->job);
    buffer_free(&writer->heading);
    free(writer);
}

/* The heading changes only with the table, so the last model nearly always serves. */
static bool prepare_model(struct raytree_writer *writer, struct slice record, struct error *error)
{
    struct raytree_job *job = &writer->job;
    size_t size = writer->heading.size;
    if (size && size <= record.size && memcmp(record.data, writer->heading.data, size) == 0)
        return true;
    struct raytree_heading heading;
    if (!raytree_record_read_heading(record, &heading))
        return fail(error, NOT_A_RECORD);
    writer->heading.size = 0;
    raytree_model_free(&job->model);
    bool made = raytree_model_of_heading(&job->model, &heading, job->options, writer->log, error);
    free(heading.columns);
    if (!made)
        return false;
    job->values = reallocate(job->values, job->model.count * sizeof *job->values);
    buffer_append(&writer->heading, (struct slice){record.data, heading.size});
    return true;
}

static const char *prepare_fields(struct raytree_job *job)
{
    for (size_t i = 0; i < RAYTREE_FIELD_COUNT; i++) {
        job->property = &job->model.properties[i];
        if (!job->values[i].data && job->property->column.type != TYPE_TEXT)
            return "NULL";
    }
    job->property = &job->model.properties[RAYTREE_CHANGE_TYPE];
    struct slice *change = &job->values[RAYTREE_CHANGE_TYPE];
    *change = slice_equal(*change, SLICE("Insert"))   ? SLICE("0")
              : slice_equal(*change, SLICE("Update")) ? SLICE("1")
              : slice_equal(*change, SLICE("Delete")) ? SLICE("2")
                                                      : (struct slice){0};
    return change->data ? NULL : "something other than Insert, Update or Delete";
}

bool raytree_write(struct raytree_writer *writer, struct slice record, struct buffer *room,
                   struct slice *result, struct error *error)
{
    struct raytree_job *job = &writer->job;
    if (!prepare_model(writer, record, error))
        return false;
    struct slice rest = {record.data + writer->heading.size, record.size - writer->heading.size};
    if (!raytree_record_read_values(rest, job->values, job->model.count))
        return fail(error, NOT_A_RECORD);
    job->out = room;
    room->size = 0;
    const char *fault = prepare_fields(job);
    if (!fault)
        fault = writer->kind == SERIALIZER_PROTOBUF  ? raytree_protobuf_write(job)
                : writer->kind == SERIALIZER_MSGPACK ? raytree_msgpack_write(job)
                                                     : raytree_json_write(job);
    if (job->scratch.capacity > MIB)
        buffer_free(&job->scratch);
    *result = buffer_slice(room);
    return !fault || fail(error, "column %s holds %s", job->property->column.name, fault);
}

struct raytree_reader *raytree_reader_make(const struct raytree_options *options,
                                           enum serializer_kind kind)
{
    struct raytree_reader *reader = allocate(sizeof *reader);
    struct error error;
    *reader = (struct raytree_reader){.job.options = options, .kind = kind};
    invariant(raytree_model_of_types(&reader->job.model, options, &error));
    reader->job.values = allocate(reader->job.model.count * sizeof *reader->job.values);
    return reader;
}

void raytree_reader_free(struct raytree_reader *reader)
{
    if (reader)
        free_job(&reader->job);
    free(reader);
}

/* A field that is absent or null is left out, so that a .NET reader keeps its default. */
static const char *convert(struct raytree_job *job, enum serializer_kind kind, struct slice body)
{
    struct raytree_value fields[RAYTREE_FIELD_COUNT];
    for (size_t i = 0; i < RAYTREE_FIELD_COUNT; i++)
        fields[i].null = true;
    buffer_append(job->out, SLICE("{\"state\":"));
    const char *fault = kind == SERIALIZER_PROTOBUF ? raytree_protobuf_read(job, body, fields)
                                                    : raytree_msgpack_read(job, body, fields);
    for (size_t i = 0; !fault && i < RAYTREE_FIELD_COUNT; i++) {
        job->property = &job->model.properties[i];
        if (fields[i].null)
            continue;
        buffer_append(job->out, buffer_slice(&job->property->json_key));
        fault = raytree_json_append(job->out, &fields[i]);
    }
    json_close(job->out, '}');
    json_end(job->out);
    return fault;
}

bool raytree_read(struct raytree_reader *reader, struct slice body, struct buffer *room,
                  struct slice *result, struct error *error)
{
    struct raytree_job *job = &reader->job;
    if (reader->kind != SERIALIZER_MSGPACK && reader->kind != SERIALIZER_PROTOBUF)
        return serializers[SERIALIZER_JSON].decode(body, room, result, error);
    job->out = room;
    job->property = NULL;
    room->size = 0;
    const char *fault = convert(job, reader->kind, body);
    *result = buffer_slice(room);
    return !fault || fail(error, "not RayTree's %s: %s%s%s", serializers[reader->kind].name, fault,
                          job->property ? ", at property " : "",
                          job->property ? job->property->name.data : "");
}
