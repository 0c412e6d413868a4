/* Finding arguments in a call: by a dotted name, and those that are paths. */
#pragma once

#include "protocol/config/config.h"

#define PATH_ARGS_MAX 1000

typedef enum KeyMatch {
    KEY_DIFFERS,
    KEY_LOOKALIKE, /* some servers read it as that name: they ignore case, or stop at a NUL */
    KEY_SAME,
} KeyMatch;

/* Holds an object's key against the start of a dotted name. Unless it differs, *rest is what
 * follows the next dot, or NULL at the name's end. A key may itself have dots. */
KeyMatch key_match(const Json *key, const char *dotted, const char **rest);

typedef struct PathArg {
    const Json *value;
    char *key;       /* dotted; long keys are cut */
    char *text;      /* NULL if it cannot be judged */
    bool from_cwd;   /* the second reading of a relative path */
    bool climbs_out; /* of the folder "~" or "file:", if it is read as a relative path */
} PathArg;

/* In the order of the call's text. Finding stops at one past PATH_ARGS_MAX. */
typedef struct PathArgs {
    PathArg *data;
    size_t count, cap;
    Strings addresses; /* web addresses in their place, each spelt as a relative path */
} PathArgs;

/* Those that `server` lists in pathArgs or, for a sandboxed one that lists none, the usual ones. */
void path_args_find(PathArgs *out, const ServerConfig *server, const Json *arguments);
/* Servers start a relative path either at their working folder or at their first root. Where the
 * two differ, this adds the reading from `cwd` before each such path. It also adds to
 * `addresses` each path that starts with "~" or "file:". */
void path_args_add_readings(PathArgs *args, const char *cwd);
/* The path as read from `cwd`. NULL without one, or if the path is not relative. */
char *path_from_cwd(const char *cwd, const char *path);
void path_args_clear(PathArgs *args);
DEFINE_SCOPED(PathArgs, path_args_clear)
bool path_args_has(const PathArgs *args, const Json *value);
/* Whether the text is plainly an http(s) URL, and so no path. */
bool is_web_address(const char *text);
