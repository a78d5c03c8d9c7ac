/* Reads the outbox by snapshot windows, and writes nothing for any event.
 *
 * A poll opens a window: the events that became visible since the last one. Pages then read it in
 * id order, each in a short transaction of its own. These are the functions of a source_type. */
#pragma once

#include "engine/source.h"

void *window_open(struct reader *reader);
void window_start(void *source, const struct claim *claim);
void window_resume(void *source);
void window_halt(void *source);
char *window_position(void *source);
void window_close(void *source);
