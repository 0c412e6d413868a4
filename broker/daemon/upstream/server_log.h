/* What a server prints that is not MCP: logged at a bounded rate. Its end is kept, to explain a
 * failure. */
#pragma once

#include "broker/daemon/core/pipe_reader.h"

typedef struct ServerLog {
    const char *server;
    PipeReader *pipe_reader;
    Buf line, tail;
    uint64_t window_ms;
    unsigned lines_in_window;
} ServerLog;

/* Starts over with a new process's stderr. */
void server_log_listen(ServerLog *server_log, int fd);
/* Reads what is left, and closes. The tail stays. */
void server_log_stop(ServerLog *server_log);
void server_log_clear(ServerLog *server_log);
void server_log_write(ServerLog *server_log, const char *source, Str line);
/* Appends a sentence with the redacted end of its stderr, if it printed anything. */
void server_log_put_tail(const ServerLog *server_log, Buf *out);
