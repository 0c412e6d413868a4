/* Who is asking, and the three ways to prove it. */
#pragma once

#include "protocol/base/digest.h"
#include "protocol/config/listen.h"

typedef struct CallerIdentity {
    unsigned references;
    Auth auth;
    Digest owner; /* the same for all that may share a session or a run */
    Caller caller;
    char *credential;    /* its name in the audit log: never a secret */
    uint64_t expires_ms; /* since 1970; 0 for never */
} CallerIdentity;

/* Takes `credential`. */
CallerIdentity *identity_new(Auth auth, Digest owner, char *credential);
CallerIdentity *identity_ref(CallerIdentity *identity);
void identity_unref(CallerIdentity *identity);
DEFINE_AUTO(CallerIdentity, identity_unref)
bool identity_expired(const CallerIdentity *identity);
/* Clears a Map of them. */
void identities_clear(Map *identities);
/* Adds the valid names in a list, or in one string, up to CALLER_MAX_NAMES. */
void names_add(Strings *names, const Json *value);
/* From the line that the connector puts first. NULL if the caller showed no usable certificate. */
CallerIdentity *identity_from_certificate(const Json *introduction);

void api_keys_replace(List values);
bool api_keys_loaded(void);
/* Borrowed. NULL unless this is the SHA-256 of a key for this workspace. */
CallerIdentity *api_keys_find(const Digest *hash);
