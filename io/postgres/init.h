/* What `baton init` does for a pipeline: a list of transactions, each of which can be repeated. */
#pragma once

#include <stdio.h>

#include "engine/pipeline.h"

struct init_request {
    bool print;   /* the SQL, instead of running it; needs no server and no URL */
    bool index;   /* create the indexes that are missing, instead of naming them */
    bool recover; /* start a pipeline over whose slot has lost events */
};

/* Blocks. The SQL, or else a report, goes to `out`. Only the first of the pipelines that share an
 * outbox creates tables. */
bool postgres_init(const struct pipeline_config *pipeline, const struct init_request *request,
                   bool first, FILE *out, struct error *error);
