/*
 * Finding what a caller's path names, as the kernel would for that caller. The monitor has the same
 * root and account. What differs is the working folder, the descriptors and /proc/self.
 */
#pragma once

#include "supervisor/monitor/places.h"

#include <limits.h>

/* How the last part of a path is taken. */
typedef enum Last {
    LAST_NAME,   /* as a name to make or remove, which is never followed */
    LAST_ITSELF, /* as a file, or a link itself */
    LAST_FOLLOW,
} Last;

typedef struct Lookup {
    pid_t thread;
    int folder; /* the caller's descriptor, or AT_FDCWD */
    const char *text;
    Last last;
    uint64_t resolve; /* as for openat2() */
} Lookup;

typedef struct Found {
    /* Its `parent` is -1 for a file that has no name, and may be for any `file` that is not
     * watched. */
    Entry entry;
    int file;           /* if it was reached by a descriptor or as "."; else -1 */
    const Place *place; /* or NULL */
    bool slash;         /* the path ends in one */
    Buf path;
    char name[NAME_MAX + 1];
} Found;

#define FOUND_NONE ((Found){.entry.parent = -1, .file = -1})

void found_clear(Found *found);
DEFINE_SCOPED(Found, found_clear)

/* Each returns a negated errno. That the last part does not exist is no failure. */
int resolve_path(const Lookup *lookup, Found *found);
/* Finds `folder` itself. */
int resolve_descriptor(const Lookup *lookup, Found *found);

/* Whether the monitor does the work there. */
bool found_is_served(const Found *found);
bool found_is_watched(const Found *found);
/* Whether its name is "." or "..", with which no call can make or remove anything. */
bool found_is_dots(const Found *found);

/* A path by which the monitor reaches one of its own descriptors. */
typedef struct OwnPath {
    char text[32];
} OwnPath;
OwnPath own_path(int fd);
/* Opens with no link followed. */
int open_plainly(int folder, const char *path, int flags, mode_t mode);

/* A descriptor keeps the name that it was opened by, so an O_TMPFILE has none even once it is
 * linked. This notes where it can be found. */
void resolve_note_link(const struct stat *file, const char *path);
