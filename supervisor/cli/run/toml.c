#include "supervisor/cli/run/toml.h"

#include "protocol/json/splice.h"

#define SPACE " \t\r\n"

typedef struct Statement {
    Buf text;
    bool table, named_first, named;
} Statement;

static const char *skip_string(const char *at) {
    const char quote[] = {*at, *at, *at, '\0'};
    const size_t marks = starts_with(at, quote) ? 3 : 1;
    for (at += marks; *at && strncmp(at, quote, marks) != 0; at++)
        at += quote[0] == '"' && at[0] == '\\' && at[1];
    return at + (marks == 1 ? *at != '\0' : strspn(at, quote + 2));
}

static const char *skip_token(const char *at) {
    if (*at == '"' || *at == '\'')
        return skip_string(at);
    return at + MAX(strcspn(at, SPACE "\"'#.,=[]{}"), 1);
}

static bool is_one_of(Str token, List names) {
    if (token.len >= 2 && strchr("\"'", token.at[0]))
        token = (Str){token.at + 1, token.len - 2};
    LIST_EACH (name, names)
        if (str_equal(token, str(name)))
            return true;
    return false;
}

/* A statement ends at a line break outside strings and brackets. */
static const char *read_statement(Statement *statement, const char *at, List names) {
    int depth = 0;
    bool first = true;
    statement->table = *at == '[';
    while (*at && (*at != '\n' || depth > 0)) {
        const char *end = *at == '#' ? strchrnul(at, '\n') : skip_token(at);
        const Str token = {at, (size_t)(end - at)};
        const char next = end[strspn(end, " \t")];
        bool named = (statement->table || next == '=' || next == '.') && is_one_of(token, names);
        statement->named |= named;
        statement->named_first |= named && first;
        first &= strchr("[ \t", *at) != NULL;
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        /* A lone CR stays, or the words around it would join into a name. */
        if (*at != '#' && !starts_with(at, "\r\n"))
            buf_put(&statement->text, token);
        at = end;
    }
    return at;
}

void toml_omit(Buf *out, Str text, List names, bool anywhere) {
    AUTO_FREE char *copy = str_dup(text);
    bool in_table = false, in_omitted = false;
    const char *at = copy + (starts_with(copy, "\xef\xbb\xbf") ? 3 : 0);
    while (*(at += strspn(at, SPACE))) {
        Statement statement = {0};
        at = read_statement(&statement, at, names);
        bool named =
            anywhere ? statement.named : statement.named_first && (statement.table || !in_table);
        if (statement.table)
            in_omitted = named;
        in_table |= statement.table;
        if (!named && !in_omitted && statement.text.len > 0)
            buf_printf(out, "%s%s\n", statement.table ? "\n" : "", buf_text(&statement.text));
        buf_clear(&statement.text);
    }
}

/* JSON's strings, numbers and lists of them are TOML's too. */
static void put_member(Buf *out, const Json *key, const Json *value) {
    buf_printf(out, "%.*s = ", (int)key->len - 2, key->at + 1);
    if (!json_is(value, JSON_OBJECT)) {
        json_put_compact(out, value);
        return;
    }
    buf_putc(out, '{');
    JSON_EACH_MEMBER (name, inner, value) {
        buf_puts(out, name == value + 1 ? " " : ", ");
        put_member(out, name, inner);
    }
    buf_puts(out, " }");
}

void toml_put_members(Buf *out, const Json *object) {
    JSON_EACH_MEMBER (key, value, object) {
        put_member(out, key, value);
        buf_putc(out, '\n');
    }
}
