#include "supervisor/cli/changes/page_plan.h"

#include "protocol/json/splice.h"
#include "supervisor/cli/changes/page_choice.h"

typedef struct PlanWriter {
    Buf *out;
    const ChosenChanges *chosen;
} PlanWriter;

/* A folder's size and time move with what is in it, which matters only where it is in the way. */
static void put_version(Buf *out, const Version *version, bool in_the_way) {
    const bool counts = !S_ISDIR(version->mode) || in_the_way;
    const uint64_t numbers[] = {version->mode, counts ? version->size : 0,
                                counts && !version->hashed ? (uint64_t)version->modified_ns : 0};
    buf_put(out, (Str){(const char *)numbers, sizeof(numbers)});
    buf_put(out, (Str){(const char *)version->sha256, sizeof(version->sha256)});
}

Digest page_plan_digest(const UndoPlan *plan) {
    SCOPED(Buf) all = {0};
    VEC_EACH (step, &plan->steps) {
        const NetChange *change = step->change;
        const char actions[] = {step->rewrite,  step->remove, step->move,          step->create,
                                step->set_mode, step->stays,  (char)step->conflict};
        buf_put(&all, (Str){actions, sizeof(actions)});
        buf_put(&all, (Str){change->path, strlen(change->path) + 1});
        buf_put(&all, (Str){change->from, strlen(change->from) + 1});
        put_version(&all, &change->before, false);
        put_version(&all, &step->now, step->conflict);
    }
    return digest_of(buf_str(&all));
}

static void put_step(Buf *out, const ChosenChanges *chosen, const UndoStep *step) {
    const NetChange *change = step->change;
    json_add_spliced(out, str("{\"path\":"));
    page_put_path(out, chosen, change->path);
    json_add_text(out, "action", undo_action_name(step));
    if (S_ISDIR(change->before.mode ?: change->after.mode))
        json_add_bool(out, "folder", true);
    if (change->op == NET_RENAME) {
        json_put_key(out, "to");
        page_put_path(out, chosen, change->from);
    }
    if (change->op == NET_MODE)
        json_add_number(out, "mode", change->before.mode & ALLPERMS);
    json_add_text(out, "conflict", conflict_text(step->conflict));
    buf_putc(out, '}');
}

static void put_bulk(Str folder, void *count, void *context) {
    const PlanWriter *writer = context;
    AUTO_FREE char *path = str_dup(folder);
    json_add_spliced(writer->out, str("{\"path\":"));
    page_put_path(writer->out, writer->chosen, path);
    json_add_number(writer->out, "count", *(size_t *)count);
    buf_putc(writer->out, '}');
}

void page_plan_add(Buf *out, const UndoPlan *plan, const ChosenChanges *chosen) {
    SCOPED(Bulk) bulk = {0};
    Map counts = {0};
    bulk_find(&bulk, chosen->workspace, &plan->changes, chosen->selection.paths);
    json_add_text(out, "digest", page_plan_digest(plan).hex);
    json_add_bool(out, "acts", undo_plan_acts(plan));
    json_open(out, "steps", '[');
    VEC_EACH (step, &plan->steps) {
        const Str folder = step->conflict ? (Str){0} : bulk_folder_of(&bulk, step->change);
        if (!folder.len) {
            put_step(out, chosen, step);
            continue;
        }
        size_t *count = map_get(&counts, folder);
        if (!count)
            map_put(&counts, folder, count = NEW(size_t));
        ++*count;
    }
    buf_putc(out, ']');
    json_open(out, "bulk", '[');
    map_each(&counts, put_bulk, &(PlanWriter){out, chosen});
    map_free_values(&counts);
    buf_putc(out, ']');
}
