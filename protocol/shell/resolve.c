#include "protocol/shell/resolve.h"

#include "protocol/base/uri.h"
#include "protocol/secrets/env_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_LINKS 40 /* as in the kernel */

static const char *entered;
static bool without_files;

void resolve_without_files(void) {
    without_files = true;
}

bool resolve_enter(const char *workspace, Error *error) {
    entered = workspace;
    return chdir(workspace) == 0 || error_errno(error, "cannot enter %s", workspace);
}

const char *resolve_reach(const char *path) {
    if (!entered || !path_within(path, entered))
        return path;
    const char *rest = path + strlen(entered);
    rest += strspn(rest, "/");
    return *rest ? rest : ".";
}

typedef struct PathWalk {
    Buf done; /* free of links; empty for the root */
    Buf rest; /* what is still to walk, from `at` */
    size_t at;
    size_t missing; /* how many of the last parts of `done` do not exist */
    unsigned links;
} PathWalk;

static void walk_clear(PathWalk *walk) {
    buf_clear(&walk->done);
    buf_clear(&walk->rest);
}
DEFINE_SCOPED(PathWalk, walk_clear)

static Str walk_next(PathWalk *walk) {
    const char *start = buf_text(&walk->rest) + walk->at;
    start += strspn(start, "/");
    Str part = {start, strcspn(start, "/")};
    walk->at = (size_t)(start + part.len - buf_text(&walk->rest));
    return part;
}

static void walk_up(PathWalk *walk) {
    if (walk->done.len)
        buf_resize(&walk->done, (size_t)(strrchr(walk->done.data, '/') - walk->done.data));
    if (walk->missing)
        walk->missing--;
}

/* If the last part is a link, puts its target in its place. */
static bool walk_follow(PathWalk *walk) {
    char target[PATH_MAX];
    if (walk->missing) {
        walk->missing++;
        return true;
    }
    if (entered && path_within(entered, walk->done.data))
        return true; /* the workspace's own path is real */
    ssize_t length = readlink(resolve_reach(walk->done.data), target, sizeof(target));
    if (length < 0) {
        walk->missing = errno != EINVAL;
        return errno == EINVAL || errno == ENOENT || errno == ENOTDIR;
    }
    if (length == 0 || ++walk->links > MAX_LINKS || path_within(walk->done.data, "/proc"))
        return false;
    Buf rest = {0};
    buf_put(&rest, (Str){target, (size_t)length});
    buf_puts(&rest, walk->rest.data + walk->at);
    buf_clear(&walk->rest);
    walk->rest = rest;
    walk->at = 0;
    if (target[0] == '/')
        buf_resize(&walk->done, 0);
    else
        walk_up(walk);
    return true;
}

static char *resolve(const char *path, bool follow) {
    SCOPED(PathWalk) walk = {0};
    follow = follow && !without_files;
    if (strnlen(path, PATH_MAX) == PATH_MAX)
        return NULL;
    buf_puts(&walk.rest, path);
    for (Str part; (part = walk_next(&walk)).len;) {
        if (str_equal(part, str(".."))) {
            walk_up(&walk);
        } else if (!str_equal(part, str("."))) {
            buf_putc(&walk.done, '/');
            buf_put(&walk.done, part);
            if (part.len > NAME_MAX || walk.done.len >= PATH_MAX || (follow && !walk_follow(&walk)))
                return NULL;
        }
    }
    return walk.done.len ? buf_take(&walk.done) : xstrdup("/");
}

char *resolve_links(const char *path) {
    return resolve(path, true);
}

bool resolve_is_missing(const char *path) {
    struct stat status;
    return !without_files && lstat(path, &status) < 0;
}

bool resolve_may_be_there(const char *path) {
    struct stat status;
    return !without_files && (lstat(path, &status) == 0 || errno != ENOENT);
}

bool resolve_holds_secret(const char *path) {
    return without_files || env_file_holds_secret(AT_FDCWD, resolve_reach(path));
}

char *resolve_dots(const char *path) {
    return resolve(path, false);
}

static char *resolve_entry(const char *path) {
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    AUTO_FREE char *parent = str_dup((Str){path, end});
    char *name = strrchr(parent, '/');
    *name++ = '\0';
    AUTO_FREE char *real_parent = resolve_links(parent);
    AUTO_FREE char *entry = real_parent ? path_join(real_parent, name) : NULL;
    return entry ? resolve_dots(entry) : NULL;
}

void resolve_forms(const char *path, Strings *forms) {
    char *form[PATH_FORMS] = {0};
    if (path && (form[PATH_SPELT] = resolve_dots(path))) {
        form[PATH_KERNEL] = resolve_links(path);
        form[PATH_ENTRY] = resolve_entry(path);
        if (strstr(path, ".."))
            form[PATH_LEXICAL] = resolve_links(form[PATH_SPELT]);
        else if (form[PATH_KERNEL])
            form[PATH_LEXICAL] = xstrdup(form[PATH_KERNEL]);
    }
    for (size_t i = 0; i < PATH_FORMS; i++)
        strings_add_owned(forms, form[i] ? form[i] : xstrdup(""));
}

/* The path of a file: URI. NULL where URL parsers disagree on it. */
static char *path_of_uri(const char *text) {
    const Uri uri = uri_split(str(text));
    const Str host = uri.authority;
    bool local = !host.len || (host.len == strlen("localhost") &&
                               strncasecmp(host.data, "localhost", host.len) == 0);
    if (!local || !uri.path.len || uri.path.data[0] != '/')
        return NULL;
    if (strpbrk(text, "?#\\\t\r\n") || (unsigned char)text[strlen(text) - 1] <= ' ')
        return NULL;
    SCOPED(Buf) path = {0};
    return percent_decode(&path, uri.path) && !memchr(path.data, '\0', path.len) ? buf_take(&path)
                                                                                 : NULL;
}

static char *absolute_path(const WorkspaceContext *ctx, const char *argument) {
    if (strncasecmp(argument, "file:", 5) == 0)
        return path_of_uri(argument);
    if (argument[0] == '~') {
        Str name = {argument + 1, strcspn(argument + 1, "/")};
        if (name.len == 0 || str_equal(name, str(ctx->user)))
            return ctx->home[0] == '/' ? xprintf("%s%s", ctx->home, name.data + name.len) : NULL;
        /* Some programs take it for another user's home, and some for a file's name. */
        if (strspn(name.data, "abcdefghijklmnopqrstuvwxyz0123456789_-") == name.len)
            return NULL;
    }
    return path_join(ctx->workspace, argument);
}

void resolve_argument(const WorkspaceContext *ctx, const char *argument, Strings *forms) {
    AUTO_FREE char *path = absolute_path(ctx, argument);
    resolve_forms(path, forms);
}
