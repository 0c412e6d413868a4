#pragma once

#include "protocol/confine/confine.h"
#include "reviewer/secrets.h"

/* The process can then read start->folder and nothing else, and cannot write, connect or exec. It
 * can still stat any path and read any link, which resolving a path needs, and list the folders of
 * a repository around the workspace. */
bool reviewer_confine(const ChildStart *start, Error *error);
/* What that found out on the way. */
extern SecretsScope reviewer_scope;
