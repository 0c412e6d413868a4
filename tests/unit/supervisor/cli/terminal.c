#include "supervisor/cli/run/keyboard.h"
#include "supervisor/cli/run/pages.h"
#include "supervisor/cli/run/piece.h"
#include "supervisor/cli/run/screen.h"
#include "tests/unit/unit.h"

#define ST ESC "\\"

/* What reaches the terminal, whether the output comes whole or byte by byte. */
static void assert_passes_as(const char *output, const char *expected) {
    for (size_t step = 1; step <= 1000; step *= 1000) {
        SCOPED(Screen) screen = {0};
        SCOPED(Buf) out = {0};
        for (size_t at = 0; at < strlen(output); at += step)
            screen_take_output(&screen, (Str){output + at, MIN(step, strlen(output) - at)}, &out);
        assert_string_equal(buf_text(&out), expected);
    }
}

TEST(what_agents_draw_with_passes_unchanged) {
    LIST_EACH (output,
               LIST("é✓😀\r\n\t\b\a", CSI "38:2::1:2:3;4:3m", CSI "?1049;1006h", CSI ">1u", CSI "?u",
                    CSI ">4;2m", CSI "5 q", CSI "?2026$p", CSI ">0q", CSI "c", CSI "6n", CSI "3J",
                    ESC "7" ESC "8" ESC "(0" ESC "=", ESC "]0;é\a",
                    ESC "]8;;https://example.org" ST, ESC "]11;?" ST, ESC "]4;1;?;2;?\a",
                    ESC "P+q544e" ST, ESC "_Ga=q" ST, ESC "Ptmux;" ESC ESC "]52;c;YQ==\a" ST))
        assert_passes_as(output, output);
}

TEST(what_could_hide_a_prompt_or_type_text_is_left_out) {
    LIST_EACH (output,
               LIST(ESC "]10;#000\a", ESC "]10;?;#000\a", ESC "]12;red;#000\a", ESC "]4;7;#000" ST,
                    ESC "]50;tiny\a", ESC "]1337;SetColors=fg=000\a", CSI "5i", CSI "2t", CSI "21t",
                    CSI "?2l", CSI "?1;38h", CSI "?4294967298l", CSI "2h", CSI "?1049r", CSI "!p",
                    CSI "61\"p", ESC "%@", ESC " G", ESC "n", "\005", ESC "P0;1|17/79" ST,
                    ESC "Ptmux;" ESC ESC "[8m" ST, ESC "Ptmux;" ESC ESC "]0;a\ay" ST))
        assert_passes_as(output, "");
    assert_passes_as("\302\233"
                     "8m",
                     "�8m");
    assert_passes_as("\302\005\233", "��");
    assert_passes_as(CSI "?2\nl", "\nl");
}

TEST(no_piece_is_passed_on_before_its_end) {
    LIST_EACH (cut, LIST(ESC, CSI "3", ESC "]0;title", ESC "]0;title" ESC, ESC "(", "\342\234")) {
        AUTO_FREE char *output = xprintf("a%s", cut);
        assert_passes_as(output, "a");
    }
}

TEST(a_drawing_is_sent_again_without_its_queries) {
    SCOPED(Screen) screen = {0};
    SCOPED(Buf) out = {0};
    screen_take_output(&screen, str("main" CSI "?1049;1002h" CSI ">5uone" CSI "6n\atwo"), &out);
    buf_clear(&out);
    screen_cover(&screen, &out);
    assert_true(strstr(out.data, CSI "?1002l") && strstr(out.data, CSI ">0u"));
    buf_clear(&out);
    assert_true(screen_uncover(&screen, &out));
    assert_true(strstr(out.data, "onetwo") && !strstr(out.data, "main"));
    assert_true(strstr(out.data, CSI "?1002h") && strstr(out.data, CSI "<u"));

    for (size_t sent = 0; sent < 2 * MIB; sent += 16)
        screen_take_output(&screen, str(CSI "Hsixteen bytes"), &out);
    buf_clear(&out);
    assert_false(screen_uncover(&screen, &out));
    assert_true(out.len < MIB + KIB);
}

TEST(no_image_stays_over_a_prompt) {
    SCOPED(Screen) screen = {0};
    SCOPED(Buf) out = {0};
    screen_take_output(&screen, str(CSI "?1049h" ESC "_Ga=p,i=1,z=9" ST), &out);
    buf_clear(&out);
    screen_cover(&screen, &out);
    assert_true(strstr(out.data, CSI "2J") && strstr(out.data, ESC "_Ga=d"));
    assert_false(screen_uncover(&screen, &out));
}

TEST(short_output_that_is_slow_to_show_counts_as_long) {
    SCOPED(Screen) screen = {0};
    SCOPED(Buf) out = {0};
    LIST_EACH (output, LIST("x" CSI "65535b", ESC "Pq!9999~" ST, ESC "]1337;File=inline=1:AA\a"))
        assert_true(screen_take_output(&screen, str(output), &out) >= 65535);
    assert_int_equal(
        screen_take_output(&screen, str("x" ESC "P+q544e" ST ESC "_Gi=1,a=q;AA" ST), &out), 0);
}

TEST(no_byte_of_a_reply_or_paste_is_a_key) {
    LIST_EACH (input,
               LIST(CSI "?2026;2$y", CSI "2;1;1;112;112;1;0x", ESC "]lyy" ST, ESC "]52;c;y\a",
                    ESC "P>|kitty" ST, ESC "P1$r\ay" ST, ESC "_Gy" ST, CSI "Myyy", ESC "Oy",
                    ESC "y", ESC CSI "0$y", CSI "200~y" ESC "y" CSI "201~")) {
        SCOPED(Keyboard) keyboard = {0};
        uint64_t now = 0;
        for (const char *at = input; *at; at++)
            assert_int_not_equal(keyboard_take(&keyboard, *at, now += 1000), INPUT_KEY);
        assert_int_equal(keyboard_take(&keyboard, 'y', now + 1), INPUT_KEY);
    }
}

TEST(a_sequence_that_never_ends_does_not_keep_the_keyboard) {
    LIST_EACH (input, LIST(ESC, ESC "]", ESC "]11;rgb", CSI "200~text")) {
        SCOPED(Keyboard) keyboard = {0};
        for (const char *at = input; *at; at++)
            keyboard_take(&keyboard, *at, 0);
        assert_int_equal(keyboard_take(&keyboard, 'y', 10000), INPUT_KEY);
    }
}

TEST(every_row_is_on_a_page_before_the_last_one_ends) {
    SCOPED(Buf) seen = {0};
    Pages pages = {0};
    pages_fill(&pages, str("one\n0123456789abcdefAllow?\nthree\nfour\n"),
               (struct winsize){.ws_row = 7, .ws_col = 16});
    for (pages_draw(&pages, "", "", &seen); !pages_at_end(&pages);) {
        pages_turn(&pages, true);
        pages_draw(&pages, "", "", &seen);
    }
    LIST_EACH (row, LIST("one\r", "0123456789abcdef\r", "    > Allow?\r", "three\r", "four\r"))
        assert_non_null(strstr(seen.data, row));
    pages_clear(&pages);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_agents_draw_with_passes_unchanged),
        cmocka_unit_test(what_could_hide_a_prompt_or_type_text_is_left_out),
        cmocka_unit_test(no_piece_is_passed_on_before_its_end),
        cmocka_unit_test(a_drawing_is_sent_again_without_its_queries),
        cmocka_unit_test(no_image_stays_over_a_prompt),
        cmocka_unit_test(short_output_that_is_slow_to_show_counts_as_long),
        cmocka_unit_test(no_byte_of_a_reply_or_paste_is_a_key),
        cmocka_unit_test(a_sequence_that_never_ends_does_not_keep_the_keyboard),
        cmocka_unit_test(every_row_is_on_a_page_before_the_last_one_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
