/* Gemini CLI's lists of tools, and its policy files. */
#include "protocol/config/pattern.h"
#include "supervisor/cli/agent_rules/reader.h"

#define SHELL_NAMES LIST("run_shell_command", "ShellTool")
/* It tests each part of a command line on its own. */
#define PART_START "(?:^|[;&|(`\\n])\\s*"
#define ARGUMENT_START "\"command\":\""

static char *shell_specifier(const Json *item) {
    AUTO_FREE char *entry = json_cstring(item);
    return entry ? entry_specifier(entry, SHELL_NAMES) : NULL;
}

static void read_list(Reader *reader, Effect effect, const Json *list) {
    JSON_EACH (item, list) {
        AUTO_FREE char *prefix = shell_specifier(item);
        if (prefix)
            reader_add_prefix(reader, effect, prefix, 2);
    }
}

/* What `postern import` adds to an allowlist, so that the rewritten command passes. */
static bool is_posterns(const char *prefix) {
    return path_ends_with(prefix, "/postern exec") || path_ends_with(prefix, "/postern' exec");
}

/* An allowlist that names some commands forbids the rest. `tools.core` does even if it names none,
 * and it is no licence to run them unasked. */
static void read_allowlist(Reader *reader, const Json *list, bool core) {
    Reader own = {reader->out, reader->home, reader->path, reader->folder};
    bool narrows = core && json_is(list, JSON_ARRAY), whole = false, has_postern = false;
    JSON_EACH (item, list) {
        AUTO_FREE char *prefix = shell_specifier(item);
        if (!prefix)
            continue;
        narrows = true;
        whole |= !prefix[0];
        has_postern |= is_posterns(prefix);
        if (!is_posterns(prefix))
            reader_add_prefix(&own, EFFECT_ALLOW, prefix, 1)->own_shell = core;
    }
    if (narrows && !whole) {
        reader_add_glob(&own, EFFECT_DENY, "*", 0)->own_shell = !core;
        if (!has_postern)
            strings_add_once(&reader->out->allowlists, reader->path);
    }
    reader_finish(&own);
}

static void read_policy_paths(Reader *reader, const Json *paths) {
    JSON_EACH (item, paths) {
        AUTO_FREE char *written = json_cstring(item);
        if (!written)
            continue;
        AUTO_FREE char *path = path_as_spelt(written, reader->folder ?: reader->home, reader->home);
        AUTO_FREE char *file = glob_escape(path);
        AUTO_FREE char *inside = xprintf("%s/*.toml", file);
        LIST_EACH (pattern, LIST(file, inside))
            reader_read_files(reader, pattern, gemini_read_policies);
    }
}

void gemini_read_settings(Reader *reader, const Json *root) {
    const Json *tools = json_get(root, "tools");
    read_list(reader, EFFECT_DENY, json_get(tools, "exclude"));
    read_list(reader, EFFECT_DENY, json_get(root, "excludeTools"));
    read_list(reader, EFFECT_ASK, json_get(tools, "confirmationRequired"));
    read_allowlist(reader, json_get(tools, "allowed") ?: json_get(root, "allowedTools"), false);
    read_allowlist(reader, json_get(tools, "core") ?: json_get(root, "coreTools"), true);
    read_policy_paths(reader, json_get(root, "policyPaths"));
    read_policy_paths(reader, json_get(root, "adminPolicyPaths"));
}

static bool is_about_shell(const Json *rule) {
    const Json *name = json_get(rule, "toolName");
    List names = LIST("run_shell_command", "ShellTool", "*");
    if (json_get(rule, "mcpName") || json_get(rule, "toolAnnotations"))
        return false;
    JSON_EACH (item, name)
        if (json_string_in(item, names))
            return true;
    return !name || json_string_in(name, names);
}

/* Both kinds are matched against the call's arguments as JSON, where a quote ends the command. */
static void add_regex(Reader *reader, Effect effect, const Json *rule) {
    const Json *from_start = json_get(rule, "commandRegex");
    AUTO_FREE char *written = json_cstring(from_start ?: json_get(rule, "argsPattern"));
    char *regex = written;
    const bool keyed = regex && !from_start && starts_with(regex, ARGUMENT_START);
    regex += keyed ? strlen(ARGUMENT_START) : 0;
    /* This is about another tool's argument. */
    if (regex && !from_start && !keyed && !strstr(regex, "command") && strstr(regex, "\":"))
        return;
    SCOPED(Buf) own = {0};
    buf_puts(&own, from_start || keyed ? PART_START "(?:" : "(?:");
    for (const char *at = regex; at && *at; at++) {
        if (starts_with(at, "[^\"]")) {
            buf_puts(&own, "[\\s\\S]");
            at += 3;
        } else if (streq(at, "\"")) {
            buf_puts(&own, "\\s*(?:$|[;&|)`\\n])");
        } else {
            buf_putc(&own, *at);
        }
    }
    buf_putc(&own, ')');
    if (!regex || strchr(own.data, '"') || strstr(own.data, "\\\\"))
        reader_fail(reader,
                    "the pattern %s depends on how a command is written in JSON; use "
                    "commandPrefix, or commandRegex with no quote",
                    written ?: "");
    else
        reader_add_regex(reader, effect, own.data);
}

static void read_policy(Reader *reader, const Json *rule) {
    const Json *decision = json_get(rule, "decision"), *prefixes = json_get(rule, "commandPrefix");
    const Effect effect = json_string_is(decision, "allow")      ? EFFECT_ALLOW
                          : json_string_is(decision, "ask_user") ? EFFECT_ASK
                                                                 : EFFECT_DENY;
    const double priority = json_double(json_get(rule, "priority"), 0);
    const long rank = priority >= 0 && priority < 1000 ? (long)priority : 0;
    const bool regex = json_get(rule, "commandRegex") || json_get(rule, "argsPattern");
    const Json *modes = json_get(rule, "modes");
    bool usual = !json_first(modes, JSON_ARRAY), only_plan = !usual;
    JSON_EACH (mode, modes) {
        usual |= json_string_is(mode, "default");
        only_plan &= json_string_is(mode, "plan");
    }
    const bool always = usual && !json_get(rule, "subagent") && !json_get(rule, "interactive");
    /* It still applies a rule about the whole tool itself, and knows when that holds. */
    if (!always && (effect == EFFECT_ALLOW || only_plan || (!prefixes && !regex)))
        return;
    const bool several = json_is(prefixes, JSON_ARRAY);
    for (const Json *item = several ? json_first(prefixes, JSON_ARRAY) : prefixes; item;
         item = several ? json_after(prefixes, item) : NULL) {
        AUTO_FREE char *prefix = json_cstring(item);
        if (prefix && (prefix[0] || effect != EFFECT_ALLOW))
            reader_add_prefix(reader, effect, prefix, rank);
    }
    if (!prefixes && regex && effect != EFFECT_ALLOW)
        add_regex(reader, effect, rule);
    if (prefixes || regex)
        return;
    reader_add_glob(reader, effect, "*", rank);
    if (effect == EFFECT_DENY)
        strings_add_once(&reader->out->allowlists, reader->path);
}

static void take_policy(Reader *reader, const Json *rule) {
    if (reader->each_policy)
        reader->each_policy(reader->context, rule);
    else if (is_about_shell(rule))
        read_policy(reader, rule);
}

void gemini_read_policies(Reader *reader, const Json *root) {
    JSON_EACH (table, root) {
        if (json_string_is(json_get(table, ""), "rule"))
            take_policy(reader, table);
        JSON_EACH (rule, json_get(table, "rule"))
            take_policy(reader, rule);
    }
}
