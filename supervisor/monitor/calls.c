/* What all kinds of call share: their arguments, and the steps around a change. */
#include "supervisor/monitor/request.h"

#include "supervisor/launcher/enforce/outer.h"
#include "supervisor/monitor/caller.h"
#include "supervisor/monitor/steps.h"

#include <errno.h>
#include <fcntl.h>

static uint64_t argument(const Request *request, unsigned position) {
    return request->notice.data.args[position - 1];
}

uint64_t call_rest(const Request *request, unsigned index) {
    return argument(request, request->call->rest + index);
}

Lookup call_lookup(const Request *request, unsigned folder, const char *text, Last last) {
    return (Lookup){request->thread, folder ? (int)argument(request, folder) : AT_FDCWD, text,
                    last};
}

/* Reads the path into `text`, which the lookup points to. */
static int read_lookup(const Request *request, bool from, Last last, char *text, Lookup *lookup) {
    const HandedCall *call = request->call;
    *lookup = call_lookup(request, from ? call->from_folder : call->folder, text, last);
    return caller_read_text(request->thread, argument(request, from ? call->from_path : call->path),
                            text, PATH_MAX);
}

int call_find_name(const Request *request, bool from, Found *found) {
    char text[PATH_MAX];
    Lookup lookup;
    return read_lookup(request, from, LAST_NAME, text, &lookup) ?: resolve_path(&lookup, found);
}

int call_find_file(const Request *request, bool from, int flags, Found *found) {
    const Last last = flags & AT_SYMLINK_NOFOLLOW ? LAST_ITSELF : LAST_FOLLOW;
    char text[PATH_MAX];
    Lookup lookup;
    int problem = read_lookup(request, from, last, text, &lookup);
    if (!problem)
        problem = !text[0] && flags & AT_EMPTY_PATH ? resolve_descriptor(&lookup, found)
                                                    : resolve_path(&lookup, found);
    if (problem || !found->entry.exists)
        return problem ?: -ENOENT;
    return found->slash && !S_ISDIR(found->entry.status.st_mode) ? -ENOTDIR : 0;
}

Answer outcome(long result) {
    return result < 0 ? -errno : result;
}

Change change_at(const Request *request, ChangeKind kind, const Found *at) {
    return (Change){.kind = kind,
                    .author = request->author,
                    .thread = request->thread,
                    .at = at->entry,
                    .from.parent = -1,
                    .opened = -1};
}

static bool takes_steps(const Found *at) {
    return found_is_watched(at) && at->entry.parent >= 0;
}

Answer change_begin(const Request *request, const Change *change, const Found *at) {
    if (takes_steps(at))
        return request_heed(request, steps_check(change))
                   ?: request_heed(request, steps_before(change));
    /* A file that has lost the name that it was opened by may still have one: in the journal, or a
     * protected one. */
    return found_is_watched(at) && at->entry.status.st_nlink ? -EACCES : 0;
}

Answer change_end(const Change *change, const Found *at, Answer result) {
    if (takes_steps(at))
        steps_after(change, result < 0 ? (int)-result : 0);
    return result;
}

Answer call_answer(Request *request) {
    const HandedCall *call = request->call = handed_call_find(request->notice.data.nr);
    if (!call)
        return -ENOSYS;
    request->thread = (pid_t)request->notice.pid;
    request->flags = call->implied | (call->flags ? (int)argument(request, call->flags) : 0);
    switch (call->kind) {
    case HANDED_OPEN:
    case HANDED_OPEN_HOW:
        return answer_open(request);
    case HANDED_MKDIR:
    case HANDED_MKNOD:
    case HANDED_SYMLINK:
        return answer_make(request);
    case HANDED_LINK:
        return answer_link(request);
    case HANDED_RENAME:
        return answer_rename(request);
    case HANDED_UNLINK:
        return answer_unlink(request);
    case HANDED_BIND:
        return answer_bind(request);
    case HANDED_EXEC:
        return answer_exec(request);
    case HANDED_SOCKET:
        outer_answer_socket(request->listener, &request->notice);
        return ANSWER_NONE;
    default:
        return answer_attribute(request);
    }
}
