/* Shell words, command analysis and the rules. Nothing is run, and no file is looked at. */
#include "protocol/shell/shell.h"
#include "protocol/ipc/command_input.h"
#include "protocol/shell/findings.h"
#include "protocol/shell/resolve.h"
#include "tests/fuzz/fuzz.h"

#define CHECKS 5
#define RULES                                                                                      \
    "{\"permissions\":{\"rules\":[{\"effect\":\"deny\",\"command\":[\"forbidden\"]},"              \
    "{\"effect\":\"deny\",\"command\":[\"git\",\"push\"],\"anyArg\":[\"-f\"]},"                    \
    "{\"effect\":\"ask\",\"command\":[\"npm\",\"publish\"]},"                                      \
    "{\"effect\":\"allow\",\"command\":[\"make\"]}]}}"

static WorkspaceContext ctx = {.workspace = "/home/ann/app", .user = "ann", .home = "/home/ann"};
static Config *config;
static Protections *protections;

static void set_up(void) {
    Error error;
    AUTO_FREE char *path = fuzz_write("config.json", str(RULES));
    AUTO(ConfigFile) *file = must(config_file_load(path, false, &error));
    config = must(config_new(file, "", ctx.home, &error));
    protections = protections_new(config, &ctx);
    resolve_without_files();
}

static Effect judge(const char *text, const char *shell) {
    SCOPED(Command) command = {0};
    SCOPED(Assessment) assessment = {0};
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) steps = {0};
    command_analyse(&command, &(CommandLine){text, shell, ""}, &ctx, protections);
    assess(&assessment, &command, text, config, &ctx, &(Grants){0});
    Ruling ruling = order_decide(config, &assessment.findings, &steps);
    fuzz_must_parse(&doc, buf_str(&steps));
    if (assessment.proposal)
        fuzz_must_parse(&doc, str(assessment.proposal));
    assert(!command.limit || ruling.effect == EFFECT_DENY);
    assert(ruling.effect != EFFECT_ALLOW || (!command.unknown && !command.deletion));
    return ruling.effect;
}

/* Types into a shell job in up to three pieces, as the broker does. A piece's first byte gives its
 * size. Returns whether one was denied. */
static bool type_in_pieces(Str text, uint64_t flags) {
    SCOPED(Buf) bytes = {0};
    for (size_t at = 0, count = 1, piece_bytes; at < text.len; at += piece_bytes, count++) {
        piece_bytes = count == 3 ? text.len : 1 + ((uint8_t)text.data[at] + text.len) % 61;
        SCOPED(Command) command = {0};
        SCOPED(Assessment) assessment = {0};
        size_t seen = bytes.len;
        bool last = at + piece_bytes >= text.len;
        buf_put(&bytes, (Str){text.data + at, MIN(piece_bytes, text.len - at)});
        CommandInput input = {buf_str(&bytes), flags | (last ? 0 : INPUT_OPEN), true, seen};
        command_analyse(&command, &(CommandLine){"bash", "/bin/sh", "", .input = input}, &ctx,
                        protections);
        assess(&assessment, &command, NULL, config, &ctx, &(Grants){0});
        assert(command.input.rest <= bytes.len);
        assert(!command.input.idle || (!last && !command.parts.count));
        if (order_decide(config, &assessment.findings, NULL).effect == EFFECT_DENY)
            return true;
        buf_consume(&bytes, bytes.len - command.input.rest);
    }
    return false;
}

static void check_words(const Words *words) {
    VEC_EACH (word, words) {
        size_t len = strlen(word->text);
        assert(word->fixed_start <= len && word->fixed_from <= len && word->home <= len);
    }
}

static void check_tree(const Node *node) {
    check_words(&node->assignments);
    check_words(&node->words);
    VEC_EACH (inner, &node->substitutions)
        check_tree(*inner);
    VEC_EACH (child, &node->children)
        check_tree(*child);
}

/* Any text, quoted, is one fixed word with the same bytes. */
static void check_quoting(const char *text, char quote, const char *special, const char *escape) {
    SCOPED(Buf) line = {0};
    buf_printf(&line, "echo %c", quote);
    for (const char *at = text; *at; at++)
        buf_printf(&line, "%s%c%s", strchr(special, *at) ? escape : "", *at,
                   *at == '\'' && quote == '\'' ? "'" : "");
    buf_putc(&line, quote);
    ShellParse parse = {&(ShellBudget){0}};
    AUTO(Node) *tree = shell_parse(&parse, line.data);
    const Node *node = tree;
    while (node->children.count == 1)
        node = node->children.data[0];
    assert(!parse.problem && node->words.count == 2 && !node->substitutions.count);
    assert(word_is_fixed(&node->words.data[1]) && streq(node->words.data[1].text, text));
}

static void check_parsing(const char *text) {
    AUTO(Node) *tree = shell_parse(&(ShellParse){&(ShellBudget){0}}, text);
    check_tree(tree);
    check_quoting(text, '\'', "'", "'\\");
    check_quoting(text, '"', "\"\\$`", "\\");
}

/* Each input gets one check, which its length picks: most mutations then try another. */
FUZZ(input) {
    if (!config)
        set_up();
    AUTO_FREE char *text = str_dup(str_head(input, 16 * KIB));
    AUTO_FREE char *after_denied = xprintf("forbidden\n%s", text);
    const uint64_t flags = input.len / CHECKS % 2 ? INPUT_TERMINAL : 0;
    switch (input.len % CHECKS) {
    case 0:
        check_parsing(text);
        break;
    case 1:
        judge(text, "/bin/sh");
        break;
    case 2: /* Deny wins, whatever follows. */
        assert(judge(after_denied, "/bin/bash") == EFFECT_DENY);
        break;
    case 3:
        type_in_pieces(str_head(input, KIB), flags);
        break;
    default:
        assert(type_in_pieces(str_head(str(after_denied), KIB), flags));
    }
}
