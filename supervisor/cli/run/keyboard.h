/*
 * Tells a person's keys from all else that a terminal sends: replies to queries, some of which end
 * in "y", pastes, and reports of the mouse. It goes byte by byte, so how the bytes were split into
 * reads makes no difference.
 */
#pragma once

#include "protocol/base/text.h"

typedef enum Input {
    INPUT_UNFINISHED,
    INPUT_KEY,   /* one plain byte */
    INPUT_REPLY, /* the terminal's own words */
    INPUT_OTHER, /* a paste, the mouse, or a key that takes a sequence */
} Input;

typedef enum KeyboardState {
    KEYBOARD_BETWEEN,
    KEYBOARD_ESCAPE,
    KEYBOARD_CSI,
    KEYBOARD_STRING,
    KEYBOARD_COUNTED,
    KEYBOARD_PASTE,
} KeyboardState;

typedef struct Keyboard {
    KeyboardState state;
    Buf bytes;      /* the start of the latest input, or all of it if that is short */
    unsigned count; /* bytes still to come, or those seen of a paste's or string's end */
    uint64_t last_ms;
} Keyboard;

/* Says what this byte has finished. */
Input keyboard_take(Keyboard *keyboard, char byte, uint64_t now_ms);
/* Whether a byte that comes now goes on with an input that has begun. */
bool keyboard_is_within(const Keyboard *keyboard, uint64_t now_ms);
void keyboard_clear(Keyboard *keyboard);
DEFINE_SCOPED(Keyboard, keyboard_clear)
