/* Hosts that the list does not have, and that a person may allow: see protocol/ipc/boundary.h. */
#pragma once

#include "protocol/config/hosts.h"
#include "protocol/ipc/link.h"

typedef void OfferAnswered(void *context, const Message_boundary_answer *answer);

/* The entry that the host would be dialled under, or NULL if it may not be offered. Nothing is
 * resolved. `registries` are trusted entries, which may be private. */
const char *offer_entry(List registries, const Host *host);
/* `proxy_address` is where the program reached the proxy. */
void offer_ask(Link *supervisor, const Host *host, const char *proxy_address,
               OfferAnswered *answered, void *context);
/* False for a fault. */
bool offer_take_answer(const Message_boundary_answer *answer);
