/* URI references (RFC 3986), used only as names. */
#pragma once

#include "protocol/base/text.h"

/* Cuts the fragment off `uri` and returns it, without its '#'. */
Str uri_take_fragment(Str *uri);
/* Appends `reference` as seen from `base`. Neither has a fragment. */
void uri_resolve(Buf *out, Str base, Str reference);
