/*
 * All that reads the user's files on a launcher's behalf: making a plan, holding evidence against
 * the files, and setting planted ones aside. A sandbox can write what these read, so each runs in a
 * confined helper, and the launcher sees only its answer.
 */
#pragma once

#include "supervisor/launcher/plan/plan.h"

/* A plan, and the launch that it was made for. */
typedef struct Planned {
    unsigned references;
    Buf frame; /* that launch as it travels */
    msgpack_zone *zone;
    LaunchSpec launch; /* it has no streams */
    Plan plan;
    Buf witnesses;
    Buf shape; /* equal for two plans that come to the same sandbox, with the same files mounted */
} Planned;

Planned *planned_new(const LaunchSpec *launch, Error *error);
/* The plan that an earlier run made for such a launch, if it still holds: see kept_plan.h. */
Planned *planned_recall(const LaunchSpec *launch);
Planned *planned_keep(Planned *planned);
void planned_drop(Planned *planned);
DEFINE_AUTO(Planned, planned_drop)
bool planned_is_for(const Planned *planned, const LaunchSpec *launch);
/* Whether the files are still as the plan found them. */
bool planned_is_current(const Planned *planned);

/* As recheck_evidence(), for `evidence`. */
bool planner_recheck(const LaunchSpec *launch, List evidence, Strings *changed, Error *error);
/* As aside_sweep(). It needs no helper while the writable folders are as the plan found them. */
bool planner_sweep(const Planned *planned, Strings *set_aside, Error *error);
