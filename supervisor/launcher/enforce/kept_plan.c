#include "supervisor/launcher/enforce/kept_plan.h"

#include "protocol/base/digest.h"
#include "protocol/base/file.h"
#include "protocol/confine/listener.h"
#include "protocol/ipc/homes.h"
#include "supervisor/launcher/plan/plan_codec.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A larger plan is made anew for each run. */
#define MAX_KEPT_BYTES (8 * MIB)

static char *path_for(const LaunchSpec *launch) {
    return xprintf("%s%s", launch->home, launch->read_only ? HOME_INSPECTION_PLAN : HOME_PLAN);
}

/* What the planner is, and what it may reach. */
static void put_planner(Buf *out) {
    AUTO_FREE char *folder = executable_path("");
    struct stat self = {0};
    stat("/proc/self/exe", &self);
    buf_printf(out, "%s %ju %ju %jd.%ld %d", folder, (uintmax_t)self.st_dev, (uintmax_t)self.st_ino,
               (intmax_t)self.st_ctim.tv_sec, self.st_ctim.tv_nsec, !monitor_obstacle());
    const int count = getgroups(0, NULL);
    AUTO_FREE gid_t *groups = xalloc(((size_t)count + 1) * sizeof(gid_t));
    for (int i = getgroups(count, groups); i-- > 0;)
        buf_printf(out, " %ju", (uintmax_t)groups[i]);
}

static Digest seal(const LaunchSpec *launch, const Strings *variables, Str content) {
    Message shared = {.type = MESSAGE_launch, .launch = *launch};
    SCOPED(Buf) frame = {0};
    SCOPED(Buf) values = {0};
    SCOPED(Buf) planner = {0};
    shared.launch.sandbox_id = 0;
    shared.launch.route_token = NULL;
    shared.launch.env = NULL;
    must(message_encode(&frame, &shared, IGNORE_ERROR) ? &frame : NULL); /* the whole has fitted */
    LIST_EACH (name, strings_list(variables)) {
        const char *value = list_value(launch->env, name);
        pack_bytes(&values, (Str){value, value ? strlen(value) + 1 : 0});
    }
    put_planner(&planner);
    return DIGEST_OF(buf_str(&frame), buf_str(&values), buf_str(&planner), content);
}

/* Only a file that nobody else can have written. */
static int open_kept(const LaunchSpec *launch, int flags, struct stat *status) {
    AUTO_FREE char *path = path_for(launch);
    AUTO_CLOSE int fd = open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    return fd >= 0 && fstat(fd, status) == 0 && status->st_mode == (S_IFREG | 0600) &&
                   status->st_uid == geteuid() && status->st_nlink == 1
               ? steal_fd(&fd)
               : -1;
}

/* In place, since ext4 starts a write to the disk for a file that is renamed over another. */
void kept_plan_write(const LaunchSpec *launch, const Strings *variables, Str answer) {
    SCOPED(Buf) content = {0};
    struct stat status;
    pack_strings(&content, variables);
    buf_put(&content, answer);
    const size_t size = sizeof(Digest) + content.len;
    AUTO_CLOSE int fd = size > MAX_KEPT_BYTES ? -1 : open_kept(launch, O_WRONLY | O_CREAT, &status);
    if (fd < 0)
        return;
    const Digest digest = seal(launch, variables, buf_str(&content));
    if (!fd_write_all(fd, (Str){digest.hex, sizeof(digest)}, IGNORE_ERROR) ||
        !fd_write_all(fd, buf_str(&content), IGNORE_ERROR) || ftruncate(fd, (off_t)size) < 0)
        kept_plan_forget(launch);
}

bool kept_plan_read(const LaunchSpec *launch, Buf *answer) {
    SCOPED(Strings) variables = {0};
    struct stat status;
    AUTO_CLOSE int fd = open_kept(launch, O_RDONLY, &status);
    const size_t size = fd < 0 ? 0 : (size_t)status.st_size;
    if (size <= sizeof(Digest) || size > MAX_KEPT_BYTES ||
        read(fd, buf_reserve(answer, size), size) != (ssize_t)size)
        return false;
    buf_resize(answer, size);
    const Str content = {answer->data + sizeof(Digest), size - sizeof(Digest)};
    Str rest = content;
    if (!unpack_strings(&rest, &variables) ||
        memcmp(seal(launch, &variables, content).hex, answer->data, sizeof(Digest)) != 0)
        return false;
    buf_consume(answer, size - rest.len);
    return true;
}

void kept_plan_forget(const LaunchSpec *launch) {
    AUTO_FREE char *path = path_for(launch);
    unlink(path);
}
