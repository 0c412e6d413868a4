/* The links to connectors, and the requests that are out on them. */
#pragma once

#include "protocol/ipc/link.h"

typedef struct Connectors Connectors;
typedef struct Post Post;

/* Called from the loop, once. The Post is gone by then. */
typedef void PostDone(void *context, const Message_http_answer *answer);

/* A connector that breaks the table is reported on `supervisor`. */
Connectors *connectors_new(Link *supervisor);
/* Owns `fd`. It takes the place of any earlier link of that name. */
void connectors_attach(Connectors *connectors, const char *name, int fd);

/* Fails with ERROR_CLOSED if that connector is not running, or with ERROR_TOO_LARGE. */
Post *connectors_post(Connectors *connectors, const char *name, Str body, uint64_t timeout_ms,
                      PostDone *done, void *context, Error *error);
/* Forgets the callback, and sets *post to NULL. Accepts a NULL *post. */
void post_cancel(Post **post);
