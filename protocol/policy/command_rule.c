#include "protocol/policy/command_rule.h"

#include "protocol/policy/command_glob.h"

#include <fnmatch.h>

typedef struct CommandWords {
    List text;
    const WordKind *kinds;
    size_t count;
    bool guessing; /* a word that is not fixed counts as whatever it could become */
} CommandWords;

static WordKind kind_of(const CommandWords *words, size_t at) {
    return words->kinds ? words->kinds[at] : WORD_FIXED;
}

static bool is_option(const char *word) {
    return word[0] == '-' && word[1];
}

static bool is_short_option(const char *word) {
    return is_option(word) && word[1] != '-';
}

static bool could_become(const CommandWords *words, size_t at, const char *wanted) {
    return words->guessing &&
           (kind_of(words, at) == WORD_ANY || starts_with(wanted, words->text[at]));
}

static bool spells(const char *word, const char *wanted) {
    if (is_short_option(wanted) && !wanted[2])
        return is_short_option(word) && strchr(word + 1, wanted[1]);
    if (!starts_with(wanted, "--") || !wanted[2] || strchr(wanted, '='))
        return streq(word, wanted);
    /* Most programs take any unambiguous start of a long option. */
    size_t length = strcspn(word, "=");
    return length > 2 && strncmp(word, wanted, length) == 0;
}

static bool word_is(const CommandWords *words, size_t at, const char *wanted) {
    return kind_of(words, at) == WORD_FIXED ? spells(words->text[at], wanted)
                                            : could_become(words, at, wanted);
}

static bool some_word_is(const CommandWords *words, const char *wanted) {
    for (size_t at = 1; at < words->count; at++)
        if (word_is(words, at, wanted))
            return true;
    return false;
}

/* A rule's -rf is also met by -fr, and by -r -f. */
static bool has_argument(const CommandWords *words, const char *wanted) {
    if (some_word_is(words, wanted))
        return true;
    if (!is_short_option(wanted))
        return false;
    for (const char *letter = wanted + 1; *letter; letter++)
        if (!some_word_is(words, (char[]){'-', *letter, '\0'}))
            return false;
    return true;
}

static bool program_is(const CommandWords *words, const char *wanted) {
    if (kind_of(words, 0) != WORD_FIXED)
        return words->guessing;
    return streq(basename(words->text[0]), basename(wanted));
}

static List next_operand(List wanted) {
    while (*wanted && is_option(*wanted))
        wanted++;
    return wanted;
}

/* Nobody knows which options take a value, so the word after one may be either. A word that
 * matches too early may have been such a value, so it may also come again. */
static bool has_operands(const CommandWords *words, List wanted) {
    const char *matched = NULL;
    bool may_be_value = false;
    wanted = next_operand(wanted);
    for (size_t at = 1; at < words->count && *wanted; at++) {
        const char *word = words->text[at];
        if (words->guessing && kind_of(words, at) == WORD_ANY)
            return true;
        if (word_is(words, at, *wanted)) {
            matched = *wanted;
            wanted = next_operand(wanted + 1);
        } else if (is_option(word) || word[0] == '+') {
            may_be_value = !strchr(word, '=');
            continue;
        } else if (!may_be_value && !(matched && word_is(words, at, matched))) {
            return false;
        }
        may_be_value = false;
    }
    return !*wanted;
}

/* The ways to make `git push` do one thing. A refspec is a glob, and so is a setting after -c. */
static const struct {
    List options;  /* a rule that has one of these means all of the ways */
    List implying; /* options that do it among other things */
    List refspecs, settings;
} push_ways[] = {
    {LIST("-f", "--force"), LIST("--force-with-lease", "--mirror"), LIST("+*"),
     LIST("remote.*.push=+*", "remote.*.mirror*")},
    {LIST("-d", "--delete"), LIST("--prune", "--mirror"), LIST(":?*", "+:?*"),
     LIST("remote.*.push=:?*", "remote.*.mirror*")},
};

static bool some_word_fits(const CommandWords *words, List globs, const char *after) {
    for (size_t at = 1; at < words->count; at++)
        LIST_EACH (glob, !after || streq(words->text[at - 1], after) ? globs : NULL)
            if (fnmatch(glob, words->text[at], FNM_CASEFOLD) == 0)
                return true;
    return false;
}

/* Whether the command has this option of the rule, or another way to the same end. */
static bool has_meaning(const Rule *rule, const CommandWords *words, const char *wanted) {
    List command = strings_list(&rule->command);
    if (has_argument(words, wanted))
        return true;
    if (!streq(basename(command[0]), "git") || !list_has(command, "push") ||
        list_has(command, "stash"))
        return false;
    for (size_t i = 0; i < COUNT(push_ways); i++) {
        if (!list_has(push_ways[i].options, wanted))
            continue;
        LIST_EACH (option, push_ways[i].options)
            if (some_word_is(words, option))
                return true;
        LIST_EACH (option, push_ways[i].implying)
            if (some_word_is(words, option))
                return true;
        return some_word_fits(words, push_ways[i].refspecs, NULL) ||
               some_word_fits(words, push_ways[i].settings, "-c");
    }
    return false;
}

static bool matches_loosely(const Rule *rule, const CommandWords *words) {
    List command = strings_list(&rule->command);
    if (words->guessing && kind_of(words, 0) == WORD_ANY)
        return true;
    if (!program_is(words, command[0]) || !has_operands(words, command + 1))
        return false;
    LIST_EACH (wanted, command + 1)
        if (is_option(wanted) && !has_meaning(rule, words, wanted))
            return false;
    LIST_EACH (wanted, strings_list(&rule->any_arg))
        if (has_meaning(rule, words, wanted))
            return true;
    return rule->any_arg.count == 0;
}

static bool matches_strictly(const Rule *rule, const CommandWords *words) {
    bool has_any_arg = rule->any_arg.count == 0;
    for (size_t at = 0; at < words->count; at++) {
        if (kind_of(words, at) != WORD_FIXED)
            return false;
        if (at >= rule->command.count)
            has_any_arg = has_any_arg || list_has(strings_list(&rule->any_arg), words->text[at]);
        else if (!streq(words->text[at], rule->command.data[at]))
            return false;
    }
    return words->count >= rule->command.count && has_any_arg;
}

CommandMatch command_rule_compare(const Rule *rule, List words, const WordKind *kinds) {
    CommandWords command = {words, kinds, list_count(words)};
    if (rule->command.count == 0 || command.count == 0)
        return COMMAND_DIFFERS;
    if (rule->is_glob)
        return command_glob_compare(rule, words, kinds);
    if (rule->effect == EFFECT_ALLOW)
        return matches_strictly(rule, &command) ? COMMAND_MATCHES : COMMAND_DIFFERS;
    if (matches_loosely(rule, &command))
        return COMMAND_MATCHES;
    command.guessing = true;
    return kinds && matches_loosely(rule, &command) ? COMMAND_COULD_MATCH : COMMAND_DIFFERS;
}

bool command_rule_matches(const Rule *rule, List words) {
    return command_rule_compare(rule, words, NULL) == COMMAND_MATCHES;
}
