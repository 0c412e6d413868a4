#include "protocol/policy/command_glob.h"

#define OPERATORS ";&|\n()`"
/* Stands for a space inside a word, which must not pass for the gap between two. */
#define INNER_SPACE '\x01'

/* With `or_longer`, it is enough that more text could make it match. */
static bool glob_matches(const char *glob, Str text, bool or_longer) {
    const char *star = NULL;
    size_t at = 0, resume = 0;
    while (at < text.len) {
        const bool escaped = glob[0] == '\\' && glob[1];
        if (*glob == '*') {
            star = ++glob;
            resume = at;
        } else if (*glob && glob[escaped] == text.data[at]) {
            glob += 1 + escaped;
            at++;
        } else if (star) {
            glob = star;
            at = ++resume;
        } else {
            return false;
        }
        if (star && !*star)
            return true;
    }
    glob += strspn(glob, "*");
    return or_longer || !*glob || streq(glob, " *");
}

/* Joins the words as far as they are known. Returns whether that is all of them. */
static bool join(Buf *line, List words, const WordKind *kinds, bool exact) {
    for (size_t i = 0; words[i]; i++) {
        if (kinds && kinds[i] == WORD_ANY)
            return false;
        buf_puts(line, i ? " " : "");
        for (const char *at = words[i]; *at; at++)
            buf_putc(line, exact && *at == ' ' ? INNER_SPACE : *at);
        if (kinds && kinds[i] != WORD_FIXED)
            return false;
    }
    return true;
}

static bool is_excepted(const Rule *rule, List words, const WordKind *kinds) {
    SCOPED(Buf) line = {0};
    const bool whole = join(&line, words, kinds, true);
    VEC_EACH (glob, &rule->unless)
        if ((whole || path_ends_with(*glob, "*")) && glob_matches(*glob, buf_str(&line), false))
            return true;
    return false;
}

CommandMatch command_glob_compare(const Rule *rule, List words, const WordKind *kinds) {
    SCOPED(Buf) line = {0};
    const char *glob = rule->command.data[0];
    const bool allow = rule->effect == EFFECT_ALLOW, whole = join(&line, words, kinds, allow);
    if (allow)
        return whole && glob_matches(glob, buf_str(&line), false) ? COMMAND_MATCHES
                                                                  : COMMAND_DIFFERS;
    if (is_excepted(rule, words, kinds))
        return COMMAND_DIFFERS;
    CommandMatch best = COMMAND_DIFFERS;
    const size_t folder = line.len ? (size_t)(basename(words[0]) - words[0]) : 0;
    LIST_EACH (text, LIST(buf_text(&line), buf_text(&line) + folder)) {
        if ((whole || path_ends_with(glob, "*")) && glob_matches(glob, str(text), false))
            return COMMAND_MATCHES;
        if (!whole && glob_matches(glob, str(text), true))
            best = COMMAND_COULD_MATCH;
    }
    return best;
}

static Str trim(Str text) {
    while (text.len && strchr(" \t\n", text.data[0]))
        text = (Str){text.data + 1, text.len - 1};
    while (text.len && strchr(" \t\n", text.data[text.len - 1]))
        text.len--;
    return text;
}

bool command_glob_matches_text(const Rule *rule, const char *text) {
    if (!rule->is_glob || rule->unless.count)
        return false;
    const char *glob = rule->command.data[0];
    /* A glob that has a pipe spans one. */
    const char *operators = strpbrk(glob, "|(`") ? ";&\n" : OPERATORS;
    for (const char *at = text; *at; at += *at != '\0') {
        const Str piece = {at, strcspn(at, operators)};
        if (glob_matches(glob, trim(piece), false))
            return true;
        at += piece.len;
    }
    return glob_matches(glob, trim(str(text)), false);
}
