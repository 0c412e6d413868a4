/* How secrets become known: as fingerprints, or from the members of a call. */
#include "protocol/json/splice.h"
#include "protocol/redact/redact.h"
#include "protocol/redact/redact_parts.h"

static void put_fingerprint(Buf *out, Str secret) {
    const char *salt = fingerprint_salt();
    buf_printf(out, "%zx %x %x %s %s;", secret.len, edge_of(secret.data), end_of(secret), salt,
               DIGEST_OF(str(salt), secret).hex);
}

char *secret_fingerprint(Str secret) {
    Buf fingerprint = {0};
    SCOPED(Buf) quoted = {0};
    if (secret.len < REDACT_MIN_SECRET)
        return NULL;
    put_fingerprint(&fingerprint, secret);
    /* Servers often answer with JSON inside a text, where the secret is escaped. */
    json_put_string(&quoted, secret);
    if (quoted.len - 2 != secret.len)
        put_fingerprint(&fingerprint, (Str){quoted.data + 1, quoted.len - 2});
    return buf_take(&fingerprint);
}

void fingerprints_of(Strings *fingerprints, List secrets) {
    LIST_EACH (secret, secrets) {
        char *fingerprint = secret_fingerprint(str(secret));
        if (fingerprint)
            strings_add_owned(fingerprints, fingerprint);
    }
}

static void learn_text(Redactor *redactor, Str text) {
    if (text.len < REDACT_MIN_SECRET || text.len > MAX_LEARNT_BYTES ||
        redactor->learnt.count == REDACT_MAX_LEARNT)
        return;
    VEC_EACH (value, &redactor->learnt)
        if (str_equal(buf_str(value), text))
            return;
    buf_put(vec_push(&redactor->learnt, (Buf){0}), text);
}

static void learn_string(Redactor *redactor, const Json *string) {
    SCOPED(Buf) scratch = {0};
    Str text = json_string(string, &scratch);
    LIST_EACH (scheme, LIST("Bearer ", "Basic "))
        if (str_equal(str_head(text, strlen(scheme)), str(scheme)))
            text = str_tail(text, text.len - strlen(scheme));
    learn_text(redactor, text);
    if (string->escaped)
        learn_text(redactor, (Str){string->data + 1, string->len - 2});
}

static void learn(Redactor *redactor, const Json *value, bool secret) {
    const Json *before = NULL;
    if (secret && json_is(value, JSON_STRING))
        learn_string(redactor, value);
    else if (secret && json_is(value, JSON_NUMBER))
        learn_text(redactor, json_raw(value));
    JSON_EACH_MEMBER (key, member, value)
        learn(redactor, member, secret || member_is_secret(value, key));
    JSON_EACH (item, value) {
        learn(redactor, item, secret || follows_secret_flag(before, item));
        before = item;
    }
}

void redactor_learn(Redactor *redactor, const Json *value) {
    learn(redactor, value, false);
}
