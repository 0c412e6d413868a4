/* Where each agent keeps its servers. */
#include "supervisor/cli/import/import.h"
#include "supervisor/cli/output.h"
#include "supervisor/launcher/plan/trace.h"

#include <unistd.h>

#define GEMINI_FILES LIST("~/.gemini/settings.json", ".gemini/settings.json")
#define CODEX_FILES LIST("~/.codex/config.toml", ".codex/config.toml")
#define OPENCODE_FILES                                                                             \
    LIST("+/opencode/opencode.json", "+/opencode/opencode.jsonc", "opencode.json", "opencode.jsonc")

static const ImportedAgent agents[] = {
    {AGENT_CLAUDE, "claude", "Claude Code", "mcpServers", LIST("~/.claude.json", ".mcp.json"),
     LIST("~/.claude/settings.json", "~/.claude/settings.local.json", ".claude/settings.json",
          ".claude/settings.local.json", "~/.claude/remote-settings.json",
          "/etc/claude-code/managed-settings.json", "/etc/claude-code/managed-settings.d/*.json"),
     true},
    {AGENT_DESKTOP, "claude-desktop", "Claude Desktop", "mcpServers",
     LIST("+/Claude/claude_desktop_config.json")},
    {AGENT_CURSOR, "cursor", "Cursor", "mcpServers", LIST("~/.cursor/mcp.json", ".cursor/mcp.json"),
     LIST("~/.cursor/cli-config.json", "~/.cursor/permissions.json", ".cursor/cli.json")},
    {AGENT_VSCODE, "vscode", "VS Code", "servers",
     LIST("+/Code/User/mcp.json", "+/Code - Insiders/User/mcp.json", "+/VSCodium/User/mcp.json",
          ".vscode/mcp.json")},
    {AGENT_GEMINI, "gemini", "Gemini CLI", "mcpServers", GEMINI_FILES,
     LIST("~/.gemini/settings.json", ".gemini/settings.json", "/etc/gemini-cli/settings.json",
          "/etc/gemini-cli/system-defaults.json"),
     true},
    {AGENT_OPENCODE, "opencode", "opencode", "mcp", OPENCODE_FILES, OPENCODE_FILES, true},
    {AGENT_CODEX, "codex", "Codex", "mcp_servers", CODEX_FILES, CODEX_FILES, true},
    {AGENT_OTHER, "imported", "the agent", "mcpServers"},
};

bool agent_file_is_personal(const char *name) {
    return name[0] == '~' || name[0] == '+' || name[0] == '/';
}

char *agent_file(const Import *import, const char *name, const char *folder) {
    return agent_path(import->home, name, folder);
}

void origin_free(Origin *origin) {
    VEC_EACH (server, &origin->servers) {
        free(server->name);
        free(server->as);
        free(server->project);
        free(server->folder);
        free(server->memory_folder);
        free(server->old_memory);
    }
    vec_clear(&origin->servers);
    VEC_EACH (settings, &origin->settings)
        settings_free(*settings);
    vec_clear(&origin->settings);
    strings_clear(&origin->variables);
    document_clear(&origin->document);
    free(origin->folder);
    free(origin);
}

static bool same_file(const char *a, const char *b) {
    struct stat first, second;
    return a && stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool is_taken(const Import *import, const char *path) {
    VEC_EACH (origin, &import->origins)
        if (same_file((*origin)->document.source.path, path))
            return true;
    return false;
}

static const ImportedAgent *agent_guess(const char *name, const Json *root) {
    if (streq(name, "claude_desktop_config.json"))
        return &agents[AGENT_DESKTOP];
    JSON_EACH_MEMBER (key, entry, json_get(root, "mcp"))
        if (json_get(entry, "type"))
            return &agents[AGENT_OPENCODE];
    if (json_get(root, "projects") || streq(name, ".claude.json"))
        return &agents[AGENT_CLAUDE];
    if (json_get(root, "mcp") || json_get(root, "tools") || json_get(root, "excludeTools") ||
        json_get(root, "allowMCPServers") || json_get(root, "excludeMCPServers"))
        return &agents[AGENT_GEMINI];
    return &agents[json_get(root, "servers") ? AGENT_VSCODE : AGENT_OTHER];
}

/* `agent` is NULL if the file's name does not tell. */
static bool add_origin(Import *import, const ImportedAgent *agent, const char *path,
                       const char *folder, Error *error) {
    if (same_file(import->config_path, path))
        return error_set(error, "%s is Postern's own config; name another with --config", path);
    if (is_taken(import, path))
        return true;
    AUTO(Origin) *origin = NEW(Origin);
    if (!document_load(&origin->document, path, error))
        return false;
    const Json *root = origin->document.source.root;
    origin->agent = agent ? agent : agent_guess(path_name(path), root);
    origin->section = origin->agent->section;
    if (!json_get(root, origin->section) && json_get(root, "mcpServers"))
        origin->section = "mcpServers";
    if (!agent && !json_get(root, origin->section) && !json_get(root, "projects"))
        return error_set(error, "%s has no \"mcpServers\", \"servers\" or \"mcp\"", path);
    origin->folder = folder ? xstrdup(folder) : NULL;
    vec_push(&import->origins, steal(&origin));
    return true;
}

/* These can be in use with no file of settings. */
static bool needs_no_file(const Import *import, const ImportedAgent *agent) {
    if (agent->kind != AGENT_OPENCODE)
        return agent->kind == AGENT_CODEX;
    AUTO_FREE char *other = agent_file(import, agent->files[1], NULL);
    return access(other, F_OK) < 0;
}

static void find_files(Import *import, const ImportedAgent *agent) {
    Error error;
    LIST_EACH (name, agent->files) {
        AUTO_FREE char *path = agent_file(import, name, import->workspace);
        const bool needed = name == agent->files[0] && import->options->word_count > 0 &&
                            needs_no_file(import, agent);
        if ((!needed && access(path, F_OK) < 0) || is_taken(import, path))
            continue;
        /* It may have come with a clone, and importing it runs its programs. */
        if (!agent_file_is_personal(name) && !import_has_person(import))
            say("Skipped %s, which is the workspace's. To import it, name it or pass --yes.", path);
        else if (!add_origin(import, agent, path,
                             agent_file_is_personal(name) ? NULL : import->workspace, &error))
            import_trouble(import, &error);
    }
}

/* The folder that is left of `path` without `name` at its end, or NULL. */
static char *folder_holding(const char *path, const char *name) {
    AUTO_FREE char *ending = xprintf("/%s", name);
    if (!path_ends_with(path, ending))
        return NULL;
    AUTO_FREE char *folder = str_dup((Str){path, strlen(path) - strlen(ending) + 1});
    return realpath(folder, NULL);
}

static bool add_named_file(Import *import, const char *given, Error *error) {
    AUTO_FREE char *here = getcwd(NULL, 0);
    AUTO_FREE char *path = path_join(here ? here : "/", given);
    if (access(path, F_OK) < 0)
        return error_errno(error, "%s is no agent that `postern import --help` lists, and no file",
                           given);
    for (const ImportedAgent *agent = agents; agent < agents + COUNT(agents); agent++) {
        LIST_EACH (name, agent->files) {
            AUTO_FREE char *personal = agent_file(import, name, NULL);
            if (same_file(personal, path))
                return add_origin(import, agent, path, NULL, error);
        }
        LIST_EACH (name, agent->files) {
            AUTO_FREE char *folder = folder_holding(path, name);
            if (folder)
                return add_origin(import, agent, path, folder, error);
        }
    }
    return add_origin(import, path_ends_with(path, ".toml") ? &agents[AGENT_CODEX] : NULL, path,
                      NULL, error);
}

bool agents_find(Import *import, Error *error) {
    const Options *options = import->options;
    for (size_t i = 0; i < AGENT_OTHER && options->word_count == 0; i++)
        find_files(import, &agents[i]);
    for (size_t word = 0; word < options->word_count; word++) {
        size_t i = 0;
        while (i < AGENT_OTHER && !streq(options->words[word], agents[i].name))
            i++;
        if (i < AGENT_OTHER)
            find_files(import, &agents[i]);
        else if (!add_named_file(import, options->words[word], error))
            return false;
    }
    return true;
}
