/* An issuer's public keys, and signatures by them (RFC 7515, 7517, 7518 and 8037). */
#pragma once

#include "protocol/json/json.h"

typedef struct Jwks Jwks;

/* Leaves out the keys that cannot or must not verify a signature, so it may be empty. */
Jwks *jwks_new(Str json, Error *error);
void jwks_free(Jwks *jwks);
size_t jwks_count(const Jwks *jwks);

typedef enum Signature {
    SIGNATURE_REFUSED, /* no key could make it good */
    SIGNATURE_UNKNOWN, /* by none of these keys */
    SIGNATURE_GOOD,
} Signature;

/* `header` is a JWT's. Accepts a NULL `jwks`. */
Signature jwks_verify(const Jwks *jwks, const Json *header, Str text, Str signature);
