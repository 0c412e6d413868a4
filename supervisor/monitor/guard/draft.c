/*
 * An open tells nothing of what will be written. So where content decides, the caller gets a file
 * in memory, and only what has been checked goes to the real one. That happens before the sandbox's
 * next change and its next program, which is when git reads back what it wrote.
 */
#include "supervisor/monitor/guard/parts.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_DRAFTS 64

struct Draft {
    DraftKind kind;
    const Author *author;
    char *path;
    int real, memory;
    bool is_new;
    Buf known; /* what a copy must hold, or what another file held before */
};

static void draft_free(Draft *draft) {
    close_fd(&draft->real);
    close_fd(&draft->memory);
    buf_clear(&draft->known);
    free(draft->path);
    free(draft);
}

static void publish(Draft *draft, Str text) {
    if (ftruncate(draft->real, 0) == 0 && lseek(draft->real, 0, SEEK_SET) == 0)
        fd_write_all(draft->real, text, IGNORE_ERROR);
}

/* What `cp -p` sets through the descriptor. */
static void copy_labels(int from, int to) {
    struct stat status;
    if (fstat(from, &status) == 0 && fchmod(to, status.st_mode & ACCESSPERMS & ~S_IWOTH) == 0)
        futimens(to, (struct timespec[]){status.st_atim, status.st_mtim});
}

static bool is_in_place(const Draft *draft) {
    AUTO_CLOSE int named = open_real(draft->path, O_PATH);
    struct stat own, found;
    return fstat(draft->real, &own) == 0 && fstat(named, &found) == 0 &&
           own.st_dev == found.st_dev && own.st_ino == found.st_ino;
}

/* NULL if the text is right. */
static char *find_fault(const Guard *guard, const Draft *draft, Buf *written) {
    const Str text = buf_str(written);
    AUTO_FREE char *now = fd_path(draft->real); /* its folder may have moved since it was opened */
    AUTO_FREE char *folder = path_parent(now ?: "/nonexistent/config");
    if (draft->kind == DRAFT_CONFIG)
        return git_config_objection(guard, draft->path, str(""), text)
                   ?: git_marks_put(guard, folder, str(""), text) ? NULL
                                                                  : xstrdup(UNMARKED);
    if (draft->kind == DRAFT_POINTER)
        return is_in_place(draft)
                   ? git_pointer_objection(guard, draft->path, buf_str(&draft->known), written)
                   : xstrdup("take effect in another place, since it was moved while open");
    return str_equal(text, buf_str(&draft->known)) ? NULL : xstrdup("differ from its original");
}

static bool remove_own(const Entry *at, const void *draft) {
    struct stat status;
    return fstat(((const Draft *)draft)->real, &status) == 0 && at->exists &&
           status.st_ino == at->status.st_ino && unlinkat(at->parent, at->name, 0) == 0;
}

static void refuse(Guard *guard, const Draft *draft, const char *fault) {
    AUTO_FREE char *text =
        xprintf("%s is protected, and was not written: it would %s", draft->path, fault);
    SCOPED(Buf) sentence = {0};
    buf_put_visible(&sentence, str(text));
    guard->calls.tell(draft->author, draft->path, buf_text(&sentence));
    if (draft->is_new)
        guard->calls.own_change(draft->author, CHANGE_UNLINK, draft->path, remove_own, draft);
}

/* Returns whether it is over. The caller's descriptor holds a lock until it is closed. */
static bool settle(Guard *guard, Draft *draft, bool ending) {
    SCOPED(Buf) text = {0};
    if (!ending && flock(draft->memory, LOCK_EX | LOCK_NB) < 0)
        return false;
    AUTO_FREE char *fault = fd_read_all(draft->memory, DRAFT_MAX_BYTES, &text, IGNORE_ERROR)
                                ? find_fault(guard, draft, &text)
                                : xstrdup("be too large to check");
    if (fault) {
        refuse(guard, draft, fault);
    } else if (draft->kind != DRAFT_COPY) {
        if (draft->kind == DRAFT_CONFIG)
            git_config_accepted(guard, draft->path, str(""), buf_str(&text));
        publish(draft, buf_str(&text));
    }
    if (!fault && draft->is_new)
        copy_labels(draft->memory, draft->real);
    repositories_expire(guard, true);
    return true;
}

void drafts_settle(Guard *guard, const Author *ending) {
    for (size_t i = guard->drafts.count; i-- > 0;) {
        Draft *draft = guard->drafts.data[i];
        const bool crowded = i == 0 && guard->drafts.count >= MAX_DRAFTS;
        if (settle(guard, draft, draft->author == ending || crowded)) {
            vec_remove(&guard->drafts, i);
            draft_free(draft);
        }
    }
}

/* Puts a file in memory in the place of `opened`, and returns another descriptor of it. */
static int divert(int opened) {
    AUTO_CLOSE int theirs = memfd_create("postern-draft", MFD_CLOEXEC);
    char link[32];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", theirs);
    AUTO_CLOSE int ours = open(link, O_RDONLY | O_CLOEXEC);
    if (ours >= 0 && flock(theirs, LOCK_EX) == 0 && dup3(theirs, opened, O_CLOEXEC) >= 0)
        return steal_fd(&ours);
    abort(); /* the caller must never get the real file, and its sandbox ends with the monitor */
}

void draft_start(Guard *guard, const Change *change) {
    Intent *intent = &guard->intent;
    Draft *draft = *vec_push(&guard->drafts, NEW(Draft));
    *draft =
        (Draft){intent->draft, change->author, xstrdup(change->at.path),
                .real = fcntl(change->opened, F_DUPFD_CLOEXEC, 0), .is_new = !change->at.exists};
    draft->memory = divert(change->opened);
    copy_labels(draft->real, draft->memory);
    buf_put(&draft->known, buf_str(draft->kind == DRAFT_COPY ? &intent->text : &intent->old));
    publish(draft, buf_str(&draft->known));
}

void drafts_clear(Guard *guard) {
    VEC_EACH (draft, &guard->drafts)
        draft_free(*draft);
    vec_clear(&guard->drafts);
}
