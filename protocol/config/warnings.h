/* Settings that are valid, but cannot do what their writer meant. */
#pragma once

#include "protocol/config/source.h"

typedef struct Warner {
    const Source *source;
    List servers; /* every name in the file, in any workspace, on or off */
    Strings *warnings;
} Warner;

void warn_at(const Warner *warner, const Json *at, const char *text);
/* `block` has passed key_check(). */
void warn_about_block(const Warner *warner, const Json *block);
