/* What an operator can do with parked events. It works whether or not a relay runs, and blocks. */
#pragma once

#include "io/postgres/filter.h"

struct parked_request {
    struct event_filter filter;
    const char *pipeline; /* null for all of the table's */
};

enum parked_form {
    PARKED_SUMMARY, /* one line of text, without the payload */
    PARKED_SUMMARY_JSON,
    PARKED_WHOLE, /* several lines */
    PARKED_WHOLE_JSON,
};

/* A heading for PARKED_SUMMARY. */
#define PARKED_HEADING                                                                             \
    "PIPELINE             ID  TOPIC                 KEY                   PARKED (UTC)         "   \
    "REASON"

/* These return how many events they dealt with, or -1. */

/* Calls `show` for each event, oldest first, until that returns false. No text has control
 * characters other than the line feeds between its lines. */
int64_t parked_list(const struct source_config *config, const struct parked_request *request,
                    enum parked_form form, bool (*show)(const char *text, int64_t index),
                    struct error *error);
/* Makes their keys due at once. Order still holds, so earlier events of those keys go first. */
int64_t parked_retry(const struct source_config *config, const struct parked_request *request,
                     struct error *error);
/* Gives them up for good, which lets later events of their keys go on. */
int64_t parked_discard(const struct source_config *config, const struct parked_request *request,
                       struct error *error);
