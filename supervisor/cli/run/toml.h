/* Just enough TOML to take settings out of Codex's file and put others in. */
#pragma once

#include "protocol/json/json.h"

/* Copies `text` without the statements and tables whose name has one of `names` as its first part
 * or, with `anywhere`, holds it in any place, inline tables included. Comments go too. */
void toml_omit(Buf *out, Str text, List names, bool anywhere);
/* One line for each member of the object. They belong before the first table. */
void toml_put_members(Buf *out, const Json *object);
