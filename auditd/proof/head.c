#include "auditd/proof/head.h"

bool head_load(Head *head, Database *audit_log, Error *error) {
    head_clear(head);
    if (!audit_log)
        return true;
    SCOPED(Rows)
    row = database_query(
        audit_log,
        "SELECT key, note, edge, pruned, pruned_edge, pruned_until, pruned_note FROM head", NULL,
        error);
    if (!rows_next(&row))
        return !row.failed;
    if (!key_parse(&head->key, rows_bytes(&row, 0)))
        return error_set(error, "the log's public key was changed");
    buf_put(&head->note, rows_bytes(&row, 1));
    if (!checkpoint_open(&head->latest, buf_str(&head->note), &head->key, error)) {
        Error cause = *error;
        return error_set(error, "the log's latest checkpoint %s", cause.text);
    }
    head->pruned_until = rows_int(&row, 5);
    buf_put(&head->pruned_note, rows_bytes(&row, 6));
    head->found = tree_restore(&head->tree, head->latest.size, rows_bytes(&row, 2)) &&
                  checkpoint_matches(&head->latest, &head->tree) &&
                  tree_restore(&head->pruned, rows_int(&row, 3), rows_bytes(&row, 4)) &&
                  head->pruned.size <= head->tree.size && !rows_next(&row) && !row.failed;
    return head->found || error_set(error, "the log's tree does not match its latest checkpoint");
}

void head_clear(Head *head) {
    buf_clear(&head->note);
    buf_clear(&head->pruned_note);
    *head = (Head){0};
}
