/*
 * Names and content are bytes, and JSON holds only UTF-8. So for the console's page, a byte that is
 * no part of a character is spelt as U+FFFD and two hexadecimal digits, and so is each byte of a
 * U+FFFD. Other text is its own spelling, and no two texts have the same.
 */
#pragma once

#include "protocol/base/text.h"

/* Adds a quoted JSON string. */
void json_put_spelt(Buf *out, Str bytes);
void json_add_spelt(Buf *out, const char *key, Str bytes);
char *unspell(const char *spelt);
