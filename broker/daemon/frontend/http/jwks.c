#include "broker/daemon/frontend/http/jwks.h"

#include "protocol/base/base64.h"

#include <openssl/core_names.h>
#include <openssl/ecdsa.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <openssl/rsa.h>

#define MAX_KEYS 64
#define MIN_RSA_BITS 2048
#define MAX_RSA_BITS 8192

DEFINE_AUTO(BIGNUM, BN_free)
DEFINE_AUTO(ECDSA_SIG, ECDSA_SIG_free)
DEFINE_AUTO(EVP_MD_CTX, EVP_MD_CTX_free)
DEFINE_AUTO(EVP_PKEY_CTX, EVP_PKEY_CTX_free)
DEFINE_AUTO(OSSL_PARAM, OSSL_PARAM_free)
DEFINE_AUTO(OSSL_PARAM_BLD, OSSL_PARAM_BLD_free)

/* There is no HMAC and no "none": a public key must never serve as a secret. */
static const struct Algorithm {
    const char *name, *type, *curve, *digest;
    size_t coordinate_bytes;
    bool pss;
} algorithms[] = {
    {"RS256", "RSA", NULL, "SHA256"},
    {"RS384", "RSA", NULL, "SHA384"},
    {"RS512", "RSA", NULL, "SHA512"},
    {"PS256", "RSA", NULL, "SHA256", .pss = true},
    {"PS384", "RSA", NULL, "SHA384", 0, true},
    {"PS512", "RSA", NULL, "SHA512", .pss = true},
    {"ES256", "EC", "P-256", "SHA256", 32},
    {"ES384", "EC", "P-384", "SHA384", 48},
    {"ES512", "EC", "P-521", "SHA512", 66},
    {"EdDSA", "OKP", "Ed25519"},
    {"Ed25519", "OKP", "Ed25519"},
};
typedef struct Algorithm Algorithm;

typedef struct JwkKey {
    const Json *jwk;
    EVP_PKEY *key;
} JwkKey;

struct Jwks {
    JsonDoc doc;
    VEC(JwkKey) keys;
};

static bool read_member(const Json *jwk, const char *name, Buf *bytes) {
    SCOPED(Buf) scratch = {0};
    return base64url_read(json_string(json_get(jwk, name), &scratch), bytes) && bytes->len;
}

static BIGNUM *number_of(const char *at, size_t len) {
    return must(BN_bin2bn((const uint8_t *)at, (int)len, NULL));
}

static EVP_PKEY *build_key(const char *type, OSSL_PARAM_BLD *builder) {
    AUTO(OSSL_PARAM) *parameters = must(OSSL_PARAM_BLD_to_param(builder));
    AUTO(EVP_PKEY_CTX) *context = must(EVP_PKEY_CTX_new_from_name(NULL, type, NULL));
    EVP_PKEY *key = NULL;
    if (EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    return key;
}

static EVP_PKEY *read_rsa(const Json *jwk) {
    SCOPED(Buf) n = {0};
    SCOPED(Buf) e = {0};
    if (!read_member(jwk, "n", &n) || !read_member(jwk, "e", &e))
        return NULL;
    AUTO(BIGNUM) *modulus = number_of(n.data, n.len);
    AUTO(BIGNUM) *exponent = number_of(e.data, e.len);
    AUTO(OSSL_PARAM_BLD) *builder = must(OSSL_PARAM_BLD_new());
    if (BN_num_bits(modulus) < MIN_RSA_BITS || BN_num_bits(modulus) > MAX_RSA_BITS ||
        BN_num_bits(exponent) < 2)
        return NULL;
    OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus);
    OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent);
    return build_key("RSA", builder);
}

static EVP_PKEY *read_on_curve(const Json *jwk, const Algorithm *algorithm) {
    SCOPED(Buf) coordinate = {0};
    SCOPED(Buf) point = {0};
    if (!algorithm->coordinate_bytes)
        return read_member(jwk, "x", &point)
                   ? EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, (uint8_t *)point.data,
                                                 point.len)
                   : NULL;
    buf_putc(&point, POINT_CONVERSION_UNCOMPRESSED);
    LIST_EACH (name, LIST("x", "y")) {
        if (!read_member(jwk, name, &coordinate) || coordinate.len != algorithm->coordinate_bytes)
            return NULL;
        buf_put(&point, buf_str(&coordinate));
    }
    AUTO(OSSL_PARAM_BLD) *builder = must(OSSL_PARAM_BLD_new());
    OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, algorithm->curve, 0);
    OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.data, point.len);
    return build_key("EC", builder);
}

static bool lacks_or_is(const Json *jwk, const char *member, const char *text) {
    return !json_get(jwk, member) || json_string_is(json_get(jwk, member), text);
}

static bool fits(const Json *jwk, const Algorithm *algorithm) {
    return json_string_is(json_get(jwk, "kty"), algorithm->type) &&
           (!algorithm->curve || json_string_is(json_get(jwk, "crv"), algorithm->curve)) &&
           lacks_or_is(jwk, "alg", algorithm->name) && lacks_or_is(jwk, "use", "sig");
}

static EVP_PKEY *read_key(const Json *jwk) {
    for (const Algorithm *each = algorithms; each < algorithms + COUNT(algorithms); each++)
        if (fits(jwk, each))
            return each->curve ? read_on_curve(jwk, each) : read_rsa(jwk);
    return NULL;
}

void jwks_free(Jwks *jwks) {
    if (!jwks)
        return;
    VEC_EACH (key, &jwks->keys)
        EVP_PKEY_free(key->key);
    vec_clear(&jwks->keys);
    json_doc_clear(&jwks->doc);
    free(jwks);
}
DEFINE_AUTO(Jwks, jwks_free)

Jwks *jwks_new(Str json, Error *error) {
    static const char mark[] = "\xef\xbb\xbf";
    AUTO(Jwks) *jwks = NEW(Jwks);
    /* A confined process cannot open OpenSSL's config. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    if (str_equal(str_head(json, strlen(mark)), str(mark)))
        json = (Str){json.data + strlen(mark), json.len - strlen(mark)};
    const Json *root = json_parse_copy(&jwks->doc, json, error);
    if (!root || (!json_is(json_get(root, "keys"), JSON_ARRAY) &&
                  !error_set(error, "it has no list of \"keys\"")))
        return NULL;
    JSON_EACH (jwk, json_get(root, "keys")) {
        EVP_PKEY *key = jwks->keys.count < MAX_KEYS ? read_key(jwk) : NULL;
        if (key)
            vec_push(&jwks->keys, (JwkKey){jwk, key});
    }
    ERR_clear_error();
    return steal(&jwks);
}

size_t jwks_count(const Jwks *jwks) {
    return jwks->keys.count;
}

/* A JWT has the two numbers side by side, and OpenSSL wants DER. */
static void put_der(Buf *out, Str signature) {
    size_t half = signature.len / 2;
    AUTO(ECDSA_SIG) *pair = must(ECDSA_SIG_new());
    ECDSA_SIG_set0(pair, number_of(signature.data, half), number_of(signature.data + half, half));
    uint8_t *at = (uint8_t *)buf_reserve(out, (size_t)i2d_ECDSA_SIG(pair, NULL));
    buf_resize(out, (size_t)i2d_ECDSA_SIG(pair, &at));
}

static bool verify(EVP_PKEY *key, const Algorithm *algorithm, Str text, Str signature) {
    AUTO(EVP_MD_CTX) *context = must(EVP_MD_CTX_new());
    SCOPED(Buf) der = {0};
    EVP_PKEY_CTX *settings;
    if (algorithm->coordinate_bytes) {
        if (signature.len != 2 * algorithm->coordinate_bytes)
            return false;
        put_der(&der, signature);
        signature = buf_str(&der);
    }
    bool good = EVP_DigestVerifyInit_ex(context, &settings, algorithm->digest, NULL, NULL, key,
                                        NULL) == 1 &&
                (!algorithm->pss ||
                 (EVP_PKEY_CTX_set_rsa_padding(settings, RSA_PKCS1_PSS_PADDING) > 0 &&
                  EVP_PKEY_CTX_set_rsa_pss_saltlen(settings, RSA_PSS_SALTLEN_DIGEST) > 0)) &&
                EVP_DigestVerify(context, (const uint8_t *)signature.data, signature.len,
                                 (const uint8_t *)text.data, text.len) == 1;
    ERR_clear_error();
    return good;
}

Signature jwks_verify(const Jwks *jwks, const Json *header, Str text, Str signature) {
    const Algorithm *algorithm = NULL;
    const Json *id = json_get(header, "kid");
    for (size_t i = 0; i < COUNT(algorithms); i++)
        if (json_string_is(json_get(header, "alg"), algorithms[i].name))
            algorithm = &algorithms[i];
    if (!algorithm || json_get(header, "crit") || !signature.len)
        return SIGNATURE_REFUSED;
    for (size_t i = 0; jwks && i < jwks->keys.count; i++) {
        const JwkKey *key = &jwks->keys.data[i];
        const Json *own_id = json_get(key->jwk, "kid");
        if (fits(key->jwk, algorithm) && (!id || !own_id || json_equal(id, own_id)) &&
            verify(key->key, algorithm, text, signature))
            return SIGNATURE_GOOD;
    }
    return SIGNATURE_UNKNOWN;
}
