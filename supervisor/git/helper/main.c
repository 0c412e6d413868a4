/*
 * postern-git-helper runs in a sandbox, under the names of the programs that git reaches a remote
 * with. It hands git's pipes to the outside. Where the remote is not served there, it runs the
 * program that it stands for. Nothing outside trusts it: see supervisor/git/courier/courier.h.
 */
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/ipc/git.h"
#include "protocol/ipc/link.h"
#include "supervisor/git/wire/address.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define UPLOAD_PACK "git-upload-pack"
#define RECEIVE_PACK "git-receive-pack"
#define FAILED 128

#define REAL_SSH                                                                                   \
    "command=$(git config core.sshCommand); eval \"exec ${command:-${GIT_SSH:-ssh}}\" '\"$@\"'"
#define HISTORY                                                                                    \
    "export GIT_NO_REPLACE_OBJECTS=1; exec 2>/dev/null </dev/null; "                               \
    "git rev-list --topo-order --ancestry-path \"$1..$2\" | git cat-file --batch"

static char *own_path(const char *name) {
    return path_join(getenv(GIT_FOLDER_VARIABLE) ?: "/nonexistent", name);
}

/* `out` becomes its stdout. Returns -1 with errno. */
static pid_t start(const char *program, List argv, int out) {
    posix_spawn_file_actions_t actions;
    pid_t pid = -1;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    errno = posix_spawn(&pid, program, &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return errno ? -1 : pid;
}

static int run(const char *program, List argv) {
    const pid_t pid = start(program, argv, STDOUT_FILENO);
    int status;
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0) {
        log_line("cannot run %s: %s", program, strerror(errno));
        return FAILED;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : FAILED;
}

/* The sandbox may have a way of its own there. If that fails, `problem` may be why. */
static int run_real(List argv, const char *problem) {
    const char *name = path_name(argv[0]);
    AUTO_FREE char *folder = own_path(GIT_REAL_PROGRAMS);
    AUTO_FREE char *program = streq(name, GIT_SSH) ? xstrdup("/bin/sh") : path_join(folder, name);
    SCOPED(Strings) words = {0};
    strings_add_all(&words, streq(name, GIT_SSH) ? LIST("sh", "-c", REAL_SSH, "ssh") : LIST(name));
    strings_add_all(&words, argv + 1);
    const int status = run(program, strings_list(&words));
    if (status && problem)
        log_line("%s", problem);
    return status;
}

/* NULL if the remote is not served outside. */
static Link *find_outside(const GitUrl *url, Error *error) {
    AUTO_FREE char *path = own_path(GIT_SOCKET);
    AUTO_FREE char *address = git_url_address(url);
    struct sockaddr_un place = {.sun_family = AF_UNIX};
    snprintf(place.sun_path, sizeof(place.sun_path), "%s", path);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&place, sizeof(place)) < 0) {
        error_set(error,
                  "your keys stay outside the sandbox, and git's remotes are served from there "
                  "only to a sandbox that has namespaces: see `postern doctor`");
        return NULL;
    }
    AUTO(Link) *link = link_new(steal_fd(&fd), ROLE_GIT_HELPER, ROLE_GIT_GATE, NULL);
    link_send(link, git_find, strtoull(getenv(GIT_LAUNCH_VARIABLE) ?: "0", NULL, 10), address);
    const Message *answer = link_wait(link, -1, error);
    if (!answer || answer->type != MESSAGE_git_found)
        error_set(error, "the process that serves git's remotes has ended: see Postern's log");
    else if (answer->git_found.problem[0])
        error_set(error, "%s", answer->git_found.problem);
    else
        return steal(&link);
    return NULL;
}

static void offer_history(Link *link, const Message_git_history_wanted *wanted) {
    static const char script[] = HISTORY;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        log_fatal("cannot make a pipe: %s", strerror(errno));
    start("/bin/sh", LIST("sh", "-c", script, "sh", wanted->old_id, wanted->new_id), ends[1]);
    close(ends[1]);
    link_send(link, git_history, .commits = ends[0]);
}

static void print_lines(const char *text) {
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\r\n"));) {
        SCOPED(Buf) visible = {0};
        buf_put_visible(&visible, str(line));
        if (visible.len)
            fprintf(stderr, "%s\n", visible.data);
    }
}

/* Git sees the end of its input only when this exits, so our words come before its own. */
static int hand_over(Link *link, const char *service, bool version_2) {
    link_send(link, git_request, .push = streq(service, RECEIVE_PACK), .version_2 = version_2,
              .in = dup(STDIN_FILENO), .out = dup(STDOUT_FILENO));
    const Message *message;
    while ((message = link_wait(link, -1, IGNORE_ERROR)) &&
           message->type == MESSAGE_git_history_wanted)
        offer_history(link, &message->git_history_wanted);
    if (!message || message->type != MESSAGE_git_end)
        log_fatal("the process that serves git's remotes has ended: see Postern's log");
    print_lines(message->git_end.said);
    if (message->git_end.problem[0])
        log_line("%s", message->git_end.problem);
    return message->git_end.failed ? FAILED : 0;
}

static int serve_stream(List argv, const GitUrl *url, const char *service) {
    Error error;
    AUTO(Link) *link = find_outside(url, &error);
    return link ? hand_over(link, service, strstr(getenv("GIT_PROTOCOL") ?: "", "version=2"))
                : run_real(argv, error.text);
}

/* Undoes git's quoting of a path for the remote's shell. */
static char *unquote(const char *text) {
    Buf path = {0};
    bool quoted = false;
    for (const char *at = text; *at; at++) {
        if (*at == '\'')
            quoted = !quoted;
        else
            buf_putc(&path, *(at += !quoted && *at == '\\' && at[1]));
    }
    return buf_take(&path);
}

/* ssh [OPTION...] HOST "SERVICE 'PATH'" */
static int as_ssh(List argv) {
    const size_t count = list_count(argv);
    const char *command = argv[count - 1], *space = strchr(command, ' '), *port = "";
    AUTO_FREE char *service = str_dup((Str){command, strcspn(command, " ")});
    if (count < 3 || !space || !list_has(LIST(UPLOAD_PACK, RECEIVE_PACK), service))
        return run_real(argv, starts_with(service, "git-lfs-")
                                  ? GIT_LFS_PROBLEM
                                  : "your keys stay outside the sandbox, and serve only git's "
                                    "fetches and pushes");
    for (size_t i = 1; i + 3 < count; i++)
        if (streq(argv[i], "-p"))
            port = argv[i + 1];
    SCOPED(GitUrl)
    url = {GIT_SCHEME_SSH, xstrdup(argv[count - 2]), xstrdup(port), unquote(space + 1)};
    return serve_stream(argv, &url, service);
}

static bool is_own_repository(const char *path) {
    LIST_EACH (ending, LIST("/HEAD", "/.git", ".git/HEAD")) {
        AUTO_FREE char *file = xprintf("%s%s", path, ending);
        if (access(file, W_OK) == 0)
            return true;
    }
    return false;
}

/* SERVICE PATH */
static int as_service(List argv) {
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    SCOPED(GitUrl) url = {0};
    if (list_count(argv) != 2 || !cwd)
        return run_real(argv, NULL);
    AUTO_FREE char *spelt = path_with_home(argv[1], getenv("HOME") ?: "/");
    AUTO_FREE char *path = path_join(cwd, spelt);
    if (is_own_repository(path) || !git_url_parse(&url, path, cwd))
        return run_real(argv, NULL);
    return serve_stream(argv, &url, path_name(argv[0]));
}

/* Git waits for the answer to each line, so stdio reads nothing that is meant for the remote. */
static char *read_line(void) {
    char line[256] = "";
    return fgets(line, sizeof(line), stdin) ? str_dup((Str){line, strcspn(line, "\n")})
                                            : xstrdup("");
}

/* git-remote-https NAME [URL], as gitremote-helpers(7) has it. */
static int as_remote_helper(List argv) {
    SCOPED(GitUrl) url = {0};
    Error error;
    if (!argv[1] || !git_url_parse(&url, argv[2] ?: argv[1], "/"))
        return run_real(argv, NULL);
    AUTO(Link) *link = find_outside(&url, &error);
    if (!link)
        return run_real(argv, error.text);
    AUTO_FREE char *first = read_line();
    if (!streq(first, "capabilities") || !fd_write_all(STDOUT_FILENO, str("connect\n\n"), &error))
        return FAILED;
    AUTO_FREE char *second = read_line();
    if (!second[0])
        return 0;
    if (!list_has(LIST("connect " UPLOAD_PACK, "connect " RECEIVE_PACK), second))
        log_fatal("only fetches and pushes reach a remote from the sandbox");
    const bool version_2 =
        run("/bin/sh", LIST("sh", "-c", "test \"$(git config protocol.version || echo 2)\" = 2")) ==
        0;
    fd_write_all(STDOUT_FILENO, str("\n"), &error);
    return hand_over(link, strchr(second, ' ') + 1, version_2);
}

/* Git LFS talks to its server by itself, so all that can be done is to explain its failure. */
static int as_lfs(List argv) {
    AUTO_FREE char *program = own_path(GIT_REAL_LFS);
    const int status = run(program, argv);
    if (status && argv[1] &&
        list_has(LIST("pre-push", "push", "fetch", "pull", "smudge", "filter-process"), argv[1]))
        log_line(GIT_LFS_PROBLEM);
    return status;
}

int main(int argc, char **argv) {
    const char *name = argc ? path_name(argv[0]) : "";
    program_invocation_short_name = "postern"; /* for log_line() */
    if (streq(name, GIT_SSH))
        return as_ssh((List)argv);
    if (streq(name, UPLOAD_PACK) || streq(name, RECEIVE_PACK))
        return as_service((List)argv);
    if (starts_with(name, "git-remote-"))
        return as_remote_helper((List)argv);
    if (streq(name, "git-lfs"))
        return as_lfs((List)argv);
    log_line("this program is started by git, in a sandbox");
    return 2;
}
