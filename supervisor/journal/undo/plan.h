/*
 * What it would take to undo net changes, given what the files hold now. Planning changes nothing,
 * and prints nothing.
 */
#pragma once

#include "supervisor/journal/net.h"

typedef enum Conflict {
    CONFLICT_NONE,
    CONFLICT_EDITED,      /* it has changed since */
    CONFLICT_INTERRUPTED, /* somebody else edited it between two of the changes */
    CONFLICT_OCCUPIED,    /* something else is where it was, or in the way there */
    CONFLICT_UNREADABLE,
    CONFLICT_LOST, /* its old content was not kept */
} Conflict;

/* Carried out in the order of these members: each kind for all steps, and then the next kind. */
typedef struct UndoStep {
    const NetChange *change;
    Version now;   /* at the change's `path`; for a deletion, at its `slot` */
    bool rewrite;  /* give that same file its old content */
    bool remove;   /* a folder only if it is empty by then */
    bool move;     /* back to `from` */
    bool create;   /* at `from` */
    bool set_mode; /* at `from` */
    bool stays;    /* a new folder that holds somebody else's files */
    Conflict conflict;
} UndoStep;

typedef struct UndoPlan {
    NetChanges changes;
    VEC(UndoStep) steps; /* sorted by path. What is already as it was has none */
    size_t conflicts;
} UndoPlan;

/* A step with a conflict says what --force would do, which for some is nothing. */
void undo_plan(Journal *journal, const Selection *selection, UndoPlan *plan);
void undo_plan_clear(UndoPlan *plan);
DEFINE_SCOPED(UndoPlan, undo_plan_clear)

/* Whether any step would change a file. */
bool undo_plan_acts(const UndoPlan *plan);
/* "restore", "remove", "move", "mode", "keep" or "skip". */
const char *undo_action_name(const UndoStep *step);
/* One word, and the rest of a sentence that starts with the path. */
const char *conflict_name(Conflict conflict);
const char *conflict_text(Conflict conflict);
/* Adds the members "steps" and "conflicts" to an open object. */
void undo_plan_json(const UndoPlan *plan, Buf *out);
