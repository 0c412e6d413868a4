#include "protocol/confine/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FS_EXECUTE = 1 << 0,
    FS_WRITE_FILE = 1 << 1,
    FS_READ_FILE = 1 << 2,
    FS_READ_DIR = 1 << 3,
    FS_MAKE_CHAR = 1 << 6,
    FS_MAKE_BLOCK = 1 << 11,
    FS_ABI_1 = (1 << 13) - 1,
    FS_REFER = 1 << 13,
    FS_TRUNCATE = 1 << 14,
    FS_IOCTL_DEV = 1 << 15,
    FS_RESOLVE_UNIX = 1 << 16,
    FS_ON_FILES =
        FS_EXECUTE | FS_WRITE_FILE | FS_READ_FILE | FS_TRUNCATE | FS_IOCTL_DEV | FS_RESOLVE_UNIX,
    NET_CONNECT_TCP = 0x2,
    NET_TCP = 0x3,
    NET_UDP = 0xc,
    SCOPE_SOCKETS_AND_SIGNALS = 0x3,
    CREATE_VERSION = 1,
    RULE_PATH_BENEATH = 1,
    RULE_NET_PORT = 2,
};

int landlock_abi(void) {
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, CREATE_VERSION);
    return abi < 0 ? 0 : (int)abi;
}

bool landlock_begin(Landlock *ruleset, bool network, Error *error) {
    int abi = landlock_abi();
    struct {
        uint64_t files, network, scopes;
    } handled = {
        .files = FS_ABI_1 | (abi >= 2 ? FS_REFER : 0) | (abi >= 3 ? FS_TRUNCATE : 0) |
                 (abi >= 5 ? FS_IOCTL_DEV : 0) | (abi >= 9 ? FS_RESOLVE_UNIX : 0),
        .network = network ? 0 : (abi >= 4 ? NET_TCP : 0) | (abi >= 10 ? NET_UDP : 0),
        .scopes = abi >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0,
    };
    ruleset->handled = handled.files;
    ruleset->fd = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    return ruleset->fd >= 0 || error_errno(error, "cannot create a Landlock ruleset");
}

bool landlock_allow_fd(Landlock *ruleset, int fd, Access access, Error *error) {
    static const uint64_t rights[] = {
        [ACCESS_LIST] = FS_READ_DIR,
        [ACCESS_READ] = FS_READ_DIR | FS_READ_FILE,
        [ACCESS_EXECUTE] = FS_READ_DIR | FS_READ_FILE | FS_EXECUTE,
        [ACCESS_CONNECT] = FS_READ_DIR | FS_READ_FILE | FS_EXECUTE | FS_RESOLVE_UNIX | FS_IOCTL_DEV,
        [ACCESS_CHANGE] =
            ~(uint64_t)(FS_MAKE_CHAR | FS_MAKE_BLOCK | FS_RESOLVE_UNIX | FS_IOCTL_DEV),
        [ACCESS_WRITE] = ~(uint64_t)(FS_MAKE_CHAR | FS_MAKE_BLOCK),
    };
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_errno(error, "cannot inspect a path for Landlock");
    struct __attribute__((packed)) {
        uint64_t allowed;
        int32_t fd;
    } rule = {rights[access] & ruleset->handled, fd};
    if (!S_ISDIR(status.st_mode))
        rule.allowed &= FS_ON_FILES;
    return rule.allowed == 0 ||
           syscall(SYS_landlock_add_rule, ruleset->fd, RULE_PATH_BENEATH, &rule, 0) == 0 ||
           error_errno(error, "cannot add a Landlock rule");
}

bool landlock_allow(Landlock *ruleset, const char *path, Access access, Error *error) {
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || error_errno(error, "cannot open %s", path);
    return landlock_allow_fd(ruleset, fd, access, error) || error_prefix(error, "%s", path);
}

static bool allow_tcp(Landlock *ruleset, uint64_t rights, uint16_t port, Error *error) {
    const uint64_t rule[] = {rights, port};
    return syscall(SYS_landlock_add_rule, ruleset->fd, RULE_NET_PORT, rule, 0) == 0 ||
           error_errno(error, "cannot add a Landlock rule");
}

bool landlock_allow_port(Landlock *ruleset, uint16_t port, Error *error) {
    return allow_tcp(ruleset, NET_CONNECT_TCP, port, error);
}

bool landlock_allow_serving(Landlock *ruleset, uint16_t port, Error *error) {
    return allow_tcp(ruleset, NET_TCP, port, error);
}

bool landlock_enforce(Landlock *ruleset, Error *error) {
    AUTO_CLOSE int fd = steal_fd(&ruleset->fd);
    return syscall(SYS_landlock_restrict_self, fd, 0) == 0 ||
           error_errno(error, "cannot enforce the Landlock ruleset");
}
