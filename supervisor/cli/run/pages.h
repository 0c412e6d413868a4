/* A text that is shown a screenful at a time, between a title and a row of keys. */
#pragma once

#include "protocol/base/text.h"

#include <sys/ioctl.h>

typedef struct Pages {
    Strings rows;
    size_t top, height, width;
} Pages;

/* Lays out lines that hold no control character, and goes to the first page. */
void pages_fill(Pages *pages, Str text, struct winsize size);
bool pages_at_end(const Pages *pages);
void pages_turn(Pages *pages, bool forward);
/* Draws the whole screen, and leaves the cursor after `keys`. */
void pages_draw(const Pages *pages, const char *title, const char *keys, Buf *out);
void pages_clear(Pages *pages);
