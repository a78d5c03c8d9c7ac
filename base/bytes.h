/* Integers at any alignment: big-endian for PostgreSQL, AMQP and MessagePack, little-endian for
 * protobuf. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static inline uint16_t load_be16(const char *bytes)
{
    uint16_t value;
    memcpy(&value, bytes, sizeof value);
    return be16toh(value);
}

static inline uint32_t load_be32(const char *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return be32toh(value);
}

static inline uint64_t load_be64(const char *bytes)
{
    return (uint64_t)load_be32(bytes) << 32 | load_be32(bytes + 4);
}

static inline uint64_t load_le64(const char *bytes)
{
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return le64toh(value);
}

/* Each store returns the end of what it wrote. */
static inline char *store_be16(char *out, uint16_t value)
{
    value = htobe16(value);
    return mempcpy(out, &value, sizeof value);
}

static inline char *store_be32(char *out, uint32_t value)
{
    value = htobe32(value);
    return mempcpy(out, &value, sizeof value);
}

static inline char *store_be64(char *out, uint64_t value)
{
    return store_be32(store_be32(out, value >> 32), (uint32_t)value);
}

static inline char *store_le64(char *out, uint64_t value)
{
    value = htole64(value);
    return mempcpy(out, &value, sizeof value);
}
