/* Just enough TOML to read Codex's settings, take some out and put others in. Keys are compared by
 * what they stand for, however they are quoted, escaped or dotted. */
#pragma once

#include "protocol/json/json.h"

/* Copies `text` without the statements and tables whose name has one of `names` as its first part
 * or, with `anywhere`, as any part. Such members of inline tables then go too, as do comments. */
void toml_omit(Buf *out, Str text, List names, bool anywhere);
/* One line for each member of the object. They belong before the first table. */
void toml_put_members(Buf *out, const Json *object);
/* Appends the document as a JSON object. Numbers and dates become strings, as they were written. */
bool toml_to_json(Buf *out, const char *text, Error *error);

/* These two change a document that toml_to_json() reads, and keep every other byte of it. */

/* Copies `text` without the tables and statements at or below `path`. What is inside an inline
 * table stays. */
void toml_remove(Buf *out, const char *text, List path);
/* Copies `text` with `lines` at the top of a table. Unless that `exists`, it is added at the end,
 * and its keys must be bare ones. False if the table is written in a way that takes no lines. */
bool toml_add(Buf *out, const char *text, List table, bool exists, const char *lines);
