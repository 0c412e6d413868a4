/* A file as people save it: JSON with comments, trailing commas and a byte order mark. */
#pragma once

#include "protocol/json/json.h"

#define SOURCE_MAX_BYTES (16 * MIB)

/* A zeroed Source is ready. */
typedef struct Source {
    char *path;
    Buf bytes; /* as read */
    Buf text;  /* strict JSON, with every token at its offset in `bytes` */
    VEC(uint32_t) line_starts;
    JsonDoc doc;
    const Json *root; /* NULL if the file is missing or holds no value */
} Source;

bool source_load(Source *source, const char *path, bool optional, Error *error);
/* The same for text in memory. `path` only names it in errors. */
bool source_parse(Source *source, const char *path, Str bytes, Error *error);
void source_clear(Source *source);
DEFINE_SCOPED(Source, source_clear)
size_t source_line(const Source *source, const Json *node);
/* Returns false, with "FILE:LINE:COLUMN: " and the cause. */
bool source_fail(const Source *source, const Json *at, Error *error, const char *format, ...)
    PRINTF(4, 5);

/* The position of a string in `words`, or `otherwise`. */
int word_index(const Json *node, List words, int otherwise);
/* Appends each string of a checked list, which may be NULL. */
void append_texts(Strings *target, const Json *list);
