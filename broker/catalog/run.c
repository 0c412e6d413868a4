#include "broker/catalog/run.h"

#include "broker/memory.h"

#define RETRY_GAP_MS 2000
/* With no server ready at all, a listing waits this many times timeouts.list. */
#define EMPTY_LIST_PATIENCE 5

static TAILQ_HEAD(, Run) runs = TAILQ_HEAD_INITIALIZER(runs);

void run_begin(Run *run, bool resumed) {
    SCOPED(Buf) fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "verb", session_verb_name(run->verb));
    json_open(&fields, "servers", '[');
    VEC_EACH (member, &run->members) {
        json_put_comma(&fields);
        json_put_string(&fields, str(member->name));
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
            vec_push(&run->members, (Member){.run = run,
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

void member_clear(Member *member) {
    pool_release(member->source);
    store_cancel(&member->marker_read);
    store_cancel(&member->read);
    catalog_unref(member->listed);
    catalog_unref(member->frozen);
    strings_clear(&member->held);
    vec_clear(&member->entries);
    free(member->name);
    free(member->prefix);
    free(member->identity);
    free(member->problem);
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
    VEC_EACH (member, &run->members)
        member_clear(member);
    vec_clear(&run->members);
    map_clear(&run->by_name);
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

void member_fail(Member *member, const char *problem) {
    free(member->problem);
    member->problem = xstrdup(problem);
    member->state = MEMBER_FAILED;
    member->failed_ms = clock_ms();
    member->timed_out = member->source ? member->source->start_timed_out : NULL;
    pool_release(steal(&member->source));
    broker_wake();
}

static void member_follow(Member *member, Upstream *upstream) {
    pool_release(member->source);
    member->source = pool_hold(upstream);
    member->failed_starts = upstream->failed_starts;
    /* A server that was already running may have changed without saying so. */
    if (upstream->state == UPSTREAM_READY)
        listing_recheck(upstream);
    member->fresh_at = listing_fresh_at(upstream);
}

static void member_poll(Member *member, const Binding *binding) {
    Upstream *upstream = binding ? binding->upstream : NULL;
    if (!upstream) {
        member_fail(member, binding ? binding->problem : "it is no longer enabled");
        return;
    }
    /* The sessions of a run may be bound to different processes. The first one's is kept. */
    if (!member->source || (member->source != upstream && member->source->retired))
        member_follow(member, upstream);
    upstream = member->source;
    if (upstream->state == UPSTREAM_READY && upstream->listing.finished >= member->fresh_at) {
        free(member->identity);
        member->identity = xstrdup(upstream->identity);
        member->listed = catalog_ref(upstream->catalog);
        member->state = MEMBER_PINNING;
        pins_freeze(member);
    } else if (upstream->failed_starts != member->failed_starts ||
               (upstream->state == UPSTREAM_STOPPED && breaker_wait_ms(&upstream->breaker))) {
        member_fail(member, upstream->problem ? upstream->problem : "it keeps failing");
    } else {
        upstream_start(upstream);
    }
}

void member_join(Member *member) {
    VEC_EACH (tool, &member->frozen->tools)
        if (!(*tool)->problem)
            vec_push(&member->entries, (Entry){.member = member, .tool = *tool});
    names_assign(member);
    member->state = MEMBER_JOINED;
    member->turn = ++member->run->turns;
    pool_release(steal(&member->source));
}

Upstream *member_upstream(const Member *member, const Bindings *bindings) {
    const Binding *binding = bindings_find(bindings, member->name);
    bool same = member->state == MEMBER_JOINED && binding && binding->upstream &&
                streq(binding->upstream->identity, member->identity);
    return same && config_server(broker.config, member->name) ? binding->upstream : NULL;
}

static bool is_on_its_way(const Member *member) {
    return member->state != MEMBER_IDLE && member->state != MEMBER_FAILED &&
           member->state != MEMBER_JOINED;
}

/* Which of two servers keeps a name must not depend on which started faster. */
static bool has_its_turn(const Member *member) {
    const Run *run = member->run;
    if (clock_ms() - run->opened_ms >= broker.config->timeouts.list)
        return true;
    for (const Member *earlier = run->members.data; earlier < member; earlier++)
        if (is_on_its_way(earlier) && prefixes_may_clash(earlier->prefix, member->prefix))
            return false;
    return true;
}

void run_poll(Run *run, const Bindings *bindings) {
    if (!run->ready || !state_cache_loaded())
        return;
    unsigned turns = run->turns;
    VEC_EACH (member, &run->members) {
        if (member->state == MEMBER_STARTING)
            member_poll(member, bindings_find(bindings, member->name));
        if (member->state == MEMBER_FROZEN && has_its_turn(member))
            member_join(member);
    }
    if (run->turns != turns) {
        view_arrange(run);
        broker_wake();
    }
}

void run_want(Run *run, const char *name) {
    VEC_EACH (member, &run->members) {
        bool retry =
            member->state == MEMBER_FAILED && clock_ms() - member->failed_ms >= RETRY_GAP_MS;
        if ((member->state == MEMBER_IDLE || retry) &&
            (!name || name_may_be_from(name, member->prefix))) {
            member->state = MEMBER_STARTING;
            broker_wake();
        }
    }
}

bool run_settled(const Run *run, const char *name) {
    VEC_EACH (member, &run->members)
        if (is_on_its_way(member) && (!name || name_may_be_from(name, member->prefix)))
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
