#include "protocol/ipc/places.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

/* Follows links as far as the path exists, so that two spellings of one file compare equal. */
static char *path_settle(const char *absolute) {
    char *real = realpath(absolute, NULL);
    if (real)
        return real;
    const char *name = strrchr(absolute, '/');
    AUTO_FREE char *parent = str_dup((Str){absolute, MAX((size_t)(name - absolute), 1)});
    AUTO_FREE char *folder = path_settle(parent);
    if (streq(name, "/") || streq(name, "/."))
        return steal(&folder);
    return xprintf("%s%s", streq(folder, "/") ? "" : folder, name);
}

static char *path_absolute(const char *path, Error *error) {
    if (path[0] == '/')
        return path_settle(path);
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    if (!cwd) {
        error_errno(error, "cannot find the current folder");
        return NULL;
    }
    AUTO_FREE char *joined = xprintf("%s/%s", cwd, path);
    return path_settle(joined);
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

char *home_choose(Error *error) {
    const char *home = variable("HOME");
    if (!home || home[0] != '/') {
        const struct passwd *account = getpwuid(geteuid());
        home = account ? account->pw_dir : NULL;
    }
    if (home && home[0] == '/')
        return path_settle(home);
    error_set(error, "cannot find your home folder: set HOME");
    return NULL;
}

static char *xdg_path(const char *name, const char *in_home, const char *rest, Error *error) {
    const char *base = variable(name);
    if (base && base[0] == '/')
        return xprintf("%s/%s", base, rest);
    AUTO_FREE char *home = home_choose(error);
    return home ? xprintf("%s/%s/%s", home, in_home, rest) : NULL;
}

bool config_path_named(const char *flag) {
    return flag || variable("POSTERN_CONFIG");
}

char *config_name_choose(const char *flag, Error *error) {
    if (!config_path_named(flag))
        return xdg_path("XDG_CONFIG_HOME", ".config", "postern/config.json", error);
    const char *name = flag ? flag : variable("POSTERN_CONFIG");
    if (name[0] == '/')
        return xstrdup(name);
    AUTO_FREE char *cwd = path_absolute(".", error);
    return cwd ? xprintf("%s/%s", cwd, name) : NULL;
}

char *config_path_choose(const char *flag, Error *error) {
    AUTO_FREE char *name = config_name_choose(flag, error);
    return name ? path_settle(name) : NULL;
}

bool state_is_system(const char *state_dir) {
    AUTO_FREE char *mark = xprintf("%s/" STATE_SYSTEM, state_dir);
    struct stat status;
    return lstat(mark, &status) == 0 && status.st_uid == 0;
}

char *state_dir_choose(const char *flag, Error *error) {
    const char *named = flag ? flag : variable("POSTERN_STATE_DIR");
    if (named || geteuid() == 0 || state_is_system(SYSTEM_STATE_DIR))
        return path_absolute(named ? named : SYSTEM_STATE_DIR, error);
    AUTO_FREE char *path = xdg_path("XDG_STATE_HOME", ".local/state", "postern", error);
    return path ? path_settle(path) : NULL;
}

char *store_log_path(const char *state_dir, bool copy) {
    struct stat status;
    AUTO_FREE char *store = xprintf("%s/" STATE_STORE, state_dir);
    AUTO_FREE char *bare = xprintf("%s/" STORE_LOG, state_dir);
    if (copy && stat(state_dir, &status) == 0 && S_ISREG(status.st_mode))
        return realpath(state_dir, NULL) ?: xstrdup(state_dir);
    return copy && access(store, F_OK) < 0 && access(bare, F_OK) == 0
               ? steal(&bare)
               : xprintf("%s/" STORE_LOG, store);
}

const char *tools_socket(void) {
    return variable(TOOLS_SOCKET_VARIABLE);
}

const char *run_socket(void) {
    return variable(RUN_SOCKET_VARIABLE);
}
