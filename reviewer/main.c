/* postern-reviewer: the only process that looks at a workspace. */
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/policy/diagnosis.h"
#include "protocol/shell/resolve.h"
#include "reviewer/confinement.h"
#include "reviewer/judge.h"

#include <sys/stat.h>

#define FLUSH_MAX_MS 5000

/* A wait for the records so far to reach the disk. */
typedef struct Flush {
    Reviewer *reviewer;
    uint64_t id;
    StoreWait *wait;
    Timer *timer;
} Flush;

static void on_flushed(void *context, const char *problem) {
    Flush *flush = context;
    link_send(flush->reviewer->supervisor, flushed, .id = flush->id,
              .problem = problem ? problem : "");
    timer_free(flush->timer);
    free(flush);
}

static void on_flush_late(void *context) {
    Flush *flush = context;
    store_cancel(&flush->wait);
    on_flushed(flush, "auditd did not answer the reviewer");
}

static void flush_start(Reviewer *reviewer, uint64_t id) {
    Flush *flush = NEW(Flush);
    *flush = (Flush){reviewer, id, .timer = timer_new(on_flush_late, flush)};
    timer_start(flush->timer, FLUSH_MAX_MS);
    flush->wait = store_sync(reviewer->store, on_flushed, flush);
}

static void on_drain_progress(void *context, bool drained) {
    const Reviewer *reviewer = context;
    if (drained)
        exit(0);
    link_send(reviewer->supervisor, draining);
}

static void find_paths(const Reviewer *reviewer, const Message_paths_find *request) {
    SCOPED(Buf) presences = {0};
    struct stat workspace = {0}, status;
    stat(".", &workspace);
    LIST_EACH (path, request->paths) {
        const Presence presence = stat(path, &status) < 0             ? PRESENCE_NONE
                                  : status.st_uid == workspace.st_uid ? PRESENCE_OWN
                                  : status.st_mode & S_IROTH          ? PRESENCE_PUBLIC
                                                                      : PRESENCE_PRIVATE;
        buf_putc(&presences, (char)presence);
    }
    link_send(reviewer->broker, paths_found, .id = request->id, .presences = buf_str(&presences));
}

static bool on_broker_message(void *context, Message *message) {
    Reviewer *reviewer = context;
    if (message->type == MESSAGE_paths_find)
        find_paths(reviewer, &message->paths_find);
    if (message->type != MESSAGE_paths_resolve)
        return message->type == MESSAGE_paths_find;
    const size_t cap = message_rule(MESSAGE_paths_resolved)->cap;
    SCOPED(Strings) forms = {0};
    size_t bytes = 0;
    LIST_EACH (path, message->paths_resolve.paths) {
        /* Half of the answer is kept for the empty forms of paths that no longer fit. */
        if (bytes < cap / 2)
            resolve_argument(&reviewer->ctx, path, &forms);
        else
            resolve_forms(NULL, &forms);
        for (size_t i = forms.count - PATH_FORMS; i < forms.count; i++)
            bytes += strlen(forms.data[i]) + 4;
    }
    link_send(reviewer->broker, paths_resolved, .id = message->paths_resolve.id,
              .forms = strings_list(&forms));
    return true;
}

static void on_broker_closed(void *context, const char *fault) {
    Reviewer *reviewer = context;
    if (fault)
        link_send(reviewer->supervisor, peer_fault, .role = ROLE_BROKER, .fault = fault);
    link_free(steal(&reviewer->broker));
}

static bool wire(Reviewer *reviewer, Message_wire *message) {
    if (message->role == ROLE_AUDITD) {
        store_attach(reviewer->store, steal_fd(&message->link));
    } else if (message->role == ROLE_BROKER) {
        link_free(reviewer->broker);
        reviewer->broker = link_new(steal_fd(&message->link), ROLE_REVIEWER, ROLE_BROKER,
                                    &(LinkHandler){on_broker_message, on_broker_closed, reviewer});
        link_pause(reviewer->broker, !reviewer->config);
    } else if (message->role == ROLE_LAUNCHER && reviewer->config) {
        secrets_serve(reviewer->secrets, steal_fd(&message->link));
    }
    return message->link < 0;
}

static void configure(Reviewer *reviewer, const Message_configure *message) {
    Error error;
    config_free(reviewer->config);
    reviewer->config = config_receive(message->config, &error);
    if (!reviewer->config)
        log_fatal("cannot take the config: %s", error.text);
    workspace_context_clear(&reviewer->ctx);
    workspace_context_init(&reviewer->ctx, message);
    protections_free(reviewer->protections);
    reviewer->protections = protections_new(reviewer->config, &reviewer->ctx);
    secrets_configure(reviewer->secrets, reviewer->protections, &reviewer->ctx);
    if (reviewer->broker)
        link_pause(reviewer->broker, false);
}

static bool on_supervisor_message(void *context, Message *message) {
    Reviewer *reviewer = context;
    switch (message->type) {
    case MESSAGE_configure:
        configure(reviewer, &message->configure);
        return true;
    case MESSAGE_wire:
        return wire(reviewer, &message->wire);
    case MESSAGE_flush:
        flush_start(reviewer, message->flush.id);
        return true;
    case MESSAGE_wire_connector:
        connectors_attach(reviewer->connectors, message->wire_connector.connector,
                          steal_fd(&message->wire_connector.link));
        return true;
    case MESSAGE_command_judge:
        if (reviewer->config)
            judge_start(reviewer, &message->command_judge);
        return reviewer->config != NULL;
    case MESSAGE_command_forget:
        judge_forget(reviewer, message->command_forget.id);
        return true;
    case MESSAGE_finish:
        judge_forget_all(reviewer);
        store_drain(reviewer->store, on_drain_progress, reviewer);
        return true;
    default:
        return false;
    }
}

static void on_supervisor_closed(void *context UNUSED, const char *fault) {
    if (fault)
        log_fatal("%s", fault);
    exit(0);
}

int main(int argc, char **argv) {
    static Reviewer reviewer;
    ChildStart start;
    Error error;
    if (!child_start_parse(&start, argc, argv)) {
        log_line("this program is started by postern-supervisor");
        return 2;
    }
    if (!reviewer_confine(&start, &error))
        log_fatal("%s", error.text);
    reviewer.store = store_new(ROLE_REVIEWER);
    reviewer.supervisor =
        link_new(CHILD_LINK_FD, ROLE_REVIEWER, ROLE_SUPERVISOR,
                 &(LinkHandler){on_supervisor_message, on_supervisor_closed, &reviewer});
    reviewer.connectors = connectors_new(reviewer.supervisor);
    reviewer.secrets = secrets_new(&reviewer_scope);
    TAILQ_INIT(&reviewer.judgements);
    link_send(reviewer.supervisor, ready);
    return event_base_dispatch(loop()) < 0;
}
