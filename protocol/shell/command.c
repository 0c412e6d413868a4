/* Walks a command's tree, through wrappers and into nested shells, and collects its parts. */
#include "protocol/shell/analysis.h"
#include "protocol/shell/grant_reach.h"
#include "protocol/shell/plain.h"
#include "protocol/shell/resolve.h"

/* What a command inherits from those around it. */
typedef struct ShellScope {
    const char *shell;
    const Node *node;     /* the simple command, for its here-documents */
    const char *function; /* that is being defined */
    bool forked;
    bool has_input;   /* its stdin is the input that is judged with the command */
    bool altered;     /* by a wrapper, an assignment or output to a file, so it is not harmless */
    bool scripted;    /* it is text for another shell */
    bool more_words;  /* from xargs or find */
    bool vouched;     /* a rule for a wrapper around it covers it too, unless it deletes */
    Speller *speller; /* in the plain reading */
    const LoopValue *loops;
} ShellScope;

/* Where the shell is once a command has succeeded, or failed. */
typedef struct ShellOutcome {
    Places passed, failed;
} ShellOutcome;

static void outcome_clear(ShellOutcome *outcome) {
    places_clear(&outcome->passed);
    places_clear(&outcome->failed);
}
DEFINE_SCOPED(ShellOutcome, outcome_clear)

static void outcome_add(ShellOutcome *outcome, const Places *places) {
    places_merge(&outcome->passed, places);
    places_merge(&outcome->failed, places);
}

static void walk(Analysis *analysis, ShellScope scope, const Node *node, const Places *in,
                 ShellOutcome *out);
static void walk_args(Analysis *analysis, ShellScope scope, Args args, const Places *in,
                      ShellOutcome *out);

void note_hint(Analysis *analysis, const char *hint) {
    if (hint)
        strings_add_once(&analysis->command->hints, hint);
}

void note_obstacle(Analysis *analysis, const char *why) {
    if (!analysis->command->obstacle)
        analysis->command->obstacle = xstrdup(why);
    note_hint(analysis, why);
}

void note_unknown(Analysis *analysis, const char *why) {
    if (!analysis->command->unknown)
        analysis->command->unknown = xstrdup(why);
    note_obstacle(analysis, why);
}

/* `program` is the one that gets them, or "". */
static void check_assignments(Analysis *analysis, Args assignments, const char *program,
                              const Places *in) {
    for (size_t i = 0; i < assignments.count; i++) {
        const Word *word = &assignments.data[i];
        if (!word_is_fixed(word) || !assignment_is_inert(word->text, program))
            note_obstacle(analysis, "it sets a variable, which can change what a program runs");
        check_word(analysis, in, word);
    }
}

static void part_add_word(Part *part, Str text, WordKind kind) {
    strings_add_owned(&part->words, str_dup(text));
    vec_push(&part->kinds, kind);
}

static void part_add_args(Part *part, Args args) {
    for (size_t i = 0; i < args.count; i++) {
        const Word *word = &args.data[i];
        /* Denies look only at the last part of "$VENV/bin/python". */
        bool known_program =
            i == 0 && !word->splits && !word->pattern && strchr(word->text + word->fixed_from, '/');
        if (word_is_fixed(word) || known_program)
            part_add_word(part, str(word->text), WORD_FIXED);
        else if (word->splits || word->fixed_start == 0 || word->text[0] == '-')
            part_add_word(part, str(word->text), WORD_ANY);
        else
            part_add_word(part, (Str){word->text, word->fixed_start}, WORD_OPERAND);
    }
}

static char *name_of(Args args) {
    if (!word_is_fixed(args.data))
        return xstrdup("a program whose name is not fixed");
    Buf name = {0};
    for (size_t i = 0, named = program_name_words(args); i < named; i++)
        buf_printf(&name, "%c%s", i ? ' ' : '`', args.data[i].text);
    buf_putc(&name, '`');
    return buf_take(&name);
}

static Part part_of(Analysis *analysis, const ShellScope *scope, Args args, const Places *in) {
    Part part = {0};
    bool fixed = !scope->more_words;
    for (size_t i = 0; i < args.count; i++)
        fixed = fixed && word_is_fixed(&args.data[i]);
    if (!fixed)
        note_obstacle(analysis, "some of its words are known only when it runs");
    part_add_args(&part, args);
    if (scope->more_words)
        part_add_word(&part, str("..."), WORD_ANY);
    part.name = name_of(args);
    bool inside = check_arguments(analysis, in, args, &part);
    bool plain = inside && fixed && !scope->altered;
    part.harmless = plain && program_is_harmless(args);
    part.inspects = plain && program_inspects(args);
    if ((part.harmless || part.inspects) && program_may_be_planted(analysis, in, args.data[0].text))
        part.harmless = part.inspects = false;
    if (!part.deletion) {
        GrantReach reach = grant_reach(args, in);
        part.grant_words = scope->scripted ? 0 : reach.proposed;
        part.grant_min = reach.min;
    }
    note_hint(analysis, program_hint(args_program(args)));
    return part;
}

static void walk_text(Analysis *analysis, ShellScope scope, const char *text, const Places *in,
                      ShellOutcome *out) {
    ShellParse parse = {&analysis->budget};
    AUTO(Node) *tree = shell_parse(&parse, text);
    walk(analysis, scope, tree, in, out);
    /* `sh` is bash on some systems and not on others, so both readings are judged. */
    if (parse.dialects_vary && !parse.problem && !streq(basename(scope.shell), "bash")) {
        parse.plain_sh = true;
        AUTO(Node) *plain = shell_parse(&parse, text);
        walk(analysis, scope, plain, in, out);
    }
    if (parse.problem && !analysis->budget.exceeded) {
        AUTO_FREE char *why = xprintf("it cannot be split into commands (%s)", parse.problem);
        note_unknown(analysis, why);
        AUTO(Node) *guess = shell_guess(&analysis->budget, text);
        walk(analysis, scope, guess, in, out);
    }
}

static void walk_script(Analysis *analysis, ShellScope scope, Args script, const Places *in,
                        ShellOutcome *out) {
    SCOPED(Buf) text = {0};
    for (size_t i = 0; i < script.count; i++) {
        buf_printf(&text, "%s%s", i ? " " : "", script.data[i].text);
        if (!word_is_fixed(&script.data[i]) ||
            (scope.more_words && strstr(script.data[i].text, "{}")))
            note_unknown(analysis, "it runs shell text that is put together when it runs");
    }
    scope.scripted = true;
    scope.loops = NULL;
    scope.more_words = false;
    walk_text(analysis, scope, buf_text(&text), in, out);
}

void walk_input(Analysis *analysis, const char *text, bool guess, Places *places) {
    ShellScope scope = {.shell = analysis->reader.shell, .scripted = true, .has_input = true};
    SCOPED(ShellOutcome) end = {0};
    AUTO(Node) *guessed = guess ? shell_guess(&analysis->budget, text) : NULL;
    if (guessed)
        walk(analysis, scope, guessed, places, &end);
    else
        walk_text(analysis, scope, text, places, &end);
    places_clear(places);
    *places = (Places){0};
    places_merge(places, &end.passed);
    places_merge(places, &end.failed);
}

static void walk_stdin(Analysis *analysis, ShellScope scope, const Places *in, ShellOutcome *out) {
    const Redirect *last = NULL;
    VEC_EACH (redirect, &scope.node->redirects)
        last = (*redirect)->to_stdin ? *redirect : last;
    if (last && last->kind == REDIRECT_TEXT)
        walk_script(analysis, scope, (Args){&last->word, 1}, in, out);
    else if (scope.has_input && !scope.more_words)
        input_note_shell(analysis, scope.shell,
                         (Args){scope.node->words.data, scope.node->words.count}, in);
    else if (!last || last->kind != REDIRECT_READ || !word_is_fixed(&last->word) ||
             (may_name_stdin(last->word.text) && !streq(last->word.text, "/dev/null")))
        note_unknown(analysis, "it feeds a shell commands that are not written in it");
}

static void walk_wrapped(Analysis *analysis, ShellScope scope, const Wrapping *wrapping,
                         const Places *in, ShellOutcome *out) {
    SCOPED(Places) start = {.elsewhere = wrapping->moves};
    SCOPED(ShellOutcome) apart = {0};
    places_merge(&start, in);
    outcome_add(out, in);
    if (!wrapping->same_shell)
        out = &apart;
    if (wrapping->moves)
        note_obstacle(analysis, "it runs something in a folder that is not known");
    if (wrapping->unknown)
        note_unknown(analysis, wrapping->unknown);
    check_assignments(analysis, wrapping->assignments,
                      wrapping->commands.count ? args_program(*wrapping->commands.data) : "", in);
    scope.altered = true;
    scope.more_words |= wrapping->adds_words;
    scope.vouched |= wrapping->vouches;
    scope.shell = wrapping->shell ? wrapping->shell : scope.shell;
    if (!shell_budget_descend(&analysis->budget))
        return;
    VEC_EACH (command, &wrapping->commands)
        walk_args(analysis, scope, *command, &start, out);
    VEC_EACH (script, &wrapping->scripts)
        walk_script(analysis, scope, *script, &start, out);
    if (wrapping->reads_stdin)
        walk_stdin(analysis, scope, &start, out);
    analysis->budget.depth--;
}

static bool walk_cd(Analysis *analysis, Args args, const Places *in, ShellOutcome *out) {
    static const Word home = {.text = "~", .home = 1};
    const char *program = args.data[0].text;
    if (!list_has(LIST("cd", "pushd", "popd"), program))
        return false;
    Args operands = args_from(args, args.count > 1 && streq(args.data[1].text, "--") ? 2 : 1);
    const Word *target = operands.count == 1 ? operands.data : NULL;
    if (operands.count == 0 && streq(program, "cd"))
        target = &home;
    else if (streq(program, "popd") || (target && strchr("-+", target->text[0])))
        target = NULL;
    places_enter(analysis, &out->passed, in, target);
    places_merge(&out->failed, in);
    return true;
}

/* `git -C src --no-pager log` is `git log`, in that folder. */
static bool walk_plain_git(Analysis *analysis, ShellScope scope, Args args, const Places *in,
                           ShellOutcome *out) {
    SCOPED(Places) there = {0};
    SCOPED(ShellOutcome) apart = {0};
    const bool moves = args.count > 3 && streq(args.data[1].text, "-C");
    if (!scope.speller || !streq(args.data[0].text, "git") ||
        !(moves || (args.count > 2 && streq(args.data[1].text, "--no-pager"))) ||
        !shell_budget_descend(&analysis->budget))
        return false;
    const Args rest = args_from(args, moves ? 2 : 1);
    AUTO_FREE Word *words =
        memcpy(xrealloc(NULL, rest.count, sizeof(Word)), rest.data, rest.count * sizeof(Word));
    words[0] = args.data[0];
    if (moves)
        places_enter(analysis, &there, in, &args.data[2]);
    walk_args(analysis, scope, (Args){words, rest.count}, moves ? &there : in, &apart);
    outcome_add(out, in);
    analysis->budget.depth--;
    return true;
}

/* A rule for a program that only reads also covers it behind xargs or find, since the sandbox hides
 * whatever it must not be given. */
static bool only_feeds_reader(const Analysis *analysis, Args args, const Wrapping *wrapping) {
    return analysis->line->masked && wrapping->adds_words && wrapping->commands.count == 1 &&
           program_only_reads(wrapping->commands.data->data[0].text) &&
           program_only_feeds(args, *wrapping->commands.data);
}

/* A grant for a project's runner names what it runs, as `npx vitest` does. */
static void reach_through(Part *runner, const Part *inner, size_t runner_words) {
    runner->grant_words = inner->grant_words ? runner_words + inner->grant_words : 0;
    runner->grant_min = inner->grant_min ? runner_words + inner->grant_min : 0;
}

static void walk_args(Analysis *analysis, ShellScope scope, Args args, const Places *in,
                      ShellOutcome *out) {
    SCOPED(Wrapping) wrapping = {0};
    if (walk_plain_git(analysis, scope, args, in, out))
        return;
    Part part = part_of(analysis, &scope, args, in);
    bool wraps = wrapping_find(&wrapping, args);
    if (scope.function && scope.forked && streq(args.data[0].text, scope.function))
        refuse_catastrophe(analysis, "a function that forks copies of itself");
    input_note_program(analysis, args, scope.has_input);
    if (!wraps && scope.has_input && program_opens_shell(args))
        input_note_shell(analysis, "sh", args, in);
    if (wraps && scope.speller && only_feeds_reader(analysis, args, &wrapping)) {
        scope.speller->guessed = wrapping.transparent = true;
        wrapping.adds_words = false;
    }
    if (wraps) {
        part.needs_no_rule = wrapping.transparent;
        part.grant_words = part.grant_min = 0;
    } else if (walk_cd(analysis, args, in, out)) {
        part.needs_no_rule = true;
        part.harmless = !scope.altered;
    } else {
        outcome_add(out, in);
    }
    part.needs_no_rule |= scope.vouched && !part.deletion;
    const size_t at = analysis->command->parts.count;
    vec_push(&analysis->command->parts, part);
    if (wraps)
        walk_wrapped(analysis, scope, &wrapping, in, out);
    Part *parts = analysis->command->parts.data;
    if (wrapping.vouches && wrapping.commands.count == 1 &&
        analysis->command->parts.count == at + 2 && runner_is_plain(args, *wrapping.commands.data))
        reach_through(&parts[at], &parts[at + 1], args.count - wrapping.commands.data->count);
}

static void walk_children(Analysis *analysis, ShellScope scope, const Node *node, const Places *in,
                          ShellOutcome *out) {
    SCOPED(ShellOutcome) now = {0};
    outcome_add(&now, in);
    VEC_EACH (child, &node->children) {
        SCOPED(Places) start = {0};
        ShellOutcome next = {0};
        Join join = (*child)->join;
        places_merge(join == JOIN_OR ? &next.passed : &start, &now.passed);
        places_merge(join == JOIN_AND ? &next.failed : &start, &now.failed);
        walk(analysis, scope, *child, &start, &next);
        outcome_clear(&now);
        now = next;
    }
    outcome_add(out, &now.passed);
    outcome_add(out, &now.failed);
}

/* A body that changes folder starts somewhere else each time it runs. */
static void walk_repeated(Analysis *analysis, ShellScope scope, const Node *node, const Places *in,
                          ShellOutcome *out) {
    SCOPED(Places) before = {0};
    if (node->kind == NODE_FUNCTION) {
        note_obstacle(analysis, "it defines a function, which can stand in for a program");
        scope.function = node->words.data[0].text;
        scope.forked = scope.has_input = false;
    }
    places_merge(&before, in);
    walk_children(analysis, scope, node, in, out);
    if (places_merge(&before, &out->passed))
        places_enter(analysis, &out->passed, in, NULL);
}

static void walk_compound(Analysis *analysis, ShellScope scope, const Node *node, const Places *in,
                          ShellOutcome *out) {
    VEC_EACH (word, &node->words)
        if (node->kind == NODE_LOOP)
            check_word(analysis, in, word);
        else if (!word_is_fixed(word))
            note_obstacle(analysis, "some of its words are known only when it runs");
    if (node->kind == NODE_LOOP || node->kind == NODE_FUNCTION)
        walk_repeated(analysis, scope, node, in, out);
    else
        walk_children(analysis, scope, node, in, out);
}

/* A file is emptied even if nothing runs, so some part from `first` on must answer for that. */
static void account_for_write(Command *command, size_t first) {
    for (size_t i = first; i < command->parts.count; i++)
        if (!command->parts.data[i].needs_no_rule)
            return;
    vec_push(&command->parts, (Part){.name = xstrdup("a bare redirection")});
}

static Spelling spelling_of(Analysis *analysis, const ShellScope *scope, const Places *in) {
    return (Spelling){analysis, scope->speller, in, scope->loops,
                      streq(basename(scope->shell), "bash")};
}

/* Returns whether it opens a file for writing. A file right in the run's own /tmp is nobody else's.
 */
static bool walk_redirect(Analysis *analysis, const ShellScope *scope, const Redirect *redirect,
                          const Places *in) {
    SCOPED(Words) words = {0};
    Redirect plain = *redirect;
    if (!scope->speller)
        return check_redirect(analysis, in, redirect);
    const Spelling spelling = spelling_of(analysis, scope, in);
    if (!redirect->word.pattern) {
        spell_list(&spelling, (Args){&redirect->word, 1}, &words);
        plain.word = words.data[0];
    }
    const char *path = plain.word.text;
    if (analysis->line->masked && word_is_fixed(&plain.word) && starts_with(path, "/tmp/") &&
        !strchr(path + strlen("/tmp/"), '/') && !path_within_any(path, analysis->line->writable))
        return redirect->kind == REDIRECT_WRITE;
    return check_redirect(analysis, in, &plain);
}

/* The body, once for each word. */
static void walk_each(Analysis *analysis, ShellScope scope, const Node *node, const Places *in,
                      ShellOutcome *out) {
    SCOPED(Words) values = {0};
    const Spelling spelling = spelling_of(analysis, &scope, in);
    LoopValue loop = {node->variable, .outer = scope.loops};
    spell_list(&spelling, (Args){node->words.data, node->words.count}, &values);
    scope.loops = &loop;
    outcome_add(out, in);
    VEC_EACH (value, &values) {
        if (!word_is_fixed(value) || value->home || !spelling_may_repeat(&spelling))
            note_obstacle(analysis, "it sets or evaluates variables");
        if (analysis->command->obstacle)
            return;
        loop.value = value->text;
        walk_repeated(analysis, scope, node, in, out);
    }
}

/* An inner loop with the same variable would change it for the rest of the outer one's body. */
static bool is_plain_loop(const ShellScope *scope, const Node *node) {
    for (const LoopValue *loop = scope->loops; loop && node->variable; loop = loop->outer)
        if (streq(loop->name, node->variable))
            return false;
    return scope->speller && !scope->scripted && loop_name_is_plain(node->variable);
}

static void walk_simple(Analysis *analysis, ShellScope scope, Args args, const Places *in,
                        ShellOutcome *out) {
    SCOPED(Words) plain = {0};
    if (scope.speller) {
        const Spelling spelling = spelling_of(analysis, &scope, in);
        spell_command(&spelling, args, &plain);
        args = (Args){plain.data, plain.count};
    }
    walk_args(analysis, scope, args, in, out);
}

static void walk_node(Analysis *analysis, ShellScope scope, const Node *node, const Places *in,
                      ShellOutcome *out) {
    const Args args = {node->words.data, node->kind == NODE_SIMPLE ? node->words.count : 0};
    size_t first = analysis->command->parts.count;
    bool writes = false;
    VEC_EACH (redirect, &node->redirects) {
        writes |= walk_redirect(analysis, &scope, *redirect, in);
        scope.has_input &= !(*redirect)->to_stdin;
    }
    check_assignments(analysis, (Args){node->assignments.data, node->assignments.count},
                      args.count ? args_program(args) : "", in);
    if (node->computes && !is_plain_loop(&scope, node))
        note_obstacle(analysis, "it sets or evaluates variables");
    scope.altered |= writes || node->assignments.count > 0;
    scope.node = node;
    if (args.count)
        walk_simple(analysis, scope, args, in, out);
    else if (is_plain_loop(&scope, node))
        walk_each(analysis, scope, node, in, out);
    else
        walk_compound(analysis, scope, node, in, out);
    if (writes)
        account_for_write(analysis->command, first);
}

/* Adds to `out`. */
static void walk(Analysis *analysis, ShellScope scope, const Node *node, const Places *in,
                 ShellOutcome *out) {
    SCOPED(ShellOutcome) own = {0};
    scope.forked |= node->forked;
    scope.has_input &= !node->forked;
    ShellScope apart = scope;
    apart.has_input = false; /* as in >(...) */
    VEC_EACH (substitution, &node->substitutions) {
        walk(analysis, apart, *substitution, in, &own);
        outcome_clear(&own);
    }
    walk_node(analysis, scope, node, in, &own);
    if (node->forked || node->kind == NODE_SUBSHELL) {
        outcome_add(out, in);
    } else {
        places_merge(&out->passed, node->negated ? &own.failed : &own.passed);
        places_merge(&out->failed, node->negated ? &own.passed : &own.failed);
    }
}

static void refuse_size(Command *command, const char *excess) {
    if (command->limit)
        return;
    command->limit = xstrdup("command size");
    command->limit_detail = xprintf("The command has %s, which is too much to judge. Split it up, "
                                    "or put it in a script file.",
                                    excess);
}

static bool enter_cwd(Command *command, const char *cwd, const WorkspaceContext *ctx,
                      const Protections *protections) {
    SCOPED(Strings) forms = {0};
    resolve_argument(ctx, cwd, &forms);
    command->cwd = xstrdup(forms.data[PATH_KERNEL]);
    bool inside = command->cwd[0] && path_within(command->cwd, ctx->workspace);
    const char *limit = inside ? protections_check(protections, command->cwd, false, false)
                               : "cwd outside the workspace";
    if (limit) {
        command->limit = xstrdup(limit);
        command->limit_detail =
            xprintf("The cwd must be an unprotected folder in %s.", ctx->workspace);
        command->limit_is_path = true;
    }
    return !limit;
}

static void analyse(Command *command, const CommandLine *line, const WorkspaceContext *ctx,
                    const Protections *protections, Speller *speller) {
    Analysis analysis = {command, ctx, protections, line};
    SCOPED(Places) start = {0};
    SCOPED(ShellOutcome) end = {0};
    if (!enter_cwd(command, line->cwd, ctx, protections))
        return;
    if (strlen(line->text) > COMMAND_MAX_BYTES) {
        refuse_size(command, "more than 131071 bytes");
        return;
    }
    strings_add(&start.folders, command->cwd);
    walk_text(
        &analysis,
        (ShellScope){.shell = line->shell, .has_input = input_is_given(line), .speller = speller},
        line->text, &start, &end);
    if (input_is_given(line))
        input_analyse(&analysis);
    if (analysis.budget.exceeded)
        refuse_size(command, analysis.budget.exceeded);
    map_clear(&analysis.targets);
    free(analysis.reader.shell);
    places_clear(&analysis.reader.places);
}

void command_analyse(Command *command, const CommandLine *line, const WorkspaceContext *ctx,
                     const Protections *protections) {
    SCOPED(Command) plain = {0};
    Speller speller = {0};
    analyse(command, line, ctx, protections, NULL);
    if (command->limit || command->unknown || !(command->obstacle || strstr(line->text, "git -")))
        return;
    analyse(&plain, line, ctx, protections, &speller);
    if (plain.limit || plain.obstacle || plain.deletion != command->deletion)
        return;
    plain.guessed = speller.guessed;
    command->plain = memcpy(NEW(Command), &plain, sizeof(plain));
    plain = (Command){0};
}

void command_clear(Command *command) {
    VEC_EACH (part, &command->parts) {
        strings_clear(&part->words);
        vec_clear(&part->kinds);
        free(part->name);
    }
    vec_clear(&command->parts);
    strings_clear(&command->targets);
    strings_clear(&command->hints);
    strings_clear(&command->reads);
    strings_clear(&command->writes);
    strings_clear(&command->input.folders);
    buf_clear(&command->input.script);
    if (command->plain)
        command_clear(command->plain);
    free(command->plain);
    free(command->cwd);
    free(command->limit);
    free(command->limit_detail);
    free(command->obstacle);
    free(command->unknown);
    *command = (Command){0};
}
