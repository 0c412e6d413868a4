#include "protocol/json/redact.h"

#include "protocol/json/redact_parts.h"
#include "protocol/json/splice.h"
#include "protocol/runtime/digest.h"
#include "protocol/runtime/map.h"

#include <stdio.h>

#define EDGE_BITS 12
#define SALT_DIGITS 32
#define MAX_LEARNT_BYTES (16 * KIB)

typedef struct Print {
    struct Print *next; /* with the same start */
    size_t length;
    unsigned end;
    char salt[SALT_DIGITS + 1];
    Digest digest;
} Print;

struct Redactor {
    const Redactor *parent;
    Print **by_start; /* NULL until it has a print */
    Map known;        /* prints, by their text */
    size_t longest;   /* of the prints */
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

static void put_print(Buf *out, Str secret) {
    static char salt[SALT_DIGITS + 1];
    if (!salt[0])
        random_hex(salt, sizeof(salt));
    buf_printf(out, "%zx %x %x %s %s;", secret.len, edge_of(secret.data), end_of(secret), salt,
               DIGEST_OF(str(salt), secret).hex);
}

char *secret_print(Str secret) {
    Buf print = {0};
    SCOPED(Buf) quoted = {0};
    if (secret.len < REDACT_MIN_SECRET)
        return NULL;
    put_print(&print, secret);
    /* Servers often answer with JSON inside a text, where the secret is escaped. */
    json_put_string(&quoted, secret);
    if (quoted.len - 2 != secret.len)
        put_print(&print, (Str){quoted.data + 1, quoted.len - 2});
    return buf_take(&print);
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

static void add_print(Redactor *redactor, Str text) {
    AUTO_FREE Print *print = NEW(Print);
    unsigned start;
    if (map_get(&redactor->known, text) ||
        sscanf(text.data, "%zx %x %x %32[0-9a-f] %64[0-9a-f]", &print->length, &start, &print->end,
               print->salt, print->digest.hex) != 5 ||
        print->length < REDACT_MIN_SECRET || start >> EDGE_BITS)
        return;
    if (!redactor->by_start)
        redactor->by_start = xalloc(sizeof(Print *) << EDGE_BITS);
    redactor->longest = MAX(redactor->longest, print->length);
    print->next = redactor->by_start[start];
    redactor->by_start[start] = print;
    map_put(&redactor->known, text, steal(&print));
}

void redactor_add_prints(Redactor *redactor, List prints) {
    LIST_EACH (text, prints)
        for (const char *at = text, *end; (end = strchr(at, ';')); at = end + 1)
            add_print(redactor, (Str){at, (size_t)(end - at)});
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

static void mark_prints(const Redactor *redactor, Marks *marks) {
    Str text = marks->text;
    size_t starts = MIN(marks->max, text.len - REDACT_MIN_SECRET + 1);
    for (size_t at = 0; at < starts; at++) {
        for (const Print *print = redactor->by_start[edge_of(text.data + at)]; print;
             print = print->next) {
            Str here = {text.data + at, print->length};
            if (here.len <= text.len - at && end_of(here) == print->end &&
                streq(DIGEST_OF(str(print->salt), here).hex, print->digest.hex))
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
            mark_prints(redactor, &marks);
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
