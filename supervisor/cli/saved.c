#include "supervisor/cli/saved.h"

#include "protocol/base/clock.h"
#include "supervisor/cli/connection.h"

#include <errno.h>
#include <unistd.h>

#define STORE_WAIT_MS 15000

typedef struct StoreOutcome {
    SavedEntries *entries;
    Error *error;
    StoreWait *wait;
    bool ok;
} StoreOutcome;

typedef struct StoreOpening {
    const char *user;
    bool may_accept;
    int fd;
} StoreOpening;

static bool open_store(Link *link, void *context, Error *error) {
    StoreOpening *opening = context;
    link_send(link, store_open, .user = opening->user);
    Message *opened = answer_expect(link, MESSAGE_store_opened, error);
    if (!opened)
        return false;
    close_fd(&opening->fd);
    opening->may_accept = opened->store_opened.may_accept;
    opening->fd = steal_fd(&opened->store_opened.link);
    return answer_expect(link, MESSAGE_done, error);
}

bool saved_open(Saved *saved, const Options *options, const char *user, Error *error) {
    StoreOpening opening = {user, .fd = -1};
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, error);
    if (!state_dir)
        return false;
    if (access(state_dir, F_OK) < 0 && errno == ENOENT)
        return true;
    saved->supervisor = connect_starting(options, false, open_store, &opening, error);
    saved->may_accept = opening.may_accept;
    AUTO_CLOSE int fd = opening.fd;
    if (!saved->supervisor)
        return false;
    saved->store = store_new(ROLE_CLI);
    store_attach(saved->store, steal_fd(&fd));
    return true;
}

void saved_close(Saved *saved) {
    if (saved->store)
        store_free(saved->store);
    link_free(saved->supervisor);
}

void entries_clear(SavedEntries *entries) {
    VEC_EACH (entry, entries) {
        free(entry->workspace);
        free(entry->key);
        buf_clear(&entry->text);
        json_doc_clear(&entry->doc);
    }
    vec_clear(entries);
}

const SavedEntry *entries_find(const SavedEntries *entries, const char *workspace,
                               const char *key) {
    VEC_EACH (entry, entries)
        if (streq(entry->key, key) && (!workspace || streq(entry->workspace, workspace)))
            return entry;
    return NULL;
}

static void on_finished(void *context, const char *problem) {
    StoreOutcome *outcome = context;
    outcome->wait = NULL;
    outcome->ok = !problem || error_set(outcome->error, "cannot use the saved state: %s", problem);
    event_base_loopbreak(loop());
}

static void on_entries(void *context, const StoreEntry *found, size_t count, const char *problem) {
    const StoreOutcome *outcome = context;
    for (size_t i = 0; i < count; i++) {
        SavedEntry *entry =
            vec_push(outcome->entries, (SavedEntry){.workspace = xstrdup(found[i].workspace),
                                                    .key = xstrdup(found[i].key)});
        buf_put(&entry->text, found[i].value);
        entry->value =
            json_parse_deep(&entry->doc, buf_str(&entry->text), JSON_MAX_DEPTH + 2, IGNORE_ERROR);
    }
    on_finished(context, problem);
}

static void on_late(void *context) {
    StoreOutcome *outcome = context;
    store_cancel(&outcome->wait);
    on_finished(outcome, "auditd does not answer; try again");
}

static bool await(StoreOutcome *outcome) {
    Timer *deadline = timer_new(on_late, outcome);
    timer_start(deadline, STORE_WAIT_MS);
    event_base_dispatch(loop());
    timer_free(deadline);
    return outcome->ok;
}

bool saved_read(Saved *saved, Space space, SavedEntries *entries, Error *error) {
    StoreOutcome outcome = {entries, error};
    if (!saved->store)
        return true;
    outcome.wait = store_read(saved->store, space, "", true, on_entries, &outcome);
    return await(&outcome);
}

bool saved_commit(Saved *saved, const Message *report, Error *error) {
    StoreOutcome outcome = {.error = error};
    outcome.wait = store_sync(saved->store, on_finished, &outcome);
    if (!await(&outcome))
        return false;
    link_send_message(saved->supervisor, report);
    return answer_expect(saved->supervisor, MESSAGE_done, error) ||
           error_prefix(error, "the change was made, but is not in the audit log");
}
