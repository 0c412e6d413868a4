#include "supervisor/launcher/plan/trace.h"

#include "protocol/base/file.h"
#include "supervisor/launcher/plan/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#define MAX_LINKS 40

static void drop_last_part(Buf *path) {
    if (path->len)
        buf_resize(path, (size_t)(strrchr(path->data, '/') - path->data));
}

/* Looks at the last part of `done`. For a link, returns its target and steps back. */
static char *trace_step(Trace *trace, Buf *done) {
    char target[PATH_MAX] = "";
    if (lstat(done->data, &trace->status) < 0) {
        trace->problem = errno;
        return NULL;
    }
    if (!S_ISLNK(trace->status.st_mode))
        return NULL;
    if (trace->links.count == MAX_LINKS || readlink(done->data, target, sizeof(target) - 1) <= 0) {
        trace->problem = ELOOP;
        return NULL;
    }
    witness_path(done->data, &trace->status);
    strings_add(&trace->links, done->data);
    strings_add(&trace->targets, target);
    if (target[0] == '/')
        buf_resize(done, 0);
    drop_last_part(done);
    return xstrdup(target);
}

static bool is_normal(const char *path) {
    return path[0] == '/' && !strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/..") &&
           !list_has(LIST("", "."), path_name(path));
}

/* Most paths are already real or simply missing, and one system call tells. */
static bool trace_at_once(Trace *trace, const char *path) {
    AUTO_CLOSE int fd = open_real(path, O_PATH);
    if (fd < 0 ? errno != ENOENT : fstat(fd, &trace->status) < 0)
        return false;
    trace->path = xstrdup(path);
    trace->problem = fd < 0 ? ENOENT : 0;
    return true;
}

static void trace_stepwise(Trace *trace, const char *path) {
    SCOPED(Buf) done = {0};
    AUTO_FREE char *pending = xstrdup(path);
    for (const char *at = pending; *(at += strspn(at, "/"));) {
        Str part = {at, strcspn(at, "/")};
        AUTO_FREE char *target = NULL;
        at += part.len;
        if (str_equal(part, str(".."))) {
            drop_last_part(&done);
        } else if (!str_equal(part, str("."))) {
            buf_putc(&done, '/');
            buf_put(&done, part);
            target = trace->problem ? NULL : trace_step(trace, &done);
        }
        trace->known = trace->problem ? MIN(trace->known, done.len) : done.len;
        if (target) {
            char *rest = xprintf("%s%s", target, at);
            free(pending);
            at = pending = rest;
        }
    }
    trace->path = done.len ? buf_take(&done) : xstrdup("/");
    if (!trace->problem && lstat(trace->path, &trace->status) < 0)
        trace->problem = errno;
}

bool trace_path(Trace *trace, const char *path) {
    *trace = (Trace){0};
    const bool normal = is_normal(path);
    if (normal && witness_missing(path)) {
        *trace = (Trace){.path = xstrdup(path), .problem = ENOENT};
        return false;
    }
    if (!normal || !trace_at_once(trace, path))
        trace_stepwise(trace, path);
    witness_path(trace->path, trace->problem ? NULL : &trace->status);
    return !trace->problem;
}

void trace_clear(Trace *trace) {
    free(steal(&trace->path));
    strings_clear(&trace->links);
    strings_clear(&trace->targets);
}
