/*
 * Private homes go long after their workspace has gone. They hold agents' logins and history, and
 * a workspace that was renamed cannot be told from one that was removed.
 *
 * Beside each home, NAME.workspace holds the device number and the path of its workspace, and
 * NAME.missed dates the day on which that was first found missing. A workspace on a drive that is
 * not mounted now is not missing.
 */
#pragma once

/* How the names end of the launcher's files there: see supervisor/launcher/enforce/kept_plan.h. */
#define HOME_PLAN ".plan"
#define HOME_INSPECTION_PLAN ".inspection-plan"

/* Before each launch. */
void homes_note_use(const char *home, const char *workspace);
/* Works in a child, which nobody waits for, since a home may be large and a workspace's disk slow.
 */
void homes_sweep(const char *state_dir);
