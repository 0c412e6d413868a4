/*
 * The tool manage_job. Reading and stopping need no decision. A write is submitted like a command,
 * together with the job's own text, and its bytes go out only once its ticket has been redeemed.
 */
#include "broker/daemon/call/call.h"
#include "broker/daemon/call/job.h"
#include "protocol/base/base64.h"

#include <inttypes.h>

#define MAX_WAIT_SECONDS 600
/* Once there is output, a reader that waits gives the rest of it this long to come. */
#define SETTLE_MS 100

static bool action_is(const Call *call, const char *action) {
    return json_string_is(json_get(call->arguments, "action"), action);
}

bool manage_job_writes(const Call *call) {
    return call->builtin == BUILTIN_JOB && action_is(call, "write");
}

static Job *job_of(const Call *call) {
    AUTO_FREE char *id = json_cstring(json_get(call->arguments, "job"));
    return id ? job_find(call->session, id) : NULL;
}

static Step refuse_unknown(Call *call) {
    SCOPED(Buf) running = {0};
    jobs_describe(call->session, &running);
    return call_fail(call, STATUS_INVALID_ARGUMENTS, "This run has no such job. %s%s",
                     running.len ? "These are running:" : "None is running.", buf_text(&running));
}

static Step refuse_ended_input(Call *call, const Job *job) {
    SCOPED(Buf) result = {0};
    if (call->explain)
        return call_fail(call, STATUS_FAILED, "The job takes no more input.");
    buf_puts(&result, "{\"isError\":true");
    result_add_text(&result, str(job->state == JOB_ENDED
                                     ? "The job has ended, so nothing was written."
                                     : "The job takes no more input, so nothing was written."));
    json_add_raw(&result, "structuredContent", str("{\"input_closed\":true}"));
    buf_putc(&result, '}');
    return call_finish_text(call, STATUS_FAILED, buf_str(&result));
}

bool manage_job_takes_base64(const Call *call) {
    return manage_job_writes(call) && call->session->verb == SESSION_VERB_EXEC &&
           json_is_true(json_get(call->meta, "postern/base64"));
}

static bool take_new_input(const Call *call, Buf *bytes) {
    SCOPED(Buf) scratch = {0};
    Str text = json_string(json_get(call->arguments, "input"), &scratch);
    if (manage_job_takes_base64(call))
        return base64_read(text, bytes);
    buf_put(bytes, text);
    return true;
}

static Step decide_write(Call *call, Job *job) {
    SCOPED(Buf) bytes = {0};
    bool last = json_is_true(json_get(call->arguments, "close"));
    if (!take_new_input(call, &bytes) || (!bytes.len && !last))
        return call_fail(call, STATUS_INVALID_ARGUMENTS,
                         "A write needs \"input\", or \"close\": true.");
    if (job->input.ended)
        return refuse_ended_input(call, job);
    if (job->writer)
        return STEP_WAIT;
    if (!job->input.queue.len)
        return command_submit_input(call, job, buf_str(&bytes), last);
    if (call->session->verb != SESSION_VERB_EXEC && call_waited(call, PEER_WAIT_MS))
        return call_fail(call, STATUS_FAILED,
                         "The job has yet to read %zu bytes of earlier input, so nothing was "
                         "written.",
                         job->input.queue.len);
    return STEP_WAIT;
}

Step manage_job_decide(Call *call) {
    Job *job = job_of(call);
    if (call->command)
        return STEP_WAIT;
    call->refused_by = "schema";
    if (!job)
        return refuse_unknown(call);
    call->refused_by = "undecided";
    if (manage_job_writes(call))
        return decide_write(call, job);
    call->pass.authz.decision = (Decision){
        .effect = EFFECT_ALLOW, .decided_by = "read_only", .rule = xstrdup("a job of this run")};
    authz_enter(&call->pass.authz, AUTHZ_DECIDED);
    return STEP_GO;
}

static void add_output(JobOutput *output, const char *name, Buf *members, Buf *sections,
                       Buf *missed) {
    SCOPED(Buf) text = {0};
    SCOPED(Buf) shown = {0};
    uint64_t dropped = job_output_take(output, &text);
    if (dropped) {
        buf_printf(&shown, "[... %" PRIu64 " bytes left out ...]\n", dropped);
        json_add_number(missed, name, dropped);
    }
    buf_put(&shown, buf_str(&text));
    json_add_string(members, name, buf_str(&shown));
    command_put_section(sections, name, &shown);
}

/* With `reads`, the output that it shows is no longer new. */
static Step answer(Call *call, Job *job, bool reads) {
    SCOPED(Buf) state = {0};
    SCOPED(Buf) words = {0};
    SCOPED(Buf) sections = {0};
    SCOPED(Buf) missed = {0};
    SCOPED(Buf) result = {0};
    bool running = job->state != JOB_ENDED;
    buf_putc(&state, '{');
    buf_putc(&missed, '{');
    json_add_bool(&state, "running", running);
    if (!running) {
        json_add_number(&state, "exit_code", job->status);
        buf_printf(&words, "The job has ended with exit code %" PRIu64 ".", job->status);
    } else {
        buf_puts(&words, "The job is running.");
    }
    if (call->command && call->session->verb == SESSION_VERB_EXEC)
        json_add_bool(&state, "is_data", !command_is_code(call) && !job->input.terminal);
    if (call->command && job->input.held && job->input.rest.len)
        buf_puts(&words, " Its shell gets the last command once that is complete, with a line "
                         "break at its end.");
    if (reads) {
        add_output(&job->out, "stdout", &state, &sections, &missed);
        add_output(&job->err, "stderr", &state, &sections, &missed);
        buf_put(&job->notes, buf_str(&job->refusals.words));
        refusals_add_member(&state, "refused", &job->refusals);
        buf_put(&words, buf_str(&job->notes));
        json_add_text(&state, "notes", job->notes.len ? job->notes.data + 1 : NULL);
        buf_puts(&words, sections.len ? "" : "\nThere is no new output.");
        job_note_read(job);
    }
    if (missed.len > 1) {
        buf_printf(&state, ",\"missed\":%s}", missed.data);
        buf_printf(&words,
                   "\nOlder output was missed: a job keeps the last %zu bytes of each stream. Read "
                   "more often, or send the output to a file.",
                   broker.config->limits.tool_output_bytes);
    }
    buf_put(&words, buf_str(&sections));
    buf_putc(&state, '}');
    buf_putc(&result, '{');
    result_add_text(&result, buf_str(&words));
    json_add_raw(&result, "structuredContent", buf_str(&state));
    buf_putc(&result, '}');
    json_add_text(&call->facts, "job", job->id.text);
    return call_finish_text(call, STATUS_OK, buf_str(&result));
}

static Step read_output(Call *call, Job *job) {
    double seconds = MIN(json_double(json_get(call->arguments, "wait"), 0), MAX_WAIT_SECONDS);
    if (job->state == JOB_ENDED || seconds <= 0 || call_waited(call, (uint64_t)(seconds * 1000)))
        return answer(call, job, true);
    if (job_output_has_news(&job->out) || job_output_has_news(&job->err))
        call->due_ms[DEADLINE_STAGE] = MIN(call->due_ms[DEADLINE_STAGE], clock_ms() + SETTLE_MS);
    return STEP_WAIT;
}

Step manage_job_answer(Call *call) {
    Job *job = job_of(call);
    if (!job)
        return refuse_unknown(call);
    if (call->command && !call->sent) {
        Step step = command_redeem_input(call);
        if (step != STEP_GO)
            return step;
        if (job->input.ended)
            return refuse_ended_input(call, job);
        command_send_input(call, job);
    }
    call->sent = true;
    if (action_is(call, "stop")) {
        job_stop(job, "It was stopped with " JOB_TOOL ".");
        return job->state == JOB_ENDED || call_waited(call, 2 * PEER_WAIT_MS)
                   ? answer(call, job, false)
                   : STEP_WAIT;
    }
    return !call->command || json_get(call->arguments, "wait") ? read_output(call, job)
                                                               : answer(call, job, false);
}
