#include "supervisor/monitor/own_env.h"

#include "protocol/base/clock.h"
#include "protocol/secrets/env_file.h"
#include "supervisor/launcher/plan/plan.h"
#include "supervisor/monitor/monitor.h"
#include "supervisor/monitor/resolve.h"

#include <fcntl.h>
#include <poll.h>
#include <strings.h>
#include <sys/inotify.h>
#include <unistd.h>

#define MAX_WRITTEN_AT_ONCE 256
#define MAX_CLOSING_MS 500

/* An env file that the sandbox has open for writing. The first close ends that, since a count could
 * miss one and leave a later edit of the user's unmasked. */
typedef struct Writing {
    int watch, fd;
} Writing;

static VEC(Writing) writings;
static int closes = -1;
static bool held_no_secret; /* the file that is being opened */

static bool is_env_file(const Entry *entry) {
    static Protections *protections;
    if (!entry->path || strncasecmp(entry->name, ".env", strlen(".env")) != 0)
        return false;
    protections = protections ?: launch_protections(&monitor.launch);
    return protections_find(protections, entry->path, true).kind == PROTECTED_ENV_FILE;
}

/* If it stays open, the close was a person's, who has edited it meanwhile. The kernel tells of a
 * close a moment before that is complete. */
static bool stays_open(int fd) {
    for (int waited = 0; waited < MAX_CLOSING_MS; waited++) {
        if (fd_writers(fd) != WRITERS_SOME)
            return false;
        poll(NULL, 0, 1);
    }
    return true;
}

static void finish(size_t at) {
    if (!stays_open(writings.data[at].fd))
        env_file_note_known(writings.data[at].fd);
    inotify_rm_watch(closes, writings.data[at].watch);
    close(writings.data[at].fd);
    vec_remove(&writings, at);
}

static void take_closes(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED) {
    struct inotify_event event; /* a file's own has no name */
    while (closes >= 0 && read(closes, &event, sizeof(event)) == sizeof(event))
        for (size_t i = writings.count; i-- > 0;)
            if (writings.data[i].watch == event.wd || event.mask & IN_Q_OVERFLOW)
                finish(i);
}

static void begin_writing(int opened) {
    if (closes < 0 && (closes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) >= 0)
        event_add(must(event_new(loop(), closes, EV_READ | EV_PERSIST, take_closes, NULL)), NULL);
    AUTO_CLOSE int fd = open(own_path(opened).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    const int watch =
        fd < 0 || writings.count >= MAX_WRITTEN_AT_ONCE
            ? -1
            : inotify_add_watch(closes, own_path(fd).text, IN_CLOSE_WRITE | IN_MASK_CREATE);
    if (watch < 0)
        return;
    env_file_show_writing(fd);
    vec_push(&writings, (Writing){watch, steal_fd(&fd)});
}

/* The sandbox could read it under the name that it had. */
static void note_arrival(const Entry *from, const Entry *to) {
    if (!from->path || !S_ISREG(from->status.st_mode) || !is_env_file(to) || is_env_file(from))
        return;
    AUTO_CLOSE int fd = open_plainly(from->parent, from->name, O_RDONLY | O_NONBLOCK, 0);
    env_file_note_known(fd);
}

void own_env_before(const Change *change) {
    const Entry *at = &change->at;
    if (writings.count) /* an earlier writer's close must not be taken for the next one's */
        take_closes(-1, 0, NULL);
    held_no_secret = (change->kind == CHANGE_CREATE || change->kind == CHANGE_WRITE) &&
                     is_env_file(at) && !env_file_holds_secret(at->parent, at->name);
    if (change->kind == CHANGE_RENAME || change->kind == CHANGE_EXCHANGE)
        note_arrival(&change->from, at);
    if (change->kind == CHANGE_EXCHANGE)
        note_arrival(at, &change->from);
}

void own_env_after(const Change *change) {
    if (held_no_secret && change->opened >= 0)
        begin_writing(change->opened);
}

void own_env_close(void) {
    while (writings.count)
        finish(0);
}
