/* Holds a review's evidence against the files as they are now. */
#pragma once

#include "protocol/base/text.h"

/* Adds the path of each file that differs. False if one does: the error names the first. */
bool recheck_evidence(List evidence, Strings *changed, Error *error);
/* The same in the sandbox, just before exec. The monitor cannot refuse a write through a descriptor
 * that is open already, so a file that has one fails too. */
bool recheck_before_start(List evidence, Error *error);
