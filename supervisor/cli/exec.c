/*
 * `postern exec`. It is one call of run_command, whose output comes as notifications meanwhile (see
 * broker/daemon/call/exec_stream.h). Input goes the way of an agent's: each piece is a write with
 * manage_job, so it is decided and recorded. The next piece waits for the answer to the last.
 */
#include "protocol/base/base64.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/config/rule.h"
#include "supervisor/cli/arguments.h"
#include "supervisor/cli/exec_input.h"
#include "supervisor/cli/mcp.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/signals.h"
#include "supervisor/cli/verbs.h"

#include <unistd.h>

typedef struct Exec {
    const Options *options;
    Mcp *mcp;
    uint64_t call, write; /* the ids of the open requests; 0 for no write */
    char *job;            /* once it has started */
    ExecInput input;
    int signals;    /* -1 unless the terminal has to be put back before the end */
    Buf partial[2]; /* of stdout and stderr: the start of a character, for a terminal */
} Exec;

static void exec_clear(Exec *exec) {
    exec_input_close(&exec->input);
    if (exec->signals >= 0)
        signals_release(exec->signals);
    mcp_close(exec->mcp);
    free(exec->job);
    buf_clear(&exec->partial[0]);
    buf_clear(&exec->partial[1]);
}
DEFINE_SCOPED(Exec, exec_clear)

/* Only with -t may the command drive the person's terminal. */
static bool show_output(Exec *exec, bool is_stderr, Str bytes, bool last, Error *error) {
    FILE *stream = is_stderr ? stderr : stdout;
    Buf *partial = &exec->partial[is_stderr];
    if (exec->options->terminal || !isatty(fileno(stream)))
        return fd_write_all(fileno(stream), bytes, error) ||
               error_prefix(error, "cannot pass on the command's output");
    buf_put(partial, bytes);
    size_t whole = last ? partial->len : utf8_finished_bytes(buf_str(partial));
    print_foreign(stream, (Str){partial->data, whole});
    fflush(stream);
    buf_consume(partial, whole);
    return true;
}

static bool take_notification(Exec *exec, const Json *message, Error *error) {
    const Json *method = json_get(message, "method"), *params = json_get(message, "params");
    SCOPED(Buf) scratch = {0};
    SCOPED(Buf) bytes = {0};
    if (json_string_is(method, "postern/output"))
        return (base64_read(json_string(json_get(params, "base64"), &scratch), &bytes) ||
                error_set(error, "the broker sent output that is no base64")) &&
               show_output(exec, json_string_is(json_get(params, "stream"), "stderr"),
                           buf_str(&bytes), false, error);
    if (json_string_is(method, "postern/started") && !exec->job) {
        exec->job = json_cstring(json_get(params, "job"));
        if (exec->options->terminal)
            exec->signals = signals_hold();
        exec_input_begin(&exec->input);
    } else if (json_string_is(method, "notifications/progress") &&
               (!exec->job ||
                json_double(json_get(params, "progressToken"), 0) == (double)exec->write)) {
        exec_input_suspend(&exec->input, true);
        mcp_show_progress(exec->mcp, params);
        exec_input_suspend(&exec->input, false);
    }
    return true;
}

static bool send_input(Exec *exec, Error *error) {
    SCOPED(Buf) arguments = {0};
    SCOPED(Buf) meta = {0};
    buf_putc(&arguments, '{');
    json_add_text(&arguments, "job", exec->job);
    json_add_text(&arguments, "action", "write");
    if (!exec->job || exec->write || !exec_input_take(&exec->input, &arguments, &meta))
        return true;
    buf_putc(&arguments, '}');
    exec->write = mcp_begin_call(exec->mcp, JOB_TOOL, buf_str(&arguments), buf_str(&meta), error);
    return exec->write;
}

/* At a terminal the person can try something else. A script must not go on with a line missing. */
static bool take_write_result(Exec *exec, const Json *message, Error *error) {
    const Json *result = json_get(message, "result");
    exec->write = 0;
    exec->input.is_data |= json_is_true(json_get(json_get(result, "structuredContent"), "is_data"));
    if (result && !json_is_true(json_get(result, "isError")))
        return true;
    if (json_is_true(json_get(json_get(result, "structuredContent"), "input_closed"))) {
        exec_input_drop(&exec->input);
        return true;
    }
    exec_input_suspend(&exec->input, true);
    fputs(exec->input.raw ? "\n" : "", stderr);
    print_content(stderr, result);
    exec_input_suspend(&exec->input, false);
    return exec->input.raw || error_set(error, "the input was refused, so the command was ended");
}

static bool send_size(Exec *exec, Error *error) {
    SCOPED(Buf) params = {0};
    buf_putc(&params, '{');
    json_add_text(&params, "job", exec->job);
    exec_input_add_size(&exec->input, &params);
    buf_putc(&params, '}');
    return mcp_notify(exec->mcp, "postern/resize", buf_str(&params), error);
}

static const Json *await_result(Exec *exec, Error *error) {
    for (bool ok = true; ok && send_input(exec, error);) {
        struct pollfd others[] = {{exec_input_fd(&exec->input), POLLIN, 0},
                                  {exec->job ? exec->input.resized : -1, POLLIN, 0},
                                  {exec->signals, POLLIN, 0}};
        const Json *message = mcp_receive(exec->mcp, others, COUNT(others), error);
        if (!message && (error->code != ERROR_INTERRUPTED || others[2].revents))
            return NULL;
        if (others[0].revents)
            exec_input_read(&exec->input);
        if (others[1].revents)
            ok = send_size(exec, error);
        if (!message || !ok)
            continue;
        if (json_get(message, "method"))
            ok = take_notification(exec, message, error);
        else if (json_double(json_get(message, "id"), 0) == (double)exec->call)
            return mcp_result(message, error);
        else
            ok = take_write_result(exec, message, error);
    }
    return NULL;
}

static bool begin_command(Exec *exec, Error *error) {
    const Options *options = exec->options;
    SCOPED(Buf) arguments = {0};
    SCOPED(Buf) meta = {0};
    AUTO_FREE char *command = arguments_of_command(options);
    buf_putc(&arguments, '{');
    json_add_spliced(&arguments, json_inside(str(command)));
    json_add_text(&meta, "postern/ticket", options->ticket);
    exec_input_open(&exec->input, options, &arguments, &meta);
    buf_putc(&arguments, '}');
    Options session = *options;
    session.streams = !options->json;
    exec->mcp = mcp_open(&session, error);
    if (!exec->mcp && options->ticket)
        log_line("the command was not run. If the agent has a sandbox of its own, the user must "
                 "let it reach Postern's socket: for Codex, with "
                 "sandbox_workspace_write.network_access = true");
    return exec->mcp && (exec->call = mcp_begin_call(exec->mcp, COMMAND_TOOL, buf_str(&arguments),
                                                     buf_str(&meta), error));
}

/* -1 unless the command ran to its own end. */
static int exit_code_of(const Json *result) {
    const Json *status = json_get(json_get(result, "_meta"), "postern/status");
    double code = json_double(json_get(json_get(result, "structuredContent"), "exit_code"), -1);
    bool ran = !status || json_string_is(status, "ok") || json_string_is(status, "tool_error");
    return ran && code >= 0 && code <= 255 ? (int)code : -1;
}

static void log_notes(const Json *notes) {
    AUTO_FREE char *lines = json_cstring(notes);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        log_line("%s", line);
}

int exec_main(const Options *options) {
    SCOPED(Exec) exec = {options, .input = {.resized = -1}, .signals = -1};
    Error error;
    if (options->terminal && options->json)
        usage_error(options, "--json cannot show a terminal; leave out one of --json and -t");
    if (options->outside && (options->interactive || options->terminal))
        usage_error(options, "--outside takes no input, since a person must see all that it runs");
    const Json *result = begin_command(&exec, &error) ? await_result(&exec, &error) : NULL;
    exec_input_close(&exec.input);
    for (int is_stderr = 0; is_stderr <= 1; is_stderr++)
        show_output(&exec, is_stderr, (Str){0}, true, IGNORE_ERROR);
    if (!result)
        return error.code == ERROR_INTERRUPTED ? EXIT_FAILURE : fail(&error);
    const Json *output = json_get(result, "structuredContent");
    if (options->json)
        print_json(json_raw(result));
    else if (!json_get(output, "exit_code"))
        print_content(stderr, result);
    else
        log_notes(json_get(output, "notes"));
    return exit_code_of(result) < 0 ? EXIT_FAILURE : exit_code_of(result);
}
