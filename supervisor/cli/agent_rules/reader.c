/* Writing Postern's rules for what was read. */
#include "supervisor/cli/agent_rules/reader.h"

#include "protocol/json/splice.h"

/* With one of these, a pattern is about shell text, and not just about words. */
#define SHELL_SYNTAX "\"'`$\\|&;<>(){}[]?~#!\t\n"

void reader_fail(Reader *reader, const char *format, ...) {
    SCOPED(Buf) text = {0};
    va_list args;
    buf_printf(&text, "%s: ", reader->path);
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    if (!reader->out->problem)
        reader->out->problem = buf_take(&text);
}

char *entry_specifier(const char *entry, List tools) {
    entry += strspn(entry, " ");
    size_t length = strcspn(entry, "( ");
    AUTO_FREE char *tool = str_dup((Str){entry, length});
    const char *open = strchr(entry, '('), *close = strrchr(entry, ')');
    if (!list_has(tools, tool))
        return NULL;
    if (!open)
        return xstrdup("");
    return close && close > open ? str_dup((Str){open + 1, (size_t)(close - open - 1)}) : NULL;
}

RulePattern *reader_add_glob(Reader *reader, Effect effect, const char *glob, long rank) {
    SCOPED(Buf) spaced = {0};
    for (const char *at = glob + strspn(glob, " "); *at; at++)
        if (*at != ' ' || (at[1] && at[1] != ' '))
            buf_putc(&spaced, *at);
    return vec_push(&reader->patterns, (RulePattern){effect, xstrdup(buf_text(&spaced)), rank});
}

RulePattern *reader_add_prefix(Reader *reader, Effect effect, const char *prefix, long rank) {
    SCOPED(Buf) glob = {0};
    for (const char *at = prefix; *at; at++)
        buf_printf(&glob, "%s%c", strchr("*\\", *at) ? "\\" : "", *at);
    buf_puts(&glob, " *");
    return reader_add_glob(reader, effect, buf_text(&glob), rank);
}

static void open_rule(Buf *json, Effect effect) {
    buf_putc(json, '{');
    json_add_text(json, "effect", effect_word(effect));
}

static void add_rule(Reader *reader, Effect effect, Buf *json, bool own_shell) {
    SCOPED(JsonDoc) doc = {0};
    RuleError error;
    buf_putc(json, '}');
    const Json *source = json_parse(&doc, buf_str(json), &error.error);
    AUTO(Rule) *rule = source ? rule_new(source, reader->path, &error) : NULL;
    if (rule)
        vec_push(&reader->out->rules,
                 (AgentRule){effect, buf_take(json), xstrdup(reader->path),
                             reader->folder ? xstrdup(reader->folder) : NULL, own_shell});
    else if (effect != EFFECT_ALLOW)
        reader_fail(reader, "%s", error.error.text);
}

void reader_add_regex(Reader *reader, Effect effect, const char *regex) {
    SCOPED(Buf) json = {0};
    open_rule(&json, effect);
    json_add_text(&json, "server", COMMAND_SERVER);
    json_add_text(&json, "tool", COMMAND_TOOL);
    json_open(&json, "args", '{');
    json_open(&json, "command", '{');
    json_add_text(&json, "regex", regex);
    buf_puts(&json, "}}");
    add_rule(reader, effect, &json, false);
}

void reader_add_paths(Reader *reader, Effect effect, const char *access, List globs) {
    SCOPED(Buf) json = {0};
    open_rule(&json, effect);
    json_add_text(&json, "server", COMMAND_SERVER);
    json_add_text(&json, "access", access);
    json_open(&json, "args", '{');
    json_open(&json, "path", '{');
    json_add_list(&json, "glob", globs);
    buf_puts(&json, "}}");
    add_rule(reader, effect, &json, false);
}

/* Whether what comes before their first wildcards lets one command match both. */
static bool may_overlap(const char *a, const char *b) {
    size_t shared = MIN(strcspn(a, "*\\"), strcspn(b, "*\\"));
    return strncmp(a, b, shared) == 0;
}

/* The words of a glob that is just plain words and " *". Postern's rule for those sees more. */
static bool find_words(Strings *words, const char *glob) {
    size_t length = strcspn(glob, "*" SHELL_SYNTAX);
    if (length < 2 || !streq(glob + length - 1, " *") || glob[strcspn(glob, " =")] == '=')
        return false;
    AUTO_FREE char *copy = str_dup((Str){glob, length - 1});
    for (char *rest = copy, *word; (word = strsep(&rest, " "));)
        strings_add(words, word);
    return true;
}

static void add_pattern(Reader *reader, const RulePattern *pattern) {
    SCOPED(Strings) unless = {0};
    SCOPED(Strings) words = {0};
    SCOPED(Buf) json = {0};
    const bool allow = pattern->effect == EFFECT_ALLOW;
    if (!pattern->glob[0] || (allow && strpbrk(pattern->glob, "=" SHELL_SYNTAX)))
        return;
    VEC_EACH (other, &reader->patterns)
        if (other->rank > pattern->rank && other->effect > pattern->effect && other->glob[0] &&
            may_overlap(other->glob, pattern->glob))
            strings_add(&unless, other->glob);
    open_rule(&json, pattern->effect);
    if (!unless.count && find_words(&words, pattern->glob))
        json_add_list(&json, "command", strings_list(&words));
    else
        json_add_text(&json, "commandGlob", pattern->glob);
    if (unless.count)
        json_add_list(&json, "unless", strings_list(&unless));
    add_rule(reader, pattern->effect, &json, pattern->own_shell);
}

void reader_finish(Reader *reader) {
    VEC_EACH (pattern, &reader->patterns)
        add_pattern(reader, pattern);
    VEC_EACH (pattern, &reader->patterns)
        free(pattern->glob);
    vec_clear(&reader->patterns);
}
