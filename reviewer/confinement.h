#pragma once

#include "protocol/confine/confine.h"

/* The process can then read start->folder and nothing else, and cannot write, connect or exec. It
 * can still stat any path and read any link, which resolving a path needs. */
bool reviewer_confine(const ChildStart *start, Error *error);
