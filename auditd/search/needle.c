#include "auditd/search/needle.h"

#include "auditd/db/record.h"

#include <pcre2.h>

struct Needle {
    pcre2_code *whole;
    pcre2_code *plain; /* its longest part that JSON need not escape */
    pcre2_match_data *match;
    JsonDoc doc;
    Buf scratch;
};

static pcre2_code *compile(Str text) {
    const uint32_t options = PCRE2_LITERAL | PCRE2_CASELESS | PCRE2_UTF | PCRE2_MATCH_INVALID_UTF;
    return pcre2_compile((PCRE2_SPTR)text.data, text.len, options, &(int){0}, &(PCRE2_SIZE){0},
                         NULL);
}

static Str longest_plain_part(const char *text) {
    Str longest = {text, 0};
    for (const char *start = text, *at = text; *at; at++) {
        if ((uint8_t)*at < ' ' || *at == '"' || *at == '\\')
            start = at + 1;
        else if ((size_t)(at + 1 - start) > longest.len)
            longest = (Str){start, (size_t)(at + 1 - start)};
    }
    return longest;
}

Needle *needle_new(const char *text, Error *error) {
    pcre2_code *whole = strlen(text) > NEEDLE_MAX_BYTES ? NULL : compile(str(text));
    if (!whole) {
        error_set(error, "the text to find must be UTF-8, of at most %zu bytes", NEEDLE_MAX_BYTES);
        return NULL;
    }
    Needle *needle = NEW(Needle);
    *needle = (Needle){whole, must(compile(longest_plain_part(text))),
                       must(pcre2_match_data_create(1, NULL))};
    return needle;
}

void needle_free(Needle *needle) {
    if (!needle)
        return;
    pcre2_match_data_free(needle->match);
    pcre2_code_free(needle->whole);
    pcre2_code_free(needle->plain);
    json_doc_clear(&needle->doc);
    buf_clear(&needle->scratch);
    free(needle);
}

static bool matches(Needle *needle, const pcre2_code *code, Str text) {
    return text.len >= 1 &&
           pcre2_match(code, (PCRE2_SPTR)text.data, text.len, 0, 0, needle->match, NULL) >= 0;
}

static bool is_in_value(Needle *needle, const Json *node) {
    JSON_EACH (item, node)
        if (is_in_value(needle, item))
            return true;
    JSON_EACH_MEMBER (key, value, node)
        if (is_in_value(needle, value))
            return true;
    return node->type == JSON_STRING
               ? matches(needle, needle->whole, json_string(node, &needle->scratch))
               : node->type == JSON_NUMBER && matches(needle, needle->whole, json_raw(node));
}

bool needle_is_in(Needle *needle, Str line) {
    /* Most lines need no parsing. But arguments keep their bytes, and many clients write é as
     * \u00e9, or / as \/. */
    if (!matches(needle, needle->plain, line) && !memmem(line.data, line.len, "\\u", 2) &&
        !memmem(line.data, line.len, "\\/", 2))
        return false;
    const Json *record = record_parse(&needle->doc, line, IGNORE_ERROR);
    return record ? is_in_value(needle, record) : matches(needle, needle->whole, line);
}
