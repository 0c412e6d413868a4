/* Making, moving and removing names. The kernel is given the last part as the caller wrote it, so
 * it finds the same faults. */
#include "supervisor/monitor/request.h"

#include "supervisor/launcher/enforce/home_guard.h"
#include "supervisor/monitor/beside.h"
#include "supervisor/monitor/caller.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef struct Written {
    char text[NAME_MAX + 2];
} Written;

static Written as_written(const Found *found) {
    Written name;
    stpcpy(stpcpy(name.text, found->name), found->slash ? "/" : "");
    return name;
}

static bool is_kept_from_home(const Found *at) {
    return !at->entry.exists && places_guard(at->entry.path) && home_guard_refuses(at->name, false);
}

/* 0 if the name is free, and the monitor is to make it. */
static Answer admit_new(const Found *at) {
    if (!found_is_served(at))
        return ANSWER_GO_ON;
    return at->entry.exists ? -EEXIST : is_kept_from_home(at) ? -EROFS : 0;
}

/* A folder that a person allowed was made before the command could, so that it could be mounted. */
static bool was_made_ahead(const Found *at) {
    static Strings claimed;
    const char *path = at->entry.path;
    if (!at->entry.exists || !list_has(monitor.launch.allowed, path) ||
        !list_has(monitor.launch.write, path) || list_has(strings_list(&claimed), path))
        return false;
    DIR *folder = opendir(path);
    size_t entries = 0;
    while (folder && entries <= 2 && readdir(folder))
        entries++;
    if (folder)
        closedir(folder);
    strings_add(&claimed, path);
    return entries == 2;
}

/* The errno of a path that the monitor may not read is left to Landlock. */
static Answer unresolved(int problem) {
    return problem == -EACCES ? ANSWER_GO_ON : problem;
}

Answer answer_make(const Request *request) {
    const HandedKind kind = request->call->kind;
    const mode_t mode = (uint16_t)call_rest(request, 0);
    SCOPED(Found) at = FOUND_NONE;
    char target[PATH_MAX];
    Answer answer = 0;
    if (kind == HANDED_SYMLINK)
        answer = caller_read_text(request->thread, call_rest(request, 0), target, sizeof(target))
                     ?: (target[0] ? 0 : -ENOENT);
    if (kind == HANDED_MKNOD && mode & S_IFMT && !S_ISREG(mode) && !S_ISFIFO(mode) &&
        !S_ISSOCK(mode))
        return ANSWER_GO_ON; /* no sandbox may make a device */
    if (answer || (answer = call_find_name(request, false, &at)))
        return answer == -ENOENT ? beside_ask(request, answer) : unresolved((int)answer);
    if (kind == HANDED_MKDIR && was_made_ahead(&at))
        return 0;
    if ((answer = (at.entry.exists ? 0 : beside_check(request, &at)) ?: admit_new(&at)))
        return answer;
    const int mask = kind == HANDED_SYMLINK ? 0 : caller_umask(request->thread);
    Change change = change_at(request,
                              kind == HANDED_MKDIR   ? CHANGE_MKDIR
                              : kind == HANDED_MKNOD ? CHANGE_MKNOD
                                                     : CHANGE_SYMLINK,
                              &at);
    change.mode = kind == HANDED_SYMLINK ? 0 : mode;
    change.target = kind == HANDED_SYMLINK ? target : NULL;
    if (mask < 0 || (answer = change_begin(request, &change, &at)))
        return answer ?: mask;
    const Written name = as_written(&at);
    const mode_t own = umask((mode_t)mask);
    answer = outcome(kind == HANDED_MKDIR   ? mkdirat(at.entry.parent, name.text, mode)
                     : kind == HANDED_MKNOD ? mknodat(at.entry.parent, name.text, mode, 0)
                                            : symlinkat(target, at.entry.parent, name.text));
    umask(own);
    return change_end(&change, &at, answer);
}

Answer answer_unlink(const Request *request) {
    SCOPED(Found) at = FOUND_NONE;
    if (request->flags & ~AT_REMOVEDIR)
        return -EINVAL;
    Answer answer = call_find_name(request, false, &at);
    if (answer || !found_is_served(&at))
        return answer ? unresolved((int)answer) : ANSWER_GO_ON;
    if (!at.entry.exists)
        return -ENOENT;
    if (found_is_dots(&at))
        return outcome(unlinkat(at.entry.parent, at.name, request->flags));
    const bool is_folder = S_ISDIR(at.entry.status.st_mode);
    /* Programs try one call and then the other, so a mismatch is common, and no change. */
    if (is_folder != !!request->flags && faccessat(at.entry.parent, ".", W_OK, 0) == 0)
        return is_folder ? -EISDIR : -ENOTDIR;
    const Change change = change_at(request, request->flags ? CHANGE_RMDIR : CHANGE_UNLINK, &at);
    if (at.slash && !is_folder && !request->flags)
        return -ENOTDIR;
    if ((answer = change_begin(request, &change, &at)))
        return answer;
    return change_end(&change, &at, outcome(unlinkat(at.entry.parent, at.name, request->flags)));
}

/* A file that crossed the edge of what is watched could be changed unseen. The answer is that for
 * two mounts, upon which programs copy. */
static bool crosses_edge(const Found *from, const Found *to) {
    return found_is_watched(from) != found_is_watched(to) || !from->place || !to->place;
}

Answer answer_link(const Request *request) {
    SCOPED(Found) from = FOUND_NONE;
    SCOPED(Found) at = FOUND_NONE;
    if (request->flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    const int flags = (request->flags & AT_EMPTY_PATH) |
                      (request->flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW);
    Answer answer =
        call_find_file(request, true, flags, &from) ?: call_find_name(request, false, &at);
    if (answer)
        return unresolved((int)answer);
    if (!found_is_served(&from) && !found_is_served(&at))
        return ANSWER_GO_ON;
    if (at.entry.exists || at.slash)
        return at.entry.exists ? -EEXIST : -ENOENT;
    if (is_kept_from_home(&at) || crosses_edge(&from, &at))
        return is_kept_from_home(&at) ? -EROFS : -EXDEV;
    const bool has_name = from.entry.parent >= 0;
    if (!has_name && found_is_watched(&from) && from.entry.status.st_nlink)
        return -ENOENT; /* as if its last name had gone: see change_begin() */
    Change change = change_at(request, CHANGE_LINK, &at);
    change.from = has_name ? from.entry : (Entry){.parent = -1, .status = from.entry.status};
    if ((answer = change_begin(request, &change, &at)))
        return answer;
    answer =
        outcome(from.file >= 0 ? linkat(AT_FDCWD, own_path(from.file).text, at.entry.parent,
                                        at.name, AT_SYMLINK_FOLLOW)
                               : linkat(from.entry.parent, from.name, at.entry.parent, at.name, 0));
    if (!answer && !has_name)
        resolve_note_link(&from.entry.status, at.entry.path);
    return change_end(&change, &at, answer);
}

static Answer admit_rename(const Found *from, const Found *at, unsigned flags) {
    /* As for a mount point. Upon EXDEV, mv would copy the workspace and then empty it. */
    if (!found_is_dots(from) && (places_lie_below(from->entry.path) ||
                                 (flags & RENAME_EXCHANGE && places_lie_below(at->entry.path))))
        return -EBUSY;
    if (crosses_edge(from, at))
        return -EXDEV;
    if (found_is_dots(from) || found_is_dots(at))
        return !found_is_dots(from) && flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
    if (!from->entry.exists || (flags & RENAME_EXCHANGE && !at->entry.exists))
        return -ENOENT;
    if (flags & RENAME_NOREPLACE && at->entry.exists)
        return -EEXIST;
    return is_kept_from_home(at) ? -EROFS : 0;
}

Answer answer_rename(const Request *request) {
    const unsigned flags = (unsigned)request->flags;
    SCOPED(Found) from = FOUND_NONE;
    SCOPED(Found) at = FOUND_NONE;
    if (flags && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
        return (flags | RENAME_NOREPLACE) == (RENAME_WHITEOUT | RENAME_NOREPLACE) ? -EPERM
                                                                                  : -EINVAL;
    Answer answer = call_find_name(request, true, &from) ?: call_find_name(request, false, &at);
    if (answer)
        return unresolved((int)answer);
    if (!found_is_served(&from) && !found_is_served(&at))
        return ANSWER_GO_ON;
    Change change =
        change_at(request, flags & RENAME_EXCHANGE ? CHANGE_EXCHANGE : CHANGE_RENAME, &at);
    change.from = from.entry;
    change.flags = (int)flags;
    if ((answer = admit_rename(&from, &at, flags) ?: change_begin(request, &change, &at)))
        return answer;
    return change_end(&change, &at,
                      outcome(renameat2(from.entry.parent, as_written(&from).text, at.entry.parent,
                                        as_written(&at).text, flags)));
}

/* Peers and getsockname() are told the text that was bound. It is the caller's own wherever that
 * passes only through folders that no call can change meanwhile, and else the name alone. */
static Answer bind_at(const Request *request, int socket, const char *text, const Found *at) {
    const size_t length = strlen(text), path_length = strlen(at->entry.path);
    char cwd[PATH_MAX];
    const bool is_plain = text[0] == '/' ? streq(text, at->entry.path)
                                         : caller_path(request->thread, AT_FDCWD, cwd) > 0 &&
                                               strlen(cwd) + 1 + length == path_length &&
                                               path_within(at->entry.path, cwd) &&
                                               streq(at->entry.path + path_length - length, text);
    const Str bound = str(is_plain ? text : at->name);
    struct sockaddr_un address = {AF_UNIX};
    const int mask = caller_umask(request->thread);
    if (mask < 0 || bound.len > sizeof(address.sun_path))
        return mask < 0 ? mask : -ENAMETOOLONG;
    memcpy(address.sun_path, bound.data, bound.len);
    if ((is_plain && text[0] != '/' ? chdir(cwd) : fchdir(at->entry.parent)) < 0)
        return -errno;
    const mode_t own = umask((mode_t)mask);
    const Answer answer = outcome(bind(socket, (struct sockaddr *)&address, sizeof(address)));
    umask(own);
    return chdir("/") < 0 ? -errno : answer;
}

Answer answer_bind(const Request *request) {
    struct {
        struct sockaddr_un address;
        char end;
    } given = {0};
    const char *text = (const char *)&given + offsetof(struct sockaddr_un, sun_path);
    const socklen_t size = (socklen_t)call_rest(request, 1);
    SCOPED(Found) at = FOUND_NONE;
    if (size > sizeof(given.address) ||
        caller_read(request->thread, call_rest(request, 0), &given, size) ||
        given.address.sun_family != AF_UNIX || !text[0])
        return ANSWER_GO_ON;
    AUTO_CLOSE int socket = caller_file(request->thread, (int)request->notice.data.args[0]);
    const Lookup lookup = call_lookup(request, 0, text, LAST_NAME);
    int domain = AF_UNSPEC;
    getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof(domain)});
    if (domain != AF_UNIX)
        return ANSWER_GO_ON;
    Answer answer = resolve_path(&lookup, &at) ?: admit_new(&at);
    if (answer || at.slash)
        return answer == -EEXIST ? -EADDRINUSE : answer ?: -ENOENT;
    Change change = change_at(request, CHANGE_MKNOD, &at);
    change.mode = S_IFSOCK | ACCESSPERMS;
    if ((answer = change_begin(request, &change, &at)))
        return answer;
    return change_end(&change, &at, bind_at(request, socket, text, &at));
}
