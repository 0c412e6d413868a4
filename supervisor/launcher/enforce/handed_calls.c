#include "supervisor/launcher/enforce/handed_calls.h"

#include "protocol/base/text.h"
#include "protocol/confine/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Calls that older headers lack. Every architecture numbers them in the same order. */
#define RECENT(number) (SYS_openat2 - 437 + (number))
enum {
    CALL_FCHMODAT2 = RECENT(452),
    CALL_SETXATTRAT = RECENT(463),
    CALL_REMOVEXATTRAT = RECENT(466),
    CALL_FILE_SETATTR = RECENT(469),
    CALL_LAST_KNOWN = RECENT(471),
};

/* clang-format off */
const HandedCall handed_calls[] = {
    /*                                          folder path flags rest from      implied */
    {SYS_openat,         HANDED_OPEN,           1,     2,   3,    4},
    {SYS_openat2,        HANDED_OPEN_HOW,       1,     2,   0,    3},
    {SYS_mkdirat,        HANDED_MKDIR,          1,     2,   0,    3},
    {SYS_mknodat,        HANDED_MKNOD,          1,     2,   0,    3},
    {SYS_symlinkat,      HANDED_SYMLINK,        2,     3,   0,    1},
    {SYS_linkat,         HANDED_LINK,           3,     4,   5,    0,   1, 2},
    {SYS_renameat2,      HANDED_RENAME,         3,     4,   5,    0,   1, 2},
    {SYS_unlinkat,       HANDED_UNLINK,         1,     2,   3},
    {SYS_bind,           HANDED_BIND,           1,     0,   0,    2},
    {SYS_execve,         HANDED_EXEC,           0,     1,   0,    2},
    {SYS_execveat,       HANDED_EXEC,           1,     2,   5,    3},
    {SYS_socket,         HANDED_SOCKET},
    {SYS_truncate,       HANDED_TRUNCATE,       0,     1,   0,    2},
    {SYS_fchmod,         HANDED_CHMOD,          1,     0,   0,    2},
    {SYS_fchmodat,       HANDED_CHMOD,          1,     2,   0,    3},
    {CALL_FCHMODAT2,     HANDED_CHMOD,          1,     2,   4,    3},
    {SYS_fchown,         HANDED_CHOWN,          1,     0,   0,    2},
    {SYS_fchownat,       HANDED_CHOWN,          1,     2,   5,    3},
    {SYS_utimensat,      HANDED_UTIMENS,        1,     2,   4,    3},
    {SYS_setxattr,       HANDED_SET_XATTR,      0,     1,   0,    2},
    {SYS_lsetxattr,      HANDED_SET_XATTR,      0,     1,   0,    2,   0, 0,     AT_SYMLINK_NOFOLLOW},
    {SYS_fsetxattr,      HANDED_SET_XATTR,      1,     0,   0,    2},
    {CALL_SETXATTRAT,    HANDED_SET_XATTR_ARGS, 1,     2,   3,    4},
    {SYS_removexattr,    HANDED_REMOVE_XATTR,   0,     1,   0,    2},
    {SYS_lremovexattr,   HANDED_REMOVE_XATTR,   0,     1,   0,    2,   0, 0,     AT_SYMLINK_NOFOLLOW},
    {SYS_fremovexattr,   HANDED_REMOVE_XATTR,   1,     0,   0,    2},
    {CALL_REMOVEXATTRAT, HANDED_REMOVE_XATTR,   1,     2,   3,    4},
    {SYS_ioctl,          HANDED_IOCTL,          1,     0,   0,    2},
#ifdef SYS_renameat
    {SYS_renameat,       HANDED_RENAME,         3,     4,   0,    0,   1, 2},
#endif
#ifdef SYS_open /* and the other calls that newer architectures have only with "at" */
    {SYS_open,           HANDED_OPEN,           0,     1,   2,    3},
    {SYS_creat,          HANDED_OPEN,           0,     1,   0,    2,   0, 0,     O_CREAT | O_WRONLY | O_TRUNC},
    {SYS_mkdir,          HANDED_MKDIR,          0,     1,   0,    2},
    {SYS_mknod,          HANDED_MKNOD,          0,     1,   0,    2},
    {SYS_symlink,        HANDED_SYMLINK,        0,     2,   0,    1},
    {SYS_link,           HANDED_LINK,           0,     2,   0,    0,   0, 1},
    {SYS_rename,         HANDED_RENAME,         0,     2,   0,    0,   0, 1},
    {SYS_unlink,         HANDED_UNLINK,         0,     1},
    {SYS_rmdir,          HANDED_UNLINK,         0,     1,   0,    0,   0, 0,     AT_REMOVEDIR},
    {SYS_chmod,          HANDED_CHMOD,          0,     1,   0,    2},
    {SYS_chown,          HANDED_CHOWN,          0,     1,   0,    2},
    {SYS_lchown,         HANDED_CHOWN,          0,     1,   0,    2,   0, 0,     AT_SYMLINK_NOFOLLOW},
    {SYS_utime,          HANDED_UTIME,          0,     1,   0,    2},
    {SYS_utimes,         HANDED_UTIMES,         0,     1,   0,    2},
    {SYS_futimesat,      HANDED_UTIMES,         1,     2,   0,    3},
#endif
};

/* Other requests that change a file through a descriptor that is open only to read, by type and
 * number: its generation, verity and encryption, and the making and removing of Btrfs subvolumes. */
static const uint16_t unsupported_ioctls[] = {
    0x7602, 0x6604, 0x6685, 0x6613, 0x9401, 0x940e, 0x940f, 0x9417, 0x9418, 0x941a, 0x943f};
/* clang-format on */

const size_t handed_call_count = COUNT(handed_calls);

#define LOW_HALF (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0)
#define ARGUMENT(position) (offsetof(struct seccomp_data, args) + 8 * ((size_t)(position)-1))
#define REFUSE(number) (SECCOMP_RET_ERRNO | (number))

/* In an argument that execve() does not have. No program can read a filter. */
static uint64_t unseen_key;

typedef VEC(struct sock_filter) Filter;

const HandedCall *handed_call_find(int number) {
    for (size_t i = 0; i < COUNT(handed_calls); i++)
        if (handed_calls[i].number == number)
            return &handed_calls[i];
    return NULL;
}

static void put(Filter *filter, uint16_t code, uint32_t value, uint8_t if_true, uint8_t if_false) {
    vec_push(filter, (struct sock_filter){code, if_true, if_false, value});
}

static void put_load(Filter *filter, size_t offset) {
    put(filter, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

static void put_return(Filter *filter, uint32_t action) {
    put(filter, BPF_RET | BPF_K, action, 0, 0);
}

static void put_return_if(Filter *filter, uint16_t test, uint32_t value, uint32_t action) {
    put(filter, BPF_JMP | BPF_K | test, value, 0, 1);
    put_return(filter, action);
}

/* Begins the steps for one call, with the low half of an argument loaded. */
static size_t case_begin(Filter *filter, int number, unsigned argument) {
    put(filter, BPF_JMP | BPF_K | BPF_JEQ, (uint32_t)number, 0, 0);
    put_load(filter, ARGUMENT(argument) + LOW_HALF);
    return filter->count - 2;
}

static void case_end(Filter *filter, size_t start, uint32_t otherwise) {
    put_return(filter, otherwise);
    filter->data[start].jf = (uint8_t)(filter->count - start - 1);
}

static void put_call(Filter *filter, const HandedCall *call, Handover handover) {
    const uint32_t hand = SECCOMP_RET_USER_NOTIF;
    size_t start;
    if (call->kind == HANDED_OPEN && call->flags) {
        start = case_begin(filter, call->number, call->flags);
        put_return_if(filter, BPF_JSET, O_PATH, SECCOMP_RET_ALLOW);
        put_return_if(filter, BPF_JSET, O_ACCMODE | O_CREAT | O_TRUNC, hand);
        case_end(filter, start, SECCOMP_RET_ALLOW);
    } else if (call->kind == HANDED_IOCTL) {
        start = case_begin(filter, call->number, call->rest);
        put_return_if(filter, BPF_JEQ, FS_IOC_SETFLAGS, hand);
        put_return_if(filter, BPF_JEQ, FS_IOC_FSSETXATTR, hand);
        put(filter, BPF_ALU | BPF_AND | BPF_K, UINT16_MAX, 0, 0);
        for (size_t i = 0; i < COUNT(unsupported_ioctls); i++)
            put_return_if(filter, BPF_JEQ, unsupported_ioctls[i], REFUSE(ENOTTY));
        case_end(filter, start, SECCOMP_RET_ALLOW);
    } else if (call->number == SYS_execve) {
        start = case_begin(filter, call->number, 6);
        put(filter, BPF_JMP | BPF_K | BPF_JEQ, (uint32_t)unseen_key, 0, 3);
        put_load(filter, ARGUMENT(6) + 4 - LOW_HALF);
        put_return_if(filter, BPF_JEQ, (uint32_t)(unseen_key >> 32), SECCOMP_RET_ALLOW);
        case_end(filter, start, hand);
    } else if (call->kind != HANDED_SOCKET) {
        put_return_if(filter, BPF_JEQ, (uint32_t)call->number, hand);
    } else if (handover.sockets) {
        start = case_begin(filter, call->number, 1);
        put_return_if(filter, BPF_JEQ, AF_INET, hand);
        put_return_if(filter, BPF_JEQ, AF_INET6, hand);
        case_end(filter, start, SECCOMP_RET_ALLOW);
    }
}

static void put_refusals(Filter *filter, Handover handover) {
    /* A call that is newer than this table may change files too. Programs fall back on older ones.
     */
    put_return_if(filter, BPF_JGT, CALL_LAST_KNOWN, REFUSE(ENOSYS));
    put_return_if(filter, BPF_JEQ, CALL_FILE_SETATTR, REFUSE(ENOSYS));
    /* A program's own rules would not bind the monitor, so it must not believe that they hold. */
    put_return_if(filter, BPF_JEQ, SYS_landlock_create_ruleset, REFUSE(EOPNOTSUPP));
    /* Or a program could answer its own calls, in the moment after its monitor has died. */
    size_t start = case_begin(filter, SYS_seccomp, 2);
    put_return_if(filter, BPF_JSET, SECCOMP_FILTER_FLAG_NEW_LISTENER, REFUSE(EBUSY));
    case_end(filter, start, SECCOMP_RET_ALLOW);
    if (handover.stay_dumpable) {
        start = case_begin(filter, SYS_prctl, 1);
        put_return_if(filter, BPF_JEQ, PR_SET_DUMPABLE, REFUSE(0));
        case_end(filter, start, SECCOMP_RET_ALLOW);
    }
}

int handed_calls_install(Handover handover, Error *error) {
    Filter filter = {0};
    if (getrandom(&unseen_key, sizeof(unseen_key), 0) != sizeof(unseen_key)) {
        error_errno(error, "cannot make the monitor's filter");
        return -1;
    }
    put_load(&filter, offsetof(struct seccomp_data, nr));
    for (size_t i = 0; i < COUNT(handed_calls); i++)
        put_call(&filter, &handed_calls[i], handover);
    put_refusals(&filter, handover);
    put_return(&filter, SECCOMP_RET_ALLOW);
    const int listener = listener_install(filter.data, filter.count);
    if (listener < 0)
        error_errno(error, "cannot install the monitor's filter");
    vec_clear(&filter);
    return listener;
}

void exec_unseen(const char *program, const char *const *argv, char *const *env) {
    syscall(SYS_execve, program, argv, env, 0L, 0L, unseen_key);
}
