/*
 * Private homes go when their workspace has gone.
 *
 * Beside each home, NAME.workspace holds the device number and the path of its workspace. A
 * workspace on a drive that is not mounted now is not taken for gone until it has been unused for
 * a month.
 */
#pragma once

/* Before each launch. */
void homes_note_use(const char *home, const char *workspace);
/* Works in a child, which nobody waits for, since a home may be large and a workspace's disk slow.
 */
void homes_sweep(const char *state_dir);
