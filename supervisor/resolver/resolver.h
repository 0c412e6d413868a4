/* What the resolver does for each request. supervisor/daemon/workspace/resolver.h has the model. */
#pragma once

#include "protocol/config/expand.h"
#include "protocol/ipc/link.h"

typedef struct ResolverState {
    Link *supervisor;
    Link *peer; /* the other of a service user's two resolvers, or NULL */
    /* From the last `resolve_begin`. */
    char *workspace, *home;
    bool service;
    Strings env, agent_env;
    size_t files_known; /* how many of template_files_with_text() the supervisor has */
} ResolverState;

extern ResolverState resolver_state;

/* ---- In answer.c ---- */

/* Sends an answer, after the news of files that had text. False if it is over its cap. */
bool resolver_answer(Link *link, const Message *message);
/* For Variables.read_as_user. */
bool user_file_ask(const Variables *variables, const char *spelt, const char *text, size_t max,
                   Buf *out, Error *error);
void user_file_answer(const Message_user_file_read *request);

/* ---- In config.c ---- */

void resolve_config(const Message_resolve_config *request);

/* ---- In place.c ---- */

void resolve_place(const Message_resolve_place *request);
void resolve_home(const Message_resolve_home *request);

/* ---- In settings.c ---- */

void resolve_program(const Message_resolve_program *request);
void resolve_connector(const Message_resolve_connector *request);
void resolve_audit(const Message_resolve_audit *request);

/* ---- In serve.c ---- */

/* A LinkHandler's `message`, for the supervisor's link. */
bool resolver_serve(void *context, Message *message);
