/* Codex's prefix rules. A word may have alternatives, and the strictest match wins. */
#include "supervisor/cli/agent_rules/reader.h"

#define MAX_PATTERNS 10000

/* Adds every prefix that `word` and those after it can spell. */
static void add_prefixes(Reader *reader, Effect effect, const Json *pattern, const Json *word,
                         const char *start) {
    if (reader->patterns.count == MAX_PATTERNS) {
        reader_fail(reader, "its patterns stand for more than %d commands", MAX_PATTERNS);
        return;
    }
    if (!word) {
        reader_add_prefix(reader, effect, start, 0);
        return;
    }
    const Json *choices = json_get(word, "any_of") ?: json_get(word, "token") ?: word;
    const bool several = json_is(choices, JSON_ARRAY);
    for (const Json *choice = several ? json_first(choices, JSON_ARRAY) : choices; choice;
         choice = several ? json_after(choices, choice) : NULL) {
        AUTO_FREE char *text = json_cstring(choice);
        if (!text) {
            reader_fail(reader, "a pattern holds something other than words");
            return;
        }
        /* Such a word would be read back as several, or as none. */
        if (effect == EFFECT_ALLOW && (!text[0] || strchr(text, ' ')))
            continue;
        AUTO_FREE char *longer = xprintf("%s %s", start, text);
        add_prefixes(reader, effect, pattern, json_after(pattern, word), longer);
        if (reader->out->problem)
            return;
    }
}

static void read_rule(Reader *reader, const Json *rule) {
    const Json *pattern = json_get(rule, "pattern") ?: json_get(rule, "0");
    const Json *decision = json_get(rule, "decision") ?: json_get(rule, "1");
    const Effect effect = !decision || json_string_is(decision, "allow") ? EFFECT_ALLOW
                          : json_string_is(decision, "prompt")           ? EFFECT_ASK
                                                                         : EFFECT_DENY;
    if (!json_first(pattern, JSON_ARRAY) || pattern->count > JSON_MAX_DEPTH)
        reader_fail(reader, "a rule needs a pattern of 1 to %d words", JSON_MAX_DEPTH);
    else
        add_prefixes(reader, effect, pattern, pattern + 1, "");
}

void codex_read_rules(Reader *reader, const Json *root) {
    JSON_EACH (call, root)
        if (json_string_is(json_get(call, ""), "prefix_rule"))
            read_rule(reader, call);
}

void codex_read_requirements(Reader *reader, const Json *root) {
    JSON_EACH (table, root) {
        if (json_string_is(json_get(table, ""), "rules.prefix_rules"))
            read_rule(reader, table);
        JSON_EACH (rule, json_get(table, "prefix_rules") ?: json_get(table, "rules.prefix_rules"))
            read_rule(reader, rule);
    }
}
