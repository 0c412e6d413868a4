/* Whether a name usually holds a secret. It is judged by its words, so "author" is no "auth". */
#include "protocol/redact/redact_parts.h"

#define MAX_NAME_BYTES 128
#define WORD(text)                                                                                 \
    { text, sizeof(text) - 1 }
#define IS_ONE_OF(word, table) matches(word, table, COUNT(table), false)

/* These also count at the end of a word, as in PGPASSWORD. */
static const Str endings[] = {
    WORD("password"),   WORD("passwords"),   WORD("passwd"),    WORD("passphrase"),
    WORD("secret"),     WORD("secrets"),     WORD("token"),     WORD("apikey"),
    WORD("credential"), WORD("credentials"), WORD("accesskey"), WORD("privatekey"),
    WORD("secretkey"),  WORD("passcode"),
};
static const Str whole_words[] = {WORD("auth"),    WORD("authorization"), WORD("cookie"),
                                  WORD("cookies"), WORD("jwt"),           WORD("bearer")};
/* Only after another word: PWD alone is a folder. */
static const Str short_words[] = {WORD("pwd"), WORD("pass"), WORD("pat")};
static const Str kinds_of_key[] = {
    WORD("api"),     WORD("access"), WORD("private"), WORD("signing"),      WORD("encryption"),
    WORD("license"), WORD("master"), WORD("client"),  WORD("subscription"), WORD("session"),
    WORD("ssh"),     WORD("app"),    WORD("account"), WORD("service"),
};
/* Before "token" or "key". */
static const Str harmless_kinds[] = {
    WORD("page"),    WORD("next"),   WORD("progress"),     WORD("max"),     WORD("sync"),
    WORD("public"),  WORD("sort"),   WORD("continuation"), WORD("primary"), WORD("partition"),
    WORD("foreign"), WORD("cursor"), WORD("idempotency"),  WORD("cache"),   WORD("project"),
};
/* A name that ends in one of these says something about a secret, and does not hold it. */
static const Str descriptions[] = {
    WORD("count"), WORD("limit"), WORD("length"),   WORD("file"),   WORD("path"), WORD("dir"),
    WORD("name"),  WORD("type"),  WORD("endpoint"), WORD("url"),    WORD("uri"),  WORD("sock"),
    WORD("usage"), WORD("ttl"),   WORD("expiry"),   WORD("budget"), WORD("mode"), WORD("method"),
};

static inline bool matches(Str word, const Str *table, size_t count, bool as_ending) {
    const char last = (char)(word.len ? word.data[word.len - 1] | 0x20 : 0);
    /* Every key of every call comes here. Unrolled, these first tests are of constants. */
#pragma GCC unroll 20
    for (const Str *entry = table; entry < table + count; entry++) {
        if (last != entry->data[entry->len - 1] ||
            (as_ending ? word.len < entry->len : word.len != entry->len))
            continue;
        const char *tail = word.data + word.len - entry->len;
        size_t same = 0;
        while (same < entry->len && (tail[same] | 0x20) == entry->data[same])
            same++;
        if (same == entry->len)
            return true;
    }
    return false;
}

static bool is_word(Str word, const char *text) {
    Str entry = str(text);
    return matches(word, &entry, 1, false);
}

static bool is_upper(char c) {
    return c >= 'A' && c <= 'Z';
}

static bool is_lower(char c) {
    return c >= 'a' && c <= 'z';
}

/* Splits at whatever is no letter, and as in apiKey and APIKey. Empty at the end. */
static Str take_word(Str *rest) {
    const char *at = rest->data, *end = at + rest->len;
    while (at < end && !is_upper(*at) && !is_lower(*at))
        at++;
    const char *from = at;
    while (at < end && is_upper(*at))
        at++;
    if (at - from > 1 && at < end && is_lower(*at))
        at--;
    else
        while (at < end && is_lower(*at))
            at++;
    *rest = (Str){at, (size_t)(end - at)};
    return (Str){from, (size_t)(at - from)};
}

static bool word_is_secret(Str word, Str before) {
    bool key = is_word(word, "key");
    if ((key || is_word(word, "token")) && IS_ONE_OF(before, harmless_kinds))
        return false;
    if (key) /* any variable such as STRIPE_KEY, but not every argument such as issueKey */
        return IS_ONE_OF(before, kinds_of_key) || (before.len > 0 && word.data[1] == 'E');
    return matches(word, endings, COUNT(endings), true) || IS_ONE_OF(word, whole_words) ||
           (before.len > 0 && IS_ONE_OF(word, short_words));
}

bool name_looks_secret(Str name) {
    Str rest = str_tail(name, MAX_NAME_BYTES), last = {0};
    bool secret = false;
    for (Str word; rest.len > 0 && (word = take_word(&rest)).len > 0; last = word)
        secret = secret || word_is_secret(word, last);
    return secret && !IS_ONE_OF(last, descriptions);
}

static bool names_secret(const Json *string) {
    SCOPED(Buf) scratch = {0};
    return json_is(string, JSON_STRING) && name_looks_secret(json_string(string, &scratch));
}

bool member_is_secret(const Json *object, const Json *key) {
    return names_secret(key) ||
           (json_string_is(key, "value") &&
            (names_secret(json_get(object, "name")) || names_secret(json_get(object, "key"))));
}

bool follows_secret_flag(const Json *before, const Json *item) {
    return before && before->type == JSON_STRING && before->data[1] == '-' &&
           !memchr(before->data, '=', before->len) && !memchr(before->data, ' ', before->len) &&
           json_is(item, JSON_STRING) && item->data[1] != '-' && names_secret(before);
}
