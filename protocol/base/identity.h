/* A user with their groups. */
#pragma once

#include "protocol/base/text.h"

#include <sys/types.h>

#define IDENTITY_MAX_GROUPS 1024

typedef struct Identity {
    uid_t uid;
    gid_t gid;
    size_t group_count;
    gid_t groups[IDENTITY_MAX_GROUPS];
} Identity;

/* What the kernel noted when the other end of this unix socket connected. */
bool identity_of_peer(Identity *identity, int socket, Error *error);
/* What the account database says. A number that it lacks has only the group `otherwise`. */
void identity_of_account(Identity *identity, uid_t uid, gid_t otherwise);
bool identity_in_group(const Identity *identity, gid_t group);
/* The same user, main group and other groups, in any order. */
bool identity_equal(const Identity *one, const Identity *other);
/* Its number, if it has no name. */
char *group_name(gid_t gid);
/* Adds the name of each of `groups`. */
void identity_name_groups(const Identity *identity, Strings *names);
