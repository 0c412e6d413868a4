#include "auditd/query/checker.h"

#include "auditd/db/record.h"
#include "auditd/proof/succession.h"
#include "protocol/ipc/health.h"
#include "protocol/json/splice.h"

#include <stdio.h>

#define RECORD_START "{\"seq\":"
#define MAX_SEQ_DIGITS 16

bool trust_has_key(const Trust *trust, const PublicKey *key) {
    for (size_t i = 0; i < trust->key_count; i++)
        if (key_equal(key, &trust->keys[i]))
            return true;
    return false;
}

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
    checker->kept_is_signed =
        open_note(&checker->kept, "the given checkpoint", note, &verdict->key, error);
    /* An earlier key of this log may have signed it, before the last change of keys. */
    if (!checker->kept_is_signed &&
        (!checkpoint_read(&checker->kept, note) || !streq(kept->origin, latest->origin) ||
         kept->size >= latest->size))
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
    *checker = (LogChecker){.verdict = verdict,
                            .trust = trust,
                            .key_is_trusted = trust->key_count == 0 || trust_has_key(trust, key),
                            .kept_is_signed = true,
                            .tree = *pruned,
                            .proven = pruned->size};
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

void ci_source_read(CiSource *ci, const Json *record) {
    copy_member(ci->repository, sizeof(ci->repository), record, "repository");
    copy_member(ci->commit, sizeof(ci->commit), record, "commit");
    copy_member(ci->job, sizeof(ci->job), record, "job");
}

static bool ci_source_is_empty(const CiSource *ci) {
    return !ci->repository[0] && !ci->commit[0] && !ci->job[0];
}

void ci_source_add(Buf *out, const CiSource *ci) {
    if (ci_source_is_empty(ci))
        return;
    json_open(out, "ci", '{');
    json_add_text(out, "repository", ci->repository);
    json_add_text(out, "commit", ci->commit);
    json_add_text(out, "job", ci->job);
    buf_putc(out, '}');
}

void ci_source_put(Buf *out, const char *indent, const CiSource *ci) {
    if (ci_source_is_empty(ci))
        return;
    AUTO_FREE char *line =
        xprintf("%sCI: repository %s, commit %s, job %s", indent,
                ci->repository[0] ? ci->repository : "unknown",
                ci->commit[0] ? ci->commit : "unknown", ci->job[0] ? ci->job : "unknown");
    buf_put_visible(out, str(line));
    buf_putc(out, '\n');
}

static void note_ci(Verdict *verdict, Str line) {
    SCOPED(JsonDoc) doc = {0};
    ci_source_read(&verdict->ci, record_parse(&doc, line, IGNORE_ERROR));
}

/* The tree ends just before the record. */
static bool take_rotation(LogChecker *checker, int64_t seq, Str line, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    Verdict *verdict = checker->verdict;
    Succession succession;
    Error cause;
    if (!succession_read(&succession, record_parse(&doc, line, IGNORE_ERROR),
                         verdict->latest.origin, seq, &cause))
        return checker_blame(checker, seq, cause.text, error);
    if (verdict->rotations++ > 0 && !key_equal(&succession.previous, &checker->last_key))
        return checker_blame(checker, seq, "replaces a key that was not the log's", error);
    if (!checkpoint_matches(&succession.before, &checker->tree)) {
        verdict->fault_from = checker->proven + 1;
        verdict->fault_to = seq - 1;
        return error_set(error, "the records before %lld are not those that the old key signed",
                         (long long)seq);
    }
    checker->last_key = succession.key;
    checker->key_is_trusted |= trust_has_key(checker->trust, &succession.previous);
    checker->kept_is_signed =
        checker->kept_is_signed || checkpoint_open(&(Checkpoint){0}, checker->trust->checkpoint,
                                                   &succession.previous, IGNORE_ERROR);
    return true;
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
    if (skip(&rest, ",\"event\":\"" KEY_EVENT "\",") && !take_rotation(checker, seq, line, error))
        return false;
    Hash leaf = leaf_hash(line);
    *mark = leaf_mark(&leaf);
    tree_add(&checker->tree, leaf);
    compare_with_kept(checker);
    if (skip(&rest, ",\"event\":\"" RETENTION_EVENT "\","))
        note_retention(checker, line);
    else if (skip(&rest, ",\"event\":\"" GAP_EVENT "\","))
        note_gap(checker->verdict, seq, line);
    else if (skip(&rest, ",\"event\":\"" CI_EVENT "\","))
        note_ci(checker->verdict, line);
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
    checker->verdict->fault_to = size;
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
    if (verdict->rotations > 0 && !key_equal(&checker->last_key, &verdict->key))
        return error_set(error, "the log is signed by %s, for which its last key did not vouch",
                         key_format(&verdict->key).text);
    if (!checker->key_is_trusted)
        return error_set(error, "the log is signed by %s, which is not the given key",
                         key_format(&verdict->key).text);
    if (!checker->kept_is_signed)
        return open_note(&checker->kept, "the given checkpoint", checker->trust->checkpoint,
                         &verdict->key, error);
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
