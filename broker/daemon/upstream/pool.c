#include "broker/daemon/upstream/pool.h"

#define REPORT_GAP_MS 1000

Pool pool = TAILQ_HEAD_INITIALIZER(pool);

static Map why_off;

static bool is_repinned(const Upstream *upstream) {
    return upstream->version &&
           !streq(upstream->pinned_version ?: "", handshake_pinned_version(upstream) ?: "");
}

static void on_review(void *context) {
    Upstream *upstream = context;
    uint64_t keep_ms = broker.config->timeouts.reclaim, idle_ms = clock_ms() - upstream->used_ms;
    if (upstream->calls > 0)
        return;
    if (upstream->state != UPSTREAM_STOPPED && !upstream->retired && !is_repinned(upstream)) {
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

/* With ERA_ANY, the first of that key. */
static Upstream *pool_get(const Message_binding *binding, Era era) {
    Upstream *upstream;
    TAILQ_FOREACH (upstream, &pool, entry)
        if (streq(upstream->key, binding->key) && streq(upstream->name, binding->server) &&
            (era == ERA_ANY || upstream->era == era))
            return upstream;
    upstream = upstream_new(binding);
    upstream->era = era;
    upstream->second = era != ERA_ANY;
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
    binding->upstream = pool_get(message, ERA_ANY);
    binding->upstream->references++;
    binding->upstream->retired = false;
    pool_note_use(binding->upstream);
}

Bindings bindings_copy(const Bindings *bindings) {
    Bindings copy = {0};
    VEC_EACH (binding, bindings) {
        vec_push(&copy, (Binding){.server = xstrdup(binding->server),
                                  .upstream = binding->upstream,
                                  .problem = binding->problem ? xstrdup(binding->problem) : NULL});
        if (binding->upstream)
            binding->upstream->references++;
    }
    return copy;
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

static void move_binding(Binding *binding, Era era) {
    Upstream *from = binding->upstream;
    binding->upstream = pool_get(&(Message_binding){.server = from->name,
                                                    .key = from->key,
                                                    .identity = from->identity,
                                                    .cwd = from->cwd,
                                                    .roots = strings_list(&from->roots),
                                                    .writable = strings_list(&from->writable)},
                                 era);
    binding->upstream->references++;
    binding->upstream->retired = false;
    pool_note_use(binding->upstream);
    from->references--;
    pool_review(from);
}

static Era era_spoken(const Upstream *upstream) {
    return upstream->version ? upstream->spoken : ERA_ANY;
}

static void follow_era(Binding *binding) {
    Upstream *upstream = binding->upstream;
    const Era spoken = era_spoken(upstream);
    if (upstream->era == ERA_ANY)
        upstream->era = spoken ?: binding->era;
    /* A second process is of no use if it speaks as the first, or cannot run beside it. */
    if (upstream->second &&
        (upstream->one_era || (upstream->failed_starts && !upstream->can.known))) {
        move_binding(binding, ERA_ANY);
        upstream->retired = binding->upstream != upstream;
        binding->upstream->second = false;
        binding->upstream->one_era |= upstream->retired;
    } else if (upstream->era != binding->era && spoken != binding->era &&
               !handshake_has_one_era(upstream) && (spoken || handshake_has_both_eras(upstream))) {
        move_binding(binding, binding->era);
    }
}

void bindings_follow_era(Bindings *bindings, Era era) {
    VEC_EACH (binding, bindings) {
        binding->era = era;
        if (era != ERA_ANY && binding->upstream)
            follow_era(binding);
    }
}

void bindings_replace(Bindings *bindings, Bindings *next) {
    bindings_follow_era(next, bindings->count ? bindings->data[0].era : ERA_ANY);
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
