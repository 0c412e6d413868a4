/* The life of a server's process. */
#include "broker/daemon/upstream/pool.h"
#include "broker/daemon/upstream/subscription.h"
#include "broker/daemon/upstream/watch.h"
#include "protocol/base/log.h"

#define KEPT_NODES 4096
/* How long the exit status is awaited once a pipe has closed. */
#define EXIT_GRACE_MS 1000

Timeouts upstream_timeouts(const Upstream *upstream) {
    const ServerConfig *server = config_server(broker.config, upstream->name);
    return server ? server->timeouts : broker.config->timeouts;
}
#define MAX_SHOWN_REFUSALS 3

static void drop_process(Upstream *upstream, const char *problem) {
    uint64_t written = upstream->stream ? stream_written(upstream->stream) : 0;
    if (upstream->process.id)
        link_send(broker.supervisor, process_stop, .id = upstream->process.id);
    pending_ipc_close(&upstream->process);
    hints_cancel(&upstream->hints);
    stream_free(steal(&upstream->stream));
    timer_stop(upstream->watchdog);
    handshake_clear(upstream);
    subscription_free(steal(&upstream->list_changes));
    listing_clear(upstream);
    offers_clear(upstream);
    catalog_unref(steal(&upstream->catalog));
    upstream->state = UPSTREAM_STOPPED;
    upstream->version = NULL;
    requests_lose(upstream, problem, written);
}

void upstream_stop(Upstream *upstream, const char *problem) {
    if (upstream->state == UPSTREAM_STOPPED)
        return;
    server_log_stop(&upstream->server_log);
    if (problem) {
        SCOPED(Buf) whole = {0};
        buf_puts(&whole, problem);
        log_line("%s: %s", upstream->name, problem);
        server_log_put_tail(&upstream->server_log, &whole);
        free(upstream->problem);
        upstream->problem = buf_take(&whole);
        upstream->failed_starts += !upstream->catalog;
        breaker_note(&upstream->breaker, false);
    }
    upstream->skip_probe = false;
    drop_process(upstream, problem ? upstream->problem : "it was stopped");
    pool_review(upstream);
    broker_wake();
}

static void on_line(void *context, char *line, size_t len) {
    Upstream *upstream = context;
    if (upstream->state == UPSTREAM_READY)
        timer_stop(upstream->watchdog);
    requests_take_line(upstream, line, len);
    if (upstream->doc.nodes.cap > KEPT_NODES)
        json_doc_clear(&upstream->doc);
}

static void on_oversize(void *upstream, const Sniff *sniff) {
    requests_take_oversize(upstream, sniff);
}

static void on_pipe_closed(void *context) {
    Upstream *upstream = context;
    if (upstream->state == UPSTREAM_ENDING)
        return;
    upstream->state = UPSTREAM_ENDING;
    timer_start(upstream->watchdog, EXIT_GRACE_MS);
}

static void on_started(Upstream *upstream, Message_process_started *pipes) {
    upstream->stream = stream_new(
        steal_fd(&pipes->out), steal_fd(&pipes->in),
        (StreamHandler){on_line, on_oversize, on_pipe_closed, on_pipe_closed, NULL, upstream});
    server_log_listen(&upstream->server_log, steal_fd(&pipes->err));
    if (upstream->remote)
        timer_start(upstream->watchdog, upstream_timeouts(upstream).connect);
    handshake_begin(upstream);
}

void upstream_restart(Upstream *upstream) {
    drop_process(upstream, "");
    upstream_start(upstream);
}

static void on_diagnosed(void *upstream, const Message_process_ended *ended) {
    SCOPED(Buf) words = {0};
    if (ended->problem[0])
        buf_puts(&words, ended->problem);
    else if (ended->signal)
        buf_printf(&words, "it was killed by signal %d", (int)ended->signal);
    else
        buf_printf(&words, "it exited with status %d", (int)ended->status);
    for (size_t i = 0; i < MIN(list_count(ended->refusals), MAX_SHOWN_REFUSALS); i++)
        buf_printf(&words, " (%s)", ended->refusals[i]);
    upstream_stop(upstream, buf_text(&words));
}

static void on_ended(Upstream *upstream, const Message_process_ended *ended) {
    uint64_t starts = upstream->starts;
    pending_ipc_close(&upstream->process);
    if (upstream->stream)
        stream_read_rest(upstream->stream);
    if (upstream->starts != starts || upstream->state == UPSTREAM_STOPPED ||
        (ended->ran && handshake_retry(upstream)))
        return;
    upstream->state = UPSTREAM_ENDING;
    timer_stop(upstream->watchdog);
    server_log_stop(&upstream->server_log);
    hints_add(&upstream->hints,
              &(HintSubject){.server = upstream->name,
                             .cwd = upstream->cwd,
                             .granted = strings_list(&upstream->roots),
                             .err = buf_str(&upstream->server_log.tail)},
              ended, on_diagnosed, upstream);
}

static void take_serving_page(Upstream *upstream, int page) {
    serving_page_free(upstream->conduct.page);
    upstream->conduct.page = must(serving_page_map(page));
}

static void on_process_update(void *context, Message *message) {
    Upstream *upstream = context;
    if (message->type == MESSAGE_process_started && !upstream->stream)
        on_started(upstream, &message->process_started);
    else if (message->type == MESSAGE_process_ended)
        on_ended(upstream, &message->process_ended);
    else if (message->type == MESSAGE_serving_page)
        take_serving_page(upstream, message->serving_page.page);
    else if (message->type == MESSAGE_boundary_wait && upstream->state == UPSTREAM_STARTING)
        timer_start(upstream->watchdog,
                    upstream_timeouts(upstream).start + (message->boundary_wait.approval[0]
                                                             ? broker.config->timeouts.approval
                                                             : 0));
    else if (message->type == MESSAGE_server_reclaim)
        pool_reclaim(upstream);
}

void upstream_start(Upstream *upstream) {
    if (upstream->state != UPSTREAM_STOPPED)
        return;
    upstream->state = UPSTREAM_STARTING;
    upstream->starts++;
    upstream->start_timed_out = NULL;
    timer_start(upstream->watchdog, upstream_timeouts(upstream).start);
    link_send(
        broker.supervisor, server_start,
        .id = pending_ipc_open(&upstream->process, ROLE_SUPERVISOR, on_process_update, upstream),
        .key = upstream->key);
}

void upstream_became_ready(Upstream *upstream) {
    upstream->state = UPSTREAM_READY;
    upstream->skip_probe = false;
    free(steal(&upstream->problem));
    timer_stop(upstream->watchdog);
    pool_note_use(upstream);
    watches_renew(upstream);
}

void upstream_check_alive(Upstream *upstream) {
    if (upstream->state != UPSTREAM_READY || timer_running(upstream->watchdog))
        return;
    /* Any line at all will do. */
    request_post(upstream, upstream->stateless ? "server/discover" : "ping", (Str){0});
    timer_start(upstream->watchdog, upstream_timeouts(upstream).connect);
}

void upstream_ask_for_logs(Upstream *upstream, Buf *meta) {
    if (!upstream->can.logging)
        return;
    if (upstream->stateless)
        json_add_text(meta, MCP_META "logLevel", "debug");
    else if (upstream->logs_asked != upstream->starts)
        request_post(upstream, "logging/setLevel", str("\"level\":\"debug\""));
    upstream->logs_asked = upstream->starts;
}

static void on_watchdog(void *context) {
    Upstream *upstream = context;
    Error problem;
    if (upstream->state == UPSTREAM_ENDING) {
        if (!handshake_retry(upstream))
            upstream_stop(upstream, "it closed its connection");
    } else if (upstream->state == UPSTREAM_STARTING) {
        bool connecting = upstream->remote && !upstream->version;
        Timeouts timeouts = upstream_timeouts(upstream);
        upstream->start_timed_out = connecting ? "connect" : "start";
        error_set(&problem, "it was not ready within %g s (timeouts.%s)",
                  (double)(connecting ? timeouts.connect : timeouts.start) / 1000,
                  upstream->start_timed_out);
        upstream_stop(upstream, problem.text);
    } else {
        upstream_stop(upstream, "it stopped answering, so Postern ended it");
        if (!upstream->retired && !breaker_wait_ms(&upstream->breaker))
            upstream_start(upstream);
    }
}

Upstream *upstream_new(const Message_binding *binding) {
    Upstream *upstream = NEW(Upstream);
    upstream->name = xstrdup(binding->server);
    upstream->key = xstrdup(binding->key);
    upstream->identity = xstrdup(binding->identity);
    upstream->cwd = xstrdup(binding->cwd);
    const ServerConfig *server = config_server(broker.config, binding->server);
    upstream->remote = server && server->remote;
    strings_add_all(&upstream->roots, binding->roots);
    strings_add_all(&upstream->writable, binding->writable);
    upstream->server_log.server = upstream->name;
    upstream->watchdog = timer_new(on_watchdog, upstream);
    TAILQ_INIT(&upstream->requests);
    TAILQ_INIT(&upstream->abandoned);
    TAILQ_INIT(&upstream->watches);
    return upstream;
}

void upstream_free(Upstream *upstream) {
    serving_page_free(steal(&upstream->conduct.page));
    drop_process(upstream, "it was stopped");
    server_log_clear(&upstream->server_log);
    json_doc_clear(&upstream->doc);
    timer_free(upstream->watchdog);
    strings_clear(&upstream->roots);
    strings_clear(&upstream->writable);
    free(upstream->name);
    free(upstream->key);
    free(upstream->identity);
    free(upstream->cwd);
    free(upstream->problem);
    free(upstream->instructions);
    free(upstream);
}
