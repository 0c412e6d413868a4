/*
 * Mounts the private home. The sandbox's skeleton has mount points and links below the home's path,
 * which the private home would cover, so they are made again in it. A sandbox can have put anything
 * there, so no link in it is followed.
 */
#pragma once

#include "supervisor/launcher/plan/plan.h"

typedef struct PrivateHome {
    int editable; /* writable, for the time before the copies are attached */
    int copies[2];
    char *accounts; /* /etc/passwd with that home in it, or NULL if it has it already */
} PrivateHome;

/* Before the pivot. `path` is the private home's real one. */
bool home_gather(PrivateHome *home, const Plan *plan, const char *path, Error *error);
/* Once the skeleton is whole, and before anything else is attached. */
bool home_attach(const PrivateHome *home, const Plan *plan, Error *error);
void home_clear(PrivateHome *home);
