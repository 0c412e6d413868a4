#include "supervisor/journal/undo/plan.h"

#include "protocol/base/map.h"
#include "protocol/json/splice.h"
#include "supervisor/journal/content.h"
#include "supervisor/journal/log.h"
#include "supervisor/journal/retention.h"

#include <errno.h>
#include <fcntl.h>

typedef struct Planner {
    Journal *journal;
    Map leaving;  /* the steps whose file leaves its path */
    Map restored; /* the steps that put a folder back, by slot */
    char *clear;  /* the last folder found to have nothing in the way */
} Planner;

static bool is_folder(const Version *version) {
    return S_ISDIR(version->mode);
}

/* A folder's mode is no work of anybody's that an undo could destroy. */
static bool matches(const Version *now, const Version *version) {
    return is_folder(now) ? is_folder(version) : version_same(now, version);
}

static bool is_authors(const NetChange *change, const Version *now) {
    VEC_EACH (earlier, &change->between)
        if (matches(now, earlier))
            return true;
    return matches(now, &change->after);
}

static bool is_kept(Journal *journal, const Version *version) {
    return !version->size || journal_shelf(journal, version) >= 0;
}

/* Writing into a file reaches all its names, which is right only if it had them before. */
static bool can_rewrite(const Version *now, const Version *before) {
    return S_ISREG(now->mode) && S_ISREG(before->mode) && now->links > 1 &&
           now->inode == before->inode && now->links <= before->links;
}

static void choose_actions(UndoStep *step) {
    const NetChange *change = step->change;
    const Version *before = &change->before, *now = &step->now;
    const bool moves = change->op == NET_RENAME;
    const bool content_changed = !version_same_content(before, &change->after);
    if (!before->mode) {
        step->remove = now->mode;
    } else if (content_changed && !version_same_content(now, before)) {
        step->rewrite = can_rewrite(now, before) ||
                        (S_ISREG(now->mode) && S_ISREG(before->mode) && now->links == 1 &&
                         before->links == 1 && change->op != NET_DELETE);
        step->create = !step->rewrite;
        step->remove = step->create && now->mode;
        step->move = moves && step->rewrite;
    } else if (now->mode) {
        step->move = moves;
        step->set_mode = now->mode != before->mode && !S_ISLNK(now->mode) &&
                         (now->mode & S_IFMT) == (before->mode & S_IFMT) &&
                         before->mode != change->after.mode &&
                         !(change->op == NET_DELETE && is_folder(now));
    }
}

static bool acts(const UndoStep *step) {
    return step->rewrite || step->remove || step->move || step->create || step->set_mode;
}

static bool look(const char *path, const NetChange *change, Version *now) {
    const bool hashed = change->after.hashed || change->before.hashed || change->between.count;
    return content_look(path, hashed ? HASHED_BYTES : 0, now);
}

/* For all but deletions. False if it is already as it was. */
static bool plan_present(Planner *planner, UndoStep *step) {
    const NetChange *change = step->change;
    if (!look(change->path, change, &step->now)) {
        step->conflict = CONFLICT_UNREADABLE;
        return true;
    }
    Version there;
    if (change->op == NET_RENAME ? !step->now.mode && look(change->slot, change, &there) &&
                                       matches(&there, &change->before)
                                 : version_same(&step->now, &change->before))
        return false;
    choose_actions(step);
    if (!is_authors(change, &step->now) || change->doubtful)
        step->conflict = CONFLICT_EDITED;
    else if (change->interrupted)
        step->conflict = CONFLICT_INTERRUPTED;
    if (step->remove || step->move)
        map_put(&planner->leaving, str(change->path), step);
    return true;
}

static bool will_be_empty(Planner *planner, const char *folder) {
    AUTO(DIR) *listing = listing_open(AT_FDCWD, folder);
    for (const struct dirent *item; (item = listing_next(listing));) {
        AUTO_FREE char *path = path_join(folder, item->d_name);
        if (!map_get(&planner->leaving, str(path)))
            return false;
    }
    return true;
}

static void keep_if_used(Planner *planner, UndoStep *step) {
    if (!step->remove || !is_folder(&step->now) || will_be_empty(planner, step->change->path))
        return;
    if (step->create || !is_folder(&step->change->after)) {
        step->conflict = CONFLICT_EDITED;
        return;
    }
    step->remove = false;
    step->stays = true;
    map_remove(&planner->leaving, str(step->change->path));
}

/* Whether what is at `slot` now will have left, by itself or with a folder that is replaced. */
static bool is_vacated(Planner *planner, const char *slot) {
    if (map_get(&planner->leaving, str(slot)))
        return true;
    AUTO_FREE char *parent = path_parent(slot);
    return map_get(&planner->restored, str(parent)) && is_vacated(planner, parent);
}

/* Folders that are missing are made. A link or a file in the place of one is in the way. */
static bool way_is_clear(Planner *planner, const char *slot) {
    AUTO_FREE char *parent = path_parent(slot);
    Version found;
    if (streq(parent, "/") || (planner->clear && streq(parent, planner->clear)) ||
        map_get(&planner->restored, str(parent)))
        return true;
    if (!content_look(parent, 0, &found) ||
        !(found.mode ? is_folder(&found) : way_is_clear(planner, parent)))
        return false;
    free(planner->clear);
    planner->clear = steal(&parent);
    return true;
}

static bool plan_deletion(Planner *planner, UndoStep *step) {
    const NetChange *change = step->change;
    if (!is_vacated(planner, change->slot) && !look(change->slot, change, &step->now)) {
        step->conflict = CONFLICT_UNREADABLE;
        return true;
    }
    if (matches(&step->now, &change->before))
        return false;
    choose_actions(step);
    if (step->now.mode && (is_folder(&step->now) || !is_authors(change, &step->now)))
        step->conflict = CONFLICT_OCCUPIED;
    else if (change->interrupted)
        step->conflict = CONFLICT_INTERRUPTED;
    return true;
}

static void check_destination(Planner *planner, UndoStep *step) {
    const NetChange *change = step->change;
    Version there;
    if ((step->create || step->rewrite) && !is_kept(planner->journal, &change->before)) {
        *step = (UndoStep){change, step->now, .conflict = CONFLICT_LOST};
    } else if ((step->create || step->move) && !step->conflict) {
        if (!way_is_clear(planner, change->slot) ||
            (change->op == NET_RENAME && !is_vacated(planner, change->slot) &&
             (!content_look(change->slot, 0, &there) || there.mode)))
            step->conflict = CONFLICT_OCCUPIED;
    }
}

void undo_plan(Journal *journal, const Selection *selection, UndoPlan *plan) {
    Planner planner = {journal};
    journal_net(journal, selection, &plan->changes);
    const size_t count = plan->changes.count;
    AUTO_FREE UndoStep *steps = xalloc((count + 1) * sizeof(UndoStep));
    for (size_t i = 0; i < count; i++) {
        const NetChange *change = steps[i].change = &plan->changes.data[i];
        if (is_folder(&change->before) && !is_folder(&change->after))
            map_put(&planner.restored, str(change->slot), &steps[i]);
        if (change->op != NET_DELETE && !plan_present(&planner, &steps[i]))
            steps[i].change = NULL;
    }
    for (size_t i = count; i-- > 0;)
        keep_if_used(&planner, &steps[i]);
    for (UndoStep *step = steps; step < steps + count; step++) {
        if (!step->change || (step->change->op == NET_DELETE && !plan_deletion(&planner, step)))
            continue;
        check_destination(&planner, step);
        if (!acts(step) && !step->conflict && !step->stays)
            continue;
        vec_push(&plan->steps, *step);
        plan->conflicts += step->conflict != CONFLICT_NONE;
    }
    map_clear(&planner.leaving);
    map_clear(&planner.restored);
    free(planner.clear);
}

void undo_plan_clear(UndoPlan *plan) {
    vec_clear(&plan->steps);
    net_changes_clear(&plan->changes);
    plan->conflicts = 0;
}

bool undo_plan_acts(const UndoPlan *plan) {
    VEC_EACH (step, &plan->steps)
        if (acts(step))
            return true;
    return false;
}

const char *undo_action_name(const UndoStep *step) {
    return !acts(step)                      ? (step->stays ? "keep" : "skip")
           : step->change->op == NET_RENAME ? "move"
           : step->create || step->rewrite  ? "restore"
           : step->remove                   ? "remove"
                                            : "mode";
}

static const struct {
    const char *name, *text;
} conflicts[] = {
    [CONFLICT_EDITED] = {"edited", "has changed since"},
    [CONFLICT_INTERRUPTED] = {"interrupted", "was also edited by someone else in between"},
    [CONFLICT_OCCUPIED] = {"occupied", "has something else in its place, or in that of its folder"},
    [CONFLICT_UNREADABLE] = {"unreadable", "cannot be read"},
    [CONFLICT_LOST] = {"lost", "cannot be restored: the journal does not have its old content"},
};

const char *conflict_name(Conflict conflict) {
    return conflicts[conflict].name;
}

const char *conflict_text(Conflict conflict) {
    return conflicts[conflict].text;
}

void undo_plan_json(const UndoPlan *plan, Buf *out) {
    json_open(out, "steps", '[');
    VEC_EACH (step, &plan->steps) {
        json_put_comma(out);
        buf_putc(out, '{');
        json_add_text(out, "action", undo_action_name(step));
        json_add_text(out, "path", step->change->path);
        json_add_text(out, "to", step->change->op == NET_RENAME ? step->change->from : NULL);
        json_add_text(out, "conflict", conflict_name(step->conflict));
        buf_putc(out, '}');
    }
    buf_putc(out, ']');
    json_add_number(out, "conflicts", plan->conflicts);
}
