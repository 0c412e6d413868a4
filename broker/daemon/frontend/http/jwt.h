/* A bearer JWT, held against a listener's "jwt". */
#pragma once

#include "broker/daemon/frontend/http/identity.h"
#include "broker/daemon/frontend/http/jwks.h"

typedef enum JwtFault {
    JWT_INVALID,
    JWT_UNKNOWN_KEY, /* a newer JWKS might make it good */
    JWT_LACKS_SCOPE,
} JwtFault;

/* The text of `error` holds nothing from the token, and can stand between quotes in a header. */
CallerIdentity *jwt_check(const char *token, const Listen *listen, const Jwks *jwks,
                          JwtFault *fault, Error *error);
