/* A sandbox's way to git's remotes: see supervisor/git/courier/courier.h. Each function does
 * nothing for a plan in which plan_remotes() found no repository or no git. */
#pragma once

#include "protocol/confine/landlock.h"
#include "protocol/ipc/link.h"
#include "supervisor/launcher/enforce/sandbox.h"

/* In the init process of a sandbox with namespaces, before its settings folder is sealed. */
bool git_socket_make(const Plan *plan, Error *error);
/* Then sends it to the launcher. */
void git_socket_report(const Plan *plan, Link *launcher);
bool git_socket_allow(Landlock *ruleset, Error *error);
/* In the launcher, for every sandbox. Without a monitor nobody sees which remotes it adds. So if it
 * could write a config in the workspace, all remotes there are marked as a sandbox's. */
bool git_socket_distrust(const Sandbox *sandbox, Error *error);
/* Adds the variables that lead git to the helper. */
void git_socket_variables(const Sandbox *sandbox, Strings *env);
