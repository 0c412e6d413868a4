/*
 * The folders in which the sandbox may write, and who does the writing.
 *
 * A right of Landlock's holds for all that is mounted below its folder. So the sandbox has none in
 * a private home or /tmp that holds a watched folder, and the monitor serves it there too.
 */
#pragma once

#include "supervisor/monitor/change.h"

typedef enum PlaceKind {
    PLACE_DIRECT, /* the sandbox itself */
    PLACE_SERVED,
    PLACE_WATCHED,
} PlaceKind;

typedef struct Place {
    PlaceKind kind;
    char *path;     /* in the sandbox */
    char *real;     /* as the user knows it, which differs for an alias */
    uint64_t mount; /* of one that is not watched */
    /* Of a watched one: Entry's `outside`, and how much of a real path leads to it. */
    int outside;
    size_t outside_length;
} Place;

/* Takes `outside`, which is open on `folder`: `path` itself, or its parent if that is a file. */
void places_watch(const char *path, const char *folder, int outside);
void places_add(List paths, PlaceKind kind);
/* Adds the places that show at `place` as they do at `source`. */
void places_alias(const char *source, const char *place);
/* `home` is a second path of SANDBOX_HOME. */
void places_set_home(const char *home, bool guarded);

/* The innermost one that holds a path of the sandbox's, or NULL. It lasts until places change. */
const Place *place_around(const char *path);
/* A number for the mount that a path lies on, or with "" `folder` itself. 0 if it is unknown. */
uint64_t mount_of(int folder, const char *path);
/* Whether `fd` is on the place's own mount, and not on one that lies or was moved below it. */
bool place_holds(const Place *place, int fd);
/* Whether renaming `path` would take a watched place along. */
bool places_lie_below(const char *path);
/* Whether `path` names something at the top of a private home that home_guard.h guards. */
bool places_guard(const char *path);
/* Adds the real paths of the watched ones. */
void places_watched(Strings *paths);
