#pragma once

#include "cli/command.h"

/* Runs the pipelines until they have drained, failed, or been stopped by a signal. */
enum exit_code supervise(struct config *config, bool drain);
