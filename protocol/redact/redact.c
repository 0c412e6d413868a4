#include "protocol/redact/redact.h"

#include "protocol/base/digest.h"
#include "protocol/base/map.h"
#include "protocol/json/splice.h"
#include "protocol/redact/redact_parts.h"

#include <stdio.h>

static char shared_salt[SALT_DIGITS + 1];

const char *fingerprint_salt(void) {
    if (!shared_salt[0])
        random_hex(shared_salt, sizeof(shared_salt));
    return shared_salt;
}

void fingerprint_salt_set(const char *salt) {
    memcpy(shared_salt, salt, strnlen(salt, SALT_DIGITS));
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

Str redacted_head(const Redactor *redactor, Str text, size_t max, Buf *scratch) {
    Marks marks = marks_find(redactor, text, max);
    AUTO_FREE char *found = marks.secret;
    if (!found)
        return (Str){text.data, marks.max};
    marks_put(scratch, &marks);
    return buf_str(scratch);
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
