/* An agent's allow and deny lists name tools that go away with the switch, so they become rules. */
#include "protocol/config/keys.h"
#include "supervisor/cli/import/import.h"
#include "supervisor/cli/output.h"

#include <ctype.h>
#include <fnmatch.h>

#define MOST_PATTERN_BYTES 512

/* One file's lists, held against one server. */
typedef struct Carry {
    Import *import;
    const Origin *origin;
    const Server *server;
    const char *folder; /* where they hold; NULL for everywhere */
    bool may_allow;
    Error *error;
} Carry;

static bool names(const Json *list, const char *name) {
    JSON_EACH (item, list)
        if (json_string_is(item, name) || json_string_is(json_get(item, "serverName"), name))
            return true;
    return false;
}

static bool switches_off(const Json *settings, const Origin *origin, const char *name) {
    const Json *mcp = json_get(settings, "mcp");
    const Json *allowed[] = {json_get(mcp, "allowed"), json_get(settings, "allowMCPServers")};
    for (size_t i = 0; i < COUNT(allowed); i++)
        if (json_is(allowed[i], JSON_ARRAY) && !names(allowed[i], name))
            return true;
    LIST_EACH (key, LIST("excludeMCPServers", "disabledMcpServers", "deniedMcpServers"))
        if (names(json_get(settings, key), name))
            return true;
    return names(json_get(mcp, "excluded"), name) ||
           (origin->agent->kind == AGENT_OPENCODE &&
            json_is_false(json_get(json_get(mcp, name), "enabled"))) ||
           (origin->folder && names(json_get(settings, "disabledMcpjsonServers"), name));
}

/* ---- From a pattern to a rule ---- */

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

/* What is left of a glob for a tool's own name, once it has matched the prefix. NULL if it cannot.
 */
static const char *glob_after(const char *pattern, const char *prefix) {
    for (size_t length = strlen(pattern); length > 0; length--) {
        AUTO_FREE char *head = str_dup((Str){pattern, length});
        if (fnmatch(head, prefix, 0) == 0)
            return pattern + length - (pattern[length - 1] == '*');
    }
    return NULL;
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

static bool is_about_shell(const char *pattern) {
    AUTO_FREE char *tool = str_dup((Str){pattern, strcspn(pattern, "(")});
    return list_has(LIST("Bash", "bash", "Shell", "run_shell_command"), tool);
}

static bool carry_pattern(const Carry *carry, const char *effect, const Json *written) {
    AgentKind kind = carry->origin->agent->kind;
    SCOPED(Strings) prefixes = {0};
    AUTO_FREE char *text = json_cstring(written);
    if (!text || strlen(text) > MOST_PATTERN_BYTES)
        return true;
    bool wrapped = kind == AGENT_CURSOR && starts_with(text, "Mcp(");
    bool allow = streq(effect, "allow");
    char *pattern = text + (wrapped ? strlen("Mcp(") : 0), *end = strpbrk(pattern, "()");
    if (streq(effect, "deny") && is_about_shell(pattern))
        carry->import->shell_limits = true;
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
        const char *tool = streq(whole_server, prefix) ? "*" : glob_after(pattern, prefix);
        if (tool)
            return add_rule(carry, effect, tool);
    }
    /* Gemini CLI also takes a tool's bare name. */
    bool bare =
        kind == AGENT_GEMINI && !end && !strstr(pattern, "__") && !starts_with(pattern, "mcp_");
    return allow || !bare || add_rule(carry, effect, pattern);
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
        {"permissions", "deny", "deny"},   {"permissions", "ask", "ask"},
        {"permissions", "allow", "allow"}, {"tools", "exclude", "deny"},
        {"tools", "allowed", "allow"},     {NULL, "excludeTools", "deny"},
        {NULL, "allowedTools", "allow"},   {NULL, "mcpAllowlist", "allow"},
    };
    if (switches_off(settings, carry->origin, carry->server->name) && !carry->server->disabled)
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

static bool carry_entry(const Carry *carry) {
    const Json *entry = carry->server->source;
    LIST_EACH (key, LIST("autoApprove", "alwaysAllow"))
        JSON_EACH (item, json_get(entry, key)) {
            AUTO_FREE char *tool = json_cstring(item);
            if (tool && !add_rule(carry, "allow", tool))
                return false;
        }
    return !json_is_true(json_get(entry, "trust")) || add_rule(carry, "allow", "*");
}

/* ---- Finding the lists ---- */

void settings_free(Settings *settings) {
    document_clear(&settings->document);
    free(settings->folder);
    free(settings);
}

static Settings *add_settings(Origin *origin, const char *folder, bool may_allow) {
    Settings *settings = *vec_push(&origin->settings, NEW(Settings));
    settings->folder = folder ? xstrdup(folder) : NULL;
    settings->may_allow = may_allow;
    return settings;
}

/* The agent's files in one project, or with no folder those in the home. */
static bool load_files(const Import *import, Origin *origin, const char *folder, bool may_allow,
                       Error *error) {
    LIST_EACH (name, origin->agent->settings) {
        if (agent_file_is_personal(name) != !folder)
            continue;
        AUTO_FREE char *path = agent_file(import, name, folder);
        Settings *settings = add_settings(origin, folder, may_allow);
        if (!document_load(&settings->document, path, error))
            return error_prefix(error, "cannot read the allow and deny lists");
        settings->root = settings->document.source.root;
    }
    return true;
}

/* Claude Code remembers each project that it has worked in, and what is switched off there. */
static bool load_projects(const Import *import, Origin *origin, const Json *root, Error *error) {
    JSON_EACH_MEMBER (key, project, json_get(root, "projects")) {
        AUTO_FREE char *spelt = json_cstring(key);
        AUTO_FREE char *folder = spelt && spelt[0] == '/' ? realpath(spelt, NULL) : NULL;
        if (!folder || (origin->folder && !streq(folder, origin->folder)))
            continue;
        add_settings(origin, folder, true)->root = project;
        bool trusted = !json_is_false(json_get(project, "hasTrustDialogAccepted"));
        if (!streq(folder, import->home) && !load_files(import, origin, folder, trusted, error))
            return false;
    }
    return true;
}

bool lists_load(const Import *import, Origin *origin, Error *error) {
    const char *folder = origin->folder ? origin->folder : import->workspace;
    const Json *root = origin->document.source.root;
    add_settings(origin, origin->folder, true)->root = root;
    /* A project's own allow list counts only if the project itself is being imported. */
    if (!load_files(import, origin, NULL, true, error) ||
        (!streq(folder, import->home) &&
         !load_files(import, origin, folder, origin->folder != NULL, error)))
        return false;
    if (origin->folder && origin->agent->kind == AGENT_CLAUDE) {
        AUTO_FREE char *path = agent_file(import, origin->agent->files[0], NULL);
        Document *personal = &add_settings(origin, NULL, false)->document;
        if (!document_load(personal, path, error))
            return false;
        root = personal->source.root;
    }
    return load_projects(import, origin, root, error);
}

bool lists_disable(const Origin *origin, const Server *server) {
    VEC_EACH (each, &origin->settings) {
        const char *folder = (*each)->folder;
        if ((!folder || (server->folder && streq(folder, server->folder))) &&
            switches_off((*each)->root, origin, server->name))
            return true;
    }
    return false;
}

static bool carry_all(Carry *carry) {
    const char *own = carry->server->folder;
    if (!carry_entry(carry))
        return false;
    VEC_EACH (each, &carry->origin->settings) {
        const Settings *settings = *each;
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
