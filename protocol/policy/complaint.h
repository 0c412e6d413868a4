/* Reading one line in which a program says what went wrong. */
#pragma once

#include "protocol/base/text.h"

/* Whether it holds one of `signs`, in any case. One that starts with a capital must match as it is.
 */
bool complaint_has(const char *line, List signs);
/* The path that it is about, absolute and without "." or "..", or NULL. */
char *complaint_path(const char *line, const char *cwd, const char *home);
