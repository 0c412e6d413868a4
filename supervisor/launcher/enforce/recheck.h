/* Holds a review's evidence against the files as they are now. */
#pragma once

#include "protocol/base/text.h"

/* Adds the path of each file that differs. False if one does: the error names the first. */
bool recheck_evidence(List evidence, Strings *changed, Error *error);
