#include "protocol/config/policy_files.h"

#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "protocol/config/config_file.h"
#include "protocol/json/splice.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define MARKERS_FOLDER "policy-files"
/* The default config is often a link. While that is missing its path reads differently, so it also
 * has a marker that does not depend on the path. */
#define DEFAULT_MARKER "default"

#define SAVE_MS 500 /* a file that has not changed for this long is not being saved */
#define RETRY_MS 20
#define MAX_RETRIES 100

static bool has_settings(const Source *source) {
    return source->root && source->root->count > 0;
}

static void add_markers(Strings *markers, const PolicyPlace *place, const Source *source) {
    const Digest name = digest_of(str(source->path));
    bool is_default = place->is_default && streq(source->path, place->config_path);
    LIST_EACH (each, LIST(name.hex, is_default ? DEFAULT_MARKER : NULL))
        strings_add_owned(markers, xprintf("%s/" MARKERS_FOLDER "/%s", place->state_dir, each));
}

static bool has_marker(const PolicyPlace *place, const Source *source) {
    SCOPED(Strings) markers = {0};
    add_markers(&markers, place, source);
    VEC_EACH (marker, &markers)
        if (access(*marker, F_OK) == 0)
            return true;
    return false;
}

static const Source *source_at(const ConfigFile *file, const char *path) {
    const Source *source;
    for (size_t i = 0; file && (source = config_file_source(file, i)); i++)
        if (streq(source->path, path))
            return source;
    return NULL;
}

static bool refuse_loss(const PolicyPlace *place, const char *path, bool is_there, Error *error) {
    return error_set(error,
                     "%s had settings, and now %s. Put them back. To do without them, "
                     "write {} in it, or run `postern stop` and remove %s/" MARKERS_FOLDER,
                     path, is_there ? "is empty" : "is missing", place->state_dir);
}

/* Adds the path that each marker names. */
static void add_marked(Strings *paths, const PolicyPlace *place) {
    AUTO_FREE char *folder = path_join(place->state_dir, MARKERS_FOLDER);
    DIR *markers = opendir(folder);
    for (const struct dirent *entry; markers && (entry = readdir(markers));) {
        SCOPED(Source) marker = {0};
        AUTO_FREE char *name = path_join(folder, entry->d_name);
        char *path = entry->d_name[0] != '.' && source_load(&marker, name, true, IGNORE_ERROR)
                         ? json_cstring(json_get(marker.root, "path"))
                         : NULL;
        if (path)
            strings_add_owned(paths, path);
    }
    if (markers)
        closedir(markers);
}

/* One that is gone is no longer among the sources at all, nor is a file that became a folder. */
static bool check_drop_ins(const PolicyPlace *place, const ConfigFile *file,
                           const ConfigFile *in_force, Error *error) {
    SCOPED(Strings) known = {0};
    SCOPED(Strings) folders = {0};
    guardrails_folders(&folders);
    add_marked(&known, place);
    for (size_t i = 0; in_force && i < in_force->guardrails.count; i++)
        if (has_settings(&in_force->guardrails.data[i]))
            strings_add(&known, in_force->guardrails.data[i].path);
    VEC_EACH (path, &known) {
        VEC_EACH (folder, &folders) {
            AUTO_FREE char *inside = path_join(*folder, path_name(*path));
            if ((streq(inside, *path) || streq(*folder, *path)) && !source_at(file, *path))
                return refuse_loss(place, *path, false, error);
        }
    }
    return true;
}

static bool check_kept(const PolicyPlace *place, const ConfigFile *file, const ConfigFile *in_force,
                       Error *error) {
    const Source *source;
    for (size_t i = 0; (source = config_file_source(file, i)); i++) {
        const Source *before = source_at(in_force, source->path);
        if (!source->root && ((before && has_settings(before)) || has_marker(place, source)))
            return refuse_loss(place, source->path, source->line_starts.count, error);
    }
    return check_drop_ins(place, file, in_force, error);
}

static ConfigFile *read_files(const PolicyPlace *place, const ConfigFile *in_force, Error *error) {
    return place->only_guardrails ? config_file_renew(in_force, error)
                                  : config_file_read(place->config_path, place->is_default, error);
}

ConfigFile *policy_files_load(const PolicyPlace *place, const ConfigFile *in_force, Error *error) {
    AUTO(ConfigFile) *file = read_files(place, in_force, error);
    if (!file || !check_kept(place, file, in_force, error))
        return NULL;
    if (in_force && config_file_same(file, in_force))
        return steal(&file);
    /* A read that overlaps a save can get the start of one text and the end of another. */
    AUTO(ConfigFile) *again = read_files(place, in_force, error);
    if (again && config_file_same(file, again))
        return steal(&file);
    error_set(error, "%s or its guardrails changed while they were read; try again",
              place->config_path);
    return NULL;
}

/* The removal of a file shows in its folder's time. */
static bool changed_just_now(const char *path) {
    AUTO_FREE char *folder = path_parent(path);
    struct stat status;
    if (stat(path, &status) < 0 && stat(folder, &status) < 0)
        return false;
    int64_t changed_ms = status.st_ctim.tv_sec * 1000 + status.st_ctim.tv_nsec / 1000000;
    return llabs((int64_t)clock_wall_ms() - changed_ms) < SAVE_MS;
}

/* `file` is NULL if it was refused. */
static bool may_be_mid_save(const PolicyPlace *place, const ConfigFile *file) {
    if (!file)
        return changed_just_now(place->config_path);
    const Source *source;
    for (size_t i = 0; (source = config_file_source(file, i)); i++)
        if (!source->root && changed_just_now(source->path))
            return true;
    return false;
}

ConfigFile *policy_files_await(const PolicyPlace *place, Error *error) {
    for (unsigned retries = 0;; retries++) {
        AUTO(ConfigFile) *file = policy_files_load(place, NULL, error);
        if (retries == MAX_RETRIES || !may_be_mid_save(place, file))
            return steal(&file);
        usleep(RETRY_MS * 1000);
    }
}

static bool marker_create(const char *marker, const char *path, Error *error) {
    AUTO_FREE char *folder = path_parent(marker);
    SCOPED(Buf) text = {0};
    if (access(marker, F_OK) == 0)
        return true;
    buf_puts(&text, "{\"version\":1");
    json_add_text(&text, "path", path);
    buf_puts(&text, "}\n");
    return folder_make(folder, error) &&
           file_create(folder, path_name(marker), buf_str(&text), 0600, error);
}

static bool marker_remove(const char *marker, Error *error) {
    return unlink(marker) == 0 || errno == ENOENT || error_errno(error, "cannot remove %s", marker);
}

bool policy_files_mark(const PolicyPlace *place, const ConfigFile *file, Error *error) {
    bool ok = true;
    const Source *source;
    for (size_t i = 0; (source = config_file_source(file, i)); i++) {
        SCOPED(Strings) markers = {0};
        add_markers(&markers, place, source);
        VEC_EACH (marker, &markers)
            ok &= has_settings(source) ? marker_create(*marker, source->path, error)
                                       : marker_remove(*marker, error);
    }
    return ok;
}
