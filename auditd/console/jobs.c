/*
 * What this process cannot do itself, it asks of `postern console`, which runs a command from its
 * table of requests. The output is passed on no faster than the browser takes it.
 */
#include "auditd/console/console.h"
#include "auditd/console/pages.h"
#include "auditd/format/format.h"
#include "auditd/search/query.h"
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define CHUNK_BYTES (64 * KIB)
#define TICKET_LIFE_MS 30000

typedef enum JobKind {
    JOB_DOWNLOAD,
    JOB_PARTIAL, /* a download that is kept though its command fails */
    JOB_VERIFY,
    JOB_ANSWER, /* its output is followed by a line of JSON that says how it ended */
} JobKind;

typedef struct PageJob {
    TAILQ_ENTRY(PageJob) entry;
    uint64_t id;
    PageStream stream;
    int output; /* -1 after its end */
    struct event *readable;
    JobKind kind;
    uint64_t export; /* a download's number */
    bool ended, ok;
    char *problem;
} PageJob;

static TAILQ_HEAD(, PageJob) jobs = TAILQ_HEAD_INITIALIZER(jobs);

/* The export that was last asked for, until its download begins. */
static struct {
    char secret[SECRET_BYTES];
    uint64_t number, expires;
    bool partial;
    Strings options;
} ticket;

static void job_free(void *context) {
    PageJob *job = context;
    if (!job->ended)
        link_send(console.parent, console_job_cancel, .job = job->id);
    TAILQ_REMOVE(&jobs, job, entry);
    event_free(job->readable);
    close_fd(&job->output);
    free(job->problem);
    free(job);
}

static void send_outcome(PageJob *job) {
    SCOPED(Buf) line = {0};
    buf_puts(&line, "\n{");
    json_add_bool(&line, "ok", job->ok);
    json_add_text(&line, "problem", job->problem);
    buf_putc(&line, '}');
    stream_send(&job->stream, buf_str(&line));
}

/* A verification that finds a fault exits with 1, and its report is whole all the same. */
static void finish_if_done(PageJob *job) {
    if (!job->ended || job->output >= 0)
        return;
    if (job->kind == JOB_ANSWER)
        send_outcome(job);
    else if (job->problem[0])
        log_line("%s", job->problem);
    const bool whole = job->ok || (job->kind != JOB_DOWNLOAD && job->stream.started);
    if (!whole && job->export)
        pages_tell_export_failed(job->export, job->problem);
    stream_end(&job->stream, whole);
    job_free(job);
}

static void read_on(void *context) {
    PageJob *job = context;
    if (job->output >= 0)
        event_add(job->readable, NULL);
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *context) {
    static char chunk[CHUNK_BYTES];
    PageJob *job = context;
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)));
    if (got > 0) {
        stream_send(&job->stream, (Str){chunk, (size_t)got});
        return;
    }
    close_fd(&job->output);
    finish_if_done(job);
}

void job_ended(uint64_t id, bool ok, const char *problem) {
    PageJob *job;
    TAILQ_FOREACH (job, &jobs, entry)
        if (job->id == id)
            break;
    if (!job || job->ended)
        return;
    job->ended = true;
    job->ok = ok;
    job->problem = xstrdup(problem);
    finish_if_done(job);
}

static void job_start(Request *request, JobKind kind, const char *name, List arguments) {
    static uint64_t last_id;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        reply_problem(request, HTTP_SERVUNAVAIL, strerror(errno));
        return;
    }
    PageJob *job = NEW(PageJob);
    *job = (PageJob){
        .id = ++last_id,
        .stream = {request, kind == JOB_VERIFY ? "application/json" : "application/octet-stream",
                   read_on, job_free, job},
        .output = ends[0],
        .readable = must(event_new(loop(), ends[0], EV_READ, on_readable, job)),
        .kind = kind,
        .export = kind == JOB_DOWNLOAD || kind == JOB_PARTIAL ? ticket.number : 0};
    TAILQ_INSERT_TAIL(&jobs, job, entry);
    stream_open(&job->stream);
    read_on(job);
    link_send(console.parent, console_job, .job = job->id, .request = name, .arguments = arguments,
              .out = ends[1]);
}

void serve_verify(PageRequest *asked) {
    job_start(asked->request, JOB_VERIFY, "verify", NULL);
}

/* `postern console` judges the request and its arguments. */
void serve_ask(PageRequest *asked) {
    SCOPED(Strings) arguments = {0};
    const struct evkeyval *parameter;
    TAILQ_FOREACH (parameter, &asked->parameters, next)
        if (!streq(parameter->key, "request"))
            strings_add_owned(&arguments, xprintf("%s=%s", parameter->key, parameter->value));
    job_start(asked->request, JOB_ANSWER, parameter_text(asked, "request"),
              strings_list(&arguments));
}

static bool read_options(Strings *options, const PageRequest *asked, Error *error) {
    SCOPED(Query) query = {0};
    const struct evkeyval *parameter;
    TAILQ_FOREACH (parameter, &asked->parameters, next) {
        if (streq(parameter->key, "partial"))
            continue;
        if (!streq(parameter->key, "format")) {
            if (!query_set(&query, parameter->key, parameter->value, error))
                return false;
        } else if (!streq(parameter->value, "bundle") &&
                   !format_named(parameter->value, &(Format){0})) {
            return error_set(error, "there is no such format");
        }
        strings_add_owned(options, xprintf("%s=%s", parameter->key, parameter->value));
    }
    return true;
}

void serve_export(PageRequest *asked) {
    SCOPED(Buf) out = {0};
    Error error;
    ticket.secret[0] = '\0';
    strings_clear(&ticket.options);
    if (!read_options(&ticket.options, asked, &error)) {
        reply_problem(asked->request, HTTP_BADREQUEST, error.text);
        return;
    }
    random_hex(ticket.secret, sizeof(ticket.secret));
    ticket.expires = clock_ms() + TICKET_LIFE_MS;
    ticket.partial = parameter_number(asked, "partial");
    buf_putc(&out, '{');
    json_add_text(&out, "ticket", ticket.secret);
    json_add_number(&out, "number", ++ticket.number);
    buf_putc(&out, '}');
    reply_json(asked->request, &out);
}

void serve_download(PageRequest *asked) {
    if (!secret_matches(ticket.secret, str(parameter_text(asked, "ticket"))) ||
        clock_ms() > ticket.expires) {
        reply_problem(asked->request, HTTP_FORBIDDEN, "That download has expired.");
        return;
    }
    ticket.secret[0] = '\0';
    reply_add_header(asked->request, "Content-Disposition", "attachment");
    job_start(asked->request, ticket.partial ? JOB_PARTIAL : JOB_DOWNLOAD, "export",
              strings_list(&ticket.options));
}
