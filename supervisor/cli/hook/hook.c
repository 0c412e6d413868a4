/* postern hook AGENT. An agent goes ahead unless its hook exits with 2, so every failure must. */
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/ipc/control.h"
#include "protocol/ipc/places.h"
#include "supervisor/cli/changes/turns.h"
#include "supervisor/cli/hook/call.h"
#include "supervisor/cli/mcp.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/signals.h"
#include "supervisor/cli/verbs.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_BLOCK 2
#define MAX_EVENT_BYTES (64 * MIB)
#define MAX_TIMEOUT_DAYS 1
/* Claude Code gives a prompt hook only 30 s by default. */
#define PROMPT_MS 25000
/* A wait for a person ends this much sooner, so that the answer can name the request. */
#define ANSWER_MARGIN_MS 2000

char *hook_text(const Json *object, const char *key, Error *error) {
    AUTO_FREE char *text = json_cstring(json_get(object, key));
    if (text && text[0])
        return steal(&text);
    error_set(error, "the hook's input needs \"%s\", as text with no NUL", key);
    return NULL;
}

char *hook_path(const char *folder, const char *path) {
    bool anchored = path[0] == '/' || path_is_in_home(path);
    return anchored ? xstrdup(path) : xprintf("%s/%s", folder, path);
}

/* It is never closed: that would wait for a held command. */
static Mcp *session;

char *hook_submit(const HookCall *call, const char *tool, Str arguments, Buf *meta, Error *error) {
    if (!(session = mcp_open(call->options, error)))
        return NULL;
    uint64_t left = call->due_ms - MIN(call->due_ms, clock_ms());
    json_add_number(meta, "postern/answerWithinMs", left - MIN(left / 2, ANSWER_MARGIN_MS));
    const Json *result = mcp_call_with(session, tool, arguments, buf_str(meta), error);
    if (!json_is_true(json_get(result, "isError")))
        return result ? str_dup(json_raw(result)) : NULL;
    SCOPED(Strings) texts = {0};
    JSON_EACH (item, json_get(result, "content"))
        fprintf(stderr, "Postern: %s\n", member_text(&texts, item, "text"));
    error->text[0] = '\0';
    return NULL;
}

static char *run_of(const HookAgent *agent, const Json *event, Error *error) {
    AUTO_FREE char *id = hook_text(event, "session_id", error);
    if (!id)
        return NULL;
    AUTO_FREE char *plain = xprintf("%s-%s", agent->name, id);
    return run_id_valid(plain) ? steal(&plain)
                               : xprintf("%s-%.32s", agent->name, digest_of(str(id)).hex);
}

static char *workspace_of(const HookCall *call, Error *error) {
    Options options = *call->options;
    if (!options.workspace && call->agent->project_variable)
        options.workspace = getenv(call->agent->project_variable);
    return options_workspace(&options, error);
}

static bool write_turn(const HookCall *call, Error *error) {
    AUTO_FREE char *state_dir = state_dir_choose(call->options->state_dir, error);
    AUTO_FREE char *workspace = state_dir ? workspace_of(call, error) : NULL;
    AUTO_FREE char *run = workspace ? run_of(call->agent, call->event, error) : NULL;
    if (!run)
        return false;
    Options options = *call->options;
    options.workspace = workspace;
    options.run = options.run ?: run;
    const TurnLog log = {state_dir, workspace, options.run};
    const uint64_t now_ms = clock_wall_ms();
    if (turn_mark(&log, now_ms, error))
        return true;
    /* Only the system service can make a user's journal, which it does as it opens a workspace. */
    AUTO(Mcp) *opened = mcp_open(&options, IGNORE_ERROR);
    return opened && turn_mark(&log, now_ms, error);
}

static bool mark_turn(const HookCall *call, Error *error) {
    const Json *prompt = json_get(call->event, "prompt");
    /* Claude Code reports a background command's end as a prompt, but the model caused that. */
    if (json_is(prompt, JSON_STRING) && starts_with(prompt->data, "\"<task-notification>"))
        return true;
    if (!run_socket()) {
        /* It only helps `--turn`, so a failure must not block the prompt. */
        if (!write_turn(call, error))
            log_line("this turn is not counted: %s", error->text);
        return true;
    }
    if (!json_is(prompt, JSON_STRING))
        return error_set(error, "the hook's input needs \"prompt\", as text");
    alarm(PROMPT_MS / 1000);
    return (session = mcp_open(call->options, error)) && mcp_begin_turn(session, prompt, error);
}

static char *folder_of(const HookCall *call, Error *error) {
    const Json *own = call->tool->folder ? json_get(call->input, call->tool->folder) : NULL;
    AUTO_FREE char *cwd = hook_text(call->event, "cwd", error);
    if (!cwd || !own || json_is(own, JSON_NULL) || json_string_is(own, ""))
        return steal(&cwd);
    AUTO_FREE char *folder = hook_text(call->input, call->tool->folder, error);
    return folder ? hook_path(cwd, folder) : NULL;
}

static bool gate_tool(HookCall call, Buf *answer, Error *error) {
    AUTO_FREE char *name = hook_text(call.event, "tool_name", error);
    if (!name)
        return false;
    for (call.tool = call.agent->tools; call.tool->name && !streq(call.tool->name, name);)
        call.tool++;
    if (!call.tool->name)
        return true;
    call.input = json_get(call.event, "tool_input");
    if (!json_is(call.input, JSON_OBJECT))
        return error_set(error, "the hook's input needs \"tool_input\", as an object");

    Options options = *call.options;
    AUTO_FREE char *workspace = workspace_of(&call, error);
    AUTO_FREE char *run = workspace ? run_of(call.agent, call.event, error) : NULL;
    AUTO_FREE char *folder = run ? folder_of(&call, error) : NULL;
    if (!folder)
        return false;
    options.workspace = workspace;
    options.run = run_socket() ? NULL : options.run ?: run;
    call.options = &options;
    call.folder = folder;
    return call.tool->kind == TOOL_SHELL ? hook_command(&call, answer, error)
                                         : hook_file(&call, answer, error);
}

static bool serve(HookCall call, Error *error) {
    SCOPED(Buf) text = {0};
    SCOPED(Buf) answer = {0};
    SCOPED(JsonDoc) doc = {0};
    if (!fd_read_all(STDIN_FILENO, MAX_EVENT_BYTES, &text, error) ||
        !(call.event = json_parse(&doc, buf_str(&text), error)))
        return error_prefix(error, "cannot read the hook's input");
    const Json *name = json_get(call.event, "hook_event_name");
    if (json_string_is(name, call.agent->prompt_event))
        return mark_turn(&call, error);
    if (name && !json_string_is(name, call.agent->tool_event))
        return error_set(error, "`postern hook %s` serves only the events %s and %s",
                         call.agent->name, call.agent->tool_event, call.agent->prompt_event);
    return gate_tool(call, &answer, error) && fd_write_all(STDOUT_FILENO, buf_str(&answer), error);
}

static _Noreturn void work(HookCall call, int signals) {
    Error error;
    signals_release(signals);
    bool passes = serve(call, &error);
    if (!passes && error.text[0])
        log_line("blocked: %s", error.text);
    _exit(passes ? EXIT_SUCCESS : EXIT_BLOCK);
}

/* The worker may crash, hang or exit in any way. `alive` is a pipe that it alone can write. */
static int outcome_of(pid_t worker, int alive, int signals, uint64_t limit_ms) {
    struct pollfd watched[] = {{alive, POLLIN, 0}, {signals, POLLIN, 0}};
    int status = -1, ready = poll(watched, COUNT(watched), (int)limit_ms);
    if (!watched[0].revents)
        kill(worker, SIGKILL);
    waitpid(worker, &status, 0);
    if (status == 0)
        return EXIT_SUCCESS;
    if (ready == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM))
        log_line("blocked: there was no answer in time. `postern status` shows what is running");
    else if (!WIFEXITED(status) || WEXITSTATUS(status) != EXIT_BLOCK)
        log_line("blocked: the hook ended before it had an answer");
    return EXIT_BLOCK;
}

int hook_main(const Options *given) {
    Options options = *given;
    const HookAgent *agent = hook_agent(options.words[0]);
    if (!agent)
        usage_error(given, "the agent is claude, codex, gemini or opencode, not \"%s\"",
                    options.words[0]);
    options.client = agent->name;
    uint64_t limit_ms =
        options_timeout_ms(given, MAX_TIMEOUT_DAYS) ?: (uint64_t)HOOK_DEFAULT_SECONDS * 1000;
    HookCall call = {.options = &options, .agent = agent, .due_ms = clock_ms() + limit_ms};

    int signals = signals_hold(), alive[2];
    signal(SIGCHLD, SIG_DFL);
    pid_t worker = pipe2(alive, O_CLOEXEC) < 0 ? -1 : fork();
    if (worker == 0)
        work(call, signals);
    if (worker < 0) {
        log_line("blocked: cannot start a process: %m");
        return EXIT_BLOCK;
    }
    close(alive[1]);
    return outcome_of(worker, alive[0], signals, limit_ms);
}
