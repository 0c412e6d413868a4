/* The CAs that a process's transfers trust. Their bundle is parsed again only when it changes. */
#pragma once

#include "protocol/base/text.h"

#include <curl/curl.h>

typedef struct TrustedCas TrustedCas;

/* `environment` has CA variables, as NAME=VALUE. */
TrustedCas *trust_new(List environment);
/* PEM in place of the variables' file, or NULL for the system's bundle. It must outlast `trust`.
 * `files` may name where it came from, a path a line: they count in its place while they can be
 * read. */
void trust_set_bundle(TrustedCas *trust, const char *pem, const char *files);
/* The files and folders that it will read CAs from, besides the system's. */
void trust_add_paths(const TrustedCas *trust, Strings *paths);
/* Gives a transfer the CAs and the least TLS version. 0 is success. */
unsigned trust_apply(TrustedCas *trust, CURL *easy);
/* Why a transfer ended with CURLE_SSL_CACERT_BADFILE. */
const char *trust_problem(const TrustedCas *trust);
/* The text of the files that `lines` names, a path a line. NULL if one is unreadable or empty. */
char *trust_read_files(const char *lines);
