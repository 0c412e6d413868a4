/*
 * How a connector reads the system's files for DNS and TLS.
 *
 * Those files are replaced while it runs: a VPN renames a new resolv.conf into place, or points a
 * link elsewhere. A Landlock rule holds for the file that was there when the rule was made, and a
 * rule for all of /etc would give away its secrets. So a connector opens nothing itself. Its filter
 * traps each openat(), also those inside libc and OpenSSL, and hands the name to the opener: a
 * process forked before any credential arrived, which has no network. The opener compares the name
 * with its list as the file system is at that moment, and passes back a read-only descriptor.
 *
 * On an architecture where trap_can_hook_open() is false there is no opener. The connector opens
 * files itself, and opener_allow() holds it to the same list by Landlock. So it loses a file that
 * is replaced, until its next start.
 */
#pragma once

#include "protocol/confine/confine.h"

/* Forks the opener, which confines itself as the connector's account, and ends with it. */
bool opener_start(const ChildStart *start, Error *error);
/* Adds files, and folders with all that they hold. The opener takes this once, so call it before
 * any peer is heard. */
bool opener_allow(List paths, Error *error);
/* The connector's OpenHook. */
int opener_open(const char *path, int flags);
