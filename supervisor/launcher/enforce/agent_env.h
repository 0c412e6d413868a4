/* What an agent finds in its sandbox's settings folder: `postern`, the run's socket, its settings.
 * A command with `tools` finds the first two, and its socket leads to the broker. */
#pragma once

#include "supervisor/launcher/enforce/sandbox.h"

#define AGENT_ENV_SOCKET "run.sock"
/* Where the init process has the run's socket, until it is bound. */
#define AGENT_ENV_SOCKET_FD 4

bool agent_env_is_wanted(const LaunchSpec *launch);
/* In the init process, before the folder is sealed. */
bool agent_env_populate(const LaunchSpec *launch, const char *folder, Error *error);
/* Puts `postern` first on the PATH, and names the socket. */
void agent_env_variables(const Sandbox *sandbox, Strings *env);
/* The first program, which installs the settings and becomes the agent. */
void agent_env_argv(const Sandbox *sandbox, Strings *argv);
/* A standard stream that is the caller's new pty, or -1. */
int agent_env_terminal(void);
/* Makes that pty the controlling terminal, if there is one. */
bool agent_env_take_terminal(Error *error);
/* The path of that pty, or NULL. */
char *agent_env_terminal_path(void);
