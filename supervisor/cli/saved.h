/* The state that auditd keeps for this user, in every workspace: pins and grants. */
#pragma once

#include "protocol/ipc/link.h"
#include "protocol/ipc/store.h"
#include "protocol/json/json.h"
#include "supervisor/cli/options.h"

typedef struct Saved {
    Link *supervisor;
    Store *store; /* NULL if there is no state folder yet, and so nothing to read */
    bool may_accept;
} Saved;

/* Starts a supervisor if none runs. A NULL `user` is whoever runs the command. */
bool saved_open(Saved *saved, const Options *options, const char *user, Error *error);
void saved_close(Saved *saved);
DEFINE_SCOPED(Saved, saved_close)

typedef struct SavedEntry {
    char *workspace, *key;
    Buf text;
    JsonDoc doc;
    const Json *value; /* NULL if the text is not JSON */
} SavedEntry;

typedef VEC(SavedEntry) SavedEntries;
void entries_clear(SavedEntries *entries);
DEFINE_SCOPED(SavedEntries, entries_clear)
/* A NULL `workspace` is any. */
const SavedEntry *entries_find(const SavedEntries *entries, const char *workspace, const char *key);

bool saved_read(Saved *saved, Space space, SavedEntries *entries, Error *error);
/* Waits until all that store_write() queued is on disk. Then has the supervisor record `report`. */
bool saved_commit(Saved *saved, const Message *report, Error *error);
