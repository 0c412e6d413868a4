/* `postern jobs`: what the brokers report as running, and ending one of those. */
#include "supervisor/cli/jobs.h"

#include "protocol/base/clock.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"

#include <poll.h>

#define STOP_WAIT_MS 15000
#define STOP_LOOK_MS 25
#define SHOWN_COMMAND_BYTES 60

static void add_reported(Buf *out, const Options *options, const char *member,
                         const Message_status_workspace *status) {
    SCOPED(JsonDoc) doc = {0};
    JSON_EACH (job, json_get(json_parse(&doc, status->json, IGNORE_ERROR), member)) {
        if (options->run &&
            !json_string_is(json_get(job, "run") ?: json_get(job, "id"), options->run))
            continue;
        json_add_spliced(out, str("{"));
        json_add_members(out, job, LIST("workspace"));
        json_add_text(out, "workspace", status->workspace);
        buf_putc(out, '}');
    }
}

const Json *jobs_gather(const Options *options, const char *member, JsonDoc *doc, Error *error) {
    SCOPED(Buf) out = {0};
    bool absent;
    AUTO_FREE char *only = options->workspace ? options_workspace(options, error) : NULL;
    if (options->workspace && !only)
        return NULL;
    AUTO(Link) *link = connect_running(options, &absent, error);
    if (!link)
        return absent ? json_parse(doc, str("[]"), error) : NULL;
    link_send_message(link, &(Message){.type = MESSAGE_status_get});
    buf_putc(&out, '[');
    const Message *message;
    while ((message = answer_next(link, ANSWER_WAIT_MS, error)) && message->type != MESSAGE_done)
        if (message->type == MESSAGE_status_workspace &&
            (!only || streq(only, message->status_workspace.workspace)))
            add_reported(&out, options, member, &message->status_workspace);
    buf_putc(&out, ']');
    return message ? json_parse_copy(doc, buf_str(&out), error) : NULL;
}

static void show_jobs(const Json *jobs) {
    SCOPED(Table) table = {0};
    if (!jobs->count) {
        say("No job is running.");
        return;
    }
    table_add(&table, LIST("JOB", "RUN", "KIND", "STARTED", "WORKSPACE", "COMMAND"));
    JSON_EACH (job, jobs) {
        SCOPED(Strings) texts = {0};
        AUTO_FREE char *command =
            summary_of(str(member_text(&texts, job, "command")), SHOWN_COMMAND_BYTES);
        table_add(&table,
                  LIST(member_text(&texts, job, "id"), member_text(&texts, job, "run"),
                       member_text(&texts, job, "kind"), member_text(&texts, job, "started"),
                       member_text(&texts, job, "workspace"), command));
    }
    table_print(&table);
}

static bool find_job(const Options *options, const char *id, bool *running, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    const Json *jobs = jobs_gather(options, "jobs", &doc, error);
    *running = false;
    JSON_EACH (job, jobs)
        *running |= json_string_is(json_get(job, "id"), id);
    return jobs;
}

static bool stop_job(const Options *options, const char *id, Error *error) {
    bool running, absent;
    if (!find_job(options, id, &running, error))
        return false;
    if (!running)
        return error_set(error, "no job %s is running; `postern jobs` lists those that are", id);
    AUTO(Link) *link = connect_running(options, &absent, error);
    if (!link || !link_send(link, job_stop, .job = id, .by_console = options->by_console) ||
        !answer_expect(link, MESSAGE_done, error))
        return false;
    for (uint64_t due = clock_ms() + STOP_WAIT_MS; clock_ms() < due; poll(NULL, 0, STOP_LOOK_MS)) {
        if (!find_job(options, id, &running, error))
            return false;
        if (!running)
            return true;
    }
    return error_set(error, "%s was told to end, and is still running", id);
}

int jobs_main(const Options *options) {
    SCOPED(JsonDoc) doc = {0};
    Error error;
    int status = EXIT_SUCCESS;
    if (options->word_count && (options->word_count < 2 || !streq(options->words[0], "stop")))
        usage_error(options, "usage: postern jobs [stop ID...]");
    LIST_EACH (id, options->word_count ? options->words + 1 : NULL)
        if (stop_job(options, id, &error))
            say("Stopped %s.", id);
        else
            status = fail(&error);
    if (options->word_count)
        return status;
    const Json *jobs = jobs_gather(options, "jobs", &doc, &error);
    if (!jobs)
        return fail(&error);
    if (options->json)
        print_json(json_raw(jobs));
    else
        show_jobs(jobs);
    return EXIT_SUCCESS;
}
