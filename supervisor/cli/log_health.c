#include "supervisor/cli/log_health.h"

#include "protocol/json/splice.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

/* One that is stopping does not answer at all. */
#define SUPERVISOR_WAIT_MS 5000

static bool ask_supervisor(Link *link, Health *health, Error *error) {
    link_send(link, status_get);
    for (const Message *message; (message = answer_next(link, SUPERVISOR_WAIT_MS, error));)
        if (message->type == MESSAGE_store_health && health_read(health, &message->store_health))
            return true;
    return false;
}

static _Noreturn void become_examiner(const Options *options, int link, bool with_key) {
    if (options->config)
        setenv("POSTERN_CONFIG", options->config, 1);
    if (options->state_dir)
        setenv("POSTERN_STATE_DIR", options->state_dir, 1);
    /* It logs what it finds, which the caller shows already. */
    if (dup2(link, STDOUT_FILENO) >= 0 &&
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO) >= 0)
        executable_exec("postern-auditd", LIST(HEALTH_EXAMINE, with_key ? "key" : NULL),
                        IGNORE_ERROR);
    _exit(EXIT_FAILURE);
}

static bool examine_store(const Options *options, bool with_key, Health *health, Error *error) {
    int ends[2];
    if (!link_pair(ends, error))
        return false;
    pid_t pid = fork();
    if (pid == 0)
        become_examiner(options, ends[1], with_key);
    close_fd(&ends[1]);
    AUTO(Link) *link = link_new(ends[0], ROLE_CLI, ROLE_AUDITD, NULL);
    const Message *message = link_wait(link, -1, error);
    if (pid > 0)
        waitpid(pid, NULL, 0);
    return (message && message->type == MESSAGE_store_health &&
            health_read(health, &message->store_health)) ||
           error_set(error, "this account cannot examine the store");
}

bool log_health_is_bad(const Health *health) {
    return !health->recording || health->state == HEALTH_DAMAGED;
}

bool log_health_find(const Options *options, Health *health, Error *error) {
    bool absent;
    Health of_files;
    AUTO(Link) *link = connect_running(options, &absent, error);
    if (!link || !ask_supervisor(link, health, error))
        return (absent || (link && error->code == ERROR_CLOSED)) &&
               examine_store(options, true, health, error);
    /* The supervisor may have a key that this command's environment lacks. */
    if (!log_health_is_bad(health) && examine_store(options, false, &of_files, error) &&
        of_files.state == HEALTH_DAMAGED)
        *health = of_files;
    return true;
}

void log_health_add_json(Buf *out, const Health *health) {
    bool well = health->state == HEALTH_OK;
    json_open(out, "audit", '{');
    json_add_text(out, "state", health_state_name(health->state));
    json_add_bool(out, "recording", health->recording);
    json_add_text(out, "problem", well ? NULL : health->problem.text);
    json_add_text(out, "remedy", well ? NULL : health->remedy.text);
    buf_putc(out, '}');
}

void log_health_say(const Health *health) {
    if (health->state == HEALTH_OK) {
        say("Audit log   ok");
        return;
    }
    say("Audit log   %s: %s",
        health->recording ? "needs attention" : "cannot record, so calls are refused",
        health->problem.text);
    say("       fix: %s", health->remedy.text);
}
