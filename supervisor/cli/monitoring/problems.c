#include "supervisor/cli/monitoring/problems.h"

#include "supervisor/cli/output.h"

#define MAX_LAG_SECONDS 300

const char *const problem_names[PROBLEM_KINDS] = {
    "down",   "log",    "policy",   "protection", "collector",
    "broker", "server", "approval", "pin",        "hook",
};

PRINTF(3, 4) static void add(Buf *out, ProblemKind kind, const char *format, ...) {
    SCOPED(Buf) text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    json_put_comma(out);
    buf_putc(out, '{');
    json_add_text(out, "kind", problem_names[kind]);
    json_add_string(out, "text", buf_str(&text));
    buf_putc(out, '}');
}

static void check_collector(Buf *out, const Json *collector) {
    SCOPED(Strings) texts = {0};
    const char *name = member_text(&texts, collector, "name");
    if (json_get(collector, "problem"))
        add(out, PROBLEM_COLLECTOR, "collector %s: %s", name,
            member_text(&texts, collector, "problem"));
    else if (json_double(json_get(collector, "lag_seconds"), 0) > MAX_LAG_SECONDS)
        add(out, PROBLEM_COLLECTOR, "collector %s is %s s behind", name,
            member_text(&texts, collector, "lag_seconds"));
}

static void check_workspaces(Buf *out, const Json *status) {
    SCOPED(Strings) texts = {0};
    JSON_EACH (workspace, json_get(status, "workspaces")) {
        const char *path = member_text(&texts, workspace, "workspace");
        if (!json_is_true(json_get(workspace, "answering")))
            add(out, PROBLEM_BROKER, "%s: the broker does not answer",
                path[0] ? path : "global servers");
    }
    JSON_EACH (server, json_get(status, "servers"))
        if (json_string_in(json_get(server, "state"), LIST("failed", "off")))
            add(out, PROBLEM_SERVER, "server %s: %s", member_text(&texts, server, "name"),
                member_text(&texts, server, "problem"));
    JSON_EACH (warning, json_get(status, "hook_warnings")) {
        AUTO_FREE char *text = json_cstring(warning);
        add(out, PROBLEM_HOOK, "%s", text ?: "?");
    }
}

void problems_add_json(Buf *out, const Json *status) {
    SCOPED(Strings) texts = {0};
    const Json *audit = json_get(status, "audit"), *pending = json_get(status, "pending");
    json_open(out, "problems", '[');
    if (json_get(status, "down"))
        add(out, PROBLEM_DOWN, "%s", member_text(&texts, status, "down"));
    if (json_get(audit, "problem"))
        add(out, PROBLEM_LOG, "audit log: %s. %s", member_text(&texts, audit, "problem"),
            member_text(&texts, audit, "remedy"));
    if (json_get(status, "policy_problem"))
        add(out, PROBLEM_POLICY, "%s", member_text(&texts, status, "policy_problem"));
    if (json_string_is(json_get(json_get(status, "protection"), "level"), "none"))
        add(out, PROBLEM_PROTECTION, "nothing can be sandboxed here; see `postern doctor`");
    JSON_EACH (collector, json_get(status, "collectors"))
        check_collector(out, collector);
    check_workspaces(out, status);
    if (json_double(json_get(pending, "count"), 0) > 0)
        add(out, PROBLEM_APPROVAL, "requests that wait for a decision: %s; see `postern pending`",
            member_text(&texts, pending, "count"));
    if (json_double(json_get(status, "held_servers"), 0) > 0)
        add(out, PROBLEM_PIN, "servers whose changed tools are held: %s; see `postern pins --all`",
            member_text(&texts, status, "held_servers"));
    buf_putc(out, ']');
}
