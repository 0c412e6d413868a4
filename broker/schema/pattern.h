/* A schema's regular expressions, matched by PCRE2's interpreter under a meter. */
#pragma once

#include "protocol/base/text.h"

#include <pcre2.h>

typedef struct Pattern Pattern;

Pattern *pattern_compile(Str ecma, Error *error);
void pattern_free(Pattern *pattern);
size_t pattern_bytes(const Pattern *pattern);

/* Shared by all the matches of one check. Set `work` and zero the rest. */
typedef struct Matcher {
    int64_t work; /* what is left */
    pcre2_match_data *data;
    pcre2_match_context *context;
    const Pattern *pattern;
    size_t position;
} Matcher;

void matcher_clear(Matcher *matcher);

typedef enum PatternMatch {
    MATCH_NO,
    MATCH_YES,
    MATCH_TOO_COSTLY,
} PatternMatch;

/* `text` is from json_string(). */
PatternMatch matcher_search(Matcher *matcher, const Pattern *pattern, Str text);
