/*
 * A command's input. Where a shell takes its commands from it, it is walked like the command's own
 * text. For any other program it is data, and the command is judged as it would be without it.
 *
 * A job's input comes in pieces, and no state is kept here. The caller sends the unfinished end of
 * the earlier pieces again, and the folders that the shell may be in, as the last Command gave
 * them.
 */
#include "protocol/ipc/command_input.h"
#include "protocol/shell/analysis.h"
#include "protocol/shell/keys.h"

/* Of an unfinished line of data, which is kept only so that an approver sees it whole. */
#define MAX_DATA_LINE_BYTES (4 * KIB)

bool input_is_given(const CommandLine *line) {
    return line->input.bytes.len || line->input.flags || line->input.typed;
}

static bool has_short_option(Args args, const char *letters) {
    for (size_t i = 1; i < args.count; i++)
        if (is_option(&args.data[i]) && args.data[i].text[1] != '-' &&
            strpbrk(args.data[i].text, letters))
            return true;
    return false;
}

bool program_opens_shell(Args args) {
    const char *program = args_program(args);
    if (list_has(LIST("sudo", "doas"), program))
        return has_short_option(args, "is");
    if (streq(program, "tmux"))
        return args.count == 1 || strchr("-an", args.data[1].text[0]);
    return list_has(LIST("at", "batch", "chroot", "csh", "fakeroot", "newgrp", "nix-shell",
                         "nsenter", "rbash", "runuser", "screen", "script", "sg", "su", "tcsh",
                         "unshare", "yash"),
                    program);
}

void input_note_shell(Analysis *analysis, const char *shell, Args args, const Places *places) {
    InputReader *reader = &analysis->reader;
    if (!reader->shell)
        reader->shell = xstrdup(shell);
    reader->interactive |= has_short_option(args, "i");
    places_merge(&reader->places, places);
}

/* Whether it stops reading its stdin in the middle of a line. */
static bool takes_part_of_a_line(Args args) {
    const char *program = args_program(args), *last = args.data[args.count - 1].text;
    if (streq(program, "read"))
        return has_short_option(args, "dnN");
    if (streq(program, "head"))
        return (has_short_option(args, "c") || starts_with(last, "--b")) &&
               strchr("-0123456789", last[0]);
    for (size_t i = 1; i < args.count; i++)
        if (starts_with(args.data[i].text, "if="))
            return false;
    return streq(program, "dd");
}

void input_note_program(Analysis *analysis, Args args, bool has_the_input) {
    InputReader *reader = &analysis->reader;
    const char *program = args_program(args);
    if (streq(program, "exec") && args.count == 1 && !has_the_input)
        reader->unknown = "it changes where a shell takes its commands from";
    if (has_the_input && takes_part_of_a_line(args))
        reader->unknown = "it takes bytes out of the text that a shell is reading";
    reader->skips_lines |= has_the_input && list_has(LIST("read", "head", "mapfile"), program);
    reader->rebinds |= list_has(LIST("bind", "bindkey", "fc", "stty"), program) ||
                       (streq(program, "trap") && args.count > 2 && !args.data[1].text[0]);
}

static bool expands_history(const char *text) {
    for (const char *at = text; *(at += strcspn(at, "!^")); at++) {
        char before = at == text ? '\n' : at[-1];
        if (*at == '^' ? before == '\n' : !strchr("$[{\\", before) && !strchr(" \t\n=('\"", at[1]))
            return true;
    }
    return false;
}

static const char *problem_of(const char *text, bool *unfinished) {
    ShellParse parse = {&(ShellBudget){0}};
    node_free(shell_parse(&parse, text));
    *unfinished = parse.unfinished;
    return parse.problem;
}

/* Whether a shell would wait for more before it runs the last command of these lines. */
static bool is_unfinished(Str text) {
    size_t backslashes = 0;
    bool unfinished;
    while (backslashes + 2 <= text.len && text.data[text.len - 2 - backslashes] == '\\')
        backslashes++;
    return text.len && (problem_of(text.data, &unfinished) ? unfinished : backslashes % 2);
}

/* For text that the shell may come into at any line. */
static void walk_each_line(Analysis *analysis, const char *text, Places *places) {
    AUTO_FREE char *copy = xstrdup(text);
    bool unfinished;
    for (char *rest = copy, *line; !analysis->budget.exceeded && (line = strsep(&rest, "\n"));)
        walk_input(analysis, line, problem_of(line, &unfinished) != NULL, places);
}

/* A terminal passes each line on at once, so there an unfinished command cannot wait. */
static void walk_lines(Analysis *analysis, const char *text, bool unfinished, Places *places) {
    SCOPED(Places) start = {0};
    places_merge(&start, places);
    if (unfinished)
        note_obstacle(analysis, "it is only the start of a command");
    else
        walk_input(analysis, text, false, places);
    if (unfinished || analysis->reader.skips_lines)
        walk_each_line(analysis, text, &start);
    buf_puts(&analysis->command->input.script, text);
}

static void note_doubts(Analysis *analysis, const TypedLines *lines) {
    const InputReader *reader = &analysis->reader;
    bool interactive = reader->interactive || (analysis->line->input.flags & INPUT_TERMINAL);
    if (lines->unknown || reader->unknown)
        note_unknown(analysis, lines->unknown ?: reader->unknown);
    if (interactive && reader->rebinds)
        note_unknown(analysis, "it changes what the keys that follow will do");
    if (interactive && expands_history(buf_text(&analysis->command->input.script)))
        note_unknown(analysis, "it recalls text from the shell's history");
}

static void analyse_script(Analysis *analysis, const TypedLines *lines) {
    const CommandInput *input = &analysis->line->input;
    InputFate *fate = &analysis->command->input;
    bool terminal = input->flags & INPUT_TERMINAL, open = input->flags & INPUT_OPEN;
    bool unfinished = open && is_unfinished(buf_str(&lines->text));
    SCOPED(Places) places = {0};
    LIST_EACH (folder, input->folders)
        if (folder[0])
            strings_add(&places.folders, folder);
        else
            places.elsewhere = true;
    if (!list_count(input->folders))
        places_merge(&places, &analysis->reader.places);

    fate->rest = input->bytes.len - (unfinished ? lines->text_at : lines->line_at);
    fate->held = !terminal;
    fate->idle = open && (lines->acts_until <= input->seen || (unfinished && !terminal));
    if (!fate->idle) {
        VEC_EACH (text, &lines->abandoned)
            walk_lines(analysis, *text, is_unfinished(str(*text)), &places);
        walk_lines(analysis, buf_text(&lines->text), unfinished, &places);
        note_doubts(analysis, lines);
    }
    strings_add_all(&fate->folders, strings_list(&places.folders));
    if (places.elsewhere)
        strings_add(&fate->folders, "");
}

static void analyse_data(Analysis *analysis, const TypedLines *lines) {
    const CommandInput *input = &analysis->line->input;
    InputFate *fate = &analysis->command->input;
    size_t line_bytes = input->bytes.len - lines->line_at;
    fate->rest = line_bytes <= MAX_DATA_LINE_BYTES ? line_bytes : 0;
    fate->idle = input->flags & INPUT_TERMINAL
                     ? lines->acts_until <= input->seen && fate->rest == line_bytes
                     : input->bytes.len == input->seen;
    note_hint(analysis, "it is given input, which the program may take for code");
}

/* The command itself was decided when the job began. Only what stays unknown of it still counts. */
static void forget_command(Analysis *analysis) {
    Command *command = analysis->command;
    AUTO_FREE char *unknown = steal(&command->unknown);
    char *cwd = steal(&command->cwd);
    command_clear(command);
    command->cwd = cwd;
    map_clear(&analysis->targets);
    if (unknown)
        note_unknown(analysis, unknown);
}

void input_analyse(Analysis *analysis) {
    const CommandInput *input = &analysis->line->input;
    Command *command = analysis->command;
    SCOPED(TypedLines) lines = {0};
    if (analysis->reader.shell && input->typed)
        forget_command(analysis);
    command->input.is_script = analysis->reader.shell != NULL;
    if (command->input.is_script && input->bytes.len > COMMAND_MAX_BYTES) {
        analysis->budget.exceeded = "more than 131071 bytes of input for a shell";
        return;
    }
    typed_lines_read(&lines, input->bytes, input->flags);
    (command->input.is_script ? analyse_script : analyse_data)(analysis, &lines);
    command->input.idle &= input->typed;
    /* A job that is running cannot be put in a sandbox that changes nothing. */
    VEC_EACH (part, &command->parts)
        part->inspects &= !input->typed;
}
