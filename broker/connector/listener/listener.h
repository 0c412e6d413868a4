/* What a connector does for one of Postern's own listeners. */
#pragma once

#include "protocol/ipc/link.h"

/* tls.c */
void tls_serve(Message_tls_serve *order);
/* False before tls_serve(). Connections that are open keep the keys that they began with. */
bool tls_take_keys(const Message_tls_keys *keys);

/* jwks.c: answers with `jwks`. */
void jwks_fetch(Link *supervisor, const Message_jwks_fetch *order);
