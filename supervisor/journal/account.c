#include "supervisor/journal/account.h"

#include "supervisor/journal/reader.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

static bool become(uid_t user, gid_t group) {
    const struct passwd *account = getpwuid(user);
    group = account ? account->pw_gid : group;
    return (account ? initgroups(account->pw_name, group) : setgroups(0, NULL)) == 0 &&
           setresgid(group, group, group) == 0 && setresuid(user, user, user) == 0;
}

int journal_enter(const char *state_dir, const char *workspace, Error *error) {
    gid_t group;
    const uid_t user = journal_user(workspace, &group);
    AUTO_FREE char *path = journal_folder(state_dir, user);
    if (!journal_folder_make(state_dir, user, group, error))
        return -1;
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder >= 0 && (user == geteuid() || become(user, group)))
        return steal_fd(&folder);
    error_errno(error, "cannot open the journal %s", path);
    return -1;
}
