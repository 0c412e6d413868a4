#include "broker/connector/core/connector.h"

#include "broker/connector/core/opener.h"
#include "protocol/base/log.h"
#include "protocol/redact/redact.h"

#define MAX_KEYS 64

static Strings keys;

HttpClient *connector_client_new(List environment, const HttpPeer *peer) {
    SCOPED(Strings) ca_paths = {0};
    Error error;
    HttpClient *client = http_client_new(environment);
    if (peer)
        http_client_set_peer(client, *peer);
    http_client_ca_paths(client, &ca_paths);
    if (!opener_allow(strings_list(&ca_paths), &error))
        log_fatal("%s", error.text);
    return client;
}

/* Not exit(): libraries' handlers would tear down what a resolver thread still uses. */
void connector_on_closed(void *context UNUSED, const char *fault) {
    if (fault)
        log_line("%s", fault);
    _Exit(fault != NULL);
}

void keys_add(const char *key) {
    if (!key || strlen(key) < REDACT_MIN_SECRET || list_has(strings_list(&keys), key))
        return;
    /* The config's come first and stay. Of the tokens after them, the oldest has long expired. */
    if (keys.count == MAX_KEYS) {
        Strings kept = {0};
        for (size_t i = 0; i < keys.count; i++)
            if (i != MAX_KEYS / 2)
                strings_add(&kept, keys.data[i]);
        strings_clear(&keys);
        keys = kept;
    }
    strings_add(&keys, key);
}

void keys_add_header(const char *header) {
    const char *space = strrchr(header, ' ');
    if (space && name_looks_secret((Str){header, strcspn(header, ":")}))
        keys_add(space + 1);
}

void keys_remove(Buf *text) {
    VEC_EACH (key, &keys) {
        Buf clean = {0};
        const char *at = buf_text(text), *end = at + text->len;
        for (const char *hit; (hit = memmem(at, (size_t)(end - at), *key, strlen(*key)));
             at = hit + strlen(*key)) {
            buf_put(&clean, (Str){at, (size_t)(hit - at)});
            buf_puts(&clean, REDACTED);
        }
        if (!clean.len)
            continue;
        buf_put(&clean, (Str){at, (size_t)(end - at)});
        buf_clear(text);
        *text = clean;
    }
}
