/*
 * New namespaces with an empty root. No step here depends on a launch's allowed paths, so a failure
 * means that this kernel or container does not allow them.
 */
#pragma once

#include "protocol/base/text.h"

#include <sys/types.h>

/* Like fork(), but the child is process 1 of new namespaces, with its ids mapped to themselves. */
pid_t namespaces_fork(bool network, Error *error);
/* In that child: brings loopback up, and cuts the mounts off from the machine's. */
bool namespaces_prepare(bool network, Error *error);
/* Moves into a new, empty and writable root with only /proc, and lets go of the old one. */
bool namespaces_pivot(Error *error);

/* A copy of the mounts at and below `fd`, attached nowhere yet, with these MOUNT_ATTR_ flags. */
int mount_copy(int fd, uint64_t attributes);
/* The same for the one mount at `fd`, writable even if that is not. */
int mount_copy_writable(int fd);
/* Attaches such a copy, and follows no link on the way to `path`. */
bool mount_attach(int copy, const char *path, Error *error);
/* A new file system, attached nowhere yet. `options` are names and values in turn, with "" as the
 * value of a flag. */
int mount_create(const char *type, List options, unsigned attributes);
/* The same, at `path`. */
bool mount_new(const char *type, const char *path, List options, Error *error);
/* Removes what is mounted at `path`, layer by layer. */
void mount_remove_all(const char *path);
bool mount_make_readonly(const char *path, Error *error);
