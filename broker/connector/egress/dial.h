/* One connection out, as a stream of bytes. libcurl resolves, tunnels and speaks TLS. */
#pragma once

#include "broker/connector/core/http.h"
#include "protocol/config/hosts.h"

#include <sys/types.h>

typedef struct Dial Dial;

typedef struct DialAsk {
    const Host *host;
    bool secure;
    const char *tunnel; /* a proxy's URL, or NULL */
    /* Sees each address just before it is dialled, so no second look-up can come between. */
    bool (*check)(void *context, const Host *address);
    /* Called once, from the loop. `problem` is NULL on success. It may free the Dial. */
    void (*done)(void *context, const char *problem);
    void *context;
} DialAsk;

/* `client` says which certificates to trust. */
Dial *dial_new(const HttpClient *client, const DialAsk *ask);
void dial_free(Dial *dial);

/* These need success first. They behave like recv() and send() on a non-blocking socket. */
ssize_t dial_read(Dial *dial, char *bytes, size_t max);
ssize_t dial_write(Dial *dial, Str bytes);
int dial_socket(const Dial *dial);
/* The address that answered. */
const char *dial_address(const Dial *dial);
