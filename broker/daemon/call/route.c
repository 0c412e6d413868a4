/*
 * Which server a resource or prompt belongs to, and the merged lists of them. URIs keep their
 * spelling, and a request goes to one server only: to try each in turn would show it to all.
 */
#include "broker/daemon/call/call.h"
#include "broker/daemon/catalog/shape.h"

#include <ctype.h>

#define MAX_LINKS 4096
#define MAX_LINK_BYTES (2 * KIB)

/* From least to most certain. */
typedef enum Claim {
    CLAIM_NONE,
    CLAIM_SCHEME,
    CLAIM_TEMPLATE,
    CLAIM_LINK,
    CLAIM_EXACT,
} Claim;

static const Json *subject_of(const Call *call) {
    return call->method == METHOD_COMPLETE ? json_get(call->arguments, "ref") : call->arguments;
}

static bool is_about_prompts(const Call *call) {
    return call->method == METHOD_LIST_PROMPTS || call->method == METHOD_GET_PROMPT ||
           (call->method == METHOD_COMPLETE &&
            json_string_is(json_get(subject_of(call), "type"), "ref/prompt"));
}

static bool needs(const Call *call, OfferKind kind) {
    if (method_is_list(call->method))
        return (int)kind == (int)(call->method - METHOD_LIST_RESOURCES);
    return (kind == OFFER_PROMPTS) == is_about_prompts(call);
}

void route_take_arguments(Call *call, const char *own_name) {
    SCOPED(Buf) text = {0};
    const Json *ref = json_get(call->params, "ref");
    buf_putc(&text, '{');
    json_add_members(
        &text, call->params,
        LIST("_meta", "inputResponses", "requestState",
             own_name ? (ref && call->method == METHOD_COMPLETE ? "ref" : "name") : NULL));
    if (own_name && call->method == METHOD_COMPLETE) {
        json_open(&text, "ref", '{');
        json_add_members(&text, ref, LIST("name"));
    }
    json_add_text(&text, "name", own_name);
    buf_puts(&text, own_name && call->method == METHOD_COMPLETE ? "}}" : "}");
    Error error;
    json_doc_clear(&call->arguments_doc);
    call->arguments = json_parse_copy(&call->arguments_doc, buf_str(&text), &error);
}

static void find_sources(Call *call, const char *wanted) {
    VEC_EACH (run_server, &call->session->run->servers) {
        Upstream *upstream = run_server_upstream(run_server, &call->session->bindings);
        if (!upstream || !view_may_show(run_server, call->tool->name) ||
            (call->app && call->app->run_server != run_server) ||
            (wanted && is_about_prompts(call) && !starts_with(wanted, run_server->prefix)))
            continue;
        if (method_is_list(call->method) &&
            !authz_allows(call->session, run_server, call->tool->name, NULL, NULL))
            continue;
        vec_push(&call->sources,
                 (ListSource){run_server, pool_hold(upstream), upstream->failed_starts});
    }
}

static bool may_have_it(const Call *call, const ListSource *source) {
    const Abilities *can = &source->upstream->can;
    return is_about_prompts(call) ? can->prompts : can->resources || call->app;
}

/* Whether there is nothing more to wait for from it. */
static bool consult(const Call *call, ListSource *source, bool needs_lists) {
    Upstream *upstream = source->upstream;
    bool done = true;
    if (upstream->can.known && (!needs_lists || !may_have_it(call, source)))
        return true;
    if (upstream->failed_starts != source->failed_starts ||
        (upstream->state == UPSTREAM_STOPPED && breaker_wait_ms(&upstream->breaker)))
        return true;
    upstream_start(upstream);
    if (upstream->state != UPSTREAM_READY)
        return false;
    for (OfferKind kind = 0; kind < OFFER_KINDS; kind++) {
        const Offers *offers = &upstream->offers[kind];
        if (!needs(call, kind))
            continue;
        if (!source->asked && (method_is_list(call->method) || !offers->current))
            offers_refresh(upstream, kind);
        done &= !offers->request;
    }
    source->asked = true;
    return done;
}

/* A server that is slow to answer is left with what it said last. */
static bool gather(Call *call, bool needs_lists) {
    size_t candidates = 0;
    bool done = true;
    VEC_EACH (source, &call->sources)
        candidates += !source->upstream->can.known || may_have_it(call, source);
    VEC_EACH (source, &call->sources)
        done &= consult(call, source, candidates > 1 || needs_lists);
    return done || call_waited(call, broker.config->timeouts.connect);
}

static size_t scheme_length(const char *uri) {
    return strcspn(uri, ":") + 1;
}

/* The fixed parts of the template occur in their order. */
static bool fits_template(const char *template, const char *uri) {
    size_t fixed = strcspn(template, "{");
    if (strncmp(template, uri, fixed) != 0)
        return false;
    for (uri += fixed, template += fixed; (template = strchr(template, '}')); template += fixed) {
        fixed = strcspn(++template, "{");
        uri = memmem(uri, strlen(uri), template, fixed);
        if (!uri)
            return false;
        uri += fixed;
    }
    return true;
}

static Claim claim_of(const Call *call, const ListSource *source, const char *wanted) {
    bool linked = map_get(&call->session->run->links, str(wanted)) == source->run_server;
    Claim best = linked && !is_about_prompts(call) ? CLAIM_LINK : CLAIM_NONE;
    for (OfferKind kind = 0; kind < OFFER_KINDS; kind++) {
        JSON_EACH (item, needs(call, kind) ? source->upstream->offers[kind].items : NULL) {
            AUTO_FREE char *key = json_cstring(json_get(item, offer_names[kind].key));
            if (!key)
                continue;
            if (streq(key,
                      wanted + (kind == OFFER_PROMPTS ? strlen(source->run_server->prefix) : 0)))
                return CLAIM_EXACT;
            if (kind == OFFER_TEMPLATES && strchr(key, '{') && fits_template(key, wanted))
                best = MAX(best, CLAIM_TEMPLATE);
            else if (kind != OFFER_PROMPTS && strncmp(key, wanted, scheme_length(key)) == 0)
                best = MAX(best, CLAIM_SCHEME);
        }
    }
    return best;
}

static RunServer *choose(const Call *call, const char *wanted, bool only_listed) {
    RunServer *chosen = NULL;
    Claim best = CLAIM_NONE;
    size_t equals = 0;
    VEC_EACH (source, &call->sources) {
        if (!may_have_it(call, source))
            continue;
        Claim claim = claim_of(call, source, wanted);
        equals += claim == best;
        if (!chosen || claim > best) {
            chosen = source->run_server;
            best = claim;
            equals = 1;
        }
    }
    if (only_listed && best != CLAIM_EXACT)
        return NULL;
    return equals == 1 || best >= CLAIM_TEMPLATE ? chosen : NULL;
}

/* URL parsers drop these bytes, fold the scheme and resolve dots. The server would then read
 * another resource than the rules saw. */
static bool is_plain_uri(const char *uri) {
    for (const char *at = uri; *at; at++)
        if ((unsigned char)*at < ' ' || (*at == ' ' && (at == uri || !at[1])))
            return false;
    for (const char *at = uri, *end = uri + strcspn(uri, ":/"); *end == ':' && at < end; at++)
        if (isupper((unsigned char)*at))
            return false;
    for (const char *at = uri; *(at += strcspn(at, "/\\?#")) == '/' || *at == '\\';) {
        size_t len = strcspn(++at, "/\\?#");
        LIST_EACH (dots, LIST(".", "..", "%2e", ".%2e", "%2e.", "%2e%2e"))
            if (len == strlen(dots) && strncasecmp(at, dots, len) == 0)
                return false;
    }
    return true;
}

static void use_own_uri(Call *call) {
    SCOPED(Buf) text = {0};
    buf_putc(&text, '{');
    json_add_members(&text, call->arguments, LIST("uri"));
    json_add_text(&text, "uri", call->app->own_uri);
    buf_putc(&text, '}');
    json_doc_clear(&call->arguments_doc);
    call->arguments = json_parse_copy(&call->arguments_doc, buf_str(&text), IGNORE_ERROR);
}

Step route_finish_read(Call *call, const Json *result) {
    SCOPED(Buf) text = {0};
    if (!call->app || streq(call->app->uri, call->app->own_uri))
        return call_finish(call, STATUS_OK, result);
    buf_putc(&text, '{');
    json_add_members(&text, result, LIST("contents"));
    json_open(&text, "contents", '[');
    JSON_EACH (item, json_get(result, "contents")) {
        bool is_page = json_string_is(json_get(item, "uri"), call->app->own_uri);
        json_add_spliced(&text, str("{"));
        json_add_text(&text, "uri", is_page ? call->app->uri : NULL);
        json_add_members(&text, item, is_page ? LIST("uri") : NULL);
        buf_putc(&text, '}');
    }
    buf_puts(&text, "]}");
    return call_finish_text(call, STATUS_OK, buf_str(&text));
}

Step route_find(Call *call) {
    if (call->run_server)
        return STEP_GO;
    bool prompt = is_about_prompts(call);
    AUTO_FREE char *wanted = json_cstring(json_get(subject_of(call), prompt ? "name" : "uri"));
    const bool reads_page = call->method == METHOD_READ && wanted && is_app_uri(wanted);
    if (!call->has_sources && reads_page)
        call->app = map_get(&call->session->run->apps, str(wanted));
    if (!call->has_sources && (wanted || method_is_list(call->method)))
        find_sources(call, method_is_list(call->method) ? NULL : wanted);
    call->has_sources = true;
    /* A page's pin covers what its server's list says of it. */
    if (!gather(call, reads_page || method_is_list(call->method)))
        return STEP_WAIT;
    if (method_is_list(call->method))
        return STEP_GO;
    bool odd = wanted && !prompt && !call->app && !is_plain_uri(wanted);
    call->run_server = wanted ? choose(call, wanted, odd) : NULL;
    route_clear(call);
    if (!call->run_server) {
        call->error_code = prompt || call->stateless ? RPC_INVALID_PARAMS : RPC_RESOURCE_NOT_FOUND;
        return call_fail(call, STATUS_DENIED, "No server in this run has that %s.%s",
                         prompt ? "prompt" : "resource",
                         odd ? " Spell its URI with a lowercase scheme, and without dot segments, "
                               "control characters or spaces around it."
                             : "");
    }
    if (prompt)
        route_take_arguments(call, wanted + strlen(call->run_server->prefix));
    if (call->app)
        use_own_uri(call);
    return STEP_GO;
}

/* A page that another server's tool names is not this server's to describe. */
static const char *listed_uri(const RunServer *run_server, const char *own) {
    const App *app = own && is_app_uri(own) ? map_get(&run_server->run->apps, str(own)) : NULL;
    if (!app || app->run_server == run_server)
        return own;
    VEC_EACH (entry, &run_server->entries)
        if (entry->app && streq(entry->app->own_uri, own))
            return entry->app->uri;
    return NULL;
}

static void put_item(Buf *out, Map *seen, const RunServer *run_server, OfferKind kind,
                     const Json *item) {
    AUTO_FREE char *given = json_cstring(json_get(item, offer_names[kind].key));
    const char *own = kind == OFFER_RESOURCES ? listed_uri(run_server, given) : given;
    AUTO_FREE char *key =
        xprintf("%s%s", kind == OFFER_PROMPTS ? run_server->prefix : "", own ? own : "");
    if (!own || map_put(seen, str(key), seen))
        return;
    json_add_spliced(out, str("{"));
    json_add_text(out, offer_names[kind].key, key);
    shape_add_members(out, item, kind == OFFER_PROMPTS ? &prompt_shape : &resource_shape,
                      LIST(offer_names[kind].key));
    buf_putc(out, '}');
}

Step route_answer_list(Call *call) {
    OfferKind kind = (OfferKind)(call->method - METHOD_LIST_RESOURCES);
    SCOPED(Buf) result = {0};
    SCOPED(Map) seen = {0};
    buf_putc(&result, '{');
    json_open(&result, offer_names[kind].member, '[');
    VEC_EACH (source, &call->sources)
        JSON_EACH (item, source->upstream->offers[kind].items)
            if (result.len + item->len < broker.config->limits.message_bytes)
                put_item(&result, &seen, source->run_server, kind, item);
    buf_puts(&result, "]}");
    if (!call->stateless)
        notifications_note_listing(call->session,
                                   kind == OFFER_PROMPTS ? TOPIC_PROMPTS : TOPIC_RESOURCES);
    return call_finish_text(call, STATUS_OK, buf_str(&result));
}

void route_note_links(const Call *call, const Json *result) {
    Map *links = &call->session->run->links;
    JSON_EACH (item, json_get(result, "content")) {
        const Json *embedded = json_get(item, "resource");
        const Json *uri = json_get(embedded ? embedded : item, "uri");
        if (!json_is(uri, JSON_STRING) || uri->len > MAX_LINK_BYTES)
            continue;
        SCOPED(Buf) scratch = {0};
        if (links->count == MAX_LINKS)
            map_clear(links);
        if (!map_get(links, json_string(uri, &scratch)))
            map_put(links, json_string(uri, &scratch), call->run_server);
    }
}

void route_clear(Call *call) {
    VEC_EACH (source, &call->sources)
        pool_release(source->upstream);
    vec_clear(&call->sources);
    call->has_sources = false;
}
