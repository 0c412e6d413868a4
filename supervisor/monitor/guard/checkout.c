/*
 * Git changes a work tree a file at a time, and goes on past one that it may not change. That would
 * leave a switch or a merge half done. But it holds index.lock throughout, and moves HEAD only
 * after it has put that in place. So the guard notes what the holder of the lock removes and makes.
 * At a refusal it puts all that back, and refuses the rest, so that git gives up with nothing
 * changed.
 */
#include "supervisor/monitor/guard/parts.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define MAX_STEPS 50000
#define MAX_CHECKOUTS 64
#define SPARE_DESCRIPTORS 512

/* Something that was made, or was removed. Git never writes into a file that exists. */
typedef struct CheckoutStep {
    char *path;
    bool made;
    mode_t mode;
    int content; /* of a file or a link that was removed */
    struct timespec modified;
} CheckoutStep;

struct Checkout {
    const Author *author;
    pid_t thread;
    char *lock, *git_folder;
    VEC(CheckoutStep) steps;
    int coming; /* the content of what is about to be removed */
    bool incomplete, spoiled;
};

static Checkout *checkout_of(const Guard *guard, pid_t thread) {
    VEC_EACH (checkout, &guard->checkouts)
        if ((*checkout)->thread == thread)
            return *checkout;
    return NULL;
}

static void forget_steps(Checkout *checkout) {
    VEC_EACH (step, &checkout->steps) {
        free(step->path);
        close_fd(&step->content);
    }
    vec_clear(&checkout->steps);
}

static void forget(Guard *guard, size_t index) {
    Checkout *checkout = guard->checkouts.data[index];
    vec_remove(&guard->checkouts, index);
    forget_steps(checkout);
    free(checkout->lock);
    free(checkout->git_folder);
    free(checkout);
}

void checkouts_forget(Guard *guard, const Author *author) {
    for (size_t i = guard->checkouts.count; i-- > 0;)
        if (!author || guard->checkouts.data[i]->author == author)
            forget(guard, i);
    if (!guard->checkouts.count)
        vec_clear(&guard->checkouts);
}

bool checkout_is_running(const Guard *guard, pid_t thread) {
    return checkout_of(guard, thread) != NULL;
}

static bool is_in_work_tree(const Checkout *checkout, const char *path) {
    return !path_within(path, checkout->git_folder) && !strstr(path, "/.git/");
}

bool checkout_is_spoiled(const Guard *guard, const Change *change) {
    const Checkout *checkout = checkout_of(guard, change->thread);
    return checkout && checkout->spoiled &&
           (is_in_work_tree(checkout, change->at.path) ||
            (change->from.path && streq(change->from.path, checkout->lock)));
}

static bool may_hold(int fd) {
    struct rlimit limit;
    return fd >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           (rlim_t)fd + SPARE_DESCRIPTORS < limit.rlim_cur;
}

void checkout_before(Guard *guard, const Change *change) {
    Checkout *checkout = checkout_of(guard, change->thread);
    const Entry *at = &change->at;
    if (!checkout || checkout->incomplete || change->kind != CHANGE_UNLINK || !at->exists ||
        !is_in_work_tree(checkout, at->path))
        return;
    const int flags = S_ISREG(at->status.st_mode) ? O_RDONLY | O_NONBLOCK : O_PATH;
    checkout->coming = openat(at->parent, at->name, flags | O_NOFOLLOW | O_CLOEXEC);
    checkout->incomplete = !may_hold(checkout->coming);
}

static void add_step(Checkout *checkout, const Change *change, int *content) {
    const ChangeKind kind = change->kind;
    const bool made = kind == CHANGE_CREATE || kind == CHANGE_MKDIR || kind == CHANGE_SYMLINK;
    checkout->incomplete |= checkout->steps.count == MAX_STEPS ||
                            (!made && kind != CHANGE_UNLINK && kind != CHANGE_RMDIR);
    if (checkout->incomplete) {
        forget_steps(checkout);
        return;
    }
    const mode_t mode = !made                  ? change->at.status.st_mode
                        : kind == CHANGE_MKDIR ? S_IFDIR
                                               : S_IFREG;
    vec_push(&checkout->steps, (CheckoutStep){xstrdup(change->at.path), made, mode,
                                              steal_fd(content), change->at.status.st_mtim});
}

static void follow_lock(Guard *guard, const Change *change) {
    const char *path = change->kind == CHANGE_RENAME ? change->from.path : change->at.path;
    if (!is_named(path, "index.lock"))
        return;
    for (size_t i = guard->checkouts.count; i-- > 0;)
        if (streq(guard->checkouts.data[i]->lock, path) &&
            (change->kind == CHANGE_RENAME || change->kind == CHANGE_UNLINK ||
             change->kind == CHANGE_CREATE))
            forget(guard, i);
    if (change->kind != CHANGE_CREATE || guard->checkouts.count == MAX_CHECKOUTS)
        return;
    Checkout *checkout = *vec_push(&guard->checkouts, NEW(Checkout));
    *checkout =
        (Checkout){change->author, change->thread, xstrdup(path), path_parent(path), .coming = -1};
}

void checkout_after(Guard *guard, const Change *change, bool done) {
    Checkout *checkout = checkout_of(guard, change->thread);
    AUTO_CLOSE int content = checkout ? steal_fd(&checkout->coming) : -1;
    if (done && checkout && is_in_work_tree(checkout, change->at.path))
        add_step(checkout, change, &content);
    if (done)
        follow_lock(guard, change);
}

static bool restore_file(const Entry *at, const CheckoutStep *step) {
    AUTO_CLOSE int fd = openat(at->parent, at->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t sent = -1;
    while (fd >= 0 && (sent = sendfile(fd, step->content, NULL, INT_MAX)) > 0)
        continue;
    return sent == 0 && fchmod(fd, step->mode & ACCESSPERMS) == 0 &&
           futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, step->modified}) == 0;
}

static bool take_back(const Entry *at, const void *context) {
    const CheckoutStep *step = context;
    char target[PATH_MAX] = "";
    if (step->made)
        return unlinkat(at->parent, at->name, S_ISDIR(step->mode) ? AT_REMOVEDIR : 0) == 0;
    if (S_ISDIR(step->mode))
        return mkdirat(at->parent, at->name, 0700) == 0 &&
               fchmodat(at->parent, at->name, step->mode & ALLPERMS, 0) == 0;
    if (S_ISLNK(step->mode))
        return readlinkat(step->content, "", target, sizeof(target) - 1) > 0 &&
               symlinkat(target, at->parent, at->name) == 0;
    return restore_file(at, step);
}

static ChangeKind inverse_of(const CheckoutStep *step) {
    if (S_ISDIR(step->mode))
        return step->made ? CHANGE_RMDIR : CHANGE_MKDIR;
    return step->made ? CHANGE_UNLINK : S_ISLNK(step->mode) ? CHANGE_SYMLINK : CHANGE_CREATE;
}

void guard_refused(Guard *guard, const Author *author, pid_t thread, const char *path) {
    Checkout *checkout = checkout_of(guard, thread);
    if (!checkout || checkout->spoiled || !is_in_work_tree(checkout, path))
        return;
    bool whole = !checkout->incomplete;
    for (size_t i = checkout->steps.count; i-- > 0;) {
        const CheckoutStep *step = &checkout->steps.data[i];
        whole &= guard->calls.own_change(author, inverse_of(step), step->path, take_back, step);
    }
    forget_steps(checkout);
    checkout->spoiled = true;
    guard->calls.tell(author, checkout->git_folder,
                      whole ? "git met a file that it may not change, so it was stopped, and the "
                              "files that it had changed were put back"
                            : "git met a file that it may not change, so it was stopped. The files "
                              "that it had changed could not all be put back: see `postern undo`");
}
