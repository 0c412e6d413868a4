/*
 * What a launch may see, worked out before anything is mounted. Every path in a plan is real, and
 * is later opened with no link followed, so a link swapped in meanwhile fails the launch.
 *
 * One rule keeps earlier runs from steering this one: a path that passes through a link in a
 * writable folder is granted nothing, and no file in such a folder is believed.
 */
#pragma once

#include "supervisor/launcher/plan/account.h"
#include "supervisor/launcher/plan/package.h"
#include "supervisor/launcher/plan/trace.h"

typedef struct Plan {
    const LaunchSpec *launch;
    char *program;   /* absolute, as it was found */
    char *user_home; /* real */
    Bounds bounds;

    /* After plan_make(), no entry lies within another of its list, nor `read` within `write`. */
    Strings read, write;
    Strings links, targets; /* on the way to those, to be made again in the sandbox */

    Strings hidden, readonly; /* what exists, where an allowed path would show it */
    Strings pinned;           /* folders above those and links to them: never to be renamed */
    Strings absent;           /* protected, within `write`, and not there to be mounted on */
    Strings below; /* for each of those, "" or the pattern that protected files in it match */
    /* Postern's own files within allowed paths, for a sandbox that cannot mount a mask over them.
     */
    Strings withheld; /* plain files in read-only allowed paths, which Landlock can leave out */
    char *own_shown;  /* one that it cannot, if any */

    Strings patterns; /* read-only, besides the launch's own */
    Strings env;      /* where toolchains are, since HOME no longer tells */
    char *repository; /* the top of the work tree that holds the workspace, if an allowed path shows
                         it */
    Buf index;        /* the start of its index, if a masked file may be in there */
    Buf identity;     /* lines for git's [user] */
    Buf ignores;      /* the user's own for git, so that `git add .` takes no more than outside */
} Plan;

bool plan_make(Plan *plan, const LaunchSpec *launch, Error *error);
void plan_clear(Plan *plan);
DEFINE_SCOPED(Plan, plan_clear)

/* The entry of `write` that holds `path`, or NULL. */
const char *plan_writable(const Plan *plan, const char *path);
bool plan_shows(const Plan *plan, const char *path);
/* Traces `path`. False if it is missing, or a sandbox could have chosen where it leads. */
bool plan_trace(const Plan *plan, const char *path, Trace *trace);
/* Allowed paths what a successful plan_trace() found. */
void plan_read_traced(Plan *plan, const Trace *trace);
void plan_read(Plan *plan, const char *path);
/* The size that git's index has for a small file, or 0. */
size_t plan_tracked_size(const Plan *plan, const char *path);
/* Sorts, and removes each path that lies within another. */
void paths_outermost(Strings *paths);

/* The steps of plan_make() that have files of their own. */
void plan_system(Plan *plan);
void plan_program(Plan *plan);
void plan_git(Plan *plan);
void plan_repository(Plan *plan);
bool plan_protect(Plan *plan, Error *error);
