/* What runs, as the brokers report it. */
#pragma once

#include "protocol/json/json.h"
#include "supervisor/cli/options.h"

/* `member` is "jobs" or "runs". An array of those that fit --workspace and --run, each with its
 * `workspace`. It is empty where no supervisor runs. */
const Json *jobs_gather(const Options *options, const char *member, JsonDoc *doc, Error *error);
