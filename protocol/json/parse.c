/* Each parse_ function takes the place where its part starts, and returns where that ends, or NULL
 * after a refusal. */
#include "protocol/json/duplicate.h"
#include "protocol/json/skip.h"

#include <ctype.h>

/* For what runs once a node: the calls would cost as much as the work. */
#define INLINED __attribute__((always_inline)) static inline

typedef struct JsonParser {
    JsonDoc *doc;
    const char *start, *end;
    unsigned max_depth;
    Error *error;
} JsonParser;

static const char *parse_container(const JsonParser *parser, const char *at, unsigned depth);

__attribute__((cold)) PRINTF(4, 5) static const
    char *refuse(const JsonParser *parser, const char *at, JsonFault fault, const char *format,
                 ...) {
    SCOPED(Buf) why = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&why, format, args);
    va_end(args);
    bool cut_short = fault == JSON_FAULT_SYNTAX && at == parser->end;
    error_set(parser->error, "%s%s", buf_text(&why), cut_short ? ", but the text ends" : "");
    parser->doc->fault = fault;
    parser->doc->fault_at = (size_t)(at - parser->start);
    return NULL;
}

static const char *expected(const JsonParser *parser, const char *at, const char *what) {
    return refuse(parser, at, JSON_FAULT_SYNTAX, "expected %s", what);
}

static inline char peek(const JsonParser *parser, const char *at) {
    return at < parser->end ? *at : '\0';
}

static inline const char *skip_space(const JsonParser *parser, const char *at) {
    for (char c;
         (c = peek(parser, at)) <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r');)
        at++;
    return at;
}

static inline const char *parse_digits(const JsonParser *parser, const char *from) {
    const char *at = from;
    while (peek(parser, at) >= '0' && peek(parser, at) <= '9')
        at++;
    return at > from ? at : expected(parser, at, "a digit");
}

static const char *parse_number(const JsonParser *parser, const char *at) {
    at += *at == '-';
    at = peek(parser, at) == '0' ? at + 1 : parse_digits(parser, at);
    if (at && peek(parser, at) == '.')
        at = parse_digits(parser, at + 1);
    if (at && (peek(parser, at) == 'e' || peek(parser, at) == 'E')) {
        char sign = peek(parser, at + 1);
        at = parse_digits(parser, at + 1 + (sign == '+' || sign == '-'));
    }
    return at;
}

static inline const char *parse_word(const JsonParser *parser, const char *at, const char *word) {
    size_t length = strlen(word);
    if ((size_t)(parser->end - at) < length || memcmp(at, word, length) != 0)
        return expected(parser, at, "a value");
    return at + length;
}

/* `at` is past the backslash. */
static const char *parse_escape(const JsonParser *parser, const char *at) {
    char kind = peek(parser, at);
    if (!kind || !strchr("\"\\/bfnrtu", kind))
        return expected(parser, at, "one of \"\\/bfnrtu after a backslash");
    at++;
    for (int i = 0; kind == 'u' && i < 4; i++, at++)
        if (!isxdigit((unsigned char)peek(parser, at)))
            return expected(parser, at, "four hexadecimal digits after \\u");
    return at;
}

static const char *parse_character(const JsonParser *parser, const char *at, bool *escaped) {
    if (at == parser->end)
        return expected(parser, at, "a closing quote");
    if ((unsigned char)*at < ' ')
        return refuse(parser, at, JSON_FAULT_SYNTAX,
                      "a line break or control character in a string");
    if (*at == '\\') {
        *escaped = true;
        return parse_escape(parser, at + 1);
    }
    uint32_t unused;
    size_t size = utf8_decode((Str){at, (size_t)(parser->end - at)}, &unused);
    return size ? at + size : refuse(parser, at, JSON_FAULT_ENCODING, "invalid UTF-8");
}

static const char *parse_string_rest(const JsonParser *parser, const char *at, bool *escaped) {
    while (at) {
        at = json_skip_plain(json_skip_mixed(parser->start, at, parser->end, escaped), parser->end);
        if (peek(parser, at) == '"')
            return at + 1;
        at = parse_character(parser, at, escaped);
    }
    return NULL;
}

static inline const char *parse_string(const JsonParser *parser, const char *at, bool *escaped) {
    at = json_skip_plain(at + 1, parser->end);
    return peek(parser, at) == '"' ? at + 1 : parse_string_rest(parser, at, escaped);
}

INLINED const char *parse_scalar(const JsonParser *parser, const char *at, Json *node) {
    switch (peek(parser, at)) {
    case '"':
        node->type = JSON_STRING;
        return parse_string(parser, at, &node->escaped);
    case '-':
    case '0' ... '9':
        node->type = JSON_NUMBER;
        return parse_number(parser, at);
    case 't':
        node->type = JSON_BOOL;
        return parse_word(parser, at, "true");
    case 'f':
        node->type = JSON_BOOL;
        return parse_word(parser, at, "false");
    default:
        node->type = JSON_NULL;
        return parse_word(parser, at, "null");
    }
}

/* Also passes the space on both sides. */
INLINED const char *parse_value(const JsonParser *parser, const char *at, unsigned depth) {
    at = skip_space(parser, at);
    if (parser->doc->nodes.count == JSON_MAX_NODES)
        return refuse(parser, at, JSON_FAULT_LIMIT, "more than %d keys and values", JSON_MAX_NODES);
    Json *node = vec_push(&parser->doc->nodes, (Json){.data = at, .span = 1});
    const char *end;
    if (peek(parser, at) == '{' || peek(parser, at) == '[')
        end = parse_container(parser, at, depth + 1);
    else if ((end = parse_scalar(parser, at, node)))
        node->len = (uint32_t)(end - at);
    return end ? skip_space(parser, end) : NULL;
}

static inline const char *parse_key(const JsonParser *parser, const char *at, unsigned depth) {
    at = skip_space(parser, at);
    if (peek(parser, at) != '"')
        return expected(parser, at, "a key in double quotes");
    if (!(at = parse_value(parser, at, depth)))
        return NULL;
    return peek(parser, at) == ':' ? at + 1 : expected(parser, at, "':'");
}

/* From the opening bracket to the closing one. */
static inline const char *parse_children(const JsonParser *parser, const char *at, unsigned depth,
                                         uint32_t *count) {
    bool object = *at == '{';
    char close = object ? '}' : ']';
    at = skip_space(parser, at + 1);
    if (peek(parser, at) == close)
        return at + 1;
    for (;; at++) {
        if ((object && !(at = parse_key(parser, at, depth))) ||
            !(at = parse_value(parser, at, depth)))
            return NULL;
        ++*count;
        if (peek(parser, at) == close)
            return at + 1;
        if (peek(parser, at) != ',')
            return expected(parser, at, object ? "',' or '}'" : "',' or ']'");
    }
}

/* Completes the newest node. */
static const char *parse_container(const JsonParser *parser, const char *at, unsigned depth) {
    if (depth > parser->max_depth)
        return refuse(parser, at, JSON_FAULT_LIMIT, "nested deeper than %u levels",
                      parser->max_depth);
    size_t index = parser->doc->nodes.count - 1;
    uint32_t count = 0;
    const char *end = parse_children(parser, at, depth, &count);
    if (!end)
        return NULL;
    Json *node = &parser->doc->nodes.data[index];
    node->type = *at == '{' ? JSON_OBJECT : JSON_ARRAY;
    node->len = (uint32_t)(end - at);
    node->span = (uint32_t)(parser->doc->nodes.count - index);
    node->count = count;

    const Json *twice = *at == '{' && count > 1 ? json_find_duplicate(node) : NULL;
    if (!twice)
        return end;
    return refuse(parser, twice->data, JSON_FAULT_DUPLICATE, "duplicate key %.*s",
                  STR_FORMAT(str_head(json_raw(twice), 80)));
}

const Json *json_parse_deep(JsonDoc *doc, Str text, unsigned depth, Error *error) {
    const char *start = text.data ? text.data : "";
    const JsonParser parser = {doc, start, start + text.len, depth, error};
    doc->nodes.count = 0;
    const char *end = text.len > UINT32_MAX
                          ? refuse(&parser, start, JSON_FAULT_LIMIT, "longer than 4 GiB")
                          : parse_value(&parser, start, 0);
    if (end && end != parser.end)
        end = refuse(&parser, end, JSON_FAULT_SYNTAX, "more text after the value");
    return end ? doc->nodes.data : NULL;
}

const Json *json_parse(JsonDoc *doc, Str text, Error *error) {
    return json_parse_deep(doc, text, JSON_MAX_DEPTH, error);
}

const Json *json_parse_copy(JsonDoc *doc, Str text, Error *error) {
    char *copy = str_dup(text);
    free(doc->copy);
    doc->copy = copy;
    return json_parse(doc, (Str){copy, text.len}, error);
}

const Json *json_keep(JsonDoc *doc, const Json *value) {
    doc->copy = str_dup(json_raw(value));
    doc->nodes.data = xrealloc(NULL, value->span, sizeof(Json));
    doc->nodes.count = doc->nodes.cap = value->span;
    for (size_t i = 0; i < value->span; i++) {
        doc->nodes.data[i] = value[i];
        doc->nodes.data[i].data = doc->copy + (value[i].data - value->data);
    }
    return doc->nodes.data;
}

void json_doc_clear(JsonDoc *doc) {
    vec_clear(&doc->nodes);
    free(steal(&doc->copy));
}
