#include "supervisor/cli/run/keyboard.h"

#define KEPT_BYTES (4 * KIB)
/* Esc, or Alt and a key, may look like the start of a sequence that never comes. */
#define KEY_PAUSE_MS 2000
#define SEQUENCE_PAUSE_MS 10000

static const char paste_start[] = "\033[200~", paste_end[] = "\033[201~";

static Input go_on(Keyboard *keyboard, KeyboardState state, unsigned count) {
    keyboard->state = state;
    keyboard->count = count;
    return INPUT_UNFINISHED;
}

static Input finish(Keyboard *keyboard, Input input) {
    keyboard->state = KEYBOARD_BETWEEN;
    return input == INPUT_REPLY && keyboard->bytes.len == KEPT_BYTES ? INPUT_OTHER : input;
}

static Input begin_anew(Keyboard *keyboard) {
    buf_resize(&keyboard->bytes, 1);
    return go_on(keyboard, KEYBOARD_ESCAPE, 0);
}

static Input after_escape(Keyboard *keyboard, char byte) {
    if (byte == '[')
        return go_on(keyboard, KEYBOARD_CSI, 0);
    if (byte == 'O')
        return go_on(keyboard, KEYBOARD_COUNTED, 1);
    if (byte && strchr("]P_^X", byte))
        return go_on(keyboard, KEYBOARD_STRING, 0);
    return byte == '\033' ? begin_anew(keyboard) : finish(keyboard, INPUT_OTHER);
}

static Input in_csi(Keyboard *keyboard, char byte) {
    const char *text = buf_text(&keyboard->bytes);
    if (byte == '\033')
        return begin_anew(keyboard);
    if (byte >= ' ' && byte < '@')
        return INPUT_UNFINISHED;
    if (streq(text, paste_start))
        return go_on(keyboard, KEYBOARD_PASTE, 0);
    if (streq(text, "\033[M")) /* the mouse: a button and a place */
        return go_on(keyboard, KEYBOARD_COUNTED, 3);
    const bool is_reply = (byte && strchr("IORcnty", byte)) || text[2] == '?';
    return finish(keyboard, is_reply ? INPUT_REPLY : INPUT_OTHER);
}

static Input in_string(Keyboard *keyboard, char byte) {
    if ((keyboard->count && byte == '\\') || (byte == '\a' && keyboard->bytes.data[1] == ']'))
        return finish(keyboard, INPUT_REPLY);
    return go_on(keyboard, KEYBOARD_STRING, byte == '\033');
}

static Input in_paste(Keyboard *keyboard, char byte) {
    keyboard->count = byte == paste_end[keyboard->count] ? keyboard->count + 1 : byte == '\033';
    return paste_end[keyboard->count] ? INPUT_UNFINISHED : finish(keyboard, INPUT_OTHER);
}

bool keyboard_is_within(const Keyboard *keyboard, uint64_t now_ms) {
    return keyboard->state != KEYBOARD_BETWEEN &&
           now_ms - keyboard->last_ms <
               (keyboard->bytes.len <= 2 ? KEY_PAUSE_MS : SEQUENCE_PAUSE_MS);
}

Input keyboard_take(Keyboard *keyboard, char byte, uint64_t now_ms) {
    if (!keyboard_is_within(keyboard, now_ms)) {
        keyboard->state = KEYBOARD_BETWEEN;
        buf_resize(&keyboard->bytes, 0);
    }
    keyboard->last_ms = now_ms;
    if (keyboard->bytes.len < KEPT_BYTES)
        buf_putc(&keyboard->bytes, byte);
    switch (keyboard->state) {
    case KEYBOARD_BETWEEN:
        return byte == '\033' ? go_on(keyboard, KEYBOARD_ESCAPE, 0) : INPUT_KEY;
    case KEYBOARD_ESCAPE:
        return after_escape(keyboard, byte);
    case KEYBOARD_CSI:
        return in_csi(keyboard, byte);
    case KEYBOARD_STRING:
        return in_string(keyboard, byte);
    case KEYBOARD_COUNTED:
        if (byte == '\033')
            return begin_anew(keyboard);
        return --keyboard->count ? INPUT_UNFINISHED : finish(keyboard, INPUT_OTHER);
    default:
        return in_paste(keyboard, byte);
    }
}

void keyboard_clear(Keyboard *keyboard) {
    buf_clear(&keyboard->bytes);
}
