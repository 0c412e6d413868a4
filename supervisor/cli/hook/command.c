/* An agent's shell tool: the command is judged now, and rewritten to a `postern exec`. */
#include "protocol/base/file.h"
#include "protocol/config/rule.h"
#include "protocol/ipc/control.h"
#include "supervisor/cli/agent_rules/agent_rules.h"
#include "supervisor/cli/agent_tools.h"
#include "supervisor/cli/arguments.h"
#include "supervisor/cli/hook/call.h"
#include "supervisor/cli/output.h"

/* The command ends before the agent gives up on it, so that the agent is told why. */
#define TIMEOUT_MARGIN_MS 2000

static bool is_agent(const HookCall *call, const char *name) {
    return streq(call->agent->name, name);
}

/* The agent keeps `postern exec` running and reads its output, and kills it to end the command. */
static bool runs_in_background(const HookCall *call) {
    return json_is_true(json_get(call->input, "run_in_background")) ||
           json_is_true(json_get(call->input, "is_background")) ||
           streq(call->tool->name, "Monitor");
}

static char *timeout_of(const HookCall *call) {
    double ms = json_double(json_get(call->input, "timeout"),
                            json_double(json_get(call->input, "timeout_ms"), 0));
    if (!(ms >= 10 && ms < 1e12) || runs_in_background(call))
        return NULL;
    return xprintf("%.3f", (ms - MIN(ms / 10, TIMEOUT_MARGIN_MS)) / 1000);
}

/* Claude Code's and Codex's ways to ask for no sandbox. */
static bool wants_no_sandbox(const HookCall *call) {
    return json_is_true(json_get(call->input, "dangerouslyDisableSandbox")) ||
           json_is_true(json_get(call->input, "with_escalated_permissions")) ||
           json_string_is(json_get(call->input, "sandbox_permissions"), "require_escalated");
}

/* Gemini CLI's way to ask for more folders. `texts` owns what `folders` is filled with. */
static bool take_folders(const HookCall *call, const char *access, const char **folders,
                         Strings *texts, Error *error) {
    const Json *asked = json_get(json_get(call->input, "additional_permissions"), "fileSystem");
    size_t count = 0;
    JSON_EACH (item, json_get(asked, access)) {
        AUTO_FREE char *name = json_cstring(item);
        if (!name || count == MAX_REPEATS)
            return error_set(error, "a command can ask to %s at most %d folders, each by its path",
                             access, MAX_REPEATS);
        folders[count++] = *vec_push(texts, hook_path(call->folder, name));
    }
    return true;
}

/* Codex and Gemini CLI may run what a hook asks about, and so may Claude Code's other modes. */
static bool prompts_a_person(const HookCall *call) {
    const Json *mode = json_get(call->event, "permission_mode");
    return is_agent(call, "claude") &&
           (json_string_is(mode, "default") || json_string_is(mode, "acceptEdits") ||
            json_string_is(mode, "plan"));
}

static void put_option(Buf *out, const char *flag, const char *value) {
    if (!value)
        return;
    buf_printf(out, " %s ", flag);
    buf_put_shell_word(out, value);
}

/* The agent's shell may have another PATH, and other variables, than its hook. But Gemini CLI
 * refuses a path that an earlier output has shown, and its shell keeps a run's PATH. */
static bool put_exec(Buf *out, const HookCall *call, const Options *options, Error *error) {
    AUTO_FREE char *program = executable_path("postern");
    buf_put_shell_word(out, run_socket() && is_agent(call, "gemini") ? "postern" : program);
    buf_puts(out, " exec");
    if (!run_socket()) {
        AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, error);
        AUTO_FREE char *config = state_dir ? config_path_choose(options->config, error) : NULL;
        if (!config)
            return false;
        put_option(out, "--config", config_path_named(options->config) ? config : NULL);
        put_option(out, "--state-dir", state_dir);
        put_option(out, "--workspace", options->workspace);
        put_option(out, "--run", options->run);
    }
    put_option(out, "--ticket", options->ticket);
    put_option(out, "--cwd", options->cwd);
    put_option(out, "--timeout", options->timeout);
    LIST_EACH (folder, options->read)
        put_option(out, "--read", folder);
    LIST_EACH (folder, options->write)
        put_option(out, "--write", folder);
    buf_puts(out, options->outside ? " --outside" : "");
    put_option(out, "--", options->words[0]);
    return true;
}

/* Claude Code's shell keeps its folder from one command to the next, and no sandbox can move it.
 * So where a command's only `cd` comes first and names a folder outright, that one is repeated. */
static void put_folder_change(Buf *out, const HookCall *call, const char *command) {
    if (!starts_with(command, "cd ") || strstr(command + 1, "cd "))
        return;
    const char *word = command + 2 + strspn(command + 2, " ");
    bool quoted = word[0] == '"' || word[0] == '\'';
    size_t length = strcspn(word + quoted, quoted ? "\"'$`\\" : " \t\n\"'$`\\;&|<>()*?[{~");
    const char *rest = word + quoted + length;
    if (quoted && *rest++ != word[0])
        return;
    rest += strspn(rest, " ");
    if (!length || (*rest && *rest != ';' && *rest != '\n' && !starts_with(rest, "&&")))
        return;
    AUTO_FREE char *name = str_dup((Str){word + quoted, length});
    AUTO_FREE char *path = hook_path(call->folder, name);
    AUTO_FREE char *real = realpath(path, NULL);
    if (real && path_within(real, call->options->workspace))
        put_option(out, "&& cd", real);
}

static void put_answer(Buf *out, const HookCall *call, Str command, const Json *question) {
    bool gemini = is_agent(call, "gemini");
    buf_putc(out, '{');
    json_open(out, "hookSpecificOutput", '{');
    json_add_text(out, "hookEventName", call->agent->tool_event);
    if (!gemini) {
        json_add_text(out, "permissionDecision", question ? "ask" : "allow");
        json_add_raw(out, "permissionDecisionReason", json_raw(question));
    }
    json_open(out, gemini ? "tool_input" : "updatedInput", '{');
    json_add_string(out, "command", command);
    json_add_members(out, call->input, LIST("command"));
    buf_puts(out, "}}}\n");
}

/* The agent will see only the rewritten command, so its own rules would no longer match. */
static bool add_agent_rules(Buf *meta, const HookCall *call, Error *error) {
    SCOPED(Strings) rules = {0};
    AUTO_FREE char *home = home_choose(error);
    if (!home)
        return false;
    agent_rules_for_judge(&rules, call->agent->name, home, call->options->workspace, NULL,
                          json_get(call->event, "settings"));
    json_add_list(meta, "postern/agentRules", strings_list(&rules));
    return true;
}

bool hook_command(const HookCall *call, Buf *answer, Error *error) {
    SCOPED(Buf) meta = {0};
    SCOPED(Buf) rewritten = {0};
    SCOPED(JsonDoc) doc = {0};
    if (streq(call->tool->name, "Monitor") && !json_get(call->input, "command"))
        return true;
    AUTO_FREE char *command = hook_text(call->input, "command", error);
    if (!command)
        return false;
    if (!run_socket()) /* `postern run` has done it */
        agent_tools_inherit(call->agent->name);
    AUTO_FREE char *timeout = timeout_of(call);
    AUTO_FREE char *real = realpath(call->folder, NULL);
    List words = LIST(command);
    Options exec = *call->options;
    exec.words = words;
    exec.cwd = real ? real : call->folder;
    exec.timeout = timeout;
    exec.outside = wants_no_sandbox(call);
    SCOPED(Strings) folders = {0};
    if (!take_folders(call, "read", exec.read, &folders, error) ||
        !take_folders(call, "write", exec.write, &folders, error))
        return false;
    AUTO_FREE char *arguments = arguments_of_command(&exec);
    json_add_bool(&meta, "postern/canAsk", prompts_a_person(call));
    json_add_bool(&meta, "postern/background", runs_in_background(call));
    /* Codex turns any command that takes long into a session, and does not tell its hook. */
    json_add_bool(&meta, "postern/attended", is_agent(call, "codex") && !timeout);
    if (!add_agent_rules(&meta, call, error))
        return false;
    AUTO_FREE char *reply = hook_submit(call, COMMAND_TOOL, str(arguments), &meta, error);
    const Json *held = reply ? json_parse(&doc, str(reply), error) : NULL;
    AUTO_FREE char *ticket = held ? hook_text(held, "ticket", error) : NULL;
    if (!ticket)
        return false;

    exec.ticket = ticket;
    /* Some versions of Codex keep a command's folder from the hook. `exec` sees the true one. */
    if (is_agent(call, "codex"))
        exec.cwd = NULL;
    if (!put_exec(&rewritten, call, &exec, error))
        return false;
    if (is_agent(call, "claude"))
        put_folder_change(&rewritten, call, command);
    put_answer(answer, call, buf_str(&rewritten), json_get(held, "ask"));
    return true;
}
