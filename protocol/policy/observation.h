/*
 * What a rule with "observe" would have done. It is worked out after the real decision, on a copy
 * of what that rested on, so it can change nothing.
 */
#pragma once

#include "protocol/policy/order.h"

/* The decision, had the observing rule in `hit` been in force beside all that `found` has. `hit`
 * has it as its `deny`, `could_deny` or `ask`. */
Effect observation_effect(const Config *config, const Findings *found, const Findings *hit);
/* Adds {would, rule, rule_id} to the JSON array in `list`, which starts empty. It adds nothing if
 * `hit` has no rule, or the array is full. */
void observation_add(Buf *list, const Config *config, const Findings *found, const Findings *hit);
