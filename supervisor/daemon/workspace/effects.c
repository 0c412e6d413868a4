#include "supervisor/daemon/workspace/effects.h"

#include "protocol/base/log.h"
#include "protocol/ipc/boundary.h"
#include "protocol/ipc/changes.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/control/client.h"

#define MAX_DENIAL_BYTES (2 * KIB)

typedef struct Doer {
    const char *run, *call_id;
    bool ambiguous;
} Doer;

static bool is_id(const char *text) {
    return !text[0] || run_id_valid(text);
}

static Buf open_fields(const Process *process, const char *action) {
    const Launch *launch = process->launch;
    Buf fields = audit_fields(action);
    json_add_text(&fields, "agent", launch->agent);
    json_add_text(&fields, "server", launch->server[0] ? launch->server : NULL);
    return fields;
}

/* Only a server serves others than whom the supervisor started it for. */
static void write_record(const Process *process, const char *event, Doer doer, Buf *fields) {
    const bool serves = process->launch->server[0];
    if (serves && doer.ambiguous)
        json_add_bool(fields, "ambiguous", true);
    launch_record_write_as(process->record, event, serves ? doer.run : NULL,
                           serves ? doer.call_id : NULL, fields);
}

static void put_redacted(const Redactor *redactor, Buf *out, const char *path) {
    SCOPED(Buf) clean = {0};
    redact_text(redactor, &clean, str(path));
    json_put_string(out, buf_str(&clean));
}

static void add_path(const Redactor *redactor, const char *key, const char *path, Buf *out,
                     Buf *targets) {
    if (!path[0])
        return;
    json_put_key(out, key);
    const size_t start = out->len;
    put_redacted(redactor, out, path);
    json_add_spliced(targets, (Str){out->data + start, out->len - start});
}

/* Deletions get a record of their own, so that `--effect` finds just those. False if it has none of
 * that kind. */
static bool add_changes(const Redactor *redactor, List changes, bool deletions, Buf *fields) {
    SCOPED(Buf) targets = {0};
    buf_putc(&targets, '[');
    json_open(fields, "changes", '[');
    for (List change = changes; change[0]; change += CHANGE_TEXTS) {
        if (streq(change[CHANGE_TEXT_OP], "delete") != deletions)
            continue;
        json_add_spliced(fields, str("{"));
        json_add_text(fields, "op", change[CHANGE_TEXT_OP]);
        add_path(redactor, "path", change[CHANGE_TEXT_PATH], fields, &targets);
        add_path(redactor, "from", change[CHANGE_TEXT_FROM], fields, &targets);
        json_add_text(fields, "before",
                      change[CHANGE_TEXT_BEFORE][0] ? change[CHANGE_TEXT_BEFORE] : NULL);
        json_add_text(fields, "after",
                      change[CHANGE_TEXT_AFTER][0] ? change[CHANGE_TEXT_AFTER] : NULL);
        buf_putc(fields, '}');
    }
    if (targets.len == 1)
        return false;
    buf_putc(fields, ']');
    json_open(fields, "side_effect", '{');
    json_add_text(fields, "type", deletions ? "file_delete" : "file_write");
    json_add_raw(fields, "target", buf_str(&targets));
    buf_puts(fields, "]}");
    return true;
}

static void record_changes(const Process *process, const Message_files_changed *batch,
                           bool deletions) {
    SCOPED(Buf) fields = open_fields(process, deletions ? "delete" : "write");
    if (add_changes(launch_record_redactor(process->record), batch->changes, deletions, &fields))
        write_record(process, "change", (Doer){batch->run, batch->call_id, batch->ambiguous},
                     &fields);
}

static void record_gap(const Process *process) {
    static const char message[] = "a sandbox's monitor was killed or did not answer, and its last "
                                  "records may be missing. `postern changes` has its changes";
    SCOPED(Buf) fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "reason", "process_lost");
    json_add_text(&fields, "message", message);
    json_add_text(&fields, "server", process->launch->server[0] ? process->launch->server : NULL);
    launch_record_write_as(process->record, GAP_EVENT, NULL, NULL, &fields);
    drain_note_loss(process->workspace->supervisor, message);
}

static void record_program(const Process *process, const Message_program_started *started) {
    const bool refused = started->refusal[0];
    SCOPED(Buf) fields = open_fields(process, refused ? "deny" : "start");
    launch_record_add_program(process->record, &fields, started->program, started->argv,
                              started->cwd);
    if (refused) {
        json_put_key(&fields, "reason");
        put_redacted(launch_record_redactor(process->record), &fields, started->refusal);
    }
    write_record(process, "exec", (Doer){started->run, started->call_id, started->ambiguous},
                 &fields);
}

/* A command's result has its monitor's note, but a server does not end with a call. */
static void tell_of_denial(const Process *process, const Message_program_started *started) {
    SCOPED(Buf) words = {0};
    AUTO_FREE char *plain =
        xprintf("Postern did not let the server %s start `%s`. %s", process->launch->server,
                path_name(started->program), started->refusal);
    redact_text_head(launch_record_redactor(process->record), &words, str(plain), MAX_DENIAL_BYTES);
    log_line("%s", words.data);
    if (!process->abandoned)
        link_send(workspace_link(process->workspace), boundary_refused, process->id,
                  BOUNDARY_PROGRAM, LIST(started->program), .reason = words.data);
}

bool effects_record(Process *process, const Message *message) {
    const Message_files_changed *batch = &message->files_changed;
    const Message_program_started *started = &message->program_started;
    if (message->type == MESSAGE_files_changed) {
        if (list_count(batch->changes) % CHANGE_TEXTS || !is_id(batch->run) ||
            !is_id(batch->call_id))
            return false;
        if (!list_count(batch->changes)) {
            record_gap(process);
            return true;
        }
        record_changes(process, batch, true);
        record_changes(process, batch, false);
    } else if (is_id(started->run) && is_id(started->call_id)) {
        record_program(process, started);
        if (process->launch->server[0] && started->refusal[0])
            tell_of_denial(process, started);
    } else {
        return false;
    }
    /* It must not go on with what cannot be recorded. */
    if (store_full(process->workspace->supervisor->store) && !process->stopping) {
        process->stopped_for = AUDIT_BACKLOG;
        process_signal(process);
    }
    return true;
}

static Strings hook_fingerprints;

void effects_note_hook(const Session *session) {
    VEC_EACH (fingerprint, &session->all_fingerprints)
        strings_add_once(&hook_fingerprints, *fingerprint);
}

bool effects_record_tool(Client *client, const Message_tool_changed *batch) {
    if (list_count(batch->changes) % CHANGE_TEXTS || !is_id(batch->run) || !is_id(batch->call_id) ||
        batch->workspace[0] != '/')
        return false;
    if (store_full(client->supervisor->store)) {
        client_done(client, false, AUDIT_BACKLOG);
        return true;
    }
    AUTO(Redactor) *redactor = redactor_new(NULL);
    redactor_add_fingerprints(redactor, strings_list(&hook_fingerprints));
    for (int deletions = 1; deletions >= 0; deletions--) {
        SCOPED(Buf) fields = audit_fields(deletions ? "delete" : "write");
        json_add_text(&fields, "agent", batch->agent);
        if (add_changes(redactor, batch->changes, deletions, &fields))
            audit_record(client->supervisor,
                         (Message_record){.event = "change",
                                          .user = client->user,
                                          .workspace = batch->workspace,
                                          .run = batch->run,
                                          .call_id = batch->call_id},
                         &fields);
    }
    client_done(client, true, "");
    return true;
}
