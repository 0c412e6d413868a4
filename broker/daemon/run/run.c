#include "broker/daemon/run/run.h"

#include "broker/daemon/core/state_cache.h"

#define RETRY_GAP_MS 2000
/* With no server ready at all, a listing waits this many times timeouts.list. */
#define EMPTY_LIST_PATIENCE 5

static TAILQ_HEAD(, Run) runs = TAILQ_HEAD_INITIALIZER(runs);

void run_begin(Run *run, bool resumed) {
    SCOPED(Buf) fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "verb", session_verb_name(run->verb));
    json_open(&fields, "servers", '[');
    VEC_EACH (run_server, &run->servers) {
        json_put_comma(&fields);
        json_put_string(&fields, str(run_server->name));
    }
    buf_puts(&fields, "]}");
    broker_record(resumed ? "run.resume" : "run.start", run_origin(run), NULL, &fields);
    run->ready = true;
    view_arrange(run);
    broker_wake();
}

RecordOrigin run_origin(const Run *run) {
    return (RecordOrigin){.run = run->id, .caller = run->caller.user, .intent = run->fixed_intent};
}

Run *run_find(const char *id) {
    TAILQ_EACH_SAFE (run, &runs, entry)
        if (streq(run->id, id) && !run->problem)
            return run;
    return NULL;
}

Run *run_open(const Message_session_open *message, const Bindings *bindings, const Caller *caller) {
    Run *run = run_find(message->run);
    if (run) {
        run->references++;
        run->hosted |= message->hosted;
        return run;
    }
    run = NEW(Run);
    *run = (Run){.references = 1,
                 .id = xstrdup(message->run),
                 .verb = (SessionVerb)message->verb,
                 .journaled = message->named || message->verb == SESSION_VERB_STDIO,
                 .hosted = message->hosted,
                 .ci = message->ci,
                 .max_ms = message->run_ms,
                 .fixed_intent = str(message->intent).len ? xstrdup(message->intent) : NULL,
                 .started_wall_ms = clock_wall_ms(),
                 .opened_ms = clock_ms()};
    caller_init(&run->caller, caller->user, strings_list(&caller->groups),
                strings_list(&caller->roles), caller->roles_alone);
    TAILQ_INSERT_TAIL(&runs, run, entry);
    VEC_EACH (binding, bindings) {
        const ServerConfig *server = config_server(broker.config, binding->server);
        if (server)
            vec_push(&run->servers, (RunServer){.run = run,
                                                .name = xstrdup(server->name),
                                                .prefix = xstrdup(server->prefix)});
    }
    if (message->named)
        journal_restore(run);
    else
        run_begin(run, false);
    return run;
}

void run_begin_turn(Run *run, Str intent) {
    SCOPED(Buf) clean = {0};
    SCOPED(Buf) fields = {0};
    redact_text_head(broker.redactor, &clean, intent, INTENT_BYTES);
    free(run->intent);
    run->intent = xstrdup(buf_text(&clean));
    if (!run->ci)
        run->started_wall_ms = clock_wall_ms();
    buf_putc(&fields, '{');
    json_add_text(&fields, "prompt", run->intent);
    buf_putc(&fields, '}');
    broker_record("run.turn", run_origin(run), NULL, &fields);
    if (run->ready)
        view_unload_all(run);
}

void run_server_clear(RunServer *run_server) {
    pool_release(run_server->source);
    store_cancel(&run_server->marker_read);
    store_cancel(&run_server->read);
    catalog_unref(run_server->listed);
    catalog_unref(run_server->frozen);
    strings_clear(&run_server->held);
    vec_clear(&run_server->entries);
    free(run_server->name);
    free(run_server->prefix);
    free(run_server->identity);
    free(run_server->problem);
}

void run_close(Run *run) {
    if (--run->references > 0)
        return;
    if (run->ready) {
        SCOPED(Buf) fields = {0};
        buf_putc(&fields, '{');
        json_add_number(&fields, "calls", run->calls);
        buf_putc(&fields, '}');
        broker_record("run.end", run_origin(run), NULL, &fields);
    }
    TAILQ_REMOVE(&runs, run, entry);
    store_cancel(&run->read);
    view_clear(&run->view);
    VEC_EACH (run_server, &run->servers)
        run_server_clear(run_server);
    vec_clear(&run->servers);
    map_clear(&run->by_name);
    map_free_values(&run->apps);
    map_clear(&run->links);
    map_free_values(&run->failures);
    strings_clear(&run->loaded_before);
    caller_clear(&run->caller);
    free(run->id);
    free(run->fixed_intent);
    free(run->intent);
    free(run->problem);
    free(run);
}

void run_server_fail(RunServer *run_server, const char *problem) {
    free(run_server->problem);
    run_server->problem = xstrdup(problem);
    run_server->state = RUN_SERVER_FAILED;
    run_server->failed_ms = clock_ms();
    run_server->timed_out = run_server->source ? run_server->source->start_timed_out : NULL;
    pool_release(steal(&run_server->source));
    broker_wake();
}

static void run_server_follow(RunServer *run_server, Upstream *upstream) {
    pool_release(run_server->source);
    run_server->source = pool_hold(upstream);
    run_server->failed_starts = upstream->failed_starts;
    /* A server that was already running may have changed without saying so. */
    if (upstream->state == UPSTREAM_READY)
        listing_recheck(upstream);
    run_server->fresh_at = listing_fresh_at(upstream);
}

static void run_server_poll(RunServer *run_server, const Binding *binding) {
    Upstream *upstream = binding ? binding->upstream : NULL;
    if (!upstream) {
        run_server_fail(run_server, binding ? binding->problem : "it is no longer enabled");
        return;
    }
    /* The sessions of a run may be bound to different processes. The first one's is kept. */
    const Upstream *source = run_server->source;
    bool changes_era = source && source != upstream && !run_server->changed_era &&
                       streq(source->key, upstream->key);
    run_server->changed_era |= changes_era;
    if (!source || changes_era || (source != upstream && source->retired))
        run_server_follow(run_server, upstream);
    upstream = run_server->source;
    if (upstream->state == UPSTREAM_READY && upstream->listing.finished >= run_server->fresh_at) {
        free(run_server->identity);
        run_server->identity = xstrdup(upstream->identity);
        run_server->listed = catalog_ref(upstream->catalog);
        run_server->state = RUN_SERVER_PINNING;
        pins_freeze(run_server);
    } else if (upstream->failed_starts != run_server->failed_starts ||
               (upstream->state == UPSTREAM_STOPPED && breaker_wait_ms(&upstream->breaker))) {
        run_server_fail(run_server, upstream->problem ? upstream->problem : "it keeps failing");
    } else {
        upstream_start(upstream);
    }
}

void run_server_join(RunServer *run_server) {
    VEC_EACH (tool, &run_server->frozen->tools)
        if (!(*tool)->problem)
            vec_push(&run_server->entries, (RunTool){.run_server = run_server, .tool = *tool});
    names_assign(run_server);
    apps_assign(run_server);
    run_server->state = RUN_SERVER_JOINED;
    run_server->turn = ++run_server->run->turns;
    pool_release(steal(&run_server->source));
}

Upstream *run_server_upstream(const RunServer *run_server, const Bindings *bindings) {
    const Binding *binding = bindings_find(bindings, run_server->name);
    bool same = run_server->state == RUN_SERVER_JOINED && binding && binding->upstream &&
                streq(binding->upstream->identity, run_server->identity);
    return same && config_server(broker.config, run_server->name) ? binding->upstream : NULL;
}

static bool is_on_its_way(const RunServer *run_server) {
    return run_server->state != RUN_SERVER_IDLE && run_server->state != RUN_SERVER_FAILED &&
           run_server->state != RUN_SERVER_JOINED;
}

/* Which of two servers keeps a name must not depend on which started faster. */
static bool has_its_turn(const RunServer *run_server) {
    const Run *run = run_server->run;
    if (clock_ms() - run->opened_ms >= broker.config->timeouts.list)
        return true;
    for (const RunServer *earlier = run->servers.data; earlier < run_server; earlier++)
        if (is_on_its_way(earlier) && prefixes_may_clash(earlier->prefix, run_server->prefix))
            return false;
    return true;
}

void run_poll(Run *run, const Bindings *bindings) {
    if (!run->ready || !state_cache_loaded())
        return;
    unsigned turns = run->turns;
    VEC_EACH (run_server, &run->servers) {
        if (run_server->state == RUN_SERVER_STARTING)
            run_server_poll(run_server, bindings_find(bindings, run_server->name));
        if (run_server->state == RUN_SERVER_FROZEN && has_its_turn(run_server))
            run_server_join(run_server);
    }
    if (run->turns != turns) {
        view_arrange(run);
        broker_wake();
    }
}

void run_want(Run *run, const char *name) {
    VEC_EACH (run_server, &run->servers) {
        bool retry = run_server->state == RUN_SERVER_FAILED &&
                     clock_ms() - run_server->failed_ms >= RETRY_GAP_MS;
        if ((run_server->state == RUN_SERVER_IDLE || retry) &&
            (!name || name_may_be_from(name, run_server->prefix))) {
            run_server->state = RUN_SERVER_STARTING;
            broker_wake();
        }
    }
}

bool run_settled(const Run *run, const char *name) {
    VEC_EACH (run_server, &run->servers)
        if (is_on_its_way(run_server) && (!name || name_may_be_from(name, run_server->prefix)))
            return false;
    return run->ready;
}

uint64_t run_listing_wait_ms(const Run *run) {
    uint64_t waited = clock_ms() - run->opened_ms, patience = broker.config->timeouts.list;
    if (run_settled(run, NULL))
        return 0;
    if (waited < patience)
        return patience - waited;
    patience *= EMPTY_LIST_PATIENCE;
    return run->turns == 0 && waited < patience ? patience - waited : 0;
}
