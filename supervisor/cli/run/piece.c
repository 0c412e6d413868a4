#include "supervisor/cli/run/piece.h"

#define MAX_SEQUENCE_BYTES 256
#define MAX_PARAM 65535
#define TMUX_WRAPPER ESC "Ptmux;"

static bool is_one_of(char byte, const char *set) {
    return byte && strchr(set, byte);
}

static bool has_prefix(Str text, const char *prefix) {
    return str_equal((Str){text.data, MIN(text.len, strlen(prefix))}, str(prefix));
}

static bool is_control(char byte) {
    return (unsigned char)byte < ' ' || byte == '\177';
}

/* U+0080 to U+009F, which some terminals take for the start or end of a sequence. */
static bool is_c1(Str text, size_t at) {
    return text.data[at] == '\302' && at + 1 < text.len && (text.data[at + 1] & 0xe0) == 0x80;
}

/* Each scan returns the piece's length, or 0 if it is unfinished. */

static size_t broken(Piece *piece, size_t length) {
    piece->kind = PIECE_BROKEN;
    return length;
}

/* Bytes that are not UTF-8 are broken, or leaving out what lies between two could join them. */
static size_t scan_text(Str text, Piece *piece) {
    size_t at = 0, length;
    uint32_t code_point;
    while (at < text.len && !is_control(text.data[at]) && !is_c1(text, at) &&
           (length = utf8_decode((Str){text.data + at, text.len - at}, &code_point)))
        at += length;
    if (at > 0 || utf8_finished_bytes(text) == 0)
        return at;
    return broken(piece, is_c1(text, 0) ? 2 : 1);
}

static size_t scan_escape(Str text, Piece *piece) {
    size_t at = 1;
    piece->kind = PIECE_ESCAPE;
    if (text.data[at] >= ' ' && text.data[at] < '0')
        piece->intermediate = text.data[at++];
    if (at == text.len)
        return 0;
    piece->final = text.data[at];
    return piece->final >= '0' && piece->final <= '~' ? at + 1 : broken(piece, at);
}

static size_t scan_csi(Str text, Piece *piece) {
    bool plain = true, colons = false;
    size_t index = 0;
    piece->kind = PIECE_CSI;
    for (size_t at = 2; at < text.len; at++) {
        const char byte = text.data[at];
        if (is_control(byte) || (unsigned char)byte > '~' || at == MAX_SEQUENCE_BYTES)
            return broken(piece, at);
        if (byte >= '@') {
            piece->final = byte;
            piece->param_count = index + 1;
            return plain && (!colons || byte == 'm') ? at + 1 : broken(piece, at + 1);
        }
        plain &= !piece->intermediate;
        if (byte < '0') {
            piece->intermediate = byte;
        } else if (byte <= '9') {
            unsigned value = piece->params[index] * 10 + (unsigned)(byte - '0');
            plain &= value <= MAX_PARAM;
            piece->params[index] = MIN(value, MAX_PARAM);
        } else if (byte <= ';') {
            colons |= byte == ':';
            plain &= index + 1 < COUNT(piece->params);
            index = MIN(index + 1, COUNT(piece->params) - 1);
        } else {
            plain &= at == 2;
            piece->prefix = byte;
        }
    }
    return 0;
}

/* Inside tmux's wrapper, ESC is doubled. */
static size_t scan_string(Str text, Piece *piece) {
    const bool wrapper = has_prefix(text, TMUX_WRAPPER);
    piece->kind = PIECE_STRING;
    piece->final = text.data[1];
    for (size_t at = 2; at < text.len; at++) {
        const char byte = text.data[at];
        piece->body = (Str){text.data + 2, at - 2};
        if (is_c1(text, at) || at >= PIECE_MAX_BYTES)
            return broken(piece, at);
        if (byte == '\a' && piece->final == ']')
            return at + 1;
        if (byte == '\033') {
            if (++at == text.len)
                return 0;
            if (text.data[at] == '\\')
                return at + 1;
            if (!wrapper || text.data[at] != '\033')
                return broken(piece, at - 1);
        } else if (is_control(byte) && !is_one_of(byte, wrapper ? "\a" : "\t\r\n")) {
            return broken(piece, at);
        }
    }
    return 0;
}

static size_t scan(Str text, Piece *piece) {
    if (!is_control(text.data[0]))
        return scan_text(text, piece);
    if (text.data[0] != '\033') {
        piece->kind = PIECE_CONTROL;
        piece->final = text.data[0];
        return 1;
    }
    if (text.len == 1)
        return 0;
    if (text.data[1] == '[')
        return scan_csi(text, piece);
    return is_one_of(text.data[1], "]P_^Xk") ? scan_string(text, piece) : scan_escape(text, piece);
}

bool piece_take(Str *rest, Piece *piece) {
    *piece = (Piece){.kind = PIECE_TEXT};
    const size_t length = rest->len > 0 ? scan(*rest, piece) : 0;
    if (length == 0)
        return false;
    piece->bytes = (Str){rest->data, length};
    *rest = (Str){rest->data + length, rest->len - length};
    return true;
}

static bool has_param(const Piece *piece, unsigned value) {
    for (size_t i = 0; i < piece->param_count; i++)
        if (piece->params[i] == value)
            return true;
    return false;
}

static bool csi_is_safe(const Piece *piece) {
    const char final = piece->final;
    const unsigned first = piece->params[0];
    if (piece->intermediate) /* the cursor's shape, and asking for a mode */
        return (piece->intermediate == ' ' && final == 'q') ||
               (piece->intermediate == '$' && final == 'p');
    /* VT52, 132 columns and Tektronix; a locked keyboard and local echo. */
    if (is_one_of(final, "hl") && piece->prefix == '?')
        return !has_param(piece, 2) && !has_param(piece, 3) && !has_param(piece, 38);
    if (is_one_of(final, "hl"))
        return !piece->prefix && !has_param(piece, 2) && !has_param(piece, 12);
    if (final == 't') /* asking for the window's size, and saving its title */
        return !piece->prefix &&
               (first == 14 || first == 16 || first == 18 || first == 22 || first == 23);
    if (piece->prefix)
        return is_one_of(final, "JKScmnqu");
    return is_one_of(final, "cnq") || piece_only_draws(piece) || final == 'J';
}

/* As "11;?" or "4;1;?;2;?". */
static bool asks_for_colours(Str body) {
    const bool palette = has_prefix(body, "4;");
    if (!palette && !(body.len > 3 && body.data[0] == '1' && body.data[2] == ';'))
        return false;
    AUTO_FREE char *copy = str_dup(body);
    char *rest = strchr(copy, ';') + 1;
    for (size_t i = 0; rest; i++) {
        const char *field = strsep(&rest, ";");
        if (!(palette && i % 2 == 0) && !streq(field, "?"))
            return false;
    }
    return true;
}

/* Titles, the folder, links, notifications, the cursor's colour and the pointer's shape, the
 * clipboard, sized text, the usual colours, a shell's marks, and images. */
static bool osc_is_safe(Str body) {
    LIST_EACH (start, LIST("0;", "1;", "2;", "7;", "8;", "9;", "99;", "777;", "22;", "52;", "66;",
                           "104", "110", "111", "112", "133;", "633;", "1337;File="))
        if (has_prefix(body, start))
            return true;
    if (has_prefix(body, "12;")) /* further fields would set further colours */
        return !memchr(body.data + 3, ';', body.len - 3);
    return asks_for_colours(body);
}

/* tmux sends what is inside to its own terminal. One safe OSC may go that way. */
static bool wrapped_is_safe(Str body) {
    SCOPED(Buf) inner = {0};
    Piece piece;
    for (size_t at = strlen("tmux;"); at < body.len; at += body.data[at] == '\033' ? 2 : 1)
        buf_putc(&inner, body.data[at]);
    Str rest = buf_str(&inner);
    return piece_take(&rest, &piece) && rest.len == 0 && piece.kind == PIECE_STRING &&
           piece.final == ']' && osc_is_safe(piece.body);
}

/* Questions about the terminal, and sixel images. */
static bool dcs_is_safe(Str body) {
    if (has_prefix(body, "tmux;"))
        return wrapped_is_safe(body);
    size_t at = has_prefix(body, "+") || has_prefix(body, "$");
    while (at < body.len && is_one_of(body.data[at], "0123456789;"))
        at++;
    return at < body.len && body.data[at] == 'q';
}

bool piece_is_safe(const Piece *piece) {
    switch (piece->kind) {
    case PIECE_TEXT:
        return true;
    case PIECE_CONTROL:
        return piece->final == '\a' || piece_only_draws(piece);
    case PIECE_ESCAPE:
        return piece_only_draws(piece) || (!piece->intermediate && is_one_of(piece->final, "=>c"));
    case PIECE_CSI:
        return csi_is_safe(piece);
    case PIECE_STRING:
        return piece->final == ']'   ? osc_is_safe(piece->body)
               : piece->final == 'P' ? dcs_is_safe(piece->body)
                                     : piece->final == '_' && has_prefix(piece->body, "G");
    default:
        return false;
    }
}

bool piece_is_image(const Piece *piece) {
    const Str body = piece->body;
    if (piece->kind != PIECE_STRING)
        return false;
    if (piece->final == '_') { /* unless its one action is to ask whether images work */
        AUTO_FREE char *text = str_dup(body);
        const char *action = strstr(text, "a=");
        return !action || action[2] != 'q' || action > strchrnul(text, ';') ||
               strstr(action + 1, "a=");
    }
    if (piece->final == 'P' && !has_prefix(body, "tmux;"))
        return !has_prefix(body, "+") && !has_prefix(body, "$");
    return has_prefix(body, "1337;") || has_prefix(body, "tmux;" ESC ESC "]1337;");
}

bool piece_only_draws(const Piece *piece) {
    switch (piece->kind) {
    case PIECE_TEXT:
        return true;
    case PIECE_CONTROL:
        return piece->final >= '\b' && piece->final <= '\017';
    case PIECE_ESCAPE:
        return piece->intermediate ? is_one_of(piece->intermediate, "()#")
                                   : is_one_of(piece->final, "78DEHM");
    case PIECE_CSI: /* 3 J clears the scrollback */
        return !piece->prefix && !piece->intermediate &&
               is_one_of(piece->final, "@ABCDEFGHIJKLMPSTXZ`abdefgmrsu") &&
               !(piece->final == 'J' && has_param(piece, 3));
    case PIECE_STRING:
        return piece->final == ']' && has_prefix(piece->body, "8;");
    default:
        return false;
    }
}
