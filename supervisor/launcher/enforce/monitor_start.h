/*
 * Starting a sandbox's monitor, from its init process.
 *
 * A process in a Landlock domain can read only those in domains below its own. So the init process
 * enters the monitor's domain, forks, and then enters the sandbox's, which is narrower. With
 * namespaces the monitor is its child, and keeps the one capability to read programs there. Without
 * them it is its parent, since Yama lets only an ancestor read.
 */
#pragma once

#include "supervisor/launcher/plan/account.h"

#include <sys/types.h>

/* The monitor has its link on CHILD_LINK_FD, and here the journal's folder, if the launch has one.
 */
#define MONITOR_JOURNAL_FD 4

/* What the launcher opens for it, since a sandbox shows none of them. */
typedef struct MonitorFiles {
    int link, journal, program, log;
} MonitorFiles;

#define MONITOR_FILES_NONE ((MonitorFiles){-1, -1, -1, -1})

/* Returns the launcher's end of the link. */
int monitor_files_open(MonitorFiles *files, const LaunchSpec *launch, Error *error);
void monitor_files_close(MonitorFiles *files);
DEFINE_SCOPED(MonitorFiles, monitor_files_close)

/* Each closes `files`. The first returns the monitor's pid, and comes before account_become(). The
 * second comes after it, and returns in a new process. */
pid_t monitor_start_below(MonitorFiles *files, const LaunchSpec *launch, Error *error);
bool monitor_start_above(MonitorFiles *files, Error *error);
