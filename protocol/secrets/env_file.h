/*
 * An env file is secret by its name, but not each one holds a secret. Setting a project up makes
 * one, and whoever made it must be able to go on using it. So an env file is left unmasked while it
 * has nothing in it that a sandbox does not know already:
 *
 *   - it is empty, or is a copy of the example beside it;
 *   - a sandbox is writing it, which its monitor shows by a lock;
 *   - it is as a sandbox left it, which its monitor notes as a digest in an extended attribute.
 *
 * A person's edit ends each of these. Neither sign can be forged: the lock takes a descriptor of
 * the file, and the digest takes its content.
 */
#pragma once

#include "protocol/base/base.h"

/* `path` starts at `folder`, as for openat(). False too if there is no such file, or if it is a
 * Python environment of that name. Whatever cannot be told holds a secret, and so does a link. */
bool env_file_holds_secret(int folder, const char *path);

/* Both take a descriptor that is open for reading. The first holds until that is closed. Where the
 * file system takes no such sign, the file counts as a secret. */
void env_file_show_writing(int fd);
void env_file_note_known(int fd);
