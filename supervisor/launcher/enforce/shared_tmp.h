/*
 * The /tmp that all of a launcher's sandboxes have in common, and that outlasts each of them.
 *
 * With namespaces it is a tmpfs that the first sandbox made. The launcher holds on to that
 * sandbox's mount namespace, and copies the mount from there for each later one. Without them it is
 * a scratch folder on the machine.
 */
#pragma once

#include "supervisor/launcher/plan/account.h"

typedef struct SharedTmp {
    int mounts, folder;  /* the namespace and the tmpfs in it, or -1 */
    uint64_t own_inodes; /* those that were made there to mount on */
    char *scratch;       /* or else this, with "tmp" and each sandbox's settings in it */
    LaunchSpec account;  /* whose that is */
} SharedTmp;

#define SHARED_TMP_NONE ((SharedTmp){.mounts = -1, .folder = -1})

/* A writable mount of the tmpfs, attached nowhere yet. There must be one. */
int shared_tmp_copy(const SharedTmp *tmp, Error *error);
/* How many files and folders the tmpfs holds. */
uint64_t shared_tmp_inodes(const SharedTmp *tmp);
/* Makes `scratch`, unless that was done. Call it with the account's reach. */
bool shared_tmp_make_scratch(SharedTmp *tmp, const LaunchSpec *launch, Error *error);
/* Whether a program has left anything there. */
bool shared_tmp_has_files(const SharedTmp *tmp);
/* The sandboxes' processes must all be gone. */
void shared_tmp_remove_scratch(const SharedTmp *tmp);
