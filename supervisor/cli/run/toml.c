#include "supervisor/cli/run/toml.h"

#include "protocol/json/splice.h"

#include <ctype.h>

#define SPACE " \t\r\n"
#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_DEPTH 64
/* A look-up takes time in proportion to this. */
#define MAX_TABLE_KEYS 10000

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

/* `at` is what follows the backslash. Returns what follows the escape. */
static const char *put_escape(Buf *out, const char *at, const char *end) {
    static const char letters[] = "btnfre", meanings[] = "\b\t\n\f\r\x1b";
    const size_t digits = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    if (strchr(SPACE, *at))
        return at + strspn(at, SPACE);
    if (!digits || digits >= (size_t)(end - at)) {
        const char *letter = strchr(letters, *at);
        buf_putc(out, *(letter ? &meanings[letter - letters] : at));
        return at + 1;
    }
    char hex[9] = {0}, bytes[4];
    memcpy(hex, at + 1, digits);
    const unsigned long code = strtoul(hex, NULL, 16);
    /* A NUL would cut the name short, and make it equal to another. */
    buf_put(out,
            (Str){bytes, utf8_encode(code && code <= 0x10ffff ? (uint32_t)code : 0xfffd, bytes)});
    return at + 1 + digits;
}

/* What a bare key or a string of any of the four kinds stands for. */
static char *token_text(Str token) {
    SCOPED(Buf) text = {0};
    const char quote = token.data[0];
    if (token.len < 2 || (quote != '"' && quote != '\''))
        return str_dup(token);
    const size_t marks = token.len >= 6 && token.data[1] == quote && token.data[2] == quote ? 3 : 1;
    const char *at = token.data + marks, *end = token.data + token.len - marks;
    if (marks == 3)
        at += starts_with(at, "\r\n") ? 2 : *at == '\n';
    while (at < end)
        if (quote == '"' && *at == '\\' && at + 1 < end)
            at = put_escape(&text, at + 1, end);
        else
            buf_putc(&text, *at++);
    return xstrdup(buf_text(&text));
}

static bool is_one_of(Str token, List names) {
    AUTO_FREE char *name = token_text(token);
    return list_has(names, name);
}

static const char *skip_token_or_comment(const char *at) {
    return *at == '#' ? strchrnul(at, '\n') : skip_token(at);
}

static int depth_change(char c) {
    return (c == '[' || c == '{') - (c == ']' || c == '}');
}

/* To the comma or brace that ends a member of an inline table. */
static const char *skip_member(const char *at) {
    for (int depth = 0; *at && (depth > 0 || !strchr(",}", *at)); at = skip_token_or_comment(at))
        depth += depth_change(*at);
    return at;
}

/* A statement ends at a line break outside strings and brackets. With `anywhere`, the members of
 * inline tables that have one of `names` are left out of its text. */
static const char *read_statement(Statement *statement, const char *at, List names, bool anywhere) {
    int depth = 0;
    bool first = true;
    size_t separator = 0; /* where the last brace or comma is in the text */
    statement->table = *at == '[';
    while (*at && (*at != '\n' || depth > 0)) {
        const char *end = skip_token_or_comment(at);
        const Str token = {at, (size_t)(end - at)};
        const char next = *(strchr(BLANKS, *at) ? at : end + strspn(end, BLANKS));
        bool named = (statement->table || next == '=' || next == '.') && is_one_of(token, names);
        if (named && anywhere && !statement->table && separator) {
            const bool leads = statement->text.data[separator] == '{';
            buf_resize(&statement->text, separator + leads);
            at = skip_member(at);
            at += leads && *at == ',';
            separator = leads ? separator : 0;
            continue;
        }
        statement->named |= named;
        statement->named_first |= named && first;
        first &= strchr("[ \t", *at) != NULL;
        depth += depth_change(*at);
        if (*at == '{' || *at == ',')
            separator = statement->text.len;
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
    const char *at = copy + (starts_with(copy, BYTE_ORDER_MARK) ? 3 : 0);
    while (*(at += strspn(at, SPACE))) {
        Statement statement = {0};
        at = read_statement(&statement, at, names, anywhere);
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
    const Str name = {key->data + 1, key->len - 2};
    bool bare = name.len > 0;
    for (size_t i = 0; i < name.len; i++)
        bare &= isalnum((unsigned char)name.data[i]) || name.data[i] == '_' || name.data[i] == '-';
    buf_put(out, bare ? name : json_raw(key));
    buf_puts(out, " = ");
    if (!json_is(value, JSON_OBJECT)) {
        json_put_compact(out, value);
        return;
    }
    buf_putc(out, '{');
    JSON_EACH_MEMBER (inner_key, inner, value) {
        buf_puts(out, inner_key == value + 1 ? " " : ", ");
        put_member(out, inner_key, inner);
    }
    buf_puts(out, " }");
}

void toml_put_members(Buf *out, const Json *object) {
    JSON_EACH_MEMBER (key, value, object) {
        put_member(out, key, value);
        buf_putc(out, '\n');
    }
}

/* ---- Reading values. Each function moves `*at` past what it read, or to the fault. ---- */

static void skip_space(const char **at) {
    while (*(*at += strspn(*at, SPACE)) == '#')
        *at = strchrnul(*at, '\n');
}

static bool take(const char **at, const char *mark) {
    *at += strspn(*at, BLANKS);
    const bool found = starts_with(*at, mark);
    *at += found ? strlen(mark) : 0;
    return found;
}

static cJSON *member_or_new(cJSON *table, const char *name, cJSON *(*create)(void)) {
    cJSON *member = cJSON_GetObjectItemCaseSensitive(table, name);
    if (!member && cJSON_IsObject(table) && cJSON_GetArraySize(table) < MAX_TABLE_KEYS)
        cJSON_AddItemToObject(table, name, member = must(create()));
    return member;
}

/* Follows a dotted key from `table`. Returns its last part's member, made by `create` if absent. */
static cJSON *read_key(const char **at, cJSON *table, cJSON *(*create)(void), unsigned *depth) {
    for (; table && ++*depth <= MAX_DEPTH;) {
        *at += strspn(*at, BLANKS);
        if (strchr(SPACE "#.,=[]{}", **at))
            return NULL;
        const char *start = *at;
        *at = skip_token(start);
        AUTO_FREE char *name = token_text((Str){start, (size_t)(*at - start)});
        if (!take(at, "."))
            return member_or_new(table, name, create);
        table = member_or_new(table, name, cJSON_CreateObject);
        /* In a list of tables, the latest is meant. */
        if (cJSON_IsArray(table))
            table = table->child ? table->child->prev : NULL;
    }
    return NULL;
}

static bool read_pair(const char **at, cJSON *table, unsigned depth);

/* `value` is a null, which takes on the value's type. */
static bool read_value(const char **at, cJSON *value, unsigned depth) {
    const bool table = take(at, "{");
    if (table || take(at, "[")) {
        const char *close = table ? "}" : "]";
        value->type = table ? cJSON_Object : cJSON_Array;
        do {
            skip_space(at);
            if (take(at, close))
                return true;
            if (!table)
                cJSON_AddItemToArray(value, must(cJSON_CreateNull()));
            if (depth >= MAX_DEPTH || !(table ? read_pair(at, value, depth)
                                              : read_value(at, value->child->prev, depth + 1)))
                return false;
            skip_space(at);
        } while (take(at, ","));
        return take(at, close);
    }
    const char *start = *at;
    const bool quoted = *start == '"' || *start == '\'';
    *at = quoted ? skip_string(start) : start + strcspn(start, "\r\n#,]}");
    if (!quoted && (starts_with(start, "true") || starts_with(start, "false"))) {
        value->type = *start == 't' ? cJSON_True : cJSON_False;
    } else if (*at > start) {
        value->type = cJSON_String;
        value->valuestring = token_text((Str){start, (size_t)(*at - start)});
    }
    return *at > start;
}

static bool read_pair(const char **at, cJSON *table, unsigned depth) {
    cJSON *value = read_key(at, table, cJSON_CreateNull, &depth);
    return cJSON_IsNull(value) && take(at, "=") && read_value(at, value, depth);
}

/* After its first bracket. Returns the table that the next lines fill. */
static cJSON *read_header(const char **at, cJSON *root) {
    const bool list = take(at, "[");
    cJSON *table =
        read_key(at, root, list ? cJSON_CreateArray : cJSON_CreateObject, &(unsigned){0});
    if (!take(at, list ? "]]" : "]") || !(list ? cJSON_IsArray(table) : cJSON_IsObject(table)))
        return NULL;
    if (list)
        cJSON_AddItemToArray(table, must(cJSON_CreateObject()));
    return list ? table->child->prev : table;
}

bool toml_to_json(Buf *out, const char *text, Error *error) {
    AUTO(cJSON) *root = must(cJSON_CreateObject());
    cJSON *table = root;
    const char *at = text + (starts_with(text, BYTE_ORDER_MARK) ? 3 : 0);
    for (skip_space(&at); *at; skip_space(&at)) {
        if (take(&at, "[") ? (table = read_header(&at, root)) != NULL : read_pair(&at, table, 0))
            continue;
        size_t line = 1;
        for (const char *before = text; before < at; before++)
            line += *before == '\n';
        return error_set(error,
                         "line %zu is not TOML, or goes past %d levels or %d keys in a table", line,
                         MAX_DEPTH, MAX_TABLE_KEYS);
    }
    json_put_tree(out, root);
    return true;
}

/* ---- Changing a document ---- */

/* A statement, with the rest of its last line. */
typedef struct Cursor {
    const char *start, *end;
    bool header;
    Strings path;        /* its table's keys, then its own */
    size_t table_length; /* how many are the table's */
} Cursor;

static void cursor_clear(Cursor *cursor) {
    strings_clear(&cursor->path);
}
DEFINE_SCOPED(Cursor, cursor_clear)

static Cursor cursor_at(const char *text) {
    return (Cursor){.end = text + (starts_with(text, BYTE_ORDER_MARK) ? 3 : 0)};
}

static bool cursor_next(Cursor *cursor) {
    const char *at = cursor->end;
    skip_space(&at);
    if (!*at)
        return false;
    for (cursor->start = at; cursor->start > cursor->end && strchr(BLANKS, cursor->start[-1]);)
        cursor->start--;
    Statement statement = {0};
    cursor->end = read_statement(&statement, at, NULL, false);
    cursor->end += *cursor->end == '\n';
    cursor->header = statement.table;
    buf_clear(&statement.text);
    Strings path = {0};
    for (size_t i = 0; !cursor->header && i < cursor->table_length; i++)
        strings_add(&path, cursor->path.data[i]);
    do {
        const char *key = at + strspn(at, "[" BLANKS);
        if (!*key)
            break;
        at = skip_token(key);
        strings_add_owned(&path, token_text((Str){key, (size_t)(at - key)}));
    } while (take(&at, "."));
    strings_clear(&cursor->path);
    cursor->path = path;
    cursor->table_length = cursor->header ? path.count : cursor->table_length;
    return true;
}

/* How many keys of `path` the statement's own path starts with. */
static size_t shared_keys(const Cursor *cursor, List path) {
    size_t count = 0;
    while (path[count] && count < cursor->path.count &&
           streq(path[count], cursor->path.data[count]))
        count++;
    return count;
}

void toml_remove(Buf *out, const char *text, List path) {
    SCOPED(Cursor) cursor = cursor_at(text);
    while (cursor_next(&cursor)) {
        if (path[shared_keys(&cursor, path)])
            continue;
        buf_put(out, (Str){text, (size_t)(cursor.start - text)});
        text = cursor.end;
    }
    buf_puts(out, text);
}

static void put_lines(Buf *out, const char *lines, const char *line_break) {
    if (out->len && out->data[out->len - 1] != '\n')
        buf_puts(out, line_break);
    for (; *lines; lines++)
        buf_put(out, *lines == '\n' ? str(line_break) : (Str){lines, 1});
}

bool toml_add(Buf *out, const char *text, List table, bool exists, const char *lines) {
    const char *line_break = strstr(text, "\r\n") ? "\r\n" : "\n";
    SCOPED(Cursor) cursor = cursor_at(text);
    while (cursor_next(&cursor)) {
        const size_t shared = shared_keys(&cursor, table);
        if (shared < cursor.path.count || (cursor.header && table[shared]))
            continue;
        if (!cursor.header) /* an inline table is closed */
            return false;
        buf_put(out, (Str){text, (size_t)(cursor.end - text)});
        put_lines(out, lines, line_break);
        buf_puts(out, cursor.end);
        return true;
    }
    SCOPED(Buf) added = {0};
    buf_puts(&added, *text ? "\n" : "");
    for (size_t i = 0; table[i]; i++)
        buf_printf(&added, "%c%s", i ? '.' : '[', table[i]);
    buf_printf(&added, "]\n%s", lines);
    buf_puts(out, text);
    put_lines(out, buf_text(&added), line_break);
    return !exists;
}
