/* What the files of the guard share. guard.h has the model. */
#pragma once

#include "protocol/base/file.h"
#include "supervisor/launcher/plan/guarded.h"
#include "supervisor/monitor/guard/guard.h"

#include <strings.h>

/* What comes to be at a path. */
typedef struct Arrival {
    mode_t type;        /* S_IFREG, S_IFDIR... */
    bool opened;        /* by an open, so its content is not known yet */
    const char *from;   /* where it is now, if it is moved there */
    bool in_folder;     /* it moves with a folder above it */
    const char *target; /* of a new symbolic link */
} Arrival;

/* What happens to the file that is at a path. */
typedef enum Departure {
    DEPARTURE_DELETED,
    DEPARTURE_MOVED,
    DEPARTURE_ALTERED,  /* its content, or it gets a second name */
    DEPARTURE_RELABELED /* its mode, owner or attributes */
} Departure;

/* The judging of one change. */
typedef struct Check {
    Guard *guard;
    const Change *change;
    const GuardRules *rules;
    bool fixed_only; /* a name that is protected at any depth is so before and after */
    Objection objection;
} Check;

#define DRAFT_MAX_BYTES (4 * MIB)

typedef enum DraftKind {
    DRAFT_NONE,
    DRAFT_CONFIG,  /* a new repository's config */
    DRAFT_POINTER, /* a `.git` file */
    DRAFT_COPY,    /* a file whose only right content is known */
} DraftKind;

/* What guard_check() leaves for guard_before() and guard_after() to do. */
typedef struct Intent {
    DraftKind draft;
    Buf old, text; /* what the file holds, and what it is to hold */
    bool seals;    /* `text` is the checked content of the config's lock file */
    bool remembers, starts_work_tree, unsettles;
} Intent;

/* A work tree that is being checked out for the first time. */
typedef struct NewTree {
    uint64_t author;
    char *top;
    bool replaces; /* a folder of the user's */
} NewTree;

typedef struct GuardedPath {
    char *path;
    const char *below; /* NULL, or a pattern for what is meant in that folder */
    Stance stance;
} GuardedPath;

typedef struct Draft Draft;
typedef struct Checkout Checkout;
typedef struct Repositories Repositories;
typedef struct Reviewed Reviewed;

struct Guard {
    Protections *protections;
    char *workspace, *home;
    Strings watched;
    GuardCalls calls;
    bool spans_folders; /* a pattern of fixed place may match through any folder */
    VEC(GuardedPath) guarded;
    VEC(GuardedPath) aliases; /* `below` is a link to `path`, less its first slash */
    Strings hook_names;       /* the user's core.hooksPath */
    Strings templates;        /* and init.templateDir */
    Strings inodes;           /* of protected files with several names */
    Strings ways;             /* the git folders that `.git` files name */
    Map made;                 /* what this sandbox made, and so may remove: as a set */
    Map own_folders, noted;   /* for vacated.c: as sets */
    Map approved;             /* by author's id: Strings of reasons */
    VEC(NewTree) new_trees;
    VEC(Draft *) drafts;
    VEC(Checkout *) checkouts;
    Repositories *repositories;
    Reviewed *reviewed;
    int shared; /* the caller's */
    Intent intent;
    char *question_path;
};

/* On a file system that ignores case, .GIT is .git. */
static inline UNUSED bool is_named(const char *path, const char *name) {
    return strcasecmp(path_name(path), name) == 0;
}

/* guard.c. A refusal outweighs a question, and else the first objection stands. */
void check_object(Check *check, Stance stance, const char *path, const char *format, ...)
    PRINTF(4, 5);
void guard_remember(Guard *guard, const char *key);
bool guard_has_made(const Guard *guard, const char *key);
bool guard_watches(const Guard *guard, const char *path);
/* Whether the folder has that name in it. What cannot be looked at counts as there. */
bool may_have(const char *folder, const char *name);

/* places.c */
void places_arrive(Check *check, const char *path, const Arrival *arrival);
void places_leave(Check *check, const char *path, const struct stat *status, Departure how);
/* What a folder that moves must be searched for. */
typedef enum Search {
    SEARCH_NOTHING,
    SEARCH_FIXED,
    SEARCH_ALL
} Search;
Search places_search(Check *check, const char *from, const char *to);
/* What protects a path, wherever it came from. `or_below` is for a link. */
Protection places_protection(const Guard *guard, const char *path, bool or_below);
bool places_among_packages(const Guard *guard, const char *path);
/* Whether `top`, which is about to get a `.git`, is empty and no protected place. */
bool places_can_start_tree(const Guard *guard, const char *top);
/* Has the open write a copy of `original`, if the caller seems to be copying it. */
bool places_take_copy(Check *check, const char *original);
/* The same, if the workspace has the file that `path` ends in, from `tail` on. */
bool places_copy_from_top(Check *check, const char *tail);

/* vacated.c */
bool vacated_was_users(const Guard *guard, const char *folder);
/* For a folder or a link, with all that it brings. */
void vacated_arrive(Check *check, const char *path, const Arrival *arrival);
/* For whatever a first checkout makes in such a place. */
void vacated_check_out(Check *check, const char *path, const Arrival *arrival);
/* Notes what the change takes away. False, with errno, forbids it. */
bool vacated_before(Guard *guard, const Change *change);
void vacated_after(Guard *guard, const Change *change);

/* git_folder.c */
static inline UNUSED const char *after_climbing(const char *path) {
    while (starts_with(path, "../"))
        path += strlen("../");
    return path;
}
void git_arrive(Check *check, const char *path, const Arrival *arrival);
void git_leave(Check *check, const char *path, const struct stat *status, Departure how);
/* Whether a folder that moves to or from there must be searched. */
bool git_may_lie_below(const char *path);
/* NULL if the `.git` file at `path` may go from `old` to `text`, which this may respell. Otherwise
 * what it would do. */
char *git_pointer_objection(const Guard *guard, const char *path, Str old, Buf *text);
/* Whether the arrival of that name can make a folder a repository, or change its config. */
bool git_name_is_decisive(const char *path);
/* The path that a one-line file gives after `label`, from its `folder`. NULL if it has none. */
char *git_read_pointer(const char *folder, const char *name, const char *label);
/* NULL if the config at `path` may go from `old` to `text`; otherwise what is not plain. */
char *git_config_objection(const Guard *guard, const char *path, Str old, Str text);
/* Every config that a sandbox writes comes by here, just before it takes effect. */
void git_config_accepted(Guard *guard, const char *path, Str old, Str text);

/* repositories.c */
typedef struct NamedPath {
    const char *top;  /* of the work tree whose settings name it */
    const char *by;   /* such as "core.hooksPath" */
    const char *main; /* the top of the main work tree, if this is a linked one */
    bool unknown;     /* the settings could not be looked for */
} NamedPath;
/* Whether `path` is or lies in something that git would run or obey. With `or_above`, also
 * whether it is a folder on the way to one. */
bool repositories_name(Guard *guard, const char *path, bool or_above, NamedPath *named);
/* The first file in `top` that git would run or obey, if the `.git` there said `spelt`. Or NULL. */
char *repositories_find_waiting(const Guard *guard, const char *top, const char *spelt);
/* The top of the innermost work tree that holds `path`, or NULL. It lasts until the next change. */
const char *repositories_top(Guard *guard, const char *path);
/* Forgets all if `at_once`, or if a person may have changed something since it was read. */
void repositories_expire(Guard *guard, bool at_once);

/* draft.c */
/* Takes the open file of a change whose Intent has a draft, and leaves a stand-in for the caller.
 */
void draft_start(Guard *guard, const Change *change);
/* Moves what has been written, closed and found right to the real files. Those of `ending`, unless
 * it is NULL, are then closed, whoever still writes them. */
void drafts_settle(Guard *guard, const Author *ending);
void drafts_clear(Guard *guard);

/* checkout.c */
/* Whether this change would carry on a checkout that has been taken back. */
bool checkout_is_spoiled(const Guard *guard, const Change *change);
void checkout_before(Guard *guard, const Change *change);
void checkout_after(Guard *guard, const Change *change, bool done);
/* Whether that thread holds the lock of an index. */
bool checkout_is_running(const Guard *guard, pid_t thread);
/* Of `author`, or with NULL everybody's. */
void checkouts_forget(Guard *guard, const Author *author);

#define UNMARKED "add a remote, and Postern cannot note that in its state folder"
/* git_marks.c. Call it before `text` becomes the config in that folder; false forbids that. */
bool git_marks_put(const Guard *guard, const char *real_folder, Str old, Str text);
/* Notes the folders on the way to a git folder that a `.git` file names. No link may take the place
 * of one, in any later sandbox. */
bool git_way_mark(const Guard *guard, const char *git_folder);
bool git_way_is_marked(const Guard *guard, const char *path);

/* reviewed.c */
Reviewed *reviewed_new(int shared, Error *error);
void reviewed_free(Reviewed *reviewed);
bool reviewed_hold(Reviewed *reviewed, const Author *author, Error *error);
void reviewed_release(Reviewed *reviewed, const Author *author);
/* The file at or below `path` that another author's review read, or NULL. */
const char *reviewed_find(Reviewed *reviewed, const Author *author, const char *path);
bool reviewed_by_other_name(Reviewed *reviewed, const Author *author, const struct stat *status);

/* Two changes that are each harmless can add up to one that is not, so from its check to its end a
 * change has a *turn* among the user's monitors. */
typedef enum Turn {
    TURN_NONE,
    TURN_SHARED,
    TURN_ALONE,
    TURN_TO_MOVE, /* alone, to move a folder */
} Turn;
/* Waits for it. Returns whether another monitor has moved a folder since this one's last turn. */
bool turn_take(Reviewed *reviewed, Turn turn);
void turn_end(Reviewed *reviewed);
/* Within one, a shared turn is kept for the next change, unless other monitors want turns alone. */
void turn_set_burst(Reviewed *reviewed, bool within);
