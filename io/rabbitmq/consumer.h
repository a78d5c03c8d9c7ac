/* The source for amqp:// and amqps:// URLs. */
#pragma once

#include "engine/source.h"

extern const struct source_type rabbitmq_source;
