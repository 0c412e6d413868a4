/* One file's part of a patch, in git's format. */
#pragma once

#include "protocol/base/text.h"

#include <sys/types.h>

/* A regular file, or a link with its target as content. */
typedef struct PatchSide {
    const char *name; /* from the patch's top folder */
    mode_t mode;      /* 0 if there is no such file */
    Str content;
} PatchSide;

typedef struct PatchStyle {
    bool for_terminal; /* control characters are made visible, and binary content is left out */
    bool colour;
    bool sha256; /* the repository names its objects so */
} PatchStyle;

/* Two sides that exist must be of one type. Adds nothing where git would see no difference. For a
 * mere rename or change of mode, both contents may be left empty. */
bool patch_put(Buf *out, PatchSide before, PatchSide after, PatchStyle style, Error *error);
/* Only the hunks, of two texts that differ. */
bool patch_put_hunks(Buf *out, Str before, Str after, Error *error);
bool patch_is_binary(Str content);
