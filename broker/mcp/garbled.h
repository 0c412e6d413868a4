/*
 * Spots a reply among lines that are no messages: one that follows other output on its line, or is
 * spread over several. It may be a log's copy of the reply, so it is never taken for the reply.
 */
#pragma once

#include "broker/mcp/sniff.h"

/* A zeroed one is ready. */
typedef struct Garbled {
    Sniff sniff;
    bool continues; /* an object that began on a line of its own is still open */
    bool names_protocol;
} Garbled;

/* The id of the reply that ends on this line, until the next call. Empty if there is none. */
Str garbled_feed(Garbled *garbled, Str line);
