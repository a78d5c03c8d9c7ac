#pragma once

#include "base/setting.h"

/* Reads a YAML file into a map of settings, which the caller frees. Returns null on failure. */
struct setting *yaml_read_settings(const char *path, struct error *error);
