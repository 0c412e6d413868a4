/* Plays the supervisor to the real postern-auditd, in a scratch state folder. */
#pragma once

#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "protocol/confine/confine.h"
#include "protocol/ipc/control.h"
#include "protocol/ipc/store.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_MS 30000

typedef struct Peer {
    Store *store;
    Role role;
    uint64_t origin;
    const char *user, *workspace;
    bool only_revokes;
} Peer;

static struct {
    char *state, *folder;
    pid_t pid;
    Link *link;
    int control; /* while auditd runs */
    Peer peers[8];
    size_t peer_count;
    Buf answer, out, err;
    bool answered;
    const char *flush_problem;
} rig;

/* Starts postern-auditd with descriptor `from[i]` as number i, where that is not negative. */
static pid_t rig_spawn(List arguments, const int from[4]) {
    AUTO_FREE char *path = executable_path("../bin/postern-auditd");
    SCOPED(Strings) argv = {0};
    posix_spawn_file_actions_t actions;
    pid_t pid;
    strings_add(&argv, path);
    strings_add_all(&argv, arguments);
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 4; i++)
        if (from[i] >= 0)
            posix_spawn_file_actions_adddup2(&actions, from[i], i);
    assert_int_equal(posix_spawn(&pid, path, &actions, NULL, argv.data, (char *[]){NULL}), 0);
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

static int rig_reap(pid_t pid) {
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Returns the sender's end. */
static int rig_link(const Peer *peer) {
    int ends[2];
    assert_true(link_pair(ends, IGNORE_ERROR));
    assert_true(link_send(rig.link, store_link, peer->role, peer->origin, peer->user,
                          peer->workspace, ends[0], peer->only_revokes));
    return ends[1];
}

static void rig_recover(void) {
    assert_true(link_send_message(rig.link, &(Message){.type = MESSAGE_store_recover}));
}

/* Links every living peer again. False if auditd exits before it is ready. */
static bool rig_start(void) {
    AUTO_FREE char *uid = xprintf("%u", geteuid()), *gid = xprintf("%u", getegid());
    int ends[2];
    assert_true(link_pair(ends, IGNORE_ERROR));
    rig.pid = rig_spawn(LIST("--child", uid, gid, rig.folder), (int[]){-1, -1, -1, ends[1]});
    close_fd(&ends[1]);
    rig.control = control_listen(rig.state, IGNORE_ERROR);
    rig.link = link_new(ends[0], ROLE_SUPERVISOR, ROLE_AUDITD, NULL);
    const Message *first = link_wait(rig.link, PATIENCE_MS, IGNORE_ERROR);
    if (!first || first->type != MESSAGE_ready)
        return false;
    for (Peer *peer = rig.peers; peer < rig.peers + rig.peer_count; peer++)
        if (peer->store)
            store_attach(peer->store, rig_link(peer));
    rig_recover();
    return true;
}

/* Returns auditd's exit status. With signal 0 it only loses its supervisor. */
static int rig_stop(int signal_number) {
    pid_t pid = rig.pid;
    assert_true(pid > 0);
    rig.pid = 0;
    kill(pid, signal_number);
    link_free(steal(&rig.link));
    close_fd(&rig.control);
    return rig_reap(pid);
}

static UNUSED Peer *rig_peer(Role role, const char *user, const char *workspace) {
    Peer *peer = &rig.peers[rig.peer_count++];
    *peer = (Peer){store_new(role), role, rig.peer_count, user, workspace};
    store_attach(peer->store, rig_link(peer));
    return peer;
}

static void rig_on_synced(void *context UNUSED, const char *problem) {
    buf_puts(&rig.answer, problem);
    rig.answered = true;
}

static void rig_on_late(void *context UNUSED) {
    rig_on_synced(NULL, "no answer");
}

static const char *rig_await(void) {
    Timer *deadline = timer_new(rig_on_late, NULL);
    timer_start(deadline, PATIENCE_MS);
    buf_resize(&rig.answer, 0);
    for (rig.answered = false; !rig.answered;)
        event_base_loop(loop(), EVLOOP_ONCE);
    timer_free(deadline);
    return buf_text(&rig.answer);
}

/* The problem, or "". */
static UNUSED const char *rig_sync(const Peer *peer) {
    store_sync(peer->store, rig_on_synced, NULL);
    return rig_await();
}

static UNUSED void rig_record(const Peer *peer, const char *event, const char *call_id,
                              const char *fields) {
    assert_true(store_record(peer->store, (Message_record){.event = event,
                                                           .run = "task",
                                                           .call_id = call_id,
                                                           .fields = str(fields)}));
}

/* Says to each request for a flush that it is done, until the command has closed `alive`. */
static void rig_serve_control(int alive) {
    struct pollfd watched[] = {{alive, POLLIN, 0}, {rig.control, POLLIN, 0}};
    while (poll(watched, COUNT(watched), PATIENCE_MS) > 0 && !watched[0].revents) {
        AUTO(Link) *link = link_new(accept4(rig.control, NULL, NULL, SOCK_CLOEXEC), ROLE_SUPERVISOR,
                                    ROLE_CLI, NULL);
        for (const Message *request; (request = link_wait(link, PATIENCE_MS, IGNORE_ERROR));)
            if (request->type == MESSAGE_flush_all)
                link_send(link, done, .ok = !rig.flush_problem, .text = rig.flush_problem);
    }
}

/* Runs a command, and returns its exit status. Its output is in rig.out and rig.err. */
static UNUSED int rig_command(List words) {
    SCOPED(Strings) arguments = {0};
    AUTO_CLOSE int out = memfd_create("out", MFD_CLOEXEC), err = memfd_create("err", MFD_CLOEXEC);
    strings_add_all(&arguments, LIST("--state-dir", rig.state));
    strings_add_all(&arguments, words);
    int ends[2];
    assert_true(link_pair(ends, IGNORE_ERROR));
    pid_t pid = rig_spawn(strings_list(&arguments), (int[]){ends[1], out, err, -1});
    close_fd(&ends[1]);
    rig_serve_control(ends[0]);
    close_fd(&ends[0]);
    int status = rig_reap(pid);
    buf_clear(&rig.out);
    buf_clear(&rig.err);
    assert_true(lseek(out, 0, SEEK_SET) == 0 && fd_read_all(out, SIZE_MAX, &rig.out, IGNORE_ERROR));
    assert_true(lseek(err, 0, SEEK_SET) == 0 && fd_read_all(err, SIZE_MAX, &rig.err, IGNORE_ERROR));
    return status;
}

static UNUSED size_t rig_count(const char *wanted) {
    size_t count = 0;
    for (const char *at = buf_text(&rig.out); (at = strstr(at, wanted)); at++)
        count++;
    return count;
}

static int rig_set_up(void **state UNUSED) {
    memset(&rig, 0, sizeof(rig));
    rig.state = xprintf("%s/postern-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    assert_non_null(mkdtemp(rig.state));
    rig.folder = xprintf("%s/" STATE_STORE, rig.state);
    return folder_make(rig.folder, IGNORE_ERROR) && rig_start() ? 0 : -1;
}

static int rig_remove(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                      struct FTW *where UNUSED) {
    return remove(path);
}

static int rig_tear_down(void **state UNUSED) {
    for (size_t i = 0; i < rig.peer_count; i++)
        store_free(rig.peers[i].store);
    int status = rig.pid ? rig_stop(SIGCONT) : 0;
    nftw(rig.state, rig_remove, 8, FTW_DEPTH | FTW_PHYS);
    free(rig.state);
    free(rig.folder);
    buf_clear(&rig.answer);
    buf_clear(&rig.out);
    buf_clear(&rig.err);
    return status;
}

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

static void rig_on_read(void *context UNUSED, const StoreEntry *entries, size_t count,
                        const char *problem) {
    for (size_t i = 0; i < count; i++)
        buf_printf(&rig.answer, "%s:%s=%.*s ", entries[i].workspace, entries[i].key,
                   STR_FORMAT(entries[i].value));
    rig_on_synced(NULL, problem);
}

/* Each entry as "WORKSPACE:KEY=VALUE ", or the problem. */
static UNUSED const char *rig_read(const Peer *peer, Space space, const char *key, bool prefix) {
    store_read(peer->store, space, key, prefix, rig_on_read, NULL);
    return rig_await();
}

static UNUSED void rig_write(const Peer *peer, Space space, const char *key, const char *value) {
    assert_true(store_write(peer->store, (Message_state_write){.space = space,
                                                               .user = "ann",
                                                               .workspace = "/a",
                                                               .key = key,
                                                               .value = str(value),
                                                               .remove = !value}));
}

static UNUSED void rig_attach(const Peer *peer, const char *call_id, const char *name, Str bytes) {
    assert_true(store_attachment(
        peer->store, (Message_attachment){0, "task", call_id, name, "image/png", bytes}));
}
