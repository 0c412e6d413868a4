#include "supervisor/journal/net.h"

#include "supervisor/journal/replay.h"

static bool is_born(const Node *node) {
    return node->touched && !node->before.mode && node->after.mode;
}

static bool has_died(const Node *node) {
    return node->touched && node->before.mode && !node->after.mode;
}

/* ---- Ways up the tree ---- */

/* As it was. What is new, or is not to be moved back, has no other place than its present one. */
static const Slot *by_origin(const Node *node) {
    return node->moved || has_died(node) ? &node->origin : &node->slot;
}

/* As it is, with what has died put back. */
static const Slot *by_vacancy(const Node *node) {
    return has_died(node) ? &node->origin : &node->slot;
}

/* Two paths below the same moved folder stay the same path, wherever that is put. */
static const Slot *to_moved(const Node *node) {
    return node->moved ? NULL : by_vacancy(node);
}

static char *path_of(const Slot *slot, Ascent *ascent) {
    Buf path = {0};
    slot_path(slot, ascent, &path);
    return buf_take(&path);
}

static Str place_of(const Slot *slot, Buf *key) {
    const uintptr_t top = (uintptr_t)slot_path(slot, to_moved, key);
    buf_put(key, (Str){(const char *)&top, sizeof(top)});
    return buf_str(key);
}

/* ---- Folding ---- */

static void find_moves(Replay *replay) {
    SCOPED(Buf) from = {0};
    SCOPED(Buf) to = {0};
    VEC_EACH (each, &replay->nodes) {
        Node *node = *each;
        node->moved = node->before.mode && node->after.mode &&
                      (node->origin.parent != node->slot.parent ||
                       !str_equal(node->origin.name, node->slot.name));
    }
    /* A file may have come back to its path by way of a new folder. */
    VEC_EACH (node, &replay->nodes)
        if ((*node)->moved && !S_ISDIR((*node)->before.mode) && !S_ISDIR((*node)->after.mode))
            (*node)->moved =
                !str_equal(place_of(&(*node)->origin, &from), place_of(&(*node)->slot, &to));
}

static bool is_within(const Node *node, List paths, Strings *ends) {
    AUTO_FREE char *from = path_of(by_origin(node), by_origin);
    AUTO_FREE char *to = path_of(by_vacancy(node), by_vacancy);
    const bool within = path_within_any(from, paths) || path_within_any(to, paths);
    if (within && ends) {
        strings_add(ends, from);
        strings_add(ends, to);
    }
    return within;
}

/* With a rename comes what happened at its other end, and with a file the folders that it needs. */
static void choose(Replay *replay, List paths) {
    SCOPED(Strings) wider = {0};
    const bool all = !list_count(paths);
    strings_add_all(&wider, paths);
    VEC_EACH (node, &replay->nodes) {
        SCOPED(Strings) ends = {0};
        if (!all && (*node)->moved && is_within(*node, paths, &ends))
            LIST_EACH (end, strings_list(&ends))
                if (!path_within_any(end, paths))
                    strings_add(&wider, end);
    }
    VEC_EACH (node, &replay->nodes)
        (*node)->chosen = (*node)->touched && (all || is_within(*node, strings_list(&wider), NULL));
    VEC_EACH (node, &replay->nodes) {
        for (Node *up = (*node)->chosen && (*node)->before.mode ? (*node)->origin.parent : NULL;
             up && has_died(up) && !up->chosen; up = up->origin.parent)
            up->chosen = true;
        (*node)->moved &= (*node)->chosen;
    }
}

/* What was made in the place of something removed is an edit of that: a save by rename, for one. */
static void merge_replacements(Replay *replay) {
    SCOPED(Map) died = {0};
    SCOPED(Buf) key = {0};
    VEC_EACH (node, &replay->nodes)
        if ((*node)->chosen && has_died(*node))
            map_put(&died, place_of(&(*node)->origin, &key), *node);
    VEC_EACH (each, &replay->nodes) {
        Node *node = *each;
        Node *old = died.count && node->chosen && is_born(node)
                        ? map_remove(&died, place_of(&node->slot, &key))
                        : NULL;
        if (!old)
            continue;
        old->merged = true;
        node->before = old->before;
        node->interrupted |= old->interrupted;
        node->foreign = node->foreign ?: steal(&old->foreign);
        VEC_EACH (version, &old->between)
            vec_push(&node->between, *version);
    }
}

static Str inode_of(const Node *node) {
    return (Str){(const char *)&node->before.inode, sizeof(node->before.inode)};
}

/* For each file that had several names, one of them: if there is one, one that needs no undo. */
static void find_twins(Replay *replay, Map *twins) {
    VEC_EACH (each, &replay->nodes) {
        Node *node = *each;
        if (S_ISREG(node->before.mode) && node->before.links > 1 && !node->merged &&
            (!map_get(twins, inode_of(node)) || version_same(&node->before, &node->after)))
            map_put(twins, inode_of(node), node);
    }
}

static bool is_renamed_folder(const Node *node) {
    return node->moved && S_ISDIR(node->before.mode) && S_ISDIR(node->after.mode);
}

/* What an inventory lists and no entry names has stayed as it was. */
static void add_listed(Replay *replay) {
    for (size_t i = 0; i < replay->nodes.count; i++) /* which grows */
        if (is_renamed_folder(replay->nodes.data[i]) && !replay->nodes.data[i]->inventoried)
            replay_look_into(replay, replay->nodes.data[i]);
    VEC_EACH (each, &replay->nodes) {
        Node *node = *each;
        if (!node->touched && node->listed.mode) {
            node->before = node->after = node->listed;
            node->touched = true;
        }
    }
}

static bool went_along(const Node *node) {
    AUTO_FREE char *from = path_of(by_origin(node), by_origin);
    AUTO_FREE char *to = path_of(&node->slot, by_slot);
    return version_has_content(&node->after) && !streq(from, to);
}

static void add_change(Node *node, const Map *twins, bool by_file, NetChanges *changes) {
    /* Then all that the changes did was to undo somebody else's edit. */
    if (node->foreign && !node->moved && version_same(&node->before, &node->after)) {
        node->before = *node->foreign;
        node->interrupted = false;
    }
    const Version *before = &node->before, *after = &node->after;
    const bool stayed = !node->moved && version_same(before, after);
    if (stayed && !(by_file && went_along(node)))
        return;
    NetChange change = {.op = !before->mode                         ? NET_CREATE
                              : !after->mode                        ? NET_DELETE
                              : node->moved || stayed               ? NET_RENAME
                              : version_same_content(before, after) ? NET_MODE
                                                                    : NET_MODIFY,
                        .path = after->mode ? path_of(&node->slot, by_slot)
                                            : path_of(&node->origin, by_origin),
                        .slot = path_of(by_origin(node), by_vacancy),
                        .before = *before,
                        .after = *after,
                        .interrupted = node->interrupted,
                        .unsettled = node->unsettled,
                        .doubtful = node->doubtful,
                        .opaque = by_file && is_renamed_folder(node) && !node->inventoried};
    change.from = before->mode ? path_of(by_origin(node), by_origin) : xstrdup(change.path);
    const Node *twin = S_ISREG(before->mode) ? map_get(twins, inode_of(node)) : NULL;
    if (twin && twin != node)
        change.twin = path_of(by_origin(twin), by_origin);
    VEC_EACH (version, &node->between)
        vec_push(&change.between, *version);
    vec_push(changes, change);
}

static int by_path(const void *left, const void *right) {
    const NetChange *a = left, *b = right;
    return strcmp(a->path, b->path) ?: (int)b->op - (int)a->op;
}

static void fold(Journal *journal, const Selection *selection, bool by_file, NetChanges *changes) {
    SCOPED(Replay) replay = {.by_file = by_file};
    replay_run(&replay, journal, selection);
    find_moves(&replay);
    if (by_file)
        add_listed(&replay);
    choose(&replay, selection->paths);
    merge_replacements(&replay);
    SCOPED(Map) twins = {0};
    find_twins(&replay, &twins);
    VEC_EACH (node, &replay.nodes)
        if ((*node)->chosen && !(*node)->merged)
            add_change(*node, &twins, by_file, changes);
    if (changes->count)
        qsort(changes->data, changes->count, sizeof(NetChange), by_path);
}

void journal_net(Journal *journal, const Selection *selection, NetChanges *changes) {
    fold(journal, selection, false, changes);
}

void journal_net_by_file(Journal *journal, const Selection *selection, NetChanges *changes) {
    fold(journal, selection, true, changes);
}

void net_changes_clear(NetChanges *changes) {
    VEC_EACH (change, changes) {
        free(change->path);
        free(change->from);
        free(change->slot);
        free(change->twin);
        vec_clear(&change->between);
    }
    vec_clear(changes);
}

const char *net_op_name(NetOp op) {
    static const char *const names[] = {"create", "modify", "delete", "rename", "mode"};
    return names[op];
}
