#include "broker/daemon/frontend/status.h"

#include "broker/daemon/call/job.h"

/* Keeps the report under its message's cap. */
#define MAX_LIST_BYTES (400 * KIB)
#define MAX_REPORT_BYTES (1000 * KIB)
#define MAX_PROBLEM_BYTES (2 * KIB)

static const char *state_of(const Upstream *upstream) {
    if (upstream->state == UPSTREAM_READY)
        return "ready";
    if (upstream->state == UPSTREAM_STARTING)
        return "starting";
    return upstream->problem ? "failed" : "stopped";
}

static void put_server(Buf *out, const char *name, const Upstream *upstream, const char *off) {
    const char *problem = upstream ? upstream->problem : off;
    if (out->len > MAX_LIST_BYTES)
        return;
    json_add_spliced(out, str("{"));
    json_add_text(out, "name", name);
    json_add_text(out, "state", upstream ? state_of(upstream) : off ? "off" : "stopped");
    json_add_text(out, "era", upstream ? upstream->version : NULL);
    json_add_number(out, "tools",
                    upstream && upstream->catalog ? upstream->catalog->tools.count : 0);
    if (problem)
        json_add_string(out, "problem", str_head(str(problem), MAX_PROBLEM_BYTES));
    buf_putc(out, '}');
}

static void put_servers(Buf *out) {
    SCOPED(Map) pooled = {0};
    const Upstream *upstream;
    TAILQ_FOREACH (upstream, &pool, entry) {
        map_put(&pooled, str(upstream->name), out);
        put_server(out, upstream->name, upstream, NULL);
    }
    if (broker.ctx.workspace[0])
        VEC_EACH (server, &broker.config->servers)
            if (!map_get(&pooled, str(server->name)))
                put_server(out, server->name, NULL, pool_why_off(server->name));
}

static void put_run(Buf *out, const AgentSession *session) {
    const Run *run = session->run;
    json_add_spliced(out, str("{"));
    json_add_text(out, "id", run->id);
    json_add_text(out, "verb", session_verb_name(session->verb));
    json_add_text(out, "user", run->caller.user ? run->caller.user : broker.ctx.user);
    json_add_text(out, "client", session->client ? session->client : "");
    json_add_number(out, "listed", view_count(run));
    json_add_number(out, "overflow", run->view.overflow);
    json_add_number(out, "calls", run->calls);
    json_add_number(out, "open_calls", session->call_count + session->held_commands);
    buf_putc(out, '}');
}

void status_report(uint64_t id) {
    SCOPED(Buf) out = {0};
    buf_puts(&out, "{\"servers\":[");
    put_servers(&out);
    buf_puts(&out, "],\"runs\":[");
    const AgentSession *session;
    TAILQ_FOREACH (session, &sessions, entry)
        if (session_is_open(session) && !session_is_inner(session) && out.len < 2 * MAX_LIST_BYTES)
            put_run(&out, session);
    buf_puts(&out, "],\"jobs\":[");
    jobs_put_running(&out, MAX_REPORT_BYTES);
    buf_puts(&out, "]}");
    link_send(broker.supervisor, status_report, .id = id, .json = buf_str(&out));
}
