/* The parser's search for a key that an object has twice. */
#pragma once

#include "protocol/json/json.h"

/* The later of two keys that are equal after unescaping, or NULL. */
const Json *json_find_duplicate(const Json *object);
/* Of unescaped bytes. It is quick, and no defence against chosen keys. */
uint32_t json_hash_key(Str bytes);
