/* Reading on through the log for one collector, a short batch of messages at a time. */
#pragma once

#include "auditd/daemon/forward/cursor.h"
#include "auditd/search/damage.h"

typedef struct Batcher {
    const LogSigner *log_signer;
    const Head *head; /* as committed, while a batch is made */
    bool spans;       /* with OTLP: each call also goes as a span */
    bool otlp;
    size_t message_bytes;
    Position at; /* of what has been put into batches */
    /* The record after `at`, if it is too long for one message and goes in parts. */
    Buf long_line, part_head;
    size_t part_at;
    int64_t part_time;
} Batcher;

/* Also frees what it holds. */
void batcher_rewind(Batcher *batcher, Position to);
/* The last record that is in a batch, if only in part. */
int64_t batcher_reach(const Batcher *batcher);
/* Adds a line for each record after `at` and each kept checkpoint among them, until the batch is
 * full or has `last`. Retention must not have passed its reach. It passes the records that cannot
 * be read, and notes them in `damage`. */
bool batcher_add_records(Batcher *batcher, Database *audit_log, int64_t last, Damage *damage,
                         Buf *batch, Error *error);
/* If `at` is where retention has cut the log, adds a checkpoint from which a collector can prove
 * what follows. */
bool batcher_add_cut(Batcher *batcher, Buf *batch, Error *error);
/* Adds the latest checkpoint. `at` must be the end of the log. */
bool batcher_add_latest(Batcher *batcher, Database *audit_log, Buf *batch, Error *error);
