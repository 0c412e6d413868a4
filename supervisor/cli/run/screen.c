#include "supervisor/cli/run/screen.h"

#include "supervisor/cli/run/piece.h"

#define KEPT_BYTES (512 * KIB)
#define IMAGE_WORK_BYTES (64 * KIB)
#define MODE_ORIGIN 6
#define MODE_COLUMN_MARGINS 69
#define MODE_SAVING_ALTERNATE 1049
#define REPLACEMENT_CHARACTER "\357\277\275"

typedef enum ModeUse {
    MODE_DRAWS,
    MODE_MOUSE,
    MODE_OTHER
} ModeUse;

/* The modes that bear on a prompt. */
static const struct ScreenMode {
    const char *prefix;
    unsigned number;
    ModeUse use;
    bool usual, in_prompt;
} modes[] = {
    {"", 4, MODE_DRAWS, false, false},  /* insert */
    {"?", 5, MODE_OTHER, false, false}, /* reverse video */
    {"?", MODE_ORIGIN, MODE_DRAWS, false, false},
    {"?", 7, MODE_DRAWS, true, true},  /* wrap */
    {"?", 25, MODE_OTHER, true, true}, /* a visible cursor */
    {"?", MODE_COLUMN_MARGINS, MODE_DRAWS, false, false},
    {"?", 9, MODE_MOUSE, false, false},
    {"?", 1000, MODE_MOUSE, false, false},
    {"?", 1002, MODE_MOUSE, false, false},
    {"?", 1003, MODE_MOUSE, false, false},
    {"?", 2004, MODE_OTHER, false, true},  /* marked pastes */
    {"?", 2026, MODE_OTHER, false, false}, /* output is held back until this ends */
    {"?", 9001, MODE_OTHER, false, false}, /* Windows Terminal's keys */
};

static bool mode_is_on(const Screen *screen, size_t row) {
    return modes[row].usual != (screen->unusual_modes >> row & 1);
}

static bool mode_has(const Screen *screen, unsigned number) {
    for (size_t row = 0; row < COUNT(modes); row++)
        if (modes[row].number == number)
            return mode_is_on(screen, row);
    return false;
}

static void put_mode(Buf *out, size_t row, bool on) {
    buf_printf(out, CSI "%s%u%c", modes[row].prefix, modes[row].number, on ? 'h' : 'l');
}

/* From a prompt's state to the agent's, in what bears on drawing. This may move the cursor. */
static void put_drawing_state(const Screen *screen, Buf *out) {
    for (size_t row = 0; row < COUNT(modes); row++)
        if (modes[row].use == MODE_DRAWS && mode_is_on(screen, row) != modes[row].in_prompt)
            put_mode(out, row, mode_is_on(screen, row));
    for (ScreenSetting setting = SETTING_ROWS; setting <= SETTING_LINK; setting++)
        buf_put(out, buf_str(&screen->settings[setting]));
}

static void put_other_state(const Screen *screen, Buf *out) {
    for (size_t row = 0; row < COUNT(modes); row++)
        if (modes[row].use != MODE_DRAWS && mode_is_on(screen, row) != modes[row].in_prompt)
            put_mode(out, row, mode_is_on(screen, row));
    if (screen->mouse)
        buf_printf(out, CSI "?%uh", screen->mouse);
    buf_put(out, buf_str(&screen->settings[SETTING_OTHER_KEYS]));
}

static void drawing_clear(Drawing *drawing) {
    buf_clear(&drawing->state);
    buf_clear(&drawing->pieces);
}

static void keep_drawing(Screen *screen, Str bytes) {
    if (!screen->alternate)
        return;
    buf_put(&screen->newer.pieces, bytes);
    if (screen->newer.pieces.len < KEPT_BYTES)
        return;
    screen->incomplete |= screen->older.pieces.len > 0;
    drawing_clear(&screen->older);
    screen->older = screen->newer;
    screen->newer = (Drawing){0};
    put_drawing_state(screen, &screen->newer.state);
}

static void switch_screen(Screen *screen, unsigned alternate) {
    if (alternate && screen->alternate)
        return;
    drawing_clear(&screen->older);
    drawing_clear(&screen->newer);
    screen->incomplete = false;
    screen->alternate = alternate;
    if (alternate)
        put_drawing_state(screen, &screen->newer.state);
}

static void set_mode(Screen *screen, size_t row, bool on) {
    screen->unusual_modes &= ~(1U << row);
    screen->unusual_modes |= (uint32_t)(on != modes[row].usual) << row;
}

static void take_mode(Screen *screen, char prefix, unsigned number, bool on) {
    SCOPED(Buf) alone = {0};
    size_t row = 0;
    if (prefix && (number == 47 || number == 1047 || number == MODE_SAVING_ALTERNATE))
        switch_screen(screen, on ? number : 0);
    while (row < COUNT(modes) && (modes[row].number != number || modes[row].prefix[0] != prefix))
        row++;
    if (row == COUNT(modes))
        return;
    set_mode(screen, row, on);
    if (number == MODE_COLUMN_MARGINS && !on)
        buf_clear(&screen->settings[SETTING_COLUMNS]);
    if (modes[row].use == MODE_DRAWS) {
        put_mode(&alone, row, on);
        keep_drawing(screen, buf_str(&alone));
    } else if (modes[row].use == MODE_MOUSE) {
        screen->mouse = on ? number : 0;
        for (row = 0; !on && row < COUNT(modes); row++) /* ending one ends all */
            if (modes[row].use == MODE_MOUSE)
                set_mode(screen, row, false);
    }
}

/* SCREEN_SETTINGS for none. */
static ScreenSetting setting_of(const Screen *screen, const Piece *piece) {
    switch (piece->kind) {
    case PIECE_CONTROL:
        return piece->final == '\016' || piece->final == '\017' ? SETTING_SHIFT : SCREEN_SETTINGS;
    case PIECE_ESCAPE:
        return piece->intermediate == '('   ? SETTING_G0
               : piece->intermediate == ')' ? SETTING_G1
                                            : SCREEN_SETTINGS;
    case PIECE_STRING:
        return piece_only_draws(piece) ? SETTING_LINK : SCREEN_SETTINGS;
    case PIECE_CSI:
        if (piece->prefix == '>' && piece->final == 'm' && piece->params[0] == 4)
            return SETTING_OTHER_KEYS;
        if (piece->final == 's' && mode_has(screen, MODE_COLUMN_MARGINS))
            return SETTING_COLUMNS;
        return piece->final == 'r' ? SETTING_ROWS : SCREEN_SETTINGS;
    default:
        return SCREEN_SETTINGS;
    }
}

static void forget_all(Screen *screen) {
    Buf unfinished = screen->unfinished;
    const bool kitty_images = screen->kitty_images;
    screen->unfinished = (Buf){0};
    screen_clear(screen);
    *screen = (Screen){unfinished, .kitty_images = kitty_images};
}

/* A few bytes can repeat a character thousands of times, or unpack into a huge image. */
static size_t hidden_work(const Piece *piece) {
    if (piece->kind == PIECE_CSI && piece->final == 'b')
        return piece->params[0];
    return piece_is_image(piece) ? IMAGE_WORK_BYTES : 0;
}

static void take_piece(Screen *screen, const Piece *piece) {
    const ScreenSetting setting = setting_of(screen, piece);
    screen->kitty_images |= piece_is_image(piece) && piece->final == '_';
    if (setting != SCREEN_SETTINGS) {
        buf_resize(&screen->settings[setting], 0);
        /* Margins that span the screen need no restoring, which would move the cursor. */
        if (setting > SETTING_COLUMNS || piece->params[0] > 1 || piece->params[1] > 0)
            buf_put(&screen->settings[setting], piece->bytes);
    }
    if (piece_only_draws(piece))
        keep_drawing(screen, piece->bytes);
    else if (piece->kind == PIECE_ESCAPE && piece->final == 'c')
        forget_all(screen);
    else if (piece_is_image(piece))
        screen->incomplete = true;
    else if (piece->kind == PIECE_CSI && piece->final == 'u')
        screen->kitty_keys |= piece->prefix != '?';
    else if (piece->kind == PIECE_CSI && (piece->final == 'h' || piece->final == 'l'))
        for (size_t i = 0; i < piece->param_count; i++)
            take_mode(screen, piece->prefix, piece->params[i], piece->final == 'h');
}

/* A long string ends only at a control character, so it is not scanned again for each read. */
static bool only_lengthens(const Buf *unfinished, Str bytes) {
    if (unfinished->len < KIB || unfinished->len > PIECE_MAX_BYTES ||
        unfinished->data[unfinished->len - 1] == '\033')
        return false;
    return !memchr(bytes.data, '\033', bytes.len) && !memchr(bytes.data, '\a', bytes.len);
}

size_t screen_take_output(Screen *screen, Str bytes, Buf *out) {
    Buf *unfinished = &screen->unfinished;
    const bool waits = bytes.len == 0 || only_lengthens(unfinished, bytes);
    buf_put(unfinished, bytes);
    if (waits)
        return 0;
    size_t work = 0;
    Str rest = buf_str(unfinished);
    for (Piece piece; piece_take(&rest, &piece);) {
        if (piece.kind == PIECE_BROKEN && piece.bytes.data[0] != '\033')
            piece = (Piece){.kind = PIECE_TEXT, .bytes = str(REPLACEMENT_CHARACTER)};
        if (piece_is_safe(&piece)) {
            buf_put(out, piece.bytes);
            take_piece(screen, &piece);
            work += hidden_work(&piece);
        }
    }
    buf_consume(unfinished, unfinished->len - rest.len);
    return work;
}

void screen_take_resize(Screen *screen) {
    buf_clear(&screen->settings[SETTING_ROWS]);
    buf_clear(&screen->settings[SETTING_COLUMNS]);
}

/* Every mode is set, whatever is known of it: restoring the cursor restores some too. */
void screen_cover(const Screen *screen, Buf *out) {
    if (!screen->alternate)
        buf_puts(out, CSI "?1049h");
    for (size_t row = 0; row < COUNT(modes); row++)
        put_mode(out, row, modes[row].in_prompt);
    buf_puts(out, CSI "r" CSI "m" ESC "(B\017" CSI "2J");
    if (screen->kitty_images)
        buf_puts(out, ESC "_Ga=d,q=2" ESC "\\");
    if (screen->settings[SETTING_LINK].len > 0)
        buf_puts(out, ESC "]8;;" ESC "\\");
    if (screen->settings[SETTING_OTHER_KEYS].len > 0)
        buf_puts(out, CSI ">4m");
    if (screen->kitty_keys)
        buf_puts(out, CSI ">0u");
}

/* Leaving the alternate screen brings back the cursor and the pen as they were on entering it. */
bool screen_uncover(const Screen *screen, Buf *out) {
    buf_puts(out, CSI "m" CSI "H" CSI "2J");
    if (screen->kitty_keys)
        buf_puts(out, CSI "<u");
    if (!screen->alternate) {
        put_drawing_state(screen, out);
        buf_puts(out, CSI "?1049l");
    } else {
        if (screen->alternate == MODE_SAVING_ALTERNATE)
            buf_puts(out, CSI "?1049l" CSI "?1049h");
        buf_put(out,
                buf_str(screen->older.pieces.len ? &screen->older.state : &screen->newer.state));
        buf_put(out, buf_str(&screen->older.pieces));
        buf_put(out, buf_str(&screen->newer.pieces));
    }
    put_other_state(screen, out);
    return !screen->alternate || !screen->incomplete;
}

void screen_clear(Screen *screen) {
    buf_clear(&screen->unfinished);
    drawing_clear(&screen->older);
    drawing_clear(&screen->newer);
    for (size_t i = 0; i < SCREEN_SETTINGS; i++)
        buf_clear(&screen->settings[i]);
    *screen = (Screen){0};
}
