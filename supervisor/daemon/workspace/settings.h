/* The supervisor reads the config's bytes, and has a resolver say what they come to. */
#pragma once

#include "supervisor/daemon/core/state.h"

typedef struct SettingsFor {
    const char *workspace, *home;
    Str project; /* the trusted text of its PROJECT_FILE, or empty */
    bool only_restrictions;
} SettingsFor;

/* As config_new(), after config_file_check(); with no `place`, for the top level. It waits on the
 * loop, within a resolver's time limit. ERROR_REFUSED if the texts are not valid. */
ConfigSettings *settings_resolve(Supervisor *supervisor, const ConfigFile *file,
                                 const SettingsFor *place, Error *error);
