/* Cuts text into the terms that search compares. No locale is involved. */
#pragma once

#include "protocol/base/text.h"

typedef void TermVisit(Str term, void *context);

/*
 * Words lose their case, accents and English endings. One like "listPRs2" gives each of its parts
 * and the whole. Scripts without spaces give each character and each pair.
 */
void terms_each(Str text, TermVisit *visit, void *context);
/* Appends only the letters and digits, folded: "Read-File" and "read_file" come out the same. */
void terms_put_folded(Buf *out, Str text);
