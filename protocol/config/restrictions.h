/*
 * What a project's settings take away from the user's. That much goes on holding when the rest no
 * longer can, so that neither an edit to the file nor its removal allows anything.
 */
#pragma once

#include "protocol/config/config_file.h"

/* Appends a block with all of that but the rules. `outer` has the user's blocks, outermost first.
 */
void restrictions_put(Buf *out, const Json *project, const Blocks *outer);
bool rule_is_restriction(const Json *rule);
