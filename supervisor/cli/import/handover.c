/* Pointing an agent at Postern, in its own files. */
#include "protocol/base/file.h"
#include "protocol/config/agents.h"
#include "protocol/ipc/control.h"
#include "supervisor/cli/hook/settings.h"
#include "supervisor/cli/import/import.h"
#include "supervisor/cli/output.h"
#include "supervisor/launcher/plan/program.h"

/* Claude Desktop has no project, and starts its servers in any folder. */
#define DESKTOP_WORKSPACE "~/.local/share/postern-desktop"

/* A whole path, since a desktop program's PATH is not the shell's. The one on PATH outlasts
 * upgrades. */
static char *own_program(void) {
    AUTO_FREE char *self = executable_path("postern");
    AUTO_FREE char *found = program_find("postern", getenv("PATH") ?: "", "/", IGNORE_ERROR);
    AUTO_FREE char *real = found ? realpath(found, NULL) : NULL;
    return real && streq(real, self) ? steal(&found) : steal(&self);
}

static void own_command(Strings *words, const Import *import, List verb) {
    strings_add_owned(words, own_program());
    strings_add_all(words, verb);
    AUTO_FREE char *config = config_name_choose(import->options->config, IGNORE_ERROR);
    /* Not every agent passes on the variables that chose these. */
    if (config_path_named(import->options->config) || getenv("XDG_CONFIG_HOME"))
        strings_add_all(words, LIST("--config", config ?: import->config_path));
    if (import->options->state_dir || getenv("POSTERN_STATE_DIR") || getenv("XDG_STATE_HOME"))
        strings_add_all(words, LIST("--state-dir", import->state_dir));
}

static char *own_shell_command(const Import *import, List verb) {
    SCOPED(Strings) words = {0};
    SCOPED(Buf) line = {0};
    own_command(&words, import, verb);
    LIST_EACH (word, strings_list(&words)) {
        buf_puts(&line, line.len ? " " : "");
        buf_put_shell_word(&line, word);
    }
    return buf_take(&line);
}

static void put_entry(Buf *out, const Import *import, const Origin *origin) {
    AgentKind kind = origin->agent->kind;
    SCOPED(Strings) words = {0};
    AUTO_FREE char *desktop = agent_file(import, DESKTOP_WORKSPACE, NULL);
    own_command(&words, import, LIST("stdio"));
    if (kind == AGENT_DESKTOP || kind == AGENT_CURSOR)
        strings_add_all(&words,
                        LIST("--workspace", kind == AGENT_CURSOR ? "${workspaceFolder}" : desktop));
    buf_putc(out, '{');
    if (kind == AGENT_OPENCODE) {
        json_add_text(out, "type", "local");
        json_add_list(out, "command", strings_list(&words));
    } else {
        json_add_text(out, "type", kind == AGENT_CLAUDE || kind == AGENT_VSCODE ? "stdio" : NULL);
        json_add_text(out, "command", words.data[0]);
        json_add_list(out, "args", strings_list(&words) + 1);
    }
    buf_putc(out, '}');
}

/* Gemini CLI hides variables that look secret from a server unless its entry names them, and starts
 * only the servers on its list, if it has one. */
static bool plan_for_gemini(Document *document, const Origin *origin, Error *error) {
    LIST_EACH (name, strings_list(&origin->variables)) {
        AUTO_FREE char *value = xprintf("\"$%s\"", name);
        List path = LIST(origin->section, "postern", "env", name);
        if (document_get(document, LIST(origin->section, "postern")) &&
            !document_get(document, path) && !document_add(document, path, str(value), error))
            return false;
    }
    List lists[] = {LIST("mcp", "allowed"), LIST("allowMCPServers")};
    for (size_t i = 0; i < COUNT(lists); i++)
        if (json_is(document_get(document, lists[i]), JSON_ARRAY) &&
            !document_append(document, lists[i], str("\"postern\""), error))
            return false;
    return true;
}

static bool has_postern(const Json *section) {
    JSON_EACH_MEMBER (name, entry, section)
        if (entry_is_postern(entry))
            return true;
    return false;
}

bool handover_plan(Document *document, const Import *import, const Origin *origin, Error *error) {
    VEC_EACH (server, &origin->servers) {
        List in_project = LIST("projects", server->project, origin->section, server->name);
        List path = server->project ? in_project : in_project + 2;
        const Json *now = document_get(document, path);
        if (server->progress == SERVER_READY && now && json_equal(now, server->source) &&
            !document_remove(document, path, error))
            return false;
    }
    if (origin->folder && !document_changed(document))
        return true;
    if (origin->agent->kind == AGENT_CODEX) {
        SCOPED(Strings) command = {0};
        own_command(&command, import, LIST("stdio"));
        return codex_add_postern(document, origin, strings_list(&command), error);
    }
    SCOPED(Buf) entry = {0};
    put_entry(&entry, import, origin);
    return (has_postern(document_get(document, LIST(origin->section))) ||
            document_add(document, LIST(origin->section, "postern"), buf_str(&entry), error)) &&
           (origin->agent->kind != AGENT_GEMINI || plan_for_gemini(document, origin, error));
}

bool handover_prepare(const Import *import, const Origin *origin, Error *error) {
    AUTO_FREE char *desktop = agent_file(import, DESKTOP_WORKSPACE, NULL);
    return memory_copy(origin, error) &&
           (origin->agent->kind != AGENT_DESKTOP || folder_make(desktop, error));
}

static bool has_hook(const Json *groups, const char *agent) {
    AUTO_FREE char *verb = xprintf(" hook %s", agent);
    JSON_EACH (group, groups)
        JSON_EACH (hook, json_get(group, "hooks")) {
            AUTO_FREE char *command = json_cstring(json_get(hook, "command"));
            if (command && strstr(command, "postern") && strstr(command, verb))
                return true;
        }
    return false;
}

/* Once its list allows some commands, Gemini CLI refuses all others, the rewritten one among them.
 * The hook then holds commands to that list. */
static bool allow_rewritten(Document *document, Error *error) {
    SCOPED(Buf) entry = {0};
    SCOPED(Buf) json = {0};
    AUTO_FREE char *program = executable_path("postern");
    buf_puts(&entry, "run_shell_command(");
    buf_put_shell_word(&entry, program);
    buf_puts(&entry, " exec)");
    json_put_string(&json, buf_str(&entry));
    List lists[] = {LIST("tools", "allowed"), LIST("tools", "core"), LIST("allowedTools"),
                    LIST("coreTools")};
    for (size_t i = 0; i < COUNT(lists); i++) {
        bool narrows = false;
        JSON_EACH (item, document_get(document, lists[i]))
            narrows |= starts_with(item->data, "\"run_shell_command(") ||
                       starts_with(item->data, "\"ShellTool(");
        if (narrows && !document_append(document, lists[i], buf_str(&json), error))
            return false;
    }
    return true;
}

/* The plugin that `postern run` installs, with the two commands of this installation. */
static bool plan_plugin(Document *document, const Import *import, Error *error) {
    SCOPED(Strings) hook = {0};
    SCOPED(Buf) exec = {0};
    SCOPED(Buf) text = {0};
    AUTO_FREE char *path = agent_file(import, "+/" OPENCODE_PLUGIN, NULL);
    AUTO_FREE char *program = executable_path("postern");
    own_command(&hook, import, LIST("hook", "opencode"));
    buf_put_shell_word(&exec, program);
    buf_puts(&exec, " exec");
    const Json *files = json_get(agent_profile("opencode"), "files");
    JSON_EACH (each, json_get(files, ".config/" OPENCODE_PLUGIN)) {
        AUTO_FREE char *line = json_cstring(each);
        if (starts_with(line, "const HOOK =")) {
            buf_puts(&text, "const HOOK = [");
            LIST_EACH (word, strings_list(&hook)) {
                json_put_comma(&text);
                json_put_string(&text, str(word));
            }
            buf_puts(&text, "];\n");
        } else if (starts_with(line, "const EXEC =")) {
            buf_puts(&text, "const EXEC = ");
            json_put_string(&text, buf_str(&exec));
            buf_puts(&text, ";\n");
        } else {
            buf_printf(&text, "%s\n", line);
        }
    }
    return document_load_to_replace(document, path, buf_str(&text), error);
}

bool handover_plan_hook(Document *document, const Import *import, const char *agent, Error *error) {
    const HookAgent *hooked = hook_agent(agent);
    if (!hooked->settings_file)
        return plan_plugin(document, import, error);
    AUTO_FREE char *name = xprintf("~/%s", hooked->settings_file);
    AUTO_FREE char *path = agent_file(import, name, NULL);
    AUTO_FREE char *command = own_shell_command(import, LIST("hook", agent));
    AUTO(cJSON) *events = hook_settings(hooked, command);
    if (!document_load(document, path, error))
        return false;
    for (const cJSON *event = events->child; event; event = event->next) {
        SCOPED(Buf) group = {0};
        List place = LIST("hooks", event->string);
        json_put_tree(&group, event->child);
        if (!has_hook(document_get(document, place), agent) &&
            !document_append(document, place, buf_str(&group), error))
            return false;
    }
    return !streq(agent, "gemini") || allow_rewritten(document, error);
}
