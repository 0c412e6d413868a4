/* Times as people type them, and as records hold them. Days are days in UTC. */
#pragma once

#include "protocol/runtime/text.h"

#define DAY_MS ((int64_t)86400 * 1000)

/* An age (2h), a date with or without a time and a zone, today, yesterday, or a weekday: the last
 * one before today. A day stands for its start. */
bool moment_parse(const char *text, int64_t *wall_ms);
