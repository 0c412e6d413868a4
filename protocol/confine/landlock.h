/* Landlock, at whatever ABI the running kernel has. Older headers lack most of its constants. */
#pragma once

#include "protocol/base/base.h"

#define LANDLOCK_TRUNCATE_ABI 3
#define LANDLOCK_TCP_ABI 4
#define LANDLOCK_SCOPE_ABI 6

typedef enum Access {
    ACCESS_LIST,    /* list folders */
    ACCESS_READ,    /* and read files */
    ACCESS_EXECUTE, /* and run them */
    ACCESS_CONNECT, /* and connect to sockets */
    ACCESS_CHANGE,  /* or instead make, change and remove files */
    ACCESS_WRITE,   /* or both: everything but making devices */
} Access;

typedef struct Landlock {
    int fd;
    uint64_t handled;
} Landlock;

/* 0 where the kernel has no Landlock. */
int landlock_abi(void);

/* Starts a ruleset that denies all file access, signals and abstract sockets that leave the domain
 * and, unless `network`, TCP and UDP, as far as the ABI reaches. */
bool landlock_begin(Landlock *ruleset, bool network, Error *error);
/* Allows `access` to a file, or to all below a folder. */
bool landlock_allow_fd(Landlock *ruleset, int fd, Access access, Error *error);
/* The same by name. A path that does not exist is skipped. */
bool landlock_allow(Landlock *ruleset, const char *path, Access access, Error *error);
/* Allows TCP connections to this port, at any address. */
bool landlock_allow_port(Landlock *ruleset, uint16_t port, Error *error);
/* Allows binding to it too. */
bool landlock_allow_serving(Landlock *ruleset, uint16_t port, Error *error);
/* Needs no_new_privs. Closes the ruleset. */
bool landlock_enforce(Landlock *ruleset, Error *error);
