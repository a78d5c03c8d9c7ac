/* The sink for kafka:// URLs. */
#pragma once

#include "engine/sink.h"

extern const struct sink_type kafka_sink;
