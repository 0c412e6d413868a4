/* The control socket, and the words that a command and the supervisor share on it. */
#pragma once

#include "protocol/ipc/link.h"
#include "protocol/ipc/places.h"
#include "protocol/ipc/session_verb.h"

#include <sys/un.h>

#define ONLY_APPROVERS "only root or a member of the system service's approvers group may do that"
#define ONLY_AUDITORS                                                                              \
    "only root or a member of the system service's auditors group may read its log"

#define RUN_REFUSAL                                                                                \
    "under `postern run` only stdio, tools, call, exec and hook work; a person can do this "       \
    "outside the sandbox"
#define INTENT_MAX_BYTES (2 * KIB)

/* A supervisor that is started on demand writes here why it cannot run, or just closes it. */
#define STARTUP_REPORT_FD 3

/* The scope of approvals for an unnamed `call` or `exec`. */
#define SCOPE_COMMAND_LINE "command-line"

/* A person's answer to a request for approval. */
typedef enum Choice {
    CHOICE_DENY,
    CHOICE_ONCE,
    CHOICE_RUN,
    CHOICE_WORKSPACE,
    CHOICES
} Choice;

const char *choice_name(Choice choice);
bool run_id_valid(const char *id);

/* A listening socket, in place of any left behind. The caller holds the state folder's lock. */
int control_listen(const char *state_dir, Error *error);
/* Connects and says hello. Fails with ERROR_ABSENT, or ERROR_STALE_SOCKET if one was killed. Under
 * `postern run` it connects to the run's socket, whatever the arguments. */
Link *control_connect(const char *state_dir, const char *config, Error *error);
/* Whether control_connect() failed because no supervisor runs there. */
bool control_is_absent(const Error *error);
/* Returns once every call answered so far is on disk, or at once if no supervisor runs. */
bool control_flush(const char *state_dir, Error *error);

/* The control socket in this open folder, by a name that is short enough for any path. */
struct sockaddr_un control_address(int folder);
