#include "supervisor/launcher/enforce/git_programs.h"

#include "protocol/base/digest.h"
#include "supervisor/launcher/plan/plan_codec.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static bool fill(const Plan *plan, const char *path, Error *error) {
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    for (size_t i = 0; i < plan->git_names.count; i++)
        if (symlinkat(plan->git_targets.data[i], folder, plan->git_names.data[i]) < 0)
            return error_errno(error, "cannot make links in %s", path);
    return true;
}

/* It has its name only once it is whole and on disk. Another launcher may be quicker. */
static bool make_shared(const Plan *plan, const char *path, Error *error) {
    const LaunchSpec *launch = plan->launch;
    AUTO_FREE char *draft = xprintf("%s.XXXXXX", path);
    const bool made = (mkdtemp(draft) || error_errno(error, "cannot make %s", path)) &&
                      fill(plan, draft, error) && folder_sync(draft, error) &&
                      (((geteuid() != 0 || lchown(draft, launch->uid, launch->gid) == 0) &&
                        (rename(draft, path) == 0 || errno == ENOTEMPTY || errno == EEXIST)) ||
                       error_errno(error, "cannot make %s", path));
    folder_remove(draft);
    return made;
}

char *git_programs_share(const Plan *plan, Error *error) {
    SCOPED(Buf) content = {0};
    pack_strings(&content, &plan->git_names);
    pack_strings(&content, &plan->git_targets);
    AUTO_FREE char *homes = path_parent(plan->launch->home);
    AUTO_FREE char *real = realpath(homes, NULL);
    AUTO_FREE char *path = xprintf("%s/git-programs-%ju-%.32s", real ?: homes,
                                   (uintmax_t)plan->launch->uid, digest_of(buf_str(&content)).hex);
    return access(path, F_OK) == 0 || make_shared(plan, path, error) ? steal(&path) : NULL;
}

bool git_programs_write(const Plan *plan, const char *settings, Error *error) {
    AUTO_FREE char *path = path_join(settings, GIT_FOLDER "/" GIT_PROGRAMS);
    return !plan->git_names.count || (folder_make(path, error) && fill(plan, path, error));
}
