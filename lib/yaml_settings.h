#pragma once

#include "base/setting.h"
#include "base/slice.h"

/* Reads a YAML file into a map of settings, which the caller frees. Returns null on failure. */
struct setting *yaml_read_settings(const char *path, struct error *error);
/* Fills an empty map, whose origin names the text in errors. */
bool yaml_parse_settings(struct setting *root, struct slice text, struct error *error);
