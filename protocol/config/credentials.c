#include "protocol/config/credentials.h"

#include "protocol/base/base64.h"
#include "protocol/config/secrets.h"
#include "protocol/redact/mask.h"
#include "protocol/redact/redact.h"

#include <ctype.h>
#include <strings.h>

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define ALNUM LOWER UPPER DIGITS
#define NAME_CHARACTERS ALNUM "_-."
#define MAX_PLAIN_WORDS_BYTES 16
#define MAX_WORD_LETTERS 14
#define MAX_CONSONANTS 4
#define MAX_PLAIN_DIGITS 9
#define MIN_RANDOM_BYTES 20
#define MAX_NESTING 4

/* What a value's name says of it. */
typedef enum SecretNaming {
    NAMED_PUBLIC,
    NAMED_NEUTRAL,
    NAMED_SECRET,
} SecretNaming;

/* Last words of names. Values under the first kind look random, and are still no secrets. */
static const char *const identifiers[] = {"ID",     "IDS",  "UUID",     "GUID",     "SHA",
                                          "SHA256", "HASH", "DIGEST",   "CHECKSUM", "FINGERPRINT",
                                          "COMMIT", "REV",  "REVISION", "REF",      "VERSION",
                                          "TENANT", "ARN",  "AUDIENCE", NULL};
static const char *const subjects[] = {
    "BRANCH",    "TAG",     "HOST",     "HOSTNAME", "DOMAIN",   "ADDRESS", "PORT",
    "REGION",    "USER",    "USERNAME", "EMAIL",    "ACCOUNT",  "ORG",     "PROJECT",
    "WORKSPACE", "BUCKET",  "REPO",     "DATABASE", "MODEL",    "IMAGE",   "NAME",
    "PATH",      "DIR",     "ROOT",     "FILE",     "PROVIDER", "ISSUER",  "SCOPE",
    "SCOPES",    "TIMEOUT", "MS",       "SECONDS",  NULL};

static void take(Strings *found, SecretNaming naming, const char *value, unsigned depth);

static SecretNaming naming_of(Str name) {
    SCOPED(Buf) words = {0};
    buf_putc(&words, '_');
    for (size_t i = 0; i < name.len; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        if (i > 0 && isupper(byte) && islower((unsigned char)name.data[i - 1]))
            buf_putc(&words, '_');
        buf_putc(&words, isalnum(byte) ? (char)toupper(byte) : '_');
    }
    const char *last = strrchr(words.data, '_') + 1;
    if (strstr(words.data, "_SECRET_ID") || strstr(words.data, "_SESSION_ID") ||
        (strstr(words.data, "WEBHOOK") && list_has(LIST("URL", "WEBHOOK"), last)))
        return NAMED_SECRET;
    const char *first = words.data + strspn(words.data, "_");
    if (strstr(words.data, "_PUBLIC_") || strstr(words.data, "_PUBLISHABLE_") ||
        starts_with(first, "NO_") || list_has(identifiers, last))
        return NAMED_PUBLIC;
    bool secret =
        name_looks_secret(buf_str(&words)) || list_has(LIST("KEY", "PASS", "PAT", "PW"), first);
    /* AUTH_USER holds a name, and TOKEN_FOR_USER a token. */
    if (list_has(subjects, last))
        return secret ? NAMED_NEUTRAL : NAMED_PUBLIC;
    return secret ? NAMED_SECRET : NAMED_NEUTRAL;
}

/* A key in base64 can start with a slash too, but hardly with a word and another slash. */
static bool is_path(const char *value) {
    if (starts_with(value, "./") || starts_with(value, "../") || starts_with(value, "~/"))
        return true;
    const char *extension = strrchr(value, '.') ?: "";
    if (list_has(LIST(".json", ".yaml", ".yml", ".toml", ".txt", ".pem", ".p12", ".env"),
                 extension))
        return true;
    size_t top =
        value[0] == '/' && isalpha((unsigned char)value[1]) ? 1 + strspn(value + 2, LOWER) : 0;
    return top >= 3 && (value[1 + top] == '/' || !value[1 + top]);
}

/* As a host's or a file's name does. */
static bool has_extension(const char *value) {
    const char *dot = strrchr(value, '.');
    return dot && strlen(dot) >= 3 && strlen(dot) <= 6 && !dot[1 + strspn(dot + 1, LOWER)];
}

/* Some passwords are random letters of one case. */
static bool could_be_words(const char *value) {
    size_t letters = 0, consonants = 0;
    for (const char *at = value; *at; at++) {
        bool letter = isalpha((unsigned char)*at);
        letters = letter ? letters + 1 : 0;
        consonants = letter && !strchr("aeiouyAEIOUY", *at) ? consonants + 1 : 0;
        if (letters > MAX_WORD_LETTERS || consonants > MAX_CONSONANTS)
            return false;
    }
    return true;
}

/* Such as "postgres", "not-needed" or 86400000, which any text may hold. */
static bool is_plain(const char *value) {
    size_t len = strlen(value), capital = isupper((unsigned char)value[0]) != 0;
    if (strspn(value, DIGITS) == len)
        return len <= MAX_PLAIN_DIGITS;
    return len <= MAX_PLAIN_WORDS_BYTES && could_be_words(value) &&
           (capital + strspn(value + capital, LOWER " _-.") == len ||
            strspn(value, UPPER " _-.") == len);
}

/* It is one token, with a long run in which letters and digits, or the two cases, alternate. */
static bool looks_random(const char *value) {
    const char *padding = value + strspn(value, ALNUM "_-.+/~");
    if (strlen(value) < MIN_RANDOM_BYTES || padding[strspn(padding, "=")] || has_extension(value))
        return false;
    for (const char *at = value; *(at += strcspn(at, ALNUM));) {
        size_t run = strspn(at, ALNUM), digit_turns = 0, capitals = 0;
        for (size_t i = 1; i < run; i++) {
            digit_turns += !isdigit((unsigned char)at[i]) != !isdigit((unsigned char)at[i - 1]);
            capitals += isupper((unsigned char)at[i]) != 0;
        }
        bool mixed_case = 3 * capitals >= run && 4 * capitals <= 3 * run;
        if ((run >= 16 && (digit_turns || mixed_case)) || (run >= 12 && digit_turns >= 3))
            return true;
        at += run;
    }
    return false;
}

static void keep(Strings *found, const char *value) {
    if (strlen(value) >= MASK_MIN_SECRET && !is_plain(value) && !is_path(value))
        strings_add_once(found, value);
}

static void take_part(Strings *found, SecretNaming naming, Str part, unsigned depth) {
    while (part.len && strchr(" \t\r\n\"'", part.data[0]))
        part = (Str){part.data + 1, part.len - 1};
    while (part.len && strchr(" \t\r\n\"'", part.data[part.len - 1]))
        part.len--;
    AUTO_FREE char *value = str_dup(part);
    take(found, naming, value, depth + 1);
}

static void take_url(Strings *found, SecretNaming naming, const char *url) {
    SCOPED(Strings) parts = {0};
    secrets_from_url(&parts, url);
    VEC_EACH (part, &parts)
        keep(found, *part);
    const char *at = strstr(url, "://") + strlen("://");
    for (at += strcspn(at, "/?"); naming == NAMED_SECRET && *at == '/';) {
        AUTO_FREE char *segment = str_dup((Str){at + 1, strcspn(at + 1, "/?#")});
        if (looks_random(segment))
            keep(found, segment);
        at += 1 + strlen(segment);
    }
}

static void take_json(Strings *found, SecretNaming naming, const Json *value, unsigned depth) {
    SCOPED(Buf) scratch = {0};
    AUTO_FREE char *text = json_cstring(value);
    if (text)
        take(found, naming, text, depth + 1);
    JSON_EACH (item, value)
        take_json(found, naming, item, depth);
    JSON_EACH_MEMBER (key, member, value)
        take_json(found, naming_of(json_string(key, &scratch)), member, depth);
}

/* As in "Server=db;Password=VALUE", "user=me password=VALUE", a cookie or a settings file. */
static void take_pairs(Strings *found, const char *text, unsigned depth) {
    for (const char *at = text; *(at += strspn(at, "; \t\r\n"));) {
        Str name = {at, strspn(at, NAME_CHARACTERS)};
        const char *sign = at + name.len + strspn(at + name.len, " ");
        bool header = sign[0] == ':' && sign[1] == ' ';
        if (name.len == 0 || (sign[0] != '=' && !header)) {
            at += strcspn(at, "; \t\r\n");
            continue;
        }
        const char *value = sign + 1 + strspn(sign + 1, " ");
        size_t len = strcspn(value, header ? "\r\n" : "; \t\r\n");
        SecretNaming naming = str_equal(name, str("Pwd")) ? NAMED_SECRET : naming_of(name);
        take_part(found, naming, (Str){value, len}, depth);
        at = value + len;
    }
}

/* Programs indent a key's lines, or end them differently, so each counts by itself as well. */
static void take_lines(Strings *found, const char *text, unsigned depth) {
    bool in_public_block = false;
    for (const char *at = text; *(at += strspn(at, " \t\r\n"));) {
        AUTO_FREE char *line = str_dup((Str){at, strcspn(at, "\r\n")});
        if (starts_with(line, "-----"))
            in_public_block = starts_with(line, "-----BEGIN") && !strstr(line, "PRIVATE");
        else if (!in_public_block)
            take_part(found, NAMED_NEUTRAL, str(line), depth);
        at += strlen(line);
    }
}

/* In a variable, a key's line breaks are often written as \n, and the program restores them. */
static void take_escaped_lines(Strings *found, const char *text, unsigned depth) {
    AUTO_FREE char *lines = xstrdup(text);
    for (char *at = lines; (at = strstr(at, "\\n"));)
        at[0] = at[1] = '\n';
    take_lines(found, lines, depth);
}

static void take_basic(Strings *found, const char *token) {
    SCOPED(Buf) login = {0};
    const char *colon = base64_read(str(token), &login) ? strchr(buf_text(&login), ':') : NULL;
    if (colon && colon[1])
        keep(found, colon + 1);
    if (colon)
        take_part(found, colon[1] ? NAMED_NEUTRAL : NAMED_SECRET,
                  (Str){login.data, (size_t)(colon - login.data)}, MAX_NESTING - 1);
}

/* "Bearer VALUE" and its kin. NULL for other text. */
static const char *after_scheme(const char *value) {
    LIST_EACH (scheme, LIST("Bearer ", "Basic ", "Token ", "ApiKey ", "Api-Key ", "Key ", "Bot ",
                            "OAuth ", "SSWS "))
        if (strncasecmp(value, scheme, strlen(scheme)) == 0 && !strchr(value + strlen(scheme), ' '))
            return value + strlen(scheme);
    return NULL;
}

static void take(Strings *found, SecretNaming naming, const char *value, unsigned depth) {
    SCOPED(JsonDoc) doc = {0};
    if (!found || depth > MAX_NESTING || strlen(value) < MASK_MIN_SECRET)
        return;
    const Json *json = strchr("{[", value[0]) ? json_parse(&doc, str(value), IGNORE_ERROR) : NULL;
    const char *token = after_scheme(value), *url = strstr(value, "://");
    bool is_pem = starts_with(value, "-----BEGIN");
    if (json) {
        take_json(found, naming, json, depth);
    } else if (token) {
        keep(found, token);
        take_basic(found, token);
    } else if (is_pem || strchr(value, '\n')) {
        if (is_pem ? strstr(value, "PRIVATE") != NULL : naming == NAMED_SECRET)
            keep(found, value);
        take_escaped_lines(found, value, depth);
    } else if (url && value + strspn(value, ALNUM "+-.:") == url + 1) {
        take_url(found, naming, value);
    } else {
        if (naming == NAMED_SECRET || (naming == NAMED_NEUTRAL && looks_random(value)))
            keep(found, value);
        take_pairs(found, value, depth);
    }
}

void credentials_add(Strings *found, const char *value) {
    bool is_document = strchr(value, '\n') && strchr(value, ' '); /* such as a prompt or settings */
    take(found, is_document ? NAMED_NEUTRAL : NAMED_SECRET, value, 0);
}

void credentials_from_setting(Strings *found, const char *name, const char *value) {
    take(found, naming_of(str(name)), value, 0);
}

/* False if it is none. */
static bool take_assignment(Strings *found, const char *text) {
    Str name = {text, strspn(text, NAME_CHARACTERS)};
    const char *sign = text + name.len;
    if ((*sign != '=' && *sign != ':') || starts_with(sign, "://") || !sign[strspn(sign, "=")])
        return false;
    take(found, naming_of(name), sign + 1 + strspn(sign + 1, " "), 0);
    return true;
}

void credentials_from_assignment(Strings *found, const char *text) {
    take_assignment(found, text);
}

void credentials_from_arguments(Strings *found, List arguments) {
    SecretNaming naming = NAMED_PUBLIC; /* of the program */
    LIST_EACH (argument, arguments) {
        bool is_flag = argument[0] == '-' && (naming != NAMED_SECRET || argument[1] == '-');
        bool is_secret = naming == NAMED_SECRET && !is_flag;
        if (is_secret || (!take_assignment(found, argument) && !is_flag))
            take(found, naming, argument, 0);
        naming = is_flag && !strchr(argument, '=') ? naming_of(str(argument)) : NAMED_NEUTRAL;
    }
}

void credentials_from_remote(Strings *found, List settings) {
    LIST_EACH (setting, settings) {
        const char *header = list_value(LIST(setting), "header");
        if (header)
            credentials_from_assignment(found, header);
    }
    LIST_EACH (name, LIST("url", "proxy", "key", "clientSecret"))
        credentials_add(found, list_value(settings, name) ?: "");
}
