/* Reaching the supervisor, and starting one where a verb needs that. */
#pragma once

#include "protocol/ipc/control.h"
#include "supervisor/cli/options.h"

#define SYSTEM_IS_DOWN                                                                             \
    "the system service is not running. Root starts it with `systemctl start postern`, or "        \
    "retires it by removing %s/" STATE_SYSTEM
#define ANSWER_WAIT_MS 60000

/* To the one that runs, whatever its config. *absent tells that there is none. */
Link *connect_running(const Options *options, bool *absent, Error *error);

/* Makes a first request and waits for its answer. If that fails with ERROR_CLOSED, it is called
 * again on a link to the next supervisor. */
typedef bool FirstRequest(Link *link, void *context, Error *error);
/* Starts a supervisor if none runs, and gets past one that is on its way out. With `own_config`,
 * one that reads another config refuses. */
Link *connect_starting(const Options *options, bool own_config, FirstRequest *request,
                       void *context, Error *error);
/* A session lasts until its link has a `done`, or is freed. The broker gets copies of both
 * descriptors, which must be pipes or sockets. */
Link *connect_session(const Options *options, int in, int out, bool batch, Error *error);

/* As link_wait(), but it logs notices, and takes a `done` that is not ok for a failure. */
Message *answer_next(Link *link, int timeout_ms, Error *error);
/* Fails unless the next answer has this type. */
Message *answer_expect(Link *link, MessageType type, Error *error);

/* Replaces this process with another of Postern's executables. `arguments` follow its name. */
void executable_exec(const char *name, List arguments, Error *error);
/* Replaces this process with a supervisor. `mode` is "serve" or "on-demand". */
void supervisor_exec(const Options *options, const char *mode, Error *error);
