/* The strings, lists and tables that TOML and Starlark share, rewritten as JSON. Whatever would
 * have to be computed is an error, so no rule is ever passed over. */
#include "protocol/json/splice.h"
#include "supervisor/cli/agent_rules/reader.h"

#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+"
#define MAX_DEPTH 16

typedef struct LiteralScan {
    const char *at;
    Buf *out;
    bool starlark;
} LiteralScan;

static char peek(LiteralScan *scan) {
    while (*(scan->at += strspn(scan->at, " \t\r\n")) == '#')
        scan->at = strchrnul(scan->at, '\n');
    return *scan->at;
}

static bool take(LiteralScan *scan, char mark) {
    bool found = peek(scan) == mark;
    scan->at += found;
    return found;
}

static bool at_string(LiteralScan *scan) {
    char first = peek(scan);
    first = scan->at[scan->starlark && first == 'r'];
    return first == '"' || first == '\'';
}

/* After the backslash. */
static bool read_escape(LiteralScan *scan, Buf *text) {
    static const char letters[] = "btnfre\"'\\", bytes[] = "\b\t\n\f\r\033\"'\\";
    const char letter = *scan->at, *known = letter ? strchr(letters, letter) : NULL;
    const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    char utf8[4];
    if (known) {
        buf_putc(text, bytes[known - letters]);
        scan->at++;
    } else if (digits && strspn(scan->at + 1, "0123456789abcdefABCDEF") >= digits) {
        AUTO_FREE char *hex = str_dup((Str){scan->at + 1, digits});
        const uint32_t code_point = (uint32_t)strtoul(hex, NULL, 16);
        if (code_point > 0x10ffff)
            return false;
        buf_put(text, (Str){utf8, utf8_encode(code_point, utf8)});
        scan->at += 1 + digits;
    } else if (scan->at[strspn(scan->at, " \t\r")] == '\n') {
        scan->at += strspn(scan->at, scan->starlark ? "\r\n" : " \t\r\n");
    } else {
        return false;
    }
    return true;
}

static bool read_string(LiteralScan *scan, Buf *text) {
    const bool raw = scan->starlark ? take(scan, 'r') : *scan->at == '\'';
    const char quote[] = {*scan->at, *scan->at, *scan->at, '\0'};
    const size_t marks = starts_with(scan->at, quote) ? 3 : 1;
    scan->at += marks;
    if (marks == 3 && !scan->starlark)
        scan->at += starts_with(scan->at, "\r\n") ? 2 : *scan->at == '\n';
    while (strncmp(scan->at, quote, marks) != 0 || (marks == 3 && scan->at[3] == quote[0])) {
        const char next = *scan->at;
        if (!next || (next == '\n' && marks == 1))
            return false;
        scan->at++;
        if (next != '\\' || raw)
            buf_putc(text, next);
        else if (!read_escape(scan, text))
            return false;
    }
    scan->at += marks;
    return true;
}

/* Its parts are joined by dots. */
static bool read_name(LiteralScan *scan, Buf *name) {
    for (;; buf_putc(name, '.')) {
        const bool quoted = at_string(scan);
        const size_t length = quoted ? 0 : strspn(scan->at, WORD);
        buf_put(name, (Str){scan->at, length});
        scan->at += length;
        if (quoted ? !read_string(scan, name) : !length)
            return false;
        if (!take(scan, '.'))
            return true;
    }
}

static bool read_value(LiteralScan *scan, unsigned depth);

static bool read_member(LiteralScan *scan, unsigned depth) {
    SCOPED(Buf) name = {0};
    if (!read_name(scan, &name) || !take(scan, '='))
        return false;
    json_put_comma(scan->out);
    json_put_string(scan->out, buf_str(&name));
    buf_putc(scan->out, ':');
    return read_value(scan, depth);
}

/* TOML's dates and odd numbers mean nothing to a rule. In Starlark a word is a variable. */
static bool read_word(LiteralScan *scan) {
    const Str word = {scan->at, strspn(scan->at, WORD ".:")};
    const bool number = word.len && word.len < 10 && strspn(word.data, "0123456789") == word.len;
    scan->at += word.len;
    if (number)
        buf_put_number(scan->out, strtoul(word.data, NULL, 10));
    else
        buf_puts(scan->out, "null");
    return word.len && (!scan->starlark || str_equal(word, str("None")));
}

static bool read_value(LiteralScan *scan, unsigned depth) {
    SCOPED(Buf) text = {0};
    if (at_string(scan)) {
        bool whole = read_string(scan, &text);
        json_put_string(scan->out, buf_str(&text));
        return whole;
    }
    const bool table = take(scan, '{');
    if (!table && !take(scan, '['))
        return read_word(scan);
    const char close = table ? '}' : ']';
    buf_putc(scan->out, table ? '{' : '[');
    while (!take(scan, close)) {
        if (!table)
            json_put_comma(scan->out);
        if (depth == MAX_DEPTH || !(table ? read_member : read_value)(scan, depth + 1) ||
            (!take(scan, ',') && peek(scan) != close))
            return false;
    }
    buf_putc(scan->out, close);
    return true;
}

static void open_item(LiteralScan *scan, const Buf *name) {
    json_put_comma(scan->out);
    buf_putc(scan->out, '{');
    json_add_text(scan->out, "", buf_text(name));
}

static bool read_table(LiteralScan *scan) {
    SCOPED(Buf) name = {0};
    if (take(scan, '[')) {
        const bool repeated = take(scan, '[');
        if (!read_name(scan, &name) || !take(scan, ']') || (repeated && !take(scan, ']')))
            return false;
    }
    open_item(scan, &name);
    while (peek(scan) && peek(scan) != '[')
        if (!read_member(scan, 0))
            return false;
    return true;
}

/* An argument without a name goes by its position. */
static bool read_call(LiteralScan *scan) {
    SCOPED(Buf) name = {0};
    if (!read_name(scan, &name) || !take(scan, '(') || streq(buf_text(&name), "load"))
        return false;
    open_item(scan, &name);
    for (unsigned position = 0; !take(scan, ')'); position++) {
        const bool named = !at_string(scan) && peek(scan) != '[';
        if (!named)
            buf_printf(scan->out, ",\"%u\":", position);
        if (!(named ? read_member : read_value)(scan, 0) || (!take(scan, ',') && peek(scan) != ')'))
            return false;
    }
    take(scan, ';');
    return true;
}

static bool read_all(Buf *json, const char *text, bool starlark, Error *error) {
    LiteralScan scan = {text + (starts_with(text, "\xef\xbb\xbf") ? 3 : 0), json, starlark};
    size_t line = 1;
    bool ok = true;
    buf_putc(json, '[');
    while (ok && peek(&scan)) {
        ok = starlark ? read_call(&scan) : read_table(&scan);
        buf_putc(json, '}');
    }
    buf_putc(json, ']');
    for (const char *at = text; at < scan.at; at++)
        line += *at == '\n';
    return ok || error_set(error, "line %zu %s", line,
                           starlark ? "is not a call with its arguments written out; Postern "
                                      "follows no variable, loop or function"
                                    : "is not valid TOML");
}

bool literal_read_toml(Buf *json, const char *text, Error *error) {
    return read_all(json, text, false, error);
}

bool literal_read_calls(Buf *json, const char *text, Error *error) {
    return read_all(json, text, true, error);
}
