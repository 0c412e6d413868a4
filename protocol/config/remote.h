/*
 * A remote server's entry, filled in for its connector as a list of NAME=VALUE:
 *
 *   url, transport ("sse", or absent), header (repeated, as "Name: value")
 *   proxy ("" for none), ca, cert, key (the files' text)
 *   oauth ("code" or "client_credentials"; absent if it is off), clientId, clientSecret,
 *   clientMetadataUrl, issuer, authServerMetadataUrl, redirectUri, scope
 *   assumePkce, omitResource (each absent if it is off)
 */
#pragma once

#include "protocol/config/keys.h"
#include "protocol/config/template.h"

extern const Key remote_tls_keys[], remote_oauth_keys[];
bool remote_check_proxy(const Checker *checker, const Json *value);

/* ---- In remote_expand.c ---- */

/* Goes on after a failure, and reports the first, so that the other secrets are still known. */
bool remote_expand(Strings *settings, Filler *filler, const Json *entry, Error *error);
/* Sets `ca` to the CAs that the environment names, since a connector's account may not reach their
 * files. One that cannot be read is passed over, as other programs do. */
void remote_add_ambient_cas(Strings *settings, const Filler *filler);
/* Only its headers, proxy and tls. */
bool remote_expand_access(Strings *settings, Filler *filler, const Json *entry, Error *error);
