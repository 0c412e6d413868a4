/* Who is asking, and the three ways to prove it. */
#pragma once

#include "protocol/config/listen.h"
#include "protocol/runtime/digest.h"

typedef struct Identity {
    unsigned references;
    Auth auth;
    Digest owner; /* the same for all that may share a session or a run */
    Caller caller;
    char *credential;    /* its name in the audit log: never a secret */
    uint64_t expires_ms; /* since 1970; 0 for never */
} Identity;

/* Takes `credential`. */
Identity *identity_new(Auth auth, Digest owner, char *credential);
Identity *identity_ref(Identity *identity);
void identity_unref(Identity *identity);
DEFINE_AUTO(Identity, identity_unref)
bool identity_expired(const Identity *identity);
/* Clears a Map of them. */
void identities_clear(Map *identities);
/* Adds the valid names in a list, or in one string, up to CALLER_MAX_NAMES. */
void names_add(Strings *names, const Json *value);
/* From the line that the connector puts first. NULL if the caller showed no usable certificate. */
Identity *identity_from_certificate(const Json *introduction);

void api_keys_replace(List values);
bool api_keys_loaded(void);
/* Borrowed. NULL unless this is the SHA-256 of a key for this workspace. */
Identity *api_keys_find(const Digest *hash);
