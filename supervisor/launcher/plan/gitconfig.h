/*
 * The user's git settings, for a sandbox. Each of their files gets a copy without logins, and the
 * copies include each other under the same conditions, so git itself decides which apply. Together
 * they are the sandbox's system config.
 *
 * Git skips a filter or a hook that it cannot find, and then commits something else than it would
 * outside. So every filter is made `required`, and a hook that is not shown gets a stand-in that
 * fails.
 */
#pragma once

#include "supervisor/launcher/plan/plan.h"

/* Before plan_protect(): shows the hooks and templates that the settings name. */
void gitconfig_show_files(Plan *plan);
/* After it, and after plan_repository(): adds the copies to the plan's files. */
void gitconfig_plan(Plan *plan);
/* Adds a setting to a config's text. `subsection` and `value` may be NULL. */
void gitconfig_put_key(Buf *out, const char *key, const char *subsection, const char *value);
