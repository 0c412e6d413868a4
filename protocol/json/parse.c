#include "protocol/json/json.h"

#include <ctype.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define FEW_MEMBERS 8

typedef struct Parser {
    JsonDoc *doc;
    const char *start, *at, *end;
    unsigned most_depth;
    Error *error;
} Parser;

static bool parse_value(Parser *parser, unsigned depth);

static bool refuse(Parser *parser, JsonFault fault, const char *why) {
    parser->doc->fault = fault;
    parser->doc->fault_at = (size_t)(parser->at - parser->start);
    if (fault == JSON_FAULT_SYNTAX && parser->at == parser->end)
        return error_set(parser->error, "%s, but the text ends", why);
    return error_set(parser->error, "%s", why);
}

static char peek(const Parser *parser) {
    return parser->at < parser->end ? *parser->at : '\0';
}

static bool accept(Parser *parser, char wanted) {
    bool found = peek(parser) == wanted;
    parser->at += found;
    return found;
}

static void skip_space(Parser *parser) {
    for (char c; (c = peek(parser)) == ' ' || c == '\n' || c == '\t' || c == '\r';)
        parser->at++;
}

static bool skip_digits(Parser *parser) {
    const char *from = parser->at;
    while (peek(parser) >= '0' && peek(parser) <= '9')
        parser->at++;
    return parser->at > from;
}

static bool parse_number(Parser *parser) {
    accept(parser, '-');
    bool valid = accept(parser, '0') || skip_digits(parser);
    if (valid && accept(parser, '.'))
        valid = skip_digits(parser);
    if (valid && (accept(parser, 'e') || accept(parser, 'E'))) {
        if (!accept(parser, '+'))
            accept(parser, '-');
        valid = skip_digits(parser);
    }
    return valid || refuse(parser, JSON_FAULT_SYNTAX, "expected a digit");
}

static bool parse_word(Parser *parser, const char *word) {
    size_t length = strlen(word);
    if ((size_t)(parser->end - parser->at) < length || memcmp(parser->at, word, length) != 0)
        return refuse(parser, JSON_FAULT_SYNTAX, "expected a value");
    parser->at += length;
    return true;
}

/* Skips printable ASCII other than quote and backslash, which is most of any large message. */
static const char *skip_plain(const char *at, const char *end) {
#ifdef __SSE2__
    for (; end - at >= 16; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        __m128i special = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                       _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
        /* The comparison is signed, so it catches bytes from 0x80 up as well. */
        int mask =
            _mm_movemask_epi8(_mm_or_si128(special, _mm_cmplt_epi8(bytes, _mm_set1_epi8(' '))));
        if (mask)
            return at + __builtin_ctz((unsigned)mask);
    }
#endif
    while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

static bool parse_escape(Parser *parser) {
    char kind = peek(parser);
    if (!kind || !strchr("\"\\/bfnrtu", kind))
        return refuse(parser, JSON_FAULT_SYNTAX, "expected one of \"\\/bfnrtu after a backslash");
    parser->at++;
    for (int i = 0; kind == 'u' && i < 4; i++, parser->at++)
        if (!isxdigit((unsigned char)peek(parser)))
            return refuse(parser, JSON_FAULT_SYNTAX, "expected four hexadecimal digits after \\u");
    return true;
}

static bool parse_string(Parser *parser, bool *escaped) {
    for (parser->at++;;) {
        parser->at = skip_plain(parser->at, parser->end);
        if (accept(parser, '"'))
            return true;
        if (accept(parser, '\\')) {
            *escaped = true;
            if (!parse_escape(parser))
                return false;
            continue;
        }
        if ((unsigned char)peek(parser) < ' ')
            return refuse(parser, JSON_FAULT_SYNTAX,
                          parser->at == parser->end
                              ? "expected a closing quote"
                              : "a line break or control character in a string");
        uint32_t unused;
        size_t size = utf8_decode((Str){parser->at, (size_t)(parser->end - parser->at)}, &unused);
        if (size == 0)
            return refuse(parser, JSON_FAULT_ENCODING, "invalid UTF-8");
        parser->at += size;
    }
}

/* The later of two equal keys, or NULL. */
static const Json *find_duplicate(const Json *object) {
    if (object->count <= FEW_MEMBERS) {
        JSON_EACH_MEMBER (key, value, object)
            for (const Json *earlier = object + 1; earlier < key; earlier += 1 + earlier[1].span)
                if ((key->len == earlier->len || key->escaped || earlier->escaped) &&
                    json_string_compare(key, earlier) == 0)
                    return key;
        return NULL;
    }
    AUTO_FREE const Json **keys = json_sorted_keys(object);
    for (size_t i = 1; i < object->count; i++)
        if (json_string_compare(keys[i - 1], keys[i]) == 0)
            return MAX(keys[i - 1], keys[i]);
    return NULL;
}

static bool parse_key(Parser *parser, unsigned depth) {
    skip_space(parser);
    if (peek(parser) != '"')
        return refuse(parser, JSON_FAULT_SYNTAX, "expected a key in double quotes");
    if (!parse_value(parser, depth))
        return false;
    skip_space(parser);
    return accept(parser, ':') || refuse(parser, JSON_FAULT_SYNTAX, "expected ':'");
}

static bool parse_children(Parser *parser, bool object, unsigned depth, uint32_t *count) {
    char close = object ? '}' : ']';
    if (depth > parser->most_depth) {
        refuse(parser, JSON_FAULT_LIMIT, "");
        return error_set(parser->error, "nested deeper than %u levels", parser->most_depth);
    }
    parser->at++;
    skip_space(parser);
    if (accept(parser, close))
        return true;
    do {
        if ((object && !parse_key(parser, depth)) || !parse_value(parser, depth))
            return false;
        ++*count;
        skip_space(parser);
    } while (accept(parser, ','));
    return accept(parser, close) || refuse(parser, JSON_FAULT_SYNTAX,
                                           object ? "expected ',' or '}'" : "expected ',' or ']'");
}

static bool parse_node(Parser *parser, Json *node, unsigned depth) {
    char first = peek(parser);
    switch (first) {
    case '{':
    case '[':
        node->type = first == '{' ? JSON_OBJECT : JSON_ARRAY;
        return parse_children(parser, first == '{', depth + 1, &node->count);
    case '"':
        node->type = JSON_STRING;
        return parse_string(parser, &node->escaped);
    case 't':
    case 'f':
        node->type = JSON_BOOL;
        return parse_word(parser, first == 't' ? "true" : "false");
    case '-':
    case '0' ... '9':
        node->type = JSON_NUMBER;
        return parse_number(parser);
    default:
        node->type = JSON_NULL;
        return parse_word(parser, "null");
    }
}

static bool parse_value(Parser *parser, unsigned depth) {
    JsonDoc *doc = parser->doc;
    size_t index = doc->nodes.count;
    skip_space(parser);
    if (index == JSON_MOST_NODES) {
        refuse(parser, JSON_FAULT_LIMIT, "");
        return error_set(parser->error, "more than %d keys and values", JSON_MOST_NODES);
    }
    Json node = {.at = parser->at};
    vec_push(&doc->nodes, node);
    if (!parse_node(parser, &node, depth))
        return false;
    node.len = (uint32_t)(parser->at - node.at);
    node.span = (uint32_t)(doc->nodes.count - index);
    doc->nodes.at[index] = node;

    const Json *twice = node.type == JSON_OBJECT ? find_duplicate(&doc->nodes.at[index]) : NULL;
    if (!twice)
        return true;
    parser->at = twice->at;
    refuse(parser, JSON_FAULT_DUPLICATE, "");
    return error_set(parser->error, "duplicate key %.*s",
                     STR_FORMAT(str_head(json_raw(twice), 80)));
}

const Json *json_parse_deep(JsonDoc *doc, Str text, unsigned depth, Error *error) {
    const char *start = text.at ? text.at : "";
    Parser parser = {doc, start, start, start + text.len, depth, error};
    doc->nodes.count = 0;
    if (text.len > UINT32_MAX) {
        refuse(&parser, JSON_FAULT_LIMIT, "longer than 4 GiB");
        return NULL;
    }
    if (!parse_value(&parser, 0))
        return NULL;
    skip_space(&parser);
    if (parser.at == parser.end)
        return doc->nodes.at;
    refuse(&parser, JSON_FAULT_SYNTAX, "more text after the value");
    return NULL;
}

const Json *json_parse(JsonDoc *doc, Str text, Error *error) {
    return json_parse_deep(doc, text, JSON_MOST_DEPTH, error);
}

const Json *json_parse_copy(JsonDoc *doc, Str text, Error *error) {
    char *copy = str_dup(text);
    free(doc->copy);
    doc->copy = copy;
    return json_parse(doc, (Str){copy, text.len}, error);
}

void json_doc_clear(JsonDoc *doc) {
    vec_clear(&doc->nodes);
    free(steal(&doc->copy));
}
