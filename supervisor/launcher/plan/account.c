#include "supervisor/launcher/plan/account.h"

#include "protocol/confine/confine.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

char *account_join(const LaunchSpec *launch, Error *error) {
    if (launch->uid >= UINT32_MAX || launch->gid >= UINT32_MAX ||
        (geteuid() != 0 && launch->uid != geteuid())) {
        error_set(error, "cannot run a program as user %ju", (uintmax_t)launch->uid);
        return NULL;
    }
    const struct passwd *account = getpwuid(launch->uid);
    AUTO_FREE char *name =
        account ? xstrdup(account->pw_name) : xprintf("%ju", (uintmax_t)launch->uid);
    if (launch->uid != geteuid() && !launch->has_groups &&
        (account ? initgroups(name, launch->gid) : setgroups(0, NULL)) < 0) {
        error_errno(error, "cannot take on the groups of %s", name);
        return NULL;
    }
    return steal(&name);
}

void reach_as_account(const LaunchSpec *launch) {
    if (geteuid() != 0)
        return;
    setfsgid(launch->gid);
    setfsuid(launch->uid);
    /* These calls report no failure, and root's reach must not be kept by mistake. */
    if ((uid_t)setfsuid((uid_t)-1) != launch->uid)
        abort();
}

void reach_as_launcher(void) {
    setfsuid(geteuid());
    setfsgid(getegid());
}

void reach_as_caller(const LaunchSpec *launch) {
    if (launch->for_root)
        reach_as_launcher();
    else
        reach_as_account(launch);
}

bool account_may_enter(const LaunchSpec *launch, const char *folder) {
    if (launch->uid == geteuid())
        return true;
    AUTO_CLOSE int fd = open(folder, O_PATH | O_CLOEXEC);
    reach_as_account(launch);
    bool may = fstatat(fd, ".", &(struct stat){0}, 0) == 0;
    reach_as_caller(launch);
    return may;
}

bool account_become(const LaunchSpec *launch, Error *error) {
    if (geteuid() == 0) {
        /* The bounding set can be emptied only before the change of user, which needs the rest. */
        drop_bounding_set(0);
        if (setresgid(launch->gid, launch->gid, launch->gid) < 0 ||
            setresuid(launch->uid, launch->uid, launch->uid) < 0)
            return error_errno(error, "cannot become user %ju", (uintmax_t)launch->uid);
    }
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_errno(error, "cannot restrict the process");
    return drop_capabilities(error);
}

/* With the account as its real user, reach_as_account() needs no capability. */
bool account_become_caller(const LaunchSpec *launch, Error *error) {
    if (!launch->for_root || launch->uid == geteuid())
        return account_become(launch, error);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];
    const bool known = syscall(SYS_capget, &header, held) == 0;
    const uint32_t files =
        known
            ? held[0].permitted & (CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH))
            : 0;
    const struct __user_cap_data_struct kept[_LINUX_CAPABILITY_U32S_3] = {{files, files}};
    return (setresgid(launch->gid, (gid_t)-1, (gid_t)-1) == 0 &&
            setresuid(launch->uid, 0, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            syscall(SYS_capset, &header, kept) == 0) ||
           error_errno(error, "cannot restrict the process");
}
