/* One word of shell text: quotes, escapes, expansions, and the text of here-documents. */
#include "protocol/shell/shell_parser.h"

#include <ctype.h>

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

typedef struct WordReader {
    ShellParser *parser;
    Node *node;
    Buf text, marks; /* the marks may lag behind, for bytes that were quoted */
    Word word;
    size_t brace_end; /* just after the first "{", or 0 */
    bool brace_list;
} WordReader;

static void read_double_quoted(WordReader *reader, char end);
static void read_unquoted_part(WordReader *reader);

/* Marks the last `count` bytes. */
static void mark_last(WordReader *reader, size_t count, char mark) {
    while (reader->marks.len < reader->text.len - count)
        buf_putc(&reader->marks, MARK_QUOTED);
    for (size_t i = 0; i < count; i++)
        buf_putc(&reader->marks, i ? (char)MARK_MORE : mark);
}

/* Adds text whose value is known only when the command runs. */
static void put_dynamic(WordReader *reader, Str text, char mark) {
    if (word_is_fixed(&reader->word))
        reader->word.fixed_start = reader->text.len;
    *(mark == MARK_BARE ? &reader->word.pattern : &reader->word.expands) = true;
    buf_put(&reader->text, text);
    mark_last(reader, text.len, mark);
    reader->word.fixed_from = reader->text.len;
}

static Word reader_finish(WordReader *reader) {
    if (word_is_fixed(&reader->word))
        reader->word.fixed_start = reader->text.len;
    const size_t length = reader->text.len;
    mark_last(reader, 0, MARK_QUOTED);
    buf_putc(&reader->text, '\0');
    buf_put(&reader->text, buf_str(&reader->marks));
    buf_clear(&reader->marks);
    reader->word.text = buf_take(&reader->text);
    reader->word.marks = reader->word.text + length + 1;
    return reader->word;
}

/* What was consumed since `start`. After a failure the position means nothing. */
static Str consumed(const ShellParser *parser, const char *start) {
    return parser->parse->problem ? (Str){0} : (Str){start, (size_t)(parser->at - start)};
}

static void read_single_quoted(WordReader *reader) {
    const char *end = strchr(reader->parser->at, '\'');
    if (!end) {
        reader->parser->at += strlen(reader->parser->at);
        parser_fail(reader->parser, "a single quote is not closed");
        return;
    }
    buf_put(&reader->text, (Str){reader->parser->at, (size_t)(end - reader->parser->at)});
    reader->parser->at = end + 1;
}

static uint32_t read_digits(const char **at, unsigned base, size_t max) {
    char digits[9] = {0};
    size_t count = 0;
    while (count < max && (base == 8 ? **at >= '0' && **at <= '7' : isxdigit((uint8_t) * *at)))
        digits[count++] = *(*at)++;
    return (uint32_t)strtoul(digits, NULL, (int)base);
}

/* After the backslash. False for an escape that gives a NUL, or whose meaning varies. */
static bool put_c_escape(Buf *out, const char **at) {
    static const char names[] = "abeEfnrtv\\'\"?", values[] = "\a\b\033\033\f\n\r\t\v\\'\"?";
    char letter = **at, bytes[4];
    uint32_t value = 0;
    if (letter && strchr(names, letter)) {
        value = (uint8_t)values[strchr(names, *(*at)++) - names];
    } else if (letter >= '0' && letter <= '7') {
        value = read_digits(at, 8, 3) & 0xff;
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
        ++*at;
        value = read_digits(at, 16, letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
    } else if (letter != 'c') {
        value = '\\';
    }
    if (value == 0 || value > 0x10ffff)
        return false;
    if (letter == 'u' || letter == 'U')
        buf_put(out, (Str){bytes, utf8_encode(value, bytes)});
    else
        buf_putc(out, (char)value);
    return true;
}

static void read_c_quoted(WordReader *reader) {
    ShellParser *parser = reader->parser;
    while (*parser->at && *parser->at != '\'') {
        char byte = *parser->at++;
        if (byte != '\\')
            buf_putc(&reader->text, byte);
        else if (!put_c_escape(&reader->text, &parser->at))
            parser_fail(parser, "a $'...' has an escape that Postern does not read");
    }
    if (!parser_take(parser, "'"))
        parser_fail(parser, "a single quote is not closed");
}

static void read_backticks(WordReader *reader, bool in_quotes) {
    ShellParser *parser = reader->parser;
    const char *start = parser->at++;
    SCOPED(Buf) inner = {0};
    for (; *parser->at && *parser->at != '`'; parser->at++) {
        if (parser->at[0] == '\\' && parser->at[1] &&
            strchr(in_quotes ? "$`\\\"" : "$`\\", parser->at[1]))
            parser->at++;
        buf_putc(&inner, *parser->at);
    }
    if (!parser_take(parser, "`")) {
        parser_fail(parser, "a backtick is not closed");
    } else if (parser_descend(parser)) {
        vec_push(&reader->node->substitutions, shell_parse(parser->parse, buf_text(&inner)));
        parser->parse->budget->depth--;
        if (parser->parse->problem)
            parser_fail(parser, parser->parse->problem);
    }
    reader->word.splits |= !in_quotes;
    put_dynamic(reader, consumed(parser, start), MARK_EXPANSION);
}

static void read_dollar(WordReader *reader, bool in_quotes);

/* Up to the `close` that matches an `open` already read, for the substitutions inside. */
static void skip_bracketed(ShellParser *parser, Node *node, char open, char close, bool in_quotes) {
    WordReader inner = {parser, node};
    size_t unclosed = 1;
    if (!parser_descend(parser))
        return;
    while (*parser->at && unclosed) {
        unclosed += (*parser->at == open) - (*parser->at == close);
        if (*parser->at == '\'' && in_quotes)
            parser_fail(parser, "shells disagree on a single quote inside a quoted expansion");
        else if (*parser->at == '\'' && parser->at[1 + strcspn(parser->at + 1, "'$`")] != '\'')
            parser_fail(parser, "single quotes inside an expansion may not stop a substitution");
        else if (*parser->at == '$')
            read_dollar(&inner, in_quotes);
        else if (in_quotes && strchr("<>", *parser->at))
            parser->at++;
        else
            read_unquoted_part(&inner);
    }
    if (unclosed)
        parser_fail(parser, "an expansion is not closed");
    parser->parse->budget->depth--;
    buf_clear(&inner.text);
    buf_clear(&inner.marks);
}

bool parse_arithmetic(ShellParser *parser, Node *node) {
    const char *at = parser->at + 2;
    for (size_t unclosed = 1; *at && unclosed; at++)
        unclosed += (*at == '(') - (*at == ')');
    if (*at != ')')
        return false;
    parser->at += 2;
    skip_bracketed(parser, node, '(', ')', true);
    if (!parser_take(parser, ")"))
        parser_fail(parser, "an arithmetic expression is not closed");
    return true;
}

/* After the "$". False if that is only a dollar sign. */
static bool skip_expansion(ShellParser *parser, Node *node, bool in_quotes) {
    char first = *parser->at;
    if (first == '(') {
        if (parser->at[1] != '(' || !parse_arithmetic(parser, node)) {
            parser->at++;
            Node *commands = parse_substitution(parser);
            vec_push(&node->substitutions, commands);
        }
    } else if (parser_take(parser, "{")) {
        if (strchr(" \t\n|\\", *parser->at))
            parser_fail(parser, "a ${ has no name");
        skip_bracketed(parser, node, '\0', '}', in_quotes);
    } else if (first == '[' || starts_with(parser->at, "\\\n")) {
        parser_fail(parser, "shells disagree on what follows a $");
    } else if (first && strchr("@*#?-$!0123456789", first)) {
        parser->at++;
    } else {
        parser->at += strspn(parser->at, NAME_BYTES);
        return first && strchr(NAME_BYTES, first);
    }
    return true;
}

static void read_dollar(WordReader *reader, bool in_quotes) {
    ShellParser *parser = reader->parser;
    const char *start = parser->at++;
    if (!in_quotes && parser_sees_bash(parser, "'")) {
        parser->at++;
        reader->word.quoted = true;
        read_c_quoted(reader);
    } else if (!in_quotes && parser_sees_bash(parser, "\"")) {
        return;
    } else if (skip_expansion(parser, reader->node, in_quotes)) {
        Str text = consumed(parser, start);
        bool home = str_equal(text, str("$HOME")) || str_equal(text, str("${HOME}")) ||
                    str_equal(text, str("${HOME:?}"));
        if (home && reader->text.len == 0)
            reader->word.home = text.len;
        reader->word.splits |=
            !in_quotes || (text.len && start[1] != '(' && memchr(text.data, '@', text.len));
        put_dynamic(reader, text, in_quotes ? MARK_QUOTED_EXPANSION : MARK_EXPANSION);
    } else {
        buf_putc(&reader->text, '$');
    }
}

/* `end` is the quote, or NUL for a here-document. */
static void read_double_quoted(WordReader *reader, char end) {
    ShellParser *parser = reader->parser;
    while (*parser->at && *parser->at != end) {
        char byte = parser->at[0], next = parser->at[1];
        if (byte == '$') {
            read_dollar(reader, true);
        } else if (byte == '`') {
            read_backticks(reader, end != '\0');
        } else if (!parser_take(parser, "\\\n")) {
            parser->at += byte == '\\' && next && (next == end || strchr("$`\\", next));
            buf_putc(&reader->text, *parser->at++);
        }
    }
    if (end && !parser_take(parser, "\""))
        parser_fail(parser, "a double quote is not closed");
}

static bool sees_process_substitution(const ShellParser *parser) {
    return starts_with(parser->at, "<(") || starts_with(parser->at, ">(");
}

static void read_unquoted_part(WordReader *reader) {
    ShellParser *parser = reader->parser;
    const char *start = parser->at;
    if (parser_take(parser, "\\\n"))
        return;
    reader->word.quoted |= strchr("\\'\"", *start) != NULL;
    if (parser_take(parser, "'")) {
        read_single_quoted(reader);
    } else if (parser_take(parser, "\"")) {
        read_double_quoted(reader, '"');
    } else if (*start == '$') {
        read_dollar(reader, false);
    } else if (*start == '`') {
        read_backticks(reader, false);
    } else if (sees_process_substitution(parser)) {
        parser->at += 2;
        Node *commands = parse_substitution(parser);
        vec_push(&reader->node->substitutions, commands);
        put_dynamic(reader, str("/dev/fd/N"), MARK_EXPANSION);
    } else {
        parser->at += *start == '\\' && start[1];
        buf_putc(&reader->text, *parser->at++);
        mark_last(reader, 1, *start == '\\' ? MARK_QUOTED : MARK_BARE);
    }
}

static bool sees_glob(const WordReader *reader) {
    const char *at = reader->parser->at;
    if (*at == '[')
        return reader->text.len > 0 || !strchr(SHELL_WORD_ENDS, at[1]);
    return *at == '*' || *at == '?';
}

/* Braces expand only around a comma or "..", which leaves {} and HEAD@{1} alone. */
static void note_braces(WordReader *reader) {
    const char *at = reader->parser->at;
    Word *word = &reader->word;
    if (*at == '{' && !reader->brace_end) {
        reader->brace_end = reader->text.len + 1;
    } else if (reader->brace_end && (*at == ',' || (at[0] == '.' && strchr(".\\", at[1])))) {
        reader->brace_list = true;
    } else if (*at == '}' && reader->brace_list) {
        put_dynamic(reader, (Str){0}, MARK_BARE);
        word->fixed_start = MIN(word->fixed_start, reader->brace_end - 1);
    }
}

static bool starts_assignment(const char *at) {
    size_t name = isdigit((uint8_t)*at) ? 0 : strspn(at, NAME_BYTES);
    at += name;
    if (*at == '[') {
        at += strcspn(at, "]" SHELL_WORD_ENDS);
        at += *at == ']';
    }
    return name && at[*at == '+'] == '=';
}

static void read_tilde(WordReader *reader) {
    const char *at = reader->parser->at++;
    if (strchr("/" SHELL_WORD_ENDS, at[1])) {
        reader->word.home = 1;
        buf_putc(&reader->text, '~');
    } else {
        put_dynamic(reader, str("~"), MARK_EXPANSION);
    }
}

bool parser_sees_word(const ShellParser *parser) {
    return !strchr(SHELL_WORD_ENDS, *parser->at) || sees_process_substitution(parser);
}

Word parse_word(ShellParser *parser, Node *node) {
    WordReader reader = {parser, node, .word.assigns = starts_assignment(parser->at)};
    if (++parser->parse->budget->words > SHELL_MAX_WORDS)
        parser_fail(parser, parser->parse->budget->exceeded = "more than 4096 words");
    if (!parser_sees_word(parser))
        parser_fail(parser, "a word is missing");
    if (*parser->at == '~')
        read_tilde(&reader);
    while (parser_sees_word(parser)) {
        note_braces(&reader);
        if (sees_glob(&reader))
            put_dynamic(&reader, (Str){parser->at++, 1}, MARK_BARE);
        else
            read_unquoted_part(&reader);
    }
    return reader_finish(&reader);
}

/* Appends one line of a here-document. Returns whether backslashes joined several into it. */
static bool read_line(ShellParser *parser, Buf *out, bool joins) {
    bool joined = false;
    while (*parser->at && !parser_take(parser, "\n")) {
        if (joins && parser_take(parser, "\\\n")) {
            joined = true;
            continue;
        }
        if (joins && starts_with(parser->at, "\\\\"))
            buf_putc(out, *parser->at++);
        buf_putc(out, *parser->at++);
    }
    return joined;
}

static void read_here_text(ShellParser *parser, const Pending *pending, Buf *text) {
    const Word *end = &pending->redirect->word;
    while (*parser->at) {
        size_t start = text->len;
        if (pending->strip_tabs)
            parser->at += strspn(parser->at, "\t");
        bool joined = read_line(parser, text, !end->quoted);
        const char *line = buf_text(text) + start;
        if (!joined && streq(line, end->text)) {
            buf_resize(text, start);
            return;
        }
        line += strspn(line, "\t");
        if (starts_with(line, end->text) &&
            (joined || (parser->in_substitution && strchr(line, ')'))))
            parser_fail(parser, "shells disagree on where a here-document ends");
        buf_putc(text, '\n');
    }
    parser_fail(parser, "a here-document has no last line");
}

static void parse_here_document(ShellParser *parser, const Pending *pending) {
    Word *word = &pending->redirect->word;
    SCOPED(Buf) text = {0};
    read_here_text(parser, pending, &text);
    ShellParser inner = {parser->parse, buf_text(&text)};
    WordReader reader = {&inner, pending->node};
    if (word->quoted)
        buf_put(&reader.text, buf_str(&text));
    else
        read_double_quoted(&reader, '\0');
    free(word->text);
    *word = reader_finish(&reader);
    if (parser->parse->problem)
        parser_fail(parser, parser->parse->problem);
}

void parse_here_documents(ShellParser *parser) {
    VEC_EACH (pending, &parser->pending)
        parse_here_document(parser, pending);
    vec_clear(&parser->pending);
}
