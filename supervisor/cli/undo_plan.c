#include "supervisor/cli/undo_plan.h"

#include "supervisor/cli/changes/bulk.h"
#include "supervisor/cli/changes/change_list.h"
#include "supervisor/cli/output.h"

static void print_step(const UndoStep *step, const char *workspace) {
    const NetChange *change = step->change;
    SCOPED(Buf) what = {0};
    buf_puts(&what, path_in_workspace(change->path, workspace));
    if (S_ISDIR(change->before.mode ?: change->after.mode))
        buf_putc(&what, '/');
    if (step->conflict)
        buf_printf(&what, " %s", conflict_text(step->conflict));
    else if (step->stays)
        buf_puts(&what, ", which holds other files");
    else if (change->op == NET_RENAME)
        buf_printf(&what, " back to %s", path_in_workspace(change->from, workspace));
    else if (change->op == NET_MODE)
        buf_printf(&what, " back to %04o", change->before.mode & ALLPERMS);
    say("  %-8s  %s", step->conflict ? "CONFLICT" : undo_action_name(step), buf_text(&what));
}

static void print_bulk(Str folder, void *count, void *workspace) {
    AUTO_FREE char *path = str_dup(folder);
    say("  %-8s  %s/ (%zu %s)", "within", path_in_workspace(path, workspace), *(size_t *)count,
        *(size_t *)count == 1 ? "change" : "changes");
}

void undo_plan_print(const UndoPlan *plan, const ChosenChanges *chosen) {
    if (!plan->steps.count) {
        say("Nothing to undo%s%s.", chosen->title ? " in " : "", chosen->title ?: "");
        return;
    }
    SCOPED(Bulk) bulk = {0};
    Map counts = {0};
    bulk_find(&bulk, chosen->workspace, &plan->changes, chosen->selection.paths);
    say("To undo %s:", chosen->title);
    VEC_EACH (step, &plan->steps) {
        const Str folder = bulk_folder_of(&bulk, step->change);
        if (step->conflict)
            continue;
        if (!folder.len) {
            print_step(step, chosen->workspace);
            continue;
        }
        if (!map_get(&counts, folder))
            map_put(&counts, folder, NEW(size_t));
        ++*(size_t *)map_get(&counts, folder);
    }
    map_each(&counts, print_bulk, chosen->workspace);
    map_free_values(&counts);
    VEC_EACH (step, &plan->steps)
        if (step->conflict)
            print_step(step, chosen->workspace);
}
