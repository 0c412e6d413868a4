/* Where every process finds the config, the state and the supervisor. */
#pragma once

#include "protocol/base/text.h"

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

/* Set under `postern run`: the run's own socket, which takes the control socket's place. */
#define RUN_SOCKET_VARIABLE "POSTERN_RUN_SOCKET"
/* Set for a command with `tools`: a socket on which the broker speaks MCP. */
#define TOOLS_SOCKET_VARIABLE "POSTERN_TOOLS_SOCKET"

/* $HOME, else the account's; a real path where it exists. */
char *home_choose(Error *error);

/* Absolute paths, from the flag if it is not NULL, else the environment, else the default. */
char *config_path_choose(const char *flag, Error *error);
char *state_dir_choose(const char *flag, Error *error);
/* The config's absolute path with no link followed, for keeping: a link may later lead elsewhere.
 */
char *config_name_choose(const char *flag, Error *error);
/* The path of the log. A `copy` may be named by its state folder, by a folder that holds the log
 * itself, or as that very file, under any name. */
char *store_log_path(const char *state_dir, bool copy);
bool state_is_system(const char *state_dir);
/* Whether the user named the config. The default one may be missing. */
bool config_path_named(const char *flag);
/* The path of the run's socket under `postern run`, else NULL. */
const char *run_socket(void);
/* The same for a command with `tools`. */
const char *tools_socket(void);
