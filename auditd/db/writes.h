/*
 * A layer between SQLite and the files that it opens to write. It counts the writes to each. And it
 * joins a write-ahead log's: SQLite makes two system calls for each page, and syncs the log before
 * it lets anyone see a commit, so nothing need be in the file until then.
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

/* Before `vfs` is registered. */
void writes_install(sqlite3_vfs *vfs);
/* How often this process has changed a file that it opened to write; 0 for any other. */
uint64_t writes_count(sqlite3_file *file);
/* Whether a write-ahead log still has the header and the last bytes that this process gave it. */
bool writes_are_in_place(sqlite3_file *journal);
