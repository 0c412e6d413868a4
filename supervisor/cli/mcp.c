#include "supervisor/cli/mcp.h"

#include "protocol/base/log.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"

#include <assert.h>
#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define READ_BYTES (256 * KIB)
#define MAX_OTHER_WATCHES 4
#define GOODBYE_WAIT_MS 5000
/* The broker's own envelope, around values that are as deep as it lets through. */
#define REPLY_DEPTH (JSON_MAX_DEPTH + 8)

struct Mcp {
    Link *supervisor; /* NULL in a command with `tools` */
    int fd;
    bool ended;
    Buf in;
    size_t line_bytes; /* of the line that `doc` points into, with its break */
    JsonDoc doc;
    uint64_t last_id;
    char *last_progress;
};

/* The supervisor knows why a session ended. */
static bool explain_end(Mcp *mcp, Error *error) {
    mcp->ended = true;
    if (!mcp->supervisor || answer_next(mcp->supervisor, GOODBYE_WAIT_MS, error))
        error_set(error, "the broker closed the connection");
    return false;
}

static bool send_line(Mcp *mcp, Str line, Error *error) {
    for (size_t done = 0; done < line.len;) {
        ssize_t sent = send(mcp->fd, line.data + done, line.len - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return explain_end(mcp, error);
        done += (size_t)MAX(sent, 0);
    }
    return true;
}

static bool read_more(Mcp *mcp, struct pollfd *others, size_t count, Error *error) {
    struct pollfd watched[2 + MAX_OTHER_WATCHES] = {
        {mcp->fd, POLLIN, 0}, {mcp->supervisor ? link_fd(mcp->supervisor) : -1, POLLIN, 0}};
    bool interrupted = false;
    assert(count <= MAX_OTHER_WATCHES);
    for (size_t i = 0; i < count; i++)
        watched[2 + i] = others[i];
    if (TEMP_FAILURE_RETRY(poll(watched, 2 + count, -1)) < 0)
        return error_errno(error, "cannot wait for the broker");
    for (size_t i = 0; i < count; i++)
        interrupted |= (others[i].revents = watched[2 + i].revents) != 0;
    if (interrupted)
        return error_set_code(error, ERROR_INTERRUPTED, "interrupted");
    if (!watched[0].revents) {
        if (!answer_next(mcp->supervisor, 0, error) && error->code == ERROR_TIMED_OUT)
            return true;
        mcp->ended = true;
        return error_prefix(error, "the session ended early");
    }
    ssize_t got = TEMP_FAILURE_RETRY(read(mcp->fd, buf_reserve(&mcp->in, READ_BYTES), READ_BYTES));
    if (got <= 0)
        return explain_end(mcp, error);
    buf_resize(&mcp->in, mcp->in.len + (size_t)got);
    return true;
}

const Json *mcp_receive(Mcp *mcp, struct pollfd *others, size_t count, Error *error) {
    buf_consume(&mcp->in, mcp->line_bytes);
    mcp->line_bytes = 0;
    const char *end;
    for (size_t scanned = 0;
         !(end = memchr(buf_text(&mcp->in) + scanned, '\n', mcp->in.len - scanned));) {
        scanned = mcp->in.len;
        error_set(error, "the broker gave no answer");
        if (!read_more(mcp, others, count, error))
            return NULL;
    }
    mcp->line_bytes = (size_t)(end - mcp->in.data) + 1;
    const Json *message =
        json_parse_deep(&mcp->doc, (Str){mcp->in.data, mcp->line_bytes}, REPLY_DEPTH, error);
    if (!message)
        error_prefix(error, "cannot read the broker's answer");
    return message;
}

void mcp_show_progress(Mcp *mcp, const Json *params) {
    AUTO_FREE char *text = json_cstring(json_get(params, "message"));
    if (!text || !isatty(STDERR_FILENO) || (mcp->last_progress && streq(text, mcp->last_progress)))
        return;
    log_line("%s", text);
    free(mcp->last_progress);
    mcp->last_progress = steal(&text);
}

/* `id` is 0 for a notification. */
static bool send_message(Mcp *mcp, uint64_t id, const char *method, Str params, Error *error) {
    SCOPED(Buf) line = {0};
    buf_puts(&line, "{\"jsonrpc\":\"2.0\"");
    if (id)
        json_add_number(&line, "id", id);
    json_add_text(&line, "method", method);
    json_add_raw(&line, "params", params);
    buf_puts(&line, "}\n");
    return send_line(mcp, buf_str(&line), error);
}

bool mcp_notify(Mcp *mcp, const char *method, Str params, Error *error) {
    return send_message(mcp, 0, method, params, error);
}

const Json *mcp_result(const Json *message, Error *error) {
    SCOPED(Strings) texts = {0};
    if (message && !json_get(message, "result"))
        error_set(error, "%s", member_text(&texts, json_get(message, "error"), "message"));
    return json_get(message, "result");
}

/* This client offers nothing that a broker would ask it for. */
static const Json *await_result(Mcp *mcp, Error *error) {
    const Json *message;
    while ((message = mcp_receive(mcp, NULL, 0, error)) && json_get(message, "method"))
        if (json_string_is(json_get(message, "method"), "notifications/progress"))
            mcp_show_progress(mcp, json_get(message, "params"));
    return mcp_result(message, error);
}

static const Json *request(Mcp *mcp, const char *method, Str params, Error *error) {
    return send_message(mcp, ++mcp->last_id, method, params, error) ? await_result(mcp, error)
                                                                    : NULL;
}

static bool send_about(Mcp *mcp, const char *method, const char *tool, Str arguments, Str meta,
                       Error *error) {
    SCOPED(Buf) params = {0};
    buf_puts(&params, "{\"_meta\":{");
    json_add_number(&params, "progressToken", ++mcp->last_id);
    json_add_spliced(&params, meta);
    buf_putc(&params, '}');
    json_add_text(&params, "name", tool);
    json_add_raw(&params, "arguments", arguments);
    buf_putc(&params, '}');
    return send_message(mcp, mcp->last_id, method, buf_str(&params), error);
}

static const Json *request_about(Mcp *mcp, const char *method, const char *tool, Str arguments,
                                 Str meta, Error *error) {
    return send_about(mcp, method, tool, arguments, meta, error) ? await_result(mcp, error) : NULL;
}

uint64_t mcp_begin_call(Mcp *mcp, const char *tool, Str arguments, Str meta, Error *error) {
    return send_about(mcp, "tools/call", tool, arguments, meta, error) ? mcp->last_id : 0;
}

const Json *mcp_list(Mcp *mcp, Error *error) {
    return request(mcp, "tools/list", str("{}"), error);
}

const Json *mcp_call(Mcp *mcp, const char *tool, Str arguments, Error *error) {
    return request_about(mcp, "tools/call", tool, arguments, (Str){0}, error);
}

const Json *mcp_call_with(Mcp *mcp, const char *tool, Str arguments, Str meta, Error *error) {
    return request_about(mcp, "tools/call", tool, arguments, meta, error);
}

const Json *mcp_explain(Mcp *mcp, const char *tool, Str arguments, Error *error) {
    return request_about(mcp, "postern/explain", tool, arguments, (Str){0}, error);
}

bool mcp_begin_turn(Mcp *mcp, const Json *prompt, Error *error) {
    SCOPED(Buf) params = {0};
    buf_putc(&params, '{');
    json_add_raw(&params, "intent", json_raw(prompt));
    buf_putc(&params, '}');
    return request(mcp, "postern/turn", buf_str(&params), error);
}

static bool connect_to_broker(Mcp *mcp, const char *path, Error *error) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    mcp->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return (mcp->fd >= 0 && connect(mcp->fd, (struct sockaddr *)&address, sizeof(address)) == 0) ||
           error_errno(error,
                       "the tools can be reached only until the command that had \"tools\" ends");
}

static bool connect_by_supervisor(Mcp *mcp, const Options *options, Error *error) {
    int ends[2];
    if (!link_pair(ends, error))
        return false;
    mcp->fd = ends[0];
    mcp->supervisor = connect_session(options, ends[1], ends[1], false, error);
    close(ends[1]);
    return mcp->supervisor;
}

Mcp *mcp_open(const Options *options, Error *error) {
    AUTO_FREE char *hello =
        xprintf("{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{%s},"
                "\"clientInfo\":{\"name\":\"%s\",\"version\":\"" POSTERN_VERSION "\"}}",
                options->streams ? "\"experimental\":{\"postern/output\":{}}" : "",
                options->client ?: "postern");
    AUTO(Mcp) *mcp = NEW(Mcp);
    mcp->fd = -1;
    const bool connected = tools_socket() ? connect_to_broker(mcp, tools_socket(), error)
                                          : connect_by_supervisor(mcp, options, error);
    if (!connected || !request(mcp, "initialize", str(hello), error) ||
        !mcp_notify(mcp, "notifications/initialized", (Str){0}, error))
        return NULL;
    return steal(&mcp);
}

void mcp_close(Mcp *mcp) {
    if (!mcp)
        return;
    shutdown(mcp->fd, SHUT_RDWR); /* a call that is still open is cancelled at once */
    if (mcp->supervisor && !mcp->ended)
        answer_next(mcp->supervisor, GOODBYE_WAIT_MS, IGNORE_ERROR);
    link_free(mcp->supervisor);
    close_fd(&mcp->fd);
    buf_clear(&mcp->in);
    json_doc_clear(&mcp->doc);
    free(mcp->last_progress);
    free(mcp);
}
