#include "supervisor/cli/output.h"

#include "protocol/runtime/log.h"

#include <unistd.h>

#define COLUMN_GAP 2
#define MOST_COLUMNS 8
/* Room for what a command wraps around a foreign value. */
#define PRINTED_DEPTH (JSON_MOST_DEPTH + 16)

static void put_bytes(FILE *stream, Str bytes) {
    if (stream != stdout)
        fflush(stdout);
    if (bytes.len > 0)
        fwrite(bytes.at, 1, bytes.len, stream);
}

/* Cuts the first line, and its break, off `rest`. */
static Str take_line(Str *rest) {
    const char *end = memchr(rest->at, '\n', rest->len);
    Str line = {rest->at, end ? (size_t)(end - rest->at) : rest->len};
    size_t used = line.len + (end != NULL);
    *rest = (Str){rest->at + used, rest->len - used};
    return line;
}

static void say_line(const char *margin, Str text) {
    SCOPED(Buf) line = {0};
    buf_puts(&line, margin);
    buf_put_visible(&line, text);
    buf_putc(&line, '\n');
    put_bytes(stdout, buf_str(&line));
}

void say(const char *format, ...) {
    SCOPED(Buf) text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    say_line("", buf_str(&text));
}

void say_nothing(void) {
    putchar('\n');
}

void say_lines(const char *margin, Str text) {
    while (text.len > 0)
        say_line(margin, take_line(&text));
}

void say_json(const char *margin, const Json *value) {
    SCOPED(Buf) text = {0};
    json_put_pretty(&text, value, 0);
    say_lines(margin, buf_str(&text));
}

void print_foreign(FILE *stream, Str text) {
    SCOPED(Buf) shown = {0};
    if (text.len == 0 || !isatty(fileno(stream))) {
        put_bytes(stream, text);
        return;
    }
    size_t start = 0;
    for (size_t at = 0; at < text.len; at++) {
        if (text.at[at] == '\n' || text.at[at] == '\t') {
            buf_put_visible(&shown, (Str){text.at + start, at - start});
            buf_putc(&shown, text.at[at]);
            start = at + 1;
        }
    }
    buf_put_visible(&shown, (Str){text.at + start, text.len - start});
    put_bytes(stream, buf_str(&shown));
}

void print_json(Str text) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) out = {0};
    Error error;
    const Json *value = json_parse_deep(&doc, text, PRINTED_DEPTH, &error);
    if (!value)
        log_fatal("cannot print the answer as JSON: %s", error.text);
    if (isatty(STDOUT_FILENO))
        json_put_pretty(&out, value, 0);
    else
        json_put_compact(&out, value);
    buf_putc(&out, '\n');
    put_bytes(stdout, buf_str(&out));
}

int fail(const Error *error) {
    fflush(stdout);
    log_line("%s", error->text);
    return EXIT_FAILURE;
}

const char *member_text(Strings *keep, const Json *object, const char *key) {
    SCOPED(Buf) scratch = {0};
    SCOPED(Buf) text = {0};
    const Json *value = json_get(object, key);
    if (!value || value->type == JSON_NULL)
        return "";
    Str bytes = value->type == JSON_STRING ? json_string(value, &scratch) : json_raw(value);
    for (size_t i = 0; i < bytes.len; i++)
        buf_put(&text, bytes.at[i] ? (Str){bytes.at + i, 1} : str("\\u{0}"));
    strings_add(keep, buf_text(&text));
    return keep->at[keep->count - 1];
}

char *summary_of(Str text, size_t most) {
    Str rest = text;
    Str line = text.len > 0 ? take_line(&rest) : text;
    Str head = str_head(line, most);
    return xprintf("%.*s%s", STR_FORMAT(head), head.len < line.len || rest.len ? "..." : "");
}

void put_shell_word(Buf *out, const char *word) {
    static const char plain[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_@%+=:,./-";
    if (word[0] && !word[strspn(word, plain)]) {
        buf_puts(out, word);
        return;
    }
    buf_putc(out, '\'');
    for (; *word; word++)
        buf_put(out, *word == '\'' ? str("'\\''") : (Str){word, 1});
    buf_putc(out, '\'');
}

void table_add(Table *table, List cells) {
    Strings *row = vec_push(&table->rows, (Strings){0});
    LIST_EACH (cell, cells) {
        SCOPED(Buf) shown = {0};
        buf_put_visible(&shown, str(cell));
        strings_add(row, buf_text(&shown));
    }
}

static size_t characters_in(const char *text) {
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void table_print(const Table *table) {
    size_t widths[MOST_COLUMNS] = {0};
    VEC_EACH (row, &table->rows)
        for (size_t i = 0; i < MIN(row->count, MOST_COLUMNS); i++)
            widths[i] = MAX(widths[i], characters_in(row->at[i]));
    VEC_EACH (row, &table->rows) {
        size_t padding = table->indent;
        for (size_t i = 0; i < MIN(row->count, MOST_COLUMNS); i++) {
            if (row->at[i][0]) {
                printf("%*s%s", (int)padding, "", row->at[i]);
                padding = 0;
            }
            padding += widths[i] - characters_in(row->at[i]) + COLUMN_GAP;
        }
        say_nothing();
    }
}

void table_clear(Table *table) {
    VEC_EACH (row, &table->rows)
        strings_clear(row);
    vec_clear(&table->rows);
}
