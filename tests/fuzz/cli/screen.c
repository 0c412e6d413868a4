/*
 * An agent's output: all that reaches the terminal is whole, safe pieces, and what is drawn again
 * asks the terminal nothing. The same bytes, as input, hold no key inside a marked paste.
 */
#include "supervisor/cli/run/screen.h"
#include "supervisor/cli/run/keyboard.h"
#include "supervisor/cli/run/piece.h"
#include "tests/fuzz/fuzz.h"

static void assert_whole(Str sent, bool may_ask) {
    AUTO_FREE char *copy = fuzz_exact(sent);
    Str rest = {copy, sent.len};
    for (Piece piece; piece_take(&rest, &piece);) {
        assert(piece_is_safe(&piece));
        assert(may_ask || piece_only_draws(&piece) || strchr("hlmu_", piece.final));
    }
    assert(rest.len == 0);
}

FUZZ(input) {
    SCOPED(Screen) screen = {0};
    SCOPED(Keyboard) keyboard = {0};
    SCOPED(Buf) out = {0};
    for (Str rest = input; rest.len > 0; buf_resize(&out, 0)) {
        screen_take_output(&screen, fuzz_take(&rest, 1 + (uint8_t)rest.data[0] % 16), &out);
        assert_whole(buf_str(&out), true);
    }
    screen_cover(&screen, &out);
    screen_uncover(&screen, &out);
    assert_whole(buf_str(&out), false);

    for (size_t i = 0; i < input.len; i++) {
        const bool pasting = keyboard.state == KEYBOARD_PASTE;
        const Input taken = keyboard_take(&keyboard, input.data[i], 0);
        assert(!pasting || taken == INPUT_UNFINISHED || taken == INPUT_OTHER);
    }
}
