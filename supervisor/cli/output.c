#include "supervisor/cli/output.h"

#include "protocol/base/log.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define COLUMN_GAP 2
#define MAX_COLUMNS 8
#define LABEL_ROOM 14
#define MIN_ROOM 30
/* Room for what a command wraps around a foreign value. */
#define PRINTED_DEPTH (JSON_MAX_DEPTH + 16)

static struct Capture {
    FILE *stream;
    char *text;
    size_t length, columns;
} capture;

void output_capture(size_t columns) {
    capture.stream = must(open_memstream(&capture.text, &capture.length));
    capture.columns = columns;
}

char *output_captured(void) {
    fclose(steal(&capture.stream));
    return must(steal(&capture.text));
}

static FILE *said_to(void) {
    return capture.stream ?: stdout;
}

static void put_bytes(FILE *stream, Str bytes) {
    if (stream != stdout)
        fflush(stdout);
    if (bytes.len > 0)
        fwrite(bytes.data, 1, bytes.len, stream);
}

/* Returns what lies before `separator`, or all if that is NULL, and leaves what lies after. */
static Str cut_at(Str *rest, const char *separator) {
    Str head = {rest->data, separator ? (size_t)(separator - rest->data) : rest->len};
    size_t used = head.len + (separator != NULL);
    *rest = (Str){rest->data + used, rest->len - used};
    return head;
}

static Str take_line(Str *rest) {
    return cut_at(rest, memchr(rest->data, '\n', rest->len));
}

/* The columns that a terminal has left after a margin. No limit for a file or pipe. */
static size_t room_after(size_t margin) {
    struct winsize size;
    const size_t columns = capture.stream                                 ? capture.columns
                           : ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col
                                                                          : 0;
    return columns >= margin + MIN_ROOM ? columns - margin : SIZE_MAX;
}

/* A terminal's own wrapping would let padded text start a row without the margin. No character
 * takes more columns than bytes, so counting bytes is safe. */
static void say_line(const char *margin, Str text, size_t room) {
    SCOPED(Buf) shown = {0};
    buf_put_visible(&shown, text);
    Str rest = buf_str(&shown);
    fputs(margin, said_to());
    while (rest.len > room) {
        Str row = str_head(rest, room);
        fprintf(said_to(), "%.*s\n%.*s>", STR_FORMAT(row), (int)strlen(margin) - 1, margin);
        rest = (Str){rest.data + row.len, rest.len - row.len};
    }
    put_bytes(said_to(), rest);
    say_nothing();
}

void say(const char *format, ...) {
    SCOPED(Buf) text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    say_line("", buf_str(&text), SIZE_MAX);
}

void say_nothing(void) {
    fputc('\n', said_to());
}

void say_lines(const char *margin, Str text) {
    size_t room = room_after(strlen(margin));
    while (text.len > 0)
        say_line(margin, take_line(&text), room);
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
        if (text.data[at] == '\n' || text.data[at] == '\t') {
            buf_put_visible(&shown, (Str){text.data + start, at - start});
            buf_putc(&shown, text.data[at]);
            start = at + 1;
        }
    }
    buf_put_visible(&shown, (Str){text.data + start, text.len - start});
    put_bytes(stream, buf_str(&shown));
}

static void put_content(Buf *out, const Json *item) {
    SCOPED(Strings) texts = {0};
    SCOPED(Buf) scratch = {0};
    const Json *body = json_get(item, "resource") ? json_get(item, "resource") : item;
    if (json_is(json_get(body, "text"), JSON_STRING)) {
        buf_put(out, json_string(json_get(body, "text"), &scratch));
    } else {
        buf_printf(out, "[%s", member_text(&texts, item, "type"));
        LIST_EACH (key, LIST("mimeType", "uri"))
            if (json_get(body, key))
                buf_printf(out, " %s", member_text(&texts, body, key));
        buf_puts(out, "; --json shows it whole]");
    }
    if (out->len > 0 && out->data[out->len - 1] != '\n')
        buf_putc(out, '\n');
}

void print_content(FILE *stream, const Json *result) {
    SCOPED(Buf) text = {0};
    JSON_EACH (item, json_get(result, "content"))
        put_content(&text, item);
    if (text.len == 0 && json_get(result, "structuredContent")) {
        json_put_compact(&text, json_get(result, "structuredContent"));
        buf_putc(&text, '\n');
    }
    print_foreign(stream, buf_str(&text));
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
        buf_put(&text, bytes.data[i] ? (Str){bytes.data + i, 1} : str("\\u{0}"));
    strings_add(keep, buf_text(&text));
    return keep->data[keep->count - 1];
}

char *summary_of(Str text, size_t max) {
    Str rest = text;
    Str line = text.len > 0 ? take_line(&rest) : text;
    Str head = str_head(line, max);
    return xprintf("%.*s%s", STR_FORMAT(head), head.len < line.len || rest.len ? "..." : "");
}

void table_add(Table *table, List cells) {
    Strings *row = vec_push(&table->rows, (Strings){0});
    LIST_EACH (cell, cells) {
        SCOPED(Buf) shown = {0};
        buf_put_visible(&shown, str(cell));
        strings_add(row, buf_text(&shown));
    }
}

/* Cuts the words that fit, and the space after them, off `rest`. A longer word stays whole. */
static Str take_words(Str *rest, size_t width) {
    const char *end = NULL;
    if (rest->len > width)
        end = memrchr(rest->data, ' ', width + 1) ?: memchr(rest->data, ' ', rest->len);
    return cut_at(rest, end);
}

void table_add_prose(Table *table, const char *label, const char *text) {
    size_t width = room_after(LABEL_ROOM);
    for (Str rest = str(text); rest.len > 0;) {
        for (Str line = take_line(&rest); line.len > 0; label = "") {
            AUTO_FREE char *words = str_dup(take_words(&line, width));
            table_add(table, LIST(label, words));
        }
    }
}

static size_t characters_in(const char *text) {
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void table_print(const Table *table) {
    size_t widths[MAX_COLUMNS] = {0};
    VEC_EACH (row, &table->rows)
        for (size_t i = 0; i < MIN(row->count, MAX_COLUMNS); i++)
            widths[i] = MAX(widths[i], characters_in(row->data[i]));
    VEC_EACH (row, &table->rows) {
        size_t padding = table->indent;
        for (size_t i = 0; i < MIN(row->count, MAX_COLUMNS); i++) {
            if (row->data[i][0]) {
                fprintf(said_to(), "%*s%s", (int)padding, "", row->data[i]);
                padding = 0;
            }
            padding += widths[i] - characters_in(row->data[i]) + COLUMN_GAP;
        }
        say_nothing();
    }
}

void table_clear(Table *table) {
    VEC_EACH (row, &table->rows)
        strings_clear(row);
    vec_clear(&table->rows);
}
