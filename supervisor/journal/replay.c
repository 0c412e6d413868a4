#include "supervisor/journal/replay.h"

#include "supervisor/journal/content.h"
#include "supervisor/journal/inventory.h"

#include <limits.h>

/* How long after its last sign of life a writer may have been running. */
#define ALIVE_SLACK_MS 250
#define MAX_BETWEEN 64
#define MAX_WAITING 16

const Slot *by_slot(const Node *node) {
    return &node->slot;
}

const Node *slot_path(const Slot *slot, Ascent *ascent, Buf *path) {
    const Slot *chain[PATH_MAX / 2];
    const Node *top = NULL;
    size_t depth = 0;
    for (; slot && slot->parent && depth < COUNT(chain); slot = ascent(top = slot->parent))
        chain[depth++] = slot;
    buf_resize(path, 0);
    while (depth--) {
        buf_putc(path, '/');
        buf_put(path, chain[depth]->name);
    }
    return top;
}

static Str key_of(Replay *replay, Slot slot) {
    const uintptr_t parent = (uintptr_t)slot.parent;
    buf_resize(&replay->key, 0);
    buf_put(&replay->key, (Str){(const char *)&parent, sizeof(parent)});
    buf_put(&replay->key, slot.name);
    return buf_str(&replay->key);
}

static void place(Replay *replay, Node *node, Slot slot) {
    node->slot = slot;
    map_put(&replay->slots, key_of(replay, slot), node);
}

static Node *node_new(Replay *replay, Slot slot) {
    Node *node = *vec_push(&replay->nodes, NEW(Node));
    node->origin = slot;
    place(replay, node, slot);
    return node;
}

static Node *node_in(Replay *replay, Slot slot) {
    return map_get(&replay->slots, key_of(replay, slot)) ?: node_new(replay, slot);
}

static Node *node_at(Replay *replay, const char *path) {
    const char *name = strrchr(path, '/') + 1;
    const Str folder = {path, (size_t)(name - path)};
    if (!replay->last_parent || !str_equal(folder, replay->last_folder)) {
        Node *node = replay->nodes.data[0];
        for (const char *part = path + 1; part < name; part = strchr(part, '/') + 1)
            node = node_in(replay, (Slot){node, {part, strcspn(part, "/")}});
        replay->last_folder = folder;
        replay->last_parent = node;
    }
    return node_in(replay, (Slot){replay->last_parent, str(name)});
}

/* Completes `version` from another look at the same content. */
static void learn(Version *version, const Version *other) {
    if (!version_has_content(version) || !version_same_content(version, other))
        return;
    if (!version->hashed && other->hashed) {
        version->hashed = true;
        memcpy(version->sha256, other->sha256, sizeof(version->sha256));
    }
    if (other->shelf && (!version->shelf || version->shelf == SHELF_LATER)) {
        version->shelf = other->shelf;
        version->segment = other->segment;
        version->offset = other->offset;
    }
}

/* A file that was only renamed or given a mode is logged without its content. Any later look at it
 * supplies that, whatever time it has been given since. */
static void learn_before(Node *node, const Version *found) {
    if (node->altered || node->interrupted)
        return;
    if (!node->before.hashed && node->before.inode == found->inode &&
        node->before.size == found->size)
        node->before.modified_ns = found->modified_ns;
    learn(&node->before, found);
}

/* An undo, for one, leaves a file as it was earlier. */
static bool was_once(const Node *node, const Version *version) {
    VEC_EACH (earlier, &node->between)
        if (version_same(earlier, version))
            return true;
    return version_same(&node->after, version) || version_same(&node->before, version);
}

static void begin(Node *node, const Version *found) {
    node->before = node->after = *found;
    node->touched = true;
    node->altered = false;
}

static bool same_author(const LogEntry *a, const LogEntry *b) {
    return a->version.segment == b->version.segment && streq(a->author.call, b->author.call);
}

/* Whether a file was changed after the writer of that entry had gone. */
static bool outlives(const Journal *journal, const Version *version, const LogEntry *entry) {
    const StoredSegment *writer = &journal->segments.data[entry->version.segment];
    return !writer->live &&
           (uint64_t)version->changed_ns / 1000000 > writer->alive_ms + ALIVE_SLACK_MS;
}

/* Returns the entry with which that author was waiting, or NULL. */
static const LogEntry *stop_waiting(Node *node, const LogEntry *entry) {
    for (size_t i = 0; i < node->waiting.count; i++) {
        const LogEntry *own = node->waiting.data[i];
        if (same_author(own, entry)) {
            vec_remove(&node->waiting, i);
            return own;
        }
    }
    return NULL;
}

/* `open` has ended, and the last one that waited goes on. */
static void resume(Node *node) {
    node->open = node->waiting.count ? node->waiting.data[--node->waiting.count] : NULL;
    node->resumed = node->crowded = node->open != NULL;
}

static void take_before(const Journal *journal, Node *node, const LogEntry *entry) {
    const Version *found = &entry->version;
    while (node->resumed && (!found->mode || outlives(journal, found, node->open)))
        resume(node);
    stop_waiting(node, entry);
    if (node->open && !same_author(node->open, entry)) {
        if (node->waiting.count == MAX_WAITING)
            vec_remove(&node->waiting, 0);
        vec_push(&node->waiting, node->open);
        node->crowded = true;
    }
    if (!node->touched) {
        begin(node, found);
    } else if (!node->open && !was_once(node, found)) {
        if (version_same(&node->before, &node->after) && !node->interrupted) {
            /* Nothing has come of it so far, so its story starts here. */
            node->interrupted = node->vacated;
            vec_clear(&node->between);
            begin(node, found);
        } else {
            node->interrupted = true;
            node->foreign = node->foreign ?: NEW(Version);
            *node->foreign = *found;
        }
    } else if (!node->open && !version_same(&node->after, &node->before)) {
        if (node->between.count == MAX_BETWEEN)
            vec_remove(&node->between, 0);
        vec_push(&node->between, node->after);
    }
    learn_before(node, found);
    if (node->foreign)
        learn(node->foreign, found);
    Version now = *found;
    learn(&now, &node->after);
    node->after = now;
    node->altered |= entry->alters;
    node->open = entry;
    node->resumed = false;
}

static void set_after(Node *node, Version after) {
    learn(&after, &node->after);
    learn_before(node, &after);
    node->after = after;
    if (!after.mode)
        vec_clear(&node->waiting);
    resume(node);
}

/* The others know it by the name that it has lost. */
static void leave_to_mover(Node *node, const LogEntry *move) {
    node->open = stop_waiting(node, move) ?: node->open;
    vec_clear(&node->waiting);
}

/* A rename is logged before it is made. As a log's last entry, it may not have been. */
static bool was_made(const LogEntry *entry) {
    struct stat status;
    return !entry->last || lstat(entry->path, &status) < 0 || status.st_ino != entry->version.inode;
}

static void take_move(Replay *replay, const LogEntry *entry) {
    Node *moved = node_at(replay, entry->path), *other = node_at(replay, entry->second);
    const Slot from = moved->slot;
    if (!moved->touched) {
        begin(moved, &entry->version);
        moved->open = entry;
    }
    leave_to_mover(moved, entry);
    leave_to_mover(other, entry);
    place(replay, moved, other->slot);
    replay->last_parent = NULL;
    if (entry->type == ENTRY_EXCHANGE) {
        place(replay, other, from);
        return;
    }
    other->after = (Version){0};
    resume(other);
    Node *vacancy = node_new(replay, from);
    vacancy->touched = true;
    vacancy->vacated = moved->before.mode;
}

static bool is_selected(const LogEntry *entry, const Selection *selection) {
    /* What began in time is followed to its end. */
    const bool timely = entry->type == ENTRY_AFTER ||
                        (entry->time_ms >= selection->since_ms &&
                         (!selection->until_ms || entry->time_ms < selection->until_ms));
    return timely && (!selection->run || streq(entry->author.run, selection->run)) &&
           (!selection->call || streq(entry->author.call, selection->call));
}

static int by_order(const void *left, const void *right) {
    const LogEntry *a = left, *b = right;
    return a->order < b->order ? -1 : a->order > b->order;
}

static void gather(Replay *replay, Journal *journal, const Selection *selection) {
    const Digest run = digest_of(str(selection->run ?: ""));
    size_t logs = 0;
    for (uint32_t i = 0; i < journal->segments.count; i++) {
        if (selection->run && !journal_segment_serves(&journal->segments.data[i], &run))
            continue;
        LogEntry entry;
        for (LogCursor cursor = journal_log(journal, i); log_next(&cursor, &entry);) {
            entry.aside =
                entry.alters && selection->call && !streq(entry.author.call, selection->call);
            if (entry.aside || is_selected(&entry, selection))
                vec_push(&replay->entries, entry);
        }
        logs++;
    }
    if (logs > 1 && replay->entries.count)
        qsort(replay->entries.data, replay->entries.count, sizeof(LogEntry), by_order);
}

typedef struct Orphan {
    Node *node;
    uint64_t next_order; /* of the next writer's entry for its path; 0 if there is none */
    Version next;
} Orphan;

static void settle_orphan(Str path, void *value, void *context) {
    const Orphan *orphan = value;
    Node *node = orphan->node;
    AUTO_FREE char *name = str_dup(path);
    Version after = orphan->next;
    if (!orphan->next_order && !content_look(name, HASHED_BYTES, &after))
        after = node->after;
    while (node->resumed && outlives(context, &after, node->open))
        resume(node);
    if (!node->open)
        return;
    node->unsettled = !orphan->next_order;
    node->doubtful |= !S_ISDIR(after.mode) && outlives(context, &after, node->open);
    set_after(node, after);
}

/* What an unsettled path held in the end is what the next writer found, or what is there now. */
static void settle_orphans(Replay *replay, Journal *journal) {
    Map orphans = {0};
    SCOPED(Buf) path = {0};
    uint64_t since_ms = UINT64_MAX;
    VEC_EACH (node, &replay->nodes) {
        if (!(*node)->open)
            continue;
        Orphan *orphan = NEW(Orphan);
        orphan->node = *node;
        since_ms = MIN(since_ms, (*node)->open->time_ms);
        slot_path(&(*node)->slot, by_slot, &path);
        free(map_put(&orphans, buf_str(&path), orphan));
    }
    for (uint32_t i = 0; orphans.count && i < journal->segments.count; i++) {
        if (journal->segments.data[i].alive_ms + FILE_TIME_STEP_MS < since_ms)
            continue;
        LogEntry entry;
        for (LogCursor cursor = journal_log(journal, i); log_next(&cursor, &entry);) {
            Orphan *orphan = entry.type == ENTRY_BEFORE ? map_get(&orphans, str(entry.path)) : NULL;
            if (!orphan || entry.order <= MAX(orphan->node->open->order, orphan->node->order) ||
                same_author(&entry, orphan->node->open) ||
                (orphan->next_order && orphan->next_order < entry.order))
                continue;
            orphan->next_order = entry.order;
            orphan->next = entry.version;
        }
    }
    map_each(&orphans, settle_orphan, journal);
    map_free_values(&orphans);
}

static void take_inventory(Replay *replay, Node *folder, Buf *inventory) {
    const size_t length = inventory->len;
    Version version;
    strings_add_owned(&replay->names, buf_take(inventory));
    Str rest = {replay->names.data[replay->names.count - 1], length};
    for (const char *part; (part = inventory_next(&rest, &version));) {
        Node *node = folder;
        for (size_t size; *part; part += size + (part[size] == '/'))
            node = node_in(replay, (Slot){node, {part, size = strcspn(part, "/")}});
        node->listed = version;
    }
    folder->inventoried = true;
}

void replay_look_into(Replay *replay, Node *folder) {
    SCOPED(Buf) path = {0};
    SCOPED(Buf) inventory = {0};
    Version now;
    slot_path(&folder->slot, by_slot, &path);
    if (content_look(buf_text(&path), 0, &now) && now.inode == folder->after.inode &&
        inventory_take(buf_text(&path), &inventory))
        take_inventory(replay, folder, &inventory);
}

static void take_after(Replay *replay, Journal *journal, const LogEntry *entry) {
    Node *node = node_at(replay, entry->path);
    Version after = entry->version;
    SCOPED(Buf) inventory = {0};
    if (!node->open || !same_author(node->open, entry)) {
        stop_waiting(node, entry);
        return;
    }
    node->order = entry->order;
    if (node->resumed && entry->doubt == DOUBT_UNKNOWN) {
        resume(node);
        return;
    }
    if (S_ISDIR(after.mode)) {
        if (replay->by_file && after.size &&
            journal_content(journal, &after, NULL, MAX_INVENTORY_BYTES + 1, &inventory,
                            IGNORE_ERROR))
            take_inventory(replay, node, &inventory);
        after.size = after.offset = after.shelf = 0;
    }
    /* Where monitors overlap, each takes the other's writes for an outsider's. */
    if (entry->doubt && !(entry->doubt == DOUBT_WRITTEN && node->crowded))
        node->doubtful |= !version_same(&node->after, &after);
    node->doubtful |= node->met && !version_same(&node->met->version, &after);
    node->met = NULL;
    set_after(node, after);
}

void replay_run(Replay *replay, Journal *journal, const Selection *selection) {
    gather(replay, journal, selection);
    node_new(replay, (Slot){NULL, str("")});
    VEC_EACH (entry, &replay->entries) {
        if (entry->aside) {
            Node *node = node_at(replay, entry->path);
            node->met = node->met ?: node->open ? entry : NULL;
        } else if (entry->type == ENTRY_BEFORE) {
            take_before(journal, node_at(replay, entry->path), entry);
        } else if (entry->type == ENTRY_AFTER) {
            take_after(replay, journal, entry);
        } else if (was_made(entry)) {
            take_move(replay, entry);
        }
    }
    settle_orphans(replay, journal);
}

void replay_clear(Replay *replay) {
    VEC_EACH (node, &replay->nodes) {
        vec_clear(&(*node)->between);
        vec_clear(&(*node)->waiting);
        free((*node)->foreign);
        free(*node);
    }
    vec_clear(&replay->nodes);
    vec_clear(&replay->entries);
    strings_clear(&replay->names);
    map_clear(&replay->slots);
    buf_clear(&replay->key);
}
