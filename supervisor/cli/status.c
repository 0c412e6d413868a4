/* `postern status`: the supervisor's answers become one JSON document, which is then shown. */
#include "protocol/base/log.h"
#include "protocol/config/config.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/hook/bypass.h"
#include "supervisor/cli/log_health.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"
#include "supervisor/launcher/enforce/probe.h"

#include <errno.h>
#include <unistd.h>

/* Each array is still open. */
typedef struct StatusReport {
    char *config;
    bool on_demand;
    Buf policy; /* members of the document */
    Strings losses, hook_warnings;
    Health health;
    Buf processes, workspaces, servers, runs, listeners;
    Buf collectors; /* as auditd gave it */
} StatusReport;

static void status_clear(StatusReport *status) {
    free(status->config);
    buf_clear(&status->policy);
    strings_clear(&status->losses);
    strings_clear(&status->hook_warnings);
    buf_clear(&status->processes);
    buf_clear(&status->workspaces);
    buf_clear(&status->servers);
    buf_clear(&status->runs);
    buf_clear(&status->listeners);
    buf_clear(&status->collectors);
}
DEFINE_SCOPED(StatusReport, status_clear)

/* Opens an element that starts with its workspace, which is null where there is none. */
static void open_item(Buf *array, const char *workspace) {
    buf_puts(array, array->len ? ",{" : "{");
    if (workspace[0])
        json_add_text(array, "workspace", workspace);
    else
        json_add_raw(array, "workspace", str("null"));
}

static void add_reported(Buf *array, const char *workspace, const Json *items) {
    JSON_EACH (item, items) {
        open_item(array, workspace);
        json_add_members(array, item, LIST("workspace"));
        buf_putc(array, '}');
    }
}

static void add_workspace(StatusReport *status, const Message_status_workspace *workspace) {
    SCOPED(JsonDoc) doc = {0};
    const Json *report = json_parse(&doc, workspace->json, IGNORE_ERROR);
    if (workspace->workspace[0])
        bypass_warnings(&status->hook_warnings, workspace->workspace);
    open_item(&status->workspaces, workspace->workspace);
    json_add_number(&status->workspaces, "uid", workspace->uid);
    json_add_list(&status->workspaces, "unsandboxed", workspace->unsandboxed);
    json_add_bool(&status->workspaces, "answering", report != NULL);
    buf_putc(&status->workspaces, '}');
    add_reported(&status->servers, workspace->workspace, json_get(report, "servers"));
    add_reported(&status->runs, workspace->workspace, json_get(report, "runs"));
}

static void add_process(StatusReport *status, const Message_status_process *process) {
    open_item(&status->processes, process->workspace);
    json_add_text(&status->processes, "role", role_name((Role)process->role));
    json_add_number(&status->processes, "pid", process->pid);
    buf_putc(&status->processes, '}');
}

static void add_listener(StatusReport *status, const Message_status_listener *listener) {
    open_item(&status->listeners, listener->workspace);
    json_add_text(&status->listeners, "url", listener->url);
    buf_putc(&status->listeners, '}');
}

static void add_policy(StatusReport *status, const char *sha256, const char *version,
                       const char *problem) {
    buf_putc(&status->policy, '{');
    json_add_text(&status->policy, "policy_sha256", sha256);
    json_add_text(&status->policy, "policy_version", str(version).len ? version : NULL);
    json_add_text(&status->policy, "policy_problem", str(problem).len ? problem : NULL);
    buf_putc(&status->policy, '}');
}

/* While no supervisor runs: the policy that the next one would read. */
static void add_next_policy(StatusReport *status, const Options *options, const char *state_dir) {
    const bool named = config_path_named(options->config);
    AUTO_FREE char *path = !named && state_is_system(state_dir)
                               ? xstrdup(SYSTEM_CONFIG)
                               : config_path_choose(options->config, IGNORE_ERROR);
    AUTO(ConfigFile) *file = path ? config_file_read(path, !named, IGNORE_ERROR) : NULL;
    AUTO_FREE char *version = file ? config_file_version(file) : NULL;
    if (file)
        add_policy(status, config_file_digest(file).hex, version, NULL);
}

static bool status_gather(StatusReport *status, Link *link, Error *error) {
    link_send_message(link, &(Message){.type = MESSAGE_status_get});
    const Message *message = answer_expect(link, MESSAGE_status_summary, error);
    if (!message)
        return false;
    status->config = xstrdup(message->status_summary.config);
    status->on_demand = message->status_summary.on_demand;
    add_policy(status, message->status_summary.policy_sha256,
               message->status_summary.policy_version, message->status_summary.policy_problem);
    strings_add_all(&status->losses, message->status_summary.losses);
    while ((message = answer_next(link, ANSWER_WAIT_MS, error)) && message->type != MESSAGE_done) {
        if (message->type == MESSAGE_status_process)
            add_process(status, &message->status_process);
        else if (message->type == MESSAGE_status_workspace)
            add_workspace(status, &message->status_workspace);
        else if (message->type == MESSAGE_status_listener)
            add_listener(status, &message->status_listener);
        else if (message->type == MESSAGE_store_health)
            health_read(&status->health, &message->store_health);
        else if (message->type == MESSAGE_status_collectors)
            buf_put(&status->collectors, message->status_collectors.json);
    }
    return message != NULL;
}

/* The supervisor knows only what its launches lost so far, so the kernel is asked as well. */
static void put_protection(Buf *out, StatusReport *status) {
    Probe probe;
    probe_run(&probe, geteuid(), getegid());
    for (size_t i = 0; i < probe.loss_count; i++)
        strings_add_once(&status->losses, probe.losses[i].what);
    if (status->losses.count > 0)
        probe.level = MIN(probe.level, PROTECTION_REDUCED);
    json_put_key(out, "protection");
    buf_putc(out, '{');
    json_add_text(out, "level", protection_level_name(probe.level));
    json_add_list(out, "losses", strings_list(&status->losses));
    buf_putc(out, '}');
}

static void put_status(Buf *out, StatusReport *status, const char *state_dir) {
    buf_putc(out, '{');
    json_add_bool(out, "running", status->config != NULL);
    json_add_text(out, "version", POSTERN_VERSION);
    json_add_text(out, "state_dir", state_dir);
    json_add_spliced(out, json_inside(buf_str(&status->policy)));
    if (status->config) {
        json_add_text(out, "config", status->config);
        json_add_bool(out, "on_demand", status->on_demand);
        put_protection(out, status);
        log_health_add_json(out, &status->health);
    }
    json_add_list(out, "hook_warnings", strings_list(&status->hook_warnings));
    buf_printf(out, ",\"listeners\":[%s]", buf_text(&status->listeners));
    SCOPED(JsonDoc) doc = {0};
    const Json *collectors = json_parse(&doc, buf_str(&status->collectors), IGNORE_ERROR);
    json_add_raw(out, "collectors",
                 json_is(collectors, JSON_ARRAY) ? json_raw(collectors) : str("[]"));
    buf_printf(out, ",\"processes\":[%s],\"workspaces\":[%s],\"servers\":[%s],\"runs\":[%s]}",
               buf_text(&status->processes), buf_text(&status->workspaces),
               buf_text(&status->servers), buf_text(&status->runs));
}

/* A column for each key. */
static void show_items(const Json *items, List headings, List keys) {
    SCOPED(Table) table = {0};
    if (!json_first(items, JSON_ARRAY))
        return;
    table_add(&table, headings);
    JSON_EACH (item, items) {
        SCOPED(Strings) texts = {0};
        SCOPED(Strings) row = {0};
        LIST_EACH (key, keys) {
            const char *text = member_text(&texts, item, key);
            strings_add(&row, text[0] ? text : "-");
        }
        table_add(&table, strings_list(&row));
    }
    say_nothing();
    table_print(&table);
}

static void note_workspace(Strings *notes, const Json *workspace) {
    SCOPED(Strings) texts = {0};
    const char *path = member_text(&texts, workspace, "workspace");
    const char *place = path[0] ? path : "global servers";
    if (!json_is_true(json_get(workspace, "answering")))
        strings_add_owned(notes, xprintf("%s: the broker does not answer", place));
    if (json_double(json_get(workspace, "uid"), -1) == 0)
        strings_add_owned(notes, xprintf("%s: programs run as uid 0, without capabilities%s", place,
                                         path[0] ? "; give the folder to an ordinary user" : ""));
    JSON_EACH (item, json_get(workspace, "unsandboxed")) {
        AUTO_FREE char *name = json_cstring(item);
        strings_add_owned(notes, xprintf("%s: %s has no sandbox", place, name ? name : "?"));
    }
}

static void note_collector(Strings *notes, const Json *collector) {
    SCOPED(Strings) texts = {0};
    const char *name = member_text(&texts, collector, "name");
    if (json_get(collector, "problem"))
        strings_add_owned(notes, xprintf("collector %s, at %s: %s", name,
                                         member_text(&texts, collector, "problem_time"),
                                         member_text(&texts, collector, "problem")));
    if (json_double(json_get(collector, "pruned"), 0) > 0)
        strings_add_owned(notes,
                          xprintf("collector %s: %s records were pruned before their delivery",
                                  name, member_text(&texts, collector, "pruned")));
}

static void show_notes(const Json *document, List losses) {
    SCOPED(Strings) notes = {0};
    SCOPED(Strings) texts = {0};
    strings_add_all(&notes, losses);
    if (json_get(document, "policy_problem"))
        strings_add(&notes, member_text(&texts, document, "policy_problem"));
    JSON_EACH (workspace, json_get(document, "workspaces"))
        note_workspace(&notes, workspace);
    JSON_EACH (server, json_get(document, "servers"))
        if (member_text(&texts, server, "problem")[0])
            strings_add_owned(&notes, xprintf("server %s: %s", member_text(&texts, server, "name"),
                                              member_text(&texts, server, "problem")));
    JSON_EACH (run, json_get(document, "runs"))
        if (json_double(json_get(run, "overflow"), 0) > 0)
            strings_add_owned(&notes,
                              xprintf("run %s: %s tools do not fit in limits.tools, and are "
                                      "reached through list_mcp_tools and call_mcp_tool",
                                      member_text(&texts, run, "id"),
                                      member_text(&texts, run, "overflow")));
    JSON_EACH (collector, json_get(document, "collectors"))
        note_collector(&notes, collector);
    if (notes.count > 0)
        say_nothing();
    VEC_EACH (note, &notes)
        say("warning: %s", *note);
}

static void show_status(const Json *document, const StatusReport *status) {
    SCOPED(Strings) texts = {0};
    say("Supervisor  %s", status->on_demand ? "started on demand; exits when idle" : "serving");
    say("Config      %s", status->config);
    const char *version = member_text(&texts, document, "policy_version");
    say("Policy      %s%s%s", member_text(&texts, document, "policy_sha256"),
        version[0] ? "  " : "", version);
    say("State       %s", member_text(&texts, document, "state_dir"));
    say("Protection  %s%s", member_text(&texts, json_get(document, "protection"), "level"),
        status->losses.count ? "; `postern doctor` says how to get more" : "");
    log_health_say(&status->health);
    show_items(json_get(document, "processes"), LIST("PROCESS", "PID", "WORKSPACE"),
               LIST("role", "pid", "workspace"));
    show_items(json_get(document, "listeners"), LIST("LISTENER", "WORKSPACE"),
               LIST("url", "workspace"));
    show_items(json_get(document, "servers"), LIST("SERVER", "STATE", "ERA", "TOOLS", "WORKSPACE"),
               LIST("name", "state", "era", "tools", "workspace"));
    show_items(json_get(document, "runs"),
               LIST("RUN", "VERB", "USER", "CLIENT", "LISTED", "CALLS", "WORKSPACE"),
               LIST("id", "verb", "user", "client", "listed", "calls", "workspace"));
    show_items(json_get(document, "collectors"),
               LIST("COLLECTOR", "PROTOCOL", "STATE", "LAG", "SECONDS", "REJECTED"),
               LIST("name", "protocol", "state", "lag", "lag_seconds", "rejected"));
    show_notes(document, strings_list(&status->losses));
}

int status_main(const Options *options) {
    SCOPED(StatusReport) status = {0};
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    Error error;
    bool absent;
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, &error);
    AUTO(Link) *link = connect_running(options, &absent, &error);
    if (link && !status_gather(&status, link, &error)) {
        if (error.code != ERROR_CLOSED || status.config)
            return fail(&error);
    } else if (!link && !absent) {
        return fail(&error);
    }
    if (!status.config && state_dir)
        add_next_policy(&status, options, state_dir);
    AUTO_FREE char *here = getcwd(NULL, 0);
    bypass_warnings(&status.hook_warnings, here ?: "/");
    put_status(&text, &status, state_dir);
    if (options->json) {
        print_json(buf_str(&text));
    } else if (status.config) {
        show_status(json_parse(&doc, buf_str(&text), &error), &status);
    } else if (state_dir && state_is_system(state_dir)) {
        log_line(SYSTEM_IS_DOWN, state_dir);
    } else {
        say("No supervisor is running for %s.", state_dir);
        say("One starts when an agent connects, or with `postern serve`.");
    }
    LIST_EACH (warning, options->json ? NULL : strings_list(&status.hook_warnings))
        say("warning: %s", warning);
    return status.config ? EXIT_SUCCESS : EXIT_FAILURE;
}
