#include "protocol/shell/started.h"

#include "protocol/shell/analysis.h"
#include "protocol/shell/resolve.h"

#define BLANKS " \t\r"

static void add_spelling(Spellings *spellings, List first, List rest) {
    Strings *words = vec_push(spellings, (Strings){0});
    strings_add_all(words, first);
    strings_add_all(words, rest);
}

/* They borrow the texts. */
static Words fixed_words(List texts) {
    Words words = {0};
    LIST_EACH (text, texts)
        vec_push(&words, (Word){.text = (char *)text, .fixed_start = strlen(text)});
    return words;
}

/* A project's runner, such as `python -m`, may run its command with no further start. */
static void add_run_commands(Spellings *spellings, List texts) {
    SCOPED(Wrapping) wrapping = {0};
    Words words = fixed_words(texts);
    if (wrapping_find(&wrapping, (Args){words.data, words.count}) && wrapping.vouches) {
        VEC_EACH (command, &wrapping.commands) {
            Strings *inner = command->count ? vec_push(spellings, (Strings){0}) : NULL;
            for (size_t i = 0; i < command->count; i++)
                strings_add(inner, command->data[i].text);
        }
    }
    vec_clear(&words);
}

static void add_named(Spellings *spellings, const char *program, List arguments) {
    const char *name = path_name(program);
    add_spelling(spellings, LIST(program), arguments);
    add_run_commands(spellings, strings_list(&spellings->data[spellings->count - 1]));
    if (starts_with(name, "git-") && name[strlen("git-")])
        add_spelling(spellings, LIST("git", name + strlen("git-")), arguments);
    if (list_has(LIST("busybox", "toybox"), name) && arguments[0])
        add_spelling(spellings, NULL, arguments);
}

/* The kernel starts the program of a "#!" line by itself, with at most one argument from there. */
static void add_interpreter(Spellings *spellings, const char *script, List arguments, Str head) {
    AUTO_FREE char *line = str_dup(head);
    if (!starts_with(line, "#!"))
        return;
    line[strcspn(line, "\n")] = '\0';
    char *rest = line + 2 + strspn(line + 2, BLANKS);
    const char *interpreter = strsep(&rest, BLANKS);
    const char *option = rest ? rest + strspn(rest, BLANKS) : "";
    if (interpreter[0] && option[0])
        add_spelling(spellings, LIST(interpreter, option, script), arguments);
    else if (interpreter[0])
        add_spelling(spellings, LIST(interpreter, script), arguments);
}

void spellings_find(Spellings *spellings, const char *program, List argv, Str head) {
    const bool named = argv && argv[0];
    const List arguments = named ? argv + 1 : LIST(NULL);
    if (named && argv[0][0])
        add_named(spellings, argv[0], arguments);
    /* git's own links, such as git-upload-pack, are commands of their own and not `git ARGUMENTS`.
     */
    if (!named || !streq(argv[0], program))
        if (!named || !starts_with(path_name(argv[0]), "git-") || !streq(path_name(program), "git"))
            add_named(spellings, program, arguments);
    add_interpreter(spellings, program, arguments, head);
}

void spellings_clear(Spellings *spellings) {
    VEC_EACH (words, spellings)
        strings_clear(words);
    vec_clear(spellings);
}

/* A shell's text, and what `postern exec` is given, are judged when their turn comes. */
static size_t count_own_words(List texts) {
    SCOPED(Wrapping) wrapping = {0};
    Words words = fixed_words(texts);
    size_t own = streq(path_name(texts[0]), "postern") ? MIN(2, words.count) : words.count;
    if (wrapping_find(&wrapping, (Args){words.data, words.count}) && wrapping.shell)
        VEC_EACH (script, &wrapping.scripts)
            for (size_t i = 1; i < own; i++)
                own = script->data == &words.data[i] ? i : own;
    vec_clear(&words);
    return own;
}

static bool matches(const Rule *rule, const Strings *words) {
    SCOPED(Strings) own = {0};
    const bool matched = command_rule_matches(rule, strings_list(words));
    if (!matched || !rule->is_glob || rule->command.data[0][0] != '*')
        return matched;
    /* Such a glob would find its words anywhere. */
    for (size_t i = 0, count = count_own_words(strings_list(words)); i < count; i++)
        strings_add(&own, words->data[i]);
    return command_rule_matches(rule, strings_list(&own));
}

bool spellings_match(const Spellings *spellings, const Rule *rule) {
    /* It names no program. It is the default of a list of commands, as agents' settings have them,
     * and would stop whatever a listed command or a server starts. */
    if (rule->is_glob && streq(rule->command.data[0], "*"))
        return false;
    VEC_EACH (words, spellings)
        if (rule->effect != EFFECT_ALLOW && matches(rule, words))
            return true;
    return false;
}

static const char *catastrophe_of(List texts, const char *cwd, const char *home) {
    Words words = fixed_words(texts);
    const Effects effects = effects_of((Args){words.data, words.count});
    const char *found = effects.catastrophe;
    for (size_t i = 1; i < words.count && !found; i++) {
        if (effects.uses[i] <= USE_READ || !texts[i][0])
            continue;
        const bool is_output = streq(path_name(texts[0]), "dd");
        AUTO_FREE char *joined = path_join(cwd, texts[i] + (is_output ? strlen("of=") : 0));
        AUTO_FREE char *path = resolve_dots(joined);
        found = path ? path_catastrophe(path, effects.uses[i], home) : NULL;
    }
    free(effects.uses);
    vec_clear(&words);
    return found;
}

char *spellings_catastrophe(const Spellings *spellings, const char *cwd, const char *home) {
    VEC_EACH (words, spellings) {
        const char *found = catastrophe_of(strings_list(words), cwd, home);
        if (found)
            return xprintf("catastrophic command (%s)", found);
    }
    return NULL;
}

/* From the first word that is not fixed, anything fits. */
static bool fits_part(const Strings *words, const Part *part) {
    for (size_t i = 0; i < part->words.count; i++) {
        const char *written = part->words.data[i];
        if (part->kinds.data[i] != WORD_FIXED)
            return true;
        if (i == words->count)
            return false;
        const char *real = words->data[i];
        const bool in_home =
            written[0] == '~' || starts_with(written, "$HOME") || starts_with(written, "${HOME}");
        if (i == 0    ? !streq(path_name(written), path_name(real))
            : in_home ? !path_ends_with(real, strchrnul(written, '/'))
                      : !streq(written, real))
            return false;
    }
    return part->words.count == words->count;
}

bool spellings_written_in(const Spellings *spellings, const Command *command, bool vaguely) {
    VEC_EACH (part, &command->parts)
        VEC_EACH (words, spellings)
            if (part->words.count && (vaguely || part->kinds.data[0] == WORD_FIXED) &&
                fits_part(words, part))
                return true;
    return vaguely && command->unknown;
}

static int weight_of(const Rule *rule) {
    return !rule ? 0 : rule->guardrail ? 3 : rule->of_agent ? 2 : 1;
}

void findings_add_refusal(Findings *findings, const Rule *rule) {
    const Rule **slot = rule->effect == EFFECT_DENY ? &findings->deny : &findings->ask;
    if (weight_of(rule) > weight_of(*slot))
        *slot = rule;
}
