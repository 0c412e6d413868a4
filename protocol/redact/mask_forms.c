/* A program puts a secret into a text in one of many ways, and a JSON library then escapes that. */
#include "protocol/redact/mask_forms.h"

#include "protocol/base/base64.h"

#include <ctype.h>

typedef struct JsonStyle {
    const char *by_number; /* the printable characters that it writes as \u00XX; NULL for all */
    bool ascii, slash, upper;
} JsonStyle;

static const JsonStyle json_styles[] = {
    {""},                                       /* JavaScript, Rust, Java */
    {"", .ascii = true},                        /* Python */
    {"", .ascii = true, .upper = true},         /* Jackson, when told to write ASCII */
    {"", .slash = true},                        /* Swift, json-c */
    {"", .ascii = true, .slash = true},         /* PHP */
    {"<>&"},                                    /* Go, Rails */
    {"<>&'", .ascii = true},                    /* Flask and Jinja */
    {"<>&='"},                                  /* Gson */
    {"<>&'+`\"", .ascii = true, .upper = true}, /* .NET */
};

typedef struct PercentStyle {
    const char *kept; /* beside letters and digits */
    bool plus, lower;
} PercentStyle;

static const PercentStyle percent_styles[] = {
    {"-_.~"},                                 /* RFC 3986 */
    {"-_.~", .lower = true},                  /* older curl */
    {"-_.~", .plus = true},                   /* queries in Python and Go */
    {"-_.~/"},                                /* Python's quote() */
    {"-_.~!*'()"},                            /* encodeURIComponent() */
    {"-_.~!*'();/?:@&=+$,#"},                 /* encodeURI() */
    {"-_.~!*'()$&+,%"},                       /* the password in a WHATWG URL */
    {"-_.*", .plus = true},                   /* HTML forms, Java */
    {"-_.!*()", .plus = true, .lower = true}, /* .NET */
};

static bool is_among(uint32_t character, const char *set) {
    return character && character < 0x80 && strchr(set, (int)character);
}

static void put_by_number(Buf *out, uint32_t character, bool upper) {
    if (character > 0xffff) {
        buf_printf(out, upper ? "\\u%04X" : "\\u%04x", 0xd800 + ((character - 0x10000) >> 10));
        character = 0xdc00 + (character & 0x3ff);
    }
    buf_printf(out, upper ? "\\u%04X" : "\\u%04x", character);
}

static Buf json_escaped(Str text, const JsonStyle *style) {
    static const char bytes[] = "\"\\\n\r\t\b\f/", letters[] = "\"\\nrtbf/";
    Buf out = {0};
    for (size_t at = 0, size; at < text.len; at += size) {
        uint32_t character;
        size = utf8_decode((Str){text.data + at, text.len - at}, &character);
        if (size == 0) {
            buf_puts(&out, style->ascii ? "\\ufffd" : "\xef\xbf\xbd");
            size = 1;
            continue;
        }
        bool chosen = !style->by_number || is_among(character, style->by_number);
        if (!chosen && is_among(character, bytes) && (character != '/' || style->slash))
            buf_put(&out, (Str){(char[]){'\\', letters[strchr(bytes, (int)character) - bytes]}, 2});
        else if (chosen || character < ' ' || (character >= 0x80 && style->ascii))
            put_by_number(&out, character, style->upper);
        else
            buf_put(&out, (Str){text.data + at, size});
    }
    return out;
}

static Buf percent_encoded(Str text, const PercentStyle *style) {
    Buf out = {0};
    for (size_t at = 0; at < text.len; at++) {
        unsigned char byte = (unsigned char)text.data[at];
        if (isalnum(byte) || is_among(byte, style->kept))
            buf_putc(&out, (char)byte);
        else if (byte == ' ' && style->plus)
            buf_putc(&out, '+');
        else
            buf_printf(&out, style->lower ? "%%%02x" : "%%%02X", byte);
    }
    return out;
}

static Buf html_escaped(Str text) {
    static const char bytes[] = "&<>\"'";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    Buf out = {0};
    for (size_t at = 0; at < text.len; at++) {
        if (is_among((unsigned char)text.data[at], bytes))
            buf_puts(&out, entities[strchr(bytes, text.data[at]) - bytes]);
        else
            buf_putc(&out, text.data[at]);
    }
    return out;
}

/* Most keys are such that no escaping changes them, and each session spells every key anew. */
static bool needs_no_escape(Str text) {
    for (size_t at = 0; at < text.len; at++)
        if (!isalnum((unsigned char)text.data[at]) &&
            !is_among((unsigned char)text.data[at], "-_."))
            return false;
    return true;
}

/* Takes `bytes`. */
static void add(SecretForms *forms, Buf bytes, unsigned phase) {
    VEC_EACH (form, forms) {
        if (str_equal(buf_str(&form->bytes), buf_str(&bytes))) {
            buf_clear(&bytes);
            return;
        }
    }
    vec_push(forms, (SecretForm){bytes, phase});
}

/* The characters that depend on the secret alone, when `before` bytes of a group precede it. */
static void add_base64(SecretForms *forms, Str secret, size_t before, void (*encode)(Buf *, Str)) {
    SCOPED(Buf) shifted = {0};
    Buf encoded = {0};
    size_t first = (before * 8 + 5) / 6;
    buf_put(&shifted, (Str){"..", before});
    buf_put(&shifted, secret);
    encode(&encoded, buf_str(&shifted));
    buf_resize(&encoded, shifted.len * 8 / 6);
    buf_consume(&encoded, first);
    add(forms, encoded, (unsigned)first);
}

static void add_escaped(SecretForms *forms, Str secret) {
    for (size_t style = 0; style < COUNT(json_styles); style++) {
        Buf once = json_escaped(secret, &json_styles[style]);
        add(forms, json_escaped(buf_str(&once), &json_styles[style]), FORM_NOT_BASE64);
        add(forms, once, FORM_NOT_BASE64);
    }
    for (size_t style = 0; style < COUNT(percent_styles); style++)
        add(forms, percent_encoded(secret, &percent_styles[style]), FORM_NOT_BASE64);
    add(forms, html_escaped(secret), FORM_NOT_BASE64);
}

static void add_json_layer(SecretForms *forms) {
    for (size_t i = 0, count = forms->count; i < count; i++) {
        if (needs_no_escape(buf_str(&forms->data[i].bytes)))
            continue;
        for (size_t style = 0; style < COUNT(json_styles); style++)
            add(forms, json_escaped(buf_str(&forms->data[i].bytes), &json_styles[style]),
                forms->data[i].phase);
    }
}

void secret_forms(SecretForms *forms, Str secret) {
    Buf plain = {0};
    buf_put(&plain, secret);
    add(forms, plain, FORM_NOT_BASE64);
    if (!needs_no_escape(secret))
        add_escaped(forms, secret);
    for (size_t before = 0; before < 3; before++) {
        add_base64(forms, secret, before, base64_put);
        add_base64(forms, secret, before, base64url_put);
    }
    add_json_layer(forms);
    add(forms, json_escaped(secret, &(JsonStyle){NULL}), FORM_NOT_BASE64);
}

void secret_forms_clear(SecretForms *forms) {
    VEC_EACH (form, forms)
        buf_clear(&form->bytes);
    vec_clear(forms);
}
