#include "broker/schema/pattern.h"

#include "broker/schema/ecma.h"
#include "broker/schema/schema.h"

#define ITEM_WORK 8 /* trying one item, where passing one byte is 1 */
#define MAX_BACKTRACK_KIB (16 * 1024)
#define DFA_WORKSPACE_INTS 600

struct Pattern {
    pcre2_code *code;
    EcmaTraits traits;
    uint32_t captures;
    size_t source_length;
    char source[];
};

static pcre2_code *code_new(Str ecma, bool possessive, EcmaTraits *traits, Error *error) {
    SCOPED(Buf) text = {0};
    if (!ecma_translate(ecma, possessive, &text, traits, error))
        return NULL;
    uint32_t options = PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_MATCH_UNSET_BACKREF |
                       PCRE2_AUTO_CALLOUT | (traits->backreferences ? 0 : PCRE2_NO_AUTO_CAPTURE);
    int problem;
    size_t offset;
    pcre2_compile_context *context = must(pcre2_compile_context_create(NULL));
    pcre2_set_compile_extra_options(context, PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES);
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)buf_text(&text), text.len, options, &problem, &offset, context);
    pcre2_compile_context_free(context);
    if (!code)
        pcre2_get_error_message(problem, (PCRE2_UCHAR *)error->text, sizeof(error->text));
    return code;
}

Pattern *pattern_compile(Str ecma, Error *error) {
    if (ecma.len > SCHEMA_MAX_PATTERN_BYTES) {
        error_set(error, "it is longer than %zu bytes", SCHEMA_MAX_PATTERN_BYTES);
        return NULL;
    }
    EcmaTraits traits;
    pcre2_code *code = code_new(ecma, false, &traits, error);
    if (!code)
        return NULL;
    Pattern *pattern = xalloc(sizeof(Pattern) + ecma.len);
    *pattern = (Pattern){code, traits, .source_length = ecma.len};
    memcpy(pattern->source, ecma.data, ecma.len);
    pcre2_pattern_info(code, PCRE2_INFO_CAPTURECOUNT, &pattern->captures);
    return pattern;
}

void pattern_free(Pattern *pattern) {
    if (pattern)
        pcre2_code_free(pattern->code);
    free(pattern);
}

size_t pattern_bytes(const Pattern *pattern) {
    size_t size;
    pcre2_pattern_info(pattern->code, PCRE2_INFO_SIZE, &size);
    return size;
}

static size_t longest_capture(const pcre2_callout_block *block) {
    size_t longest = 0;
    for (size_t i = 1; i < block->capture_top; i++)
        longest = MAX(longest, block->offset_vector[2 * i + 1] - block->offset_vector[2 * i]);
    return longest;
}

/*
 * Runs before each item of the pattern. PCRE2's own match limit would not do: it starts afresh at
 * every position of the text, and does not count the bytes that a repeat passes over. An item that
 * fails leaves no trace of how far it read, so the farthest that one can is paid in advance.
 */
static int meter(pcre2_callout_block *block, void *argument) {
    Matcher *matcher = argument;
    const EcmaTraits *traits = &matcher->pattern->traits;
    size_t here = block->current_position;
    size_t moved = MAX(here, matcher->position) - MIN(here, matcher->position);
    size_t ahead = traits->min_repeat + (traits->backreferences ? longest_capture(block) : 0);
    int64_t bytes = (int64_t)(moved + MIN(ahead, block->subject_length - here));
    matcher->position = here;
    matcher->work -=
        ITEM_WORK + matcher->pattern->captures + bytes + (bytes + 1) * (traits->wide_items / 8);
    return matcher->work < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

static void matcher_prepare(Matcher *matcher) {
    matcher->data = must(pcre2_match_data_create(1, NULL));
    matcher->context = must(pcre2_match_context_create(NULL));
    pcre2_set_callout(matcher->context, meter, matcher);
    pcre2_set_match_limit(matcher->context, UINT32_MAX);
    pcre2_set_heap_limit(matcher->context, MAX_BACKTRACK_KIB);
}

void matcher_clear(Matcher *matcher) {
    if (!matcher->data)
        return;
    pcre2_match_data_free(steal(&matcher->data));
    pcre2_match_context_free(steal(&matcher->context));
}

/* The text is UTF-8 but for lone surrogates, which PCRE2 reads as code points. */
static int backtrack(Matcher *matcher, const pcre2_code *code, Str text) {
    matcher->position = 0;
    return pcre2_match(code, (PCRE2_SPTR)text.data, text.len, 0, PCRE2_NO_UTF_CHECK, matcher->data,
                       matcher->context);
}

/* Tries only some of the ways to match, so only a yes counts. */
static bool matches_possessively(Matcher *matcher, const Pattern *pattern, Str text) {
    if (pattern->traits.negates)
        return false;
    pcre2_code *code = code_new((Str){pattern->source, pattern->source_length}, true,
                                &(EcmaTraits){0}, IGNORE_ERROR);
    bool matched = code && backtrack(matcher, code, text) >= 0;
    pcre2_code_free(code);
    return matched;
}

PatternMatch matcher_search(Matcher *matcher, const Pattern *pattern, Str text) {
    matcher->work -= (int64_t)text.len + ITEM_WORK;
    if (matcher->work < 0)
        return MATCH_TOO_COSTLY;
    if (!matcher->data)
        matcher_prepare(matcher);
    matcher->pattern = pattern;
    int result = backtrack(matcher, pattern->code, text);
    if (result == PCRE2_ERROR_HEAPLIMIT && !pattern->traits.backreferences) {
        /* A group repeated over megabytes, as in patterns for base64. These two keep no stack of
         * its rounds. The first is far quicker. */
        if (matches_possessively(matcher, pattern, text))
            return MATCH_YES;
        int workspace[DFA_WORKSPACE_INTS];
        result = pcre2_dfa_match(pattern->code, (PCRE2_SPTR)text.data, text.len, 0,
                                 PCRE2_NO_UTF_CHECK | PCRE2_DFA_SHORTEST, matcher->data,
                                 matcher->context, workspace, COUNT(workspace));
    }
    return result >= 0 ? MATCH_YES : result == PCRE2_ERROR_NOMATCH ? MATCH_NO : MATCH_TOO_COSTLY;
}
