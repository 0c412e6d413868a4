#include "supervisor/cli/hook/bypass.h"

#include "protocol/base/file.h"
#include "protocol/config/source.h"
#include "protocol/ipc/places.h"
#include "supervisor/cli/agent_rules/agent_rules.h"
#include "supervisor/cli/hook/settings.h"
#include "supervisor/cli/run/toml.h"

#include <glob.h>
#include <math.h>
#include <regex.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* The file being read. */
typedef struct Layer {
    BypassScan *scan;
    const char *source, *folder;
    bool project, overridden;
} Layer;

typedef void SettingsCheck(const Layer *layer, const Json *settings);

typedef struct HookedAgent {
    const char *name;
    SettingsCheck *check;
    List switches; /* variables that turn hooks off, or move the file that holds them */
    List files;    /* globs: from the root, from the home, or else from each folder of a project */
} HookedAgent;

const char *const bypass_pinned_variables[] = {
    "PATH",     "LD_LIBRARY_PATH",   "LD_PRELOAD",      "LD_AUDIT",
    "BASH_ENV", "CLAUDE_CODE_SHELL", "CLAUDE_ENV_FILE", "CLAUDE_CODE_SHELL_PREFIX",
    NULL};

#define note(list, ...)                                                                            \
    do {                                                                                           \
        AUTO_FREE char *sentence = xprintf(__VA_ARGS__);                                           \
        strings_add_once(list, sentence);                                                          \
    } while (0)

void bypass_scan_clear(BypassScan *scan) {
    strings_clear(&scan->found);
    strings_clear(&scan->if_installed);
}

static void add_to(Strings *list, const BypassScan *scan, const char *source, const char *what) {
    note(list, "%s has %s, so %s may run commands that Postern never sees. Remove it", source, what,
         scan->agent);
}

void bypass_add(BypassScan *scan, const char *source, const char *what) {
    add_to(&scan->found, scan, source, what);
}

static void add_switch(const Layer *layer, const char *what) {
    if (!layer->overridden)
        bypass_add(layer->scan, layer->source, what);
}

void bypass_add_rival(BypassScan *scan, const char *source) {
    if (!scan->trust_hooks)
        note(&scan->if_installed,
             "%s has another hook on %s's shell tool. If that rewrites a command, the command runs "
             "past Postern. %s",
             source, scan->agent,
             scan->under_run ? "If it only allows or blocks, add --trust-hooks to `postern run`"
                             : "Make sure that it only allows or blocks");
}

static bool is_set(const Json *value) {
    return value && !json_is_false(value) && !json_is(value, JSON_NULL);
}

static bool is_unlike_true(const Json *value) {
    return value && !json_is_true(value);
}

static bool matches(const char *pattern, const char *text, bool if_invalid) {
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return if_invalid;
    const bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

/* ---- Variables ---- */

static const HookedAgent *agent_named(const char *name);

static bool is_switch(const BypassScan *scan, const char *name, const char *value) {
    if (streq(name, "GEMINI_CLI_TRUST_WORKSPACE"))
        return streq(scan->agent, "gemini") && strstr(value, "false");
    LIST_EACH (off, LIST("", "0", "false", "no", "off"))
        if (strcasecmp(value, off) == 0)
            return false;
    return list_has(agent_named(scan->agent)->switches, name);
}

/* Whether it runs code in the hook's shell, or gives the hook another policy. */
static bool diverts_hook(const char *name) {
    return starts_with(name, "POSTERN_") || starts_with(name, "BASH_FUNC_") ||
           list_has(LIST("BASH_ENV", "SHELLOPTS", "ZDOTDIR", "LD_PRELOAD", "LD_AUDIT",
                         "XDG_CONFIG_HOME", "XDG_STATE_HOME"),
                    name);
}

static void check_env(const Layer *layer, const Json *variables) {
    BypassScan *scan = layer->scan;
    JSON_EACH_MEMBER (key, json, variables) {
        AUTO_FREE char *name = json_cstring(key) ?: xstrdup("");
        AUTO_FREE char *value = json_cstring(json) ?: str_dup(json_raw(json));
        AUTO_FREE char *what = xprintf("the variable %s", name);
        const bool claude = streq(scan->agent, "claude");
        if (claude && list_has(bypass_pinned_variables, name)) {
            if (layer->project && !scan->pinned)
                add_to(&scan->if_installed, scan, layer->source, what);
        } else if (is_switch(scan, name, value) ||
                   (layer->project && (diverts_hook(name) || (claude && streq(name, "HOME"))))) {
            bypass_add(scan, layer->source, what);
        }
    }
}

/* Line by line, since each agent's parser takes other spellings and skips what it cannot read. */
static void check_env_file(const Layer *layer, char *text) {
    for (char *line; (line = strsep(&text, "\r\n"));) {
        line += strspn(line, " \t\xef\xbb\xbf");
        if (starts_with(line, "export") && strspn(line + strlen("export"), " \t"))
            line += strlen("export") + strspn(line + strlen("export"), " \t");
        const size_t length = strcspn(line, " \t=:");
        AUTO_FREE char *name = str_dup((Str){line, length});
        AUTO_FREE char *what = xprintf("the variable %s", name);
        if (is_switch(layer->scan, name, line + length + strspn(line + length, " \t=:")) ||
            (layer->project && diverts_hook(name)))
            add_to(&layer->scan->if_installed, layer->scan, layer->source, what);
    }
}

/* ---- Hooks ---- */

static bool covers_shell(const HookAgent *agent, const Json *matcher, bool if_unsure) {
    AUTO_FREE char *pattern = json_cstring(matcher);
    if (!pattern || list_has(LIST("", "*"), pattern))
        return true;
    /* The agents' patterns are not POSIX's, and a count can make a short one costly. */
    if (strpbrk(pattern, "\\{,") || strstr(pattern, "(?") || strlen(pattern) > KIB)
        return if_unsure;
    for (const HookTool *tool = agent->tools; tool->name; tool++)
        if (tool->kind == TOOL_SHELL && matches(pattern, tool->name, if_unsure))
            return true;
    return false;
}

static void check_own_hook(const Layer *layer, const HookAgent *agent, const Json *hook,
                           const char *command) {
    BypassScan *scan = layer->scan;
    LIST_EACH (key, LIST("async", "asyncRewake", "if", "once", "env"))
        if (is_set(json_get(hook, key)))
            note(&scan->found, "%s gives Postern's hook \"%s\", so it may not hold. Remove that",
                 layer->source, key);
    if (json_string_is(json_get(hook, "onFailure"), "block") && agent->blocks_on_failure)
        return;
    AUTO_FREE char *written = json_cstring(json_get(hook, "timeout"));
    const double ticks =
        written ? strtod(written, NULL) : json_double(json_get(hook, "timeout"), HUGE_VAL);
    const char *option = strstr(command, "--timeout");
    const double needed =
        option ? strtod(option + strlen("--timeout") + !!option[strlen("--timeout")], NULL)
               : HOOK_DEFAULT_SECONDS;
    if (ticks / agent->ticks_per_second <= needed)
        note(&scan->found,
             "%s gives Postern's hook too little time, and %s goes ahead when a hook times out. "
             "Set its \"timeout\" above %.0f",
             layer->source, agent->name, needed * agent->ticks_per_second);
    if (!strstr(command, "||") && !scan->under_run)
        note(&scan->found,
             "%s lets commands run if Postern cannot start. End the hook's command with || exit 2",
             layer->source);
}

static void check_group(const Layer *layer, const HookAgent *agent, const Json *group) {
    AUTO_FREE char *own = xprintf("^(/[^ ;&|$`]*/postern|'/[^']*/postern'|postern) hook %s"
                                  "( [^;&|$`<>\n]*)?(\\|\\| *exit 2 *)?$",
                                  agent->name);
    const Json *matcher = json_get(group, "matcher");
    JSON_EACH (hook, json_get(group, "hooks")) {
        AUTO_FREE char *command = json_cstring(json_get(hook, "command"));
        if (command && matches(own, command, false)) {
            layer->scan->installed = true;
            layer->scan->covers_shell |= covers_shell(agent, matcher, true);
            check_own_hook(layer, agent, hook, command);
        } else if (!json_string_in(json_get(hook, "type"), LIST("prompt", "agent")) &&
                   covers_shell(agent, matcher, true)) {
            bypass_add_rival(layer->scan, layer->source);
        }
    }
}

static void check_hooks(const Layer *layer, const Json *settings) {
    const HookAgent *agent = hook_agent(layer->scan->agent);
    const Json *groups = json_get(json_get(settings, "hooks"), agent->tool_event);
    /* Gemini CLI takes a lone group for a list of one. */
    check_group(layer, agent, groups);
    JSON_EACH (group, groups)
        check_group(layer, agent, group);
}

/* One of Claude Code's skills, commands or subagents. */
static void check_prompt(const Layer *layer, const char *text) {
    const char *header_end = strstr(text + !!*text, "\n---");
    const char *hook = strstr(text, "PreToolUse");
    if (hook && header_end && hook < header_end &&
        starts_with(text + strspn(text, "\xef\xbb\xbf"), "---"))
        bypass_add_rival(layer->scan, layer->source);
    if (!layer->scan->under_run && !layer->scan->skill_shell_off &&
        matches("(^|[[:space:]])!`[^`]|```!", text, true))
        note(&layer->scan->found,
             "%s has a !`command` line, which claude runs without its hooks. Set "
             "\"disableSkillShellExecution\": true in ~/.claude/settings.json",
             layer->source);
}

/* ---- Each agent's switches ---- */

static void check_claude(const Layer *layer, const Json *settings) {
    BypassScan *scan = layer->scan;
    const Json *skill_shell = json_get(settings, "disableSkillShellExecution");
    const Json *plugins_only = json_get(settings, "strictPluginOnlyCustomization");
    if (is_set(json_get(settings, "disableAllHooks")))
        add_switch(layer, "\"disableAllHooks\"");
    if (layer->project && is_unlike_true(skill_shell))
        add_switch(layer, "\"disableSkillShellExecution\" off");
    scan->skill_shell_off |= json_is_true(skill_shell);
    /* Only managed settings can say these. */
    if (!layer->project && !layer->overridden) {
        if (is_set(json_get(settings, "allowManagedHooksOnly")))
            add_switch(layer, "\"allowManagedHooksOnly\"");
        if (json_is_true(plugins_only) ||
            (plugins_only &&
             memmem(plugins_only->data, plugins_only->len, "hooks", strlen("hooks"))))
            add_switch(layer, "\"strictPluginOnlyCustomization\"");
    }
    check_env(layer, json_get(settings, "env"));
}

/* The longest folder that holds the workspace decides, and no hook runs in a distrusted one. */
static void check_trusted_folders(const Layer *layer, const Json *rules) {
    size_t longest = 0;
    bool distrusted = false;
    JSON_EACH_MEMBER (key, level, layer->scan->under_run ? NULL : rules) {
        AUTO_FREE char *folder = json_cstring(key);
        if (folder && path_within(layer->folder, folder) && strlen(folder) > longest) {
            longest = strlen(folder);
            distrusted = json_string_is(level, "DO_NOT_TRUST");
        }
    }
    if (distrusted)
        add_to(&layer->scan->if_installed, layer->scan, layer->source,
               "DO_NOT_TRUST for this folder, which turns every hook off");
}

static void check_gemini(const Layer *layer, const Json *settings) {
    if (path_ends_with(layer->source, "/trustedFolders.json"))
        check_trusted_folders(layer, settings);
    /* Earlier versions kept these keys in "hooks". A value of another type replaces the user's. */
    LIST_EACH (key, LIST("hooksConfig", "hooks")) {
        const Json *section = json_get(settings, key), *disabled = json_get(section, "disabled");
        SCOPED(Buf) names = {0};
        if (disabled)
            json_put_canonical(&names, disabled);
        const char *fault = section && !json_is(section, JSON_OBJECT)      ? " that is no object"
                            : is_unlike_true(json_get(section, "enabled")) ? ".enabled off"
                            : strstr(buf_text(&names), "postern") || strchr(buf_text(&names), '$')
                                ? ".disabled with Postern's hook, or a variable"
                                : NULL;
        AUTO_FREE char *what = fault ? xprintf("%s%s", key, fault) : NULL;
        if (what)
            add_switch(layer, what);
    }
    if (is_unlike_true(json_get(json_get(settings, "tools"), "enableHooks")))
        add_switch(layer, "tools.enableHooks off");
}

static void check_codex_features(const Layer *layer, const Json *settings) {
    LIST_EACH (name, LIST("hooks", "codex_hooks"))
        if (is_unlike_true(json_get(json_get(settings, "features"), name)))
            add_switch(layer, "features.hooks off");
}

static void check_codex(const Layer *layer, const Json *settings) {
    BypassScan *scan = layer->scan;
    check_codex_features(layer, settings);
    JSON_EACH_MEMBER (name, profile, json_get(settings, "profiles"))
        check_codex_features(layer, profile);
    if (is_set(json_get(settings, "allow_managed_hooks_only")))
        bypass_add(scan, layer->source, "allow_managed_hooks_only");
    JSON_EACH_MEMBER (key, state, json_get(json_get(settings, "hooks"), "state")) {
        AUTO_FREE char *name = json_cstring(key);
        AUTO_FREE char *ours = path_join(scan->home, ".codex/hooks.json:pre_tool_use:");
        if (!name || !strstr(name, ours))
            continue;
        scan->trusted |= json_get(state, "trusted_hash") != NULL;
        if (is_unlike_true(json_get(state, "enabled")))
            bypass_add(scan, layer->source, "a hooks.state entry that turns a tool hook off");
    }
    check_env(layer, json_get(json_get(settings, "shell_environment_policy"), "set"));
}

#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

// clang-format off
static const HookedAgent agents[] = {
    {"claude", check_claude,
     STRINGS("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_PERSONAL_HOOKS_OFF",
             "CLAUDE_CODE_RESTRICTED", "CLAUDE_CONFIG_DIR"),
     /* Settings come first: they say whether a skill's commands run. */
     STRINGS("/etc/claude-code/managed-settings{,.d/*}.json", "~/.claude/remote-settings.json",
             "~/.claude/settings.json", ".claude/settings{,.local}.json",
             "~/.claude/plugins/cache/*/*/*/hooks/hooks.json", ".claude/skills/*/hooks/hooks.json",
             "~/.claude/skills/*/SKILL.md", "~/.claude/{commands,agents}/{,*/,*/*/}*.md",
             ".claude/skills/*/SKILL.md", ".claude/{commands,agents}/{,*/,*/*/}*.md")},
    {"gemini", check_gemini,
     STRINGS("GEMINI_RESTRICTED_MODE", "GEMINI_CLI_HOME", "GEMINI_CLI_SYSTEM_SETTINGS_PATH"),
     STRINGS("/etc/gemini-cli/{settings,system-defaults}.json",
             "~/.gemini/{settings,trustedFolders}.json", "~/.gemini/extensions/*/hooks/hooks.json",
             "~/{.gemini/,}.env", ".gemini/settings.json", "{.gemini/,}.env")},
    {"codex", check_codex,
     STRINGS("CODEX_HOME"),
     STRINGS("/etc/codex/{*.toml,hooks.json}", "~/.codex/{*config.toml,hooks.json}",
             ".codex/{config.toml,hooks.json}")},
    /* This is scanned under `postern run` alone, where its plugin must be in the private home. */
    {"opencode", NULL, STRINGS("OPENCODE_PURE", "XDG_CONFIG_HOME"), STRINGS(".env{,.local}")},
};
// clang-format on

static const HookedAgent *agent_named(const char *name) {
    for (size_t i = 0; i < COUNT(agents); i++)
        if (streq(agents[i].name, name))
            return &agents[i];
    return NULL;
}

/* ---- Files ---- */

static void check_settings(const Layer *layer, const Json *settings) {
    agent_named(layer->scan->agent)->check(layer, settings);
    check_hooks(layer, settings);
}

void bypass_scan_settings(BypassScan *scan, const char *source, const Json *settings) {
    check_settings(&(Layer){scan, source, "/", false, false}, settings);
}

static bool check_file(const Layer *layer, Error *error) {
    const char *path = layer->source;
    SCOPED(Buf) text = {0};
    SCOPED(Buf) json = {0};
    SCOPED(Source) source = {0};
    if (!file_read(path, SOURCE_MAX_BYTES, &text, error))
        return false;
    if (text.len == 0)
        return true;
    if (starts_with(path_name(path), ".env")) {
        check_env_file(layer, text.data);
        return true;
    }
    if (path_ends_with(path, ".md")) {
        check_prompt(layer, text.data);
        return true;
    }
    const bool toml = path_ends_with(path, ".toml");
    if (toml && !toml_to_json(&json, text.data, error))
        return error_prefix(error, "%s", path);
    if (!source_parse(&source, path, buf_str(toml ? &json : &text), error))
        return false;
    check_settings(layer, source.root);
    /* Postern takes comments and a comma too many, but these two then drop the whole file. */
    SCOPED(JsonDoc) strict = {0};
    if (!toml && !streq(layer->scan->agent, "gemini") && !layer->scan->under_run &&
        strstr(text.data, "postern") && !json_parse(&strict, buf_str(&text), IGNORE_ERROR) &&
        !starts_with(text.data, "\xef\xbb\xbf"))
        note(&layer->scan->if_installed, "%s is not plain JSON, so %s may ignore it and its hooks",
             path, layer->scan->agent);
    return true;
}

static void check_matches(Layer layer, const char *base, const char *pattern) {
    SCOPED(Buf) whole = {0};
    glob_t paths;
    for (const char *at = streq(base, "/") ? "" : base; *at; at++)
        buf_printf(&whole, "%s%c", strchr("*?[]{},\\", *at) ? "\\" : "", *at);
    buf_printf(&whole, "/%s", pattern);
    if (glob(whole.data, GLOB_BRACE, NULL, &paths) != 0)
        return;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        struct stat status;
        Error error;
        layer.source = paths.gl_pathv[i];
        if (stat(layer.source, &status) == 0 && S_ISREG(status.st_mode) &&
            !check_file(&layer, &error))
            note(&layer.scan->if_installed,
                 "%s. So it is not known whether %s calls Postern's hook", error.text,
                 layer.scan->agent);
    }
    globfree(&paths);
}

/* A project reaches up to the top of its repository. */
static void check_project(Layer layer, const char *pattern) {
    AUTO_FREE char *folder = xstrdup(layer.folder);
    layer.project = true;
    for (;;) {
        if (!streq(folder, layer.scan->home))
            check_matches(layer, folder, pattern);
        if (streq(folder, "/") || path_exists(folder, ".git"))
            return;
        AUTO_FREE char *below = folder;
        folder = path_parent(below);
    }
}

void bypass_scan_files(BypassScan *scan, const char *folder) {
    const HookedAgent *agent = agent_named(scan->agent);
    if (!agent)
        return;
    LIST_EACH (entry, (List)environ) {
        AUTO_FREE char *name = str_dup((Str){entry, strcspn(entry, "=")});
        if (is_switch(scan, name, getenv(name) ?: ""))
            add_to(&scan->if_installed, scan, "the environment", name);
    }
    LIST_EACH (pattern, agent->files) {
        /* What an administrator manages wins over any command line. */
        const bool managed = pattern[0] == '/' || strstr(pattern, "remote-settings");
        const Layer layer = {scan, NULL, folder, false, scan->pinned && !managed};
        if (pattern[0] == '/' || pattern[0] == '~')
            check_matches(layer, pattern[0] == '/' ? "/" : scan->home, strchr(pattern, '/') + 1);
        else
            check_project(layer, pattern);
    }
    LIST_EACH (sentence,
               scan->installed || scan->under_run ? strings_list(&scan->if_installed) : NULL)
        strings_add_once(&scan->found, sentence);
}

static void warn_of_plugin(Strings *warnings, const char *home) {
    const BypassScan scan = {.agent = "opencode"};
    AUTO_FREE char *plugin = agent_path(home, "+/" OPENCODE_PLUGIN, NULL);
    if (access(plugin, F_OK) == 0 &&
        is_switch(&scan, "OPENCODE_PURE", getenv("OPENCODE_PURE") ?: ""))
        add_to(warnings, &scan, "the environment", "OPENCODE_PURE");
}

void bypass_warnings(Strings *warnings, const char *folder) {
    AUTO_FREE char *home = home_choose(IGNORE_ERROR);
    if (home)
        warn_of_plugin(warnings, home);
    for (size_t i = 0; home && i < COUNT(agents); i++) {
        SCOPED(BypassScan) scan = {.agent = agents[i].name, .home = home};
        const HookAgent *hooked = hook_agent(scan.agent);
        if (!hooked || !hooked->settings_file)
            continue;
        bypass_scan_files(&scan, folder);
        if (scan.installed && !scan.covers_shell)
            note(&scan.found, "%s/%s: the \"matcher\" of Postern's hook leaves out the shell tool",
                 home, hooked->settings_file);
        if (scan.installed && streq(scan.agent, "codex") && !scan.trusted)
            note(&scan.found, "%s/%s: codex skips Postern's hook until you trust it with /hooks",
                 home, hooked->settings_file);
        LIST_EACH (sentence, strings_list(&scan.found))
            strings_add_once(warnings, sentence);
    }
}
