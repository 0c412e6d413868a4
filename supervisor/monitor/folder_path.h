/* The path of an open file. */
#pragma once

#include "protocol/base/text.h"

/* Adds what the kernel calls it, which for a folder may be longer than PATH_MAX: the `configure` of
 * many programs makes such a tree. Returns a negated errno. */
int folder_path(int fd, Buf *out);
