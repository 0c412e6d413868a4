/*
 * A feed is what a collector has of any number of logs: records, parts of records and checkpoints,
 * in any order and with repeats. Bundles and plain exports are read as feeds too.
 *
 * It is read once, and an Entry for each message is sorted by log and seq (spool.h). A FeedWalk
 * then gives each log in turn, with parts joined, and judge.h says what that proves. So memory
 * depends on the number of logs, and not on that of records.
 *
 * Nothing in a feed is to be believed until a checkpoint has proven it.
 */
#pragma once

#include "auditd/proof/checkpoint.h"
#include "auditd/query/feed/spool.h"
#include "protocol/base/map.h"
#include "protocol/json/json.h"

#define MAX_FEED_LOGS 100000
#define MAX_LOG_KEYS 1024
#define MAX_DAMAGED_LISTED 100
#define MAX_ALTERED_LISTED 1000

typedef struct FeedLog {
    int64_t index;
    char *id, *host;
    int64_t host_seq;    /* of the record that gave `host` */
    VEC(PublicKey) keys; /* that its checkpoints name */
    bool in_bundle;      /* and not forwarded as well */
    bool is_forwarded;
    bool is_old;          /* it was sent before records named their log */
    bool reprinted;       /* a record is not spelt as auditd spells one */
    VEC(int64_t) altered; /* the first records that differ from their marks in a bundle */
} FeedLog;

typedef struct FeedFile {
    const char *path;
    int fd;
    int64_t lines_before; /* lines are numbered through all the files */
} FeedFile;

typedef struct DamagedLine {
    int64_t line;
    const char *why;
} DamagedLine;

typedef struct Feed {
    VEC(FeedFile) files;
    Spool *spool;
    VEC(FeedLog *) logs;
    Map by_id;
    Sorter *named;
    Sorter *unnamed; /* records that name no log; NULL if there is none */
    int64_t lines, damaged_count;
    VEC(DamagedLine) damaged; /* the first ones */
    VEC(int64_t) unfinished;  /* last lines that have no end */
} Feed;

/* Before confinement. "-" is the standard input. `paths` must outlive the feed. */
bool feed_open(Feed *feed, List paths, Error *error);
/* Without `keep_all`, only a record that says something of its log keeps its text. */
bool feed_read(Feed *feed, bool keep_all, Error *error);
void feed_clear(Feed *feed);
DEFINE_SCOPED(Feed, feed_clear)

/* The file that has this line, and the line's number in it. */
const char *feed_locate(const Feed *feed, int64_t line, int64_t *number);
/* "line N", with the file if there are several. */
char *feed_name_line(const Feed *feed, int64_t line);

/* A number that is a whole one up to TREE_MAX_SIZE, and else -1. */
int64_t feed_count(const Json *object, const char *key);
/* A record's time, or 0. */
int64_t feed_time(const Json *record);

/* A zeroed walk with its first two members set is ready. */
typedef struct FeedWalk {
    Spool *spool;
    Sorter *sorter;
    /* The current one. Its type is neither ENTRY_PART nor ENTRY_HASHED: a record is ENTRY_WHOLE. */
    Entry entry;
    Hash leaf; /* of a record */
    Str text;  /* empty for a record that has not kept it */
    bool torn; /* in place of a record: its parts contradict each other */
    Entry last_part;
    Buf bytes, joined;
} FeedWalk;

/* At the end, *more is false. */
bool walk_next(FeedWalk *walk, bool *more, Error *error);
void feed_walk_clear(FeedWalk *walk);
DEFINE_SCOPED(FeedWalk, feed_walk_clear)
