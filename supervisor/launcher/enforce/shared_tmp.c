#include "supervisor/launcher/enforce/shared_tmp.h"

#include "protocol/base/file.h"
#include "supervisor/launcher/enforce/helper.h"
#include "supervisor/launcher/enforce/namespaces.h"
#include "supervisor/launcher/enforce/outer.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/statfs.h>

int shared_tmp_copy(const SharedTmp *tmp, Error *error) {
    return helper_open_inside(tmp->mounts, mount_copy_writable, tmp->folder, error);
}

uint64_t shared_tmp_inodes(const SharedTmp *tmp) {
    struct statfs status;
    return fstatfs(tmp->folder, &status) == 0 ? status.f_files - status.f_ffree : 0;
}

bool shared_tmp_make_scratch(SharedTmp *tmp, const LaunchSpec *launch, Error *error) {
    if (tmp->scratch)
        return true;
    AUTO_FREE char *scratch = path_join(outer_scratch_parent(), "postern-sandbox-XXXXXX");
    if (!mkdtemp(scratch))
        return error_errno(error, "cannot make a folder in %s", outer_scratch_parent());
    tmp->scratch = steal(&scratch);
    tmp->account = (LaunchSpec){.uid = launch->uid, .gid = launch->gid};
    return true;
}

bool shared_tmp_has_files(const SharedTmp *tmp) {
    if (!tmp->scratch)
        return shared_tmp_inodes(tmp) > tmp->own_inodes;
    AUTO_FREE char *path = path_join(tmp->scratch, "tmp");
    reach_as_account(&tmp->account);
    DIR *folder = opendir(path);
    reach_as_launcher();
    size_t entries = 0;
    while (folder && entries <= 2 && readdir(folder))
        entries++;
    if (folder)
        closedir(folder);
    return entries > 2;
}

void shared_tmp_remove_scratch(const SharedTmp *tmp) {
    if (!tmp->scratch)
        return;
    reach_as_account(&tmp->account);
    folder_remove(tmp->scratch);
    reach_as_launcher();
}
