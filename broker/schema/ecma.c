#include "broker/schema/ecma.h"

#include <ctype.h>

#define SPACES                                                                                     \
    "\\t-\\r \\xa0\\x{1680}\\x{2000}-\\x{200a}\\x{2028}\\x{2029}\\x{202f}\\x{205f}\\x{3000}"       \
    "\\x{feff}"
#define NOT_SPACES                                                                                 \
    "\\x00-\\x08\\x0e-\\x1f!-\\x9f\\xa1-\\x{167f}\\x{1681}-\\x{1fff}\\x{200b}-\\x{2027}"           \
    "\\x{202a}-\\x{202e}\\x{2030}-\\x{205e}\\x{2060}-\\x{2fff}\\x{3001}-\\x{fefe}"                 \
    "\\x{ff00}-\\x{10ffff}"
#define SPACE_ITEMS 10
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

typedef struct Translator {
    const char *at, *end; /* a NUL follows the end, so looking ahead is safe */
    Buf *out;
    EcmaTraits *traits;
    Error *error;
    bool possessive, in_class, in_range;
    size_t wide_items;
    bool dot_all, caseless, has_long_range;
} Translator;

static bool accept(Translator *t, const char *text) {
    bool found = starts_with(t->at, text);
    t->at += found ? strlen(text) : 0;
    return found;
}

static bool copy(Translator *t, size_t count) {
    buf_put(t->out, (Str){t->at, count});
    t->at += count;
    return true;
}

static bool put(Translator *t, const char *text) {
    buf_puts(t->out, text);
    return true;
}

static bool put_literal(Translator *t, uint32_t c) {
    t->wide_items += c > 0xff;
    t->has_long_range |= t->in_range && c > 0x7ff;
    if (c > 0x7e || c <= ' ') {
        buf_printf(t->out, "\\x{%x}", c);
        return true;
    }
    if (!isalnum((int)c))
        buf_putc(t->out, '\\');
    buf_putc(t->out, (char)c);
    return true;
}

static bool take_literal(Translator *t) {
    uint32_t c = 0;
    size_t size = utf8_decode((Str){t->at, (size_t)(t->end - t->at)}, &c);
    t->at += size;
    return size ? put_literal(t, c) : error_set(t->error, "it has a lone surrogate");
}

/* Reads `count` digits, or with 0 up to six in braces. */
static bool take_hex(Translator *t, size_t count, uint32_t *value) {
    const char *from = t->at + (count == 0);
    size_t found = 0;
    for (*value = 0; found < (count ?: 6) && isxdigit((unsigned char)from[found]); found++)
        *value = *value * 16 + (from[found] <= '9' ? from[found] - '0' : (from[found] | 32) - 87);
    if (count ? found < count : found == 0 || from[found] != '}')
        return false;
    t->at = from + found + (count == 0);
    return true;
}

static bool take_code_point(Translator *t, size_t digits) {
    uint32_t c, low;
    if (!take_hex(t, *t->at == '{' ? 0 : digits, &c))
        return error_set(t->error, "\\u or \\x lacks its hexadecimal digits");
    const char *after = t->at;
    if (c >> 10 == 0xd800 >> 10 && accept(t, "\\u") && take_hex(t, 4, &low) &&
        low >> 10 == 0xdc00 >> 10)
        return put_literal(t, 0x10000 + ((c & 0x3ff) << 10) + (low & 0x3ff));
    t->at = after;
    return put_literal(t, c);
}

/* PCRE2 knows general categories by their short names only. */
static Str category_name(Str name) {
    static const char names[] =
        " Letter=L Cased_Letter=L& LC=L& Uppercase_Letter=Lu Lowercase_Letter=Ll"
        " Titlecase_Letter=Lt Modifier_Letter=Lm Other_Letter=Lo Mark=M Combining_Mark=M"
        " Nonspacing_Mark=Mn Spacing_Mark=Mc Enclosing_Mark=Me Number=N Decimal_Number=Nd digit=Nd"
        " Letter_Number=Nl Other_Number=No Punctuation=P punct=P Connector_Punctuation=Pc"
        " Dash_Punctuation=Pd Open_Punctuation=Ps Close_Punctuation=Pe Initial_Punctuation=Pi"
        " Final_Punctuation=Pf Other_Punctuation=Po Symbol=S Math_Symbol=Sm Currency_Symbol=Sc"
        " Modifier_Symbol=Sk Other_Symbol=So Separator=Z Space_Separator=Zs Line_Separator=Zl"
        " Paragraph_Separator=Zp Other=C Control=Cc cntrl=Cc Format=Cf Surrogate=Cs Private_Use=Co"
        " Unassigned=Cn Assigned=^Cn ";
    AUTO_FREE char *wanted = xprintf(" %.*s=", STR_FORMAT(name));
    const char *found = strstr(names, wanted);
    if (!found)
        return name;
    found += strlen(wanted);
    return (Str){found, strcspn(found, " ")};
}

static bool take_property(Translator *t) {
    copy(t, 2);
    t->wide_items += 2;
    if (!accept(t, "{"))
        return isalpha((unsigned char)*t->at) ? copy(t, 1)
                                              : error_set(t->error, "\\p lacks a name");
    if (!accept(t, "General_Category="))
        accept(t, "gc=");
    Str name = {t->at, strspn(t->at, LETTERS DIGITS "_=^&")};
    t->at += name.len;
    buf_printf(t->out, "{%.*s}", STR_FORMAT(category_name(name)));
    return accept(t, "}") || error_set(t->error, "\\p{ lacks its }");
}

static bool take_spaces(Translator *t) {
    bool negated = t->at[1] == 'S';
    t->at += 2;
    t->wide_items += SPACE_ITEMS;
    t->has_long_range |= negated && t->in_class;
    if (t->in_class)
        return put(t, negated ? NOT_SPACES : SPACES);
    return put(t, negated ? "[^" SPACES "]" : "[" SPACES "]");
}

static bool take_backreference(Translator *t) {
    t->traits->backreferences = true;
    if (t->at[1] != 'k')
        return copy(t, 1 + strspn(t->at + 1, DIGITS));
    size_t name = t->at[2] == '<' ? strspn(t->at + 3, LETTERS DIGITS "_") : 0;
    return name && t->at[3 + name] == '>' ? copy(t, 4 + name)
                                          : error_set(t->error, "\\k lacks its <name>");
}

static bool take_escape(Translator *t) {
    char kind = t->at[1];
    if (t->at + 1 == t->end)
        return error_set(t->error, "it ends in a backslash");
    switch (kind) {
    case 's':
    case 'S':
        return take_spaces(t);
    case 'p':
    case 'P':
        return take_property(t);
    case 'u':
    case 'x':
        t->at += 2;
        return take_code_point(t, kind == 'u' ? 4 : 2);
    case 'k':
    case '1' ... '9':
        return take_backreference(t);
    case '0':
        return copy(t, 1 + strspn(t->at + 1, DIGITS));
    case 'c':
        return isalpha((unsigned char)t->at[2]) ? copy(t, 3)
                                                : error_set(t->error, "\\c lacks its letter");
    case 'v':
    case 'Z': /* Python's end of text */
        t->at += 2;
        return put(t, kind == 'v' ? "\\x0b" : "\\z");
    default:
        if (kind && strchr("dDwWbBfnrtAz", kind))
            return copy(t, 2);
        if (isalpha((unsigned char)kind))
            return error_set(t->error, "\\%c is an unknown escape", kind);
        t->at++;
        return take_literal(t);
    }
}

/* The length of a name such as [:alpha:], which servers in Go and Rust use, or 0. */
static size_t posix_length(const char *at) {
    size_t name = starts_with(at, "[:") ? strspn(at + 2, LETTERS) : 0;
    return name && starts_with(at + 2 + name, ":]") ? name + 4 : 0;
}

static bool starts_set(const char *at) {
    return (at[0] == '\\' && at[1] && strchr("dDwWsSpP", at[1])) || posix_length(at);
}

static bool take_class_atom(Translator *t) {
    size_t posix = posix_length(t->at);
    return posix ? copy(t, posix) : *t->at == '\\' ? take_escape(t) : take_literal(t);
}

/* An atom or a range. A hyphen beside a set, as in [\w-.], stands for itself. */
static bool take_class_item(Translator *t) {
    bool set = starts_set(t->at);
    if (!take_class_atom(t))
        return false;
    if (*t->at != '-' || t->at + 1 == t->end || t->at[1] == ']')
        return true;
    t->at++;
    t->in_range = !set && !starts_set(t->at);
    put(t, t->in_range ? "-" : "\\-");
    bool taken = take_class_atom(t);
    t->in_range = false;
    return taken;
}

static bool take_class(Translator *t) {
    if (accept(t, "[\\s\\S]") || accept(t, "[\\S\\s]") || accept(t, "[^]"))
        return put(t, "[\\d\\D]");
    if (accept(t, "[]"))
        return put(t, "[^\\d\\D]");
    copy(t, t->at[1] == '^' ? 2 : 1);
    t->in_class = true;
    t->wide_items = 0;
    while (t->at < t->end && *t->at != ']')
        if (!take_class_item(t))
            return false;
    t->in_class = false;
    t->traits->wide_items = MAX(t->traits->wide_items, t->wide_items);
    return t->at < t->end ? copy(t, 1) : error_set(t->error, "a [ lacks its ]");
}

static bool take_brace(Translator *t) {
    size_t min = strspn(t->at + 1, DIGITS), length = 1 + min;
    if (t->at[length] == ',')
        length += 1 + strspn(t->at + length + 1, DIGITS);
    if (min == 0 || t->at[length] != '}')
        return take_literal(t);
    size_t repeat = strtoul(t->at + 1, NULL, 10);
    t->traits->min_repeat = MAX(t->traits->min_repeat, repeat);
    return copy(t, length + 1);
}

/* Only the groups listed here pass, which keeps out PCRE2's verbs, recursion and conditions. */
static bool take_group(Translator *t) {
    if (t->at[1] != '?')
        return t->at[1] != '*' ? copy(t, 1) : error_set(t->error, "a * has nothing to repeat");
    const char *rest = t->at + 2;
    t->traits->negates |= *rest == '!' || *rest == '>' || starts_with(rest, "<!");
    if (*rest && strchr(":=!>", *rest))
        return copy(t, 3);
    if (starts_with(rest, "<=") || starts_with(rest, "<!"))
        return copy(t, 4);
    size_t open = starts_with(rest, "P<") ? 2 : *rest == '<';
    size_t name = strspn(rest + open, open ? LETTERS DIGITS "_" : "ims");
    if (name == 0 || rest[open + name] != (open ? '>' : ')'))
        return error_set(t->error, "a group starts with an unknown (?");
    t->dot_all |= !open && memchr(rest, 's', name);
    t->caseless |= !open && memchr(rest, 'i', name);
    return copy(t, 3 + open + name);
}

static bool take_group_end(Translator *t) {
    bool repeats = (t->at[1] == '*' || t->at[1] == '+') && t->at[2] != '?' && t->at[2] != '+';
    return t->possessive && repeats ? copy(t, 2) && put(t, "+") : copy(t, 1);
}

static bool take_item(Translator *t) {
    switch (*t->at) {
    case '\\':
        return take_escape(t);
    case '[':
        return take_class(t);
    case '{':
        return take_brace(t);
    case '(':
        return take_group(t);
    case ')':
        return take_group_end(t);
    case '.':
        t->at++;
        return put(t, t->dot_all ? "." : "[^\\n\\r\\x{2028}\\x{2029}]");
    default:
        return *t->at && strchr("^$|*+?", *t->at) ? copy(t, 1) : take_literal(t);
    }
}

bool ecma_translate(Str pattern, bool possessive, Buf *out, EcmaTraits *traits, Error *error) {
    AUTO_FREE char *text = str_dup(pattern);
    Translator t = {text, text + pattern.len, out, traits, error, possessive};
    *traits = (EcmaTraits){0};
    /* A search tries every start anyway, so a leading .* only makes it quadratic. */
    if (starts_with(text, ".*") && !(text[2] && strchr("*+?{", text[2])))
        t.at += 2;
    while (t.at < t.end)
        if (!take_item(&t))
            return false;
    /* PCRE2 would fold the case of each character in the range, for milliseconds apiece. */
    return !(t.caseless && t.has_long_range) ||
           error_set(error, "(?i) cannot go with a range that ends past U+07FF");
}
