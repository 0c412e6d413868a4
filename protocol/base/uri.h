/*
 * URIs (RFC 3986): the one splitter and the one percent-decoder. Nothing here validates. Where a
 * URL is dialled, libcurl's reading of it decides instead: see the connector's
 * broker/connector/core/url.h.
 */
#pragma once

#include "protocol/base/text.h"

/* Slices of the text, without their delimiters. `at` is NULL for a part that is absent, and not
 * for one that is empty. Every URI has a path. */
typedef struct Uri {
    Str scheme;
    Str authority, login, host_port; /* the first is LOGIN@HOST_PORT */
    Str path, query, fragment;
} Uri;

Uri uri_split(Str text);

/* Appends `text` with its %XX escapes decoded. A % that starts none stays, and makes this false. */
bool percent_decode(Buf *out, Str text);

/* Appends the URI as the one who gets it is likely to read it: scheme and host in lower case, no
 * login, no default port, no final dot in the host, and escapes decoded. False, with nothing
 * appended, if `text` has no scheme. */
bool uri_put_normalized(Buf *out, Str text);
