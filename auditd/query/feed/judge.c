#include "auditd/query/feed/judge.h"

#include "auditd/db/record.h"
#include "auditd/query/feed/keyring.h"
#include "protocol/ipc/health.h"

#include <stdio.h>

/* One log, as its entries go by in order. */
typedef struct LogTrial {
    const Feed *feed;
    const Judging *judging;
    LogVerdict *verdict;
    int64_t reach; /* the last seq that was met, or found missing */
    Tree tree;
    bool intact;  /* `tree` has every leaf up to `reach` */
    bool covered; /* a checkpoint has matched */
    bool keyless; /* one could not be opened for want of its key */
    Entry last;   /* the last record */
    Hash last_leaf;
    Buf last_checkpoint;
    LogFacts facts; /* with what is not proven yet */
    Keyring ring;
    JsonDoc doc;
} LogTrial;

static void trial_clear(LogTrial *trial) {
    buf_clear(&trial->last_checkpoint);
    vec_clear(&trial->ring.keys);
    json_doc_clear(&trial->doc);
}
DEFINE_SCOPED(LogTrial, trial_clear)

void verdict_blame(LogVerdict *verdict, int64_t seq, const char *format, ...) {
    Buf text = {0};
    va_list arguments;
    if (verdict->problem)
        return;
    va_start(arguments, format);
    buf_vprintf(&text, format, arguments);
    va_end(arguments);
    verdict->problem = buf_take(&text);
    verdict->fault_from = seq;
}

/* That goes before a gap, which may be an accident. */
static LogVerdict *forged(LogTrial *trial) {
    LogVerdict *verdict = trial->verdict;
    if (!verdict->is_forged)
        free(steal(&verdict->problem));
    verdict->is_forged = true;
    return verdict;
}

static void blame_gap(LogTrial *trial, long long first, long long last) {
    const char *advice = first > 1 ? ""
                         : trial->verdict->log->is_old
                             ? ". They were sent before records named their "
                               "log; rename the collector to have them sent again"
                             : ". If the feed begins later than the log, use --partial";
    if (first == last)
        verdict_blame(trial->verdict, first, "there is a gap: record %lld is missing%s", first,
                      advice);
    else
        verdict_blame(trial->verdict, first, "there is a gap: records %lld to %lld are missing%s",
                      first, last, advice);
}

static bool may_begin_late(const LogTrial *trial) {
    return trial->judging->partial && !trial->verdict->log->in_bundle;
}

static void skip_to(LogTrial *trial, int64_t seq) {
    if (seq <= trial->reach)
        return;
    if (!may_begin_late(trial) || trial->verdict->records > 0)
        blame_gap(trial, trial->reach + 1, seq);
    trial->reach = seq;
    trial->intact = false;
}

/* Anyone can work out an edge. The next checkpoint shows whether it is the log's. */
static void take_edge(LogTrial *trial, int64_t size, Str edge) {
    LogVerdict *verdict = trial->verdict;
    if (trial->reach == 0 && size > 0)
        trial->reach = size;
    else
        skip_to(trial, size);
    if (trial->intact && trial->tree.size == size)
        return;
    trial->intact = tree_restore(&trial->tree, size, edge);
    if (verdict->problem)
        return;
    verdict->start = verdict->proven = size;
    verdict->tail_from = 0;
    trial->facts = (LogFacts){.last_seen = trial->facts.last_seen};
}

static void copy_text(char *out, size_t size, const Json *record, const char *key) {
    AUTO_FREE char *text = record_text(record, key);
    snprintf(out, size, "%.*s", STR_FORMAT(str_head(str(text), size - 1)));
}

static void take_succession(LogTrial *trial, const Json *record, int64_t seq) {
    Succession succession;
    Error error;
    if (!succession_read(&succession, record, trial->verdict->log->id, seq, &error))
        verdict_blame(forged(trial), seq, "record %lld %s", (long long)seq, error.text);
    else if (trial->intact && !checkpoint_matches(&succession.before, &trial->tree))
        verdict_blame(forged(trial), trial->verdict->proven + 1,
                      "records before %lld were edited: they are not those that the old key signed",
                      (long long)seq);
    else if (!keyring_note_succession(&trial->ring, &succession, &error))
        verdict_blame(forged(trial), seq, "%s", error.text);
}

static void learn(LogTrial *trial, const Json *record, int64_t seq) {
    LogFacts *facts = &trial->facts;
    const Json *event = json_get(record, "event"), *action = json_get(record, "action");
    bool is_heartbeat = json_string_is(event, HEARTBEAT_EVENT);
    if (json_get(record, "policy_sha256") &&
        (is_heartbeat ||
         (json_string_is(event, "config") && json_string_is(json_get(record, "workspace"), "")))) {
        copy_text(facts->policy_sha256, sizeof(facts->policy_sha256), record, "policy_sha256");
        copy_text(facts->policy_version, sizeof(facts->policy_version), record, "policy_version");
    }
    if (is_heartbeat) {
        facts->heartbeat_ms = MAX(feed_count(record, "every_ms"), 0);
        facts->state_dir = hash_of(json_raw(json_get(record, "state_dir")));
    } else if (json_string_is(event, FORWARD_EVENT)) {
        facts->state = json_string_is(action, "stop")     ? LOG_STOPPED
                       : json_string_is(action, "remove") ? LOG_REMOVED
                                                          : LOG_RUNNING;
    } else if (json_string_is(event, RETENTION_EVENT) && json_string_is(action, "prune")) {
        facts->start_was_pruned |= feed_count(record, "last") == trial->verdict->start;
    } else if (json_string_is(event, GAP_EVENT)) {
        facts->gaps++;
    } else if (json_string_is(event, KEY_EVENT)) {
        take_succession(trial, record, seq);
    } else if (json_string_is(event, CI_EVENT) && !trial->verdict->ci) {
        ci_source_read(trial->verdict->ci = NEW(CiSource), record);
    }
}

static void blame_difference(LogTrial *trial, const Entry *entry) {
    AUTO_FREE char *first = feed_name_line(trial->feed, MIN(trial->last.line, entry->line));
    AUTO_FREE char *second = feed_name_line(trial->feed, MAX(trial->last.line, entry->line));
    verdict_blame(forged(trial), entry->seq,
                  entry->tag == trial->last.tag
                      ? "record %lld was edited: its copies on %s and %s differ"
                      : "the log forks at record %lld, so it was rolled back or rewritten: %s and "
                        "%s have different records for that place",
                  (long long)entry->seq, first, second);
}

/* Returns false for a repeat. */
static bool take_record(LogTrial *trial, const FeedWalk *walk) {
    LogVerdict *verdict = trial->verdict;
    const Entry *entry = &walk->entry;
    bool is_copy = entry->seq == trial->last.seq;
    if (walk->torn) {
        verdict_blame(forged(trial), entry->seq, "record %lld was edited: its parts disagree",
                      (long long)entry->seq);
        return false;
    }
    if (is_copy && str_equal(hash_str(&walk->leaf), hash_str(&trial->last_leaf)))
        return false;
    if (is_copy)
        blame_difference(trial, entry);
    trial->last = *entry;
    trial->last_leaf = walk->leaf;
    if (is_copy)
        return true;
    skip_to(trial, entry->seq - 1);
    const Json *record =
        walk->text.len ? record_parse(&trial->doc, walk->text, IGNORE_ERROR) : NULL;
    LogFacts *facts = &trial->facts;
    facts->last_seen = record ? feed_time(record) : entry->time;
    facts->first_seen = facts->records++ ? facts->first_seen : facts->last_seen;
    facts->state = LOG_RUNNING;
    learn(trial, record, entry->seq);
    if (!verdict->tail_from) {
        verdict->tail_from = entry->seq;
        verdict->tail_earliest = verdict->tail_latest = facts->last_seen;
    }
    verdict->tail_earliest = MIN(verdict->tail_earliest, facts->last_seen);
    verdict->tail_latest = MAX(verdict->tail_latest, facts->last_seen);
    verdict->records++;
    trial->reach = entry->seq;
    if (trial->intact)
        tree_add(&trial->tree, walk->leaf);
    return true;
}

static const PublicKey *find_signer(const PublicKey *keys, size_t count, Str note) {
    for (size_t i = 0; i < count; i++)
        if (checkpoint_open(&(Checkpoint){0}, note, &keys[i], IGNORE_ERROR))
            return &keys[i];
    return NULL;
}

static bool check_signature(LogTrial *trial, const Entry *entry, Str key_text, Str note) {
    const FeedLog *log = trial->verdict->log;
    const Trust *trust = trial->judging->trust;
    PublicKey named;
    Error error;
    const PublicKey *key = key_parse(&named, key_text)
                               ? find_signer(&named, 1, note)
                               : find_signer(log->keys.data, log->keys.count, note)
                                     ?: find_signer(trust->keys, trust->key_count, note);
    if (!key && log->keys.count == 0) {
        trial->keyless = true;
    } else if (!key) {
        AUTO_FREE char *line = feed_name_line(trial->feed, entry->line);
        verdict_blame(forged(trial), 0, "the checkpoint on %s was edited: its signature fails",
                      line);
    } else if (!keyring_note_signature(&trial->ring, key, entry->seq, &error)) {
        verdict_blame(forged(trial), 0, "%s", error.text);
    }
    return key;
}

static void take_checkpoint(LogTrial *trial, const FeedWalk *walk) {
    LogVerdict *verdict = trial->verdict;
    Str key = {walk->text.data, strcspn(walk->text.data, "\n")};
    Str note = {key.data + key.len + 1, walk->text.len - key.len - 1};
    Checkpoint checkpoint;
    if (str_equal(walk->text, buf_str(&trial->last_checkpoint)))
        return;
    buf_resize(&trial->last_checkpoint, 0);
    buf_put(&trial->last_checkpoint, walk->text);
    if (!checkpoint_read(&checkpoint, note) || !check_signature(trial, &walk->entry, key, note))
        return;
    skip_to(trial, checkpoint.size);
    if (!trial->intact)
        return;
    if (checkpoint_matches(&checkpoint, &trial->tree)) {
        trial->covered = true;
        verdict->proven = verdict->problem ? verdict->proven : checkpoint.size;
        verdict->facts = trial->facts;
        verdict->tail_from = 0;
    } else if (verdict->proven == checkpoint.size && checkpoint.size > verdict->start) {
        verdict_blame(
            forged(trial), 0,
            "the log forks, so it was rolled back or rewritten: two different logs of %lld "
            "records were signed",
            (long long)checkpoint.size);
    } else {
        long long first = MIN(verdict->proven + 1, checkpoint.size);
        if (!verdict->is_forged)
            verdict->fault_to = checkpoint.size;
        verdict_blame(
            forged(trial), first,
            "records %lld to %lld were edited, or the log forks there: they are not those "
            "that were signed%s",
            first, (long long)checkpoint.size,
            verdict->log->reprinted ? ". They were printed anew, as by jsonb or jq; keep "
                                      "each message as text"
                                    : "");
    }
}

static void end_trial(LogTrial *trial, bool *heard) {
    LogVerdict *verdict = trial->verdict;
    const Trust *trust = trial->judging->trust;
    Error error;
    verdict->has_key = trial->ring.keys.count > 0;
    verdict->key = trial->ring.current;
    VEC_EACH (each, &trial->ring.keys)
        for (size_t i = 0; i < trust->key_count; i++)
            heard[i] |= key_equal(&each->key, &trust->keys[i]);
    if (verdict->has_key && !keyring_check(&trial->ring, trust, &error))
        verdict_blame(verdict->problem ? verdict : forged(trial), 0, "%s", error.text);
    if (!trial->covered)
        verdict_blame(verdict, 0,
                      trial->keyless ? "its checkpoints do not name their key; give it with --key"
                                     : "no checkpoint proves its records");
    if (verdict->start > 0 && !may_begin_late(trial) && !verdict->facts.start_was_pruned)
        blame_gap(trial, 1, verdict->start);
    /* A stop and a removal are sent with their checkpoint, and a bundle ends in one. */
    if (verdict->tail_from && (trial->facts.state != LOG_RUNNING || verdict->log->in_bundle))
        verdict->tail_earliest = 0;
    if (verdict->problem)
        verdict->facts = trial->facts;
}

static bool judge_log(Feed *feed, LogTrial *trial, FeedWalk *walk, bool *more, Error *error) {
    const Judging *judging = trial->judging;
    const FeedLog *log = trial->verdict->log;
    while (*more && walk->entry.group == log->index) {
        const Entry *entry = &walk->entry;
        if (entry->type == ENTRY_EDGE) {
            take_edge(trial, entry->seq, walk->text);
        } else if (entry->type == ENTRY_CHECKPOINT) {
            take_checkpoint(trial, walk);
        } else if (take_record(trial, walk)) {
            Entry taken = {
                .seq = entry->seq, .tag = entry->tag, .type = ENTRY_TAKEN, .leaf = walk->leaf};
            if ((feed->unnamed && !sorter_add(feed->unnamed, &taken, error)) ||
                (judging->record && !judging->record(judging->context, log, walk, error)))
                return false;
        }
        if (!walk_next(walk, more, error))
            return false;
    }
    return true;
}

/* Those that a log has too were only sent before it was named. */
static bool count_unnamed(Feed *feed, const Judging *judging, FeedVerdict *verdict, Error *error) {
    SCOPED(FeedWalk) walk = {feed->spool, feed->unnamed};
    Hash last = {0};
    for (bool more; walk_next(&walk, &more, error);) {
        if (!more)
            return true;
        bool is_known =
            walk.entry.type == ENTRY_TAKEN || str_equal(hash_str(&last), hash_str(&walk.leaf));
        last = walk.leaf;
        if (is_known)
            continue;
        if (verdict->unnamed++ == 0 || walk.entry.line < verdict->first_unnamed_line)
            verdict->first_unnamed_line = walk.entry.line;
        if (judging->record && !walk.torn && !judging->record(judging->context, NULL, &walk, error))
            break;
    }
    return false;
}

bool feed_judge(Feed *feed, const Judging *judging, FeedVerdict *verdict, Error *error) {
    SCOPED(FeedWalk) walk = {feed->spool, feed->named};
    AUTO_FREE bool *heard = xalloc(judging->trust->key_count + 1);
    bool more;
    if (!walk_next(&walk, &more, error))
        return false;
    VEC_EACH (log, &feed->logs) {
        SCOPED(LogTrial)
        trial = {feed, judging, vec_push(&verdict->logs, (LogVerdict){*log}), .intact = true};
        if (!judge_log(feed, &trial, &walk, &more, error))
            return false;
        end_trial(&trial, heard);
    }
    for (size_t i = 0; i < judging->trust->key_count; i++)
        if (!heard[i])
            vec_push(&verdict->unheard, judging->trust->keys[i]);
    fleet_judge(verdict, judging);
    return !feed->unnamed || count_unnamed(feed, judging, verdict, error);
}

void feed_verdict_clear(FeedVerdict *verdict) {
    VEC_EACH (log, &verdict->logs) {
        free(log->problem);
        free(log->ci);
    }
    vec_clear(&verdict->logs);
    vec_clear(&verdict->unheard);
}
