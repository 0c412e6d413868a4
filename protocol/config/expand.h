/* Filling in a config's variables. Only the resolver and `postern check` have their values. */
#pragma once

#include "protocol/config/config.h"

typedef struct Variables {
    List environment;             /* NAME=VALUE */
    const char *workspace, *home; /* real paths; `workspace` may be "" */
    bool for_connector;           /* the values go to no process of the workspace's user */
    List service;        /* the system service's own environment, where `environment` is a user's */
    bool without_routes; /* leaves out what egress_expand_routes() fills */
    /* Where set, it reads each file but the administrator's, as template_read() would. */
    bool (*read_as_user)(const struct Variables *variables, const char *spelt, const char *text,
                         size_t max, Buf *out, Error *error);
} Variables;

/* A zeroed one is empty. Paths are absolute, and real where they exist. */
typedef struct Expanded {
    Strings argv, env; /* env is only what the config sets, as NAME=VALUE */
    Strings stated;    /* `env` without an envFile's, which a sandbox may have written */
    char *cwd;         /* NULL unless the config sets it */
    Strings read, write;
    Strings cas;    /* as VARIABLE=FILE: those that the user's npm and pip settings name */
    Strings hosts;  /* the host list, with the registries filled in */
    Strings routes; /* as VARIABLE=PATH: where the sandbox finds each, and its URL's path */
    Strings egress; /* for its connector: each "route=URL Name: value", and "ca=PEM" */
    char *url, *model;
    Strings headers;     /* as "Name: value" */
    Strings remote;      /* a remote server's settings: see remote.h */
    Strings secrets;     /* every value above that must stay out of logs */
    Strings credentials; /* those of a server or of commands that are masked for agents */
} Expanded;

/* An array of the top level and the blocks that apply to this workspace, outermost first. */
static inline UNUSED const Json *config_blocks(const Config *config) {
    return json_get(config->doc.nodes.data, "blocks");
}

void expanded_clear(Expanded *expanded);
DEFINE_SCOPED(Expanded, expanded_clear)

/* A failure turns that one server, or commands, or the review, off. Its text names the cause and
 * holds no secret. `secrets` is filled as far as it got. */
bool expand_server(Expanded *out, const ServerConfig *server, const Variables *variables,
                   Error *error);
/* Fills env and what the sandbox is granted. */
bool expand_commands(Expanded *out, const Config *config, const Variables *variables, Error *error);
/* The same from an array of entries, each laid over the one before: for commands, or an agent. */
bool expand_entries(Expanded *out, const Json *entries, const SandboxConfig *sandbox, bool is_agent,
                    const Variables *variables, Error *error);
/* Fills url (the API's whole endpoint), headers (with the key, as that API wants it) and model. */
bool expand_review(Expanded *out, const Config *config, const Variables *variables, Error *error);
/* The same from an array of each block's "review". */
bool expand_review_entries(Expanded *out, const Json *entries, ReviewApi api,
                           const Variables *variables, Error *error);
