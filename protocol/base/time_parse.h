/* Times as people type them, and as records hold them. Days are days in UTC. */
#pragma once

#include "protocol/base/text.h"

#define DAY_MS ((int64_t)86400 * 1000)

/* A date, with or without a time and a zone. A day stands for its start. */
bool time_parse_date(const char *text, int64_t *wall_ms);
/* That, an age (2h), today, yesterday, or a weekday: the last one before today. */
bool time_parse(const char *text, int64_t *wall_ms);
