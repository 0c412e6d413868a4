/* Having a command decided, or input to one that runs. The reviewer judges and the supervisor keeps
 * the ticket: the broker only asks. */
#include "broker/daemon/call/command.h"
#include "broker/daemon/call/script.h"
#include "protocol/ipc/command_input.h"

/* One argument of execve() can be no longer. */
#define MAX_COMMAND_BYTES (128 * KIB - 1)
#define MAX_CWD_BYTES 4095
#define MAX_SHOWN_INPUT_BYTES (256 * KIB)
#define QUOTED_BYTES (2 * KIB)

uint64_t command_ticket(const Call *call) {
    return call->command ? call->command->ipc.id : 0;
}

Digest command_fingerprint(const Call *call) {
    return call->command->fingerprint;
}

Str command_report(const Call *call) {
    return str(call->command->report);
}

bool command_is_code(const Call *call) {
    const CommandCall *command = call->command;
    return command && (!command->typed_into.text[0] || command->input_verdict.held);
}

/* A client's own prompt shows only the call's arguments, which have the last piece of a line. */
static char *reason_of(const CommandCall *command, const Job *job, const char *reason) {
    Buf words = {0};
    SCOPED(Buf) quoted = {0};
    buf_puts(&words, reason);
    if (!job || !reason[0])
        return buf_take(&words);
    buf_puts(&words, " It is input to `");
    buf_put_visible(&words, mask_safe_head(broker.masker, str(command->text), QUOTED_BYTES));
    buf_puts(&words, "`.");
    if (job->input.rest.len) {
        buf_puts(&words, " It goes on from this, which was typed before: ");
        mask_text_part(broker.masker, &quoted, buf_str(&job->input.rest), 0, job->input.rest.len);
        buf_put_visible(&words, buf_str(&quoted));
    }
    return buf_take(&words);
}

static char *copy_unless_empty(const char *text) {
    return text[0] ? xstrdup(text) : NULL;
}

/* So that the log has a line whole, though it came in pieces. */
static void note_typed_line(Call *call, const Job *job) {
    const CommandCall *command = call->command;
    SCOPED(Buf) clean = {0};
    Str finished = {command->input.data,
                    command->input.len - MIN(command->input_verdict.rest, command->input.len)};
    bool in_arguments = !job->input.rest.len && !manage_job_takes_base64(call);
    if (in_arguments || !finished.len || !(command->input_verdict.held || job->input.terminal))
        return;
    redact_text(broker.redactor, &clean, finished);
    json_add_string(&call->effects, "typed", buf_str(&clean));
}

static void take_decision(Call *call, const Job *job, const Message_command_verdict *verdict) {
    CommandCall *command = call->command;
    decision_clear(&call->pass.authz.decision);
    free(call->pass.authz.proposal);
    free(command->decided_by);
    free(command->report);
    command->decided_by = xstrdup(verdict->decided_by);
    command->report = str_dup(verdict->report);
    call->pass.authz.decision = (Decision){
        .effect = verdict->effect <= EFFECT_ALLOW ? (Effect)verdict->effect : EFFECT_DENY,
        .decided_by = command->decided_by,
        .rule = xstrdup(verdict->rule),
        .rule_id = copy_unless_empty(verdict->rule_id),
        .reason = reason_of(command, job, verdict->reason),
        .about_data = verdict->about_data,
        .deletion = verdict->deletion,
        .grant_id = copy_unless_empty(verdict->grant_id),
        .approver = copy_unless_empty(verdict->approver),
    };
    call->pass.authz.proposal = copy_unless_empty(verdict->grant);
    buf_put(&call->pass.authz.decision.observed, verdict->observed);
    strings_add_all(&call->pass.authz.decision.targets, verdict->targets);
}

static void take_verdict(Call *call, const Message_command_verdict *verdict) {
    CommandCall *command = call->command;
    SCOPED(Buf) evidence = {0};
    json_add_list(&evidence, "evidence", verdict->evidence);
    json_add_list(&evidence, "beyond", verdict->beyond);
    json_add_bool(&evidence, "outside", command->outside);
    strings_add_all(&command->folders, verdict->read);
    strings_add_all(&command->folders, verdict->write);
    LIST_EACH (wish, verdict->beyond)
        strings_add(&command->beyond, strchr(wish, '/') ?: wish);
    json_add_number(&evidence, "input_flags", command->input_flags);
    command->fingerprint = DIGEST_OF(str(command->text), str(verdict->cwd), buf_str(&evidence),
                                     buf_str(&command->input), str(command->typed_into.text));
    command->input_verdict = (InputVerdict){verdict->input_rest, verdict->input_held};
    strings_add_all(&command->input_verdict.folders, verdict->folders);
    Job *job = job_find(call->session, command->typed_into.text);
    take_decision(call, job, verdict);
    authz_enter(&call->pass.authz, AUTHZ_DECIDED);
    if (job)
        note_typed_line(call, job);
    if (job && verdict->effect == EFFECT_DENY && !call->explain)
        job_input_drop_line(&job->input);
    if (verdict->effect == EFFECT_ASK && command->input.len > MAX_SHOWN_INPUT_BYTES)
        approval_refuse_too_large(call);
    else
        call_advance(call);
}

/* A rule that was saved while it waited for a person allows it. */
static void take_late_grant(Call *call, const Message_command_verdict *verdict) {
    if (call->state != CALL_CHECKING || call->pass.authz.state != AUTHZ_DECIDED ||
        approval_is_given(call) || call->hook.agent_asks)
        return;
    strings_clear(&call->command->beyond);
    take_decision(call, job_find(call->session, call->command->typed_into.text), verdict);
    call_advance(call);
}

static void on_update(void *context, Message *message) {
    Call *call = context;
    CommandCall *command = call->command;
    if (message->type == MESSAGE_command_verdict && call->pass.authz.state < AUTHZ_DECIDED) {
        take_verdict(call, &message->command_verdict);
    } else if (message->type == MESSAGE_command_verdict) {
        take_late_grant(call, &message->command_verdict);
    } else if (message->type == MESSAGE_process_ended && command->started) {
        pending_ipc_close(&command->ipc);
        command->may_type = message->process_ended.ran;
        if (command->may_type)
            call_advance(call);
        else
            command_fail_start(call, &message->process_ended);
    }
}

static Purpose purpose_of(const Call *call) {
    if (!call->explain)
        return PURPOSE_RUN;
    return call->session->verb == SESSION_VERB_REVIEW ? PURPOSE_REVIEW : PURPOSE_EXPLAIN;
}

static CommandCall *command_new(Call *call) {
    CommandCall *command = call->command = NEW(CommandCall);
    command->out = (Output){.call = call, .name = "stdout"};
    command->err = (Output){.call = call, .name = "stderr"};
    return command;
}

/* False for one that no path can be. */
static bool take_folders(const Json *list, Strings *folders) {
    JSON_EACH (item, list) {
        char *folder = json_cstring(item);
        if (!folder)
            return false;
        strings_add_owned(folders, folder);
    }
    return true;
}

/* `earlier` is NULL unless this is input to a job. */
static Step submit(Call *call, const JobInput *earlier) {
    CommandCall *command = call->command;
    SCOPED(Strings) rules = {0};
    SCOPED(Strings) read = {0};
    SCOPED(Strings) write = {0};
    Error error;
    call->refused_by = "schema";
    if (!take_folders(json_get(call->arguments, "read"), &read) ||
        !take_folders(json_get(call->arguments, "write"), &write))
        return call_fail(call, STATUS_INVALID_ARGUMENTS,
                         "A folder cannot hold a NUL or half of a character.");
    if (command->input.len > INPUT_MAX_BYTES)
        return call_fail(call, STATUS_INVALID_ARGUMENTS,
                         "Input can have at most %zu bytes at a time. Put it in a file.",
                         INPUT_MAX_BYTES);
    call->refused_by = "undecided";
    JSON_EACH (item, hook_is_caller(call) ? json_get(call->meta, "postern/agentRules") : NULL)
        strings_add_owned(&rules, json_cstring(item) ?: xstrdup(""));
    if (link_try_send(
            broker.supervisor,
            MESSAGE_OF(command_submit,
                       .id = pending_ipc_open(&command->ipc, ROLE_SUPERVISOR, on_update, call),
                       .session = call->session->id, .purpose = purpose_of(call),
                       .call_id = call->call_id.text, .command = command->text, .cwd = command->cwd,
                       .agent_rules = strings_list(&rules), .input = buf_str(&command->input),
                       .input_flags = command->input_flags, .job = command->typed_into.text,
                       .outside = command->outside, .read = strings_list(&read),
                       .write = strings_list(&write), .input_seen = earlier ? earlier->rest.len : 0,
                       .folders = earlier ? strings_list(&earlier->folders) : NULL),
            &error))
        return STEP_WAIT;
    return error.code == ERROR_TOO_LARGE
               ? call_fail(call, STATUS_DENIED, "The agent's own rules are too long to be checked.")
               : call_fail(call, STATUS_FAILED,
                           "It cannot be judged, since Postern's supervisor has ended.");
}

static uint64_t input_flags_of(const Call *call) {
    bool open =
        (json_is_true(json_get(call->arguments, "background")) && !call->command->outside) ||
        (call->session->verb == SESSION_VERB_EXEC &&
         json_is_true(json_get(call->meta, "postern/input")));
    bool terminal = json_is_true(json_get(call->arguments, "terminal"));
    return (open ? INPUT_OPEN : 0) | (terminal ? INPUT_TERMINAL : 0);
}

Step command_decide(Call *call) {
    SCOPED(Buf) scratch = {0};
    if (call->command)
        return STEP_WAIT;
    const Json *cwd = json_get(call->arguments, "cwd");
    CommandCall *command = command_new(call);
    command->text = json_cstring(json_get(call->arguments, "command"));
    command->cwd = cwd ? json_cstring(cwd) : xstrdup("");
    command->outside = json_is_true(json_get(call->arguments, "outside"));
    command->input_flags = input_flags_of(call);
    buf_put(&command->input, json_string(json_get(call->arguments, "stdin"), &scratch));
    call->refused_by = "schema";
    if (!command->text || !command->cwd)
        return call_fail(call, STATUS_INVALID_ARGUMENTS,
                         "A command and its cwd cannot hold a NUL or half of a character.");
    if (strlen(command->text) > MAX_COMMAND_BYTES || strlen(command->cwd) > MAX_CWD_BYTES)
        return call_fail(call, STATUS_INVALID_ARGUMENTS,
                         "A command can have at most %zu bytes, and its cwd %d. Put a longer one "
                         "in a script.",
                         MAX_COMMAND_BYTES, MAX_CWD_BYTES);
    if (script_check(call) == STEP_ENDED)
        return STEP_ENDED;
    call->refused_by = "undecided";
    if (!call->explain && command_check_room(call) == STEP_ENDED)
        return STEP_ENDED;
    return submit(call, NULL);
}

Step command_submit_input(Call *call, Job *job, Str bytes, bool last) {
    CommandCall *command = command_new(call);
    job->writer = call;
    command->typed_into = job->id;
    command->text = xstrdup(job->command);
    command->cwd = xstrdup(job->cwd);
    command->input_flags = (last ? 0 : INPUT_OPEN) | (job->input.terminal ? INPUT_TERMINAL : 0);
    buf_put(&command->input, buf_str(&job->input.rest));
    buf_put(&command->input, bytes);
    return submit(call, &job->input);
}

Step command_redeem_input(Call *call) {
    if (!call->command->started)
        command_redeem(call);
    return call->command->may_type ? STEP_GO : STEP_WAIT;
}

void command_send_input(Call *call, Job *job) {
    const CommandCall *command = call->command;
    job_input_add(&job->input, buf_str(&command->input), &command->input_verdict,
                  !(command->input_flags & INPUT_OPEN));
    job->writer = NULL;
    broker_wake();
}
