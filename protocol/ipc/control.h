/* Where a command finds the config, the state and the supervisor. */
#pragma once

#include "protocol/ipc/link.h"

/* Inside the state folder. auditd owns STATE_STORE, and nothing else. */
#define STATE_SOCKET "control.sock"
#define STATE_STORE "store"
#define STATE_LOCK "lock"
#define STATE_LOG "postern.log"
#define STATE_HOMES "homes"
#define STATE_LOGINS "logins"
/* Marks the folder as the system service's, also while that is down. */
#define STATE_SYSTEM "system"
/* In STATE_STORE: the files that auditors may read start with this. */
#define STORE_LOG "audit.db"

#define SYSTEM_STATE_DIR "/var/lib/postern"
#define SYSTEM_CONFIG "/etc/postern/config.json"
#define ONLY_APPROVERS "only root or a member of the system service's approvers group may do that"
#define ONLY_AUDITORS                                                                              \
    "only root or a member of the system service's auditors group may read its log"

/* Set under `postern run`: the run's own socket, which takes the control socket's place. */
#define RUN_SOCKET_VARIABLE "POSTERN_RUN_SOCKET"

#define RUN_VERBS LIST("stdio", "tools", "call", "exec", "hook")
#define RUN_REFUSAL                                                                                \
    "under `postern run` only stdio, tools, call, exec and hook work; a person can do this "       \
    "outside the sandbox"
#define INTENT_MOST_BYTES (2 * KIB)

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
/* $HOME, else the account's; a real path where it exists. */
char *home_choose(Error *error);

/* Absolute paths, from the flag if it is not NULL, else the environment, else the default. */
char *config_path_choose(const char *flag, Error *error);
char *state_dir_choose(const char *flag, Error *error);
bool state_is_system(const char *state_dir);
/* Whether the user named the config. The default one may be missing. */
bool config_path_named(const char *flag);

/* A listening socket, in place of any left behind. The caller holds the state folder's lock. */
int control_listen(const char *state_dir, Error *error);
/* The path of the run's socket under `postern run`, else NULL. */
const char *run_socket(void);
/* Connects and says hello. errno is ENOENT or ECONNREFUSED if no supervisor runs there. Under
 * `postern run` it connects to the run's socket, whatever the arguments. */
Link *control_connect(const char *state_dir, const char *config, Error *error);
/* Returns once every call answered so far is on disk, or at once if no supervisor runs. */
bool control_flush(const char *state_dir, Error *error);
