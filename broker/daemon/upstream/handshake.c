/*
 * Finding a server's era. `server/discover` goes first; an error, or silence, leads to
 * `initialize`. Silence may only be a slow start, so the probe stays open and either answer can
 * settle it.
 *
 * A server that speaks both eras may offer more in one. So for a legacy agent, one that answers the
 * probe is asked for `initialize` too. Some hold a process to the era of its first request, so a
 * refusal is tried once more on a new process. What was found is saved by the server's identity.
 */
#include "broker/daemon/core/state_cache.h"
#include "broker/daemon/upstream/subscription.h"

#define PROBE_PATIENCE_MS 2000
/* What SPACE_ERA holds. */
#define IGNORES_PROBE "legacy"
#define HAS_BOTH "both"
#define ONLY_STATELESS "stateless"

static void send_probe(Upstream *upstream);

static bool is_known(const Upstream *upstream, const char *fact) {
    return streq(state_cache_get(SPACE_ERA, upstream->identity) ?: "", fact);
}

static void remember(const Upstream *upstream, const char *fact) {
    if (!is_known(upstream, fact))
        state_cache_set(SPACE_ERA, upstream->identity, fact);
}

/* A shared proxy stands in for a global server, and has only the legacy era. */
static bool is_proxied(const ServerConfig *server) {
    return server && server->global && broker.ctx.workspace[0];
}

const char *handshake_pinned_version(const Upstream *upstream) {
    const ServerConfig *server = config_server(broker.config, upstream->name);
    if (!server || is_proxied(server))
        return NULL;
    const Json *version = json_get(server->source, "protocolVersion");
    return json_string_is(version, MCP_STATELESS) ? MCP_STATELESS : mcp_legacy_version(version);
}

bool handshake_has_both_eras(const Upstream *upstream) {
    return is_known(upstream, HAS_BOTH);
}

bool handshake_has_one_era(const Upstream *upstream) {
    return upstream->one_era || is_known(upstream, ONLY_STATELESS) ||
           handshake_pinned_version(upstream);
}

static bool seeks_legacy(const Upstream *upstream) {
    return upstream->era == ERA_LEGACY && !handshake_has_one_era(upstream);
}

static void be_patient(Upstream *upstream, void (*then)(void *upstream)) {
    /* Over HTTP hardly any server ignores a request, so silence is more likely a slow one. */
    uint64_t remote_ms = upstream->remote ? upstream_timeouts(upstream).connect / 2 : 0;
    timer_free(upstream->handshake.patience);
    upstream->handshake.patience = timer_new(then, upstream);
    timer_start(upstream->handshake.patience, MAX(PROBE_PATIENCE_MS, remote_ms));
}

static void give_up_legacy(void *context) {
    Upstream *upstream = context;
    upstream->one_era = true;
    upstream_restart(upstream);
}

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
    const Json *requests = json_get(json_get(can, "tasks"), "requests");
    upstream->can = (Abilities){.known = true,
                                .resources = resources,
                                .subscribe = json_is_true(json_get(resources, "subscribe")),
                                .prompts = prompts,
                                .completions = json_get(can, "completions"),
                                .logging = json_get(can, "logging"),
                                .tasks = streq(version, MCP_STATELESS)
                                             ? mcp_extension(can, MCP_TASKS)
                                             : json_get(json_get(requests, "tools"), "call")};
    handshake_clear(upstream);
    if (upstream->remote)
        timer_start(upstream->watchdog, upstream_timeouts(upstream).start);
    upstream->version = version;
    upstream->stateless = streq(version, MCP_STATELESS);
    upstream->spoken = upstream->stateless ? ERA_STATELESS : ERA_LEGACY;
    if (is_proxied(config_server(broker.config, upstream->name))) {
        const Json *era = json_get(json_get(result, "_meta"), RPC_ERA);
        upstream->one_era = !era;
        upstream->spoken = json_double(era, 0) == ERA_STATELESS ? ERA_STATELESS : ERA_LEGACY;
    }
    upstream->announces_tools = tools != NULL;
    free(upstream->instructions);
    upstream->instructions = json_cstring(json_get(result, "instructions"));

    if (upstream->stateless)
        listen_for_changes(upstream, can);
    else
        rpc_put_notification(stream_output(upstream->stream), "notifications/initialized");
    listing_refresh(upstream);
}

/* From a process that has answered the probe. */
static void take_legacy_refusal(Upstream *upstream, const Reply *reply) {
    const bool is_error = reply->kind == REPLY_ERROR;
    upstream->one_era = upstream->remote || (is_error && json_double(json_get(reply->value, "code"),
                                                                     0) == RPC_METHOD_NOT_FOUND);
    if (upstream->one_era && (is_error || reply->blameless))
        remember(upstream, ONLY_STATELESS);
    /* After any other refusal, a connector may have turned to the oldest transport. */
    if (upstream->one_era && is_error)
        send_probe(upstream);
    else
        upstream_restart(upstream);
}

static void on_initialized(void *context, const Reply *reply) {
    Upstream *upstream = context;
    Handshake *handshake = &upstream->handshake;
    handshake->initialize = NULL;
    if (reply->kind == REPLY_LOST)
        return;
    const char *version = mcp_legacy_version(json_get(reply->value, "protocolVersion"));
    if (reply->kind == REPLY_RESULT && version) {
        if (upstream->offered_stateless)
            remember(upstream, HAS_BOTH);
        else if (handshake->probe || upstream->skip_probe)
            remember(upstream, IGNORES_PROBE);
        upstream->one_era = !handshake_has_both_eras(upstream);
        settle(upstream, version, reply->value);
        return;
    }
    if (handshake->probed_first && seeks_legacy(upstream)) {
        take_legacy_refusal(upstream, reply);
        return;
    }

    SCOPED(Buf) why = {0};
    if (reply->kind == REPLY_RESULT)
        buf_puts(&why, "it speaks no version of MCP that Postern knows");
    else
        reply_describe(reply, &why);
    error_set(&handshake->refusal, "its handshake failed: %s", why.data);
    if (handshake->probe_on_refusal) {
        if (!is_known(upstream, ONLY_STATELESS))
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
    const bool samples = server && server->sampling;
    AUTO_FREE char *params =
        xprintf("\"protocolVersion\":\"%s\",\"clientInfo\":" MCP_SELF
                ",\"capabilities\":{" UPSTREAM_ABILITIES "%s,\"extensions\":{" UPSTREAM_APPS "},"
                "\"tasks\":{\"cancel\":{},\"requests\":{\"elicitation\":{\"create\":{}}%s}}}",
                upstream->pinned_version ?: MCP_NEWEST_LEGACY, samples ? ",\"sampling\":{}" : "",
                samples ? ",\"sampling\":{\"createMessage\":{}}" : "");
    SCOPED(Buf) meta = {0};
    if (is_proxied(server))
        json_add_number(&meta, RPC_ERA, upstream->era);
    handshake->initialize = request_send(upstream, "initialize", str(params), buf_str(&meta),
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
    upstream->offered_stateless = offers_stateless(reply);
    handshake->probed_first =
        upstream->offered_stateless && (handshake->initialize || !handshake->initialized_once);
    if (handshake->probed_first && seeks_legacy(upstream)) {
        send_initialize(upstream);
        be_patient(upstream, give_up_legacy);
    } else if (!handshake->initialize && upstream->offered_stateless) {
        if (handshake->initialized_once && seeks_legacy(upstream))
            remember(upstream, ONLY_STATELESS);
        upstream->one_era |= upstream->era == ERA_LEGACY;
        settle(upstream, MCP_STATELESS, reply->value);
    } else if (upstream->pinned_version) {
        upstream_stop(upstream, "it does not speak " MCP_STATELESS ", its protocolVersion");
    } else if (!handshake->initialized_once) {
        send_initialize(upstream);
    } else if (!handshake->initialize) {
        upstream_stop(upstream, handshake->refusal.text);
    } else if (upstream->offered_stateless) {
        handshake->probe_on_refusal = true; /* `initialize` is on its way, and may still win */
    }
}

static void send_probe(Upstream *upstream) {
    upstream->stateless = true;
    upstream->handshake.probe = request_send(upstream, "server/discover", (Str){0}, (Str){0},
                                             (RequestHandler){on_probed, NULL, upstream});
}

void handshake_begin(Upstream *upstream) {
    const char *pinned = upstream->pinned_version = handshake_pinned_version(upstream);
    if (pinned && streq(pinned, MCP_STATELESS)) {
        send_probe(upstream);
    } else if (pinned || upstream->skip_probe || is_known(upstream, IGNORES_PROBE) ||
               (seeks_legacy(upstream) &&
                (upstream->offered_stateless || handshake_has_both_eras(upstream)))) {
        upstream->handshake.probe_on_refusal = !pinned;
        send_initialize(upstream);
    } else {
        send_probe(upstream);
        be_patient(upstream, send_initialize);
    }
}

/* Some servers do not survive a request that they do not know. */
bool handshake_retry(Upstream *upstream) {
    const Handshake *handshake = &upstream->handshake;
    if (upstream->remote || upstream->pinned_version)
        return false;
    if (handshake->initialize && upstream->offered_stateless && seeks_legacy(upstream)) {
        give_up_legacy(upstream);
        return true;
    }
    if (!handshake->probe || upstream->skip_probe)
        return false;
    upstream_restart(upstream);
    upstream->skip_probe = true;
    return true;
}

void handshake_clear(Upstream *upstream) {
    Handshake *handshake = &upstream->handshake;
    request_forget(&handshake->probe);
    request_forget(&handshake->initialize);
    timer_free(handshake->patience);
    *handshake = (Handshake){0};
}
