/* Makes the hook hold for an agent that is about to start: its command line gets the arguments that
 * outrank a project's settings, and what those cannot override is refused. */
#pragma once

#include "protocol/json/json.h"

/* `words` is the agent's command line, and `argv` gets the one to start. `hooks` is the settings
 * that call Postern, if the agent has hooks. On failure each cause has been logged. */
bool pin_hook(Strings *argv, const char *agent, List words, const char *home, const Json *hooks,
              bool trust_hooks, Error *error);
