/* `postern status`: the supervisor's answers become one JSON document, which is then shown. */
#include "supervisor/cli/status.h"

#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/config/config.h"
#include "protocol/config/config_file.h"
#include "protocol/config/policy_files.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/hook/bypass.h"
#include "supervisor/cli/log_health.h"
#include "supervisor/cli/monitoring/problems.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"
#include "supervisor/launcher/enforce/probe.h"

#include <errno.h>
#include <unistd.h>

/* Each array is still open. */
typedef struct StatusReport {
    char *config;
    bool on_demand, draining;
    bool is_sample; /* see status_sample() */
    char *state_dir;
    Error down; /* why a supervisor should be running and is not, or "" */
    bool has_health, has_pending;
    uint64_t pending, oldest_pending_ms;
    Buf policy; /* members of the document */
    Strings losses, hook_warnings;
    Health health;
    Buf processes, workspaces, servers, runs, listeners;
    Buf store; /* as auditd gave it */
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
    buf_clear(&status->store);
    free(status->state_dir);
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
    AUTO_FREE char *path = options_served_config(options, state_dir, IGNORE_ERROR);
    Error error = {0};
    AUTO(ConfigFile) *file =
        path ? policy_files_load(&(PolicyPlace){path, state_dir, !named}, NULL, &error) : NULL;
    AUTO_FREE char *version = file ? config_file_version(file) : NULL;
    const Digest digest = file ? config_file_digest(file) : (Digest){0};
    /* The system service's config is not every user's to read. */
    const bool is_fine = state_is_system(state_dir) || (file && config_file_check(file, &error));
    add_policy(status, file ? digest.hex : NULL, version, is_fine ? NULL : error.text);
}

/* Beside an agent with --outer-sandbox this is refused, and nothing can be pending. */
static void count_pending(StatusReport *status, Link *link) {
    const Message *message;
    link_send(link, approvals_list, .watch = false);
    while ((message = answer_next(link, ANSWER_WAIT_MS, IGNORE_ERROR)) &&
           message->type == MESSAGE_approval_item)
        if (status->pending++ == 0 || message->approval_item.created < status->oldest_pending_ms)
            status->oldest_pending_ms = message->approval_item.created;
    status->has_pending = message != NULL;
}

static bool status_gather(StatusReport *status, Link *link, Error *error) {
    link_send_message(link, &(Message){.type = MESSAGE_status_get});
    const Message *message = answer_expect(link, MESSAGE_status_summary, error);
    if (!message)
        return false;
    status->config = xstrdup(message->status_summary.config);
    status->on_demand = message->status_summary.on_demand;
    status->draining = message->status_summary.draining;
    status->has_health = true;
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
        else if (message->type == MESSAGE_status_store)
            buf_put(&status->store, message->status_store.json);
    }
    if (message)
        count_pending(status, link);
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

static void add_pending(Buf *out, const StatusReport *status) {
    const uint64_t now = clock_wall_ms(), oldest = MIN(status->oldest_pending_ms, now);
    json_open(out, "pending", '{');
    json_add_number(out, "count", status->pending);
    json_add_number(out, "oldest_seconds", status->pending ? (now - oldest) / 1000 : 0);
    buf_putc(out, '}');
}

static void put_facts(Buf *out, StatusReport *status) {
    buf_putc(out, '{');
    json_add_bool(out, "running", status->config != NULL);
    json_add_text(out, "version", POSTERN_VERSION);
    json_add_text(out, "state_dir", status->state_dir);
    json_add_text(out, "down", status->down.text[0] ? status->down.text : NULL);
    json_add_spliced(out, json_inside(buf_str(&status->policy)));
    if (status->config) {
        json_add_text(out, "config", status->config);
        json_add_bool(out, "on_demand", status->on_demand);
        json_add_bool(out, "draining", status->draining);
        if (!status->is_sample)
            put_protection(out, status);
    }
    if (status->has_health)
        log_health_add_json(out, &status->health);
    if (status->has_pending)
        add_pending(out, status);
    json_add_list(out, "hook_warnings", strings_list(&status->hook_warnings));
    buf_printf(out, ",\"listeners\":[%s]", buf_text(&status->listeners));
    SCOPED(JsonDoc) doc = {0};
    const Json *store = json_parse(&doc, buf_str(&status->store), IGNORE_ERROR);
    const Json *collectors = json_get(store, "collectors");
    json_add_raw(out, "held_servers", json_raw(json_get(store, "held_servers")));
    json_add_raw(out, "counts", json_raw(status->is_sample ? json_get(store, "counts") : NULL));
    json_add_raw(out, "collectors",
                 json_is(collectors, JSON_ARRAY) ? json_raw(collectors) : str("[]"));
    buf_printf(out, ",\"processes\":[%s],\"workspaces\":[%s],\"servers\":[%s],\"runs\":[%s]}",
               buf_text(&status->processes), buf_text(&status->workspaces),
               buf_text(&status->servers), buf_text(&status->runs));
}

static void put_status(Buf *out, StatusReport *status) {
    SCOPED(Buf) facts = {0};
    SCOPED(JsonDoc) doc = {0};
    put_facts(&facts, status);
    buf_putc(out, '{');
    json_add_spliced(out, json_inside(buf_str(&facts)));
    problems_add_json(out, json_parse(&doc, buf_str(&facts), IGNORE_ERROR));
    buf_putc(out, '}');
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
    say("Supervisor  %s", status->draining    ? "draining, and then stops"
                          : status->on_demand ? "started on demand; exits when idle"
                                              : "serving");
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

static bool status_read(StatusReport *status, const Options *options, Error *error) {
    bool absent;
    if (!(status->state_dir = state_dir_choose(options->state_dir, error)))
        return false;
    AUTO(Link) *link = connect_running(options, &absent, error);
    if (link && status_gather(status, link, error))
        return true;
    if (link ? error->code != ERROR_CLOSED || status->config : !absent)
        return false;
    /* A user's own supervisor is meant to come and go. One that exits takes its socket away. */
    if (state_is_system(status->state_dir))
        error_set(&status->down, SYSTEM_IS_DOWN, status->state_dir);
    else if (error->code == ERROR_STALE_SOCKET)
        error_set(&status->down, "the supervisor was killed, or its machine went down. "
                                 "`postern audit verify` shows any gap");
    add_next_policy(status, options, status->state_dir);
    return true;
}

bool status_sample(const Options *options, Buf *document, Error *error) {
    SCOPED(StatusReport) status = {.is_sample = true};
    if (!status_read(&status, options, error))
        return false;
    put_status(document, &status);
    return true;
}

static void show_problems(const Json *problems) {
    SCOPED(Strings) texts = {0};
    JSON_EACH (problem, problems)
        say("%s: %s", member_text(&texts, problem, "kind"), member_text(&texts, problem, "text"));
    if (!json_first(problems, JSON_ARRAY))
        say("Nothing needs a person.");
}

int status_main(const Options *options) {
    SCOPED(StatusReport) status = {0};
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    Error error;
    if (!status_read(&status, options, &error))
        return fail(&error);
    if (options->check && !status.config)
        status.has_health = log_health_find(options, &status.health, IGNORE_ERROR);
    AUTO_FREE char *here = getcwd(NULL, 0);
    bypass_warnings(&status.hook_warnings, here ?: "/");
    put_status(&text, &status);
    const Json *document = json_parse(&doc, buf_str(&text), &error);
    if (!document)
        return fail(&error);
    const Json *problems = json_get(document, "problems");
    if (options->json) {
        print_json(buf_str(&text));
    } else if (options->check) {
        show_problems(problems);
    } else if (status.config) {
        show_status(document, &status);
    } else if (state_is_system(status.state_dir)) {
        log_line("%s", status.down.text);
    } else {
        say("No supervisor is running for %s.", status.state_dir);
        say("One starts when an agent connects, or with `postern serve`.");
    }
    if (options->check)
        return json_first(problems, JSON_ARRAY) ? EXIT_FAILURE : EXIT_SUCCESS;
    LIST_EACH (warning, options->json ? NULL : strings_list(&status.hook_warnings))
        say("warning: %s", warning);
    return status.config ? EXIT_SUCCESS : EXIT_FAILURE;
}
