/* The programs that the courier runs, and keeping the sandbox's files out of them. */
#include "protocol/base/file.h"
#include "protocol/config/environment.h"
#include "protocol/confine/landlock.h"
#include "supervisor/git/courier/courier.h"
#include "supervisor/launcher/enforce/filter.h"
#include "supervisor/launcher/plan/trace.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_OUTPUT_BYTES (16 * MIB)
#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"
#define QUOTES "'\""
#define SEPARATORS QUOTES "!:= \t\n,;|&()<>`"

/* clang-format off */
/* Git's other variables name a repository, or would have it print logins. */
static const List kept_git_variables = LIST(
    "GIT_SSH", "GIT_SSL_", "GIT_ASKPASS=", "GIT_PROXY_SSL_", "GIT_CONFIG_GLOBAL=",
    "GIT_CONFIG_SYSTEM=", "GIT_CONFIG_NOSYSTEM=", "GIT_CONFIG_COUNT=", "GIT_CONFIG_KEY_",
    "GIT_CONFIG_VALUE_");
static const List system_paths = LIST(
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/opt", "/nix/store", "/gnu/store",
    "/etc/ld.so.cache", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/localtime",
    "/etc/alternatives", "/etc/gitattributes", "/dev/urandom");
/* It may be another user's, whose hooks could do no more than the user's own. */
static const List repository_variables = LIST(
    "HOME=/nonexistent", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=1",
    "GIT_CONFIG_KEY_0=safe.directory", "GIT_CONFIG_VALUE_0=*");
/* clang-format on */

bool courier_is_exposed(const Courier *courier, const char *path) {
    List writable = strings_list(&courier->writable);
    SCOPED(Trace) trace = {0};
    if (path[0] != '/')
        return true;
    trace_path(&trace, path);
    LIST_EACH (link, strings_list(&trace.links))
        if (path_within_any(link, writable))
            return true;
    return path_within_any(trace.path, writable);
}

/* As a shell, or a program that takes "-F/PATH", would understand it. */
static char *path_in_word(const Courier *courier, const char *word) {
    if (word[0] == '-')
        word += strcspn(word, "/~$");
    LIST_EACH (home, LIST("$HOME/", "${HOME}/"))
        if (starts_with(word, home))
            return xprintf("%s/%s", courier->home, word + strlen(home));
    return path_with_home(word, courier->home);
}

bool courier_names_exposed(const Courier *courier, const char *text) {
    SCOPED(Buf) unquoted = {0};
    /* A folder's name may have a separator in it. */
    LIST_EACH (folder, strings_list(&courier->writable))
        for (const char *at = text; (at = strstr(at, folder)); at++)
            if (strchr("/" SEPARATORS, at[strlen(folder)]) &&
                (at == text || strchr(SEPARATORS, at[-1])))
                return true;
    for (const char *at = text; *at; at++)
        if (!strchr(QUOTES, *at))
            buf_putc(&unquoted, *at);
    for (char *rest = unquoted.data, *word; (word = strsep(&rest, SEPARATORS));) {
        AUTO_FREE char *path = path_in_word(courier, word);
        if (path[0] == '/' && courier_is_exposed(courier, path))
            return true;
    }
    return false;
}

/* A folder of the user's own may have links into a workspace of dot files. */
static bool has_exposed_program(const Courier *courier, const char *folder) {
    DIR *programs = opendir(folder);
    bool found = false;
    for (const struct dirent *entry; programs && !found && (entry = readdir(programs));) {
        if (!list_has(LIST("git", "ssh", "sh"), entry->d_name) &&
            !starts_with(entry->d_name, "git-credential-") &&
            !starts_with(entry->d_name, "git-remote-"))
            continue;
        AUTO_FREE char *path = path_join(folder, entry->d_name);
        found = courier_is_exposed(courier, path);
    }
    if (programs)
        closedir(programs);
    return found;
}

static char *safe_search_path(const Courier *courier, const char *given) {
    AUTO_FREE char *copy = xstrdup(given);
    Buf path = {0};
    buf_puts(&path, "PATH=");
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));)
        if (!courier_is_exposed(courier, folder) && !has_exposed_program(courier, folder))
            buf_printf(&path, "%s:", folder);
    buf_puts(&path, DEFAULT_PATH);
    return buf_take(&path);
}

/* A credential helper may go by any variable, so all are kept that cannot do harm. */
void courier_take_environment(Courier *courier, List env) {
    strings_add_owned(&courier->env, safe_search_path(courier, list_value(env, "PATH") ?: ""));
    strings_add_owned(&courier->env, xprintf("HOME=%s", courier->home));
    strings_add(&courier->env, "GIT_TERMINAL_PROMPT=0");
    LIST_EACH (entry, env) {
        bool kept = !starts_with(entry, "GIT_") && !starts_with(entry, "PATH=") &&
                    !starts_with(entry, "HOME=");
        LIST_EACH (start, kept_git_variables)
            kept |= starts_with(entry, start);
        /* Git fails if half of a setting is missing. courier_read_settings() sifts those. */
        const bool is_setting =
            starts_with(entry, "GIT_CONFIG_KEY_") || starts_with(entry, "GIT_CONFIG_VALUE_");
        if (kept && strchr(entry, '=') && (is_setting || !courier_names_exposed(courier, entry)))
            strings_add(&courier->env, entry);
    }
}

/* Git may be installed in a prefix of its own, above a folder on the PATH. */
static bool allow_git(Landlock *ruleset, const Courier *courier, Error *error) {
    AUTO_FREE char *path = xstrdup(list_value(strings_list(&courier->env), "PATH"));
    for (char *rest = path, *folder; (folder = strsep(&rest, ":"));) {
        LIST_EACH (part, path_exists(folder, "git") ? LIST(".", "../lib", "../libexec") : NULL) {
            AUTO_FREE char *near = path_join(folder, part);
            if (!landlock_allow(ruleset, near, ACCESS_EXECUTE, error))
                return false;
        }
    }
    return true;
}

static bool confine_program(const Courier *courier, const ProgramSpec *spec, Error *error) {
    const char *repository = spec->repository;
    Landlock ruleset;
    if (landlock_abi() == 0)
        return error_set(error, "this kernel has no Landlock to confine git with");
    if (landlock_abi() == 1 && repository && spec->pushes)
        return error_set(error, "a push to a local path needs Linux 5.19: before that, Landlock "
                                "lets git move no file between folders");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(error, "cannot restrict the process");
    if (!landlock_begin(&ruleset, false, error))
        return false;
    LIST_EACH (path, repository ? system_paths : LIST("/"))
        if (!landlock_allow(&ruleset, path, ACCESS_EXECUTE, error))
            return false;
    return landlock_allow(&ruleset, "/dev/null", ACCESS_WRITE, error) &&
           (!repository || (allow_git(&ruleset, courier, error) &&
                            landlock_allow(&ruleset, repository,
                                           spec->pushes ? ACCESS_CHANGE : ACCESS_READ, error))) &&
           landlock_enforce(&ruleset, error) && filter_install(false, SOCKETS_NONE, false, error);
}

/* The first setting of a name is the one that counts, so no other is passed. */
static void add_variables(Strings *env, List entries) {
    LIST_EACH (entry, entries)
        environment_add(env, entry);
}

static _Noreturn void become_program(const Courier *courier, const ProgramSpec *spec, int in,
                                     int out, pid_t parent) {
    List own = strings_list(&courier->env);
    Strings env = {0};
    Error error = {"cannot give it its streams"};
    add_variables(&env, spec->env);
    add_variables(&env, spec->repository ? repository_variables : NULL);
    add_variables(&env, spec->confined ? LIST(own[0], own[1]) : own);
    environ = (char **)strings_list(&env);
    signal(SIGPIPE, SIG_DFL);
    umask(courier->umask);
    if (dup2(in, STDIN_FILENO) >= 0 && dup2(out, STDOUT_FILENO) >= 0 &&
        dup2(courier->said, STDERR_FILENO) >= 0 && prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0) == 0 &&
        getppid() == parent && (!spec->confined || confine_program(courier, spec, &error))) {
        execvp(spec->argv[0], (char *const *)spec->argv);
        error_errno(&error, "cannot run %s", spec->argv[0]);
    }
    dprintf(STDERR_FILENO, "%s\n", error.text);
    _exit(127);
}

pid_t courier_start(const Courier *courier, const ProgramSpec *spec, int in, int out,
                    Error *error) {
    const pid_t parent = getpid(), pid = fork();
    if (pid == 0)
        become_program(courier, spec, in, out, parent);
    if (pid < 0)
        error_errno(error, "cannot start %s", spec->argv[0]);
    return pid;
}

bool courier_wait(pid_t pid) {
    int status;
    return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0;
}

/* Into a file, since a credential helper may leave a daemon behind that would hold a pipe open. */
bool courier_run(const Courier *courier, const ProgramSpec *spec, Buf *out) {
    AUTO_CLOSE int input = memfd_create("input", MFD_CLOEXEC);
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
    return input >= 0 && output >= 0 && fd_write_all(input, spec->input, IGNORE_ERROR) &&
           lseek(input, 0, SEEK_SET) == 0 &&
           courier_wait(courier_start(courier, spec, input, output, IGNORE_ERROR)) &&
           lseek(output, 0, SEEK_SET) == 0 &&
           fd_read_all(output, MAX_OUTPUT_BYTES, out, IGNORE_ERROR);
}
