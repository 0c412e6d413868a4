/* Records in words. Everything in them is foreign text, and stays text on a terminal. */
#pragma once

#include "protocol/json/json.h"

/* "Label    text" on a line. */
void format_text_put_field(Buf *out, const char *label, Str text);
/* All that a `call` or `call.begin` record says. */
void format_text_put_call(Buf *out, const Json *record);
/* One line for any record. */
void format_text_put_event(Buf *out, const Json *record);
/* The same without indent or line break, for a list of many runs' records. */
void format_text_put_line(Buf *out, const Json *record);
/* A heading, and the value indented below it. */
void format_text_put_section(Buf *out, const char *heading, const Json *value);
