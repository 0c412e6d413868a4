/* A server's resources, templates and prompts, read whole when someone asks. */
#include "broker/daemon/upstream/request.h"
#include "protocol/base/log.h"

#define MAX_PAGES 100
#define MAX_ITEMS 10000
#define MAX_MIB 16

const OfferNames offer_names[OFFER_KINDS] = {
    [OFFER_RESOURCES] = {"resources/list", "resources", "uri"},
    [OFFER_TEMPLATES] = {"resources/templates/list", "resourceTemplates", "uriTemplate"},
    [OFFER_PROMPTS] = {"prompts/list", "prompts", "name"},
};

static void on_page(void *context, const Reply *reply);

static void ask_page(Offers *offers, const Json *cursor) {
    SCOPED(Buf) params = {0};
    json_add_raw(&params, "cursor", json_raw(cursor));
    offers->pages++;
    offers->request = request_send(offers->upstream, offers->names->method, buf_str(&params),
                                   (Str){0}, (RequestHandler){on_page, NULL, offers});
}

/* After a failure the last whole list stays. */
static void end(Offers *offers, const char *failure) {
    JsonDoc doc = {0};
    Error error;
    buf_putc(&offers->partial, ']');
    const Json *items = failure ? NULL : json_parse_copy(&doc, buf_str(&offers->partial), &error);
    if (items) {
        json_doc_clear(&offers->doc);
        offers->doc = doc;
        offers->items = items;
    } else {
        json_doc_clear(&doc);
        log_line("%s: %s failed: %s", offers->upstream->name, offers->names->method,
                 failure ? failure : error.text);
    }
    buf_clear(&offers->partial);
    broker_wake();
}

static void on_page(void *context, const Reply *reply) {
    Offers *offers = context;
    offers->request = NULL;
    if (reply->kind != REPLY_RESULT) {
        SCOPED(Buf) why = {0};
        reply_describe(reply, &why);
        /* Many a server with resources has no templates, and says so in this way. */
        bool has_none = json_double(json_get(reply->value, "code"), 0) == RPC_METHOD_NOT_FOUND;
        end(offers, has_none ? NULL : why.data);
        return;
    }
    JSON_EACH (item, json_get(reply->value, offers->names->member)) {
        if (!json_is(json_get(item, offers->names->key), JSON_STRING) ||
            !json_is(json_get(item, "name"), JSON_STRING))
            continue;
        offers->bytes += item->len;
        if (++offers->count > MAX_ITEMS || offers->bytes > MAX_MIB * MIB) {
            end(offers, "it has more than " SPELL(MAX_ITEMS) " items or " SPELL(MAX_MIB) " MiB");
            return;
        }
        json_add_spliced(&offers->partial, json_raw(item));
    }
    const Json *cursor = reply_next_cursor(offers->upstream, reply);
    if (!json_is(cursor, JSON_STRING))
        end(offers, NULL);
    else if (offers->pages == MAX_PAGES)
        end(offers, "it has more than " SPELL(MAX_PAGES) " pages");
    else
        ask_page(offers, cursor);
}

void offers_refresh(Upstream *upstream, OfferKind kind) {
    Offers *offers = &upstream->offers[kind];
    if (offers->request && clock_ms() - offers->asked_ms < upstream_timeouts(upstream).start)
        return;
    request_cancel(&offers->request, "it took too long", (RecordOrigin){0}, NULL);
    offers->upstream = upstream;
    offers->names = &offer_names[kind];
    offers->asked_ms = clock_ms();
    offers->pages = offers->count = offers->bytes = 0;
    offers->current = true;
    buf_clear(&offers->partial);
    buf_putc(&offers->partial, '[');
    ask_page(offers, NULL);
}

void offers_note_change(Upstream *upstream, OfferKind kind) {
    upstream->offers[kind].current = false;
    upstream->offers[kind].changes++;
    broker_wake();
}

void offers_clear(Upstream *upstream) {
    for (OfferKind kind = 0; kind < OFFER_KINDS; kind++) {
        Offers *offers = &upstream->offers[kind];
        request_forget(&offers->request);
        buf_clear(&offers->partial);
        json_doc_clear(&offers->doc);
        *offers = (Offers){.changes = offers->changes};
    }
}
