/* The net changes of a call, a turn or a run: what `changes`, `diff` and `undo` all work from. */
#pragma once

#include "supervisor/journal/reader.h"

typedef enum NetOp {
    NET_CREATE,
    NET_MODIFY,
    NET_DELETE,
    NET_RENAME,
    NET_MODE
} NetOp;

/*
 * One file, link or folder. A renamed one may differ in content and mode too, and a modified one in
 * type. A renamed folder is one change: what is in it is listed only where that changed as well.
 */
typedef struct NetChange {
    NetOp op;
    char *path; /* afterwards; for a deletion, as `from` */
    char *from; /* before; for a creation, as `path`. They differ below a renamed folder too */
    char *slot; /* where `from` is now, with the folders above it as they were left */
    char *twin; /* another name that the file had before, or NULL */
    Version before, after;
    VEC(Version) between; /* the others that the selected changes left there */
    bool interrupted;     /* somebody else edited it between two of the selected changes */
    bool unsettled;       /* its writer never logged `after`, which is what is there now */
    bool doubtful;        /* `after` may be somebody else's work */
    bool opaque; /* a renamed folder, and journal_net_by_file() cannot tell what was in it */
} NetChange;

typedef VEC(NetChange) NetChanges;
void net_changes_clear(NetChanges *changes);
DEFINE_SCOPED(NetChanges, net_changes_clear)

/* Sorted by `path`. What ended as it began is left out. */
void journal_net(Journal *journal, const Selection *selection, NetChanges *changes);
/* The same, with a rename for each file and link that only went along with its folder. */
void journal_net_by_file(Journal *journal, const Selection *selection, NetChanges *changes);
/* "create", "modify", "delete", "rename" or "mode". */
const char *net_op_name(NetOp op);
