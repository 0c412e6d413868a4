/* Tables that say what a JSON file may hold, and the two walks over them: to check and to copy. */
#pragma once

#include "protocol/config/source.h"

#define MAX_NAME_BYTES 256
#define MAX_SECONDS (30 * 86400)

typedef enum Shape {
    SHAPE_IGNORED, /* another program's key: neither checked nor copied */
    SHAPE_ANY,     /* left to `check` */
    SHAPE_BOOL,
    SHAPE_TEXT,
    SHAPE_SCALAR, /* a string, or a number or boolean that stands for its own spelling */
    SHAPE_WORD,
    SHAPE_SECONDS,
    SHAPE_COUNT,
    SHAPE_LIST,
    SHAPE_MAP, /* an object whose keys the user picks */
    SHAPE_OBJECT,
} Shape;

typedef enum KeyFlag {
    KEY_PRIVATE = 1 << 0,  /* never shared with a child */
    KEY_APART = 1 << 1,    /* not copied with its object */
    KEY_OR_NULL = 1 << 2,  /* null is the same as absence */
    KEY_OR_FALSE = 1 << 3, /* of an object: a boolean switches the whole of it */
    KEY_FILLED = 1 << 4,   /* of a string: not empty */
    KEY_OPEN = 1 << 5,     /* of an object: it is another program's, so unknown keys pass */
    KEY_MARKS = 1 << 6,    /* only other programs write this key, so its object is open */
    KEY_BLANKED = 1 << 7,  /* of a string: a child learns only that it is there */
} KeyFlag;

typedef struct Checker {
    const Source *source;
    Error *error;
} Checker;

typedef struct Key {
    const char *name; /* NULL ends a table */
    Shape shape;
    unsigned flags;
    /* An object's table, or the one Key for each element of a list or map. */
    const struct Key *inner;
    const struct Key *more; /* an object's second table */
    List words;
    double min, max; /* a number's range; `max` also bounds a list or map */
    /* Runs last, once all below the value has passed. */
    bool (*check)(const Checker *checker, const Json *value);
} Key;

#define checker_fail(checker, at, ...)                                                             \
    source_fail((checker)->source, at, (checker)->error, __VA_ARGS__)
/* For "%.*s": a string as it is written, quotes and all, cut short. */
#define QUOTED(node) STR_FORMAT(str_head(json_raw(node), 80))

/* Fails at the first of `keys` that the object lacks. */
bool checker_needs(const Checker *checker, const Json *object, const char *label, List keys);

bool key_check(const Key *key, const Json *value, const Checker *checker);
/* Appends a checked value on one line, without what is ignored, null or apart. */
void key_copy(Buf *out, const Key *key, const Json *value, bool with_private);
/* Whether Postern does anything with this member of the object. */
bool key_is_read(const Key *object, const Json *name);
/* Whether a key, such as "description", holds a remark for people. */
bool key_is_note(const Json *name);
