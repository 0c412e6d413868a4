#include "supervisor/daemon/workspace/launch_record.h"

#include "protocol/redact/redact.h"
#include "supervisor/daemon/control/auditd.h"

/* Room for the longest command. What an agent's arguments have beyond these is cut. */
#define MAX_ARGUMENT_BYTES (256 * KIB)
#define MAX_ARGUMENTS 1024
#define MAX_PROBLEM_BYTES KIB

struct LaunchRecord {
    const Workspace *workspace;
    Redactor *redactor;
    bool is_agent;
    char *run, *call_id, *caller, *intent;
    Buf subject; /* the members that all its records share */
};

static void add_redacted(const Redactor *redactor, Buf *out, const char *key, const char *text,
                         size_t max_bytes) {
    SCOPED(Buf) clean = {0};
    redact_text_head(redactor, &clean, str(text), max_bytes);
    if (clean.len)
        json_add_string(out, key, buf_str(&clean));
}

static bool is_secret_flag(const char *argument) {
    return argument[0] == '-' && !strchr(argument, '=') &&
           name_looks_secret(str(argument + strspn(argument, "-")));
}

static void add_arguments(const Redactor *redactor, Buf *out, List argv) {
    size_t left = MAX_ARGUMENT_BYTES;
    json_open(out, "arguments", '[');
    for (size_t i = 1; argv[0] && argv[i]; i++) {
        SCOPED(Buf) clean = {0};
        Str argument = str(argv[i]);
        bool is_cut = argument.len > left || (i == MAX_ARGUMENTS && argv[i + 1]);
        /* By its place, since a short password is not searched for. */
        if (is_secret_flag(argv[i - 1]) && !starts_with(argv[i], "--"))
            buf_puts(&clean, REDACTED);
        else
            redact_text_head(redactor, &clean, argument, left);
        json_put_comma(out);
        json_put_string(out, buf_str(&clean));
        if (is_cut) {
            buf_puts(out, ",\"[cut]\"");
            break;
        }
        left -= argument.len;
    }
    buf_putc(out, ']');
}

static Redactor *redactor_for(const Launch *launch, const Session *session) {
    Redactor *redactor = redactor_new(NULL);
    redactor_add_fingerprints(redactor, strings_list(&launch->fingerprints));
    if (session)
        redactor_add_fingerprints(redactor, strings_list(&session->all_fingerprints));
    return redactor;
}

void launch_record_add_program(const LaunchRecord *record, Buf *fields, const char *program,
                               List argv, const char *cwd) {
    add_redacted(record->redactor, fields, "program", program, MAX_ARGUMENT_BYTES);
    add_arguments(record->redactor, fields, argv);
    add_redacted(record->redactor, fields, "cwd", cwd, MAX_ARGUMENT_BYTES);
}

const Redactor *launch_record_redactor(const LaunchRecord *record) {
    return record->redactor;
}

LaunchRecord *launch_record_new(const Workspace *workspace, const Launch *launch,
                                const Session *session, const char *call_id, List argv,
                                const char *cwd) {
    LaunchRecord *record = NEW(LaunchRecord);
    *record = (LaunchRecord){.workspace = workspace,
                             .redactor = redactor_for(launch, session),
                             .is_agent = launch->agent != NULL,
                             .run = str_dup(str(session ? session->run : NULL)),
                             .call_id = str_dup(str(call_id)),
                             .caller = str_dup(str(session ? session->caller.user : NULL)),
                             .intent = str_dup(str(session ? session->intent : NULL))};
    Buf *subject = &record->subject;
    json_add_number(subject, "uid", workspace->account.uid);
    json_add_text(subject, "role", launch->agent ? NULL : role_name(ROLE_LAUNCHER));
    json_add_text(subject, "agent", launch->agent);
    json_add_text(subject, "server", launch->server[0] ? launch->server : NULL);
    launch_record_add_program(record, subject, argv[0], argv, cwd);
    return record;
}

Buf launch_record_fields(const LaunchRecord *record, const char *action) {
    Buf fields = audit_fields(action);
    json_add_spliced(&fields, buf_str(&record->subject));
    return fields;
}

void launch_record_write(const LaunchRecord *record, Buf *fields) {
    launch_record_write_as(record, record->is_agent ? "run.agent" : "process", NULL, NULL, fields);
}

void launch_record_write_as(const LaunchRecord *record, const char *event, const char *run,
                            const char *call_id, Buf *fields) {
    const Workspace *workspace = record->workspace;
    audit_record(workspace->supervisor,
                 (Message_record){.event = event,
                                  .user = workspace->ctx.user,
                                  .workspace = workspace->ctx.workspace,
                                  .run = run ?: record->run,
                                  .call_id = call_id ?: record->call_id,
                                  .caller = record->caller,
                                  .intent = run ? NULL : record->intent},
                 fields);
}

void launch_record_exit(const LaunchRecord *record, const Message_process_ended *ended, bool late) {
    SCOPED(Buf) fields = launch_record_fields(record, "exit");
    json_add_bool(&fields, "ran", ended->ran);
    json_add_number(&fields, "status", ended->status);
    if (ended->left_running)
        json_add_bool(&fields, "left_running", true);
    if (ended->signal)
        json_add_number(&fields, "signal", ended->signal);
    add_redacted(record->redactor, &fields, "problem", ended->problem, MAX_PROBLEM_BYTES);
    json_add_text(&fields, "stopped", ended->by_itself ? NULL : record->workspace->ending);
    if (record->is_agent) {
        json_add_bool(&fields, "late", late);
        json_add_list(&fields, "set_aside", ended->set_aside);
    }
    launch_record_write(record, &fields);
}

void launch_record_leftovers(const LaunchRecord *record, const Message_leftovers_ended *ended) {
    SCOPED(Buf) fields = launch_record_fields(record, "leftovers");
    add_redacted(record->redactor, &fields, "problem", ended->problem, MAX_PROBLEM_BYTES);
    json_add_text(&fields, "stopped", record->workspace->ending);
    json_add_list(&fields, "set_aside", ended->set_aside);
    launch_record_write(record, &fields);
}

void launch_record_observed(const LaunchRecord *record, const Message_rule_observed *observed) {
    if (!record)
        return;
    SCOPED(Buf) fields = launch_record_fields(record, "observe");
    json_add_text(&fields, "would", observed->would);
    add_redacted(record->redactor, &fields, "rule", observed->rule, MAX_PROBLEM_BYTES);
    json_add_text(&fields, "rule_id", observed->rule_id[0] ? observed->rule_id : NULL);
    add_redacted(record->redactor, &fields, "path", observed->path, MAX_PROBLEM_BYTES);
    launch_record_write_as(record, "observed", NULL, NULL, &fields);
}

void launch_record_refusal(const LaunchRecord *record, const Message_change_refused *refused) {
    if (!record)
        return;
    SCOPED(Buf) fields = launch_record_fields(record, "refused");
    add_redacted(record->redactor, &fields, "path", refused->path, MAX_PROBLEM_BYTES);
    add_redacted(record->redactor, &fields, "problem", refused->reason, MAX_PROBLEM_BYTES);
    launch_record_write(record, &fields);
}

void launch_record_end(LaunchRecord *record, const Message_process_ended *ended, bool late) {
    if (record)
        launch_record_exit(record, ended, late);
    launch_record_free(record);
}

void launch_record_free(LaunchRecord *record) {
    if (!record)
        return;
    redactor_free(record->redactor);
    free(record->run);
    free(record->call_id);
    free(record->caller);
    free(record->intent);
    buf_clear(&record->subject);
    free(record);
}
