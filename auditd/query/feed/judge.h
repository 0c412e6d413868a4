/* What a feed proves of each of its logs. */
#pragma once

#include "auditd/query/checker.h"
#include "auditd/query/feed/feed.h"

typedef enum LogState {
    LOG_RUNNING,
    LOG_SILENT,   /* three heartbeats are overdue */
    LOG_STOPPED,  /* its last record is a clean stop */
    LOG_REMOVED,  /* its last record is the removal of a collector */
    LOG_REPLACED, /* its state folder has begun another log */
    LOG_BUNDLED,  /* a bundle makes no promise of more */
} LogState;

/* What a log's records say of it, up to some record. */
typedef struct LogFacts {
    int64_t records, gaps;
    int64_t first_seen, last_seen; /* the times of the first record and of the last */
    int64_t heartbeat_ms;
    LogState state;
    bool start_was_pruned; /* retention has recorded the cut at which the feed begins */
    char policy_sha256[65], policy_version[128];
    Hash state_dir; /* zeroed if no heartbeat has named one */
} LogFacts;

typedef struct LogVerdict {
    const FeedLog *log;
    char *problem;                /* the first, or NULL */
    int64_t fault_from, fault_to; /* as in a Verdict */
    bool is_forged;               /* the problem is worse than that something is missing */
    bool has_key;
    PublicKey key;         /* the latest */
    int64_t start, proven; /* checkpoints have proven the records after the one, up to the other */
    int64_t records;       /* proven or not */
    LogFacts facts;        /* from proven records alone, unless there is a problem */
    int64_t tail_from;     /* the first record after the last checkpoint, or 0 */
    int64_t tail_earliest, tail_latest; /* the times from there on */
    CiSource *ci;
} LogVerdict;

typedef struct FeedVerdict {
    VEC(LogVerdict) logs; /* by host, and then by age */
    int64_t unnamed;      /* records that name no log, and that no log has */
    int64_t first_unnamed_line;
    VEC(PublicKey) unheard; /* trusted keys that have signed nothing here */
} FeedVerdict;

typedef struct Judging {
    const Trust *trust;
    bool partial; /* a log may begin anywhere */
    int64_t now;
    int64_t max_silence_ms; /* 0 for none */
    /* If set, it gets each distinct record, log by log. `log` is NULL for those of none. */
    bool (*record)(void *context, const FeedLog *log, const FeedWalk *walk, Error *error);
    void *context;
} Judging;

/* Once, after feed_read(). It fails only if it cannot finish. */
bool feed_judge(Feed *feed, const Judging *judging, FeedVerdict *verdict, Error *error);
void feed_verdict_clear(FeedVerdict *verdict);
DEFINE_SCOPED(FeedVerdict, feed_verdict_clear)

/* fleet.c: what shows only beside the other logs and the clock. It sorts the logs. */
void fleet_judge(FeedVerdict *verdict, const Judging *judging);
/* Sets the problem, unless there is one. */
void verdict_blame(LogVerdict *verdict, int64_t seq, const char *format, ...) PRINTF(3, 4);
