/* Opening a file to write, and making one. */
#include "supervisor/monitor/request.h"

#include "protocol/confine/landlock.h"
#include "supervisor/launcher/enforce/home_guard.h"
#include "supervisor/monitor/beside.h"
#include "supervisor/monitor/caller.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#define UNNAMED (O_TMPFILE & ~O_DIRECTORY)
/* openat() ignores other flags, and openat2() refuses them. */
#define KNOWN_FLAGS                                                                                \
    (O_ACCMODE | O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_APPEND | O_NONBLOCK | O_SYNC |          \
     O_ASYNC | O_DIRECT | O_NOFOLLOW | O_NOATIME | O_CLOEXEC | O_TMPFILE)

typedef struct Opening {
    const Request *request;
    int flags;
    mode_t mode;
    Found found;
} Opening;

/* An older Landlock takes O_RDONLY | O_TRUNC for reading. */
static bool landlock_covers_truncating(void) {
    static int abi;
    abi = abi ?: landlock_abi();
    return abi >= LANDLOCK_TRUNCATE_ABI;
}

static Answer go_on(const Opening *opening) {
    const int access = opening->flags & O_ACCMODE;
    return opening->flags & O_TRUNC && access != O_WRONLY && access != O_RDWR &&
                   !landlock_covers_truncating()
               ? -EACCES
               : ANSWER_GO_ON;
}

static Answer open_found(const Opening *opening, int flags) {
    const Found *found = &opening->found;
    const bool makes = flags & (O_CREAT | UNNAMED);
    const int mask = makes ? caller_umask(opening->request->thread) : 0;
    if (mask < 0)
        return mask;
    const mode_t own = makes ? umask((mode_t)mask) : 0, mode = makes ? opening->mode : 0;
    const Answer fd = outcome(
        found->file >= 0 ? open(own_path(found->file).text, (flags & ~O_NOFOLLOW) | O_CLOEXEC, mode)
                         : open_plainly(found->entry.parent, found->name, flags, mode));
    if (makes)
        umask(own);
    return fd;
}

static Answer give(const Opening *opening, int fd) {
    return request_give(opening->request, fd, opening->flags & O_CLOEXEC);
}

/* The kernel makes no file for a caller that has no descriptor left. */
static void take_back(const Opening *opening, int fd) {
    const Found *found = &opening->found;
    Change change = change_at(opening->request, CHANGE_UNLINK, found);
    change.at.exists = fstat(fd, &change.at.status) == 0;
    if (!change_begin(opening->request, &change, found))
        change_end(&change, found, outcome(unlinkat(found->entry.parent, found->name, 0)));
}

/* With O_EXCL, so that nothing is lost which another process has put there since the look. */
static Answer create(const Opening *opening) {
    const Found *found = &opening->found;
    Change change = change_at(opening->request, CHANGE_CREATE, found);
    change.flags = opening->flags;
    change.mode = opening->mode;
    if (places_guard(found->entry.path) &&
        home_guard_refuses(found->name, opening->flags & O_EXCL && opening->mode == 0600))
        return -EROFS;
    Answer answer = change_begin(opening->request, &change, found);
    if (answer)
        return answer;
    answer = open_found(opening, opening->flags | O_EXCL);
    AUTO_CLOSE int fd = answer < 0 ? -1 : (int)answer;
    change.opened = fd;
    change_end(&change, found, answer);
    if (fd >= 0 && (answer = give(opening, fd)) == -EMFILE)
        take_back(opening, fd);
    return answer == -EEXIST && !(opening->flags & O_EXCL) ? ANSWER_LATER : answer;
}

/* The monitor must not block: on a FIFO without a reader, or on a file that someone has a lease on.
 */
static Answer open_existing(const Opening *opening) {
    const Found *found = &opening->found;
    const mode_t type = found->entry.status.st_mode;
    const bool changes = S_ISREG(type) && !(opening->flags & UNNAMED);
    const bool blocks = !(opening->flags & O_NONBLOCK);
    Change change = change_at(opening->request, CHANGE_WRITE, found);
    change.flags = opening->flags;
    Answer answer = changes ? change_begin(opening->request, &change, found) : 0;
    if (answer)
        return answer;
    const int ignored = opening->flags & UNNAMED ? 0 : O_CREAT | O_EXCL;
    answer = open_found(opening, (opening->flags & ~ignored) | O_NONBLOCK | O_NOCTTY);
    AUTO_CLOSE int fd = change.opened = answer < 0 ? -1 : (int)answer;
    if (fd >= 0 && blocks)
        fcntl(fd, F_SETFL, opening->flags & ~O_ASYNC);
    if (changes)
        change_end(&change, found, answer);
    if (fd >= 0)
        return give(opening, fd);
    const bool would_block = answer == -EWOULDBLOCK || (answer == -ENXIO && S_ISFIFO(type));
    const bool has_gone = answer == -ENOENT && opening->flags & O_CREAT && found->file < 0;
    return (would_block && blocks) || has_gone ? ANSWER_LATER : answer;
}

static Answer open_served(const Opening *opening) {
    const Entry *entry = &opening->found.entry;
    const int flags = opening->flags;
    const bool is_folder = S_ISDIR(entry->status.st_mode);
    if (flags & O_CREAT && opening->found.slash && opening->found.file < 0 &&
        !found_is_dots(&opening->found))
        return -EISDIR;
    if (!entry->exists)
        return flags & O_CREAT ? create(opening) : -ENOENT;
    if (flags & O_CREAT && (flags & O_EXCL || is_folder))
        return flags & O_EXCL ? -EEXIST : -EISDIR;
    if (!is_folder && (opening->found.slash || flags & O_DIRECTORY))
        return -ENOTDIR;
    if (!(flags & (O_ACCMODE | O_TRUNC)))
        return ANSWER_GO_ON;
    return open_existing(opening);
}

/* The kernel judges the arguments before it finds that there is no such folder. */
static int read_how(const Request *request, struct open_how *how) {
    const int problem = caller_read_sized(request->thread, call_rest(request, 0),
                                          call_rest(request, 1), how, sizeof(*how));
    if (problem)
        return problem;
    AUTO_CLOSE int none = (int)syscall(SYS_openat2, -1, "-", how, sizeof(*how));
    return errno == EBADF ? 0 : -errno;
}

/* Linux 6.4 made the first an error, and earlier ones made a file. */
static bool are_valid(int flags) {
    return !(flags & O_CREAT && flags & O_DIRECTORY) &&
           !(flags & UNNAMED && (!(flags & O_DIRECTORY) || !(flags & O_ACCMODE)));
}

Answer answer_open(const Request *request) {
    const bool has_how = request->call->kind == HANDED_OPEN_HOW;
    struct open_how how = {(unsigned)request->flags, call_rest(request, 0)};
    char text[PATH_MAX];
    if (has_how && !landlock_covers_truncating()) /* its flags could be swapped */
        return -ENOSYS;
    Answer answer = has_how ? read_how(request, &how) : 0;
    if (answer) /* a program's process cannot be read before its first exec */
        return answer == -EACCES ? ANSWER_GO_ON : answer;
    Opening opening = {request, (int)how.flags & KNOWN_FLAGS, how.mode & ALLPERMS, FOUND_NONE};
    const int flags = opening.flags;
    if (how.flags & O_PATH || !(flags & (O_ACCMODE | O_CREAT | O_TRUNC)))
        return ANSWER_GO_ON;
    if (!are_valid(flags))
        return -EINVAL;
    answer = caller_read_text(request->thread, request->notice.data.args[request->call->path - 1],
                              text, sizeof(text));
    if (answer == -EACCES || (!answer && !has_how && list_has(LIST("/dev/null", "/dev/tty"), text)))
        return go_on(&opening);
    const bool follows = !(flags & O_NOFOLLOW) && !(flags & O_CREAT && flags & O_EXCL);
    Lookup lookup =
        call_lookup(request, request->call->folder, text, follows ? LAST_FOLLOW : LAST_ITSELF);
    lookup.resolve = how.resolve;
    if (answer)
        return answer;
    if (flags & O_CREAT && text[0] && text[strlen(text) - 1] == '/')
        lookup.last = LAST_NAME;
    answer = resolve_path(&lookup, &opening.found);
    if (!answer || answer == -ENOENT)
        answer = answer ? beside_ask(request, answer) : beside_check(request, &opening.found);
    if (!answer)
        answer = found_is_served(&opening.found) ? open_served(&opening) : go_on(&opening);
    found_clear(&opening.found);
    return answer;
}
