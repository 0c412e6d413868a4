/*
 * postern-supervisor serve|system|on-demand STATE [CONFIG]
 *
 * `postern` runs this. Without CONFIG it reads the default one, which may be missing.
 */
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/config/policy_files.h"
#include "protocol/confine/cgroup.h"
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/control/guardrails.h"
#include "supervisor/daemon/control/multiuser.h"
#include "supervisor/daemon/control/orphan.h"
#include "supervisor/daemon/control/reload.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/core/kernel_check.h"
#include "supervisor/daemon/core/logfile.h"
#include "supervisor/daemon/core/notify.h"
#include "supervisor/daemon/workspace/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define WANTED_DESCRIPTORS 8192

/* ERROR_LOCKED if another holds the lock. */
static bool lock_state(const char *state_dir, int *lock, Error *error) {
    struct stat status;
    if (!folder_make(state_dir, error))
        return false;
    AUTO_CLOSE int folder = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || fstat(folder, &status) < 0)
        return error_errno(error, "cannot open the state folder %s", state_dir);
    if (status.st_uid != geteuid() || (status.st_mode & S_ISVTX))
        return error_set(error,
                         "the state folder %s is shared or belongs to another user; "
                         "choose your own with --state-dir",
                         state_dir);
    if (!state_is_system(state_dir) && fchmod(folder, 0700) < 0)
        return error_errno(error, "cannot make %s private", state_dir);
    *lock = openat(folder, STATE_LOCK, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (*lock >= 0 && flock(*lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return error_set_code(error, ERROR_LOCKED,
                              "a supervisor is already running for %s; `postern stop` ends it",
                              state_dir);
    return error_errno(error, "cannot lock %s", state_dir);
}

/* Others may then reach the socket and the store by name, and list nothing. */
static bool open_to_users(const char *state_dir, Error *error) {
    AUTO_FREE char *mark = xprintf("%s/" STATE_SYSTEM, state_dir);
    AUTO_CLOSE int fd = open(mark, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return (fd >= 0 && chmod(state_dir, 0711) == 0) || error_errno(error, "cannot write %s", mark);
}

static bool choose_mode(Supervisor *supervisor, Error *error) {
    supervisor->system |= !supervisor->on_demand && config_has_service(supervisor->file);
    if (supervisor->system)
        return geteuid() == 0 || error_set(error, "only root can run the system service");
    return !state_is_system(supervisor->state_dir) ||
           error_set(error, "%s is the system service's: use --system, or another --state-dir",
                     supervisor->state_dir);
}

static void on_signal(evutil_socket_t number, short what UNUSED, void *context) {
    Supervisor *supervisor = context;
    if (number == SIGCHLD) {
        children_reap(supervisor);
        logfile_drain();
    } else if (number != SIGHUP) {
        supervisor_stop(supervisor);
        notify_stopping();
    } else {
        reload_on_signal(supervisor);
    }
}

static void prepare_process(Supervisor *supervisor) {
    static const int signals[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT(signals); i++)
        event_add(must(evsignal_new(loop(), signals[i], on_signal, supervisor)), NULL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* It holds every secret of the config. */
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    struct rlimit files;
    rlim_t wanted = supervisor->system ? RLIM_INFINITY : WANTED_DESCRIPTORS;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < wanted) {
        files.rlim_cur = MIN(files.rlim_max, wanted);
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static bool check_config(Supervisor *supervisor, Error *error) {
    supervisor->log_pipe = STDERR_FILENO; /* there is no log yet */
    AUTO(ConfigSettings) *config = settings_resolve(supervisor, supervisor->file, NULL, error);
    return config && choose_mode(supervisor, error) &&
           guardrails_are_met(supervisor, config, error);
}

/* They are read again after the supervisor has left this folder. */
static void anchor_guardrails(void) {
    const char *named = getenv(GUARDRAILS_VARIABLE);
    AUTO_FREE char *here = named && named[0] ? getcwd(NULL, 0) : NULL;
    AUTO_FREE char *path = here ? path_join(here, named) : NULL;
    if (path)
        setenv(GUARDRAILS_VARIABLE, path, 1);
}

static bool start(Supervisor *supervisor, const char *state, const char *config, Error *error) {
    supervisor_init(supervisor);
    anchor_guardrails();
    supervisor->config_optional = !config_path_named(config);
    if (supervisor->system && supervisor->config_optional)
        config = SYSTEM_CONFIG;
    if (!(supervisor->config_path = config_path_choose(config, error)) ||
        !(supervisor->config_name = config_name_choose(config, error)) ||
        !(supervisor->state_dir = state_dir_choose(state, error)) ||
        !(supervisor->home = home_choose(error)))
        return false;
    /* First, so that a mistyped command leaves no state folder behind. */
    supervisor->file = policy_files_await(
        &(PolicyPlace){supervisor->config_path, supervisor->state_dir, supervisor->config_optional},
        error);
    if (!supervisor->file || !check_config(supervisor, error))
        return false;
    if (!lock_state(supervisor->state_dir, &supervisor->lock, error)) {
        /* Of many started at once, one wins, and the others' commands connect to it. */
        if (error->code == ERROR_LOCKED && supervisor->on_demand)
            exit(0);
        return false;
    }
    if (supervisor->system && !open_to_users(supervisor->state_dir, error))
        return false;
    if (chdir("/") < 0)
        return error_errno(error, "cannot enter /");
    cgroup_delegate();
    cgroups_sweep();
    prepare_process(supervisor);
    const int kernel_check = kernel_check_start();
    AUTO_FREE char *log = xprintf("%s/" STATE_LOG, supervisor->state_dir);
    supervisor->log_pipe = logfile_open(supervisor->on_demand ? log : NULL, error);
    const bool started = supervisor->log_pipe >= 0 && supervisor_start(supervisor, error);
    supervisor->missing_protection = kernel_check_finish(kernel_check);
    return started && clients_listen(supervisor, error);
}

int main(int argc, char **argv) {
    static Supervisor supervisor;
    Error error;
    if (argc < 3 || argc > 4 || !list_has(LIST("serve", "system", "on-demand"), argv[1])) {
        fputs("postern-supervisor is started by `postern serve`, or on demand.\n", stderr);
        return 2;
    }
    supervisor.on_demand = streq(argv[1], "on-demand");
    supervisor.system = streq(argv[1], "system");
    /* From here on every descriptor is closed on exec, so a child gets only what it is given. */
    closefrom(STARTUP_REPORT_FD + supervisor.on_demand);
    if (supervisor.on_demand)
        fcntl(STARTUP_REPORT_FD, F_SETFD, FD_CLOEXEC);
    if (!start(&supervisor, argv[2], argv[3], &error)) {
        if (supervisor.on_demand)
            fd_write_all(STARTUP_REPORT_FD, str(error.text), IGNORE_ERROR);
        log_fatal("%s", error.text);
    }
    log_with_time();
    if (supervisor.on_demand)
        close(STARTUP_REPORT_FD);
    else
        log_line("serving %s, with its state in %s", supervisor.config_path, supervisor.state_dir);

    orphan_watch(&supervisor);
    guardrails_watch(&supervisor);
    notify_starting(&supervisor);

    event_base_dispatch(loop());
    logfile_drain();
    clients_farewell(&supervisor);
    return supervisor.drain.loss.text[0] || supervisor.drain.orphaned ? EXIT_FAILURE : EXIT_SUCCESS;
}
