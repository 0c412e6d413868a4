/*
 * Reading the rows of one stretch of the log that pass a query's tests of their columns.
 *
 * The log has no holes in seq, and each row carries a hash of its line. So a scan for a query that
 * has a Damage knows of each record that it cannot give, tries to salvage it, and reads on.
 */
#pragma once

#include "auditd/db/database.h"
#include "auditd/search/query.h"

typedef enum ScanWay {
    SCAN_TABLE,
    SCAN_CALL, /* by the index of calls, which only format 1 has */
} ScanWay;

typedef struct Found {
    int64_t seq; /* 0 at the end */
    Str line;    /* as stored; it lasts until the next call */
    int64_t time, mark;
    int64_t duration; /* in microseconds; negative if it has none */
} Found;

/* Set all before `rows`, and zero the rest. */
typedef struct Scan {
    Database *audit_log;
    const Query *query;
    ScanWay way;
    bool back;         /* from the newest */
    int64_t low, high; /* what is left */
    Rows rows;
    bool open;
} Scan;

/* With a Damage, a scan of the table fails only if the store is busy or cannot be opened. A scan
 * of an index fails at damage too, after it has noted that. */
bool scan_next(Scan *scan, Found *found, Error *error);
/* Ends the open read. The scan goes on where it was. */
void scan_pause(Scan *scan);
/* The first and the last seq that the log should have. `damage` may be NULL. */
bool scan_extent(Database *audit_log, struct Damage *damage, int64_t *first, int64_t *last,
                 Error *error);
/* After a failure: if damage caused it and `damage` is not NULL, notes that and returns true. */
bool scan_tolerate(Database *audit_log, struct Damage *damage, const Error *error);
