/* The grammar of bash, as far as finding every command needs. */
#include "protocol/shell/shell_parser.h"

#define RESERVED_CLOSERS "then", "elif", "else", "fi", "do", "done", "esac", "}"
#define RESERVED_OPENERS "if", "while", "until", "for", "select", "case", "function", "{", "!"

static void parse_list(ShellParser *parser, Node *parent);
static Node *parse_command(ShellParser *parser);

static Node *node_new(NodeKind kind) {
    Node *node = NEW(Node);
    node->kind = kind;
    return node;
}

void words_clear(Words *words) {
    VEC_EACH (word, words)
        free(word->text);
    vec_clear(words);
}

static void nodes_clear(Nodes *nodes) {
    VEC_EACH (node, nodes)
        node_free(*node);
    vec_clear(nodes);
}

void node_free(Node *node) {
    if (!node)
        return;
    free(node->variable);
    words_clear(&node->assignments);
    words_clear(&node->words);
    VEC_EACH (redirect, &node->redirects) {
        free((*redirect)->word.text);
        free(*redirect);
    }
    vec_clear(&node->redirects);
    nodes_clear(&node->substitutions);
    nodes_clear(&node->children);
    free(node);
}

bool shell_budget_descend(ShellBudget *budget) {
    if (budget->depth == SHELL_MAX_DEPTH)
        budget->exceeded = "more than 32 levels of nesting";
    budget->depth += !budget->exceeded;
    return !budget->exceeded;
}

void parser_fail(ShellParser *parser, const char *problem) {
    if (!parser->parse->problem) {
        parser->parse->problem = problem;
        parser->parse->unfinished = parser->at == parser->parse->end;
    }
    parser->at = "";
}

bool parser_descend(ShellParser *parser) {
    if (shell_budget_descend(parser->parse->budget))
        return true;
    parser_fail(parser, parser->parse->budget->exceeded);
    return false;
}

bool parser_take(ShellParser *parser, const char *text) {
    bool there = starts_with(parser->at, text);
    parser->at += there ? strlen(text) : 0;
    return there;
}

bool parser_sees_bash(ShellParser *parser, const char *text) {
    bool there = starts_with(parser->at, text);
    parser->parse->dialects_vary |= there;
    return there && !parser->parse->plain_sh;
}

static void skip_blanks(ShellParser *parser) {
    do
        parser->at += strspn(parser->at, " \t");
    while (parser_take(parser, "\\\n"));
    if (*parser->at == '#')
        parser->at += strcspn(parser->at, "\n");
}

static void skip_lines(ShellParser *parser) {
    for (skip_blanks(parser); parser_take(parser, "\n"); skip_blanks(parser))
        parse_here_documents(parser);
}

static bool sees_any(ShellParser *parser, List reserved) {
    skip_blanks(parser);
    LIST_EACH (word, reserved)
        if (starts_with(parser->at, word) && strchr(SHELL_WORD_ENDS, parser->at[strlen(word)]))
            return true;
    return false;
}

static bool take_reserved(ShellParser *parser, const char *word) {
    return sees_any(parser, LIST(word)) && parser_take(parser, word);
}

static void expect_reserved(ShellParser *parser, const char *word) {
    if (!take_reserved(parser, word))
        parser_fail(parser, "an if, a case, a loop or a group is not complete");
}

static void expect_close(ShellParser *parser) {
    skip_blanks(parser);
    if (!parser_take(parser, ")"))
        parser_fail(parser, "a parenthesis is not closed");
}

static void add_word(ShellParser *parser, Node *node, Words *words) {
    skip_blanks(parser);
    Word word = parse_word(parser, node);
    vec_push(words, word);
}

static void add_words(ShellParser *parser, Node *node, Words *words) {
    for (skip_blanks(parser); parser_sees_word(parser); skip_blanks(parser))
        add_word(parser, node, words);
}

/* The length of the 2 in 2>, or of the {name} in {name}>. */
static size_t descriptor_length(const char *at) {
    size_t length = strspn(at, "0123456789");
    if (*at == '{') {
        length = strcspn(at, "}" SHELL_WORD_ENDS);
        length = at[length] == '}' ? length + 1 : 0;
    }
    return at[length] == '<' || at[length] == '>' ? length : 0;
}

static bool parse_redirect(ShellParser *parser, Node *node) {
    static const struct {
        const char *text;
        RedirectKind kind;
    } signs[] = {
        {"<<<", REDIRECT_TEXT}, {"<<-", REDIRECT_TEXT}, {"<<", REDIRECT_TEXT},
        {"<&", REDIRECT_COPY},  {"<>", REDIRECT_WRITE}, {"<", REDIRECT_READ},
        {">>", REDIRECT_WRITE}, {">|", REDIRECT_WRITE}, {">&", REDIRECT_COPY},
        {">", REDIRECT_WRITE},
    };
    skip_blanks(parser);
    const char *start = parser->at;
    const char *sign = start + (parser_sees_bash(parser, "&>") ? 1 : descriptor_length(start));
    size_t i = 0;
    while (i < COUNT(signs) && !starts_with(sign, signs[i].text))
        i++;
    if (i == COUNT(signs) || sign[1] == '(')
        return false;
    parser->at = sign + strlen(signs[i].text);
    node->computes |= *start == '{';
    if (*start == '{')
        free(steal(&node->variable));
    Redirect *redirect = *vec_push(&node->redirects, NEW(Redirect));
    redirect->kind = signs[i].kind;
    redirect->to_stdin = *start == '<' || starts_with(start, "0<");
    skip_blanks(parser);
    /* In >&-word, bash starts a new word after the dash. */
    if (redirect->kind == REDIRECT_COPY && parser_take(parser, "-")) {
        redirect->word.text = xstrdup("-");
        return true;
    }
    redirect->word = parse_word(parser, node);
    const char *text = redirect->word.text;
    if (redirect->kind == REDIRECT_COPY && text[strspn(text, "0123456789")]) {
        redirect->kind = REDIRECT_WRITE;
        if (strpbrk(text, "$`\\'\"*?[{~("))
            parser_fail(parser, "bash expands the word after >& twice");
    }
    if (redirect->kind == REDIRECT_TEXT && !starts_with(sign, "<<<")) {
        if (redirect->word.expands)
            parser_fail(parser, "a here-document's end mark has an expansion");
        vec_push(&parser->pending, (Pending){node, redirect, starts_with(sign, "<<-")});
    }
    return true;
}

static void parse_array(ShellParser *parser, Node *node) {
    node->computes = true;
    for (skip_lines(parser); parser_sees_word(parser); skip_lines(parser))
        free(parse_word(parser, node).text);
    expect_close(parser);
}

static void parse_function_body(ShellParser *parser, Node *node) {
    node->kind = NODE_FUNCTION;
    skip_blanks(parser);
    if (parser_take(parser, "("))
        expect_close(parser);
    skip_lines(parser);
    if (parser_descend(parser)) {
        Node *body = parse_command(parser);
        vec_push(&node->children, body);
        parser->parse->budget->depth--;
    }
}

static void parse_simple(ShellParser *parser, Node *node) {
    for (;;) {
        if (parse_redirect(parser, node))
            continue;
        if (!parser_sees_word(parser))
            break;
        Word word = parse_word(parser, node);
        bool first = node->words.count == 0;
        vec_push(first && word.assigns ? &node->assignments : &node->words, word);
        if (first && !word.quoted &&
            list_has(LIST(RESERVED_OPENERS, RESERVED_CLOSERS, "coproc"), word.text))
            parser_fail(parser, "a reserved word stands where Postern does not read it");
        if (word.assigns && parser_take(parser, "("))
            parse_array(parser, node);
    }
    if (*parser->at == '(' && node->words.count == 1)
        parse_function_body(parser, node);
    else if (node->words.count + node->assignments.count + node->redirects.count == 0)
        parser_fail(parser, "a command is missing");
}

static void parse_if(ShellParser *parser, Node *node) {
    do {
        parse_list(parser, node);
        expect_reserved(parser, "then");
        parse_list(parser, node);
    } while (take_reserved(parser, "elif"));
    if (take_reserved(parser, "else"))
        parse_list(parser, node);
    expect_reserved(parser, "fi");
}

static void parse_loop_body(ShellParser *parser, Node *node) {
    node->kind = NODE_LOOP;
    expect_reserved(parser, "do");
    parse_list(parser, node);
    expect_reserved(parser, "done");
}

static void parse_for(ShellParser *parser, Node *node, bool takes_each) {
    node->computes = true;
    skip_blanks(parser);
    if (!starts_with(parser->at, "((") || !parse_arithmetic(parser, node)) {
        AUTO_FREE char *variable = parse_word(parser, node).text;
        skip_lines(parser);
        if (take_reserved(parser, "in")) {
            add_words(parser, node, &node->words);
            node->variable = takes_each ? steal(&variable) : NULL;
        }
    }
    skip_blanks(parser);
    parser_take(parser, ";");
    skip_lines(parser);
    parse_loop_body(parser, node);
}

static void parse_case(ShellParser *parser, Node *node) {
    add_word(parser, node, &node->words);
    skip_lines(parser);
    expect_reserved(parser, "in");
    for (skip_lines(parser); *parser->at && !sees_any(parser, LIST("esac")); skip_lines(parser)) {
        parser_take(parser, "(");
        do {
            add_word(parser, node, &node->words);
            skip_blanks(parser);
        } while (parser_take(parser, "|"));
        expect_close(parser);
        parse_list(parser, node);
        if (!parser_take(parser, ";;&") && !parser_take(parser, ";;") && !parser_take(parser, ";&"))
            break;
    }
    expect_reserved(parser, "esac");
}

static void parse_condition(ShellParser *parser, Node *node) {
    node->computes = true;
    for (skip_lines(parser); *parser->at && !sees_any(parser, LIST("]]")); skip_lines(parser)) {
        if (parser_sees_word(parser))
            add_word(parser, node, &node->words);
        else if (*++parser->at == '#')
            parser_fail(parser, "a # inside [[ ]] may or may not start a comment");
    }
    expect_reserved(parser, "]]");
}

static void parse_compound(ShellParser *parser, Node *node) {
    if (parser_sees_bash(parser, "((") && parse_arithmetic(parser, node)) {
        node->computes = true;
    } else if (parser_take(parser, "(")) {
        node->kind = NODE_SUBSHELL;
        parse_list(parser, node);
        expect_close(parser);
    } else if (take_reserved(parser, "{")) {
        parse_list(parser, node);
        expect_reserved(parser, "}");
    } else if (take_reserved(parser, "if")) {
        parse_if(parser, node);
    } else if (take_reserved(parser, "while") || take_reserved(parser, "until")) {
        parse_list(parser, node);
        parse_loop_body(parser, node);
    } else if (take_reserved(parser, "for")) {
        parse_for(parser, node, true);
    } else if (take_reserved(parser, "select")) {
        parse_for(parser, node, false);
    } else if (take_reserved(parser, "case")) {
        parse_case(parser, node);
    } else if (take_reserved(parser, "[[")) {
        parse_condition(parser, node);
    } else if (take_reserved(parser, "function")) {
        add_word(parser, node, &node->words);
        parse_function_body(parser, node);
    } else {
        parser_fail(parser, "a ! stands inside a pipeline");
    }
}

static bool sees_compound(ShellParser *parser) {
    return sees_any(parser, LIST(RESERVED_OPENERS)) || *parser->at == '(' ||
           (sees_any(parser, LIST("[[")) && parser_sees_bash(parser, "[["));
}

static Node *parse_command(ShellParser *parser) {
    Node *node = node_new(sees_compound(parser) ? NODE_GROUP : NODE_SIMPLE);
    if (node->kind == NODE_SIMPLE) {
        parse_simple(parser, node);
    } else if (parser_descend(parser)) {
        parse_compound(parser, node);
        parser->parse->budget->depth--;
        while (parse_redirect(parser, node))
            continue;
    }
    return node;
}

/* Before a simple command, `time` is left to be read as a wrapper. */
static bool take_time(ShellParser *parser) {
    const char *start = parser->at;
    if (take_reserved(parser, "time")) {
        take_reserved(parser, "-p");
        if (sees_compound(parser))
            return true;
    }
    parser->at = start;
    return false;
}

static bool take_pipe(ShellParser *parser) {
    skip_blanks(parser);
    return !starts_with(parser->at, "||") &&
           (parser_take(parser, "|&") || parser_take(parser, "|"));
}

static Node *parse_pipeline(ShellParser *parser) {
    bool negated = false;
    for (bool bang; (bang = take_reserved(parser, "!")) || take_time(parser);)
        negated ^= bang;
    Node *node = parse_command(parser);
    if (take_pipe(parser)) {
        Node *first = node;
        node = node_new(NODE_GROUP);
        vec_push(&node->children, first);
        do {
            skip_lines(parser);
            Node *next = parse_command(parser);
            vec_push(&node->children, next);
        } while (take_pipe(parser));
        VEC_EACH (child, &node->children)
            (*child)->forked = true;
    }
    node->negated = negated;
    return node;
}

static Node *parse_chain(ShellParser *parser) {
    Node *chain = node_new(NODE_GROUP);
    Join join = JOIN_ALWAYS;
    do {
        skip_lines(parser);
        Node *next = parse_pipeline(parser);
        next->join = join;
        vec_push(&chain->children, next);
        join = parser_take(parser, "&&")   ? JOIN_AND
               : parser_take(parser, "||") ? JOIN_OR
                                           : JOIN_ALWAYS;
    } while (join != JOIN_ALWAYS);
    return chain;
}

static bool sees_list_end(ShellParser *parser) {
    return sees_any(parser, LIST(RESERVED_CLOSERS)) || !*parser->at || *parser->at == ')' ||
           starts_with(parser->at, ";;") || starts_with(parser->at, ";&");
}

static void parse_list(ShellParser *parser, Node *parent) {
    for (skip_lines(parser); !sees_list_end(parser); skip_lines(parser)) {
        Node *chain = parse_chain(parser);
        vec_push(&parent->children, chain);
        chain->forked = parser_take(parser, "&");
        if (!chain->forked && !sees_list_end(parser) && *parser->at != '\n' &&
            !parser_take(parser, ";"))
            parser_fail(parser, "two commands have nothing between them");
    }
}

static void finish_text(ShellParser *parser) {
    if (parser->pending.count)
        parser_fail(parser, "a here-document has no text");
    vec_clear(&parser->pending);
}

Node *parse_substitution(ShellParser *parser) {
    Node *node = node_new(NODE_SUBSHELL);
    if (parser_descend(parser)) {
        ShellParser inner = {parser->parse, parser->at, .in_substitution = true};
        parse_list(&inner, node);
        expect_close(&inner);
        finish_text(&inner);
        parser->at = inner.at;
        parser->parse->budget->depth--;
    }
    return node;
}

Node *shell_parse(ShellParse *parse, const char *text) {
    ShellParser parser = {parse, text};
    Node *root = node_new(NODE_GROUP);
    parse->end = parse->end ?: text + strlen(text);
    if ((parse->budget->bytes += strlen(text)) > SHELL_MAX_PARSED_BYTES)
        parser_fail(&parser, parse->budget->exceeded = "more than 1 MiB of nested shell text");
    parse_list(&parser, root);
    if (*parser.at)
        parser_fail(&parser, "something is closed that was not opened");
    finish_text(&parser);
    return root;
}

Node *shell_guess(ShellBudget *budget, const char *text) {
    Node *root = node_new(NODE_GROUP);
    SCOPED(Buf) bare = {0};
    for (; *text; text++)
        if (!strchr("'\"\\{}#!", *text))
            buf_putc(&bare, *text);
    char *rest = bare.data;
    for (char *piece; !budget->exceeded && (piece = strsep(&rest, ";&|()`\n"));) {
        ShellParse parse = {budget};
        ShellParser parser = {&parse, piece};
        while (sees_any(&parser, LIST(RESERVED_OPENERS, RESERVED_CLOSERS, "coproc")))
            parser.at += strcspn(parser.at, SHELL_WORD_ENDS);
        if (*parser.at)
            parse_simple(&parser, *vec_push(&root->children, node_new(NODE_SIMPLE)));
        vec_clear(&parser.pending);
    }
    return root;
}
