/*
 * The account that a launch runs as. A launcher that is root builds the sandbox as root, but looks
 * at files with that account's reach unless root asked for the launch. Without root none of this
 * changes a thing.
 */
#pragma once

#include "protocol/ipc/message.h"

typedef Message_launch LaunchSpec;

/* Takes on the account's groups, and returns its name. */
char *account_join(const LaunchSpec *launch, Error *error);
/* Files are reached as the caller may reach them. */
void reach_as_caller(const LaunchSpec *launch);
/* Files are reached and made as the account. */
void reach_as_account(const LaunchSpec *launch);
void reach_as_launcher(void);
/* Whether the account may search this folder, whatever lies above it. Leaves the caller's reach. */
bool account_may_enter(const LaunchSpec *launch, const char *folder);
/* For good: the account, no capabilities, no new privileges, not dumpable. */
bool account_become(const LaunchSpec *launch, Error *error);
/* The same, but where root asked for another account, it keeps root's reach among files. */
bool account_become_caller(const LaunchSpec *launch, Error *error);
