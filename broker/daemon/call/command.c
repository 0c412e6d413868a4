/* run_command. The reviewer judges it and the supervisor starts it: the broker only asks. */
#include "broker/daemon/call/call.h"
#include "broker/daemon/call/capture.h"
#include "broker/daemon/core/pipe_reader.h"

#include <inttypes.h>

/* One argument of execve() can be no longer. */
#define MAX_COMMAND_BYTES (128 * KIB - 1)
#define MAX_CWD_BYTES 4095

typedef struct Output {
    Call *call;
    const char *name;
    PipeReader *reader;
    Capture capture;
} Output;

struct CommandCall {
    PendingIpc ipc; /* its id is the ticket, then the process */
    char *text, *cwd, *decided_by, *report;
    Digest fingerprint;
    bool started;
    Output out, err;
    Status stop_status;
    char *stop_words;
};

uint64_t command_ticket(const Call *call) {
    return call->command ? call->command->ipc.id : 0;
}

Digest command_fingerprint(const Call *call) {
    return call->command->fingerprint;
}

Str command_report(const Call *call) {
    return str(call->command->report);
}

void command_free(CommandCall *command) {
    if (!command)
        return;
    if (command->ipc.id)
        link_send(broker.supervisor, process_stop, .id = command->ipc.id);
    pending_ipc_close(&command->ipc);
    command->out.call = command->err.call = NULL;
    pipe_reader_free(command->out.reader);
    pipe_reader_free(command->err.reader);
    capture_clear(&command->out.capture);
    capture_clear(&command->err.capture);
    free(command->text);
    free(command->cwd);
    free(command->decided_by);
    free(command->report);
    free(command->stop_words);
    free(command);
}

static char *copy_unless_empty(const char *text) {
    return text[0] ? xstrdup(text) : NULL;
}

static void take_verdict(Call *call, const Message_command_verdict *verdict) {
    CommandCall *command = call->command;
    SCOPED(Buf) evidence = {0};
    json_add_list(&evidence, "evidence", verdict->evidence);
    command->fingerprint = DIGEST_OF(str(command->text), str(verdict->cwd), buf_str(&evidence));
    command->decided_by = xstrdup(verdict->decided_by);
    command->report = str_dup(verdict->report);
    call->pass.authz.decision = (Decision){
        .effect = verdict->effect <= EFFECT_ALLOW ? (Effect)verdict->effect : EFFECT_DENY,
        .decided_by = command->decided_by,
        .rule = xstrdup(verdict->rule),
        .reason = xstrdup(verdict->reason),
        .about_data = verdict->about_data,
        .deletion = verdict->deletion,
        .grant_id = copy_unless_empty(verdict->grant_id),
        .approver = copy_unless_empty(verdict->approver),
    };
    strings_add_all(&call->pass.authz.decision.targets, verdict->targets);
    authz_enter(&call->pass.authz, AUTHZ_DECIDED);
    call_advance(call);
}

static void on_output(void *context, Str bytes) {
    Output *output = context;
    Call *call = output->call;
    if (!call)
        return;
    capture_add(&output->capture, bytes, broker.config->limits.tool_output_bytes);
    if (call->command->stop_words)
        return;
    uint64_t total = call->command->out.capture.total + call->command->err.capture.total;
    AUTO_FREE char *params = xprintf(
        "{\"progress\":%" PRIu64 ",\"message\":\"%" PRIu64 " bytes of output\"}", total, total);
    SCOPED(JsonDoc) doc = {0};
    Error error;
    progress_take(call, json_parse(&doc, str(params), &error));
}

/* The sandbox's stdin closes with the message, so the command reads an end of file. */
static void take_pipes(Call *call, Message_process_started *pipes) {
    CommandCall *command = call->command;
    command->out.reader = pipe_reader_new(steal_fd(&pipes->out), on_output, &command->out);
    command->err.reader = pipe_reader_new(steal_fd(&pipes->err), on_output, &command->err);
}

/* Each stream gets half of the limit, and what the other does not use. */
static bool put_output(Output *output, const Output *other, Buf *shown) {
    size_t limit = broker.config->limits.tool_output_bytes;
    size_t max = limit - (size_t)MIN(other->capture.total, limit / 2);
    capture_put_ends(&output->capture, max, shown);
    if (output->capture.total <= max)
        return false;
    SCOPED(Buf) clean = {0};
    SCOPED(Buf) masked = {0};
    Str kept = buf_str(&output->capture.start);
    if (mask_text(broker.masker, &masked, kept))
        kept = buf_str(&masked);
    redact_text(call_redactor(output->call), &clean, kept);
    attachment_save(output->call, str(output->name), str("text/plain"),
                    (Str){clean.data, MIN(clean.len, STORE_MAX_ATTACHMENT)});
    return true;
}

static void put_section(Buf *words, const char *title, const Buf *text) {
    if (text->len == 0)
        return;
    buf_printf(words, "\n%s:\n", title);
    buf_put(words, buf_str(text));
}

static void note_files(Call *call, const char *key, const char *sentence, List paths, Buf *notes) {
    if (list_count(paths) == 0)
        return;
    json_add_list(&call->effects, key, paths);
    buf_printf(notes, "\n%s:", sentence);
    LIST_EACH (path, paths) {
        buf_putc(notes, ' ');
        buf_put_visible(notes, str(path));
    }
}

static void finish(Call *call, const Message_process_ended *ended) {
    CommandCall *command = call->command;
    SCOPED(Buf) out = {0};
    SCOPED(Buf) err = {0};
    SCOPED(Buf) notes = {0};
    SCOPED(Buf) words = {0};
    SCOPED(Buf) result = {0};
    Status status = command->stop_words ? command->stop_status
                    : ended->problem[0] ? STATUS_UNKNOWN
                    : ended->status     ? STATUS_TOOL_ERROR
                                        : STATUS_OK;
    bool cut_out = put_output(&command->out, &command->err, &out);
    bool cut_err = put_output(&command->err, &command->out, &err);
    if (command->stop_words)
        buf_printf(&notes, "\n%s\n%s", command->stop_words, result_sent_words(call));
    else if (ended->problem[0])
        buf_printf(&notes, "\nPostern lost track of the command: %s.\n%s", ended->problem,
                   result_sent_words(call));
    if (cut_out || cut_err)
        buf_printf(&notes,
                   "\nThe output was cut. The user can get it with `postern audit show %s`.",
                   call->call_id.text);
    if (ended->status && broker.config->commands_sandbox.enabled &&
        strstr(buf_text(&err), "not a git repository"))
        buf_puts(&notes, "\nThe sandbox shows nothing above the workspace. If that is a subfolder "
                         "of a repository, the user can add the repository's top to "
                         "commands.sandbox.write, or make it the workspace.");
    LIST_EACH (refusal, ended->refusals)
        buf_printf(&notes, "\n%s", refusal);
    note_files(call, "set_aside", "These protected files that it made were set aside",
               ended->set_aside, &notes);
    note_files(call, "evidence_changed", "These reviewed files changed while it ran",
               ended->changed, &notes);
    json_add_number(&call->facts, "exit_code", ended->status);

    buf_printf(&words, "Exit code %" PRIu64 ".%s", ended->status, buf_text(&notes));
    put_section(&words, "stdout", &out);
    put_section(&words, "stderr", &err);
    buf_putc(&result, '{');
    json_add_raw(&result, "isError", str(status == STATUS_OK ? NULL : "true"));
    result_add_text(&result, buf_str(&words));
    json_open(&result, "structuredContent", '{');
    json_add_number(&result, "exit_code", ended->status);
    json_add_string(&result, "stdout", buf_str(&out));
    json_add_string(&result, "stderr", buf_str(&err));
    json_add_text(&result, "notes", notes.len ? notes.data + 1 : NULL);
    buf_puts(&result, "}}");
    call_finish_text(call, status, buf_str(&result));
}

static void take_end(Call *call, const Message_process_ended *ended) {
    CommandCall *command = call->command;
    pending_ipc_close(&command->ipc);
    pipe_reader_free(steal(&command->out.reader));
    pipe_reader_free(steal(&command->err.reader));
    call->sent = ended->ran;
    if (ended->by_itself) /* it had ended before the stop was sent */
        free(steal(&command->stop_words));
    if (ended->ran) {
        finish(call, ended);
    } else if (command->stop_words) {
        call_fail(call, command->stop_status, "%s", command->stop_words);
    } else if (ended->refused) {
        call->refused_by = "recheck";
        authz_enter(&call->pass.authz, AUTHZ_WITHDRAWN);
        call_fail(call, STATUS_DENIED,
                  "The command was refused at the last check: %s.\nSubmit it again to have it "
                  "judged afresh.",
                  ended->problem);
    } else {
        call_fail(call, STATUS_FAILED, "The command could not start: %s.", ended->problem);
    }
}

static void on_update(void *context, Message *message) {
    Call *call = context;
    bool started = call->command->started;
    if (message->type == MESSAGE_command_verdict && call->pass.authz.state != AUTHZ_DECIDED)
        take_verdict(call, &message->command_verdict);
    else if (message->type == MESSAGE_process_started && started && !call->command->out.reader)
        take_pipes(call, &message->process_started);
    else if (message->type == MESSAGE_process_ended && started)
        take_end(call, &message->process_ended);
}

static Purpose purpose_of(const Call *call) {
    if (!call->explain)
        return PURPOSE_RUN;
    return call->session->verb == SESSION_VERB_REVIEW ? PURPOSE_REVIEW : PURPOSE_EXPLAIN;
}

Step command_decide(Call *call) {
    if (call->command)
        return STEP_WAIT;
    const Json *cwd = json_get(call->arguments, "cwd");
    CommandCall *command = call->command = NEW(CommandCall);
    command->text = json_cstring(json_get(call->arguments, "command"));
    command->cwd = cwd ? json_cstring(cwd) : xstrdup("");
    command->out = (Output){.call = call, .name = "stdout"};
    command->err = (Output){.call = call, .name = "stderr"};
    call->refused_by = "schema";
    if (!command->text || !command->cwd)
        return call_fail(call, STATUS_INVALID_ARGUMENTS,
                         "A command and its cwd cannot hold a NUL or half of a character.");
    if (strlen(command->text) > MAX_COMMAND_BYTES || strlen(command->cwd) > MAX_CWD_BYTES)
        return call_fail(call, STATUS_INVALID_ARGUMENTS,
                         "A command can have at most %zu bytes, and its cwd %d. Put a longer one "
                         "in a script.",
                         MAX_COMMAND_BYTES, MAX_CWD_BYTES);
    call->refused_by = "undecided";
    SCOPED(Strings) rules = {0};
    JSON_EACH (item, hook_is_caller(call) ? json_get(call->meta, "postern/agentRules") : NULL)
        strings_add_owned(&rules, json_cstring(item) ?: xstrdup(""));
    Error error;
    if (!link_try_send(
            broker.supervisor,
            MESSAGE_OF(command_submit,
                       .id = pending_ipc_open(&command->ipc, ROLE_SUPERVISOR, on_update, call),
                       .session = call->session->id, .purpose = purpose_of(call),
                       .call_id = call->call_id.text, .command = command->text, .cwd = command->cwd,
                       .agent_rules = strings_list(&rules)),
            &error))
        return error.code == ERROR_TOO_LARGE
                   ? call_fail(call, STATUS_DENIED,
                               "The agent's own rules are too long to be checked.")
                   : call_fail(call, STATUS_FAILED,
                               "It cannot be judged, since Postern's supervisor has ended.");
    return STEP_WAIT;
}

Step command_run(Call *call) {
    CommandCall *command = call->command;
    if (command->stop_words && call_waited(call, PEER_WAIT_MS))
        return call_fail(call, command->stop_status, "%s", command->stop_words);
    if (command->started)
        return STEP_WAIT;
    double asked_ms = 1000 * json_double(json_get(call->arguments, "timeout"), 0);
    uint64_t limit_ms = call->timeouts.call ? call->timeouts.call : UINT32_MAX;
    call->own_timeout = asked_ms > 0 && asked_ms < (double)limit_ms;
    if (call->own_timeout)
        call->timeouts.call = MAX((uint64_t)asked_ms, 1);
    command->started = call->sent = true;
    link_send(broker.supervisor, command_start, .id = command->ipc.id, .session = call->session->id,
              .elicited = approval_is_given(call) && call->approval.via &&
                          streq(call->approval.via, APPROVAL_VIA_CLIENT));
    call_note_sending(call);
    return STEP_WAIT;
}

bool command_stop(Call *call, Status status, const char *words) {
    CommandCall *command = call->command;
    if (command->started && !command->stop_words) {
        command->stop_status = status;
        command->stop_words = xstrdup(words);
        link_send(broker.supervisor, process_stop, .id = command->ipc.id);
    }
    return command->started;
}
