#include "codecs/msgpack.h"

#define CUT_SHORT "it is cut short"

/* The first byte of each family. Its wider forms follow it. */
enum {
    FIXMAP = 0x80,
    FIXARRAY = 0x90,
    FIXSTR = 0xa0,
    NIL = 0xc0,
    BOOLEAN = 0xc2,
    BIN8 = 0xc4,
    EXT8 = 0xc7,
    FLOAT32 = 0xca,
    FLOAT64 = 0xcb,
    UINT8 = 0xcc,
    INT8 = 0xd0,
    FIXEXT1 = 0xd4,
    STR8 = 0xd9,
    ARRAY16 = 0xdc,
    MAP16 = 0xde,
    NEGATIVE_FIXINT = 0xe0,
};

enum {
    TIME_EXTENSION = -1,
    TIME_SECONDS_BITS = 34,
    HEADER_BYTES_MAX = 9,
};

/* A code, then a number of 1 << width bytes. Needs room for the widest. */
static inline char *put_coded(char *out, int code, uint64_t number, int width)
{
    *out++ = (char)code;
    store_be64(out, number << (64 - (8 << width)));
    return out + (1 << width);
}

static inline int width_of(uint64_t number)
{
    return (number > UINT8_MAX) + (number > UINT16_MAX) + (number > UINT32_MAX);
}

static inline char *put_sized(char *out, int family, uint64_t number)
{
    return put_coded(out, family + width_of(number), number, width_of(number));
}

static inline char *put_string_header(char *out, size_t size)
{
    if (size >= 32)
        return put_sized(out, STR8, size);
    *out = (char)(FIXSTR | size);
    return out + 1;
}

static void append_coded(struct buffer *out, int code, uint64_t number, int width)
{
    buffer_commit(out, put_coded(buffer_reserve(out, HEADER_BYTES_MAX), code, number, width));
}

void msgpack_append_signed(struct buffer *out, int64_t value)
{
    int width = width_of(value < 0 ? ~(uint64_t)value << 1 : (uint64_t)value);
    if (value >= -32 && value <= INT8_MAX)
        buffer_append(out, (struct slice){&(char){(char)value}, 1});
    else
        append_coded(out, (value < 0 ? INT8 : UINT8) + width, value, width);
}

void msgpack_append_fixed(struct buffer *out, int64_t value, int size)
{
    append_coded(out, INT8 + __builtin_ctz(size), value, __builtin_ctz(size));
}

void msgpack_append_unsigned(struct buffer *out, uint64_t value)
{
    append_coded(out, UINT8 + width_of(value), value, width_of(value));
}

void msgpack_append_float(struct buffer *out, float value)
{
    append_coded(out, FLOAT32, bits_of_float(value), 2);
}

void msgpack_append_double(struct buffer *out, double value)
{
    append_coded(out, FLOAT64, bits_of_double(value), 3);
}

void msgpack_append_string(struct buffer *out, struct slice text)
{
    char *at = buffer_reserve(out, HEADER_BYTES_MAX + text.size);
    buffer_commit(out, slice_put(put_string_header(at, text.size), text));
}

void msgpack_append_binary(struct buffer *out, struct slice bytes)
{
    char *at = buffer_reserve(out, HEADER_BYTES_MAX + bytes.size);
    buffer_commit(out, slice_put(put_sized(at, BIN8, bytes.size), bytes));
}

static char *put_extension_header(char *out, size_t size, int8_t type)
{
    if (size && size <= 16 && (size & (size - 1)) == 0)
        *out++ = (char)(FIXEXT1 + __builtin_ctzll(size));
    else
        out = put_sized(out, EXT8, size);
    *out++ = type;
    return out;
}

void msgpack_append_time(struct buffer *out, int64_t seconds, uint32_t nanoseconds)
{
    char *at = buffer_reserve(out, 2 * HEADER_BYTES_MAX);
    uint64_t packed = (uint64_t)nanoseconds << TIME_SECONDS_BITS | seconds;
    if ((uint64_t)seconds >> TIME_SECONDS_BITS)
        at = store_be64(store_be32(put_extension_header(at, 12, TIME_EXTENSION), nanoseconds),
                        seconds);
    else if (packed > UINT32_MAX)
        at = store_be64(put_extension_header(at, 8, TIME_EXTENSION), packed);
    else
        at = store_be32(put_extension_header(at, 4, TIME_EXTENSION), packed);
    buffer_commit(out, at);
}

static inline void close_with(struct buffer *out, size_t place, const char *header, const char *end)
{
    if (end - header == 1)
        out->data[place] = *header;
    else
        buffer_replace_byte(out, place, (struct slice){header, end - header});
}

static void close_counted(struct buffer *out, size_t place, size_t count, int fixed, int family)
{
    char header[HEADER_BYTES_MAX] = {(char)(fixed | count)};
    int wide = count > UINT16_MAX;
    close_with(out, place, header,
               count < 16 ? header + 1 : put_coded(header, family + wide, count, 1 + wide));
}

void msgpack_close_array(struct buffer *out, size_t place, size_t count)
{
    close_counted(out, place, count, FIXARRAY, ARRAY16);
}

void msgpack_close_map(struct buffer *out, size_t place, size_t count)
{
    close_counted(out, place, count, FIXMAP, MAP16);
}

void msgpack_close_string(struct buffer *out, size_t place)
{
    char header[HEADER_BYTES_MAX];
    close_with(out, place, header, put_string_header(header, out->size - place - 1));
}

void msgpack_close_extension(struct buffer *out, size_t place, int8_t type)
{
    char header[HEADER_BYTES_MAX + 1];
    close_with(out, place, header, put_extension_header(header, out->size - place - 1, type));
}

static inline const char *take_bytes(struct slice *rest, size_t size, struct slice *bytes)
{
    if (rest->size < size)
        return CUT_SHORT;
    *bytes = (struct slice){rest->data, size};
    *rest = (struct slice){rest->data + size, rest->size - size};
    return NULL;
}

static const char *take_extension(struct slice *rest, size_t size, struct msgpack_item *item)
{
    if (take_bytes(rest, size + 1, &item->bytes))
        return CUT_SHORT;
    const char *data = item->bytes.data + 1;
    item->integer = (int8_t)data[-1]; // NOLINT(bugprone-signed-char-misuse): types are signed
    item->bytes = (struct slice){data, size};
    if (item->integer != TIME_EXTENSION)
        return NULL;
    if (size != 4 && size != 8 && size != 12)
        return "a malformed timestamp";
    uint64_t packed = size == 8 ? load_be64(data) : load_be32(data);
    item->kind = MSGPACK_TIME;
    item->nanoseconds = size == 12 ? packed : packed >> TIME_SECONDS_BITS;
    item->large = size == 12 ? load_be64(data + 4) : packed % (UINT64_C(1) << TIME_SECONDS_BITS);
    return item->nanoseconds < 1000000000 ? NULL : "a malformed timestamp";
}

/* The codes from NIL on: what each stands for, and the size of the number after it. */
static const struct {
    uint8_t kind;
    uint8_t size;
} codes[NEGATIVE_FIXINT - NIL] = {
    {MSGPACK_NIL, 0},       {MSGPACK_NIL, 0},       {MSGPACK_BOOLEAN, 0},   {MSGPACK_BOOLEAN, 0},
    {MSGPACK_BINARY, 1},    {MSGPACK_BINARY, 2},    {MSGPACK_BINARY, 4},    {MSGPACK_EXTENSION, 1},
    {MSGPACK_EXTENSION, 2}, {MSGPACK_EXTENSION, 4}, {MSGPACK_FLOAT, 4},     {MSGPACK_DOUBLE, 8},
    {MSGPACK_UNSIGNED, 1},  {MSGPACK_UNSIGNED, 2},  {MSGPACK_UNSIGNED, 4},  {MSGPACK_UNSIGNED, 8},
    {MSGPACK_SIGNED, 1},    {MSGPACK_SIGNED, 2},    {MSGPACK_SIGNED, 4},    {MSGPACK_SIGNED, 8},
    {MSGPACK_EXTENSION, 0}, {MSGPACK_EXTENSION, 0}, {MSGPACK_EXTENSION, 0}, {MSGPACK_EXTENSION, 0},
    {MSGPACK_EXTENSION, 0}, {MSGPACK_STRING, 1},    {MSGPACK_STRING, 2},    {MSGPACK_STRING, 4},
    {MSGPACK_ARRAY, 2},     {MSGPACK_ARRAY, 4},     {MSGPACK_MAP, 2},       {MSGPACK_MAP, 4},
};

static const char *take_coded(struct slice *rest, int code, struct msgpack_item *item)
{
    struct slice bytes;
    if (take_bytes(rest, codes[code - NIL].size, &bytes))
        return CUT_SHORT;
    uint64_t number = bytes.size == 8   ? load_be64(bytes.data)
                      : bytes.size == 4 ? load_be32(bytes.data)
                      : bytes.size == 2 ? load_be16(bytes.data)
                      : bytes.size == 1 ? (uint8_t)*bytes.data
                                        : 0;
    item->kind = codes[code - NIL].kind;
    item->large = number; /* which is also a count, and a double's bits */
    switch (item->kind) {
    case MSGPACK_NIL:
        return code == NIL ? NULL : "the unused code 0xc1";
    case MSGPACK_BOOLEAN:
        item->integer = code - BOOLEAN;
        return NULL;
    case MSGPACK_SIGNED:
        if (bytes.size && bytes.size < 8 && *bytes.data & 0x80)
            item->large |= UINT64_MAX << 8 * bytes.size;
        return NULL;
    case MSGPACK_UNSIGNED:
        item->kind = number > INT64_MAX ? MSGPACK_UNSIGNED : MSGPACK_SIGNED;
        return NULL;
    case MSGPACK_FLOAT:
        item->real = float_of_bits(number);
        return NULL;
    case MSGPACK_STRING:
    case MSGPACK_BINARY:
        return take_bytes(rest, number, &item->bytes);
    case MSGPACK_EXTENSION:
        return take_extension(rest, code >= FIXEXT1 ? 1U << (code - FIXEXT1) : number, item);
    default:
        return NULL;
    }
}

const char *msgpack_take(struct slice *rest, struct msgpack_item *item)
{
    if (rest->size == 0)
        return CUT_SHORT;
    int code = (uint8_t)*rest->data;
    *rest = (struct slice){rest->data + 1, rest->size - 1};
    if (code >= FIXSTR && code < NIL) {
        item->kind = MSGPACK_STRING;
        return take_bytes(rest, code - FIXSTR, &item->bytes);
    }
    if (code < FIXMAP || code >= NEGATIVE_FIXINT) {
        item->kind = MSGPACK_SIGNED;
        item->integer = code < FIXMAP ? code : code - 256;
        return NULL;
    }
    if (code >= NIL)
        return take_coded(rest, code, item);
    item->kind = code < FIXARRAY ? MSGPACK_MAP : MSGPACK_ARRAY;
    item->count = code % 16;
    return NULL;
}
