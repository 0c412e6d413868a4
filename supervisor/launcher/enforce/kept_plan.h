/*
 * The last plan for a workspace's commands, and the last for its inspections, kept in a file beside
 * their private home. A new run takes it on the terms on which a warm sandbox keeps its own: while
 * the launch is the same and the plan's witnesses hold.
 *
 * The file starts with one digest of its content, the launch and the launcher's executable. So one
 * that is torn, or was made under other settings or by another version, is simply not taken. It
 * holds nothing of a run, and of the variables only those that the plan looked at.
 */
#pragma once

#include "supervisor/launcher/plan/account.h"

/* `variables` names those that the planner looked at, and `answer` is what it said. */
void kept_plan_write(const LaunchSpec *launch, const Strings *variables, Str answer);
/* False if none is kept for this launch. */
bool kept_plan_read(const LaunchSpec *launch, Buf *answer);
void kept_plan_forget(const LaunchSpec *launch);
