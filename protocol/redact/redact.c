#include "protocol/redact/redact.h"

#include "protocol/base/digest.h"
#include "protocol/base/map.h"
#include "protocol/json/splice.h"
#include "protocol/redact/redact_parts.h"

#include <stdio.h>

#define EDGE_BITS 12
#define SALT_DIGITS 32
#define MAX_LEARNT_BYTES (16 * KIB)

typedef struct Fingerprint {
    struct Fingerprint *next; /* with the same start */
    size_t length;
    unsigned end;
    char salt[SALT_DIGITS + 1];
    Digest digest;
} Fingerprint;

struct Redactor {
    const Redactor *parent;
    Fingerprint **by_start; /* NULL until it has a fingerprint */
    Map known;              /* fingerprints, by their text */
    size_t longest;         /* of the fingerprints */
    VEC(Buf) learnt;
};

/* A few bits of the REDACT_MIN_SECRET bytes here: enough to rule out nearly every place. */
static unsigned edge_of(const char *at) {
    uint32_t first;
    uint16_t second;
    memcpy(&first, at, sizeof(first));
    memcpy(&second, at + sizeof(first), sizeof(second));
    return (unsigned)((((uint64_t)second << 32 | first) * 0x9e3779b97f4a7c15) >> (64 - EDGE_BITS));
}

static unsigned end_of(Str secret) {
    return edge_of(secret.data + secret.len - REDACT_MIN_SECRET);
}

static char shared_salt[SALT_DIGITS + 1];

const char *fingerprint_salt(void) {
    if (!shared_salt[0])
        random_hex(shared_salt, sizeof(shared_salt));
    return shared_salt;
}

void fingerprint_salt_set(const char *salt) {
    memcpy(shared_salt, salt, strnlen(salt, SALT_DIGITS));
}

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

Redactor *redactor_new(const Redactor *parent) {
    Redactor *redactor = NEW(Redactor);
    redactor->parent = parent;
    return redactor;
}

void redactor_free(Redactor *redactor) {
    if (!redactor)
        return;
    map_free_values(&redactor->known);
    VEC_EACH (value, &redactor->learnt)
        buf_clear(value);
    vec_clear(&redactor->learnt);
    free(redactor->by_start);
    free(redactor);
}

static void add_fingerprint(Redactor *redactor, Str text) {
    AUTO_FREE Fingerprint *fingerprint = NEW(Fingerprint);
    unsigned start;
    if (map_get(&redactor->known, text) ||
        sscanf(text.data, "%zx %x %x %32[0-9a-f] %64[0-9a-f]", &fingerprint->length, &start,
               &fingerprint->end, fingerprint->salt, fingerprint->digest.hex) != 5 ||
        fingerprint->length < REDACT_MIN_SECRET || start >> EDGE_BITS)
        return;
    if (!redactor->by_start)
        redactor->by_start = xalloc(sizeof(Fingerprint *) << EDGE_BITS);
    redactor->longest = MAX(redactor->longest, fingerprint->length);
    fingerprint->next = redactor->by_start[start];
    redactor->by_start[start] = fingerprint;
    map_put(&redactor->known, text, steal(&fingerprint));
}

void redactor_add_fingerprints(Redactor *redactor, List fingerprints) {
    LIST_EACH (text, fingerprints)
        for (const char *at = text, *end; (end = strchr(at, ';')); at = end + 1)
            add_fingerprint(redactor, (Str){at, (size_t)(end - at)});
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

static void mark_fingerprints(const Redactor *redactor, Marks *marks) {
    Str text = marks->text;
    size_t starts = MIN(marks->max, text.len - REDACT_MIN_SECRET + 1);
    for (size_t at = 0; at < starts; at++) {
        for (const Fingerprint *fingerprint = redactor->by_start[edge_of(text.data + at)];
             fingerprint; fingerprint = fingerprint->next) {
            Str here = {text.data + at, fingerprint->length};
            if (here.len <= text.len - at && end_of(here) == fingerprint->end &&
                streq(DIGEST_OF(str(fingerprint->salt), here).hex, fingerprint->digest.hex))
                marks_set(marks, at, at + here.len);
        }
    }
}

static void mark_learnt(Str value, Marks *marks) {
    const char *start = marks->text.data;
    const char *end = start + MIN(marks->text.len, marks->max + value.len - 1);
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), value.data, value.len));
         at += value.len)
        marks_set(marks, (size_t)(at - start), (size_t)(at - start) + value.len);
}

Marks marks_find(const Redactor *redactor, Str text, size_t max) {
    Marks marks = {text, str_head(text, max).len, NULL};
    if (text.len < REDACT_MIN_SECRET)
        return marks;
    for (; redactor; redactor = redactor->parent) {
        if (redactor->by_start)
            mark_fingerprints(redactor, &marks);
        VEC_EACH (value, &redactor->learnt)
            mark_learnt(buf_str(value), &marks);
    }
    marks_add_shapes(&marks);
    return marks;
}

void marks_put(Buf *out, const Marks *marks) {
    const char *flags = marks->secret;
    for (size_t at = 0; at < marks->max;) {
        const char *next = flags ? memchr(flags + at, !flags[at], marks->max - at) : NULL;
        size_t end = next ? (size_t)(next - flags) : marks->max;
        buf_put(out, flags && flags[at] ? str(REDACTED) : (Str){marks->text.data + at, end - at});
        at = end;
    }
}

bool redact_text_head(const Redactor *redactor, Buf *out, Str text, size_t max) {
    Marks marks = marks_find(redactor, text, max);
    AUTO_FREE char *found = marks.secret;
    marks_put(out, &marks);
    return found;
}

size_t redact_reach(const Redactor *redactor) {
    size_t reach = MAX_LEARNT_BYTES;
    for (; redactor; redactor = redactor->parent)
        reach = MAX(reach, redactor->longest);
    return reach;
}

bool redact_text(const Redactor *redactor, Buf *out, Str text) {
    return redact_text_head(redactor, out, text, text.len);
}
