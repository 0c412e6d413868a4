/* A folder that is to be a workspace, as a resolver finds it with its user's rights. */
#pragma once

#include "supervisor/daemon/workspace/resolver.h"

#define MAX_MOVED 128

struct Place {
    ResolverJob job;
    char *path, *home;
    char *problem;    /* why it cannot be used, or NULL */
    int folder;       /* an O_PATH descriptor */
    char *guardrails; /* the real path of those that its user counts on, or "" */
    Strings moved;    /* NAME=PATH, for each variable that moves a protected file */
    Buf project;      /* the text of its PROJECT_FILE, trusted or not */
    void (*found)(void *context);
    void *context;
};

/* Calls `found` from the loop. `identity` must outlast it. `environment` may be NULL. */
Place *place_find(Supervisor *supervisor, const Identity *identity, const char *path,
                  List environment, void (*found)(void *context), void *context);
/* Also calls off the search. */
void place_free(Place *place);
DEFINE_AUTO(Place, place_free)
