/* Takes a change apart into departures and arrivals, and does what the check left to do. */
#include "supervisor/monitor/guard/parts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Past this, what a sandbox makes is treated as the user's own. */
#define MAX_MADE 16384
#define MAX_NEW_TREES 1024
#define MAX_SEARCH_DEPTH 256

Guard *guard_new(const Message_launch *launch, int shared, const GuardCalls *calls, Error *error) {
    AUTO(Guard) *guard = NEW(Guard);
    *guard = (Guard){launch_protections(launch), xstrdup(launch->workspace),
                     xstrdup(launch->user_home), .calls = *calls, .shared = shared};
    LIST_EACH (pattern, launch->protect)
        guard->spans_folders |= strstr(pattern, PROTECT_ANY_DEPTH) != NULL;
    guard->reviewed = reviewed_new(shared, error);
    return guard->reviewed ? steal(&guard) : NULL;
}

static void intent_clear(Intent *intent) {
    buf_clear(&intent->old);
    buf_clear(&intent->text);
    *intent = (Intent){0};
}

static void free_reasons(Str author UNUSED, void *reasons, void *context UNUSED) {
    if (reasons)
        strings_clear(reasons);
    free(reasons);
}

void guard_free(Guard *guard) {
    if (!guard)
        return;
    drafts_clear(guard);
    checkouts_forget(guard, NULL);
    repositories_expire(guard, true);
    reviewed_free(guard->reviewed);
    protections_free(guard->protections);
    guard_set_guarded(guard, NULL);
    strings_clear(&guard->watched);
    map_clear(&guard->made);
    map_clear(&guard->own_folders);
    map_clear(&guard->noted);
    map_each(&guard->approved, free_reasons, NULL);
    map_clear(&guard->approved);
    VEC_EACH (tree, &guard->new_trees)
        free(tree->top);
    vec_clear(&guard->new_trees);
    intent_clear(&guard->intent);
    free(guard->question_path);
    free(guard->workspace);
    free(guard->home);
    free(guard);
}

void guard_set_watched(Guard *guard, List watched) {
    strings_clear(&guard->watched);
    strings_add_all(&guard->watched, watched);
    repositories_expire(guard, true);
}

static GuardedPath split_guarded(const char *entry, Stance stance) {
    char *path = xstrdup(entry), *below = strstr(path, GUARDED_BELOW);
    if (below)
        *below = '\0';
    return (GuardedPath){path, below ? below + strlen(GUARDED_BELOW) : NULL, stance};
}

void guard_set_guarded(Guard *guard, List guarded) {
    VEC_EACH (old, &guard->guarded)
        free(old->path);
    vec_clear(&guard->guarded);
    VEC_EACH (old, &guard->aliases)
        free(old->path);
    vec_clear(&guard->aliases);
    strings_clear(&guard->hook_names);
    strings_clear(&guard->inodes);
    strings_clear(&guard->templates);
    strings_clear(&guard->ways);
    LIST_EACH (entry, guarded) {
        if (starts_with(entry, GUARDED_HOOKS))
            strings_add(&guard->hook_names, entry + strlen(GUARDED_HOOKS));
        else if (starts_with(entry, GUARDED_TEMPLATES))
            strings_add(&guard->templates, entry + strlen(GUARDED_TEMPLATES));
        else if (starts_with(entry, GUARDED_INODE))
            strings_add(&guard->inodes, entry + strlen(GUARDED_INODE));
        else if (starts_with(entry, GUARDED_WAY))
            strings_add(&guard->ways, entry + strlen(GUARDED_WAY));
        else if (starts_with(entry, GUARDED_SECRET))
            vec_push(&guard->guarded, split_guarded(entry + strlen(GUARDED_SECRET), STANCE_REFUSE));
        else if (starts_with(entry, GUARDED_ALIAS))
            vec_push(&guard->aliases, split_guarded(entry + strlen(GUARDED_ALIAS), STANCE_ASK));
        else
            vec_push(&guard->guarded, split_guarded(entry, STANCE_ASK));
    }
    repositories_expire(guard, true);
}

void guard_remember(Guard *guard, const char *key) {
    if (guard->made.count < MAX_MADE)
        map_put(&guard->made, str(key), guard);
}

bool guard_has_made(const Guard *guard, const char *key) {
    return map_get(&guard->made, str(key)) != NULL;
}

bool guard_watches(const Guard *guard, const char *path) {
    return path_within_any(path, strings_list(&guard->watched));
}

bool may_have(const char *folder, const char *name) {
    AUTO_FREE char *path = path_join(folder, name);
    struct stat status;
    return lstat(path, &status) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

/* ---- Authors ---- */

static Str key_of(const Author *author) {
    return (Str){(const char *)&author->id, sizeof(author->id)};
}

static bool has_git_folder(const NewTree *tree, const char *git_folder) {
    AUTO_FREE char *own =
        git_read_pointer(tree->top, ".git", "gitdir: ") ?: path_join(tree->top, ".git");
    return streq(own, git_folder);
}

/* Those of that git folder, or with NULL all. */
static void end_new_trees(Guard *guard, const Author *author, const char *git_folder) {
    for (size_t i = guard->new_trees.count; i-- > 0;) {
        NewTree *tree = &guard->new_trees.data[i];
        if (tree->author == author->id && (!git_folder || has_git_folder(tree, git_folder))) {
            free(tree->top);
            vec_remove(&guard->new_trees, i);
        }
    }
}

bool guard_begin(Guard *guard, const Author *author, Error *error) {
    repositories_expire(guard, true);
    LIST_EACH (git_folder, strings_list(&guard->ways))
        git_way_mark(guard, git_folder);
    if (!author->evidence.count)
        return true;
    if (!reviewed_hold(guard->reviewed, author, error))
        return false;
    turn_take(guard->reviewed, TURN_ALONE); /* an open that was allowed just before is then done */
    turn_end(guard->reviewed);
    return true;
}

void guard_settle(Guard *guard, const Author *author) {
    drafts_settle(guard, author);
    reviewed_release(guard->reviewed, author);
}

void guard_disapprove(Guard *guard, const Author *author) {
    free_reasons(str(""), map_remove(&guard->approved, key_of(author)), NULL);
}

void guard_end(Guard *guard, const Author *author) {
    guard_settle(guard, author);
    checkouts_forget(guard, author);
    end_new_trees(guard, author, NULL);
    guard_disapprove(guard, author);
}

void guard_approve(Guard *guard, const Author *author, const char *reason) {
    Strings *reasons = map_get(&guard->approved, key_of(author));
    if (!reasons)
        map_put(&guard->approved, key_of(author), reasons = NEW(Strings));
    strings_add(reasons, reason);
}

const char *guard_question_path(const Guard *guard) {
    return guard->question_path;
}

void guard_set_burst(Guard *guard, bool within) {
    turn_set_burst(guard->reviewed, within);
}

void guard_flush(Guard *guard) {
    drafts_settle(guard, NULL);
}

/* ---- Judging ---- */

void check_object(Check *check, Stance stance, const char *path, const char *format, ...) {
    Objection *objection = &check->objection;
    if (objection->stance == STANCE_REFUSE || objection->stance == stance)
        return;
    SCOPED(Buf) text = {0};
    SCOPED(Buf) reason = {0};
    va_list args;
    va_start(args, format);
    buf_printf(&text, "%s may not be changed%s: ", path,
               stance == STANCE_ASK ? " without a person's approval" : "");
    buf_vprintf(&text, format, args);
    va_end(args);
    buf_put_visible(&reason, buf_str(&text));
    const Strings *approved = map_get(&check->guard->approved, key_of(check->change->author));
    if (stance == STANCE_ASK && approved && list_has(strings_list(approved), buf_text(&reason)))
        return;
    free(objection->reason);
    *objection = (Objection){stance, EACCES, buf_take(&reason)};
    free(check->guard->question_path);
    check->guard->question_path = xstrdup(path);
}

static void arrive(Check *check, const char *path, const Arrival *arrival) {
    places_arrive(check, path, arrival);
    if (!check->fixed_only)
        git_arrive(check, path, arrival);
}

static void leave(Check *check, const char *path, const struct stat *status, Departure how) {
    places_leave(check, path, status, how);
    if (!check->fixed_only)
        git_leave(check, path, status, how);
}

static void search(Check *check, int parent, const char *from, const char *to, int depth) {
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    DIR *folder =
        depth < MAX_SEARCH_DEPTH ? fdopendir(openat(parent, path_name(from), flags)) : NULL;
    bool complete = folder != NULL;
    for (const struct dirent *entry;
         complete && check->objection.stance != STANCE_REFUSE && (entry = readdir(folder));) {
        struct stat status;
        if (list_has(LIST(".", ".."), entry->d_name) ||
            !(complete = fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0))
            continue;
        AUTO_FREE char *old = path_join(from, entry->d_name);
        AUTO_FREE char *new = path_join(to, entry->d_name);
        leave(check, old, &status, DEPARTURE_MOVED);
        arrive(check, new, &(Arrival){status.st_mode & S_IFMT, .from = old, .in_folder = true});
        if (S_ISDIR(status.st_mode))
            search(check, dirfd(folder), old, new, depth + 1);
    }
    if (folder)
        closedir(folder);
    if (!complete)
        check_object(check, STANCE_REFUSE, from, "it cannot be searched for protected files");
}

static void move(Check *check, const Entry *from, const char *to) {
    const mode_t type = from->status.st_mode & S_IFMT;
    leave(check, from->path, &from->status, DEPARTURE_MOVED);
    arrive(check, to, &(Arrival){type, .from = from->path});
    if (type != S_IFDIR)
        return;
    check->guard->intent.unsettles = true;
    const Search wanted = git_may_lie_below(from->path) || git_may_lie_below(to) ||
                                  git_way_is_marked(check->guard, to)
                              ? SEARCH_ALL
                              : places_search(check, from->path, to);
    check->fixed_only = wanted == SEARCH_FIXED;
    if (wanted != SEARCH_NOTHING)
        search(check, from->parent, from->path, to, 0);
    check->fixed_only = false;
}

static mode_t type_made_by(const Change *change) {
    switch (change->kind) {
    case CHANGE_MKDIR:
        return S_IFDIR;
    case CHANGE_SYMLINK:
        return S_IFLNK;
    case CHANGE_LINK:
        return change->from.status.st_mode & S_IFMT;
    default:
        return S_IFREG;
    }
}

/* What the kernel will refuse anyway is let through, so that a program gets the usual error. */
static void judge(Check *check) {
    const Change *change = check->change;
    const Entry *at = &change->at, *from = &change->from;
    switch (change->kind) {
    case CHANGE_LINK:
        if (from->path && from->exists && !at->exists)
            leave(check, from->path, &from->status, DEPARTURE_ALTERED);
        /* fallthrough */
    case CHANGE_CREATE:
    case CHANGE_MKDIR:
    case CHANGE_SYMLINK:
    case CHANGE_MKNOD:
        if (!at->exists)
            arrive(check, at->path,
                   &(Arrival){type_made_by(change), .opened = change->kind == CHANGE_CREATE,
                              .target = change->kind == CHANGE_SYMLINK ? change->target : NULL});
        break;
    case CHANGE_WRITE:
    case CHANGE_TRUNCATE:
        places_leave(check, at->path, &at->status, DEPARTURE_ALTERED);
        if (change->kind == CHANGE_WRITE && is_named(at->path, ".git"))
            git_arrive(check, at->path, &(Arrival){S_IFREG, .opened = true});
        else
            git_leave(check, at->path, &at->status, DEPARTURE_ALTERED);
        break;
    case CHANGE_UNLINK:
    case CHANGE_RMDIR:
        if (at->exists)
            leave(check, at->path, &at->status, DEPARTURE_DELETED);
        break;
    case CHANGE_RENAME:
        if (!from->exists)
            break;
        move(check, from, at->path);
        if (at->exists) /* git_arrive() has judged the replacing of git's files */
            places_leave(check, at->path, &at->status, DEPARTURE_DELETED);
        break;
    case CHANGE_EXCHANGE:
        if (!from->exists || !at->exists)
            break;
        move(check, from, at->path);
        move(check, at, from->path);
        break;
    case CHANGE_CHMOD:
        if ((change->mode ^ at->status.st_mode) & ALLPERMS)
            leave(check, at->path, &at->status, DEPARTURE_RELABELED);
        break;
    case CHANGE_CHOWN:
    case CHANGE_TIMES:
    case CHANGE_XATTR:
        leave(check, at->path, &at->status, DEPARTURE_RELABELED);
        break;
    }
}

static Turn turn_for(const Change *change) {
    const ChangeKind kind = change->kind;
    if (kind == CHANGE_UNLINK || kind == CHANGE_RMDIR || kind == CHANGE_CHMOD ||
        kind == CHANGE_CHOWN || kind == CHANGE_TIMES || kind == CHANGE_XATTR)
        return TURN_NONE; /* nothing arrives */
    if ((change->from.exists && S_ISDIR(change->from.status.st_mode)) || kind == CHANGE_EXCHANGE)
        return TURN_TO_MOVE;
    return change->from.path || git_name_is_decisive(change->at.path) ? TURN_ALONE : TURN_SHARED;
}

/* Whether its folder is still at the path by which it is judged. */
static bool is_where_it_was(const Entry *entry) {
    AUTO_FREE char *path = entry->path ? path_parent(entry->path) : NULL;
    AUTO_CLOSE int folder = path ? open_real(path, O_PATH | O_DIRECTORY) : -1;
    struct stat named, held;
    return !path || (fstat(folder, &named) == 0 && fstat(entry->parent, &held) == 0 &&
                     named.st_dev == held.st_dev && named.st_ino == held.st_ino);
}

/* A file that is renamed may have become a folder or a link since it was looked at. */
static bool is_what_it_was(const Entry *entry) {
    struct stat now;
    return fstatat(entry->parent, entry->name, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
           (now.st_mode & S_IFMT) == (entry->status.st_mode & S_IFMT);
}

Objection guard_check(Guard *guard, const Change *change, const GuardRules *rules) {
    Check check = {guard, change, rules};
    const Entry *from = &change->from;
    drafts_settle(guard, NULL);
    intent_clear(&guard->intent);
    if (checkout_is_spoiled(guard, change))
        return (Objection){STANCE_REFUSE, EACCES};
    const bool moved = turn_take(guard->reviewed, turn_for(change));
    repositories_expire(guard, moved);
    if ((moved && !(is_where_it_was(&change->at) && is_where_it_was(from))) ||
        (from->path && from->exists && !is_what_it_was(from)))
        check.objection = (Objection){STANCE_REFUSE, ENOENT};
    else
        judge(&check);
    if (check.objection.stance != STANCE_ALLOW)
        turn_end(guard->reviewed);
    return check.objection;
}

/* ---- Around the work ---- */

/* Whoever still has the lock file open, or has another name for it, is left with the old one. */
static bool seal(Entry *lock, Str text) {
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    AUTO_CLOSE int fd = unlinkat(lock->parent, lock->name, 0) == 0
                            ? openat(lock->parent, lock->name, flags, 0600)
                            : -1;
    return fd >= 0 && fd_write_all(fd, text, IGNORE_ERROR) &&
           fchmod(fd, lock->status.st_mode & ACCESSPERMS) == 0 && fstat(fd, &lock->status) == 0;
}

bool guard_before(Guard *guard, Change *change) {
    const Intent *intent = &guard->intent;
    if (!vacated_before(guard, change))
        return false;
    checkout_before(guard, change);
    if (!intent->seals)
        return true;
    AUTO_FREE char *folder = path_parent(change->at.path);
    if (!git_marks_put(guard, folder, buf_str(&intent->old), buf_str(&intent->text)) ||
        !seal(&change->from, buf_str(&intent->text)))
        return false;
    git_config_accepted(guard, change->at.path, buf_str(&intent->old), buf_str(&intent->text));
    return true;
}

void guard_after(Guard *guard, const Change *change, bool done) {
    const Intent *intent = &guard->intent;
    turn_end(guard->reviewed);
    checkout_after(guard, change, done);
    if (!done)
        return;
    vacated_after(guard, change);
    if (intent->unsettles || intent->seals)
        repositories_expire(guard, true);
    if (intent->remembers)
        guard_remember(guard, change->at.path);
    if (intent->starts_work_tree && guard->new_trees.count < MAX_NEW_TREES) {
        char *top = path_parent(change->at.path);
        vec_push(&guard->new_trees,
                 (NewTree){change->author->id, top, vacated_was_users(guard, top)});
    }
    if (guard->new_trees.count && change->kind == CHANGE_RENAME &&
        is_named(change->at.path, "index")) {
        AUTO_FREE char *git_folder = path_parent(change->at.path);
        end_new_trees(guard, change->author, git_folder);
    }
    if (intent->draft)
        draft_start(guard, change);
}
