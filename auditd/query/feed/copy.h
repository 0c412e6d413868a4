/*
 * `--from`: feeds and bundles, copied into a scratch file that has the tables of audit.db, so that
 * every reader works on them as it does on the store.
 *
 * The logs are merged by time, each in its own order. So a row's `seq` is its place in the copy,
 * while its line has the seq in its own log.
 */
#pragma once

#include "auditd/query/reader.h"

/* In place of reader_open(). It confines the process, and says on stderr what is wrong with the
 * files. With options->copy, the scratch file is the standard output. */
bool copy_open(StoreReader *reader, const AuditOptions *options, Error *error);
