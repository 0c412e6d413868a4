/*
 * The secret files of a workspace, and of the repository around it.
 *
 * One walk finds them, and inotify then tells of each name that comes or goes. The kernel queues an
 * event before the call that caused it returns. So once the queue is read to its end, the index has
 * every change that was made before, at a cost that does not depend on the size of the tree.
 *
 * Whatever could leave it incomplete costs time instead. After lost events it walks again. A folder
 * that has no watch, since none is left or since another machine can change it unseen, is looked at
 * each time that the index is brought up to date.
 *
 * The same walk finds the *leads*, by which something protected lies under another name: a `.git`
 * file, and a link in the place of a protected file.
 *
 * It reads names, and follows no link. Two kinds of folder are left out, which hold nothing of the
 * user's own: `.git`, and an installed package in `node_modules`.
 */
#pragma once

#include "protocol/config/protect.h"

#define SECRET_INDEX_LEAD "lead:"

typedef struct SecretIndex SecretIndex;

typedef struct SecretIndexSpec {
    const Protections *protections;
    const char *workspace;
    const char *top;    /* where the walk starts: the workspace, or a folder above it */
    int top_folder;     /* open on that; O_PATH will do */
    size_t max_watches; /* 0 for an index that is read once */
    /* Optional. Asked before a folder is listed, those nearest to the top first. */
    bool (*may_list)(void *context, const char *folder);
    /* Optional. Told before a file with a secret's name is looked at. */
    void (*before_file)(const char *path);
    void *context;
} SecretIndexSpec;

/* It borrows all that `spec` refers to, and has found nothing yet. */
SecretIndex *secret_index_new(const SecretIndexSpec *spec);
void secret_index_free(SecretIndex *index);
DEFINE_AUTO(SecretIndex, secret_index_free)

/* Readable when there is work. -1 if nothing is watched. */
int secret_index_fd(const SecretIndex *index);
/* Whether something can change without that. */
bool secret_index_has_blind_spots(const SecretIndex *index);
/* Adds a look at each of those to the work. */
void secret_index_doubt(SecretIndex *index);
/* Works until the index is complete, and then returns true, or else for about that long. */
bool secret_index_work(SecretIndex *index, uint64_t max_ms);

/* Goes up whenever a secret or a lead appears, goes or is replaced. Never 0. */
uint64_t secret_index_version(const SecretIndex *index);
/* Adds their absolute paths. A folder that cannot be listed is among them. Each lead is added too,
 * after SECRET_INDEX_LEAD. */
void secret_index_list(const SecretIndex *index, Strings *paths);
