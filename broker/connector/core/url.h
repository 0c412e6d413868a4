/* URLs, as libcurl reads them, and forms. */
#pragma once

#include "protocol/base/text.h"

/* Each returns a new string, or NULL for a URL that is not valid HTTP. */

/* As https://host:8443, in lower case and without a default port. */
char *url_origin(const char *url);
/* Without the slashes at its end, so that the root is "". */
char *url_path(const char *url);
char *url_resolve(const char *base, const char *relative);

bool url_same_origin(const char *a, const char *b);
/* Whether `inner` has the origin of `outer`, and its path or one below that. */
bool url_covers(const char *outer, const char *inner);
bool url_is_loopback(const char *url);
bool url_is_https(const char *url);

void form_put_escaped(Buf *out, const char *text);
/* Adds nothing if `value` is NULL or empty. */
void form_add(Buf *out, const char *name, const char *value);
/* The decoded value of a parameter in a URL's query, or NULL. One that is there twice is "". */
char *url_parameter(const char *url, const char *name);

/* A URL's USER:PASSWORD, as Basic authentication wants it. */
void url_put_login(Buf *out, Str login);
