#include "protocol/shell/plain.h"

#define MAX_WORDS 16384
#define MAX_BYTES MIB
#define MAX_WALKED_BYTES (128 * KIB)
#define MAX_BRACES 8
#define LOWER "abcdefghijklmnopqrstuvwxyz"
/* These stand for a value of which only the sort is known. */
#define SOME_NUMBER "8675309"
#define SOME_TEXT "text"

/* What the word's place allows. */
typedef struct Leeway {
    bool any_name; /* its program only reads, whatever options a file's name may spell */
    bool any_text; /* it is only printed, or is a message */
} Leeway;

static bool is_number(Str expansion) {
    LIST_EACH (each, LIST("$?", "${?}", "$$", "$!", "$#", "$RANDOM", "$SECONDS", "${PIPESTATUS[0]}",
                          "${PIPESTATUS[1]}"))
        if (str_equal(expansion, str(each)))
            return true;
    return false;
}

static bool is_variable(Str expansion, const char *name) {
    AUTO_FREE char *bare = xprintf("$%s", name);
    AUTO_FREE char *braced = xprintf("${%s}", name);
    return str_equal(expansion, str(bare)) || str_equal(expansion, str(braced));
}

static const char *only_folder(const Places *places) {
    return places->folders.count == 1 && !places->elsewhere ? places->folders.data[0] : NULL;
}

/* The one simple command that a tree holds, or NULL. */
static const Node *only_command(const Node *node) {
    while (node->kind == NODE_GROUP && node->children.count == 1 && !node->redirects.count &&
           !node->forked)
        node = node->children.data[0];
    return node->kind == NODE_SIMPLE && node->words.count == 1 && !node->assignments.count &&
                   word_is_fixed(node->words.data)
               ? node
               : NULL;
}

/* The commands in it are judged as parts of their own. */
static char *output_of(const Spelling *spelling, const char *commands, Leeway leeway) {
    ShellBudget budget = {0};
    ShellParse parse = {&budget};
    AUTO(Node) *tree = shell_parse(&parse, commands);
    const Node *node = parse.problem ? NULL : only_command(tree);
    const char *program = node ? node->words.data[0].text : "";
    if (!list_has(LIST("cat", "nproc", "pwd"), program) ||
        program_may_be_planted(spelling->analysis, spelling->places, program))
        program = "";
    const Redirect *input = program[0] && node->redirects.count == 1 ? *node->redirects.data : NULL;
    if (streq(program, "cat") && input && input->kind == REDIRECT_TEXT && input->to_stdin &&
        word_is_fixed(&input->word)) {
        Str text = str(input->word.text);
        while (text.len > 0 && text.data[text.len - 1] == '\n')
            text.len--;
        return str_dup(text);
    }
    if (streq(program, "nproc") && !node->redirects.count)
        return xstrdup(SOME_NUMBER);
    if (streq(program, "pwd") && !node->redirects.count && only_folder(spelling->places))
        return xstrdup(only_folder(spelling->places));
    spelling->speller->guessed |= leeway.any_text;
    return leeway.any_text ? xstrdup(SOME_TEXT) : NULL;
}

/* NULL if it is not known. */
static char *value_of(const Spelling *spelling, Str expansion, Leeway leeway) {
    AUTO_FREE char *text = str_dup(expansion);
    /* A builtin such as `read` may have set it. */
    spelling->speller->guessed |= strspn(text + 1, "{" LOWER "PRS") > 0;
    if (is_number(expansion))
        return xstrdup(SOME_NUMBER);
    if (is_variable(expansion, "PWD") && only_folder(spelling->places))
        return xstrdup(only_folder(spelling->places));
    for (const LoopValue *loop = spelling->loops; loop; loop = loop->outer)
        if (is_variable(expansion, loop->name))
            return xstrdup(loop->value);
    if (!starts_with(text, "$(") || text[2] == '(' || !path_ends_with(text, ")"))
        return NULL;
    text[expansion.len - 1] = '\0';
    return output_of(spelling, text + 2, leeway);
}

static void put_literal(Buf *pattern, Str text) {
    for (size_t at = 0; at < text.len; at++) {
        if (strchr("\\*?[]{},", text.data[at]))
            buf_putc(pattern, '\\');
        buf_putc(pattern, text.data[at]);
    }
}

/* The word with each expansion's value in its place, and a backslash before what was quoted. */
static bool put_pattern(const Spelling *spelling, const Word *word, Leeway leeway, Buf *pattern) {
    for (size_t at = 0, length = 1; word->text[at]; at += length) {
        const char mark = word->marks[at];
        const bool expansion = mark == MARK_EXPANSION || mark == MARK_QUOTED_EXPANSION;
        length = 1 + (expansion ? strspn(word->marks + at + 1, (char[]){MARK_MORE, 0}) : 0);
        const Str text = {word->text + at, length};
        AUTO_FREE char *value = expansion ? value_of(spelling, text, leeway) : NULL;
        /* Unquoted, a value is split and matched again. */
        if (expansion &&
            (!value || (mark == MARK_EXPANSION && (!value[0] || strpbrk(value, " \t\n\\*?[]")))))
            return false;
        if (expansion && (spelling->speller->bytes += strlen(value)) > MAX_BYTES)
            return false;
        if (mark == MARK_BARE)
            buf_put(pattern, text);
        else
            put_literal(pattern, expansion ? str(value) : text);
    }
    return true;
}

static const char *find_bare(const char *pattern, const char *any_of) {
    for (; *pattern; pattern += pattern[0] == '\\' && pattern[1] ? 2 : 1)
        if (strchr(any_of, *pattern))
            return pattern;
    return NULL;
}

static bool add_fixed(const Spelling *spelling, const char *text, Words *out) {
    Speller *speller = spelling->speller;
    const size_t length = strlen(text);
    if (++speller->words > MAX_WORDS || (speller->bytes += length) > MAX_BYTES)
        return false;
    vec_push(out, (Word){xstrdup(text), .fixed_start = length, .quoted = true});
    return true;
}

static char *without_escapes(const char *pattern) {
    Buf text = {0};
    for (; *pattern; pattern++) {
        pattern += pattern[0] == '\\' && pattern[1];
        buf_putc(&text, *pattern);
    }
    return buf_take(&text);
}

/* A file may be made between the look and the command. Its name must then be no option, and no
 * subcommand: so the pattern has a slash, or a name's ending. */
static bool names_only_files(const char *pattern) {
    const char *ending = strrchr(pattern, '.');
    const char *slash = strchr(pattern, '/');
    return (slash && slash < find_bare(pattern, "*?[")) ||
           (ending && ending[1] && !strpbrk(ending, "*?[]"));
}

static bool add_matches(const Spelling *spelling, const char *pattern, Leeway leeway, Words *out) {
    SCOPED(Strings) matches = {0};
    if (find_bare(pattern, "*?[")) {
        if (spelling->places->elsewhere || !(leeway.any_name || names_only_files(pattern)))
            return false;
        spelling->speller->guessed = true;
        VEC_EACH (folder, &spelling->places->folders)
            if (!glob_list(spelling, *folder, pattern, &matches))
                return false;
    }
    if (matches.count == 0)
        strings_add_owned(&matches, without_escapes(pattern));
    VEC_EACH (match, &matches)
        if (!add_fixed(spelling, *match, out))
            return false;
    return true;
}

/* Only lists such as {a,b}, with none inside another and no empty word. */
static bool add_choices(const Spelling *spelling, const char *pattern, Leeway leeway,
                        unsigned depth, Words *out) {
    const char *open = find_bare(pattern, "{");
    if (!open)
        return add_matches(spelling, pattern, leeway, out);
    const char *close = find_bare(open + 1, "{}"), *comma = find_bare(open, ",");
    if (!spelling->bash || depth == MAX_BRACES || !close || *close == '{' || !comma ||
        comma > close)
        return false;
    for (const char *from = open + 1, *to; from <= close; from = to + 1) {
        to = find_bare(from, ",}");
        AUTO_FREE char *choice = xprintf("%.*s%.*s%s", (int)(open - pattern), pattern,
                                         (int)(to - from), from, close + 1);
        if (!choice[0] || choice[0] == '~' ||
            !add_choices(spelling, choice, leeway, depth + 1, out))
            return false;
    }
    return true;
}

static void add_copy(const Word *word, Words *out) {
    Word *copy = vec_push(out, *word);
    copy->text = xstrdup(word->text);
    copy->marks = NULL;
}

static void spell_word(const Spelling *spelling, const Word *word, Leeway leeway, Words *out) {
    SCOPED(Buf) pattern = {0};
    const size_t before = out->count;
    /* Braces are opened before a variable's name is read. */
    const bool spells = !word_is_fixed(word) && word->marks && !word->home &&
                        !(word->expands && word->pattern && strchr(word->text, ','));
    if (spells && put_pattern(spelling, word, leeway, &pattern) &&
        add_choices(spelling, buf_text(&pattern), leeway, 0, out))
        return;
    while (out->count > before)
        free(out->data[--out->count].text);
    add_copy(word, out);
}

static bool is_message(Args args, size_t at) {
    const char *program = args.data[0].text, *before = args.data[at - 1].text;
    if (at < 3 || args.data[at].splits || args.data[at].pattern || is_option(&args.data[at - 2]))
        return false;
    if (streq(program, "gh"))
        return list_has(LIST("--body", "--title"), before);
    return streq(program, "git") && list_has(LIST("commit", "tag"), args.data[1].text) &&
           list_has(LIST("-m", "-am", "--message"), before);
}

void spell_command(const Spelling *spelling, Args args, Words *out) {
    const char *program = args.data[0].text;
    add_copy(args.data, out);
    for (size_t at = 1; at < args.count; at++) {
        const Leeway leeway = {program_only_reads(program),
                               streq(program, "echo") || is_message(args, at)};
        spell_word(spelling, &args.data[at], leeway, out);
    }
}

void spell_list(const Spelling *spelling, Args args, Words *out) {
    for (size_t at = 0; at < args.count; at++)
        spell_word(spelling, &args.data[at], (Leeway){0}, out);
}

bool spelling_may_repeat(const Spelling *spelling) {
    spelling->speller->walked += strlen(spelling->analysis->line->text);
    return spelling->speller->walked <= MAX_WALKED_BYTES;
}

/* Those that shells and programs read have capitals, or an underscore as in http_proxy. */
bool loop_name_is_plain(const char *name) {
    return name && name[0] && !name[strspn(name, LOWER)];
}
