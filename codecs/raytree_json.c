/* RayTree's JSON, which is System.Text.Json's with names in camel case. */
#include "base/units.h"
#include "codecs/json.h"
#include "codecs/raytree_bodies.h"
#include "codecs/utf8.h"

enum {
    PIECE_BYTES = 1024, /* of a string, for which room is reserved at once */
    ESCAPE_BYTES = 6,   /* \u0041 */
    CHARACTER_BYTES_MAX = 4,
};

/* For each ASCII byte, what follows its backslash, or a dot if it stands for itself. */
static const char escapes[256] = "uuuuuuuubtnufruuuuuuuuuuuuuuuuuu"
                                 "..u...uu...u................u.u."
                                 "............................\\..."
                                 "u..............................u";

static const char *append_string(struct buffer *buffer, struct slice text, char separator)
{
    const char *at = text.data, *end = at + text.size;
    json_open(buffer, '"');
    while (at < end) {
        const char *stop = at + MIN(end - at, PIECE_BYTES);
        char *out = buffer_reserve(buffer, (stop - at + CHARACTER_BYTES_MAX) * ESCAPE_BYTES);
        while (at < stop) {
            uint32_t code = (uint8_t)*at;
            char escape = escapes[code];
            if (escape == '.') {
                *out++ = *at++;
                continue;
            }
            size_t size = escape ? 1 : utf8_read(at, end, &code);
            if (size == 0)
                return FAULT_NOT_UTF8;
            at += size;
            if (escape && escape != 'u')
                out = mempcpy(out, (char[]){'\\', escape}, 2);
            else
                out = json_put_code_point(out, code);
        }
        buffer_commit(buffer, out);
    }
    buffer_append(buffer, (struct slice){(char[]){'"', separator}, 2});
    return NULL;
}

static bool is_upper(char byte)
{
    return byte >= 'A' && byte <= 'Z';
}

/* Lowers the leading capitals, but not the last of several if anything follows: URLValue is
 * urlValue. Capitals need no escape, so they can be changed where they were written. */
const char *raytree_json_append_key(struct buffer *out, struct slice name)
{
    size_t start = out->size + 1, capitals = 0;
    const char *fault = append_string(out, name, ':');
    while (!fault && capitals < name.size && is_upper(name.data[capitals]))
        capitals++;
    capitals -= capitals > 1 && capitals < name.size && name.data[capitals] != ' ';
    for (size_t i = 0; i < capitals; i++)
        out->data[start + i] += 'a' - 'A';
    return fault;
}

const char *raytree_json_append(struct buffer *out, const struct raytree_value *value)
{
    if (value->null) {
        json_append_null(out);
        return NULL;
    }
    switch (value->type) {
    case TYPE_BOOLEAN:
        json_append_boolean(out, value->integer);
        return NULL;
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
    case TYPE_BIGINT:
        json_append_signed(out, value->integer);
        return NULL;
    case TYPE_REAL:
    case TYPE_DOUBLE:
        return json_append_binary(out, value->real, value->type == TYPE_REAL, false);
    case TYPE_NUMERIC:
        return json_append_number(out, value->bytes);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return json_append_time(out, seconds_of_ticks(value->integer),
                                nanoseconds_of_ticks(value->integer),
                                value->type == TYPE_TIMESTAMPTZ);
    case TYPE_BYTEA:
        json_append_base64(out, value->bytes);
        return NULL;
    default:
        return append_string(out, value->bytes, ',');
    }
}

static const char *put_value(struct raytree_job *job, const struct raytree_value *value)
{
    return raytree_json_append(job->out, value);
}

static const char *put_members(struct raytree_job *job, size_t first, size_t end)
{
    const char *fault = NULL;
    for (size_t i = first, count; !fault && i < end; i++) {
        job->property = &job->model.properties[i];
        buffer_append(job->out, buffer_slice(&job->property->json_key));
        bool array = raytree_has_elements(job);
        if (array)
            json_open(job->out, '[');
        fault = raytree_put_each(job, put_value, &count);
        if (array)
            json_close(job->out, ']');
    }
    json_close(job->out, '}');
    return fault;
}

const char *raytree_json_write(struct raytree_job *job)
{
    buffer_append(job->out, SLICE("{\"state\":{"));
    const char *fault = put_members(job, RAYTREE_FIELD_COUNT, job->model.count);
    if (!fault)
        fault = put_members(job, 0, RAYTREE_FIELD_COUNT);
    json_end(job->out);
    return fault;
}
