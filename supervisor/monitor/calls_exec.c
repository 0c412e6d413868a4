/* Starting a program. Only the caller can do that, so a program that races its own arguments can
 * dodge this look. */
#include "supervisor/monitor/request.h"

#include "supervisor/monitor/caller.h"
#include "supervisor/monitor/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define ONLY_CHECK 0x10000 /* AT_EXECVE_CHECK */

static bool may_execute(const Found *found) {
    return S_ISREG(found->entry.status.st_mode) &&
           (found->file >= 0 ? access(own_path(found->file).text, X_OK)
                             : faccessat(found->entry.parent, found->name, X_OK, 0)) == 0;
}

Answer answer_exec(const Request *request) {
    SCOPED(Found) found = FOUND_NONE;
    SCOPED(Strings) argv = {0};
    char cwd[PATH_MAX];
    if (request->flags & ONLY_CHECK)
        return ANSWER_GO_ON;
    const int problem = call_find_file(request, false, request->flags, &found);
    if (problem || !may_execute(&found))
        return problem ?: S_ISLNK(found.entry.status.st_mode) ? -ELOOP : -EACCES;
    const int unread = caller_read_list(request->thread, call_rest(request, 0), &argv);
    if (unread)
        return unread;
    if (!argv.count) /* as the kernel does */
        strings_add(&argv, "");
    const Exec exec = {request->author, request->thread, found.entry.path, strings_list(&argv),
                       caller_path(request->thread, AT_FDCWD, cwd) < 0 ? "/" : cwd};
    return request_heed(request, steps_check_exec(&exec)) ?: ANSWER_GO_ON;
}
