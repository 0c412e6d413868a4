#include "broker/daemon/frontend/http/identity.h"

#include "broker/daemon/core/broker.h"

static Map api_keys;
static bool loaded;

CallerIdentity *identity_new(Auth auth, Digest owner, char *credential) {
    CallerIdentity *identity = NEW(CallerIdentity);
    *identity = (CallerIdentity){.references = 1, .auth = auth, .owner = owner};
    identity->credential = credential;
    return identity;
}

CallerIdentity *identity_ref(CallerIdentity *identity) {
    identity->references++;
    return identity;
}

void identity_unref(CallerIdentity *identity) {
    if (!identity || --identity->references > 0)
        return;
    caller_clear(&identity->caller);
    free(identity->credential);
    free(identity);
}

bool identity_expired(const CallerIdentity *identity) {
    return identity->expires_ms && clock_wall_ms() >= identity->expires_ms;
}

static void unref_each(Str key UNUSED, void *identity, void *context UNUSED) {
    identity_unref(identity);
}

void identities_clear(Map *identities) {
    map_each(identities, unref_each, NULL);
    map_clear(identities);
}

static void add_name(Strings *names, const Json *value) {
    AUTO_FREE char *name = json_cstring(value);
    if (names->count < CALLER_MAX_NAMES && caller_name_valid(name))
        strings_add(names, name);
}

void names_add(Strings *names, const Json *value) {
    add_name(names, value);
    JSON_EACH (each, value)
        add_name(names, each);
}

CallerIdentity *identity_from_certificate(const Json *introduction) {
    AUTO_FREE char *user = json_cstring(json_get(introduction, "user"));
    AUTO_FREE char *hash = json_cstring(json_get(introduction, "sha256"));
    if (!hash || !caller_name_valid(user))
        return NULL;
    CallerIdentity *identity =
        identity_new(AUTH_CERTIFICATE, DIGEST_OF(str("certificate"), str(hash)),
                     xprintf("certificate %s", hash));
    identity->caller.user = steal(&user);
    identity->expires_ms = (uint64_t)json_double(json_get(introduction, "expires"), 1);
    names_add(&identity->caller.groups, json_get(introduction, "groups"));
    return identity;
}

static void add_key(const Json *key) {
    AUTO_FREE char *user = json_cstring(json_get(key, "user"));
    AUTO_FREE char *hash = json_cstring(json_get(key, "sha256"));
    AUTO_FREE char *id = json_cstring(json_get(key, "id"));
    const Json *workspace = json_get(key, "workspace"), *role = json_get(key, "role");
    Digest owner;
    if (json_double(json_get(key, "version"), 0) != API_KEY_VERSION || !caller_name_valid(user) ||
        !id || !hash || strlen(hash) != sizeof(owner.hex) - 1 ||
        (workspace && !json_string_is(workspace, broker.ctx.workspace)))
        return;
    memcpy(owner.hex, hash, sizeof(owner.hex));
    CallerIdentity *identity = identity_new(AUTH_TOKEN, owner, xprintf("token %s", id));
    identity->caller = (Caller){.user = steal(&user), .roles_alone = role != NULL};
    identity->expires_ms = (uint64_t)json_double(json_get(key, "expires"), 0);
    names_add(&identity->caller.roles, role);
    identity_unref(map_put(&api_keys, str(hash), identity));
}

void api_keys_replace(List values) {
    SCOPED(JsonDoc) doc = {0};
    identities_clear(&api_keys);
    LIST_EACH (value, values)
        add_key(json_parse(&doc, str(value), IGNORE_ERROR));
    loaded = true;
}

bool api_keys_loaded(void) {
    return loaded;
}

/* The time that this takes tells only of hashes. */
CallerIdentity *api_keys_find(const Digest *hash) {
    return map_get(&api_keys, str(hash->hex));
}
