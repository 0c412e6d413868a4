/*
 * What a sandbox without namespaces gets under --outer-sandbox, where the machine itself is
 * disposable: the machine's /tmp, /dev/shm and loopback, which tests take for granted.
 *
 * Landlock tells TCP peers apart by port alone. So the sandbox makes no TCP socket itself: its
 * monitor, or else a helper outside, makes each one, tied to the loopback device, and only a
 * capability can undo that. Landlock then keeps it from the ports on which something else was
 * listening when it started.
 */
#pragma once

#include "protocol/confine/landlock.h"
#include "supervisor/launcher/plan/plan.h"

#include <linux/seccomp.h>

/* Where sandboxes without namespaces keep their own files, so that /tmp does not show them. */
const char *outer_scratch_parent(void);
/* Adds those of the two folders that can be shared, since they hold nothing protected. */
void outer_shared_folders(const Plan *plan, Strings *folders);
/* Answers a socket() with one that is so tied. */
void outer_answer_socket(int listener, const struct seccomp_notif *call);
/* In the init process of a sandbox with no monitor: ties its descendants' TCP to loopback. The
 * helper is the launcher's child. False, with nothing changed, if this process tree has a seccomp
 * listener.
 */
bool outer_tie_to_loopback(void);
/* Allows every TCP port on which nothing listens now. */
bool outer_allow_free_ports(Landlock *ruleset, Error *error);
