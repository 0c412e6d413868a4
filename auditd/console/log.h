/* What is known of the log that log_open() has opened. */
#pragma once

#include "auditd/search/damage.h"

typedef struct LogSource {
    Damage damage;            /* for every Query, so that it reads on past a fault */
    char *restriction, *name; /* see `console_start` */
    bool is_copy;             /* of feeds: see auditd/query/feed/copy.h */
} LogSource;

extern LogSource log_source;
