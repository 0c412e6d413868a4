/* A terminal's own editing, readline's and a shell's without either all differ. Only what they
 * agree on is followed here: Enter, Delete, Ctrl-U and Ctrl-C. Any other key leaves the line
 * unknown. */
#include "protocol/shell/keys.h"

#include "protocol/ipc/command_input.h"

#define CONTROL(letter) ((letter)&0x1f)
#define ESCAPE 0x1b
#define DELETE 0x7f
#define EDITED "it is edited with keys whose effect Postern cannot follow, such as Tab or an arrow"

typedef struct LineEditor {
    TypedLines *lines;
    Buf line;
    bool edited;
} LineEditor;

static void begin_line(LineEditor *editor, size_t at) {
    buf_resize(&editor->line, 0);
    editor->edited = false;
    editor->lines->line_at = at;
}

static void finish_line(LineEditor *editor, size_t next) {
    TypedLines *lines = editor->lines;
    buf_put(&lines->text, buf_str(&editor->line));
    buf_putc(&lines->text, '\n');
    lines->acts_until = next;
    if (editor->edited)
        lines->unknown = EDITED;
    begin_line(editor, next);
}

static void interrupt(LineEditor *editor, size_t next) {
    TypedLines *lines = editor->lines;
    if (lines->text.len)
        strings_add_owned(&lines->abandoned, buf_take(&lines->text));
    lines->text_at = next;
    begin_line(editor, next);
}

/* Whether the key at `at` only moves, completes or recalls. Others, such as Ctrl-O, run the line.
 */
static bool only_edits(Str bytes, size_t at) {
    char key = bytes.data[at];
    if (key == ESCAPE)
        return at + 1 == bytes.len || bytes.data[at + 1] == '[' || bytes.data[at + 1] == 'O';
    return key == DELETE || strchr("ABEFHIKLNPRTWYZ\\", key + '@');
}

static void take_key(LineEditor *editor, Str bytes, size_t at) {
    Buf *line = &editor->line;
    unsigned char key = (unsigned char)bytes.data[at];
    bool blank = line->len == 0 && !editor->edited;
    if (key == '\r' || key == '\n') {
        finish_line(editor, at + 1);
    } else if (key == CONTROL('C')) {
        interrupt(editor, at + 1);
    } else if (key == CONTROL('U')) {
        buf_resize(line, 0);
    } else if (key >= ' ' && key != DELETE) {
        buf_putc(line, (char)key);
    } else if (key == DELETE && line->len && !(line->data[line->len - 1] & 0x80)) {
        buf_resize(line, line->len - 1);
    } else if (!blank || !(key == DELETE || strchr("DLZ\\", key + '@'))) {
        editor->edited = true;
        if (!only_edits(bytes, at)) {
            editor->lines->unknown = EDITED;
            editor->lines->acts_until = at + 1;
        }
    }
}

static void take_byte(LineEditor *editor, char byte, size_t at) {
    if (byte == '\n')
        finish_line(editor, at + 1);
    else if (byte)
        buf_putc(&editor->line, byte);
    else
        editor->lines->unknown = "it holds a NUL, which shells read in different ways";
}

void typed_lines_read(TypedLines *lines, Str bytes, uint64_t flags) {
    LineEditor editor = {lines};
    for (size_t at = 0; at < bytes.len; at++)
        if (flags & INPUT_TERMINAL)
            take_key(&editor, bytes, at);
        else
            take_byte(&editor, bytes.data[at], at);
    if (!(flags & INPUT_OPEN) && (editor.line.len || editor.edited))
        finish_line(&editor, bytes.len);
    buf_clear(&editor.line);
}

void typed_lines_clear(TypedLines *lines) {
    strings_clear(&lines->abandoned);
    buf_clear(&lines->text);
}
