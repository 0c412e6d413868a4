/*
 * Three lines: a JWT's header, its claims, and a JWKS. The first two are signed by a known key and
 * checked against that key, and against the JWKS. The whole input is also tried as a token.
 */
#include "broker/daemon/frontend/http/jwt.h"
#include "protocol/base/base64.h"
#include "protocol/base/pem.h"
#include "tests/fuzz/fuzz.h"

#include <openssl/evp.h>

static EVP_PKEY *key;
static Jwks *known;
static Listen listener = {.issuer = "i",
                          .audience = "a",
                          .user_claim = "sub",
                          .roles_claim = "realm.roles",
                          .groups_claim = "groups"};

static void set_up(void) {
    uint8_t public[ED25519_KEY_BYTES];
    SCOPED(Buf) json = {0};
    key = must(EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, (uint8_t[32]){1}, 32));
    assert(EVP_PKEY_get_raw_public_key(key, public, &(size_t){sizeof(public)}) == 1);
    buf_puts(&json, "{\"keys\":[{\"kty\":\"OKP\",\"crv\":\"Ed25519\",\"kid\":\"k\",\"x\":\"");
    base64url_put(&json, (Str){(char *)public, sizeof(public)});
    buf_puts(&json, "\"}]}");
    known = must(jwks_new(buf_str(&json), IGNORE_ERROR));
    strings_add(&listener.scopes, "mcp");
}

static void put_token(Buf *out, Str header, Str claims) {
    uint8_t signature[64];
    EVP_MD_CTX *context = must(EVP_MD_CTX_new());
    base64url_put(out, header);
    buf_putc(out, '.');
    base64url_put(out, claims);
    assert(EVP_DigestSignInit(context, NULL, NULL, NULL, key) == 1);
    assert(EVP_DigestSign(context, signature, &(size_t){sizeof(signature)}, (uint8_t *)out->data,
                          out->len) == 1);
    EVP_MD_CTX_free(context);
    buf_putc(out, '.');
    base64url_put(out, (Str){(char *)signature, sizeof(signature)});
}

static bool admits(const char *token, const Jwks *jwks) {
    Error error;
    AUTO(CallerIdentity) *identity = jwt_check(token, &listener, jwks, &(JwtFault){0}, &error);
    assert(identity ? caller_name_valid(identity->caller.user) : !strpbrk(error.text, "\"\\\r\n"));
    return identity;
}

FUZZ(input) {
    if (!key)
        set_up();
    AUTO_FREE char *raw = str_dup(input);
    assert(!admits(raw, known));

    SCOPED(Buf) token = {0};
    Str header = fuzz_take_until(&input, "\n"), claims = fuzz_take_until(&input, "\n");
    put_token(&token, header, claims);
    Jwks *other = jwks_new(input, IGNORE_ERROR);
    admits(token.data, other);
    jwks_free(other);
    if (!admits(token.data, known))
        return;
    SCOPED(JsonDoc) doc = {0};
    const Json *root = fuzz_must_parse(&doc, claims);
    assert(json_string_is(json_get(root, "iss"), "i") && json_get(root, "aud"));
    assert(json_double(json_get(root, "exp"), 0) > 1e9);
    token.data[claims.len % token.len] ^= 1;
    assert(!admits(token.data, known));
}
