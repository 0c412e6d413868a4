#include "auditd/search/needle.h"

#include "auditd/db/record.h"
#include "protocol/redact/redact.h"

#include <pcre2.h>

struct Needle {
    pcre2_code *code;
    pcre2_match_data *match;
    JsonDoc doc;
    Buf plain;
};

Needle *needle_new(const char *text, Error *error) {
    const uint32_t options = PCRE2_LITERAL | PCRE2_CASELESS | PCRE2_UTF | PCRE2_MATCH_INVALID_UTF;
    pcre2_code *code = strlen(text) > NEEDLE_MAX_BYTES
                           ? NULL
                           : pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, options,
                                           &(int){0}, &(PCRE2_SIZE){0}, NULL);
    if (!code) {
        error_set(error, "the text to find must be UTF-8, of at most %zu bytes", NEEDLE_MAX_BYTES);
        return NULL;
    }
    Needle *needle = NEW(Needle);
    *needle = (Needle){code, must(pcre2_match_data_create(1, NULL))};
    return needle;
}

void needle_free(Needle *needle) {
    if (!needle)
        return;
    pcre2_match_data_free(needle->match);
    pcre2_code_free(needle->code);
    json_doc_clear(&needle->doc);
    buf_clear(&needle->plain);
    free(needle);
}

static bool matches(Needle *needle, Str text) {
    return pcre2_match(needle->code, (PCRE2_SPTR)text.data, text.len, 0, 0, needle->match, NULL) >=
           0;
}

bool needle_is_in(Needle *needle, Str line) {
    if (matches(needle, line))
        return true;
    /* Arguments keep their bytes, and many clients write é as \u00e9, or / as \/. */
    if (!memmem(line.data, line.len, "\\u", 2) && !memmem(line.data, line.len, "\\/", 2))
        return false;
    buf_resize(&needle->plain, 0);
    const Json *record = record_parse(&needle->doc, line, IGNORE_ERROR);
    if (record)
        redact_json(NULL, &needle->plain, record, (RedactLimits){.to_read = true});
    return record && matches(needle, buf_str(&needle->plain));
}
