/* The functions behind the table of serializers. */
#pragma once

#include "codecs/serializer.h"

serializer_function msgpack_of_json, json_of_msgpack;
serializer_function protobuf_of_json, json_of_protobuf;
