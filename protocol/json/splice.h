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
/* `"key":`. The key is Postern's own, and needs no escapes. */
void json_put_key(Buf *out, const char *key);
/* Adds `"key":{` or `"key":[`. */
void json_open(Buf *out, const char *key, char bracket);
/* Adds members that are already JSON, without their braces. */
void json_add_spliced(Buf *out, Str members);
void json_add_string(Buf *out, const char *key, Str text);
/* Adds nothing if `text` is NULL. */
void json_add_text(Buf *out, const char *key, const char *text);
void json_add_number(Buf *out, const char *key, uint64_t number);
void json_add_bool(Buf *out, const char *key, bool value);
void json_add_list(Buf *out, const char *key, List list);
/* Adds nothing if `json` is empty. */
void json_add_raw(Buf *out, const char *key, Str json);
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
