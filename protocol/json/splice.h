/*
 * Writing JSON around foreign values, which must keep their bytes. JSON that is wholly Postern's
 * own, and off the path of a call, is made with cJSON.
 *
 * Open and close objects and arrays with buf_putc(). The functions that add a key or an element
 * put the comma before it where one is due.
 */
#pragma once

#include "protocol/json/json.h"

#include <cjson/cJSON.h>

DEFINE_AUTO(cJSON, cJSON_Delete)

/* A quoted string. Bytes that are not valid UTF-8 become U+FFFD. */
void json_put_string(Buf *out, Str text);
/* Call before an array's element. */
void json_put_comma(Buf *out);
/* Adds members that are already JSON, without their braces. */
void json_add_spliced(Buf *out, Str members);

/* `"key":`, then `json`. The key is Postern's own, and needs no escapes. Those below are inline so
 * that the compiler knows its length. */
void json_put_key_and(Buf *out, Str key, Str json);
static inline UNUSED void json_put_key(Buf *out, const char *key) {
    json_put_key_and(out, str(key), (Str){0});
}
/* Adds `"key":{` or `"key":[`. */
static inline UNUSED void json_open(Buf *out, const char *key, char bracket) {
    json_put_key_and(out, str(key), str(bracket == '{' ? "{" : "["));
}
static inline UNUSED void json_add_string(Buf *out, const char *key, Str text) {
    json_put_key(out, key);
    json_put_string(out, text);
}
/* Adds nothing if `text` is NULL. */
static inline UNUSED void json_add_text(Buf *out, const char *key, const char *text) {
    if (text)
        json_add_string(out, key, str(text));
}
static inline UNUSED void json_add_number(Buf *out, const char *key, uint64_t number) {
    json_put_key(out, key);
    buf_put_number(out, number);
}
static inline UNUSED void json_add_bool(Buf *out, const char *key, bool value) {
    json_put_key_and(out, str(key), value ? str("true") : str("false"));
}
/* Adds nothing if `json` is empty. */
static inline UNUSED void json_add_raw(Buf *out, const char *key, Str json) {
    if (json.len)
        json_put_key_and(out, str(key), json);
}
void json_add_list(Buf *out, const char *key, List list);
void json_add_member(Buf *out, const Json *key, const Json *value);
/* Copies an object's members as they are, but for those named in `except`. */
void json_add_members(Buf *out, const Json *object, List except);
/* The members of an object's text, for json_add_spliced(). */
Str json_inside(Str object);

/* One spelling for a value, to hash: sorted keys, plain escapes, no space. Numbers keep theirs. */
void json_put_canonical(Buf *out, const Json *value);
/* On one line, with every token as it was. */
void json_put_compact(Buf *out, const Json *value);
/* For a terminal: indented, with what buf_put_visible() hides made visible. */
void json_put_pretty(Buf *out, const Json *value, unsigned indent);
/* Prints a cJSON tree on one line. */
void json_put_tree(Buf *out, const cJSON *tree);
