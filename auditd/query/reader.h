/* How a person's command gets at the store, and prints what it finds there. */
#pragma once

#include "auditd/query/options.h"
#include "auditd/search/damage.h"

#define NOTHING_RECORDED "nothing has been recorded in %s"

typedef struct StoreReader {
    char *state_dir;
    Database *audit_log, *state; /* NULL where nothing was ever stored */
    Error state_problem;         /* why `state` is NULL, or "". The log is read all the same */
    Damage damage;
    uint64_t damage_told; /* its `changes`, when it was last described */
    bool behind;          /* recent records may be missing, and `warning` says why */
    Error warning;
    bool confined;     /* false while there is no log */
    int64_t last_seen; /* the last seq that reader_each() could have visited */
    Buf out;           /* for stdout */
    int64_t pruned;    /* when it last looked, if `has_read` */
    bool has_read;
    bool is_copy; /* see feed/copy.h */
    Error flaw;   /* of a copy: why the command is to fail after its answer, or "" */
} StoreReader;

/* Brings the store up to date, and confines this process. While there is no log, it may be called
 * again. */
bool reader_open(StoreReader *reader, const AuditOptions *options, Error *error);
void reader_close(StoreReader *reader);
DEFINE_SCOPED(StoreReader, reader_close)
/* Each fails with words for the person. */
bool reader_has_log(const StoreReader *reader, Error *error);
bool reader_is_current(const StoreReader *reader, Error *error);
/* Describes on stderr what damage was met, if there is news. False if any was. */
bool reader_report_damage(StoreReader *reader);

/* A line on stderr, and then `advice` as it is. */
void reader_remark(const char *text, const char *advice);
/* Writes `out` and empties it. */
bool reader_print(StoreReader *reader, Error *error);

/* Visits the query's lines, up to the last that was there at the start. What `visit` adds to `out`
 * is printed as it goes, while no read is open. */
typedef bool LineVisit(void *context, Str line, Error *error);
bool reader_each(StoreReader *reader, const Query *query, LineVisit *visit, void *context,
                 Error *error);
/* A copy of the query's first line, or NULL. It may be called from a visit. */
bool reader_first(StoreReader *reader, const Query *query, char **line, Error *error);

/* Sets `notice` to a sentence if the query reaches pruned records, and else to "". */
bool reader_pruned_notice(Database *audit_log, const Query *query, Error *notice, Error *error);
