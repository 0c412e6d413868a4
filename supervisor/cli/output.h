/* Printing for people and for programs. No foreign text printed here can drive a terminal. */
#pragma once

#include "protocol/json/splice.h"

#include <stdio.h>

/* One line on stdout. Line breaks and control characters in it are made visible. */
void say(const char *format, ...) PRINTF(1, 2);
void say_nothing(void);
/* Each line of `text`, after `margin`, which ends in a space. On a terminal a long line goes on in
 * the next row, with ">" for that space. */
void say_lines(const char *margin, Str text);
/* A value, indented, with `margin` before each line. */
void say_json(const char *margin, const Json *value);
/* A program's output: its own bytes for a file or pipe, and made visible for a terminal. */
void print_foreign(FILE *stream, Str text);
/* The content of a tool's result, in the same way. */
void print_content(FILE *stream, const Json *result);
/* Valid JSON on stdout: on one line for a file or pipe, and indented for a terminal. */
void print_json(Str text);
/* Logs the error, and returns EXIT_FAILURE. */
int fail(const Error *error);

/* From one to the other, what is said or tabled is kept and not printed, laid out for `columns`. */
void output_capture(size_t columns);
char *output_captured(void);

/* A member as text for display: a string's own, any other value's JSON, "" if it is absent or null.
 * It lasts until `keep` is cleared. */
const char *member_text(Strings *keep, const Json *object, const char *key);
/* The first line, cut to `max` bytes, and "..." if anything was left out. */
char *summary_of(Str text, size_t max);

/* Rows that print in aligned columns. */
typedef struct Table {
    unsigned indent;
    VEC(Strings) rows;
} Table;

void table_add(Table *table, List cells);
/* A short label, and text that keeps to the second column, wrapped to fit a terminal. */
void table_add_prose(Table *table, const char *label, const char *text);
void table_print(const Table *table);
void table_clear(Table *table);
DEFINE_SCOPED(Table, table_clear)
