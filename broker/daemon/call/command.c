/* Running a command that was permitted. The supervisor starts it, and the call follows its job. */
#include "broker/daemon/call/command.h"

#include "broker/daemon/call/exec_stream.h"
#include "broker/daemon/call/script.h"
#include "protocol/ipc/command_input.h"

#include <inttypes.h>

/* What a command may ask for, unless the user has set timeouts.call. */
#define MAX_ASKED_MS ((uint64_t)30 * 60 * 1000)
#define MAX_TERMINAL_SIDE 10000

void command_free(CommandCall *command) {
    if (!command)
        return;
    script_close(command->out.call);
    if (command->ipc.id)
        link_send(broker.supervisor, process_stop, .id = command->ipc.id);
    pending_ipc_close(&command->ipc);
    if (command->job)
        job_release(command->job, false);
    Job *typed_into = job_find(command->out.call->session, command->typed_into.text);
    if (typed_into && typed_into->writer == command->out.call) {
        typed_into->writer = NULL;
        broker_wake();
    }
    strings_clear(&command->folders);
    strings_clear(&command->beyond);
    buf_clear(&command->input);
    strings_clear(&command->input_verdict.folders);
    capture_clear(&command->out.capture);
    capture_clear(&command->err.capture);
    free(command->text);
    free(command->cwd);
    free(command->decided_by);
    free(command->report);
    free(command->stop_words);
    free(command);
}

static void on_output(void *context, Str bytes) {
    Output *output = context;
    Call *call = output->call;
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

void command_put_section(Buf *words, const char *title, const Buf *text) {
    if (text->len == 0)
        return;
    buf_printf(words, "\n%s:\n", title);
    buf_put(words, buf_str(text));
}

static void note_files(const char *sentence, List paths, Buf *notes) {
    if (list_count(paths) == 0)
        return;
    buf_printf(notes, "\n%s:", sentence);
    LIST_EACH (path, paths) {
        buf_putc(notes, ' ');
        buf_put_visible(notes, str(path));
    }
}

void command_put_notes(Buf *notes, List refusals, List set_aside, List changed) {
    LIST_EACH (refusal, refusals)
        buf_printf(notes, "\n%s", refusal);
    note_files("These protected files that it made were set aside", set_aside, notes);
    note_files("These reviewed files changed while it ran", changed, notes);
}

/* What a command leaves running cannot be refused beforehand, so past the limit it is ended. */
static const char *let_go_of_leftovers(Call *call, Buf *notes) {
    Job *job = steal(&call->command->job);
    if (!job->background && !jobs_have_room(call->session)) {
        job_stop(job, "Its run had as many jobs as limits.jobs allows.");
        buf_printf(notes,
                   "\nWhat it left running was ended, since this run has %zu jobs (limits.jobs).",
                   broker.config->limits.jobs);
    } else if (call->session->verb != SESSION_VERB_EXEC && !job->stopped) {
        buf_printf(notes, "\nIt left processes running, as job %s for " JOB_TOOL ".", job->id.text);
    }
    job_input_close(&job->input);
    job_release(job, true);
    json_add_text(&call->facts, "job", job->id.text);
    return job->id.text;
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
    if ((cut_out || cut_err) && !exec_stream_is_wanted(call))
        buf_printf(&notes,
                   "\nThe output was cut. The user can get it with `postern audit show %s`.",
                   call->call_id.text);
    SCOPED(Refusals) refusals = command->job->refusals;
    command->job->refusals = (Refusals){0};
    AUTO_FREE char *changed = xstrdup(buf_text(&command->job->changed));
    call->changes = command->job->change_count;
    buf_put(&notes, buf_str(&refusals.words));
    command_put_notes(&notes, ended->refusals, ended->set_aside, ended->changed);
    const char *job = ended->left_running ? let_go_of_leftovers(call, &notes) : NULL;
    if (list_count(ended->set_aside))
        json_add_list(&call->effects, "set_aside", ended->set_aside);
    if (list_count(ended->changed))
        json_add_list(&call->effects, "evidence_changed", ended->changed);
    json_add_number(&call->facts, "exit_code", ended->status);

    buf_printf(&words, "Exit code %" PRIu64 ".%s", ended->status, buf_text(&notes));
    command_put_section(&words, "stdout", &out);
    command_put_section(&words, "stderr", &err);
    buf_putc(&result, '{');
    json_add_raw(&result, "isError", str(status == STATUS_OK ? NULL : "true"));
    result_add_text(&result, buf_str(&words));
    json_open(&result, "structuredContent", '{');
    json_add_number(&result, "exit_code", ended->status);
    json_add_string(&result, "stdout", buf_str(&out));
    json_add_string(&result, "stderr", buf_str(&err));
    json_add_text(&result, "job", job);
    json_add_raw(&result, "changed", str(changed));
    refusals_add_member(&result, "refused", &refusals);
    json_add_text(&result, "notes", notes.len ? notes.data + 1 : NULL);
    buf_puts(&result, "}}");
    call_finish_text(call, status, buf_str(&result));
}

static void on_ended(void *context, const Message_process_ended *ended) {
    Call *call = context;
    CommandCall *command = call->command;
    script_close(call);
    call->sent = ended->ran;
    if (command->job->stopped && !command->stop_words) {
        command->stop_status = STATUS_CANCELLED;
        command->stop_words = xstrdup(command->job->stopped);
    }
    if (ended->by_itself) /* it had ended before the stop was sent */
        free(steal(&command->stop_words));
    if (ended->ran)
        finish(call, ended);
    else
        command_fail_start(call, ended);
}

void command_fail_start(Call *call, const Message_process_ended *ended) {
    const CommandCall *command = call->command;
    if (command->stop_words) {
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

static bool answers_at_once(const Call *call) {
    return json_is_true(json_get(call->arguments, "background"));
}

/* The job keeps the call's deadlines, which are only those that were asked for, and the run's. */
static void answer_with_job(Call *call) {
    SCOPED(Buf) result = {0};
    Job *job = steal(&call->command->job);
    uint64_t own = call->due_ms[DEADLINE_CALL], run = call->due_ms[DEADLINE_RUN];
    uint64_t due = own && run ? MIN(own, run) : own ?: run;
    job_release(job, true);
    if (due)
        job_limit(job, due - MIN(due, clock_ms()));
    AUTO_FREE char *words =
        xprintf("It runs as job %s. " JOB_TOOL " reads its output, writes to it and stops it.",
                job->id.text);
    json_add_text(&call->facts, "job", job->id.text);
    buf_putc(&result, '{');
    result_add_text(&result, str(words));
    json_open(&result, "structuredContent", '{');
    json_add_text(&result, "job", job->id.text);
    buf_puts(&result, "}}");
    call_finish_text(call, STATUS_OK, buf_str(&result));
}

static void on_started(void *context) {
    Call *call = context;
    if (answers_at_once(call) && !call->command->stop_words)
        answer_with_job(call);
    else
        exec_stream_announce(call, call->command->job);
}

static void on_masked_output(void *context, Str bytes) {
    const Output *output = context;
    exec_stream_put(output->call, output->name, bytes);
    exec_stream_pace(output->call, output->call->command->job);
}

bool command_is_background(const Call *call) {
    return answers_at_once(call) || ((call->hook.origin || hook_is_caller(call)) &&
                                     json_is_true(json_get(call->meta, "postern/background")));
}

Step command_check_room(Call *call) {
    SCOPED(Buf) running = {0};
    if (!command_is_background(call) || jobs_have_room(call->session))
        return STEP_GO;
    jobs_describe(call->session, &running);
    return call_fail(call, STATUS_FAILED,
                     "This run has %zu jobs, which is its limit (limits.jobs). Stop one first:%s",
                     broker.config->limits.jobs, buf_text(&running));
}

/* The default limit is for callers that have none. It does not hold where a person sits at the
 * command, or an agent ends its own commands. */
static void choose_time_limit(Call *call) {
    Timeouts *timeouts = &call->timeouts;
    double asked_ms = 1000 * json_double(json_get(call->arguments, "timeout"), 0);
    bool attended = call->session->verb == SESSION_VERB_EXEC &&
                    (json_is_true(json_get(call->meta, "postern/attended")) ||
                     (call->command->input_flags & INPUT_OPEN));
    if (command_is_background(call)) {
        timeouts->call = 0;
        timeouts->idle_from_start = false;
    } else if (!timeouts->call_given && attended) {
        timeouts->call = 0;
    } else if (!timeouts->call_given && asked_ms > 0) {
        timeouts->call = MAX_ASKED_MS;
    }
    call->own_timeout = asked_ms > 0 && asked_ms <= (double)(timeouts->call ?: UINT32_MAX);
    if (call->own_timeout)
        timeouts->call = MAX((uint64_t)asked_ms, 1);
}

static uint64_t terminal_side(const Json *size, const char *key, double usual) {
    double given = json_double(json_get(size, key), 0);
    return (uint64_t)(given >= 1 && given <= MAX_TERMINAL_SIDE ? given : usual);
}

uint64_t command_terminal_rows(const Json *size) {
    return terminal_side(size, "rows", 24);
}

uint64_t command_terminal_columns(const Json *size) {
    return terminal_side(size, "columns", 80);
}

void command_redeem(Call *call) {
    CommandCall *command = call->command;
    const Json *size = json_get(call->meta, "postern/size");
    command->started = true;
    link_send(broker.supervisor, command_start, .id = command->ipc.id, .session = call->session->id,
              .elicited = approval_is_given(call) && call->approval.via &&
                          streq(call->approval.via, APPROVAL_VIA_CLIENT),
              .background = command_is_background(call), .tools = call_is_script(call),
              .terminal = command->input_flags & INPUT_TERMINAL,
              .rows = command_terminal_rows(size), .columns = command_terminal_columns(size));
}

static void follow_new_job(Call *call) {
    CommandCall *command = call->command;
    void (*stream)(void *, Str) = exec_stream_is_wanted(call) ? on_masked_output : NULL;
    Job *job = command->job =
        job_new(call->session, &command->ipc, call->call_id, command->text, command->cwd);
    strings_add_all(&job->granted, strings_list(&command->folders));
    job->outside = command->outside;
    job->has_reader = call->session->verb != SESSION_VERB_EXEC;
    job->follower = (JobFollower){on_started, on_ended, call};
    job->background = command_is_background(call);
    job->out.sink = (OutputSink){on_output, stream, &command->out};
    job->err.sink = (OutputSink){on_output, stream, &command->err};
    job->input.terminal = command->input_flags & INPUT_TERMINAL;
    job->out.echoes = stream && job->input.terminal;
    job_input_add(&job->input, buf_str(&command->input), &command->input_verdict,
                  !(command->input_flags & INPUT_OPEN));
}

Step command_run(Call *call) {
    CommandCall *command = call->command;
    if (command->stop_words && call_waited(call, PEER_WAIT_MS))
        return call_fail(call, command->stop_status, "%s", command->stop_words);
    if (command->job && exec_stream_is_wanted(call))
        exec_stream_pace(call, command->job);
    if (command->started)
        return STEP_WAIT;
    if (command_check_room(call) == STEP_ENDED)
        return STEP_ENDED;
    choose_time_limit(call);
    command_redeem(call);
    follow_new_job(call);
    call->sent = true;
    call_note_sending(call);
    return STEP_WAIT;
}

bool command_stop(Call *call, Status status, const char *words) {
    CommandCall *command = call->command;
    if (command->job && !command->stop_words) {
        script_close(call);
        command->stop_status = status;
        command->stop_words = xstrdup(words);
        job_stop(command->job, words);
    }
    return command->job;
}
