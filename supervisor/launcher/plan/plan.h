/*
 * What a launch may see, worked out before anything is mounted. Every path in a plan is real, and
 * is later opened with no link followed, so a link swapped in meanwhile fails the launch.
 *
 * One rule keeps earlier runs from steering this one: a path that passes through a link in a
 * writable folder is granted nothing, and no file in such a folder is believed.
 */
#pragma once

#include "protocol/config/protect.h"
#include "supervisor/launcher/plan/account.h"
#include "supervisor/launcher/plan/package.h"
#include "supervisor/launcher/plan/trace.h"

/* Paths in a sandbox with namespaces: its private home, the files that Postern makes for it, and
 * how the names start of those that stand for the user's own. */
#define SANDBOX_HOME "/postern-home"
#define SANDBOX_SETTINGS "/postern-sandbox"
#define SANDBOX_USERS_SETTINGS SANDBOX_SETTINGS "/user-"
/* In the text of one of a plan's files, stands for the folder that they are written to. */
#define PLAN_SETTINGS "\1"
/* A text that starts so is the target of a link. Its name may have folders in it. */
#define PLAN_LINK "\2"
/* How the names start of those that hold git's ignores and attributes. */
#define PLAN_GIT_LIST "git-list-"

typedef struct Plan {
    const LaunchSpec *launch;
    char *program;   /* absolute, as it was found */
    char *user_home; /* real */
    char *home;      /* $HOME, in a sandbox with namespaces */
    Bounds bounds;

    /* After plan_make(), no entry lies within another of its list, nor `read` within `write`. */
    Strings read, write;
    Strings links, targets;              /* on the way to those, to be made again in the sandbox */
    Strings caches, runtimes;            /* shown folders of the user's that are copy on write */
    Strings alias_sources, alias_places; /* folders in the sandbox, and a second place for each */

    Strings hidden_globs, readonly_globs; /* from protections_mounts() */
    Strings hidden, readonly;             /* what exists, where an allowed path would show it */
    Strings mask_shapes; /* for each of `hidden`: its size in git's index or 0, and "x" if it is
 executable there */
    Strings sealed;   /* read-only as a whole, since they hold too much to protect piece by piece */
    Strings unsealed; /* folders in those that stay writable */
    Strings pinned;   /* folders above those and links to them: never to be renamed */
    Strings absent;   /* protected, within `write`, and not there to be mounted on */
    Strings below;    /* for each of those, "" or the pattern that protected files in it match */
    /* Postern's own files within allowed paths, for a sandbox that cannot mount a mask over them.
     */
    Strings withheld; /* plain files in read-only allowed paths, which Landlock can leave out */
    char *own_shown;  /* one that it cannot, if any */

    Strings patterns; /* read-only, besides the launch's own */
    Strings secrets;  /* hidden, besides the launch's own */
    Strings env;      /* where toolchains are, since HOME no longer tells */
    char *repository; /* the top of the work tree that holds the workspace, if an allowed path shows
                         it */
    char *around;     /* the same, if that lies above the workspace and is shown for its sake */
    char *git_folder; /* where that repository has its config and hooks, if that is known */
    Strings file_names, file_texts; /* to be made in the sandbox's settings folder */
    Strings git_names, git_targets; /* the links in git's exec path */
    Strings guarded;                /* see guarded.h */
} Plan;

bool plan_make(Plan *plan, const LaunchSpec *launch, bool monitored, Error *error);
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
/* Has the links on a traced path made again in the sandbox. */
void plan_keep_links(Plan *plan, const Trace *trace);
/* Adds a file for the settings folder, unless one has that name. */
void plan_add_file(Plan *plan, const char *name, const char *text);
/* Whether a path, relative to a home, is where programs keep their own files and people do not. */
bool home_name_is_programs(const char *name);
/* The top of the nearest work tree that holds `path`, within `repository`. NULL outside that. */
char *plan_work_tree(const Plan *plan, const char *path);
/* The path that a one-line file in `folder` gives after `label`, or NULL. */
char *git_pointer_read(const char *folder, const char *name, const char *label);
Protections *launch_protections(const LaunchSpec *launch);
/* Sorts, and removes each path that lies within another. */
void paths_outermost(Strings *paths);

/* The steps of plan_make() that have files of their own. */
void plan_system(Plan *plan);
void plan_program(Plan *plan);
void plan_git(Plan *plan);
bool plan_secrets(Plan *plan, const Protections *protections, Error *error);
void plan_masks(Plan *plan);
void plan_filters(Plan *plan);
void plan_home(Plan *plan);
void plan_home_settle(Plan *plan);
void plan_names(Plan *plan);
void plan_remotes(Plan *plan);
void plan_repository(Plan *plan);
bool plan_protect(Plan *plan, Error *error);
