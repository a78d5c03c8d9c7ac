#include "codecs/serializer.h"

#include "codecs/json_reader.h"
#include "codecs/serializer_forms.h"

static bool pass(struct slice input, struct buffer *room, struct slice *result, struct error *error)
{
    (void)room;
    (void)error;
    *result = input;
    return true;
}

static bool pass_json(struct slice input, struct buffer *room, struct slice *result,
                      struct error *error)
{
    return json_check(input, error) && pass(input, room, result, error);
}

const struct serializer serializers[SERIALIZER_COUNT] = {
    [SERIALIZER_RAW] = {.name = "raw", .encode = pass, .decode = pass},
    [SERIALIZER_JSON] = {.name = "json",
                         .content_type = "application/json",
                         .encode = pass_json,
                         .decode = pass_json},
    [SERIALIZER_MSGPACK] = {.name = "msgpack",
                            .content_type = "application/vnd.msgpack",
                            .encode = msgpack_of_json,
                            .decode = json_of_msgpack},
    [SERIALIZER_PROTOBUF] = {.name = "protobuf",
                             .content_type = "application/protobuf",
                             .encode = protobuf_of_json,
                             .decode = json_of_protobuf},
};
