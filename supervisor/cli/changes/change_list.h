/* Net changes as a list, for people and for programs. */
#pragma once

#include "supervisor/cli/changes/choice.h"

/* One change, or all in a bulk folder. Its texts are foreign: make them visible to print them. */
typedef struct ListedChange {
    const char *op; /* "within" for a bulk folder */
    char *what;     /* the path from the workspace, and any remark */
} ListedChange;

typedef struct ChangeList {
    VEC(ListedChange) lines; /* the bulk folders come last */
    char *counts;            /* such as "2 created, 1 deleted", and "" for no changes */
} ChangeList;

void change_list_make(ChangeList *list, const ChosenChanges *chosen);
void change_list_clear(ChangeList *list);
DEFINE_SCOPED(ChangeList, change_list_clear)

/* On stdout, a line for each. */
void change_list_print(const ChangeList *list);
/* The document of `postern changes --json`. Fills in the hashes that the journal lacks. */
void change_list_put_json(Buf *out, ChosenChanges *chosen);
/* Without the workspace's part, if it lies there. */
const char *path_in_workspace(const char *path, const char *workspace);
