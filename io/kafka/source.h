/* The source for kafka:// URLs. */
#pragma once

#include "engine/source.h"

extern const struct source_type kafka_source;
