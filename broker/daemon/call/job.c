#include "broker/daemon/call/job.h"

#include "broker/daemon/call/call.h"

#define MAX_ENDED_JOBS 256
#define KEEP_ENDED_MS ((uint64_t)60 * 60 * 1000)
#define SHOWN_COMMAND_BYTES 512
#define RECORDED_OUTPUT_BYTES (2 * KIB)

static TAILQ_HEAD(, Job) jobs = TAILQ_HEAD_INITIALIZER(jobs);

/* The supervisor ends a broker that has no session and no process, and the jobs' last output would
 * go with it. */
static void report_unread(void) {
    static bool reported;
    bool any = false;
    TAILQ_EACH_SAFE (job, &jobs, entry)
        any |= job->end_unread;
    if (any != reported)
        link_send(broker.supervisor, jobs_unread, .any = any);
    reported = any;
}

static void job_free(Job *job) {
    TAILQ_REMOVE(&jobs, job, entry);
    pending_ipc_close(&job->ipc);
    job_input_close(&job->input);
    hints_cancel(&job->hints);
    strings_clear(&job->granted);
    job_output_clear(&job->out);
    job_output_clear(&job->err);
    timer_free(job->timer);
    buf_clear(&job->notes);
    refusals_clear(&job->refusals);
    buf_clear(&job->changed);
    free(job->scope);
    free(job->run);
    free(job->caller);
    free(job->intent);
    free(job->command);
    free(job->cwd);
    free(job->stopped);
    free(job);
    report_unread();
}

static void add_redacted(Buf *out, const char *key, Str text, size_t max) {
    SCOPED(Buf) clean = {0};
    redact_text_head(broker.redactor, &clean, text, max);
    json_add_string(out, key, buf_str(&clean));
}

static void add_unread(Buf *out, const char *key, const JobOutput *output) {
    SCOPED(Buf) clean = {0};
    redact_text(broker.redactor, &clean, buf_str(&output->unread));
    if (clean.len)
        json_add_string(out, key, str_tail(buf_str(&clean), RECORDED_OUTPUT_BYTES));
}

static void record_job_end(const Job *job, bool has_status) {
    SCOPED(Buf) fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "action", "end");
    json_add_text(&fields, "job", job->id.text);
    add_redacted(&fields, "command", str(job->command), SHOWN_COMMAND_BYTES);
    if (has_status)
        json_add_number(&fields, "exit_code", job->status);
    json_add_text(&fields, "reason", job->stopped);
    json_add_text(&fields, "via", job->via);
    json_add_number(&fields, "duration_ms",
                    clock_wall_ms() - MIN(clock_wall_ms(), job->started_wall_ms));
    json_add_number(&fields, "bytes", job->out.total + job->err.total);
    add_unread(&fields, "stdout", &job->out);
    add_unread(&fields, "stderr", &job->err);
    buf_putc(&fields, '}');
    broker_record("job", (RecordOrigin){job->run, job->caller, job->intent}, job->call_id.text,
                  &fields);
}

static void forget_oldest_ended(void) {
    Job *oldest = NULL;
    size_t count = 0;
    TAILQ_EACH_SAFE (job, &jobs, entry)
        if (job->state == JOB_ENDED && !job->follower.context && !count++)
            oldest = job;
    if (count >= MAX_ENDED_JOBS)
        job_free(oldest);
}

static void close_streams(Job *job) {
    hints_cancel(&job->hints);
    pending_ipc_close(&job->ipc);
    job_input_close(&job->input);
    job_output_flush(&job->out, true);
    job_output_flush(&job->err, true);
}

/* Of a job that no call follows. `problem` is why Postern ended it unasked, or "". */
static void job_end(Job *job, const char *problem) {
    close_streams(job);
    forget_oldest_ended();
    job->state = JOB_ENDED;
    if (problem[0] && !job->stopped)
        job->stopped = xprintf("Postern ended it: %s.", problem);
    if (job->stopped)
        buf_printf(&job->notes, "\n%s", job->stopped);
    record_job_end(job, true);
    job->end_unread = job->has_reader && !job->stopped;
    timer_start(job->timer, KEEP_ENDED_MS);
    report_unread();
    broker_wake();
}

static void take_start(Job *job, Message_process_started *pipes) {
    job->state = JOB_RUNNING;
    job_input_open(&job->input, steal_fd(&pipes->in));
    job_output_open(&job->out, steal_fd(&pipes->out));
    job_output_open(&job->err, steal_fd(&pipes->err));
    if (job->follower.context)
        job->follower.started(job->follower.context);
}

static void take_end(void *context, const Message_process_ended *ended) {
    Job *job = context;
    job->status = ended->status;
    if (ended->left_running) {
        job->state = JOB_LEFT_RUNNING;
        job_output_flush(&job->out, false);
        job_output_flush(&job->err, false);
    } else if (job->follower.context) {
        close_streams(job);
        job->state = JOB_ENDED;
    }
    if (job->follower.context) {
        job->follower.ended(job->follower.context, ended);
        return;
    }
    command_put_notes(&job->notes, ended->refusals, ended->set_aside, ended->changed);
    if (!ended->left_running)
        job_end(job, ended->problem);
}

static void diagnose_end(Job *job, const Message_process_ended *ended) {
    if (job->outside || job->refusals.count) { /* then there is nothing to guess */
        take_end(job, ended);
        return;
    }
    if (ended->status) {
        pipe_reader_drain(job->out.pipe_reader);
        pipe_reader_drain(job->err.pipe_reader);
    }
    hints_add(&job->hints,
              &(HintSubject){.command = job->command,
                             .cwd = job->cwd,
                             .granted = strings_list(&job->granted),
                             .out = buf_str(&job->out.ends),
                             .err = buf_str(&job->err.ends)},
              ended, take_end, job);
}

void job_limit(Job *job, uint64_t ms) {
    job->due_ms = clock_ms() + ms;
    job->left_ms = 0;
    timer_start(job->timer, ms);
}

static void stop_clock(Job *job, bool stopped) {
    if (stopped && timer_running(job->timer)) {
        job->left_ms = MAX(job->due_ms, clock_ms() + 1) - clock_ms();
        timer_stop(job->timer);
    } else if (!stopped && job->left_ms) {
        job_limit(job, job->left_ms);
    }
}

static void take_changes(Job *job, const Message_process_changed *sum) {
    Buf *out = &job->changed;
    job->change_count = sum->created + sum->modified + sum->deleted + sum->renamed + sum->in_git;
    buf_resize(out, 0);
    buf_putc(out, '{');
    json_add_number(out, "created", sum->created);
    json_add_number(out, "modified", sum->modified);
    json_add_number(out, "deleted", sum->deleted);
    json_add_number(out, "renamed", sum->renamed);
    json_add_number(out, "in_git", sum->in_git);
    json_add_list(out, "paths", sum->paths);
    buf_putc(out, '}');
}

static void on_message(void *context, Message *message) {
    Job *job = context;
    if (message->type == MESSAGE_boundary_wait) {
        stop_clock(job, message->boundary_wait.approval[0]);
    } else if (message->type == MESSAGE_process_changed) {
        take_changes(job, &message->process_changed);
    } else if (message->type == MESSAGE_boundary_refused) {
        refusals_add(&job->refusals, &message->boundary_refused);
        broker_wake();
    } else if (message->type == MESSAGE_process_started && job->state == JOB_STARTING) {
        take_start(job, &message->process_started);
    } else if (message->type == MESSAGE_process_ended && job->state < JOB_LEFT_RUNNING) {
        if (!job->hints)
            diagnose_end(job, &message->process_ended);
    } else if (message->type == MESSAGE_leftovers_ended && job->state == JOB_LEFT_RUNNING) {
        const Message_leftovers_ended *ended = &message->leftovers_ended;
        command_put_notes(&job->notes, ended->refusals, ended->set_aside, NULL);
        job_end(job, ended->problem);
    }
}

static void on_timer(void *context) {
    Job *job = context;
    if (job->state == JOB_ENDED)
        job_free(job);
    else
        job_stop(job, "It ran into its time limit.");
}

static char *copy_if_any(const char *text) {
    return text ? xstrdup(text) : NULL;
}

Job *job_new(const AgentSession *session, PendingIpc *ipc, Uuid call_id, const char *command,
             const char *cwd) {
    RecordOrigin origin = run_origin(session->run);
    Job *job = NEW(Job);
    *job = (Job){.id = {"job-"},
                 .scope = xstrdup(session->scope),
                 .run = xstrdup(origin.run),
                 .caller = copy_if_any(origin.caller),
                 .intent = copy_if_any(origin.intent),
                 .call_id = call_id,
                 .command = xstrdup(command),
                 .cwd = xstrdup(cwd),
                 .started_wall_ms = clock_wall_ms(),
                 .input = {.fd = -1},
                 .timer = timer_new(on_timer, job)};
    strings_add_all(&job->granted, strings_list(&session->may_read));
    strings_add_all(&job->granted, strings_list(&session->may_write));
    random_hex(job->id.text + strlen("job-"), sizeof(job->id.text) - strlen("job-"));
    pending_ipc_move(&job->ipc, ipc, on_message, job);
    TAILQ_INSERT_TAIL(&jobs, job, entry);
    return job;
}

void job_release(Job *job, bool keep) {
    job->follower = (JobFollower){0};
    job->out.sink = job->err.sink = (OutputSink){0};
    if (!keep) {
        if (job->ipc.id)
            link_send(broker.supervisor, process_stop, .id = job->ipc.id);
        job_free(job);
        return;
    }
    job->background = true;
    job->out.echoes = false;
    pipe_reader_pause(job->out.pipe_reader, false);
    pipe_reader_pause(job->err.pipe_reader, false);
}

void job_stop(Job *job, const char *why) {
    if (job->stopped || !job->ipc.id)
        return;
    job->stopped = xstrdup(why);
    link_send(broker.supervisor, process_stop, .id = job->ipc.id);
}

static bool belongs_to(const Job *job, const AgentSession *session) {
    return streq(job->scope, session->scope) &&
           str_equal(str(job->caller), str(session->run->caller.user));
}

Job *job_find(const AgentSession *session, const char *id) {
    TAILQ_EACH_SAFE (job, &jobs, entry)
        if (streq(job->id.text, id) && belongs_to(job, session))
            return job;
    return NULL;
}

static bool takes_room(const Job *job, const AgentSession *session) {
    return job->background && job->state != JOB_ENDED && belongs_to(job, session);
}

bool jobs_have_room(const AgentSession *session) {
    size_t count = 0;
    TAILQ_EACH_SAFE (job, &jobs, entry)
        count += takes_room(job, session);
    return count < broker.config->limits.jobs;
}

void jobs_describe(const AgentSession *session, Buf *words) {
    TAILQ_EACH_SAFE (job, &jobs, entry) {
        if (!takes_room(job, session))
            continue;
        buf_printf(words, "\n%s: ", job->id.text);
        buf_put_visible(words,
                        mask_safe_head(broker.masker, str(job->command), SHOWN_COMMAND_BYTES / 4));
    }
}

void job_note_read(Job *job) {
    buf_clear(&job->notes);
    refusals_clear(&job->refusals);
    job->end_unread = false;
    report_unread();
}

void job_resize(const Job *job, const Json *size) {
    if (job && job->input.terminal && job->ipc.id)
        link_send(broker.supervisor, process_resize, .id = job->ipc.id,
                  .rows = command_terminal_rows(size), .columns = command_terminal_columns(size));
}

void jobs_put_running(Buf *out, size_t max_bytes) {
    TAILQ_EACH_SAFE (job, &jobs, entry) {
        if (job->state == JOB_ENDED || out->len >= max_bytes)
            continue;
        json_add_spliced(out, str("{"));
        json_add_text(out, "id", job->id.text);
        json_add_text(out, "run", job->run);
        json_add_bool(out, "own_sandbox", streq(job->scope, job->run));
        json_add_text(out, "call_id", job->call_id.text);
        add_redacted(out, "command", str(job->command), SHOWN_COMMAND_BYTES);
        json_add_text(out, "started", timestamp_format(job->started_wall_ms).text);
        json_add_text(out, "kind",
                      job->state == JOB_LEFT_RUNNING ? "left running"
                      : job->background              ? "background"
                                                     : "foreground");
        json_add_bool(out, "terminal", job->input.terminal);
        buf_putc(out, '}');
    }
}

void jobs_stop_for_person(const Message_job_stop *wish) {
    AUTO_FREE char *why = xprintf("%s stopped it %s.", wish->person,
                                  wish->by_console ? "in the console" : "with `postern jobs stop`");
    TAILQ_EACH_SAFE (job, &jobs, entry) {
        if (!streq(job->id.text, wish->job) || job->stopped)
            continue;
        job->via = wish->by_console ? "console" : "cli";
        job_stop(job, why);
    }
}

void jobs_finish(void) {
    TAILQ_EACH_SAFE (job, &jobs, entry) {
        if (job->state == JOB_ENDED || job->follower.context)
            continue;
        job_stop(job, "Postern was stopped.");
        close_streams(job);
        record_job_end(job, job->state == JOB_LEFT_RUNNING);
        job->state = JOB_ENDED;
    }
}
