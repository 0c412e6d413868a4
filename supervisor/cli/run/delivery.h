/* A CI job's log ends with the job, so what a guardrail's collector has not got by then never
 * comes. */
#pragma once

#include "supervisor/cli/options.h"

/* Before the job's supervisor stops. Fails unless, within a few seconds, each collector of the
 * guardrails has all that is recorded so far. */
bool delivery_await(const Options *options, Error *error);
