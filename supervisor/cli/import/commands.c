/* Copying agents' rules about commands and files. See agent_rules.h. */
#include "protocol/config/protect.h"
#include "protocol/json/splice.h"
#include "protocol/redact/redact.h"
#include "supervisor/cli/import/import.h"
#include "supervisor/cli/output.h"

/* A project's allows count only if it is being imported, or the agent already trusts it. */
static bool may_allow_in(const Origin *origin, const char *folder) {
    VEC_EACH (settings, &origin->settings)
        if ((*settings)->may_allow && (*settings)->document.source.path && (*settings)->folder &&
            streq((*settings)->folder, folder))
            return true;
    return false;
}

static bool is_wanted(const AgentRules *rules, const AgentRule *rule, const Origin *origin) {
    if (rule->own_shell || rule->effect != EFFECT_ALLOW)
        return !rule->own_shell;
    /* Without a hook its own shell stays as it was, so nothing calls for so wide an allow. In
     * opencode it is just the default spelt out, and must not come to hold for every agent. */
    if ((!origin->agent->has_hook || origin->agent->kind == AGENT_OPENCODE) &&
        strstr(rule->json, "\"commandGlob\":\"*\""))
        return false;
    return !rules->no_allows && (!rule->folder || may_allow_in(origin, rule->folder));
}

/* People also deny reading what would only waste the model's context, or the whole system. Programs
 * cannot do without those. */
static bool programs_need(const char *glob) {
    AUTO_FREE char *copy = xstrdup(glob);
    bool named = false;
    LIST_EACH (folder, LIST("/bin", "/dev", "/etc", "/lib", "/proc", "/sys", "/usr"))
        if (path_within(glob, folder))
            return true;
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        named |= part[strspn(part, "*.~")] != '\0';
        if (list_has(LIST(".cache", ".git", ".gradle", ".next", ".venv", "__pycache__", "bin",
                          "build", "coverage", "dist", "go.sum", "node_modules", "obj", "out",
                          "target", "vendor", "venv", "*.log", "*.map", "*.min.js", "*.pyc"),
                     part) ||
            path_ends_with(part, ".lock") || strstr(part, "-lock."))
            return true;
    }
    return !named || streq(glob, "/tmp") || streq(glob, "/tmp/**");
}

/* A rule sees only the files that a command names. `grep -r` and scripts need the sandbox. */
static bool protect_unreadable(Import *import, const AgentRule *rule, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Strings) path = {0};
    const Json *source = json_parse(&doc, str(rule->json), error);
    if (rule->effect != EFFECT_DENY || !json_string_is(json_get(source, "access"), "read"))
        return true;
    config_path_in(&path, import, rule->folder, LIST("permissions", "protect"));
    JSON_EACH (each, json_get(json_get(json_get(source, "args"), "path"), "glob")) {
        AUTO_FREE char *glob = json_cstring(each);
        const size_t before = import->config.source.bytes.len;
        if (!glob || programs_need(glob) || !protect_pattern_check(glob, IGNORE_ERROR))
            continue;
        if (!document_append(&import->config, strings_list(&path), json_raw(each), error))
            return false;
        if (import->config.source.bytes.len != before)
            say("  protected path from %s: %s", rule->file, glob);
    }
    return true;
}

static bool copy_rule(Import *import, const AgentRule *rule, Error *error) {
    SCOPED(Strings) path = {0};
    const size_t before = import->config.source.bytes.len;
    config_path_in(&path, import, rule->folder, LIST("permissions", "rules"));
    if (!document_append(&import->config, strings_list(&path), str(rule->json), error))
        return false;
    if (import->config.source.bytes.len == before)
        return true;
    /* A saved allow is a command that was really run, perhaps with a token in it. */
    AUTO(Redactor) *redactor = redactor_new(NULL);
    SCOPED(Buf) shown = {0};
    redact_text(redactor, &shown, str(rule->json));
    say("  rule from %s: %s", rule->file, buf_text(&shown));
    return true;
}

static void withhold_hook(Import *import, const char *agent, bool hooked, const char *why) {
    Error error;
    if (list_has(strings_list(&import->unhookable), agent))
        return;
    strings_add(&import->unhookable, agent);
    error_set(&error, "%s%s", why,
              hooked && !import->options->no_hook ? ". So the hook is not installed" : "");
    import_trouble(import, &error);
}

static void report_gaps(Import *import, const AgentRules *rules, const char *agent, bool hooked) {
    AUTO_FREE char *own = agent_file(import, "~/.gemini/settings.json", NULL);
    if (rules->problem) {
        AUTO_FREE char *why = xprintf("cannot copy all of %s's rules: %s", agent, rules->problem);
        withhold_hook(import, agent, hooked, why);
    }
    LIST_EACH (file, import->options->no_hook ? NULL : strings_list(&rules->allowlists)) {
        AUTO_FREE char *why = xprintf("%s lets %s run only the commands that it lists, and the "
                                      "hook turns each into a `postern exec`",
                                      file, agent);
        if (!streq(file, own))
            withhold_hook(import, agent, hooked, why);
    }
}

static bool copy_agent(Import *import, const Origin *origin, Error *error) {
    SCOPED(AgentRules) rules = {0};
    SCOPED(Strings) projects = {0};
    const char *agent = origin->agent->name;
    strings_add(&projects, import->workspace);
    for (size_t i = 0; i < origin->settings.count; i++)
        if (origin->settings.data[i]->folder)
            strings_add_once(&projects, origin->settings.data[i]->folder);
    agent_rules_read(&rules, agent, import->home, NULL);
    LIST_EACH (project, strings_list(&projects))
        agent_rules_read(&rules, agent, import->home, project);
    VEC_EACH (rule, &rules.rules)
        if (is_wanted(&rules, rule, origin) &&
            !(copy_rule(import, rule, error) && protect_unreadable(import, rule, error)))
            return false;
    report_gaps(import, &rules, agent, origin->agent->has_hook);
    return true;
}

bool commands_copy(Import *import, Error *error) {
    VEC_EACH (origin, &import->origins)
        if (!copy_agent(import, *origin, error))
            return false;
    return true;
}
