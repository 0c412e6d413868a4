/* The administrator's ceilings. What the user wrote above one is an error. */
#pragma once

#include "protocol/config/layout.h"

/* `block` is from `config`. Both files have passed key_check(). */
bool guardrails_check(const Source *guardrails, const Source *config, const Json *block,
                      Error *error);
