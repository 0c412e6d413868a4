#include "supervisor/cli/connection.h"

#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_WAIT_MS 30000
#define FIRST_PAUSE_MS 5
#define LONGEST_PAUSE_MS 500

Message *answer_next(Link *link, int timeout_ms, Error *error) {
    Message *message;
    while ((message = link_wait(link, timeout_ms, error)) && message->type == MESSAGE_notice)
        log_line("%s", message->notice.text);
    if (!message || message->type != MESSAGE_done || message->done.ok)
        return message;
    error_set_code(error, ERROR_REFUSED, "%s", message->done.text);
    return NULL;
}

Message *answer_expect(Link *link, MessageType type, Error *error) {
    Message *message = answer_next(link, ANSWER_WAIT_MS, error);
    if (!message || message->type == type)
        return message;
    error_set_code(error, ERROR_PROTOCOL, "the supervisor answered out of turn");
    return NULL;
}

Link *connect_running(const Options *options, bool *absent, Error *error) {
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, error);
    Link *link = state_dir ? control_connect(state_dir, "", error) : NULL;
    *absent = state_dir && !link && control_is_absent(error);
    return link;
}

void executable_exec(const char *name, List arguments, Error *error) {
    SCOPED(Strings) argv = {0};
    strings_add_owned(&argv, executable_path(name));
    strings_add_all(&argv, arguments);
    execv(argv.data[0], (char *const *)strings_list(&argv));
    error_errno(error, "Postern's executables must lie in one folder: cannot run %s", argv.data[0]);
}

void supervisor_exec(const Options *options, const char *mode, Error *error) {
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, error);
    AUTO_FREE char *config = state_dir ? config_name_choose(options->config, error) : NULL;
    if (config)
        executable_exec("postern-supervisor",
                        LIST(mode, state_dir, config_path_named(options->config) ? config : NULL),
                        error);
}

/* An agent waits for its pipes to close, and may end its server's whole process group or tree. So
 * the supervisor gets no descriptor of ours, a session of its own, and init for a parent. */
static _Noreturn void detach_supervisor(const Options *options, int report) {
    Error error;
    pid_t pid = setsid() < 0 ? -1 : fork();
    if (pid > 0)
        _exit(0);
    if (dup2(report, STARTUP_REPORT_FD) < 0 || fcntl(STARTUP_REPORT_FD, F_SETFD, 0) < 0)
        _exit(1);
    int null = pid < 0 ? -1 : open("/dev/null", O_RDWR);
    if (null < 0 || dup2(null, 0) < 0 || dup2(null, 1) < 0 || dup2(null, 2) < 0) {
        error_errno(&error, "cannot start a supervisor");
    } else {
        closefrom(STARTUP_REPORT_FD + 1);
        supervisor_exec(options, "on-demand", &error);
    }
    fd_write_all(STARTUP_REPORT_FD, str(error.text), IGNORE_ERROR);
    _exit(1);
}

/* Returns once it listens, or has found that another holds the state folder. */
static bool start_supervisor(const Options *options, Error *error) {
    SCOPED(Buf) report = {0};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot start a supervisor");
    AUTO_CLOSE int from_supervisor = ends[0];
    pid_t pid = fork();
    if (pid == 0)
        detach_supervisor(options, ends[1]);
    if (pid < 0)
        error_errno(error, "cannot start a supervisor");
    close(ends[1]);
    if (pid < 0)
        return false;
    waitpid(pid, NULL, 0);
    return fd_read_all(from_supervisor, sizeof(error->text), &report, error) &&
           (report.len == 0 || error_set(error, "%s", buf_text(&report)));
}

Link *connect_starting(const Options *options, bool own_config, FirstRequest *request,
                       void *context, Error *error) {
    if (run_socket()) { /* there is nothing to choose or start, and an agent may pass on no HOME */
        AUTO(Link) *link = control_connect("", "", error);
        return link && request(link, context, error) ? steal(&link) : NULL;
    }
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, error);
    AUTO_FREE char *config = state_dir ? config_path_choose(options->config, error) : NULL;
    if (!config)
        return NULL;
    bool system = state_is_system(state_dir);
    if (system && own_config && !config_path_named(options->config)) {
        own_config = false;
        if (access(config, F_OK) == 0)
            log_line("the system service has its own config, so %s is not used", config);
    }
    uint64_t deadline = clock_ms() + START_WAIT_MS;
    for (unsigned pause = 0; clock_ms() < deadline;) {
        AUTO(Link) *link = control_connect(state_dir, own_config ? config : "", error);
        if (link && request(link, context, error))
            return steal(&link);
        if (link ? error->code != ERROR_CLOSED : !control_is_absent(error))
            return NULL;
        /* A supervisor of the user's own would take their calls out of the administrator's sight.
         */
        if (!link && system) {
            error_set(error, SYSTEM_IS_DOWN, state_dir);
            return NULL;
        }
        if (!link && options->starts_nothing) {
            error_set(error, "Postern is not running");
            return NULL;
        }
        if (!link && !start_supervisor(options, error))
            return NULL;
        usleep(pause * 1000);
        pause = pause ? MIN(pause * 2, LONGEST_PAUSE_MS) : FIRST_PAUSE_MS;
    }
    error_set(error, "no supervisor came up within %d s; see %s/" STATE_LOG, START_WAIT_MS / 1000,
              state_dir);
    return NULL;
}

static bool attach(Link *link, void *context, Error *error) {
    Message message = {.type = MESSAGE_attach, .attach = *(const Message_attach *)context};
    AUTO_CLOSE int in = fcntl(message.attach.in, F_DUPFD_CLOEXEC, 0);
    AUTO_CLOSE int out = fcntl(message.attach.out, F_DUPFD_CLOEXEC, 0);
    if (in < 0 || out < 0)
        return error_errno(error, "cannot hand over the connection");
    message.attach.in = steal_fd(&in);
    message.attach.out = steal_fd(&out);
    link_send_message(link, &message);
    return answer_expect(link, MESSAGE_attached, error);
}

Link *connect_session(const Options *options, int in, int out, bool batch, Error *error) {
    AUTO_FREE char *workspace = options_workspace(options, error);
    Message_attach request = {.verb = session_verb_named(options->verb),
                              .workspace = workspace,
                              .run = options->run,
                              .batch = batch,
                              .env = (List)environ,
                              .umask = umask_get(),
                              .in = in,
                              .out = out};
    return workspace ? connect_starting(options, true, attach, &request, error) : NULL;
}
