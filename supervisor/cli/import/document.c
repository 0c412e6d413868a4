#include "supervisor/cli/import/document.h"

#include "protocol/base/file.h"
#include "protocol/json/splice.h"
#include "supervisor/cli/run/toml.h"
#include "supervisor/launcher/plan/trace.h"

#include <errno.h>
#include <sys/stat.h>

#define LINE_BYTES 100

typedef struct Style {
    const char *line_break;
    Str step; /* one level of indentation */
} Style;

static bool is_toml(const char *path) {
    return path && path_ends_with(path, ".toml");
}

static bool parse_toml(Document *document, const char *path, const char *text, Error *error) {
    SCOPED(Buf) json = {0};
    SCOPED(Source) next = {0};
    if (!toml_to_json(&json, text, error))
        return error_prefix(error, "%s", path);
    if (!source_parse(&next, path, buf_str(&json), error))
        return false;
    Source previous = document->source;
    document->source = next;
    next = previous;
    buf_clear(&document->toml);
    buf_puts(&document->toml, text);
    return true;
}

bool document_replace_toml(Document *document, const char *text, Error *error) {
    return parse_toml(document, document->source.path, text, error);
}

static bool load_toml(Document *document, const char *path, Error *error) {
    if (document->existed && !file_read(path, SOURCE_MAX_BYTES, &document->original, error))
        return false;
    const char *text = buf_text(&document->original);
    return strlen(text) == document->original.len
               ? parse_toml(document, path, text, error)
               : error_set(error, "%s has a NUL byte; save it as UTF-8", path);
}

static bool remove_from_toml(Document *document, List path, Error *error) {
    SCOPED(Buf) text = {0};
    toml_remove(&text, buf_text(&document->toml), path);
    return document_replace_toml(document, buf_text(&text), error) &&
           (!document_get(document, path) ||
            error_set(error, "%s: write each server as a table, [%s.NAME], and import again",
                      document->source.path, path[0]));
}

bool document_load(Document *document, const char *path, Error *error) {
    const Source *source = &document->source;
    struct stat status;
    document->existed = stat(path, &status) == 0;
    if (document->existed && !S_ISREG(status.st_mode))
        return error_set(error, "%s is not a regular file", path);
    if (is_toml(path))
        return load_toml(document, path, error);
    if (!source_load(&document->source, path, true, error))
        return false;
    buf_put(&document->original, buf_str(&source->bytes));
    return !source->root || source->root->type == JSON_OBJECT ||
           source_fail(source, source->root, error, "expected an object in { }");
}

bool document_load_to_replace(Document *document, const char *path, Str text, Error *error) {
    struct stat status;
    document->source.path = xstrdup(path);
    buf_put(&document->source.bytes, text);
    document->existed = stat(path, &status) == 0;
    if (document->existed && !S_ISREG(status.st_mode))
        return error_set(error, "%s is not a regular file", path);
    return !document->existed || file_read(path, SOURCE_MAX_BYTES, &document->original, error);
}

void document_clear(Document *document) {
    source_clear(&document->source);
    buf_clear(&document->toml);
    buf_clear(&document->original);
}

Str document_text(const Document *document) {
    return buf_str(is_toml(document->source.path) ? &document->toml : &document->source.bytes);
}

bool document_changed(const Document *document) {
    return !str_equal(buf_str(&document->original), document_text(document));
}

const Json *document_get(const Document *document, List path) {
    const Json *node = document->source.root;
    LIST_EACH (key, path)
        node = json_get(node, key);
    return node;
}

/* ---- Places in the text ---- */

static size_t start_of(const Source *source, const Json *node) {
    return (size_t)(node->data - source->text.data);
}

static size_t end_of(const Source *source, const Json *node) {
    return start_of(source, node) + node->len;
}

/* The first comma between two tokens, or 0. One in a comment does not count. */
static size_t comma_between(const Source *source, size_t from, size_t to) {
    const char *bytes = source->bytes.data;
    for (size_t at = from; at < to; at++) {
        if (bytes[at] == ',')
            return at;
        if (starts_with(bytes + at, "//"))
            at += strcspn(bytes + at, "\r\n");
        else if (starts_with(bytes + at, "/*"))
            at = (size_t)((char *)memmem(bytes + at + 2, to - at - 2, "*/", 2) + 1 - bytes);
    }
    return 0;
}

static size_t back_over(const Source *source, size_t at, const char *characters) {
    while (at > 0 && strchr(characters, source->bytes.data[at - 1]))
        at--;
    return at;
}

static Str margin_at(const Source *source, size_t at) {
    const char *before = memrchr(source->bytes.data, '\n', at);
    const char *line = before ? before + 1 : source->bytes.data;
    return (Str){line, strspn(line, " \t")};
}

static Style style_of(const Source *source) {
    const Json *first = json_first(source->root, JSON_OBJECT);
    Str step = first ? margin_at(source, start_of(source, first)) : (Str){0};
    return (Style){strstr(buf_text(&source->bytes), "\r\n") ? "\r\n" : "\n",
                   step.len ? step : str("  ")};
}

/* ---- New text ---- */

/* Without a margin, or where the value is short, it goes on one line. */
static void put_value(Buf *out, const Json *value, const Style *style, const char *margin) {
    if (value->type < JSON_ARRAY) {
        buf_put(out, json_raw(value));
        return;
    }
    bool object = value->type == JSON_OBJECT;
    bool flat = !margin || strlen(margin) + value->len + value->span < LINE_BYTES;
    AUTO_FREE char *inner = flat ? NULL : xprintf("%s%.*s", margin, STR_FORMAT(style->step));
    buf_putc(out, value->data[0]);
    for (const Json *item = json_first(value, value->type); item; item = json_after(value, item)) {
        if (item > value + 1)
            buf_puts(out, flat ? ", " : ",");
        if (!flat)
            buf_printf(out, "%s%s", style->line_break, inner);
        if (object) {
            buf_put(out, json_raw(item++));
            buf_puts(out, ": ");
        }
        put_value(out, item, style, inner);
    }
    if (!flat)
        buf_printf(out, "%s%s", style->line_break, margin);
    buf_putc(out, object ? '}' : ']');
}

static bool replace_text(Document *document, Str text, Error *error) {
    SCOPED(Source) next = {0};
    if (text.len > SOURCE_MAX_BYTES)
        return error_set(error, "%s would grow past its size limit", document->source.path);
    if (!source_parse(&next, document->source.path, text, error))
        return false;
    Source previous = document->source;
    document->source = next;
    next = previous;
    return true;
}

static void put_span(Buf *out, const Source *source, size_t from, size_t to) {
    buf_put(out, (Str){buf_text(&source->bytes) + from, to - from});
}

/* Makes `json` the last of a list, or with `key` the last of an object. */
static bool insert(Document *document, const Json *parent, const char *key, Str json,
                   Error *error) {
    const Source *source = &document->source;
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) out = {0};
    const Json *value = json_parse(&doc, json, error), *last = NULL;
    if (!value)
        return false;
    for (const Json *item = json_first(parent, parent->type); item; item = json_after(parent, item))
        last = item;
    Style style = style_of(source);
    size_t close = end_of(source, parent) - 1, place = back_over(source, close, " \t\r\n");
    size_t last_end = last ? end_of(source, last) : place;
    bool trailing_comma = last && comma_between(source, last_end, close);
    bool one_line = !memchr(source->bytes.data + start_of(source, parent), '\n', parent->len);
    Str outer = margin_at(source, start_of(source, parent));
    AUTO_FREE char *margin = xprintf("%.*s%.*s", STR_FORMAT(outer), STR_FORMAT(style.step));

    put_span(&out, source, 0, last_end);
    buf_puts(&out, last && !trailing_comma ? "," : "");
    put_span(&out, source, last_end, place);
    buf_printf(&out, "%s%s", style.line_break, margin);
    if (key) {
        json_put_string(&out, str(key));
        buf_puts(&out, ": ");
    }
    put_value(&out, value, &style, margin);
    buf_puts(&out, trailing_comma ? "," : "");
    if (one_line)
        buf_printf(&out, "%s%.*s", style.line_break, STR_FORMAT(outer));
    put_span(&out, source, one_line ? close : place, source->bytes.len);
    return replace_text(document, buf_str(&out), error);
}

/* The object or list at the first `depth` keys of the path, which is made if it is absent. */
static const Json *reach(Document *document, List path, size_t depth, JsonType type, Error *error) {
    const Source *source = &document->source;
    if (depth == 0) {
        if (source->root)
            return source->root;
        AUTO_FREE char *text =
            xprintf("%s%s{}\n", buf_text(&source->bytes), source->bytes.len ? "\n" : "");
        return replace_text(document, str(text), error) ? source->root : NULL;
    }
    const char *key = path[depth - 1];
    const Json *parent = reach(document, path, depth - 1, JSON_OBJECT, error);
    const Json *node = json_get(parent, key);
    Str empty = str(type == JSON_ARRAY ? "[]" : "{}");
    if (!parent || json_is(node, type))
        return node;
    if (json_is(node, JSON_NULL)) {
        SCOPED(Buf) out = {0};
        put_span(&out, source, 0, start_of(source, node));
        buf_put(&out, empty);
        put_span(&out, source, end_of(source, node), source->bytes.len);
        if (!replace_text(document, buf_str(&out), error))
            return NULL;
    } else if (node) {
        source_fail(source, node, error, "\"%s\" must be %s", key,
                    type == JSON_ARRAY ? "a list in [ ]" : "an object in { }");
        return NULL;
    } else if (!insert(document, parent, key, empty, error)) {
        return NULL;
    }
    return reach(document, path, depth, type, error);
}

bool document_add(Document *document, List path, Str json, Error *error) {
    size_t depth = list_count(path) - 1;
    const Json *parent = reach(document, path, depth, JSON_OBJECT, error);
    return parent && insert(document, parent, path[depth], json, error);
}

bool document_append(Document *document, List path, Str json, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    const Json *value = json_parse(&doc, json, error);
    const Json *list = value ? reach(document, path, list_count(path), JSON_ARRAY, error) : NULL;
    JSON_EACH (item, list)
        if (json_equal(item, value))
            return true;
    return list && insert(document, list, NULL, json, error);
}

bool document_remove(Document *document, List path, Error *error) {
    if (is_toml(document->source.path))
        return remove_from_toml(document, path, error);
    const Source *source = &document->source;
    const Json *parent = NULL, *gone = source->root, *previous = NULL;
    LIST_EACH (key, path)
        gone = json_get(parent = gone, key);
    if (!gone || !parent)
        return true;
    JSON_EACH_MEMBER (key, value, parent)
        previous = value < gone ? value : previous;
    size_t from = back_over(source, start_of(source, gone - 1), " \t"), to = end_of(source, gone);
    size_t after = comma_between(source, to, end_of(source, parent) - 1);
    size_t before = after || !previous ? 0 : comma_between(source, end_of(source, previous), from);

    SCOPED(Buf) out = {0};
    put_span(&out, source, 0, before);
    put_span(&out, source, before + (before > 0), from);
    size_t hole = out.len;
    put_span(&out, source, to, after ? after : to);
    put_span(&out, source, after ? after + 1 : to, source->bytes.len);
    size_t blank = strspn(out.data + hole, " \t\r");
    if (out.data[hole - 1] == '\n' && out.data[hole + blank] == '\n') {
        memmove(out.data + hole, out.data + hole + blank + 1, out.len - hole - blank - 1);
        buf_resize(&out, out.len - blank - 1);
    }
    return replace_text(document, buf_str(&out), error);
}
