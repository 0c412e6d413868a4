/* Where a command finds the config, the state and the supervisor. */
#pragma once

#include "protocol/ipc/link.h"

/* Inside the state folder. auditd owns STATE_STORE, and nothing else. */
#define STATE_SOCKET "control.sock"
#define STATE_STORE "store"

/* Absolute paths, from the flag if it is not NULL, else the environment, else the default. */
char *config_path_choose(const char *flag, Error *error);
char *state_dir_choose(const char *flag, Error *error);

/* Connects and says hello. errno is ENOENT or ECONNREFUSED if no supervisor runs there. */
Link *control_connect(const char *state_dir, const char *config, Error *error);
/* Returns once every call answered so far is on disk, or at once if no supervisor runs. */
bool control_flush(const char *state_dir, Error *error);
