/* Reading the config and the guardrails. config_plan.c checks what they say. */
#include "protocol/config/config_file.h"

#include "protocol/json/splice.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#define SUFFIX ".json"

bool guardrails_refuse(Error *error) {
    const Error cause = *error;
    return error_set(error, "%s (Postern does not run without its guardrails)", cause.text);
}

/* NULL if there is none. */
static const char *named_guardrails(void) {
    const char *path = getenv(GUARDRAILS_VARIABLE);
    return path && *path ? path : NULL;
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

void guardrails_folders(Strings *folders) {
    LIST_EACH (path, LIST(GUARDRAILS_FOLDER, named_guardrails()))
        if (path[0] == '/')
            strings_add_once(folders, path);
}

/* Editors and package managers give their temporary files other names. */
static int is_drop_in(const struct dirent *entry) {
    return entry->d_name[0] != '.' && path_ends_with(entry->d_name, SUFFIX);
}

static bool add_drop_ins(Strings *paths, const char *folder, Error *error) {
    AUTO_FREE struct dirent **entries = NULL;
    struct stat entry;
    if (lstat(folder, &entry) < 0 && errno == ENOENT)
        return true;
    const int count = scandir(folder, &entries, is_drop_in, alphasort);
    if (count < 0)
        return error_errno(error, "cannot list %s", folder);
    for (int i = 0; i < count; i++) {
        strings_add_owned(paths, path_join(folder, entries[i]->d_name));
        free(entries[i]);
    }
    return count <= MAX_DROP_INS ||
           error_set(error, "%s holds more than %d files", folder, MAX_DROP_INS);
}

static bool list_guardrails(Strings *paths, Error *error) {
    const char *named = named_guardrails();
    strings_add(paths, GUARDRAILS_PATH);
    if (!add_drop_ins(paths, GUARDRAILS_FOLDER, error))
        return false;
    if (named && is_folder(named))
        return streq(named, GUARDRAILS_FOLDER) || add_drop_ins(paths, named, error);
    if (named)
        strings_add_once(paths, named);
    return true;
}

Digest guardrails_stamp(void) {
    SCOPED(Strings) paths = {0};
    SCOPED(Buf) all = {0};
    buf_put_number(&all, list_guardrails(&paths, IGNORE_ERROR));
    VEC_EACH (path, &paths) {
        struct stat status = {0};
        stat(*path, &status);
        buf_printf(&all, " %s %ju %jd %jd.%ld", *path, (uintmax_t)status.st_ino,
                   (intmax_t)status.st_size, (intmax_t)status.st_ctim.tv_sec,
                   status.st_ctim.tv_nsec);
    }
    return digest_of(buf_str(&all));
}

static bool load_guardrails(ConfigFile *file, Error *error) {
    SCOPED(Strings) paths = {0};
    if (!list_guardrails(&paths, error))
        return guardrails_refuse(error);
    VEC_EACH (path, &paths) {
        const bool optional = path == paths.data && !streq(*path, named_guardrails() ?: "");
        if (!source_load(vec_push(&file->guardrails, (Source){0}), *path, optional, error))
            return guardrails_refuse(error);
        char *real = realpath(*path, NULL);
        if (real)
            strings_add_owned(&file->guardrail_files, real);
    }
    AUTO_FREE char *named = named_guardrails() ? realpath(named_guardrails(), NULL) : NULL;
    if (named) /* also a folder */
        strings_add_once(&file->guardrail_files, named);
    return true;
}

ConfigFile *config_file_read(const char *path, bool optional, Error *error) {
    AUTO(ConfigFile) *file = NEW(ConfigFile);
    return load_guardrails(file, error) && source_load(&file->config, path, optional, error)
               ? steal(&file)
               : NULL;
}

ConfigFile *config_file_renew(const ConfigFile *kept, Error *error) {
    AUTO(ConfigFile) *file = NEW(ConfigFile);
    return load_guardrails(file, error) && source_parse(&file->config, kept->config.path,
                                                        buf_str(&kept->config.bytes), error)
               ? steal(&file)
               : NULL;
}

void config_file_free(ConfigFile *file) {
    if (!file)
        return;
    source_clear(&file->config);
    source_clear(&file->project);
    VEC_EACH (source, &file->guardrails)
        source_clear(source);
    vec_clear(&file->guardrails);
    strings_clear(&file->guardrail_files);
    vec_clear(&file->blocks);
    free(file);
}

const Source *config_file_source(const ConfigFile *file, size_t index) {
    return index == 0                        ? &file->config
           : index <= file->guardrails.count ? &file->guardrails.data[index - 1]
                                             : NULL;
}

bool config_file_same(const ConfigFile *a, const ConfigFile *b) {
    /* Sandboxes are kept from the guardrails by their real paths. */
    bool same = a->guardrails.count == b->guardrails.count &&
                streq(digest_of_list(strings_list(&a->guardrail_files)).hex,
                      digest_of_list(strings_list(&b->guardrail_files)).hex);
    for (size_t i = 0; same && i <= a->guardrails.count; i++)
        same = str_equal(buf_str(&config_file_source(a, i)->bytes),
                         buf_str(&config_file_source(b, i)->bytes));
    return same;
}

Digest config_file_digest(const ConfigFile *file) {
    SCOPED(Buf) all = {0};
    const Source *source;
    for (size_t i = 0; (source = config_file_source(file, i)); i++) {
        if (!source->root || source->root->count == 0)
            continue;
        buf_puts(&all, i ? "guardrails " : "config ");
        json_put_canonical(&all, source->root);
        buf_putc(&all, '\n');
    }
    return digest_of(buf_str(&all));
}

static void put_version(Buf *all, const Source *source) {
    AUTO_FREE char *version = json_cstring(json_get(source->root, "policyVersion"));
    if (version)
        buf_printf(all, all->len ? ", %s" : "%s", version);
}

char *config_file_version(const ConfigFile *file) {
    Buf all = {0};
    VEC_EACH (source, &file->guardrails)
        put_version(&all, source);
    put_version(&all, &file->config);
    return all.data;
}
