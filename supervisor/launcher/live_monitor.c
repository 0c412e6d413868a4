/*
 * The launcher's side of a sandbox's monitor.
 *
 * A program's end goes from the init process to the monitor, which settles what the program did and
 * sends the message back. All else that the monitor says is passed on to the supervisor in order,
 * and so arrives before that end.
 */
#include "supervisor/launcher/launcher.h"

#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "supervisor/launcher/enforce/home_guard.h"
#include "supervisor/launcher/enforce/writable.h"
#include "supervisor/launcher/monitor_feed.h"

#include <fcntl.h>
#include <unistd.h>

/* Less than the supervisor allows a launcher for a stop. */
#define CLOSE_WAIT_MS 3000

static bool is_end(const Message *message) {
    return message->type == MESSAGE_process_ended || message->type == MESSAGE_leftovers_ended;
}

static void pass_on(Message *message) {
    link_send_message(launcher.supervisor, message);
    const MessageFds fds = message_fds(message);
    for (size_t i = 0; i < fds.count; i++)
        *fds.data[i] = -1;
}

static bool on_message(void *live, Message *message) {
    if (is_end(message))
        return programs_take(live, message);
    ((LiveSandbox *)live)->reports_due &= message->type != MESSAGE_monitor_closed;
    if (message->type == MESSAGE_monitor_closed) /* unasked, as the init process ended or stopped */
        live_sandbox_end(live, "the sandbox's first process was killed");
    else if (message->type == MESSAGE_flushed)
        monitor_feed_take_flushed(live, message->flushed.id);
    else
        pass_on(message);
    return true;
}

static void on_closed(void *context, const char *fault) {
    LiveSandbox *live = context;
    link_free(steal(&live->monitor));
    live_sandbox_end(live, fault ?: "the sandbox's monitor was killed");
}

/* Has the monitor make the changes to this folder or file. */
static bool watch(const LiveSandbox *live, const char *path) {
    struct stat status;
    reach_as_caller(&live->built->launch);
    const bool is_folder = lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
    AUTO_FREE char *folder = is_folder ? xstrdup(path) : path_parent(path);
    const int outside = open_real(folder, O_PATH);
    reach_as_launcher();
    return outside >= 0 && link_send(live->monitor, monitor_watch, .path = path, .folder = folder,
                                     .outside = outside);
}

void live_monitor_open(LiveSandbox *live) {
    const Plan *plan = &live->built->plan;
    const bool namespaces = live->sandbox.kind == SANDBOX_NAMESPACES;
    SCOPED(Writable) writable = {0};
    if (!live->sandbox.monitored)
        return;
    writable_find(&writable, &live->sandbox);
    live->monitor = link_new(steal_fd(&live->init.monitor), ROLE_LAUNCHER, ROLE_MONITOR,
                             &(LinkHandler){on_message, on_closed, live});
    live->reports_due = true;
    monitor_feed_open(live);
    LIST_EACH (path, strings_list(&writable.watched))
        if (!watch(live, path))
            log_line("cannot watch %s, so nothing can be written there", path);
    link_send(live->monitor, monitor_open, .launch = buf_str(&live->built->frame),
              .namespaces = namespaces, .served = strings_list(&writable.served),
              .direct = strings_list(&writable.direct),
              .alias_sources = namespaces ? strings_list(&plan->alias_sources) : NULL,
              .alias_places = namespaces ? strings_list(&plan->alias_places) : NULL,
              .home = namespaces ? plan->home : "",
              .guards_home = namespaces && home_guard_is_due(plan),
              .listener = steal_fd(&live->init.listener));
}

void live_monitor_begin(const LiveSandbox *live, const LaunchSpec *launch) {
    link_send(live->monitor, monitor_guard, .guarded = strings_list(&live->newest->plan.guarded));
    link_send(live->monitor, monitor_begin, .id = launch->id, .call_id = launch->call_id,
              .run = launch->run, .argv = launch->argv, .cwd = launch->cwd,
              .agent_rules = launch->agent_rules, .approved = launch->approved,
              .evidence = launch->evidence);
}

bool live_monitor_take(void *context, Message *message) {
    const LiveSandbox *live = context;
    if (!live->monitor || !is_end(message))
        return programs_take(context, message);
    link_send_message(live->monitor, message);
    return true;
}

static void await_close(LiveSandbox *live) {
    const uint64_t deadline = clock_ms() + CLOSE_WAIT_MS;
    AUTO(Link) *link = steal(&live->monitor);
    if (!link_send(link, monitor_close))
        return;
    for (uint64_t now; (now = clock_ms()) < deadline;) {
        Message *message = link_wait(link, (int)(deadline - now), IGNORE_ERROR);
        if (!message || message->type == MESSAGE_monitor_closed) {
            live->reports_due &= !message;
            return;
        }
        if (!is_end(message) && message->type != MESSAGE_flushed)
            pass_on(message);
    }
}

void live_monitor_close(LiveSandbox *live) {
    await_close(live);
    monitor_feed_forget(live);
}
