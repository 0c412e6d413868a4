/* serve, stop, reload and audit. */
#include "protocol/base/log.h"
#include "protocol/config/policy_files.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/monitoring/wind_down.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define USUAL_DRAIN_MS 120000

/* One that exits takes its socket away first. */
static bool was_killed(const Options *options) {
    bool absent;
    Error error;
    AUTO(Link) *link = connect_running(options, &absent, &error);
    return absent && error.code == ERROR_STALE_SOCKET;
}

/* Returns once it has gone. Fails if it refuses, or if the stop has lost records. */
static bool stop_with(const Options *options, Link *link, MessageType request, Error *error) {
    struct ucred peer = {0};
    getsockopt(link_fd(link), SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, peer.pid, 0);
    link_send_message(link, &(Message){.type = request});
    bool answered = false;
    while (answer_next(link, ANSWER_WAIT_MS, error))
        answered = true;
    if (error->code == ERROR_REFUSED)
        return false;
    /* Its socket closes a moment before its lock is free. Across pid namespaces, or on an old
     * kernel, the socket has to do. */
    if (error->code != ERROR_CLOSED ||
        (process >= 0 && poll(&(struct pollfd){process, POLLIN, 0}, 1, ANSWER_WAIT_MS) != 1))
        return error_prefix(error, "the supervisor (pid %d) has not stopped", peer.pid);
    return answered || !was_killed(options) ||
           error_set(error,
                     "the supervisor was killed while it stopped, so its last records may be "
                     "lost. `postern audit verify` shows any gap");
}

int serve_main(const Options *options) {
    Error error;
    bool absent;
    /* An earlier command may have left an idle one. If it stays, the new one says so. */
    Link *link = connect_running(options, &absent, &error);
    if (link)
        stop_with(options, link, MESSAGE_stop_idle, &error);
    link_free(link);
    supervisor_exec(options, options->system ? "system" : "serve", &error);
    return fail(&error);
}

int stop_main(const Options *options) {
    Error error;
    bool absent;
    const uint64_t limit_ms = options_timeout_ms(options, 1) ?: USUAL_DRAIN_MS;
    if (options->timeout && !options->drain)
        usage_error(options, "--timeout needs --drain");
    /* A link of its own, since a supervisor of another version closes it, and must stop all the
     * same. */
    AUTO(Link) *draining = options->drain ? connect_running(options, &absent, &error) : NULL;
    if (draining && !wind_down(draining, limit_ms, &error))
        log_line("cannot wait for running agents: %s", error.text);
    AUTO(Link) *link = connect_running(options, &absent, &error);
    if (absent)
        say("No supervisor is running.");
    return absent || (link && stop_with(options, link, MESSAGE_stop_all, &error)) ? EXIT_SUCCESS
                                                                                  : fail(&error);
}

/* Nothing needs reloading, but the person still wants to hear of a mistake. */
static int reload_without_supervisor(const PolicyPlace *place) {
    Error error;
    AUTO(ConfigFile) *file = policy_files_load(place, NULL, &error);
    if (!file)
        return fail(&error);
    say("No supervisor is running. The next one will read %s.", place->config_path);
    return EXIT_SUCCESS;
}

int reload_main(const Options *options) {
    Error error;
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, &error);
    AUTO_FREE char *path = state_dir ? config_path_choose(options->config, &error) : NULL;
    if (!path)
        return fail(&error);
    const PolicyPlace place = {path, state_dir, !config_path_named(options->config)};
    AUTO(Link) *link =
        control_connect(state_dir, config_path_named(options->config) ? path : "", &error);
    if (!link && !control_is_absent(&error))
        return fail(&error);
    if (!link)
        return reload_without_supervisor(&place);
    link_send_message(link, &(Message){.type = MESSAGE_reload});
    const Message *answer = answer_expect(link, MESSAGE_done, &error);
    if (!answer)
        return error.code == ERROR_CLOSED ? reload_without_supervisor(&place) : fail(&error);
    say("Reloaded %s.", answer->done.text);
    return EXIT_SUCCESS;
}

int audit_main(const Options *options) {
    Error error;
    /* These two may have come before the verb. */
    if (options->config)
        setenv("POSTERN_CONFIG", options->config, 1);
    if (options->state_dir)
        setenv("POSTERN_STATE_DIR", options->state_dir, 1);
    executable_exec("postern-auditd", options->help ? LIST("--help") : options->words, &error);
    return fail(&error);
}
