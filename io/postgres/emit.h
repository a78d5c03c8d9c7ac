/* Writing to an outbox from a library caller's transaction. The main functions are public: see
 * "Writing" in baton.h. */
#pragma once

#include <libpq-fe.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/log.h"
#include "base/public.h"

/* Appends a tracked entity's key. Returns false if the pattern has an unknown placeholder. */
bool emit_render_key(struct buffer *out, const char *key, struct slice type, struct slice id);
bool emit_check_tracking(const struct baton_tracking *tracking, enum baton_change change,
                         struct error *error);
/* Returns the result if it is a success. Otherwise it frees that, and returns null. */
PGresult *emit_check_result(PGconn *connection, PGresult *result, struct error *error);
