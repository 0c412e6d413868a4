/* A sandbox's ways out: its host list and its `credentials` routes. */
#pragma once

#include "protocol/config/hosts.h"
#include "protocol/config/keys.h"
#include "protocol/config/template.h"

#define MAX_HOSTS 256
#define MAX_ROUTES 16
/* What a sandbox has in place of a route's key. */
#define DUMMY_KEY "postern-dummy-key"
/* Starts a connector's setting that names a registry of the user's, which a person may allow. */
#define EGRESS_OFFER "offer="
/* Starts one that holds a guardrail's hosts: see host_caps_allow(). */
#define EGRESS_CAP "cap="

extern const Key credential_entry;
bool egress_check_hosts(const Checker *checker, const Json *list);
bool route_parse(Url *url, const char *text, Error *error);

/* ---- In egress_expand.c ---- */

/* Fills `hosts`, `routes` and `egress`, and adds to `env`. `argv`, `env` and `write` are filled. */
bool egress_expand(Expanded *out, Filler *filler, const SandboxConfig *sandbox, Error *error);
/* The part of that which is for the connector: `routes`, `egress`, and the dummy keys in `env`. */
bool egress_expand_routes(Expanded *out, Filler *filler, const SandboxConfig *sandbox,
                          Error *error);
