/*
 * Counts one command's net changes in bounded memory, for its result. A path may settle many times,
 * so it keeps a hash of each path, and of what that held first and last. Past NET_COUNT_MAX_PATHS
 * in all commands together, a new path is counted each time that it settles.
 */
#pragma once

#include "protocol/ipc/message.h"
#include "supervisor/journal/journal.h"

#define NET_COUNT_MAX_PATHS 131072

typedef struct NetCount NetCount;

NetCount *net_count_new(void);
void net_count_free(NetCount *count);
/* As JournalSettled has them. */
void net_count_add(NetCount *count, const char *path, const char *from, const Version *before,
                   const Version *after);
/* Fills in all but the id, with `paths` to hold the texts. False if nothing has changed. */
bool net_count_sum_up(NetCount *count, Message_process_changed *sum, Strings *paths);
