/* From the bytes that are sent to a program to the lines that it will read. */
#pragma once

#include "protocol/base/text.h"

typedef struct TypedLines {
    Strings abandoned; /* the finished lines before each Ctrl-C */
    Buf text;          /* and those after the last */
    /* Offsets in the bytes: where `text` begins, and where the unfinished line does. */
    size_t text_at, line_at;
    size_t acts_until;   /* the offset after the last byte that may set something off, or 0 */
    const char *unknown; /* why the program may read something else than this */
} TypedLines;

/* `flags` is a set of InputFlag. Unless the input is open, its end finishes the last line. */
void typed_lines_read(TypedLines *lines, Str bytes, uint64_t flags);
void typed_lines_clear(TypedLines *lines);
DEFINE_SCOPED(TypedLines, typed_lines_clear)
