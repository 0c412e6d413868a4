/*
 * Keeps the index of the workspace's secret files, and serves it to the workspace's launchers.
 *
 * A launcher asks before each program that it starts, and is answered once the index is complete.
 * After an answer it is told of the next change, once, and then asks again if anything runs.
 */
#pragma once

#include "protocol/config/protect.h"

/* What must be found out before the reviewer is confined. */
typedef struct SecretsScope {
    char *repository; /* the top of one that lies around the workspace, or NULL */
    size_t max_watches;
} SecretsScope;

void secrets_scope_find(SecretsScope *scope, const char *workspace, uid_t uid);

typedef struct Secrets Secrets;

/* Borrows `scope`. The current folder is the workspace. */
Secrets *secrets_new(const SecretsScope *scope);
/* Starts a new walk. It borrows both, until the next call. */
void secrets_configure(Secrets *secrets, const Protections *protections,
                       const WorkspaceContext *ctx);
/* Takes a link to a launcher, after the first secrets_configure(). */
void secrets_serve(Secrets *secrets, int link);
