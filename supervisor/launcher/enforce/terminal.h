/* A terminal for one command. */
#pragma once

#include "supervisor/launcher/plan/account.h"

/* Makes it in the /dev below `root`, so that the sandbox finds it by its name, and puts it in place
 * of the launch's three streams. Returns its master. */
int terminal_attach(int root, LaunchSpec *launch, Error *error);
