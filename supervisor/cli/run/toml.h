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
