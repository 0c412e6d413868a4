#include "auditd/query/checker.h"

#include "auditd/db/record.h"
#include "protocol/ipc/health.h"

#include <stdio.h>

#define RECORD_START "{\"seq\":"
#define MAX_SEQ_DIGITS 16

static bool open_note(Checkpoint *checkpoint, const char *which, Str note, const PublicKey *key,
                      Error *error) {
    Error cause;
    return checkpoint_open(checkpoint, note, key, &cause) ||
           error_set(error, "%s %s", which, cause.text);
}

static void compare_with_kept(LogChecker *checker) {
    if (checker->verdict->kept_size == checker->tree.size)
        checker->kept_differs = !checkpoint_matches(&checker->kept, &checker->tree);
}

static bool take_kept(LogChecker *checker, Str note, Error *error) {
    Verdict *verdict = checker->verdict;
    const Checkpoint *kept = &checker->kept, *latest = &verdict->latest;
    if (!open_note(&checker->kept, "the given checkpoint", note, &verdict->key, error))
        return false;
    if (!streq(kept->origin, latest->origin))
        return error_set(error, "the given checkpoint is of the log %s, and this is %s",
                         kept->origin, latest->origin);
    verdict->kept_size = kept->size;
    compare_with_kept(checker);
    if (kept->size <= latest->size)
        return true;
    verdict->fault_from = latest->size + 1;
    return error_set(error,
                     "the log was rolled back: it ends at record %lld, and the given checkpoint "
                     "covers %lld",
                     (long long)latest->size, (long long)kept->size);
}

bool checker_begin(LogChecker *checker, const Trust *trust, const PublicKey *key,
                   const Tree *pruned, Str latest, Verdict *verdict, Error *error) {
    *verdict = (Verdict){.key = *key, .pruned = pruned->size, .kept_size = -1};
    *checker = (LogChecker){.verdict = verdict, .tree = *pruned, .proven = pruned->size};
    if (trust->has_key && !key_equal(key, &trust->key))
        return error_set(error, "the log is signed by %s, which is not the given key",
                         key_format(key).text);
    return open_note(&verdict->latest, "the latest checkpoint", latest, key, error) &&
           (trust->checkpoint.len == 0 || take_kept(checker, trust->checkpoint, error));
}

bool checker_blame(LogChecker *checker, int64_t seq, const char *what, Error *error) {
    checker->verdict->fault_from = seq;
    return error_set(error, "record %lld %s", (long long)seq, what);
}

static bool skip(Str *rest, const char *start) {
    size_t len = strlen(start);
    if (rest->len < len || memcmp(rest->data, start, len) != 0)
        return false;
    *rest = (Str){rest->data + len, rest->len - len};
    return true;
}

/* 0 if the line does not start as a record does. */
static int64_t take_seq(Str *rest) {
    int64_t seq = 0;
    if (!skip(rest, RECORD_START))
        return 0;
    for (int i = 0; i < MAX_SEQ_DIGITS && rest->len && *rest->data >= '0' && *rest->data <= '9';
         i++) {
        seq = seq * 10 + (*rest->data++ - '0');
        rest->len--;
    }
    return seq;
}

static void note_retention(LogChecker *checker, Str line) {
    SCOPED(JsonDoc) doc = {0};
    const Json *record = record_parse(&doc, line, IGNORE_ERROR);
    double last = json_double(json_get(record, "last"), -1);
    if (!json_string_is(json_get(record, "action"), "prune") || last < 0 ||
        last > (double)TREE_MAX_SIZE)
        return;
    AUTO_FREE char *until = json_cstring(json_get(record, "until"));
    checker->recorded_cut = (int64_t)last;
    snprintf(checker->recorded_until, sizeof(checker->recorded_until), "%s", until ? until : "");
}

static void copy_member(char *out, size_t size, const Json *record, const char *key) {
    AUTO_FREE char *text = record_text(record, key);
    snprintf(out, size, "%.*s", STR_FORMAT(str_head(str(text), size - 1)));
}

static void note_gap(Verdict *verdict, int64_t seq, Str line) {
    SCOPED(JsonDoc) doc = {0};
    const Json *record = record_parse(&doc, line, IGNORE_ERROR);
    Gap *gap = &verdict->gaps[verdict->gap_count++ % MAX_GAPS_LISTED];
    gap->seq = seq;
    copy_member(gap->timestamp, sizeof(gap->timestamp), record, "timestamp");
    copy_member(gap->reason, sizeof(gap->reason), record, "reason");
    copy_member(gap->message, sizeof(gap->message), record, "message");
}

static bool blame_place(LogChecker *checker, int64_t due, int64_t found, Error *error) {
    checker->verdict->fault_from = due;
    if (found == 0)
        return error_set(error, "something that is no record stands where record %lld is due",
                         (long long)due);
    return error_set(
        error, "record %lld stands where record %lld is due: %s", (long long)found, (long long)due,
        found > due ? "records were deleted or reordered" : "it was inserted, repeated or moved");
}

bool checker_add(LogChecker *checker, Str line, int64_t *mark, Error *error) {
    Str rest = line;
    int64_t due = checker->tree.size + 1, seq = take_seq(&rest);
    if (seq != due)
        return blame_place(checker, due, seq, error);
    if (seq > checker->verdict->latest.size)
        return checker_blame(checker, seq, "was inserted after the latest checkpoint", error);
    Hash leaf = leaf_hash(line);
    *mark = leaf_mark(&leaf);
    tree_add(&checker->tree, leaf);
    compare_with_kept(checker);
    if (skip(&rest, ",\"event\":\"" RETENTION_EVENT "\","))
        note_retention(checker, line);
    else if (skip(&rest, ",\"event\":\"" GAP_EVENT "\","))
        note_gap(checker->verdict, seq, line);
    return true;
}

static bool compare(LogChecker *checker, const Checkpoint *checkpoint, Error *error) {
    long long from = checker->proven + 1, size = checker->tree.size;
    bool after_cut = checker->proven > 0 && checker->proven == checker->verdict->pruned;
    if (checkpoint->size > size) {
        checker->verdict->fault_from = size + 1;
        return error_set(error, "the log was cut: records %lld to %lld are missing", size + 1,
                         (long long)checkpoint->size);
    }
    if (checkpoint->size < size || !streq(checkpoint->origin, checker->verdict->latest.origin))
        return error_set(error, "the checkpoint after record %lld does not belong there", size);
    if (checkpoint_matches(checkpoint, &checker->tree)) {
        checker->proven = size;
        return true;
    }
    checker->verdict->fault_from = from;
    return error_set(error, "records %lld to %lld%s are not those that were signed", from, size,
                     after_cut ? ", or the hashes of the pruned ones," : "");
}

bool checker_checkpoint(LogChecker *checker, Str note, Error *error) {
    Checkpoint checkpoint;
    AUTO_FREE char *which =
        xprintf("the checkpoint after record %lld", (long long)checker->tree.size);
    return open_note(&checkpoint, which, note, &checker->verdict->key, error) &&
           compare(checker, &checkpoint, error);
}

bool checker_end(LogChecker *checker, Error *error) {
    Verdict *verdict = checker->verdict;
    if (!compare(checker, &verdict->latest, error))
        return false;
    /* Anyone can work out the hashes for a cut. Only a signed record makes it retention. */
    if (checker->recorded_cut != verdict->pruned) {
        verdict->fault_from = MIN(checker->recorded_cut, verdict->pruned) + 1;
        return error_set(error,
                         "the log starts at record %lld, but retention left it at record %lld",
                         (long long)verdict->pruned + 1, (long long)checker->recorded_cut + 1);
    }
    return !checker->kept_differs ||
           error_set(error,
                     "the log was rolled back and written anew: its first %lld records are not "
                     "those of the given checkpoint",
                     (long long)checker->kept.size);
}
