#include "reviewer/coverage.h"

#include "protocol/base/digest.h"

/* A lower count is a placeholder, or leaves out what was cached: the instructions alone are more.
 */
#define MIN_TRUE_COUNT 256
#define MIN_COMPARED_BYTES (4 * KIB)
#define SMALLEST_CONTEXT 2048
/* Servers cut to their context's size or to half of it, give or take the few tokens they keep. */
#define CUT_SLACK 5
#define MAX_WORDS_IN_TEXT 32
#define MIN_BYTES_PER_WORD 512

static bool is_near_multiple(uint64_t count, uint64_t step) {
    return (count + CUT_SLACK) % step <= (uint64_t)2 * CUT_SLACK;
}

static bool passes_a_power_of_two(Usage usage) {
    uint64_t size = SMALLEST_CONTEXT;
    while (size < usage.read)
        size *= 2;
    return usage.read + usage.written > size;
}

/* Prose takes a little over 4 bytes a token, and code takes less. */
static bool is_too_few(uint64_t tokens, size_t bytes) {
    return tokens * 9 < bytes * 2;
}

static bool looks_cut(uint64_t count, size_t context) {
    if (context)
        return is_near_multiple(count, context / 2);
    return is_near_multiple(count, 512) ||
           (count > SMALLEST_CONTEXT / 2 && is_near_multiple(count, 500));
}

bool coverage_may_fit(size_t bytes, size_t context) {
    return !context || !is_too_few(context, bytes);
}

const char *coverage_doubt(size_t bytes, size_t context, Usage usage) {
    const size_t short_bytes =
        DIALOGUE_SHORT_BYTES * (context ?: SMALLEST_CONTEXT) / SMALLEST_CONTEXT;
    if (usage.read < MIN_TRUE_COUNT)
        return bytes > short_bytes ? "its server does not say how much it read" : NULL;
    if (bytes > MIN_COMPARED_BYTES && is_too_few(usage.read, bytes))
        return "its server counted too few tokens for that much text";
    if (looks_cut(usage.read, context))
        return "its server counted just as many tokens as a full context holds";
    const bool filled =
        context ? usage.read + usage.written > context : passes_a_power_of_two(usage);
    return filled ? "its context may have filled up while it answered" : NULL;
}

static void put_word(Buf *out, Strings *words) {
    char word[7];
    random_hex(word, sizeof(word));
    strings_add(words, word);
    buf_printf(out, "[[check %s]]", word);
}

static void put_with_words(Buf *out, Str text, Strings *words) {
    const size_t max = MAX(MIN_BYTES_PER_WORD, text.len / MAX_WORDS_IN_TEXT + 1);
    while (text.len) {
        Str piece = str_head(text, max);
        const char *line_end = memrchr(piece.data + piece.len / 2, '\n', (piece.len + 1) / 2);
        if (line_end && piece.len < text.len)
            piece.len = (size_t)(line_end + 1 - piece.data);
        put_word(out, words);
        buf_put(out, piece);
        text = (Str){text.data + piece.len, text.len - piece.len};
    }
    put_word(out, words);
}

static void replace_content(Turn *turn, Buf *content) {
    free(turn->content);
    turn->content = buf_take(content);
}

void coverage_challenge(Dialogue *request, Strings *words) {
    Turn *first = &request->data[0], *last = &request->data[request->count - 1];
    SCOPED(Buf) text = {0};
    put_word(&text, words);
    buf_printf(&text, "\n%s\n", first->content);
    put_word(&text, words);
    replace_content(first, &text);
    put_with_words(&text, str(last->content), words);
    buf_puts(&text, "\nMarks of the form [[check WORD]] were put into your instructions and into "
                    "this message. They are no part of the command or of any file. To show that "
                    "you have read everything, end the \"reason\" of your verdict with the word of "
                    "every mark, with spaces between them.");
    replace_content(last, &text);
}

bool coverage_proven(char *reason, List words, Usage before, Usage now) {
    /* The second request is the longer one, unless both were cut to the same size. */
    if (before.read >= MIN_TRUE_COUNT && now.read <= before.read)
        return false;
    LIST_EACH (word, words)
        if (!strstr(reason, word))
            return false;
    LIST_EACH (word, words) {
        char *at = strstr(reason, word);
        if (at)
            memmove(at, at + strlen(word), strlen(at + strlen(word)) + 1);
    }
    for (size_t end = strlen(reason); end > 0 && reason[end - 1] == ' ';)
        reason[--end] = '\0';
    return true;
}
