/* `postern console`: opens what postern-console may have, and runs its few errands. */
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/base/log.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/console_feeds.h"
#include "supervisor/cli/console_jobs.h"
#include "supervisor/cli/loopback.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/part.h"
#include "supervisor/cli/verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct ConsoleHost {
    ConsoleSource source;
    char token[65];
    uint16_t port;
    pid_t pid;
    Link *link;
    ConsoleJobs jobs;
    int status;
} ConsoleHost;

/* Under root the service account owns the folder, and must not choose what root opens. */
static bool open_log_file(const ConsoleHost *console, const char *suffix, int *fd,
                          struct stat *owner, Error *error) {
    const bool copy = console->source.options->read_only;
    AUTO_FREE char *folder = store_log_path(console->source.state_dir, copy);
    AUTO_FREE char *path = xprintf("%s%s", folder, suffix);
    strrchr(folder, '/')[1] = '\0';
    struct stat file;
    close_fd(fd);
    *fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    /* SQLite reads nothing without the side files, but an empty one does as well. */
    if (*fd < 0 && errno == ENOENT && suffix[0] && copy)
        return (*fd = memfd_create(suffix, MFD_CLOEXEC)) >= 0 ||
               error_errno(error, "cannot make a file");
    if (*fd < 0 || fstat(*fd, &file) < 0 || stat(folder, owner) < 0) {
        error_errno(error, "cannot open %s", path);
        error->code = errno == ENOENT   ? ERROR_ABSENT
                      : errno == EACCES ? ERROR_FORBIDDEN
                                        : ERROR_OTHER;
        return false;
    }
    const bool chosen_by_another = geteuid() == 0 && owner->st_uid != 0;
    return (S_ISREG(file.st_mode) && (!chosen_by_another || file.st_uid == owner->st_uid)) ||
           error_set(error, "%s is not a file of its folder's owner", path);
}

static bool open_log(const ConsoleHost *console, Message_console_start *start, struct stat *owner,
                     Error *error) {
    return open_log_file(console, "", &start->log, owner, error) &&
           open_log_file(console, "-wal", &start->wal, owner, error) &&
           open_log_file(console, "-shm", &start->shm, owner, error);
}

static bool ask(Link *link, void *type, Error *error) {
    link_send_message(link, &(Message){.type = *(MessageType *)type});
    return answer_expect(link, MESSAGE_done, error);
}

/* A supervisor makes the store, if there is none yet. */
static bool open_or_make_log(const ConsoleHost *console, Message_console_start *start,
                             struct stat *owner, Error *error) {
    if (open_log(console, start, owner, error))
        return true;
    if (error->code == ERROR_FORBIDDEN && state_is_system(console->source.state_dir))
        return error_set(error, ONLY_AUDITORS);
    if (error->code != ERROR_ABSENT || console->source.options->read_only)
        return false;
    AUTO(Link) *link = connect_starting(console->source.options, false, ask,
                                        &(MessageType){MESSAGE_flush_all}, error);
    return link && open_log(console, start, owner, error);
}

static Link *connect_approver(const ConsoleHost *console, bool start, Error *error) {
    MessageType request = MESSAGE_become_approver;
    bool absent;
    if (console_restriction(&console->source)) {
        error_set(error, "this console was started with %s", console_restriction(&console->source));
        return NULL;
    }
    if (start)
        return connect_starting(console->source.options, false, ask, &request, error);
    AUTO(Link) *link = connect_running(console->source.options, &absent, error);
    if (absent)
        error_set(error, "Postern is not running");
    return link && ask(link, &request, error) ? steal(&link) : NULL;
}

static void connect_page(const ConsoleHost *console, const Message_console_connect *wish) {
    Error error = {"out of descriptors"};
    AUTO(Link) *link = connect_approver(console, wish->start, &error);
    int fd = link ? fcntl(link_fd(link), F_DUPFD_CLOEXEC, 0) : -1;
    if (fd >= 0)
        link_send(console->link, console_connected, .page = wish->page, .link = fd);
    else
        link_send(console->link, console_unconnected, .page = wish->page, .problem = error.text);
}

static void announce(const ConsoleHost *console) {
    printf("http://127.0.0.1:%u/?token=%s\n", console->port, console->token);
    fflush(stdout);
    fputs("Open this link in a browser. It works once. Ctrl-C ends the console.\n", stderr);
}

static bool on_message(void *context, Message *message) {
    ConsoleHost *console = context;
    switch (message->type) {
    case MESSAGE_console_ready:
        announce(console);
        return true;
    case MESSAGE_console_connect:
        connect_page(console, &message->console_connect);
        return true;
    case MESSAGE_console_job:
        console_job_start(&console->jobs, console->link, &console->source, &message->console_job);
        return true;
    case MESSAGE_console_job_cancel:
        console_job_cancel(&console->jobs, message->console_job_cancel.job);
        return true;
    default:
        return false;
    }
}

static void on_closed(void *context, const char *fault) {
    ConsoleHost *console = context;
    log_line("%s", fault ?: "postern-console has ended");
    console->status = EXIT_FAILURE;
    event_base_loopbreak(loop());
}

static void on_signal(evutil_socket_t number, short what UNUSED, void *context) {
    ConsoleHost *console = context;
    if (number != SIGCHLD)
        event_base_loopbreak(loop());
    console_jobs_reap(&console->jobs, console->link);
}

static bool start_console(ConsoleHost *console, Error *error) {
    Message message = {MESSAGE_console_start, .console_start = {.log = -1, .wal = -1, .shm = -1}};
    Message_console_start *start = &message.console_start;
    struct stat owner = {.st_uid = NOBODY, .st_gid = geteuid() ? getegid() : NOBODY};
    List from = console->source.options->from;
    int ends[2];
    if ((start->listener = loopback_listen(&console->port)) < 0)
        return error_errno(error, "cannot listen on 127.0.0.1:%u", console->port);
    if (!(from[0] ? console_feeds_open(from, &console->source.feeds, start, error)
                  : open_or_make_log(console, start, &owner, error)) ||
        !link_pair(ends, error))
        return false;
    AUTO_CLOSE int theirs = ends[1];
    AUTO_FREE char *uid = xprintf("%u", geteuid() ?: owner.st_uid);
    AUTO_FREE char *gid = xprintf("%u", owner.st_gid);
    console->pid = part_spawn("postern-console", LIST("--child", uid, gid), theirs, CHILD_LINK_FD);
    if (console->pid < 0)
        return error_errno(error, "cannot start postern-console");
    console->link =
        link_new(ends[0], ROLE_CLI, ROLE_CONSOLE, &(LinkHandler){on_message, on_closed, console});
    random_hex(console->token, sizeof(console->token));
    start->token = console->token;
    start->port = console->port;
    SCOPED(Buf) names = {0};
    LIST_EACH (name, from[0] ? from : LIST(console->source.state_dir))
        buf_printf(&names, "%s%s", names.len ? ", " : "", name);
    start->source = buf_text(&names);
    start->restriction = console_restriction(&console->source);
    return link_send_message(console->link, &message) ||
           error_set(error, "postern-console has ended");
}

static void serve(ConsoleHost *console) {
    static const int numbers[] = {SIGCHLD, SIGINT, SIGTERM};
    struct event *signals[COUNT(numbers)];
    for (size_t i = 0; i < COUNT(numbers); i++) {
        signals[i] = must(evsignal_new(loop(), numbers[i], on_signal, console));
        evsignal_add(signals[i], NULL);
    }
    event_base_dispatch(loop());
    kill(console->pid, SIGKILL);
    waitpid(console->pid, NULL, 0);
    console_jobs_end(&console->jobs);
    link_free(console->link);
    for (size_t i = 0; i < COUNT(numbers); i++)
        event_free(signals[i]);
}

/* A folder, or a database. A pipe is not opened, since it can be read only once. */
static bool is_store(const char *path) {
    static const char magic[] = "SQLite format 3";
    char start[sizeof(magic)];
    struct stat status;
    if (stat(path, &status) < 0)
        return false;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return pread(fd, start, sizeof(start), 0) == sizeof(start) &&
           memcmp(start, magic, sizeof(start)) == 0;
}

/* `--from STORE` is `--read-only --state-dir STORE`. */
static Options with_store_as_copy(const Options *given) {
    Options options = *given;
    LIST_EACH (path, given->from) {
        if (!is_store(path))
            continue;
        if (given->from[1])
            usage_error(given,
                        "%s is a store, which opens alone. To see several together, export a "
                        "bundle of each",
                        path);
        options.state_dir = path;
        options.read_only = true;
        options.from[0] = NULL;
    }
    return options;
}

int console_main(const Options *given) {
    const Options own = with_store_as_copy(given), *options = &own;
    Error error;
    char *end;
    unsigned long port = strtoul(options->port ?: "0", &end, 10);
    if (*end || port > UINT16_MAX)
        usage_error(options, "--port takes a number up to %d", UINT16_MAX);
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, &error);
    ConsoleHost console = {.source = {options, state_dir}, .port = (uint16_t)port};
    if (!state_dir || !start_console(&console, &error))
        return fail(&error);
    serve(&console);
    strings_clear(&console.source.feeds);
    return console.status;
}
