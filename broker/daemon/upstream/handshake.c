/*
 * Finding a server's era. `server/discover` goes first; an error, or silence, leads to
 * `initialize`. Silence may only be a slow start, so the probe stays open and either answer can
 * settle it.
 */
#include "broker/daemon/core/state_cache.h"
#include "broker/daemon/upstream/subscription.h"

#define PROBE_PATIENCE_MS 2000

static void send_probe(Upstream *upstream);

static void suspect_changes(Upstream *upstream) {
    upstream->listing.changes++;
    listing_refresh(upstream);
    for (OfferKind kind = 0; kind < OFFER_KINDS; kind++)
        offers_note_change(upstream, kind);
}

static void listen_for_changes(Upstream *upstream, const Json *can) {
    SCOPED(Buf) filter = {0};
    LIST_EACH (list, LIST("tools", "prompts", "resources"))
        if (json_is_true(json_get(json_get(can, list), "listChanged")))
            buf_printf(&filter, "%s\"%sListChanged\":true", filter.len ? "," : "", list);
    if (filter.len > 0)
        upstream->list_changes = subscription_new(upstream, buf_str(&filter), suspect_changes);
}

static void settle(Upstream *upstream, const char *version, const Json *result) {
    const Json *can = json_get(result, "capabilities"), *tools = json_get(can, "tools");
    const Json *resources = json_get(can, "resources"), *prompts = json_get(can, "prompts");
    upstream->can = (Abilities){.known = true,
                                .resources = resources,
                                .subscribe = json_is_true(json_get(resources, "subscribe")),
                                .prompts = prompts,
                                .completions = json_get(can, "completions"),
                                .logging = json_get(can, "logging")};
    handshake_clear(upstream);
    if (upstream->remote)
        timer_start(upstream->watchdog, upstream_timeouts(upstream).start);
    upstream->version = version;
    upstream->stateless = streq(version, MCP_STATELESS);
    upstream->announces_tools = tools != NULL;
    free(upstream->instructions);
    upstream->instructions = json_cstring(json_get(result, "instructions"));

    if (upstream->stateless)
        listen_for_changes(upstream, can);
    else
        rpc_put_notification(stream_output(upstream->stream), "notifications/initialized");
    listing_refresh(upstream);
}

static void on_initialized(void *context, const Reply *reply) {
    Upstream *upstream = context;
    Handshake *handshake = &upstream->handshake;
    handshake->initialize = NULL;
    if (reply->kind == REPLY_LOST)
        return;
    const char *version = mcp_legacy_version(json_get(reply->value, "protocolVersion"));
    if (reply->kind == REPLY_RESULT && version) {
        if (handshake->probe || upstream->skip_probe)
            state_cache_set(SPACE_ERA, upstream->identity, "legacy");
        settle(upstream, version, reply->value);
        return;
    }

    SCOPED(Buf) why = {0};
    if (reply->kind == REPLY_RESULT)
        buf_puts(&why, "it speaks no version of MCP that Postern knows");
    else
        reply_describe(reply, &why);
    error_set(&handshake->refusal, "its handshake failed: %s", why.data);
    if (handshake->probe_on_refusal) {
        state_cache_set(SPACE_ERA, upstream->identity, NULL);
        send_probe(upstream);
    } else if (!handshake->probe) {
        upstream_stop(upstream, handshake->refusal.text);
    }
}

static void send_initialize(void *context) {
    Upstream *upstream = context;
    Handshake *handshake = &upstream->handshake;
    if (handshake->initialized_once)
        return;
    handshake->initialized_once = true;
    upstream->stateless = false;
    const ServerConfig *server = config_server(broker.config, upstream->name);
    AUTO_FREE char *params =
        xprintf("\"protocolVersion\":\"" MCP_NEWEST_LEGACY "\",\"clientInfo\":" MCP_SELF
                ",\"capabilities\":{" UPSTREAM_ABILITIES "%s}",
                server && server->sampling ? ",\"sampling\":{}" : "");
    handshake->initialize = request_send(upstream, "initialize", str(params), (Str){0},
                                         (RequestHandler){on_initialized, NULL, upstream});
}

static bool offers_stateless(const Reply *reply) {
    if (reply->kind == REPLY_RESULT)
        JSON_EACH (version, json_get(reply->value, "supportedVersions"))
            if (json_string_is(version, MCP_STATELESS))
                return true;
    return false;
}

static void on_probed(void *context, const Reply *reply) {
    Upstream *upstream = context;
    Handshake *handshake = &upstream->handshake;
    handshake->probe = NULL;
    if (reply->kind == REPLY_LOST)
        return;
    if (!handshake->initialize && offers_stateless(reply)) {
        settle(upstream, MCP_STATELESS, reply->value);
    } else if (!handshake->initialized_once) {
        send_initialize(upstream);
    } else if (!handshake->initialize) {
        upstream_stop(upstream, handshake->refusal.text);
    } else if (offers_stateless(reply)) {
        handshake->probe_on_refusal = true; /* `initialize` is on its way, and may still win */
    }
}

static void send_probe(Upstream *upstream) {
    upstream->stateless = true;
    upstream->handshake.probe = request_send(upstream, "server/discover", (Str){0}, (Str){0},
                                             (RequestHandler){on_probed, NULL, upstream});
}

void handshake_begin(Upstream *upstream) {
    if (upstream->skip_probe || state_cache_get(SPACE_ERA, upstream->identity)) {
        upstream->handshake.probe_on_refusal = true;
        send_initialize(upstream);
        return;
    }
    send_probe(upstream);
    upstream->handshake.patience = timer_new(send_initialize, upstream);
    /* Over HTTP hardly any server ignores a request, so silence is more likely a slow one. */
    uint64_t remote_ms = upstream->remote ? upstream_timeouts(upstream).connect / 2 : 0;
    timer_start(upstream->handshake.patience, MAX(PROBE_PATIENCE_MS, remote_ms));
}

void handshake_clear(Upstream *upstream) {
    Handshake *handshake = &upstream->handshake;
    request_forget(&handshake->probe);
    request_forget(&handshake->initialize);
    timer_free(handshake->patience);
    *handshake = (Handshake){0};
}
