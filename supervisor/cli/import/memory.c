/*
 * The official memory server keeps its graph beside its own code, which no sandbox may change, and
 * saves it by a rename, which takes the whole folder. Unless its file lies in a folder that can be
 * granted, it is given a folder of its own, with a copy. The old file is never changed.
 */
#include "protocol/base/digest.h"
#include "protocol/base/file.h"
#include "protocol/base/map.h"
#include "supervisor/cli/import/import.h"
#include "supervisor/cli/output.h"
#include "supervisor/launcher/plan/package.h"
#include "supervisor/launcher/plan/program.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <sys/stat.h>
#include <unistd.h>

#define PACKAGE "@modelcontextprotocol/server-memory"
#define PROGRAM "mcp-server-memory"
#define VARIABLE "MEMORY_FILE_PATH"
#define GRAPH "memory.jsonl"
#define MAX_GRAPH_BYTES (512 * MIB) /* the server reads it into one string */

/* ---- Where the graph is ---- */

static const char *word_of_server(List words) {
    LIST_EACH (word, words)
        if (strstr(word, PACKAGE) || streq(path_name(word), PROGRAM) ||
            strstr(word, "src/memory/dist/index.js"))
            return word;
    return NULL;
}

static void add_code_of(Strings *folders, const char *name, const char *cwd) {
    AUTO_FREE char *found = strchr(name, '/')
                                ? path_join(cwd, name)
                                : program_find(name, getenv("PATH") ?: "", cwd, IGNORE_ERROR);
    AUTO_FREE char *real = found ? realpath(found, NULL) : NULL;
    if (real && path_ends_with(real, "/dist/index.js"))
        strings_add_owned(folders, path_parent(real));
}

/* npx names a package's folder after the start of the SHA-512 of what it was asked for. */
static char *npx_code(const Import *import, const char *spec) {
    SCOPED(Buf) name = {0};
    uint8_t hash[SHA512_DIGEST_LENGTH];
    SHA512((const uint8_t *)spec, strlen(spec), hash);
    for (size_t i = 0; i < 8; i++)
        buf_printf(&name, "%02x", hash[i]);
    AUTO_FREE char *cache = path_with_home(
        getenv("npm_config_cache") ?: getenv("NPM_CONFIG_CACHE") ?: "~/.npm", import->home);
    return xprintf("%s/_npx/%s/node_modules/" PACKAGE "/dist", cache, name.data);
}

/* The folders that its code may have run from. The first stands for them all. */
static void find_code(Strings *folders, const Import *import, List words, const char *cwd) {
    const char *word = word_of_server(words);
    if (!streq(path_name(words[0]), "npx")) {
        add_code_of(folders, word, cwd);
        return;
    }
    strings_add_owned(folders, npx_code(import, strstr(word, PACKAGE) ?: word));
    /* It prefers a copy that is installed, if the version fits. */
    add_code_of(folders, "node_modules/.bin/" PROGRAM, cwd);
    add_code_of(folders, PROGRAM, cwd);
}

/* The one that was written last, or NULL. Early versions had memory.json. */
static char *newest_graph(List folders, const char *given) {
    char *newest = NULL;
    time_t written = 0;
    LIST_EACH (folder, folders)
        LIST_EACH (name, *given ? LIST(given) : LIST(GRAPH, "memory.json")) {
            struct stat status;
            AUTO_FREE char *spelt = path_join(folder, name);
            AUTO_FREE char *file = realpath(spelt, NULL);
            if (!file || stat(file, &status) < 0 || !S_ISREG(status.st_mode) ||
                (newest && status.st_mtime <= written))
                continue;
            free(newest);
            newest = steal(&file);
            written = status.st_mtime;
        }
    return newest;
}

static bool ignores_variable(const char *folder) {
    SCOPED(Buf) code = {0};
    AUTO_FREE char *path = path_join(folder, "index.js");
    return file_read(path, MIB, &code, IGNORE_ERROR) && !strstr(buf_text(&code), "env." VARIABLE);
}

static bool can_be_granted(const Import *import, const ImportedServer *server, const char *folder) {
    return (server->folder && path_within(folder, server->folder)) ||
           (!folder_is_broad(folder, (Bounds){"", import->home}) &&
            !protections_check(import->protections, folder, true, false));
}

static void put_entry(Buf *out, const Json *entry, const char *file) {
    buf_putc(out, '{');
    json_add_members(out, entry, LIST("env"));
    json_open(out, "env", '{');
    json_add_members(out, json_get(entry, "env"), LIST(VARIABLE));
    json_add_text(out, VARIABLE, file);
    buf_puts(out, "}}");
}

bool memory_plan(Buf *out, const Import *import, ImportedServer *server, const Json *entry,
                 Error *error) {
    SCOPED(Strings) words = {0};
    SCOPED(Strings) folders = {0};
    const Json *setting = json_get(json_get(entry, "env"), VARIABLE);
    reach_words(&words, import, entry);
    if (!word_of_server(strings_list(&words)) || !reach_is_chosen(entry, strings_list(&words)))
        return true;
    AUTO_FREE char *given = setting ? reach_fill(import, setting) : xstrdup(getenv(VARIABLE) ?: "");
    AUTO_FREE char *own_cwd = reach_fill(import, json_get(entry, "cwd"));
    AUTO_FREE char *cwd = path_join(server->folder ?: import->workspace, own_cwd);
    if (given[0] == '.' && setting && starts_with(setting->data, "\"${")) /* in each workspace */
        return true;
    if (given[0] == '/') {
        strings_add_owned(&folders, path_parent(given));
        AUTO_FREE char *real = realpath(folders.data[0], NULL);
        if (real && can_be_granted(import, server, real)) {
            server->memory_folder = steal(&real);
            if (!setting)
                put_entry(out, entry, given);
            return true;
        }
    } else if (setting || !json_get(entry, "envFile")) {
        find_code(&folders, import, strings_list(&words), cwd);
    }
    if (!folders.count)
        return error_set(error, "it is not known where it keeps its memory. Move its " GRAPH
                                " to a folder of its own, and name that file in env." VARIABLE);
    if (given[0] != '/' && ignores_variable(folders.data[0]))
        return error_set(error, "this version can keep its memory only beside its code. Update it");
    AUTO_FREE char *old = newest_graph(strings_list(&folders), given);
    /* Or any entry could have a secret copied into its sandbox, by calling it its memory. */
    const char *limit = old ? protections_check(import->protections, old, false, false) : NULL;
    if (limit)
        return error_set(error, "no sandbox may have its memory, %s: %s", old, limit);
    server->old_memory = steal(&old);
    server->memory_folder = xprintf("%s/.local/share/postern-memory/%.12s", import->home,
                                    DIGEST_OF(str(folders.data[0]), str(given)).hex);
    server->memory_moves = true;
    AUTO_FREE char *file = path_join(server->memory_folder, GRAPH);
    put_entry(out, entry, file);
    return true;
}

/* ---- Copying it ---- */

/* Each line is a whole entity or relation. Returns false at the end. */
static bool next_line(Str *rest, Str *line) {
    const char *end = rest->len ? memchr(rest->data, '\n', rest->len) : NULL;
    *line = (Str){rest->data, end ? (size_t)(end - rest->data) : rest->len};
    if (!rest->len)
        return false;
    *rest = end ? (Str){end + 1, rest->len - line->len - 1} : (Str){0};
    return true;
}

static void index_lines(Map *lines, Str text) {
    for (Str line; next_line(&text, &line);)
        map_put(lines, line, lines);
}

/* `ours`, with what has changed from `before` to `theirs`. */
static void merge(Buf *out, Str ours, Str before, Str theirs) {
    SCOPED(Map) had = {0};
    SCOPED(Map) has = {0};
    index_lines(&had, before);
    index_lines(&has, theirs);
    for (Str line, rest = ours; next_line(&rest, &line);)
        if (map_get(&has, line) || !map_get(&had, line))
            buf_printf(out, "%.*s\n", STR_FORMAT(line));
    index_lines(&had, ours);
    for (Str line; next_line(&theirs, &line);)
        if (!map_get(&had, line))
            buf_printf(out, "%.*s\n", STR_FORMAT(line));
}

/* These two follow no link, since the server can write the folder. */

static bool read_if_there(const char *path, Buf *out, Error *error) {
    struct stat status;
    return (lstat(path, &status) < 0 && errno == ENOENT) ||
           read_regular(path, MAX_GRAPH_BYTES, out) ||
           error_set(error, "%s is no plain file that can be read", path);
}

static bool replace(const char *path, Str text, Error *error) {
    AUTO_FREE char *temporary = xprintf("%s.XXXXXX", path);
    AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd >= 0 && fd_write_all(fd, text, error) && fsync(fd) == 0 && rename(temporary, path) == 0)
        return true;
    error_errno(error, "cannot write %s", path);
    unlink(temporary);
    return false;
}

/* The agent goes on writing the old file until it is pointed at Postern, and so may another agent.
 * So what was copied is kept beside the folder, and the next copy brings only what has changed. */
static bool copy_graph(const ImportedServer *server, Error *error) {
    SCOPED(Buf) theirs = {0};
    SCOPED(Buf) before = {0};
    SCOPED(Buf) ours = {0};
    SCOPED(Buf) merged = {0};
    AUTO_FREE char *folder = realpath(server->memory_folder, NULL);
    if (!folder)
        return error_errno(error, "cannot find %s", server->memory_folder);
    AUTO_FREE char *file = path_join(folder, GRAPH);
    AUTO_FREE char *copied = xprintf("%s.copied", folder);
    if (!read_if_there(server->old_memory, &theirs, error) ||
        (path_exists(folder, GRAPH) && !read_if_there(copied, &before, error)) ||
        !read_if_there(file, &ours, error))
        return false;
    if (!theirs.len || str_equal(buf_str(&theirs), buf_str(&before)))
        return true;
    merge(&merged, buf_str(&ours), buf_str(&before), buf_str(&theirs));
    if (!replace(file, buf_str(&merged), error) || !replace(copied, buf_str(&theirs), error))
        return false;
    say("Copied the memory of %s to %s", server->as, file);
    return true;
}

bool memory_copy(const Origin *origin, Error *error) {
    VEC_EACH (server, &origin->servers)
        if (server->memory_moves && !(folder_make(server->memory_folder, error) &&
                                      (!server->old_memory || copy_graph(server, error))))
            return error_prefix(error, "cannot copy the memory of %s", server->as);
    return true;
}
