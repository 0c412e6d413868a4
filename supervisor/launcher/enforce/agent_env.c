#include "supervisor/launcher/enforce/agent_env.h"

#include "protocol/base/file.h"
#include "protocol/ipc/control.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SETTINGS_FILE "agent.json"

bool agent_env_is_wanted(const LaunchSpec *launch) {
    return launch->agent || launch->tools;
}

static const char *socket_variable(const LaunchSpec *launch) {
    return launch->agent ? RUN_SOCKET_VARIABLE : TOOLS_SOCKET_VARIABLE;
}

/* A script, since agents give their servers few of their variables. */
static bool write_command(const LaunchSpec *launch, const char *folder, Error *error) {
    AUTO_FREE char *bin = path_join(folder, "bin");
    AUTO_FREE char *program = executable_path("postern");
    SCOPED(Buf) script = {0};
    AUTO_FREE char *socket = path_join(folder, AGENT_ENV_SOCKET);
    buf_printf(&script, "#!/bin/sh\n%s=", socket_variable(launch));
    buf_put_shell_word(&script, socket);
    buf_puts(&script, " exec ");
    buf_put_shell_word(&script, program);
    buf_puts(&script, " \"$@\"\n");
    mkdir(bin, 0755);
    return file_create(bin, "postern", buf_str(&script), 0555, error);
}

bool agent_env_populate(const LaunchSpec *launch, const char *folder, Error *error) {
    AUTO_CLOSE int listener = AGENT_ENV_SOCKET_FD;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s/" AGENT_ENV_SOCKET, folder);
    /* Only this sandbox can enter the folder. */
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        chmod(address.sun_path, 0666) < 0 || listen(listener, SOMAXCONN) < 0)
        return error_errno(error, "cannot make the run's socket");
    return write_command(launch, folder, error) &&
           (!launch->agent || file_create(folder, SETTINGS_FILE, launch->settings, 0444, error));
}

void agent_env_variables(const Sandbox *sandbox, Strings *env) {
    strings_add_owned(env, xprintf("%s=%s/" AGENT_ENV_SOCKET,
                                   socket_variable(sandbox->plan->launch), sandbox->settings));
    VEC_EACH (entry, env) {
        if (!starts_with(*entry, "PATH="))
            continue;
        AUTO_FREE char *old = *entry;
        *entry = xprintf("PATH=%s/bin:%s", sandbox->settings, old + strlen("PATH="));
    }
}

void agent_env_argv(const Sandbox *sandbox, Strings *argv) {
    strings_add_owned(argv, executable_path("postern"));
    strings_add(argv, "--inside");
    strings_add_owned(argv, path_join(sandbox->settings, SETTINGS_FILE));
    strings_add(argv, sandbox->plan->program);
    strings_add_all(argv, sandbox->plan->launch->argv);
}

int agent_env_terminal(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (isatty(fd))
            return fd;
    return -1;
}

bool agent_env_take_terminal(Error *error) {
    int fd = agent_env_terminal();
    return fd < 0 || ioctl(fd, TIOCSCTTY, 0) == 0 ||
           error_errno(error, "cannot give the agent its terminal");
}

char *agent_env_terminal_path(void) {
    char path[64];
    int fd = agent_env_terminal();
    bool named = fd >= 0 && ttyname_r(fd, path, sizeof(path)) == 0;
    return named && starts_with(path, "/dev/pts/") ? xstrdup(path) : NULL;
}
