/* postern-console: the web page. `postern console` starts it, and hands it all that it has. */
#include "auditd/console/confinement.h"
#include "auditd/console/console.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"

static void start(Message_console_start *message) {
    Error error;
    gate_set_up(message->token, (unsigned)message->port);
    console.audit_log = log_open(message, &error);
    if (!console.audit_log || !routes_listen(steal_fd(&message->listener), &error))
        log_fatal("%s", error.text);
    link_send_message(console.parent, &(Message){.type = MESSAGE_console_ready});
}

static bool on_message(void *context UNUSED, Message *message) {
    if ((message->type == MESSAGE_console_start) != !console.audit_log)
        return false;
    switch (message->type) {
    case MESSAGE_console_start:
        start(&message->console_start);
        return true;
    case MESSAGE_console_connected:
        page_connected(message->console_connected.page, steal_fd(&message->console_connected.link));
        return true;
    case MESSAGE_console_unconnected:
        page_unconnected(message->console_unconnected.page, message->console_unconnected.problem);
        return true;
    case MESSAGE_console_job_ended:
        job_ended(message->console_job_ended.job, message->console_job_ended.ok,
                  message->console_job_ended.problem);
        return true;
    default:
        return false;
    }
}

static void on_closed(void *context UNUSED, const char *fault) {
    if (fault)
        log_fatal("%s", fault);
    event_base_loopbreak(loop());
}

int main(int argc, char **argv) {
    Error error;
    ChildStart account;
    if (!child_start_parse(&account, argc, argv)) {
        log_line("this is a part of Postern: run `postern console`");
        return 2;
    }
    if (!console_confine(&account, &error))
        log_fatal("%s", error.text);
    console.parent =
        link_new(CHILD_LINK_FD, ROLE_CONSOLE, ROLE_CLI, &(LinkHandler){on_message, on_closed});
    return event_base_dispatch(loop()) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
