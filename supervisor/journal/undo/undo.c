#include "supervisor/journal/undo/undo.h"

#include "protocol/base/file.h"
#include "protocol/base/map.h"
#include "supervisor/journal/content.h"
#include "supervisor/journal/log.h"
#include "supervisor/journal/undo/editor.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define BLOCK_BYTES ((uint64_t)4096)
#define ENTRY_BYTES 512

typedef struct Task {
    const UndoStep *step;
    char *held; /* where a file that moves waits between its two places */
} Task;

typedef struct Work {
    Editor editor;
    const Undo *undo;
    VEC(Task) tasks;
    Map shifting; /* the paths of folders that come, go or move */
} Work;

int undo_lock(const Journal *journal, Error *error) {
    AUTO_CLOSE int lock = openat(journal->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) < 0) {
        error_errno(error, "cannot lock the journal");
        return -1;
    }
    return steal_fd(&lock);
}

/* It is a link, so that it is there whole or not at all. */
char *undo_unfinished(const Journal *journal) {
    char id[UNDOING_BYTES];
    const ssize_t length = readlinkat(journal->folder, UNDOING_FILE, id, sizeof(id));
    return length > 0 ? str_dup((Str){id, (size_t)length}) : NULL;
}

static const char *present_path(const UndoStep *step) {
    return step->change->op == NET_DELETE ? step->change->slot : step->change->path;
}

/* The nearest folder above `path` that the undo leaves where it is. */
static char *steady_folder(Work *work, const char *path) {
    char *steady = path_parent(path);
    for (Str folder = {path, strlen(steady)}; folder.len > 1;) {
        const size_t up = (size_t)((const char *)memrchr(path, '/', folder.len) - path);
        if (map_get(&work->shifting, folder))
            steady[MAX(up, 1)] = '\0';
        folder.len = up;
    }
    return steady;
}

static bool take_out(Work *work, Task *task, Error *error) {
    const UndoStep *step = task->step;
    if (step->remove)
        return editor_remove(&work->editor, present_path(step), &step->now, error);
    if (!step->move)
        return true;
    AUTO_FREE char *folder = steady_folder(work, step->change->path);
    task->held = xprintf("%s/.postern-undo-%s", folder, uuid_new().text);
    return editor_move(&work->editor, step->change->path, task->held, error);
}

static bool put_back(Work *work, Task *task, Error *error) {
    const NetChange *change = task->step->change;
    if (task->held)
        return editor_move(&work->editor, task->held, change->from, error);
    if (!task->step->create)
        return true;
    Version version = change->before;
    /* In the place of newer content it needs a new time, or a build would not notice. */
    if (change->after.mode && version.size <= HASHED_BYTES)
        version.modified_ns = 0;
    return editor_create(&work->editor, change->from, &version, error);
}

/* Makes one file again of two that were one, and are alike. */
static bool join_twin(Editor *editor, const NetChange *change, Error *error) {
    Version own, twin;
    if (!change->twin || !content_look(change->from, HASHED_BYTES, &own) ||
        !content_look(change->twin, HASHED_BYTES, &twin) || own.inode == twin.inode ||
        !S_ISREG(own.mode) || !version_same(&own, &twin))
        return true;
    return editor_remove(editor, change->from, &own, error) &&
           editor_link(editor, change->twin, change->from, error);
}

static int by_present_path(const void *a, const void *b) {
    return strcmp(present_path(((const Task *)a)->step), present_path(((const Task *)b)->step));
}

static int by_old_path(const void *a, const void *b) {
    return strcmp(((const Task *)a)->step->change->from, ((const Task *)b)->step->change->from);
}

/* A sorted list has each folder before what is in it. */
static bool carry_out(Work *work, Error *error) {
    Editor *editor = &work->editor;
    Task *tasks = work->tasks.data;
    const size_t count = work->tasks.count;
    if (!count)
        return true;
    qsort(tasks, count, sizeof(Task), by_present_path);
    for (size_t i = 0; i < count; i++) {
        const UndoStep *step = tasks[i].step;
        if (step->rewrite &&
            !editor_rewrite(editor, present_path(step), &step->now, &step->change->before, error))
            return false;
        journal_tick(editor->writer);
    }
    for (size_t i = count; i-- > 0; journal_tick(editor->writer))
        if (!take_out(work, &tasks[i], error))
            return false;
    qsort(tasks, count, sizeof(Task), by_old_path);
    for (size_t i = 0; i < count; i++, journal_tick(editor->writer))
        if (!put_back(work, &tasks[i], error))
            return false;
    if (!editor_leave(editor, error))
        return false;
    for (size_t i = count; i-- > 0;) {
        const UndoStep *step = tasks[i].step;
        const NetChange *change = step->change;
        if ((step->set_mode || (step->create && S_ISDIR(change->before.mode))) &&
            !editor_set_mode(editor, change->from, change->before.mode, error))
            return false;
    }
    for (size_t i = 0; i < count; i++)
        if (!join_twin(editor, tasks[i].step->change, error))
            return false;
    return editor_leave(editor, error);
}

static void add_task(Work *work, const UndoStep *step) {
    vec_push(&work->tasks, (Task){step});
    if (S_ISDIR(step->now.mode) && (step->move || step->remove))
        map_put(&work->shifting, str(present_path(step)), work);
}

static bool work_through(const Undo *undo, Editor editor, const UndoPlan *plan, Error *error) {
    Work work = {editor, undo};
    /* To make room, it might evict what it is about to restore. So it goes over the limit, and the
     * next writer sweeps. */
    JournalSettings settings = undo->settings;
    settings.limits.bytes = INT64_MAX;
    work.editor.author = (JournalAuthor){BY_UNDO, undo->id, undo->id};
    work.editor.writer = journal_writer_new(fcntl(undo->folder, F_DUPFD_CLOEXEC, 0), &settings);
    VEC_EACH (step, &plan->steps)
        if (!step->conflict || editor.overwrites)
            add_task(&work, step);
    umask(0);
    const bool done = carry_out(&work, error);
    editor_leave(&work.editor, IGNORE_ERROR);
    journal_writer_free(work.editor.writer);
    buf_clear(&work.editor.bytes);
    VEC_EACH (task, &work.tasks)
        free(task->held);
    vec_clear(&work.tasks);
    map_clear(&work.shifting);
    return done;
}

/* A rollback should never find the disk full, so an undo starts only if all of it fits. */
static bool has_room(const Undo *undo, const UndoPlan *plan, Error *error) {
    uint64_t saved = 16 * BLOCK_BYTES, restored = 0;
    VEC_EACH (step, &plan->steps) {
        const uint64_t old = step->change->before.size, now = step->now.size;
        saved += ENTRY_BYTES + ((step->remove || step->rewrite) && now <= SMALL_BYTES ? now : 0);
        if ((step->create || step->rewrite) && old <= SMALL_BYTES)
            restored += old + BLOCK_BYTES;
    }
    struct statvfs state, workspace;
    if (fstatvfs(undo->folder, &state) < 0 || statvfs(undo->settings.workspace, &workspace) < 0)
        return error_errno(error, "cannot look at the disk");
    if (state.f_fsid == workspace.f_fsid)
        saved += restored;
    return !state.f_blocks || saved / MAX(state.f_frsize, 1) < state.f_bavail ||
           error_set_code(error, ERROR_NO_SPACE, "the journal's disk has no room for it");
}

static bool mark_finished(const Journal *journal, Error *error) {
    return unlinkat(journal->folder, UNDOING_FILE, 0) == 0 ||
           error_errno(error, "cannot write the journal");
}

bool undo_apply(const Undo *undo, Journal *journal, const UndoPlan *plan, bool force,
                Error *error) {
    return has_room(undo, plan, error) &&
           (symlinkat(undo->id, journal->folder, UNDOING_FILE) == 0 ||
            error_errno(error, "cannot write the journal")) &&
           work_through(undo, (Editor){journal, .overwrites = force}, plan, error) &&
           mark_finished(journal, error);
}

bool undo_roll_back(const Undo *undo, Strings *left, Error *error) {
    AUTO(Journal) *journal = journal_open_at(undo->folder, undo->settings.workspace, error);
    SCOPED(UndoPlan) plan = {0};
    if (!journal)
        return false;
    undo_plan(journal, &(Selection){.run = undo->id}, &plan);
    VEC_EACH (step, &plan.steps)
        if (step->conflict)
            strings_add(left, step->change->path);
    return work_through(undo, (Editor){journal, .may_lose = true, .rolls_back = true}, &plan,
                        error) &&
           mark_finished(journal, error);
}
