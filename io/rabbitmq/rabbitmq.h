/* The sink for amqp:// and amqps:// URLs. */
#pragma once

#include "engine/sink.h"

extern const struct sink_type rabbitmq_sink;
