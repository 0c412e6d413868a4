#include "broker/daemon/frontend/supervisor_link.h"

#include "broker/daemon/call/call.h"
#include "broker/daemon/call/job.h"
#include "broker/daemon/call/notifications.h"
#include "broker/daemon/core/state_cache.h"
#include "broker/daemon/frontend/driver.h"
#include "broker/daemon/frontend/http/endpoint.h"
#include "broker/daemon/frontend/script_socket.h"
#include "broker/daemon/frontend/shared_proxy.h"
#include "broker/daemon/frontend/status.h"
#include "broker/daemon/upstream/request.h"
#include "protocol/base/log.h"

#include <unistd.h>

#define FINISH_WAIT_MS 3000

static Bindings staged; /* for the next session_open or session_rebind */
static Timer *finish_timer;
static bool finishing, draining;

static void on_drain_progress(void *context UNUSED, bool drained) {
    if (drained)
        _exit(0);
    link_send(broker.supervisor, draining);
}

/* Agents that have not taken their last replies by now are not waited for. */
static void exit_when_drained(void *context UNUSED) {
    if (draining)
        return;
    draining = true;
    TAILQ_EACH_SAFE (session, &sessions, entry)
        session_drop(session, session->ending);
    jobs_finish();
    store_drain(broker.store, on_drain_progress, NULL);
}

static void on_wake(void *context UNUSED) {
    sessions_poll();
    shared_proxies_poll();
    endpoints_poll();
    if (finishing && TAILQ_EMPTY(&sessions))
        exit_when_drained(NULL);
}

static void finish(void) {
    finishing = true;
    endpoints_finish();
    TAILQ_EACH_SAFE (session, &sessions, entry)
        session_finish(session, "Postern was stopped");
    timer_start(finish_timer, FINISH_WAIT_MS);
    broker_wake();
}

static bool on_reviewer_message(void *context UNUSED, Message *message) {
    if (message->type == MESSAGE_paths_found)
        return pending_ipc_deliver(ROLE_REVIEWER, message->paths_found.id, message);
    return message->type == MESSAGE_paths_resolved &&
           pending_ipc_deliver(ROLE_REVIEWER, message->paths_resolved.id, message);
}

static void on_reviewer_closed(void *context UNUSED, const char *fault) {
    if (fault)
        link_send(broker.supervisor, peer_fault, .role = ROLE_REVIEWER, .fault = fault);
    link_free(steal(&broker.reviewer));
    pending_ipc_abandon(ROLE_REVIEWER);
}

static bool wire(Message_wire *message) {
    if (message->role == ROLE_AUDITD) {
        store_attach(broker.store, steal_fd(&message->link));
    } else if (message->role == ROLE_REVIEWER) {
        on_reviewer_closed(NULL, NULL);
        broker.reviewer = link_new(steal_fd(&message->link), ROLE_BROKER, ROLE_REVIEWER,
                                   &(LinkHandler){on_reviewer_message, on_reviewer_closed});
        broker_wake();
    }
    return message->role == ROLE_AUDITD || message->role == ROLE_REVIEWER;
}

static void configure(const Message_configure *message) {
    Error error;
    Config *config = config_receive(message->config, &error);
    if (!config)
        log_fatal("cannot read the config: %s", error.text);
    if (broker.config) {
        policy_free(broker.policy);
        config_free(broker.config);
        workspace_context_clear(&broker.ctx);
    }
    if (message->cannot_approve)
        config->elicit = ELICIT_NONE;
    broker.config = config;
    streams_limit(config->limits.message_bytes);
    workspace_context_init(&broker.ctx, message);
    broker.policy = policy_new(config, &broker.ctx);
    if (++broker.generation == 1)
        state_cache_load();
    pool_configure();
    sessions_configure();
}

static void on_flushed(void *context, const char *problem) {
    AUTO_FREE uint64_t *id = context;
    link_send(broker.supervisor, flushed, .id = *id, .problem = problem);
}

static void flush(uint64_t id) {
    uint64_t *kept = NEW(uint64_t);
    *kept = id;
    store_sync(broker.store, on_flushed, kept);
}

static void open_session(Message_session_open *message) {
    redactor_add_fingerprints(broker.redactor, message->secrets);
    if (message->verb == SESSION_VERB_SHARED_PROXY)
        shared_proxy_open(message, &staged);
    else
        session_open_stream(message, &staged);
}

static void rebind_session(const Message_session_rebind *message) {
    AgentSession *session = session_by_id(message->session);
    redactor_add_fingerprints(broker.redactor, message->secrets);
    if (session)
        script_socket_rebind(session, &staged);
    bindings_clear(&staged);
    broker_wake();
}

static void close_session(uint64_t id) {
    AgentSession *session = session_by_id(id);
    if (session)
        session_drop(session, NULL);
    shared_proxy_close(id);
}

static bool on_supervisor_message(void *context UNUSED, Message *message) {
    if (!broker.config && message->type != MESSAGE_configure)
        return false;
    switch (message->type) {
    case MESSAGE_configure:
        configure(&message->configure);
        return true;
    case MESSAGE_wire:
        return wire(&message->wire);
    case MESSAGE_store_health:
        return store_take_health(broker.store, &message->store_health);
    case MESSAGE_flush:
        flush(message->flush.id);
        return true;
    case MESSAGE_status_ask:
        status_report(message->status_ask.id);
        return true;
    case MESSAGE_finish:
        finish();
        return true;
    case MESSAGE_mask:
        masker_add(broker.masker, message->mask.fingerprints);
        return true;
    case MESSAGE_binding:
        bindings_add(&staged, &message->binding);
        return true;
    case MESSAGE_session_open:
        if (!session_verb_is_valid(message->session_open.verb))
            return false;
        open_session(&message->session_open);
        return true;
    case MESSAGE_session_rebind:
        rebind_session(&message->session_rebind);
        return true;
    case MESSAGE_session_close:
        close_session(message->session_close.session);
        return true;
    case MESSAGE_server_reclaim:
        return pending_ipc_deliver(ROLE_SUPERVISOR, message->server_reclaim.id, message);
    case MESSAGE_command_verdict:
        return pending_ipc_deliver(ROLE_SUPERVISOR, message->command_verdict.id, message);
    case MESSAGE_serving_page:
        return pending_ipc_deliver(ROLE_SUPERVISOR, message->serving_page.id, message);
    case MESSAGE_process_changed:
        return pending_ipc_deliver(ROLE_SUPERVISOR, message->process_changed.id, message);
    case MESSAGE_process_started:
        return pending_ipc_deliver(ROLE_SUPERVISOR, message->process_started.id, message);
    case MESSAGE_process_ended:
        return pending_ipc_deliver(ROLE_SUPERVISOR, message->process_ended.id, message);
    case MESSAGE_leftovers_ended:
        return pending_ipc_deliver(ROLE_SUPERVISOR, message->leftovers_ended.id, message);
    case MESSAGE_boundary_wait:
        calls_take_wait(&message->boundary_wait);
        return pending_ipc_deliver(ROLE_SUPERVISOR, message->boundary_wait.id, message);
    case MESSAGE_boundary_refused:
        calls_take_refusal(&message->boundary_refused);
        return pending_ipc_deliver(ROLE_SUPERVISOR, message->boundary_refused.id, message);
    case MESSAGE_script_socket:
        script_socket_listen(&message->script_socket);
        return true;
    case MESSAGE_job_stop:
        jobs_stop_for_person(&message->job_stop);
        return true;
    case MESSAGE_grant_saved:
        broker.generation++;
        broker_wake();
        return true;
    case MESSAGE_approval_update:
        return pending_ipc_deliver(ROLE_SUPERVISOR, message->approval_update.id, message);
    default:
        return endpoints_take(message, &staged);
    }
}

static void on_supervisor_closed(void *context UNUSED, const char *fault) {
    log_fatal("%s", fault ? fault : "the supervisor has gone");
}

void broker_start(int supervisor_fd) {
    broker.supervisor = link_new(supervisor_fd, ROLE_BROKER, ROLE_SUPERVISOR,
                                 &(LinkHandler){on_supervisor_message, on_supervisor_closed});
    broker.store = store_new(ROLE_BROKER);
    broker.redactor = redactor_new(NULL);
    broker.masker = masker_new();
    broker.wake = timer_new(on_wake, NULL);
    finish_timer = timer_new(exit_when_drained, NULL);
    requests_on_stray_notice(notifications_take_stray_notice);
    store_watch(broker.store, broker_wake);
    link_send(broker.supervisor, ready);
}
