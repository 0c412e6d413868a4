/* A child of the launcher that does one task, with other rights than the launcher's, and exits. */
#pragma once

#include "supervisor/launcher/plan/account.h"

/* Runs in the child, which has a copy of the launcher's memory. What it adds to `reply` comes back.
 */
typedef bool HelperTask(const void *context, Buf *reply, Error *error);

/* For whatever reads the user's files. The child has the account's uid, no capability, no
 * descriptor but the log, and a filter that leaves it no socket. */
bool helper_run_confined(const LaunchSpec *launch, HelperTask *task, const void *context,
                         Buf *reply, Error *error);
/* The child enters a sandbox's mount or network namespace, with the capabilities of whoever made
 * that. It stays out of the sight of the sandbox's processes. */
bool helper_run_inside(int namespace, HelperTask *task, const void *context, Error *error);
/* The same with its reply. A descriptor that it leaves open is the launcher's. */
bool helper_ask_inside(int namespace, HelperTask *task, const void *context, Buf *reply,
                       Error *error);
/* What that child does first. */
bool helper_enter(int namespace, Error *error);
/* As helper_run_inside(), for a function that opens a descriptor there. */
int helper_open_inside(int namespace, int (*open_it)(int argument), int argument, Error *error);
