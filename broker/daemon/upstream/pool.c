#include "broker/daemon/upstream/pool.h"

#define REPORT_GAP_MS 1000

Pool pool = TAILQ_HEAD_INITIALIZER(pool);

static Map why_off;

static void on_review(void *context) {
    Upstream *upstream = context;
    uint64_t keep_ms = broker.config->timeouts.reclaim, idle_ms = clock_ms() - upstream->used_ms;
    if (upstream->calls > 0)
        return;
    if (upstream->state != UPSTREAM_STOPPED && !upstream->retired) {
        if (upstream->state != UPSTREAM_READY)
            return;
        if (idle_ms < keep_ms) {
            timer_start(upstream->reclaim, keep_ms - idle_ms);
            return;
        }
    }
    upstream_stop(upstream, NULL);
    if (upstream->references > 0)
        return;
    /* A run of failures is remembered for a while, or each new connection would start afresh. */
    if (upstream->breaker.failures > 0 && !upstream->retired && idle_ms < keep_ms) {
        timer_start(upstream->reclaim, keep_ms - idle_ms);
        return;
    }
    TAILQ_REMOVE(&pool, upstream, entry);
    timer_free(upstream->reclaim);
    upstream_free(upstream);
}

void pool_review(Upstream *upstream) {
    timer_start(upstream->reclaim, 0);
}

static void report_use(Upstream *upstream, bool busy) {
    upstream->reported_ms = clock_ms();
    if (upstream->process.id)
        link_send(broker.supervisor, server_used, .id = upstream->process.id,
                  .used_ms = upstream->used_ms, .busy = busy);
}

void pool_note_use(Upstream *upstream) {
    upstream->used_ms = clock_ms();
    if (upstream->used_ms - upstream->reported_ms >= REPORT_GAP_MS)
        report_use(upstream, upstream->calls > 0);
    if (upstream->retired || !timer_running(upstream->reclaim))
        pool_review(upstream);
}

void pool_reclaim(Upstream *upstream) {
    if (upstream->calls > 0 || upstream->state != UPSTREAM_READY || upstream->listing.partial)
        report_use(upstream, true);
    else if (upstream->used_ms > upstream->reported_ms) /* the supervisor chose by an old report */
        report_use(upstream, false);
    else
        upstream_stop(upstream, NULL);
}

Upstream *pool_hold(Upstream *upstream) {
    upstream->references++;
    upstream->calls++;
    return upstream;
}

void pool_release(Upstream *upstream) {
    if (!upstream)
        return;
    upstream->references--;
    upstream->calls--;
    pool_note_use(upstream);
}

void pool_configure(void) {
    Upstream *upstream;
    TAILQ_FOREACH (upstream, &pool, entry) {
        upstream->retired |=
            broker.ctx.workspace[0] && !config_server(broker.config, upstream->name);
        pool_review(upstream);
    }
}

static Upstream *pool_get(const Message_binding *binding) {
    Upstream *upstream;
    TAILQ_FOREACH (upstream, &pool, entry)
        if (streq(upstream->key, binding->key) && streq(upstream->name, binding->server))
            return upstream;
    upstream = upstream_new(binding);
    upstream->reclaim = timer_new(on_review, upstream);
    TAILQ_INSERT_TAIL(&pool, upstream, entry);
    return upstream;
}

const char *pool_why_off(const char *server) {
    return map_get(&why_off, str(server));
}

void bindings_add(Bindings *bindings, const Message_binding *message) {
    Binding *binding = vec_push(bindings, (Binding){.server = xstrdup(message->server)});
    redactor_add_fingerprints(broker.redactor, message->secrets);
    free(map_remove(&why_off, str(message->server)));
    if (message->problem[0]) {
        map_put(&why_off, str(message->server), xstrdup(message->problem));
        binding->problem = xstrdup(message->problem);
        return;
    }
    binding->upstream = pool_get(message);
    binding->upstream->references++;
    binding->upstream->retired = false;
    pool_note_use(binding->upstream);
}

void bindings_clear(Bindings *bindings) {
    VEC_EACH (binding, bindings) {
        if (binding->upstream) {
            binding->upstream->references--;
            pool_review(binding->upstream);
        }
        free(binding->server);
        free(binding->problem);
    }
    vec_clear(bindings);
}

void bindings_replace(Bindings *bindings, Bindings *next) {
    VEC_EACH (binding, bindings)
        if (binding->upstream && binding->upstream->references == binding->upstream->calls + 1)
            binding->upstream->retired = true;
    bindings_clear(bindings);
    *bindings = *next;
    *next = (Bindings){0};
}

const Binding *bindings_find(const Bindings *bindings, const char *server) {
    VEC_EACH (binding, bindings)
        if (streq(binding->server, server))
            return binding;
    return NULL;
}
