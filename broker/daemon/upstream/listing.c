/*
 * Reading a server's tools. One listing runs at a time, and wishes for another merge into one. A
 * listing belongs to its process: when that ends the listing is dropped, so it never publishes over
 * a successor's catalog.
 */
#include "broker/daemon/upstream/request.h"
#include "protocol/base/log.h"

#define MAX_PAGES 100
/* A server that changes its list while it is read gets this many fresh starts. */
#define MAX_REPEATS 2
#define MIN_GAP_MS 100

static void on_page(void *context, const Reply *reply);

static void ask_page(Upstream *upstream, const Json *cursor) {
    SCOPED(Buf) params = {0};
    json_add_raw(&params, "cursor", json_raw(cursor));
    upstream->listing.request = request_send(upstream, "tools/list", buf_str(&params), (Str){0},
                                             (RequestHandler){on_page, NULL, upstream});
}

static void drop_partial(Listing *listing) {
    request_cancel(&listing->request, "no longer needed", (RecordOrigin){0}, NULL);
    catalog_unref(steal(&listing->partial));
    map_clear(&listing->cursors);
}

static void begin(Upstream *upstream) {
    Listing *listing = &upstream->listing;
    drop_partial(listing);
    listing->stale = false;
    listing->partial = catalog_new(upstream->instructions);
    timer_start(listing->timer, upstream_timeouts(upstream).start);
    ask_page(upstream, NULL);
}

static void publish(Upstream *upstream) {
    Catalog *catalog = steal(&upstream->listing.partial);
    VEC_EACH (tool, &catalog->tools)
        if ((*tool)->problem && catalog_find(upstream->catalog, (*tool)->name) != *tool) {
            AUTO_FREE char *line = xprintf("%s: %s", (*tool)->name, (*tool)->problem);
            server_log_write(&upstream->server_log, "has a tool withheld", str(line));
        }
    catalog_unref(upstream->catalog);
    upstream->catalog = catalog;
    if (upstream->state == UPSTREAM_STARTING)
        upstream_became_ready(upstream);
}

static void end(Upstream *upstream, Error *failure) {
    Listing *listing = &upstream->listing;
    if (!failure)
        publish(upstream);
    drop_partial(listing);
    listing->repeats = 0;
    listing->finished++;
    timer_stop(listing->timer);
    if (listing->stale)
        timer_start(listing->timer, MIN_GAP_MS);
    broker_wake();

    if (!failure)
        return;
    error_prefix(failure, "its tools could not be listed");
    if (upstream->catalog)
        log_line("%s: %s; the last complete list stays", upstream->name, failure->text);
    else
        upstream_stop(upstream, failure->text);
}

static bool take_page(Upstream *upstream, const Reply *reply, Error *error) {
    bool has_no_tools = reply->kind == REPLY_ERROR && !upstream->announces_tools &&
                        json_double(json_get(reply->value, "code"), 0) == RPC_METHOD_NOT_FOUND;
    if (reply->kind == REPLY_RESULT)
        return catalog_add_listed(upstream->listing.partial, json_get(reply->value, "tools"),
                                  upstream->catalog, error);
    SCOPED(Buf) why = {0};
    reply_describe(reply, &why);
    return has_no_tools || error_set(error, "%s", why.data);
}

static bool take_cursor(Listing *listing, const Json *cursor, Error *error) {
    SCOPED(Buf) scratch = {0};
    if (cursor->type != JSON_STRING)
        return error_set(error, "its nextCursor is not a string");
    if (map_put(&listing->cursors, str(digest_of(json_string(cursor, &scratch)).hex), listing))
        return error_set(error, "it repeated a cursor");
    return listing->cursors.count < MAX_PAGES ||
           error_set(error, "it has more than %d pages", MAX_PAGES);
}

static void on_page(void *context, const Reply *reply) {
    Upstream *upstream = context;
    Listing *listing = &upstream->listing;
    const Json *cursor = reply_next_cursor(upstream, reply);
    Error error;
    listing->request = NULL;
    if (!take_page(upstream, reply, &error) || (cursor && !take_cursor(listing, cursor, &error)))
        end(upstream, &error);
    else if (cursor)
        ask_page(upstream, cursor);
    else if (listing->stale && listing->repeats++ < MAX_REPEATS)
        begin(upstream);
    else
        end(upstream, NULL);
}

static void on_timer(void *context) {
    Upstream *upstream = context;
    if (upstream->listing.partial)
        end(upstream, &(Error){"it did not answer in time (timeouts.start)"});
    else
        begin(upstream);
}

void listing_recheck(Upstream *upstream) {
    Listing *listing = &upstream->listing;
    if (!upstream->version)
        return;
    if (!listing->timer)
        listing->timer = timer_new(on_timer, upstream);
    listing->stale = true;
    if (!timer_running(listing->timer))
        timer_start(listing->timer, 0);
}

void listing_refresh(Upstream *upstream) {
    listing_recheck(upstream);
    upstream->listing.due = listing_fresh_at(upstream);
}

uint64_t listing_fresh_at(const Upstream *upstream) {
    const Listing *listing = &upstream->listing;
    return listing->finished + (listing->partial || listing->stale);
}

void listing_clear(Upstream *upstream) {
    Listing *listing = &upstream->listing;
    request_forget(&listing->request);
    drop_partial(listing);
    timer_free(listing->timer);
    *listing = (Listing){.changes = listing->changes, .finished = listing->finished};
}
