#include "protocol/base/pem.h"

#include "protocol/base/base64.h"

/* RFC 8410 leaves one DER spelling for each: these bytes, then the key. */
static const struct {
    const char *label;
    Str prefix;
} kinds[] = {
    [PEM_PRIVATE] = {"PRIVATE KEY",
                     {"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20", 16}},
    [PEM_PUBLIC] = {"PUBLIC KEY", {"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00", 12}},
};

void pem_put(Buf *out, PemKind kind, const uint8_t key[ED25519_KEY_BYTES]) {
    SCOPED(Buf) der = {0};
    buf_put(&der, kinds[kind].prefix);
    buf_put(&der, (Str){(const char *)key, ED25519_KEY_BYTES});
    buf_printf(out, "-----BEGIN %s-----\n", kinds[kind].label);
    base64_put(out, buf_str(&der));
    buf_printf(out, "\n-----END %s-----\n", kinds[kind].label);
}

bool pem_read(const char *text, PemKind kind, uint8_t key[ED25519_KEY_BYTES]) {
    SCOPED(Buf) body = {0};
    SCOPED(Buf) der = {0};
    AUTO_FREE char *begin = xprintf("-----BEGIN %s-----", kinds[kind].label);
    const char *at = strstr(text, begin);
    Str prefix = kinds[kind].prefix;
    if (!at)
        return false;
    for (at += strlen(begin); *at && *at != '-'; at++) {
        if (starts_with(at, "\\n")) /* as some CI systems keep a secret */
            at++;
        else if (!strchr(" \t\r\n", *at))
            buf_putc(&body, *at);
    }
    if (!base64_read(buf_str(&body), &der) || der.len != prefix.len + ED25519_KEY_BYTES ||
        memcmp(der.data, prefix.data, prefix.len) != 0)
        return false;
    memcpy(key, der.data + prefix.len, ED25519_KEY_BYTES);
    return true;
}
