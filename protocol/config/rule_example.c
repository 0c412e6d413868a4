/* Reading a rule's `examples`. */
#include "protocol/config/pattern.h"
#include "protocol/config/rule_read.h"

static bool read_words(RuleExample *example, RuleError *error) {
    if (json_is(example->source, JSON_ARRAY))
        return rule_read_texts(&example->words, example->source, "a word", error);
    AUTO_FREE char *line = rule_read_text(example->source, "an example of a command", error);
    if (!line)
        return false;
    for (char *rest = line, *word; (word = strsep(&rest, " "));)
        if (*word)
            strings_add(&example->words, word);
    return example->words.count > 0 || rule_fail(error, example->source, "this has no words");
}

/* An example need not repeat a name that its rule spells out. Under "*" any name will do. */
static char *read_name(const Json *example, const char *key, const char *glob, RuleError *error) {
    if (json_get(example, key))
        return rule_read_text(json_get(example, key), "a name", error);
    char *name = streq(glob, "*") ? xstrdup("*") : glob_literal(glob);
    if (!name)
        rule_fail(error, example, "this example needs a \"%s\", as the rule's is a glob", key);
    return name;
}

static bool read_call(RuleExample *example, const Rule *rule, RuleError *error) {
    const Json *source = example->source;
    if (!rule_read_keys(source, "an example of a call", LIST("server", "tool", "args"), error))
        return false;
    example->arguments = json_get(source, "args");
    if (example->arguments && !json_is(example->arguments, JSON_OBJECT))
        return rule_fail(error, example->arguments, "\"args\" must be an object");
    example->server = read_name(source, "server", rule->server, error);
    example->tool = read_name(source, "tool", rule->tool, error);
    return example->server && example->tool;
}

bool rule_read_examples(Rule *rule, const Json *examples, RuleError *error) {
    if (examples && !rule_read_keys(examples, "\"examples\"", LIST("match", "noMatch"), error))
        return false;
    JSON_EACH_MEMBER (key, list, examples) {
        if (!json_is(list, JSON_ARRAY))
            return rule_fail(error, list, "expected a list of examples");
        JSON_EACH (item, list) {
            RuleExample *example =
                vec_push(&rule->examples,
                         (RuleExample){.matches = json_string_is(key, "match"), .source = item});
            if (rule->command.count ? !read_words(example, error)
                                    : !read_call(example, rule, error))
                return false;
        }
    }
    return true;
}
