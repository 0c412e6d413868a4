/* Lines for a person, on stderr. Foreign text in them cannot forge a line or drive a terminal. */
#pragma once

#include "protocol/base/base.h"

void log_line(const char *format, ...) PRINTF(1, 2);
/* Logs, and exits with status 1. */
_Noreturn void log_fatal(const char *format, ...) PRINTF(1, 2);
/* From now on lines start with the time. For processes that outlive a command. */
void log_with_time(void);
