/*
 * Replays entries on a tree of Nodes. A Node stays in its slot, a name in a folder, when its file
 * is removed and made again. Only a rename moves it, and all that is below it goes along.
 */
#pragma once

#include "protocol/base/map.h"
#include "supervisor/journal/log.h"

typedef struct Node Node;

typedef struct Slot {
    Node *parent; /* NULL for the root */
    Str name;
} Slot;

struct Node {
    Slot origin, slot;
    Version before, after;
    VEC(Version) between;
    Version *foreign;     /* the last that somebody else left between two changes */
    const LogEntry *open; /* its entry, while it is unsettled */
    /* Several monitors can have one path unsettled. Then `open` is the latest, and these wait. */
    VEC(const LogEntry *) waiting;
    const LogEntry *met; /* another call's, while it was unsettled */
    uint64_t order;      /* of the last entry that told what it holds */
    bool crowded;        /* one has waited since it was last settled */
    bool resumed;        /* `open` has, and `after` is what a later one left */
    bool touched;        /* else it is only on the way to one that is, and has no Versions */
    bool altered;        /* `before` no longer says what it holds */
    bool vacated;        /* it fills the slot that a rename left */
    Version listed;      /* as the inventory of a folder above has it */
    bool inventoried;    /* all that is below it has a Node */
    bool interrupted, unsettled, doubtful;
    bool moved, chosen, merged; /* for net.c */
};

typedef struct Replay {
    bool by_file;  /* what lies in a renamed folder gets its Nodes too */
    Strings names; /* of those */
    VEC(LogEntry) entries;
    VEC(Node *) nodes;
    Map slots;
    Buf key;
    Str last_folder; /* and its Node, since entries come in runs */
    Node *last_parent;
} Replay;

void replay_run(Replay *replay, Journal *journal, const Selection *selection);
/* For a renamed folder that the journal has no inventory of: takes one now, if it is still there.
 */
void replay_look_into(Replay *replay, Node *folder);
void replay_clear(Replay *replay);
DEFINE_SCOPED(Replay, replay_clear)

/* Picks the Slot by which a path goes on upward from a Node. NULL ends it there. */
typedef const Slot *Ascent(const Node *node);
const Slot *by_slot(const Node *node);
/* Replaces what `path` holds. Returns the Node at which it ended. */
const Node *slot_path(const Slot *slot, Ascent *ascent, Buf *path);
