/*
 * Where a remote is. Git hands a remote helper a URL, ssh a host and a command, and a local service
 * a path. An address is the one spelling that all three have in common with the URL in a config, so
 * the courier can find what a sandbox asks for by comparing two strings.
 */
#pragma once

#include "protocol/base/text.h"

typedef enum GitScheme {
    GIT_SCHEME_SSH,
    GIT_SCHEME_HTTP, /* or https */
    GIT_SCHEME_LOCAL,
} GitScheme;

typedef struct GitUrl {
    GitScheme scheme;
    char *host; /* for ssh, with its user; for http, from the scheme to the port, with no login */
    char *port; /* for ssh; "" for the default */
    char *path;
    char *login; /* for http, as the URL spells it; or NULL */
} GitUrl;

/* A relative path starts at `folder`. False for any other transport, and for a host or port that
 * ssh would take for an option. */
bool git_url_parse(GitUrl *url, const char *text, const char *folder);
void git_url_clear(GitUrl *url);
DEFINE_SCOPED(GitUrl, git_url_clear)
/* It holds no password or token. */
char *git_url_address(const GitUrl *url);
/* Whether it is on the same server as `other`, and in or below the same folder: on a forge, whether
 * it has the same owner. Never so for a local path. */
bool git_url_lies_beside(const GitUrl *url, const GitUrl *other);
/* A submodule's URL, which is relative to its parent's if it starts with "./" or "../". */
char *git_url_below(const char *parent, const char *text);
