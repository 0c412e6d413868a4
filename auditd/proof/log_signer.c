#include "auditd/proof/log_signer.h"

#include "protocol/base/clock.h"
#include "protocol/base/digest.h"

#include <stdio.h>

#define KEEP_EVERY_RECORDS 1024
#define KEEP_EVERY_MS 60000
#define MAX_SIGNED_ANEW 1024
#define BROKEN "the audit log is not as it was signed"
#define WRONG_KEY "the audit log cannot be signed"

void log_signer_supply_key(LogSigner *log_signer, const uint8_t secret[ED25519_KEY_BYTES]) {
    log_signer_clear(log_signer);
    log_signer->signer = signer_new(secret);
    log_signer->supplied = true;
}

void log_signer_clear(LogSigner *log_signer) {
    signer_free(steal(&log_signer->signer));
    head_clear(&log_signer->head);
}

static bool start_log(LogSigner *log_signer, Database *audit_log, Error *error) {
    Head *head = &log_signer->head;
    head->key = *signer_key(log_signer->signer);
    snprintf(head->latest.origin, sizeof(head->latest.origin), "postern/%s", uuid_new().text);
    KeyText key = key_format(&head->key);
    return database_change(audit_log, "INSERT INTO head VALUES (?, '', x'', 0, x'', 0, '')",
                           VALUES(SQL_TEXT(key.text)), error);
}

/* A failure that has a code already, such as a full disk, keeps it. */
static bool refuse_log(Error *error, ErrorCode code) {
    if (error->code == ERROR_OTHER)
        error->code = code;
    return error_prefix(error, "%s", code == ERROR_WRONG_KEY ? WRONG_KEY : BROKEN);
}

/* A crash in a rotation may have left the log's key under its interim name. */
static Signer *load_stored(const Head *head, Error *error) {
    Signer *next = head->found ? signer_load(NEXT_KEY_FILE, IGNORE_ERROR) : NULL;
    if (next && key_equal(signer_key(next), &head->key))
        return next;
    signer_free(next);
    Signer *stored = signer_load(SIGNING_KEY_FILE, error);
    if (stored || error->code != ERROR_ABSENT)
        return stored;
    error->code = ERROR_OTHER;
    return head->found ? NULL : signer_make(SIGNING_KEY_FILE, error);
}

static bool load(LogSigner *log_signer, Database *audit_log, Error *error) {
    Head *head = &log_signer->head;
    int64_t last;
    if (!database_number(audit_log, "SELECT max(seq) FROM records", NULL, &last, error) ||
        !database_number(audit_log, "SELECT max(size) FROM checkpoints", NULL,
                         &log_signer->kept_size, error))
        return false;
    if (!head_load(head, audit_log, error))
        return refuse_log(error, ERROR_DAMAGED);
    if (last != head->tree.size) {
        error_set(error, "the log ends at record %lld, but its latest checkpoint at %lld",
                  (long long)last, (long long)head->tree.size);
        return refuse_log(error, ERROR_DAMAGED);
    }
    if (!log_signer->supplied) /* a person may have put the right key back */
        signer_free(steal(&log_signer->signer));
    if (!log_signer->signer && !(log_signer->signer = load_stored(head, error)))
        return head->found && refuse_log(error, ERROR_WRONG_KEY);
    if (!head->found)
        return start_log(log_signer, audit_log, error);
    if (key_equal(&head->key, signer_key(log_signer->signer)))
        return true;
    error_set(error, "the log is signed by another key, %s", key_format(&head->key).text);
    return refuse_log(error, ERROR_WRONG_KEY);
}

bool log_signer_key_is_kept(const LogSigner *log_signer, Error *error) {
    if (log_signer->supplied || !log_signer->head.found)
        return true;
    Signer *stored = load_stored(&log_signer->head, error);
    bool kept = stored && key_equal(signer_key(stored), &log_signer->head.key);
    signer_free(stored);
    return kept || error_set_code(error, ERROR_WRONG_KEY,
                                  WRONG_KEY " after a restart: " SIGNING_KEY_FILE
                                            " was deleted or replaced");
}

bool log_signer_begin(LogSigner *log_signer, Database *audit_log, Error *error) {
    if (!log_signer->head.found) {
        log_signer->head.found = load(log_signer, audit_log, error);
        log_signer->kept_at = clock_ms();
    }
    return log_signer->head.found;
}

bool log_signer_sign(LogSigner *log_signer, Database *audit_log, bool keep, Error *error) {
    Head *head = &log_signer->head;
    int64_t size = head->tree.size;
    if (!head->found)
        return true;
    if (size > head->latest.size || head->note.len == 0) {
        buf_resize(&head->note, 0);
        head->latest.size = size;
        head->latest.root = tree_root(&head->tree);
        checkpoint_sign_given(&head->note, log_signer->signer, &head->latest);
        if (!database_change(
                audit_log, "UPDATE head SET note = ?, edge = ?",
                VALUES(SQL_STR(buf_str(&head->note)), SQL_BLOB(tree_edge(&head->tree))), error))
            return false;
    }
    bool due = keep || size - log_signer->kept_size >= KEEP_EVERY_RECORDS ||
               clock_ms() - log_signer->kept_at >= KEEP_EVERY_MS;
    if (!due || size <= log_signer->kept_size)
        return true;
    log_signer->kept_size = size;
    log_signer->kept_at = clock_ms();
    return database_change(
        audit_log, "INSERT INTO checkpoints VALUES (?, ?, ?)",
        VALUES(SQL_INT(size), SQL_INT(clock_wall_ms()), SQL_STR(buf_str(&head->note))), error);
}

/* Under an origin of its own, so that it cannot pass for a checkpoint, nor one of those for it. */
static void sign_cut(const LogSigner *log_signer, const Signer *signer, Buf *note) {
    AUTO_FREE char *origin = xprintf("%s/pruned", log_signer->head.latest.origin);
    buf_resize(note, 0);
    checkpoint_sign(note, signer, origin, &log_signer->head.pruned);
}

bool log_signer_made_cut(const LogSigner *log_signer) {
    SCOPED(Buf) note = {0};
    sign_cut(log_signer, log_signer->signer, &note);
    return log_signer->head.pruned.size == 0 ||
           str_equal(buf_str(&note), buf_str(&log_signer->head.pruned_note));
}

bool log_signer_cut(LogSigner *log_signer, Database *audit_log, const Tree *pruned,
                    int64_t until_ms, Error *error) {
    Head *head = &log_signer->head;
    head->pruned = *pruned;
    head->pruned_until = until_ms;
    sign_cut(log_signer, log_signer->signer, &head->pruned_note);
    return database_change(
        audit_log, "UPDATE head SET pruned = ?, pruned_edge = ?, pruned_until = ?, pruned_note = ?",
        VALUES(SQL_INT(pruned->size), SQL_BLOB(tree_edge(pruned)), SQL_INT(until_ms),
               SQL_STR(buf_str(&head->pruned_note))),
        error);
}

/* One that the old key did not sign is left as it is, for `verify` to find. */
static bool sign_kept_anew(const Head *head, Database *audit_log, const Signer *next,
                           Error *error) {
    SCOPED(Buf) note = {0};
    for (int64_t size = -1;;) {
        Checkpoint kept;
        SCOPED(Rows)
        row = database_query(
            audit_log, "SELECT size, note FROM checkpoints WHERE size > ? ORDER BY size LIMIT 1",
            VALUES(SQL_INT(size)), error);
        if (!rows_next(&row))
            return !row.failed;
        size = rows_int(&row, 0);
        if (!checkpoint_open(&kept, rows_bytes(&row, 1), &head->key, IGNORE_ERROR))
            continue;
        buf_resize(&note, 0);
        checkpoint_sign_given(&note, next, &kept);
        if (!database_change(audit_log, "UPDATE checkpoints SET note = ? WHERE size = ?",
                             VALUES(SQL_STR(buf_str(&note)), SQL_INT(size)), error))
            return false;
    }
}

bool log_signer_sign_anew(LogSigner *log_signer, Database *audit_log, const Signer *next,
                          Error *error) {
    Head *head = &log_signer->head;
    KeyText key = key_format(signer_key(next));
    if (head->pruned.size > 0 && log_signer_made_cut(log_signer))
        sign_cut(log_signer, next, &head->pruned_note);
    if (!database_change(audit_log,
                         "DELETE FROM checkpoints WHERE size IN (SELECT size FROM (SELECT size,"
                         " row_number() OVER (ORDER BY size) AS place FROM checkpoints)"
                         " WHERE place % (SELECT count(*) / ? + 1 FROM checkpoints) != 0)",
                         VALUES(SQL_INT(MAX_SIGNED_ANEW)), error) ||
        !sign_kept_anew(head, audit_log, next, error))
        return false;
    head->key = *signer_key(next);
    return database_change(audit_log, "UPDATE head SET key = ?, pruned_note = ?",
                           VALUES(SQL_TEXT(key.text), SQL_STR(buf_str(&head->pruned_note))), error);
}
