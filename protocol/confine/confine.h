/*
 * How a child starts and locks itself in.
 *
 * The supervisor execs `postern-ROLE --child UID GID [FOLDER]` with an empty environment,
 * /dev/null on 0 and 1, the log on 2 and its link on CHILD_LINK_FD. The child calls confine()
 * before it reads a byte, and exits if that fails. A GID that ends in + marks a service user of the
 * system service, whose other groups the child has inherited.
 */
#pragma once

#include "protocol/base/text.h"
#include "protocol/confine/trap.h"

#include <sys/types.h>

#define CHILD_LINK_FD 3

typedef struct ChildStart {
    uid_t uid; /* the account to become, if the child starts as root */
    gid_t gid;
    const char *folder; /* the reviewer's workspace or auditd's store; NULL for the others */
    bool service_user;
} ChildStart;

/* False if these are not a child's arguments. */
bool child_start_parse(ChildStart *start, int argc, char **argv);

typedef struct Confinement {
    const char *root;    /* as root, chroot here first; `write` is then this folder alone */
    List read, write;    /* all that Landlock lets it open */
    List list;           /* and folders in which it may read names */
    List syscalls;       /* by name, beyond memory, time, the event loop and open descriptors */
    bool network;        /* Landlock leaves TCP and UDP alone */
    bool only_reads;     /* no openat() may write or create */
    bool reads_as_root;  /* with that, uid 0 keeps the one capability that reads any file */
    bool threads;        /* may start threads, never processes */
    bool finishes_work;  /* when the supervisor dies, it is left to see its link close */
    bool in_sandbox;     /* it was started as its account, in its Landlock domain: no ChildStart */
    OpenHook *open_hook; /* answers every openat(), which `syscalls` must then leave out */
} Confinement;

/*
 * Drops to the account, then sets no_new_privs, limits, Landlock and the seccomp allowlist. A
 * system call off the list is named on stderr and kills the process (see trap.h), but for libc's
 * harmless probes, which get an errno.
 * Landlock is skipped on a kernel without it; `doctor`, `status` and the audit log say so.
 */
bool confine(const ChildStart *start, const Confinement *confinement, Error *error);

/* Only drops to the account, for a child that must run its user's programs as that user would. */
bool child_become_user(const ChildStart *start, Error *error);

/* `kept` has a bit for each capability. Without CAP_SETPCAP this does nothing, and no_new_privs
 * then keeps the set from mattering. */
void drop_bounding_set(uint64_t kept);
/* Empties the effective, permitted, inheritable and ambient sets and, if it may, the bounding
 * set. */
bool drop_capabilities(Error *error);
