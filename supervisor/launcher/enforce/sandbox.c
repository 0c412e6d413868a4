#include "supervisor/launcher/enforce/sandbox.h"

#include "protocol/base/file.h"
#include "protocol/confine/landlock.h"
#include "protocol/confine/listener.h"
#include "supervisor/launcher/enforce/agent_env.h"
#include "supervisor/launcher/enforce/filter.h"
#include "supervisor/launcher/enforce/git_programs.h"
#include "supervisor/launcher/enforce/git_socket.h"
#include "supervisor/launcher/enforce/mounts.h"
#include "supervisor/launcher/enforce/npmrc.h"
#include "supervisor/launcher/enforce/outer.h"
#include "supervisor/launcher/enforce/probe.h"
#include "supervisor/launcher/enforce/settings.h"
#include "supervisor/launcher/enforce/writable.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define OPEN_FILES 8192

static bool make_home(const LaunchSpec *launch, Error *error) {
    if (!folder_make(launch->home, error))
        return false;
    AUTO_CLOSE int fd = open(launch->home, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || (geteuid() == 0 && fchownat(fd, "", launch->uid, launch->gid, AT_EMPTY_PATH) < 0))
        return error_errno(error, "cannot use %s as a private HOME", launch->home);
    return true;
}

static bool make_scratch(Sandbox *sandbox, Error *error) {
    const LaunchSpec *launch = sandbox->plan->launch;
    if (!shared_tmp_make_scratch(sandbox->shared_tmp, launch, error))
        return false;
    const char *scratch = sandbox->shared_tmp->scratch;
    sandbox->settings = path_join(scratch, "XXXXXX");
    if (!mkdtemp(sandbox->settings))
        return error_errno(error, "cannot make a folder in %s", scratch);
    sandbox->tmp = path_join(launch->read_only ? sandbox->settings : scratch, "tmp");
    if (path_exists(sandbox->plan->launch->home, ".")) {
        sandbox->home = xstrdup(sandbox->plan->launch->home);
    } else {
        sandbox->home = path_join(scratch, launch->agent ? "agent-home" : "home");
        strings_add(&sandbox->losses, "no namespaces: HOME does not persist, since this account "
                                      "cannot enter the state folder");
    }
    return folder_make(sandbox->tmp, error) && folder_make(sandbox->home, error) &&
           settings_write(sandbox->plan, sandbox->settings, error) &&
           git_programs_write(sandbox->plan, sandbox->settings, error) &&
           npmrc_write(sandbox->plan->launch, sandbox->settings, error);
}

/* Landlock can hold a program to its egress listeners' ports, but not to their address. */
static bool accept_shared_egress_listeners(Sandbox *sandbox, Error *error) {
    if (!sandbox->plan->launch->outer_sandbox)
        return error_set(error, "a host list (which npx and uvx have by default) or a credentials "
                                "route needs namespaces, and they are refused here: see `postern "
                                "doctor`, or set \"network\": true to open all of the network");
    if (landlock_abi() < LANDLOCK_TCP_ABI)
        return error_set(error, "without namespaces, a host list or a credentials route needs "
                                "Landlock's TCP rules (Linux 6.7): set \"network\": true to open "
                                "all of the network");
    strings_add_all(&sandbox->losses,
                    LIST("no namespaces: any host is reachable, unrecorded, on the port numbers of "
                         "the proxy and the credentials routes",
                         "no namespaces: other local processes can use the proxy",
                         "no namespaces: listed hosts are reachable through the proxy only, not as "
                         "plain TCP"));
    return true;
}

static bool prepare_landlock(Sandbox *sandbox, Error *error) {
    const Plan *plan = sandbox->plan;
    AUTO_FREE char *launcher = executable_path("postern-launcher");
    const char *exposed = plan_writable(plan, launcher) ? launcher : plan->own_shown;
    if (landlock_abi() == 0)
        return error_set(error, "this kernel gives neither namespaces nor Landlock: see `postern "
                                "doctor`, or set \"sandbox\": false to run unconfined");
    if (plan->launch->agent && landlock_abi() < 9)
        strings_add(&sandbox->losses,
                    "Landlock is below ABI 9: the agent can reach its user's unix "
                    "sockets, such as another supervisor's");
    if (exposed)
        return error_set(error,
                         "a granted folder holds Postern's own %s, which cannot be protected "
                         "without namespaces: move it out, or see `postern doctor`",
                         exposed);
    if (egress_is_proxied(plan->launch) && !accept_shared_egress_listeners(sandbox, error))
        return false;
    if (plan->launch->outer_sandbox)
        strings_add(&sandbox->losses,
                    "no namespaces: under --outer-sandbox, a sandbox may share the "
                    "machine's /tmp and /dev/shm, and the ports of its loopback "
                    "that were free at its start");
    reach_as_account(plan->launch);
    bool made = make_scratch(sandbox, error);
    reach_as_launcher();
    return made;
}

void sandbox_clear(Sandbox *sandbox) {
    free(steal(&sandbox->home));
    free(steal(&sandbox->tmp));
    free(steal(&sandbox->settings));
    strings_clear(&sandbox->losses);
}

bool sandbox_prepare(Sandbox *sandbox, SandboxKind kind, Error *error) {
    const LaunchSpec *launch = sandbox->plan->launch;
    /* Otherwise other commands could reach its socket, and it could reach the supervisor's. */
    if (launch->tools && kind != SANDBOX_NAMESPACES)
        return error_set(error, "\"tools\" needs a sandbox with namespaces (see `postern doctor`); "
                                "call the tools directly");
    sandbox_clear(sandbox);
    sandbox->kind = kind;
    sandbox->monitored = kind != SANDBOX_OPEN && !monitor_obstacle();
    free(executable_path("postern")); /* remembered now, since the new root will not show it */
    if (kind == SANDBOX_OPEN) {
        sandbox->home = xstrdup(launch->user_home);
        sandbox->tmp = xstrdup("/tmp");
        strings_add(&sandbox->losses, "\"sandbox\" is false: the program can do what its user can");
        return true;
    }
    Probe probe = {.namespaces = kind == SANDBOX_NAMESPACES,
                   .seccomp = true, /* or the launch fails */
                   .landlock_abi = landlock_abi(),
                   .no_monitor = monitor_obstacle()};
    probe_assess(&probe);
    for (size_t i = 0; i < probe.loss_count; i++)
        strings_add(&sandbox->losses, probe.losses[i].what);
    quota_losses(&sandbox->quota, &sandbox->losses);
    if (!make_home(launch, error) || !git_socket_distrust(sandbox, error))
        return false;
    if (kind == SANDBOX_LANDLOCK)
        return prepare_landlock(sandbox, error);
    sandbox->home = xstrdup(sandbox->plan->home);
    sandbox->tmp = xstrdup(launch->read_only ? "/dev/shm" : "/tmp");
    sandbox->settings = xstrdup(SANDBOX_SETTINGS);
    return true;
}

static void add_default(Strings *env, const char *name, const char *value) {
    if (!list_value(strings_list(env), name))
        strings_add_owned(env, xprintf("%s=%s", name, value));
}

static void add_defaults(Strings *env, List settings) {
    LIST_EACH (entry, settings) {
        AUTO_FREE char *name = str_dup((Str){entry, strcspn(entry, "=")});
        add_default(env, name, entry + strlen(name) + 1);
    }
}

/* What nobody approved gets none of the config's secrets. */
static bool is_for_read_only(const char *entry) {
    LIST_EACH (start, LIST("PATH=", "LANG=", "LANGUAGE=", "LC_", "TERM=", "TZ="))
        if (starts_with(entry, start))
            return true;
    return false;
}

void sandbox_environment(const Sandbox *sandbox, Strings *env) {
    egress_listeners_name_proxy(&sandbox->listeners, sandbox->plan->launch, env);
    add_defaults(env, strings_list(&sandbox->listeners.env));
    LIST_EACH (entry, sandbox->plan->launch->env)
        if (!sandbox->plan->launch->read_only || is_for_read_only(entry))
            add_defaults(env, LIST(entry));
    if (agent_env_is_wanted(sandbox->plan->launch))
        agent_env_variables(sandbox, env);
    git_socket_variables(sandbox, env);
    add_default(env, "HOME", sandbox->home);
    add_default(env, "TMPDIR", sandbox->tmp);
    add_default(env, "USER", sandbox->user);
    add_default(env, "LOGNAME", sandbox->user);
    if (sandbox->plan->launch->sandbox_id) /* or bash would look the user up, for each command */
        add_default(env, "SHELL", sandbox->plan->program);
    if (sandbox->plan->launch->uid == 0) /* tar would expect the right to give files away */
        add_default(env, "TAR_OPTIONS", "--no-same-owner");
    if (sandbox->settings) {
        AUTO_FREE char *gitconfig = path_join(sandbox->settings, "gitconfig");
        add_default(env, "GIT_CONFIG_SYSTEM", gitconfig);
        npmrc_add_variable(sandbox->plan->launch, sandbox->settings, env);
    }
    add_defaults(env, strings_list(&sandbox->plan->env));
}

static bool allow_all(Landlock *ruleset, List paths, Access access, Error *error) {
    LIST_EACH (path, paths) {
        AUTO_CLOSE int fd = open_real(path, O_PATH);
        if (fd < 0 && errno == EACCES)
            continue; /* granted for root, and out of this account's reach */
        if (fd < 0)
            return error_errno(error, "cannot open %s", path);
        if (!landlock_allow_fd(ruleset, fd, access, error))
            return false;
    }
    return true;
}

/* Where the monitor does the writing, the sandbox keeps only the rest of `access`. */
static bool allow_writing(Landlock *ruleset, const Writable *writable, List paths, Access access,
                          Error *error) {
    const Access rest = access == ACCESS_WRITE ? ACCESS_CONNECT : ACCESS_EXECUTE;
    LIST_EACH (path, paths)
        if (!allow_all(ruleset, LIST(path), writable_is_withheld(writable, path) ? rest : access,
                       error))
            return false;
    return true;
}

/* A workspace may lie in /dev/shm. */
static bool allow_own_dev(Landlock *ruleset, const Writable *writable, Error *error) {
    if (!writable_is_withheld(writable, "/dev"))
        return allow_all(ruleset, LIST("/dev"), ACCESS_WRITE, error);
    return allow_all(ruleset, sandbox_devices, ACCESS_WRITE, error) &&
           landlock_allow(ruleset, "/dev/console", ACCESS_WRITE, error) &&
           allow_writing(ruleset, writable, LIST("/dev/pts", "/dev/shm"), ACCESS_WRITE, error);
}

/* Landlock has no rule that denies. So a folder above a withheld file may only be listed, and each
 * of its other entries is granted by itself. */
static bool allow_reading(Landlock *ruleset, const char *path, List withheld, Error *error) {
    bool above = false;
    LIST_EACH (file, withheld)
        above |= path_within(file, path);
    if (!above)
        return allow_all(ruleset, LIST(path), ACCESS_EXECUTE, error);
    DIR *folder = list_has(withheld, path) ? NULL : opendir(path);
    if (!folder)
        return true;
    bool ok = allow_all(ruleset, LIST(path), ACCESS_LIST, error);
    for (const struct dirent *entry; ok && (entry = readdir(folder));) {
        AUTO_FREE char *below = path_join(path, entry->d_name);
        struct stat status;
        /* A link needs no rule: its target decides. */
        if (!list_has(LIST(".", ".."), entry->d_name) && lstat(below, &status) == 0 &&
            !S_ISLNK(status.st_mode))
            ok = allow_reading(ruleset, below, withheld, error);
    }
    closedir(folder);
    return ok;
}

static bool allow_read_allowed_paths(Landlock *ruleset, const Plan *plan, Error *error) {
    LIST_EACH (path, strings_list(&plan->read))
        if (!allow_reading(ruleset, path, strings_list(&plan->withheld), error))
            return false;
    return true;
}

static bool allow_egress_listeners(Landlock *ruleset, const EgressListeners *listeners,
                                   Error *error) {
    VEC_EACH (port, &listeners->ports)
        if (!landlock_allow_port(ruleset, *port, error))
            return false;
    return true;
}

/* /dev/stderr leads to the terminal by its path outside, which no other rule covers. */
static bool allow_agent_env(Landlock *ruleset, const Sandbox *sandbox, Error *error) {
    AUTO_FREE char *run_socket = path_join(sandbox->settings, AGENT_ENV_SOCKET);
    const int terminal = sandbox->plan->launch->agent ? agent_env_terminal() : -1;
    return landlock_allow(ruleset, run_socket, ACCESS_WRITE, error) &&
           (terminal < 0 || landlock_allow_fd(ruleset, terminal, ACCESS_WRITE, error));
}

/* A right in the private home holds for all that is mounted below it too. Read-only mounts do not
 * keep a program from the sockets in them, so a granted folder there costs the home that right. */
static bool allow_home(Landlock *ruleset, const Writable *writable, const Plan *plan,
                       Access granted, Error *error) {
    bool holds_grant = plan->repository && path_within(plan->repository, plan->home) &&
                       !plan_writable(plan, plan->repository);
    LIST_EACH (path, plan->launch->read) {
        AUTO_FREE char *real = realpath(path, NULL);
        holds_grant |= real && path_within(real, plan->home);
    }
    LIST_EACH (source, strings_list(&plan->alias_sources))
        if (!plan_shows(plan, source) &&
            !allow_writing(ruleset, writable, LIST(source), granted, error))
            return false;
    return allow_writing(ruleset, writable, LIST(SANDBOX_HOME),
                         holds_grant && granted == ACCESS_WRITE ? ACCESS_CHANGE : granted, error) &&
           allow_writing(ruleset, writable, strings_list(&plan->caches), granted, error) &&
           allow_writing(ruleset, writable, strings_list(&plan->runtimes), granted, error);
}

static Access granted_access(const Plan *plan) {
    return plan->launch->read_only ? ACCESS_EXECUTE : ACCESS_WRITE;
}

static bool allow_files(Landlock *ruleset, const Sandbox *sandbox, const Writable *writable,
                        Error *error) {
    const Plan *plan = sandbox->plan;
    const bool namespaces = sandbox->kind == SANDBOX_NAMESPACES;
    /* With namespaces, the root holds only what was granted. */
    List readable = namespaces ? LIST("/") : LIST("/proc", sandbox->settings);
    AUTO_FREE char *run_tmp = namespaces ? NULL : path_join(sandbox->shared_tmp->scratch, "tmp");
    AUTO_FREE char *home = namespaces ? NULL : realpath(sandbox->home, NULL);
    const Access granted = granted_access(plan);
    SCOPED(Strings) shared = {0};
    if (!namespaces)
        outer_shared_folders(plan, &shared);
    return allow_writing(ruleset, writable, strings_list(&shared), ACCESS_WRITE, error) &&
           allow_all(ruleset, readable, ACCESS_EXECUTE, error) &&
           (namespaces ? allow_own_dev(ruleset, writable, error)
                       : landlock_allow(ruleset, run_tmp, ACCESS_EXECUTE, error)) &&
           allow_writing(ruleset, writable, LIST(sandbox->tmp), ACCESS_CHANGE, error) &&
           (namespaces || (allow_read_allowed_paths(ruleset, plan, error) &&
                           allow_all(ruleset, sandbox_devices, ACCESS_WRITE, error))) &&
           allow_writing(ruleset, writable, strings_list(&plan->write), granted, error) &&
           (namespaces ? allow_home(ruleset, writable, plan, granted, error)
                       : allow_writing(ruleset, writable, LIST(home), granted, error)) &&
           (!agent_env_is_wanted(plan->launch) || allow_agent_env(ruleset, sandbox, error));
}

static bool restrict_files(const Sandbox *sandbox, Error *error) {
    const bool namespaces = sandbox->kind == SANDBOX_NAMESPACES;
    const bool any_port = namespaces || sandbox->plan->launch->network; /* or only loopback's */
    SCOPED(Writable) writable = {0};
    Landlock ruleset;
    /* An inspection moves no file, and no mount keeps it from a FIFO. */
    if (namespaces && landlock_abi() < (sandbox->plan->launch->read_only ? 1 : 2))
        return true; /* listed as a loss */
    writable_find(&writable, sandbox);
    return landlock_begin(&ruleset, any_port, error) &&
           allow_files(&ruleset, sandbox, &writable, error) &&
           (!sandbox->loopback || outer_allow_free_ports(&ruleset, error)) &&
           (any_port || allow_egress_listeners(&ruleset, &sandbox->listeners, error)) &&
           (!namespaces || git_socket_allow(&ruleset, error)) && landlock_enforce(&ruleset, error);
}

/* With namespaces the mounts say where it can write, so a folder can be granted by one more mount.
 * The grants are named as well, since the monitor also has them in the machine's own mounts. */
bool sandbox_confine_monitor(const Sandbox *sandbox, const MonitorFiles *files, Error *error) {
    const Plan *plan = sandbox->plan;
    Landlock ruleset;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(error, "cannot restrict the process");
    return landlock_begin(&ruleset, true, error) &&
           (sandbox->kind == SANDBOX_NAMESPACES
                ? allow_all(&ruleset, LIST("/"), ACCESS_WRITE, error) &&
                      allow_all(&ruleset, strings_list(&plan->write), granted_access(plan),
                                error) &&
                      (!plan->launch->agent || allow_agent_env(&ruleset, sandbox, error))
                : allow_files(&ruleset, sandbox, &(Writable){0}, error)) &&
           landlock_allow_fd(&ruleset, files->program, ACCESS_EXECUTE, error) &&
           (files->journal < 0 ||
            landlock_allow_fd(&ruleset, files->journal, ACCESS_CHANGE, error)) &&
           landlock_enforce(&ruleset, error);
}

static bool set_limit(int resource, rlim_t soft, rlim_t hard) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_max = MIN(limit.rlim_max, hard);
    limit.rlim_cur = MIN(limit.rlim_max, soft);
    return setrlimit(resource, &limit) == 0;
}

static bool reset_process(const Sandbox *sandbox, Error *error) {
    const LaunchSpec *launch = sandbox->plan->launch;
    const char *cwd = *launch->cwd ? launch->cwd : sandbox->home;
    sigset_t none;
    sigemptyset(&none);
    signal(SIGPIPE, SIG_DFL); /* the one that programs_serve() ignores */
    umask((mode_t)launch->umask);
    /* Outside a user namespace the count of processes would be the whole account's. */
    if (setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
        !set_limit(RLIMIT_CORE, 0, 0) || !set_limit(RLIMIT_NOFILE, OPEN_FILES, RLIM_INFINITY) ||
        (sandbox->kind == SANDBOX_NAMESPACES &&
         !set_limit(RLIMIT_NPROC, MAX_SANDBOX_PROCESSES, MAX_SANDBOX_PROCESSES)))
        return error_errno(error, "cannot set up the process");
    return chdir(cwd) == 0 || error_errno(error, "cannot enter %s", cwd);
}

/* An inspection gets no socket even with namespaces: a job may listen in /tmp or the workspace. */
bool sandbox_confine(const Sandbox *sandbox, Error *error) {
    const LaunchSpec *launch = sandbox->plan->launch;
    const Sockets sockets = launch->network             ? SOCKETS_NETWORK
                            : sandbox->loopback         ? SOCKETS_LOOPBACK
                            : egress_is_proxied(launch) ? SOCKETS_TCP
                                                        : SOCKETS_NONE;
    const bool apart = sandbox->kind == SANDBOX_NAMESPACES && !launch->read_only;
    return sandbox->kind == SANDBOX_OPEN ||
           (restrict_files(sandbox, error) && filter_install(apart, sockets, launch->agent, error));
}

bool sandbox_enter(const Sandbox *sandbox, Error *error) {
    const LaunchSpec *launch = sandbox->plan->launch;
    return reset_process(sandbox, error) &&
           (!(launch->agent || launch->terminal) || agent_env_take_terminal(error));
}
