/* Looking at a file of the workspace: opening, hashing and copying it. No link is followed. */
#pragma once

#include "supervisor/journal/journal.h"

/* A file up to this size is read in one piece. */
#define SMALL_BYTES MIB
/* A larger one is told from other versions by its size and time. */
#define HASHED_BYTES (64 * MIB)

/* For reading. The owner gets in whatever the mode says. With AT_FDCWD, `name` is a real path. */
int content_open(int parent, const char *name);
/* Sets the mode of what `fd` names, also if it was opened with O_PATH. */
int content_chmod(int fd, mode_t mode);
/* Reads exactly `size` bytes, in place of what `out` held. */
bool content_read(int fd, uint64_t offset, size_t size, Buf *out);
void content_hash_bytes(Str bytes, Version *version);
/* Hashes `version->size` bytes. */
bool content_hash(int fd, uint64_t offset, Version *version);
/* Leaves holes as they are, so that stretch of `to` must be empty. `to` then ends where it does. */
bool content_copy(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size);
bool content_write(int fd, uint64_t offset, Str bytes);

/* What a real path holds now, hashed up to `hash_max` bytes. Nothing, if a link is in the way. */
bool content_look(const char *path, uint64_t hash_max, Version *version);
