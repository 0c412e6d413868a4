/*
 * What an agent has done to the person's screen, so that a prompt can cover it and give it back.
 *
 * Only whole, safe pieces reach the terminal, so it is never inside a sequence when a prompt
 * begins. The prompt uses the alternate screen, and the terminal itself keeps the main one. If the
 * agent is on the alternate screen too, what it drew there is kept here, and sent again afterwards.
 *
 * Nothing here reads or writes: each function adds to `out` what the terminal must be sent.
 */
#pragma once

#include "protocol/base/text.h"

/* What one sequence sets, and the next of its kind replaces. */
typedef enum ScreenSetting {
    SETTING_ROWS, /* the margins, which also move the cursor */
    SETTING_COLUMNS,
    SETTING_G0,
    SETTING_G1,
    SETTING_SHIFT,
    SETTING_LINK,
    SETTING_OTHER_KEYS,
    SCREEN_SETTINGS
} ScreenSetting;

typedef struct Drawing {
    Buf state; /* at its start */
    Buf pieces;
} Drawing;

/* A zeroed one is a terminal as a shell leaves it. */
typedef struct Screen {
    Buf unfinished;
    uint32_t unusual_modes; /* a bit for each row of screen.c's table */
    unsigned mouse;         /* the mouse mode that was set last */
    bool kitty_keys;
    bool kitty_images; /* they lie over the text, and erasing that leaves them */
    Buf settings[SCREEN_SETTINGS];
    unsigned alternate;   /* the mode by which the agent went there, or 0 */
    Drawing older, newer; /* what it drew there */
    bool incomplete;      /* those two do not hold all of it */
} Screen;

/* Returns the work that this gives a terminal beyond its length, in bytes of plain text. */
size_t screen_take_output(Screen *screen, Str bytes, Buf *out);
/* Terminals forget their margins at a change of size. */
void screen_take_resize(Screen *screen);
/* Leaves the terminal on the alternate screen, with plain text and plain keys, and pastes marked.
 */
void screen_cover(const Screen *screen, Buf *out);
/* False if the agent must also be made to draw its screen again. */
bool screen_uncover(const Screen *screen, Buf *out);
void screen_clear(Screen *screen);
DEFINE_SCOPED(Screen, screen_clear)
