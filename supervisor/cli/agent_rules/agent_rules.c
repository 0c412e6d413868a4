/* Where each agent keeps its rules. */
#include "protocol/base/file.h"
#include "protocol/config/pattern.h"
#include "protocol/config/source.h"
#include "supervisor/cli/agent_rules/reader.h"

#include <glob.h>
#include <limits.h>
#include <sys/stat.h>

static const struct {
    const char *agent;
    ReadSyntax *read;
    List names;     /* as for agent_path(), with wildcards in their last parts */
    List variables; /* that name more files */
} places[] = {
    {"claude", claude_read_settings,
     LIST("/etc/claude-code/managed-settings.json", "/etc/claude-code/managed-settings.d/*.json",
          "~/.claude/remote-settings.json", "~/.claude/settings.json",
          "~/.claude/settings.local.json", ".claude/settings.json", ".claude/settings.local.json")},
    {"cursor", cursor_read_settings, LIST("~/.cursor/cli-config.json", ".cursor/cli.json")},
    {"gemini", gemini_read_settings,
     LIST("/etc/gemini-cli/settings.json", "/etc/gemini-cli/system-defaults.json",
          "~/.gemini/settings.json", "~/.gemini/extensions/*/gemini-extension.json",
          ".gemini/settings.json"),
     LIST("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "GEMINI_CLI_SYSTEM_DEFAULTS_PATH")},
    {"gemini", gemini_read_policies,
     LIST("/etc/gemini-cli/policies/*.toml", "~/.gemini/policies/*.toml",
          "~/.gemini/extensions/*/policies/*.toml", ".gemini/policies/*.toml")},
    {"opencode", opencode_read_settings,
     LIST("/etc/opencode/opencode.json", "/etc/opencode/opencode.jsonc", "+/opencode/config.json",
          "+/opencode/opencode.json", "+/opencode/opencode.jsonc", "opencode.json",
          "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"),
     LIST("OPENCODE_CONFIG")},
    {"codex", codex_read_rules,
     LIST("/etc/codex/rules/*.rules", "~/.codex/rules/*.rules", ".codex/rules/*.rules")},
    {"codex", codex_read_requirements, LIST("/etc/codex/requirements.toml")},
};

char *agent_path(const char *home, const char *name, const char *folder) {
    static const struct {
        const char *start, *variable, *rest;
    } movable[] = {{"+/", "XDG_CONFIG_HOME", ""},
                   {"~/.claude/", "CLAUDE_CONFIG_DIR", ""},
                   {"~/.claude.json", "CLAUDE_CONFIG_DIR", ".claude.json"},
                   {"~/.codex/", "CODEX_HOME", ""},
                   {"~/.gemini/", "GEMINI_CLI_HOME", ".gemini/"}};
    for (size_t i = 0; i < COUNT(movable); i++) {
        const char *moved = getenv(movable[i].variable);
        if (moved && moved[0] == '/' && starts_with(name, movable[i].start))
            return xprintf("%s/%s%s", moved, movable[i].rest, name + strlen(movable[i].start));
    }
    if (name[0] == '~' || name[0] == '+')
        return xprintf("%s%s%s", home, name[0] == '+' ? "/.config" : "", name + 1);
    return folder || name[0] == '/' ? path_join(folder ?: "/", name) : NULL;
}

void agent_rules_clear(AgentRules *rules) {
    VEC_EACH (rule, &rules->rules) {
        free(rule->json);
        free(rule->file);
        free(rule->folder);
    }
    vec_clear(&rules->rules);
    strings_clear(&rules->allowlists);
    free(rules->problem);
    *rules = (AgentRules){0};
}

static bool load(Source *source, const char *path, ReadSyntax *read, Error *error) {
    SCOPED(Buf) text = {0};
    SCOPED(Buf) json = {0};
    bool calls = read == codex_read_rules;
    if (!calls && read != gemini_read_policies && read != codex_read_requirements)
        return source_load(source, path, true, error);
    if (!file_read(path, SOURCE_MAX_BYTES, &text, error))
        return false;
    if (strlen(buf_text(&text)) != text.len)
        return error_set(error, "it is not UTF-8 text");
    return (calls ? literal_read_calls : literal_read_toml)(&json, buf_text(&text), error) &&
           source_parse(source, path, buf_str(&json), error);
}

static void read_file(const Reader *like, const char *path, ReadSyntax *read) {
    SCOPED(Source) source = {0};
    Reader reader = {like->out,
                     like->home,
                     path,
                     like->folder,
                     .each_policy = like->each_policy,
                     .context = like->context};
    struct stat status;
    Error error;
    /* The agent gets no rules from a folder or a device either, and a pipe would block. */
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    if (load(&source, path, read, &error))
        read(&reader, source.root);
    else
        reader_fail(&reader, "%s",
                    error.text + (starts_with(error.text, path) ? strlen(path) + 1 : 0));
    reader_finish(&reader);
}

void reader_read_files(const Reader *like, const char *pattern, ReadSyntax *read) {
    glob_t found = {0};
    if (glob(pattern, GLOB_PERIOD, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            read_file(like, found.gl_pathv[i], read);
    globfree(&found);
}

static void read_place(const Reader *like, const char *name, ReadSyntax *read) {
    const char *wild = strchrnul(name, '*');
    AUTO_FREE char *fixed = str_dup((Str){name, (size_t)(wild - name)});
    AUTO_FREE char *start = agent_path(like->home, fixed, like->folder);
    AUTO_FREE char *escaped = glob_escape(start);
    AUTO_FREE char *pattern = xprintf("%s%s", escaped, wild);
    reader_read_files(like, pattern, read);
}

static void read_places(const Reader *like, const char *agent) {
    for (size_t i = 0; i < COUNT(places); i++) {
        if (!streq(places[i].agent, agent))
            continue;
        LIST_EACH (name, places[i].names)
            if (!strchr("~+/", name[0]) == (like->folder != NULL))
                read_place(like, name, places[i].read);
        LIST_EACH (variable, like->folder ? NULL : places[i].variables)
            read_file(like, getenv(variable) ?: "", places[i].read);
    }
}

/* The top of its repository, or itself if it is in none below the home. */
static char *project_top(const char *project, const char *home) {
    for (char *folder = xstrdup(project);;) {
        if (path_exists(folder, ".git") && !streq(folder, home))
            return folder;
        AUTO_FREE char *below = folder;
        if (streq(below, "/") || streq(below, home))
            return xstrdup(project);
        folder = path_parent(below);
    }
}

/* Claude Code keeps the local settings of every worktree in the main checkout. */
static void read_main_checkout(const Reader *like) {
    SCOPED(Buf) link = {0};
    AUTO_FREE char *file = path_join(like->folder, ".git");
    if (!read_regular(file, PATH_MAX, &link) || !starts_with(buf_text(&link), "gitdir: "))
        return;
    AUTO_FREE char *own = path_join(like->folder, link.data + strlen("gitdir: "));
    const char *inside = strstr(own, "/.git/worktrees/");
    AUTO_FREE char *path =
        inside ? xprintf("%.*s/.claude/settings.local.json", (int)(inside - own), own) : NULL;
    if (path)
        read_file(like, path, claude_read_settings);
}

void agent_rules_read(AgentRules *rules, const char *agent, const char *home, const char *project) {
    AUTO_FREE char *top = project ? project_top(project, home) : NULL;
    AUTO_FREE char *folder = project ? xstrdup(project) : NULL;
    if (project && streq(project, home))
        return;
    if (project && streq(agent, "claude"))
        read_main_checkout(&(Reader){rules, home, .folder = top});
    for (;;) {
        read_places(&(Reader){rules, home, .folder = folder}, agent);
        if (!project || streq(folder, top))
            return;
        AUTO_FREE char *below = folder;
        folder = path_parent(below);
    }
}

void agent_rules_each_policy(const char *home, void (*each)(void *context, const Json *rule),
                             void *context) {
    SCOPED(AgentRules) unused = {0};
    read_places(&(Reader){&unused, home, .each_policy = each, .context = context}, "gemini");
}

void agent_rules_for_judge(Strings *out, const char *agent, const char *home, const char *workspace,
                           List argv, const Json *settings) {
    SCOPED(AgentRules) rules = {0};
    Reader arguments = {&rules, home, argv ? "its command line" : "its settings", workspace};
    size_t bytes = 0;
    agent_rules_read(&rules, agent, home, NULL);
    agent_rules_read(&rules, agent, home, workspace);
    if (streq(agent, "claude"))
        claude_read_arguments(&arguments, argv);
    if (streq(agent, "opencode"))
        opencode_read_settings(&arguments, settings);
    reader_finish(&arguments);
    VEC_EACH (rule, &rules.rules) {
        if (rule->effect == EFFECT_ALLOW)
            continue;
        strings_add_all(out, LIST(rule->file, rule->json));
        bytes += strlen(rule->file) + strlen(rule->json);
    }
    if (!rules.problem && bytes <= AGENT_RULES_MAX_BYTES)
        return;
    strings_clear(out);
    strings_add_owned(out, xprintf("that stands in for %s's own, which cannot be read: %s", agent,
                                   rules.problem ?: "they come to more than 256 KiB"));
    strings_add(out, "{\"effect\":\"deny\",\"commandGlob\":\"*\"}");
}
