/* One launch's sandbox, of whichever kind the kernel allows. */
#pragma once

#include "supervisor/sandbox/doors.h"
#include "supervisor/sandbox/plan.h"

typedef enum CellKind {
    CELL_NAMESPACES,
    CELL_LANDLOCK, /* and seccomp */
    CELL_OPEN,     /* "sandbox": false */
} CellKind;

typedef struct Cell {
    const Plan *plan;
    const char *user;
    CellKind kind;
    char *home, *tmp, *settings; /* as the program sees them; an open cell has no settings */
    char *scratch;               /* holds them, where no mount can */
    Doors doors;                 /* known in the init process alone */
    Strings losses;
    int run_socket; /* of an agent */
} Cell;

/* Makes the folders that this kind needs, or refuses it. May be called again for a lesser kind. */
bool cell_prepare(Cell *cell, CellKind kind, Error *error);
/* Removes what was temporary. The program's processes must all be gone. */
void cell_remove_scratch(const Cell *cell);
/* Does that too. */
void cell_clear(Cell *cell);
DEFINE_SCOPED(Cell, cell_clear)

/* In the program's own process, once it is the account: all that comes before exec. */
bool cell_enter(const Cell *cell, Error *error);
void cell_environment(const Cell *cell, Strings *env);
