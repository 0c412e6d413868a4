/*
 * Rows of `records` that SQLite cannot reach, taken straight from the file's pages.
 *
 * One bad interior page hides every leaf below it, and a file that was cut short may have lost the
 * pages that lead to all that is left. So this looks for the leaves themselves, as
 * https://sqlite.org/fileformat2.html describes them. It does not read the WAL, and it vouches for
 * nothing: the caller checks each row against its mark.
 */
#pragma once

#include "auditd/db/record.h"

typedef struct Salvage Salvage;

/* Reads the whole file once, and keeps 16 bytes for each row. */
Salvage *salvage_new(Database *audit_log);
void salvage_free(Salvage *salvage);
/* The highest seq in the file, or 0. */
int64_t salvage_last(const Salvage *salvage);
/* The row's columns, in the table's order. They last until the next call. */
bool salvage_row(Salvage *salvage, int64_t seq, Value columns[RECORD_COLUMNS]);
