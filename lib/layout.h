/* A layout's preset: the settings that fit another system's table and wire format. The user's own
 * are laid over them. Presets are the files in lib/layouts/, built into the program. */
#pragma once

#include "base/setting.h"

struct layout {
    struct setting *pipeline;    /* the preset's, then the defaults, then the pipeline's own */
    const struct setting *own;   /* only the pipeline's own */
    const struct setting *sinks; /* the preset's, by the name of a sink type; or null */
    struct setting *owner;
};

/* The defaults may be null. All that is made belongs to the owner, a list. */
bool layout_apply(struct layout *layout, const struct setting *defaults,
                  const struct setting *pipeline, struct setting *owner, struct error *error);

/* A map of the sink's settings over the preset's for its type. The sink is a map, or a URL. */
struct setting *layout_apply_to_sink(const struct layout *layout, const char *type,
                                     const struct setting *sink);

/* These copy the setting: over the map's of that name, or to the end of the list. */
void layout_set(struct setting *map, const char *name, const struct setting *setting);
void layout_append(struct setting *list, const struct setting *setting);
