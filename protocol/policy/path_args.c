#include "protocol/policy/path_args.h"

#include "protocol/config/pattern.h"

#include <ctype.h>
#include <limits.h>

#define MAX_KEY_BYTES 128
#define MAX_USUAL_BYTES 20

/* In lower case, without "_" and "-". Sorted. */
static const char *const usual_names[] = {
    "absolutepath",     "cwd",           "destinationpath", "dir",          "directories",
    "directory",        "directorypath", "dirpath",         "file",         "filename",
    "filenames",        "filepath",      "filepaths",       "files",        "folder",
    "inputfile",        "inputpath",     "newpath",         "notebookpath", "oldpath",
    "outputdir",        "outputfile",    "outputpath",      "path",         "paths",
    "relativepath",     "repopath",      "sourcepath",      "targetpath",   "workdir",
    "workingdirectory",
};

/* Takes one letter, in lower case. Go also reads the Kelvin sign as k, and the long s as s. */
static char take_folded(Str *text) {
    uint32_t letter = (unsigned char)text->data[0];
    size_t size = letter < 0x80 ? 1 : utf8_decode(*text, &letter);
    bool special = size > 1 && (letter == 0x212a || letter == 0x17f);
    char folded =
        special ? (letter == 0x17f ? 's' : 'k') : (char)tolower((unsigned char)*text->data);
    size = special ? size : 1;
    *text = (Str){text->data + size, text->len - size};
    return folded;
}

KeyMatch key_match(const Json *key, const char *dotted, const char **rest) {
    SCOPED(Buf) scratch = {0};
    Str name = json_string(key, &scratch), left = name, wanted = str(dotted);
    while (left.len && left.data[0])
        if (wanted.len == 0 || take_folded(&left) != take_folded(&wanted))
            return KEY_DIFFERS;
    if (wanted.len && wanted.data[0] != '.')
        return KEY_DIFFERS;
    *rest = wanted.len ? wanted.data + 1 : NULL;
    return str_equal(name, (Str){dotted, (size_t)(wanted.data - dotted)}) ? KEY_SAME
                                                                          : KEY_LOOKALIKE;
}

bool is_web_address(const char *text) {
    /* A server that takes "http://x/../../y" for a relative path opens y. */
    return has_http_scheme(text) && !path_climbs(text);
}

static bool is_full(const PathArgs *args) {
    return args->count + args->addresses.count > PATH_ARGS_MAX;
}

/* The keys that lead to a value, innermost first. */
typedef struct KeyPath {
    const Json *key;
    const struct KeyPath *parent;
} KeyPath;

static void key_path_put(Buf *out, const KeyPath *key_path) {
    if (!key_path)
        return;
    key_path_put(out, key_path->parent);
    if (key_path->parent)
        buf_putc(out, '.');
    Str spelt = {key_path->key->data + 1, key_path->key->len - 2};
    buf_put(out, str_head(spelt, MAX_KEY_BYTES - MIN(out->len, MAX_KEY_BYTES)));
}

static void add_path(PathArgs *out, const Json *value, const KeyPath *key_path, bool judgeable) {
    AUTO_FREE char *text = judgeable ? json_cstring(value) : NULL;
    if (text && is_web_address(text)) {
        strings_add_owned(&out->addresses, xprintf("./%s", text));
        return;
    }
    SCOPED(Buf) key = {0};
    key_path_put(&key, key_path);
    vec_push(out, (PathArg){value, xstrdup(buf_text(&key)), steal(&text)});
}

/* `dotted` is what is left of a name in pathArgs, or NULL once `value` is that argument. */
static void find_named(PathArgs *out, const Json *value, const char *dotted,
                       const KeyPath *key_path) {
    if (is_full(out) || json_is(value, JSON_NULL))
        return;
    if (json_is(value, JSON_ARRAY)) {
        JSON_EACH (item, value)
            find_named(out, item, dotted, key_path);
        return;
    }
    if (!dotted) {
        add_path(out, value, key_path, true);
        return;
    }
    JSON_EACH_MEMBER (key, member, value) {
        const char *rest;
        KeyMatch match = key_match(key, dotted, &rest);
        if (match == KEY_SAME)
            find_named(out, member, rest, &(KeyPath){key, key_path});
        else if (match == KEY_LOOKALIKE && !is_full(out))
            add_path(out, member, &(KeyPath){key, key_path}, false);
    }
}

static int name_compare(const void *name, const void *entry) {
    return strcmp(name, *(const char *const *)entry);
}

/* Every spelling of a usual name is checked, since none was declared to be the right one. */
static bool is_usual(const Json *key, bool at_top) {
    SCOPED(Buf) scratch = {0};
    char name[MAX_USUAL_BYTES + 1];
    size_t length = 0;
    for (Str left = json_string(key, &scratch); left.len && left.data[0];) {
        char letter = take_folded(&left);
        if (length == MAX_USUAL_BYTES)
            return false;
        if (letter != '_' && letter != '-')
            name[length++] = letter;
    }
    name[length] = '\0';
    /* Deeper down these two are more often data, such as a cell's code or a graph's edge. */
    if (streq(name, "source") || streq(name, "destination"))
        return at_top;
    return bsearch(name, usual_names, COUNT(usual_names), sizeof(*usual_names), name_compare);
}

static void find_usual(PathArgs *out, const Json *value, bool named, const KeyPath *key_path) {
    if (is_full(out))
        return;
    if (named && json_is(value, JSON_STRING))
        add_path(out, value, key_path, true);
    JSON_EACH (item, value)
        find_usual(out, item, named, key_path);
    JSON_EACH_MEMBER (key, member, value)
        find_usual(out, member, member->type >= JSON_STRING && is_usual(key, !key_path),
                   &(KeyPath){key, key_path});
}

static int place_compare(const void *a, const void *b) {
    const Json *left = ((const PathArg *)a)->value, *right = ((const PathArg *)b)->value;
    return (left > right) - (left < right);
}

void path_args_find(PathArgs *out, const ServerConfig *server, const Json *arguments) {
    if (!json_is(arguments, JSON_OBJECT))
        return;
    if (!server->path_args.given && server->sandbox.enabled && !server->remote)
        find_usual(out, arguments, false, NULL);
    VEC_EACH (name, &server->path_args.names)
        find_named(out, arguments, *name, NULL);
    if (out->count > 1)
        qsort(out->data, out->count, sizeof(*out->data), place_compare);
}

static bool is_anchored(const char *path) {
    return path[0] == '/' || path_is_in_home(path) || strncasecmp(path, "file:", 5) == 0;
}

char *path_from_cwd(const char *cwd, const char *path) {
    return cwd && !is_anchored(path) ? xprintf("%s/%s", cwd, path) : NULL;
}

/* A server that knows neither "~" nor file: opens such a path in a folder of that name. */
static void add_literal_reading(PathArgs *args, PathArg *arg) {
    if (!arg->text || arg->text[0] == '/' || !is_anchored(arg->text))
        return;
    size_t depth = 0, reach = strlen(arg->text);
    for (const char *at = arg->text; *(at += strspn(at, "/"));) {
        Str part = {at, strcspn(at, "/")};
        at += part.len;
        if (str_equal(part, str(".."))) {
            arg->climbs_out |= depth <= 1;
            depth -= depth > 0;
        } else if (!str_equal(part, str("."))) {
            depth++;
        }
        /* No file has such a name, though a URI's escapes may need one. */
        if (part.len > NAME_MAX && !path_climbs(arg->text))
            reach = MIN(reach, (size_t)(part.data - arg->text));
    }
    strings_add_owned(&args->addresses, xprintf("./%.*s", (int)reach, arg->text));
}

void path_args_add_readings(PathArgs *args, const char *cwd) {
    VEC_EACH (arg, args)
        add_literal_reading(args, arg);
    if (!cwd)
        return;
    PathArgs both = {.addresses = args->addresses};
    for (size_t i = 0, count = both.addresses.count; i < count; i++)
        strings_add_owned(&both.addresses, path_from_cwd(cwd, both.addresses.data[i]));
    VEC_EACH (arg, args) {
        char *other = arg->text ? path_from_cwd(cwd, arg->text) : NULL;
        if (other)
            vec_push(&both, (PathArg){arg->value, xstrdup(arg->key), other, true});
        vec_push(&both, *arg);
    }
    vec_clear(args);
    *args = both;
}

void path_args_clear(PathArgs *args) {
    VEC_EACH (arg, args) {
        free(arg->key);
        free(arg->text);
    }
    vec_clear(args);
    strings_clear(&args->addresses);
}

bool path_args_has(const PathArgs *args, const Json *value) {
    return args->count && bsearch(&(PathArg){.value = value}, args->data, args->count,
                                  sizeof(*args->data), place_compare);
}
