#include "protocol/config/source.h"

#include "protocol/base/file.h"

#include <errno.h>
#include <sys/stat.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0" /* comes with text copied from web pages */

static void index_lines(Source *source) {
    const char *bytes = buf_text(&source->bytes);
    vec_push(&source->line_starts, 0);
    for (size_t at = 0; at < source->bytes.len; at++)
        if (bytes[at] == '\n' || (bytes[at] == '\r' && bytes[at + 1] != '\n'))
            vec_push(&source->line_starts, (uint32_t)at + 1);
}

static size_t line_at(const Source *source, size_t offset) {
    size_t low = 1, high = source->line_starts.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (source->line_starts.data[middle] <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* In characters, as editors count. */
static size_t column_at(const Source *source, size_t start, size_t offset) {
    const char *bytes = buf_text(&source->bytes);
    size_t column = start == 0 && offset > 0 && starts_with(bytes, BYTE_ORDER_MARK) ? 0 : 1;
    for (size_t at = start; at < offset; at++)
        column += ((unsigned char)bytes[at] & 0xc0) != 0x80;
    return column;
}

static bool fail_at(const Source *source, size_t offset, const char *cause, Error *error) {
    SCOPED(Buf) visible = {0};
    size_t line = line_at(source, offset);
    buf_put_visible(&visible, str(cause));
    return error_set(error, "%s:%zu:%zu: %s", source->path, line,
                     column_at(source, source->line_starts.data[line - 1], offset),
                     buf_text(&visible));
}

size_t source_line(const Source *source, const Json *node) {
    return line_at(source, (size_t)(node->data - source->text.data));
}

bool source_fail(const Source *source, const Json *at, Error *error, const char *format, ...) {
    SCOPED(Buf) cause = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&cause, format, args);
    va_end(args);
    return fail_at(source, (size_t)(at->data - source->text.data), buf_text(&cause), error);
}

/* An unclosed string ends with its line, where the parser will say so. */
static char *skip_string(char *at, const char *end) {
    for (at++; at < end && *at != '"' && *at != '\n'; at++)
        at += *at == '\\' && at + 1 < end;
    return at + (at < end);
}

/* The length of the comment or unusual space at `at`, which may be 0; or -1 if it never ends. */
static ptrdiff_t ignored_length(const char *at, const char *end) {
    if (starts_with(at, "//"))
        return (ptrdiff_t)strcspn(at, "\r\n");
    if (starts_with(at, "/*")) {
        const char *close = memmem(at + 2, (size_t)(end - at - 2), "*/", 2);
        return close ? close + 2 - at : -1;
    }
    return starts_with(at, BYTE_ORDER_MARK) ? 3 : starts_with(at, NO_BREAK_SPACE) ? 2 : 0;
}

/* Spaces take the place of what strict JSON lacks, so that offsets hold. */
static bool blank_extras(Source *source, Error *error) {
    char *comma = NULL, last = '[';
    for (char *at = source->text.data, *end = at + source->text.len; at < end;) {
        ptrdiff_t ignored = ignored_length(at, end);
        if (ignored < 0)
            return fail_at(source, (size_t)(at - source->text.data),
                           "this comment has no closing */", error);
        memset(at, ' ', (size_t)ignored);
        if (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n') {
            at++;
            continue;
        }
        if (comma && (*at == '}' || *at == ']'))
            *comma = ' ';
        comma = *at == ',' && !strchr("[{,:", last) ? at : NULL;
        last = *at;
        at = *at == '"' ? skip_string(at, end) : at + 1;
    }
    return true;
}

static bool looks_like_utf16(Str bytes) {
    return bytes.len >= 2 &&
           (starts_with(bytes.data, "\xff\xfe") || starts_with(bytes.data, "\xfe\xff") ||
            !bytes.data[0] != !bytes.data[1]);
}

static const char *advice_at(const Source *source) {
    const char *at = source->text.data + source->doc.fault_at;
    if (source->doc.fault == JSON_FAULT_ENCODING)
        return "; save the file as UTF-8";
    if (*at == '\'' || starts_with(at, "“") || starts_with(at, "”") || starts_with(at, "‘"))
        return "; JSON takes only the plain double quote (\")";
    if (starts_with(at, "```"))
        return "; remove the ``` lines around the JSON";
    if (source->text.data[strspn(source->text.data, " \t\r\n")] == '"')
        return "; put { and } around the whole file";
    if (*at == '#')
        return "; comments start with //";
    return *at & 0x80 ? "; outside strings, JSON takes only ASCII punctuation" : "";
}

static bool parse(Source *source, Error *error) {
    index_lines(source);
    if (looks_like_utf16(buf_str(&source->bytes)))
        return fail_at(source, 0, "the file is in UTF-16 or UTF-32; save it as UTF-8", error);
    buf_put(&source->text, buf_str(&source->bytes));
    if (!blank_extras(source, error))
        return false;
    if (strspn(source->text.data, " \t\r\n") == source->text.len)
        return true;
    source->root = json_parse(&source->doc, buf_str(&source->text), error);
    if (source->root)
        return true;
    AUTO_FREE char *cause = xprintf("%s%s", error->text, advice_at(source));
    return fail_at(source, source->doc.fault_at, cause, error);
}

bool source_load(Source *source, const char *path, bool optional, Error *error) {
    struct stat entry;
    source->path = xstrdup(path);
    /* Not stat(): a link that leads nowhere is a broken file, not an absent one. */
    if (optional && lstat(path, &entry) < 0 && errno == ENOENT)
        return true;
    return file_read(path, SOURCE_MAX_BYTES, &source->bytes, error) && parse(source, error);
}

bool source_parse(Source *source, const char *path, Str bytes, Error *error) {
    source->path = xstrdup(path);
    buf_put(&source->bytes, bytes);
    return parse(source, error);
}

void source_clear(Source *source) {
    free(source->path);
    buf_clear(&source->bytes);
    buf_clear(&source->text);
    vec_clear(&source->line_starts);
    json_doc_clear(&source->doc);
    *source = (Source){0};
}

int word_index(const Json *node, List words, int otherwise) {
    for (int i = 0; words[i]; i++)
        if (json_string_is(node, words[i]))
            return i;
    return otherwise;
}

void append_texts(Strings *target, const Json *list) {
    JSON_EACH (item, list)
        strings_add_owned(target, json_cstring(item));
}
