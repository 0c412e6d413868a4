/* The supervisor reads the config's bytes, and has a resolver say what they come to. */
#pragma once

#include "supervisor/daemon/core/state.h"

/* As config_new(), after config_file_check(). It waits on the loop, within a resolver's time limit.
 */
ConfigSettings *settings_resolve(Supervisor *supervisor, const ConfigFile *file,
                                 const char *workspace, const char *home, Error *error);
