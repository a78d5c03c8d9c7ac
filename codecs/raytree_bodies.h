/* What RayTree's three forms share. A function that returns text returns a fault, or null. */
#pragma once

#include "codecs/json_writer.h"
#include "codecs/raytree_model.h"
#include "codecs/raytree_value.h"

/* One record being written, or one body being read. */
struct raytree_job {
    const struct raytree_options *options;
    struct raytree_model model;
    struct slice *values; /* one for each property: its text, or when reading its protobuf fields */
    struct buffer scratch;
    struct buffer *out;
    const struct raytree_property *property; /* the one to blame for a fault, if any */
};

const char *raytree_json_write(struct raytree_job *job);
const char *raytree_msgpack_write(struct raytree_job *job);
const char *raytree_protobuf_write(struct raytree_job *job);

/* These write the state as JSON, and fill in those of the fields that the body has. */
const char *raytree_msgpack_read(struct raytree_job *job, struct slice body,
                                 struct raytree_value *fields);
const char *raytree_protobuf_read(struct raytree_job *job, struct slice body,
                                  struct raytree_value *fields);

/* As in json_writer.h, but as System.Text.Json writes them. A key is put in camel case. */
const char *raytree_json_append_key(struct buffer *out, struct slice name);
const char *raytree_json_append(struct buffer *out, const struct raytree_value *value);

typedef const char *raytree_put(struct raytree_job *job, const struct raytree_value *value);

static inline struct slice raytree_text(const struct raytree_job *job)
{
    return job->values[job->property - job->model.properties];
}

static inline bool raytree_has_elements(const struct raytree_job *job)
{
    return job->property->column.array && raytree_text(job).data;
}

/* Puts the value of job->property, or each of its elements, which it counts. */
static inline const char *raytree_put_each(struct raytree_job *job, raytree_put *put, size_t *count)
{
    enum value_type type = job->property->column.type;
    struct slice text = raytree_text(job), element;
    struct raytree_value value;
    const char *fault;
    if (!raytree_has_elements(job))
        return (fault = raytree_value_parse(text, type, &job->scratch, &value)) ? fault
                                                                                : put(job, &value);
    for (*count = 0, fault = raytree_array_open(&text); !fault && text.size; ++*count)
        if (!(fault = raytree_array_take(&text, &job->scratch, &element)) &&
            !(fault = raytree_value_parse(element, type, &job->scratch, &value)))
            fault = put(job, &value);
    return fault;
}
