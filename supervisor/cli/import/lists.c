/* An agent's allow and deny lists name tools that go away with the switch, so they become rules. */
#include "protocol/config/keys.h"
#include "supervisor/cli/import/import.h"
#include "supervisor/cli/output.h"

#include <ctype.h>
#include <fnmatch.h>

#define MAX_PATTERN_BYTES 512

/* One file's lists, held against one server. */
typedef struct Carry {
    Import *import;
    const Origin *origin;
    const ImportedServer *server;
    const char *folder; /* where they hold; NULL for everywhere */
    bool may_allow;
    Error *error;
    bool failed; /* in a callback */
} Carry;

static bool add_rule(const Carry *carry, const char *effect, const char *tool) {
    SCOPED(Strings) path = {0};
    SCOPED(Buf) rule = {0};
    Document *config = &carry->import->config;
    if (!*tool || (streq(effect, "allow") && !carry->may_allow))
        return true;
    buf_putc(&rule, '{');
    json_add_text(&rule, "effect", effect);
    json_add_text(&rule, "server", carry->server->as);
    json_add_text(&rule, "tool", tool);
    buf_putc(&rule, '}');
    config_path_in(&path, carry->import, carry->folder, LIST("permissions", "rules"));
    size_t before = config->source.bytes.len;
    if (!document_append(config, strings_list(&path), buf_str(&rule), carry->error))
        return false;
    if (config->source.bytes.len != before)
        say("  rule: %s the tool %s of %s%s%s", effect, tool, carry->server->as,
            carry->folder ? ", in " : "", carry->folder ? carry->folder : "");
    return true;
}

/* Adds the globs for a tool's own name that, after the prefix, match what the pattern does.
 * After `db_`, `*_drop*` leaves both `drop*` and itself. */
static void add_globs_after(Strings *globs, const char *pattern, const char *prefix) {
    for (size_t length = strlen(pattern); length > 0; length--) {
        AUTO_FREE char *head = str_dup((Str){pattern, length});
        if (pattern[length] != '*' && fnmatch(head, prefix, 0) == 0)
            strings_add(globs, pattern + length - (pattern[length - 1] == '*'));
    }
}

/* What an agent puts before a server's tools. */
static void find_prefixes(Strings *prefixes, AgentKind kind, const char *server) {
    AUTO_FREE char *plain = xstrdup(server);
    for (char *at = plain; *at; at++)
        *at = isalnum((unsigned char)*at) || *at == '-' ? *at : '_';
    LIST_EACH (name, LIST(server, plain)) {
        if (kind == AGENT_GEMINI) {
            strings_add_owned(prefixes, xprintf("mcp_%s_", name));
            strings_add_owned(prefixes, xprintf("%s__", name));
        } else {
            strings_add_owned(prefixes, kind == AGENT_OPENCODE ? xprintf("%s_", name)
                                        : kind == AGENT_CURSOR ? xprintf("%s:", name)
                                                               : xprintf("mcp__%s__", name));
        }
    }
}

static bool carry_pattern(const Carry *carry, const char *effect, const Json *written) {
    AgentKind kind = carry->origin->agent->kind;
    SCOPED(Strings) prefixes = {0};
    SCOPED(Strings) tools = {0};
    AUTO_FREE char *text = json_cstring(written);
    if (!text || strlen(text) > MAX_PATTERN_BYTES)
        return true;
    bool wrapped = kind == AGENT_CURSOR && starts_with(text, "Mcp(");
    bool allow = streq(effect, "allow");
    char *pattern = text + (wrapped ? strlen("Mcp(") : 0), *end = strpbrk(pattern, "()");
    /* A limit on arguments cannot be carried over, so it must not become a plain allow. */
    if (end && !wrapped && ((allow && !streq(end, "(*)")) || kind == AGENT_CURSOR))
        return true;
    if (end)
        *end = '\0';
    /* Claude Code ignores an allow with a wildcard for the server. */
    if (allow && kind == AGENT_CLAUDE && strcspn(pattern, "*") <= strlen("mcp__") &&
        strchr(pattern, '*'))
        return true;
    find_prefixes(&prefixes, kind, carry->server->name);
    AUTO_FREE char *whole_server = xprintf("%s__", pattern);
    LIST_EACH (prefix, strings_list(&prefixes)) {
        if (streq(whole_server, prefix))
            return add_rule(carry, effect, "*");
        add_globs_after(&tools, pattern, prefix);
    }
    /* Gemini CLI also takes a tool's bare name. */
    bool bare =
        kind == AGENT_GEMINI && !end && !strstr(pattern, "__") && !starts_with(pattern, "mcp_");
    if (bare && !allow)
        strings_add(&tools, pattern);
    LIST_EACH (tool, strings_list(&tools))
        if (!add_rule(carry, effect, tool))
            return false;
    return true;
}

static bool carry_list(const Carry *carry, const char *effect, const Json *list) {
    JSON_EACH (item, list)
        if (!carry_pattern(carry, effect, item))
            return false;
    return true;
}

/* opencode's: from a pattern to its effect, or to false. */
static bool carry_map(const Carry *carry, const Json *map) {
    JSON_EACH_MEMBER (pattern, value, map) {
        const Json *verdict = json_get(value, "*") ?: value;
        const char *effect = json_is_false(verdict) || json_string_is(verdict, "deny") ? "deny"
                             : json_string_is(verdict, "ask")                          ? "ask"
                             : json_string_is(value, "allow")                          ? "allow"
                                                                                       : NULL;
        if (effect && !carry_pattern(carry, effect, pattern))
            return false;
    }
    return true;
}

static bool carry_settings(const Carry *carry, const Json *settings) {
    static const struct {
        const char *section, *key, *effect;
    } lists[] = {
        {"permissions", "deny", "deny"},          {"permissions", "ask", "ask"},
        {"permissions", "allow", "allow"},        {"tools", "exclude", "deny"},
        {"tools", "confirmationRequired", "ask"}, {"tools", "allowed", "allow"},
        {NULL, "excludeTools", "deny"},           {NULL, "allowedTools", "allow"},
        {NULL, "mcpAllowlist", "allow"},
    };
    if (settings_switch_off(settings, carry->origin, carry->server->name) &&
        !carry->server->disabled)
        return add_rule(carry, "deny", "*");
    for (size_t i = 0; i < COUNT(lists); i++) {
        const Json *section = lists[i].section ? json_get(settings, lists[i].section) : settings;
        if (!carry_list(carry, lists[i].effect, json_get(section, lists[i].key)))
            return false;
    }
    return carry->origin->agent->kind != AGENT_OPENCODE ||
           (carry_map(carry, json_get(settings, "tools")) &&
            carry_map(carry, json_get(settings, "permission")));
}

/* Codex's modes "auto" and "writes" go by a tool's hints, as Postern does with no rule. */
static bool carry_approval_modes(const Carry *carry, const Json *entry) {
    const Json *usual = json_get(entry, "default_tools_approval_mode");
    const bool approves = json_string_is(usual, "approve");
    JSON_EACH_MEMBER (key, settings, json_get(entry, "tools")) {
        AUTO_FREE char *tool = json_cstring(key);
        const Json *mode = json_get(settings, "approval_mode");
        const char *effect = json_string_is(mode, "approve")                        ? "allow"
                             : json_string_is(mode, "prompt") || (mode && approves) ? "ask"
                                                                                    : NULL;
        if (tool && effect && !add_rule(carry, effect, tool))
            return false;
    }
    return approves ? add_rule(carry, "allow", "*")
                    : !json_string_is(usual, "prompt") || add_rule(carry, "ask", "*");
}

static bool carry_entry(const Carry *carry) {
    const Json *entry = carry->server->source;
    if (carry->origin->agent->kind == AGENT_CODEX)
        return carry_approval_modes(carry, entry);
    LIST_EACH (key, LIST("autoApprove", "alwaysAllow"))
        JSON_EACH (item, json_get(entry, key)) {
            AUTO_FREE char *tool = json_cstring(item);
            if (tool && !add_rule(carry, "allow", tool))
                return false;
        }
    return !json_is_true(json_get(entry, "trust")) || add_rule(carry, "allow", "*");
}

static void carry_policy_tool(Carry *carry, const char *effect, const Json *server,
                              const Json *tool) {
    AUTO_FREE char *name = json_cstring(tool);
    const bool ours = json_string_in(server, LIST("*", carry->server->name));
    if (ours && !(name && starts_with(name, "mcp_")))
        carry->failed |= !add_rule(carry, effect, name ?: "*");
    else if ((ours || !server) && name && (starts_with(name, "mcp_") || strstr(name, "__")))
        carry->failed |= !carry_pattern(carry, effect, tool);
}

/* One of Gemini CLI's policies. A limit on arguments is dropped, so only a refusal is carried. */
static void carry_policy(void *context, const Json *rule) {
    const Json *decision = json_get(rule, "decision"), *tools = json_get(rule, "toolName");
    const Json *server = json_get(rule, "mcpName"), *modes = json_get(rule, "modes");
    const char *effect = json_string_is(decision, "ask_user") ? "ask" : "deny";
    if (json_string_is(decision, "allow") ||
        (json_string_is(json_first(modes, JSON_ARRAY), "plan") && modes->count == 1))
        return;
    JSON_EACH (tool, tools)
        carry_policy_tool(context, effect, server, tool);
    if (!json_is(tools, JSON_ARRAY))
        carry_policy_tool(context, effect, server, tools);
}

static bool carry_all(Carry *carry) {
    const char *own = carry->server->folder;
    if (carry->origin->agent->kind == AGENT_GEMINI)
        agent_rules_each_policy(carry->import->home, carry_policy, carry);
    if (carry->failed || !carry_entry(carry))
        return false;
    VEC_EACH (each, &carry->origin->settings) {
        const AgentSettings *settings = *each;
        if (own && settings->folder && !path_within(settings->folder, own))
            continue;
        carry->folder = settings->folder ? settings->folder : own;
        carry->may_allow = settings->may_allow;
        if (!carry_settings(carry, settings->root))
            return false;
    }
    return true;
}

bool lists_copy(Import *import, const Origin *origin, Error *error) {
    VEC_EACH (server, &origin->servers)
        if (server->progress != SERVER_LEFT &&
            !carry_all(&(Carry){import, origin, server, server->folder, true, error}))
            return false;
    return true;
}
