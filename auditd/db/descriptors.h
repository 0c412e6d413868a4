/* The store's files by way of read-only descriptors, for a process that can open no file. */
#pragma once

#include "protocol/base/text.h"

/* The system calls that SQLite then needs, for a Confinement. */
#define DESCRIPTORS_SYSCALLS                                                                       \
    "pread64", "fstat", "newfstatat", "geteuid", "nanosleep", "clock_nanosleep"

/* From the first call on, SQLite finds only the files that were added. Borrows `name` for good, and
 * takes `fd`. A negative `fd` is the negated errno with which the file could not be opened. */
void descriptors_add(const char *name, int fd);
/* The same for a scratch file, which SQLite may write. */
void descriptors_add_scratch(const char *name, int fd);
