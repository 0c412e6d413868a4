/*
 * An approval that a person saved, as auditd holds it in SPACE_GRANT. Its rule is an allow rule, a
 * list of those, or an answer from the boundary, which lists targets under what it allows of them:
 *
 *     {"host": ["example.org:443"], "server": "docs"}     {"read": ["/a"], "write": ["/b"]}
 *
 * Without "server", such an answer is for commands.
 */
#pragma once

#include "protocol/ipc/store.h"
#include "protocol/json/json.h"

#define SAVED_READ "read"
#define SAVED_WRITE "write"

typedef struct SavedAnswer {
    char *id, *approver, *text;
    JsonDoc rule;
} SavedAnswer;

/* Returns its rule. NULL if it is malformed, of another version, or does not hold in `scope`, which
 * is session_open's. */
const Json *saved_answer_read(SavedAnswer *saved, const StoreEntry *entry, const char *scope);
void saved_answer_clear(SavedAnswer *saved);
DEFINE_SCOPED(SavedAnswer, saved_answer_clear)

/* Adds the targets that a rule lists under `key` for this server, or with "" for commands. */
void saved_answer_targets(const Json *rule, const char *key, const char *server, Strings *targets);
/* Whether it may list folders, in whichever scope. */
bool saved_answer_names_folders(const StoreEntry *entry);
