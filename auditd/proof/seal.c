#include "auditd/proof/seal.h"

#include "protocol/runtime/clock.h"
#include "protocol/runtime/digest.h"

#include <stdio.h>

#define KEEP_EVERY_RECORDS 1024
#define KEEP_EVERY_MS 60000

void seal_supply_key(Seal *seal, const uint8_t secret[ED25519_KEY_BYTES]) {
    seal_clear(seal);
    seal->signer = signer_new(secret);
    seal->supplied = true;
}

void seal_clear(Seal *seal) {
    signer_free(steal(&seal->signer));
    head_clear(&seal->head);
}

static bool start_log(Seal *seal, Database *audit_log, Error *error) {
    Head *head = &seal->head;
    head->key = *signer_key(seal->signer);
    snprintf(head->latest.origin, sizeof(head->latest.origin), "postern/%s", uuid_new().text);
    KeyText key = key_format(&head->key);
    return database_change(audit_log, "INSERT INTO head VALUES (?, '', x'', 0, x'', 0, '')",
                           VALUES(SQL_TEXT(key.text)), error);
}

static bool load(Seal *seal, Database *audit_log, Error *error) {
    Head *head = &seal->head;
    int64_t last;
    if (!database_number(audit_log, "SELECT max(seq) FROM records", NULL, &last, error) ||
        !database_number(audit_log, "SELECT max(size) FROM checkpoints", NULL, &seal->kept_size,
                         error))
        return false;
    if (!head_load(head, audit_log, error))
        return error_prefix(error, SEAL_BROKEN);
    if (last != head->tree.size) {
        error_set(error, "the log ends at record %lld, but its latest checkpoint at %lld",
                  (long long)last, (long long)head->tree.size);
        return error_prefix(error, SEAL_BROKEN);
    }
    if (!seal->supplied) /* a person may have put the right key back */
        signer_free(steal(&seal->signer));
    if (!seal->signer && !(seal->signer = signer_load(!head->found, error)))
        return head->found && error_prefix(error, SEAL_WRONG_KEY);
    if (!head->found)
        return start_log(seal, audit_log, error);
    if (key_equal(&head->key, signer_key(seal->signer)))
        return true;
    error_set(error, "the log is signed by another key, %s", key_format(&head->key).text);
    return error_prefix(error, SEAL_WRONG_KEY);
}

bool seal_key_is_kept(const Seal *seal, Error *error) {
    if (seal->supplied || !seal->head.found)
        return true;
    Signer *stored = signer_load(false, error);
    bool kept = stored && key_equal(signer_key(stored), &seal->head.key);
    signer_free(stored);
    return kept || error_set(error, SEAL_WRONG_KEY " after a restart: " SIGNING_KEY_FILE
                                                   " was deleted or replaced");
}

bool seal_begin(Seal *seal, Database *audit_log, Error *error) {
    if (!seal->head.found) {
        seal->head.found = load(seal, audit_log, error);
        seal->kept_at = clock_ms();
    }
    return seal->head.found;
}

bool seal_sign(Seal *seal, Database *audit_log, bool keep, Error *error) {
    Head *head = &seal->head;
    int64_t size = head->tree.size;
    if (!head->found)
        return true;
    if (size > head->latest.size || head->note.len == 0) {
        buf_resize(&head->note, 0);
        checkpoint_sign(&head->note, seal->signer, head->latest.origin, &head->tree);
        head->latest.size = size;
        head->latest.root = tree_root(&head->tree);
        if (!database_change(
                audit_log, "UPDATE head SET note = ?, edge = ?",
                VALUES(SQL_STR(buf_str(&head->note)), SQL_BLOB(tree_edge(&head->tree))), error))
            return false;
    }
    bool due = keep || size - seal->kept_size >= KEEP_EVERY_RECORDS ||
               clock_ms() - seal->kept_at >= KEEP_EVERY_MS;
    if (!due || size <= seal->kept_size)
        return true;
    seal->kept_size = size;
    seal->kept_at = clock_ms();
    return database_change(
        audit_log, "INSERT INTO checkpoints VALUES (?, ?, ?)",
        VALUES(SQL_INT(size), SQL_INT(clock_wall_ms()), SQL_STR(buf_str(&head->note))), error);
}

/* Under an origin of its own, so that it cannot pass for a checkpoint, nor one of those for it. */
static void sign_cut(const Seal *seal, Buf *note) {
    AUTO_FREE char *origin = xprintf("%s/pruned", seal->head.latest.origin);
    buf_resize(note, 0);
    checkpoint_sign(note, seal->signer, origin, &seal->head.pruned);
}

bool seal_made_cut(const Seal *seal) {
    SCOPED(Buf) note = {0};
    sign_cut(seal, &note);
    return seal->head.pruned.size == 0 ||
           str_equal(buf_str(&note), buf_str(&seal->head.pruned_note));
}

bool seal_cut(Seal *seal, Database *audit_log, const Tree *pruned, int64_t until_ms, Error *error) {
    Head *head = &seal->head;
    head->pruned = *pruned;
    head->pruned_until = until_ms;
    sign_cut(seal, &head->pruned_note);
    return database_change(
        audit_log, "UPDATE head SET pruned = ?, pruned_edge = ?, pruned_until = ?, pruned_note = ?",
        VALUES(SQL_INT(pruned->size), SQL_BLOB(tree_edge(pruned)), SQL_INT(until_ms),
               SQL_STR(buf_str(&head->pruned_note))),
        error);
}
