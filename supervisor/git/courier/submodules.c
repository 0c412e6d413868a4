/*
 * Submodules that the user has not set up. The sandbox can write .gitmodules, so that file only
 * says where to look. A URL is believed once the default branch of the user's remote names it too,
 * and a nested one once each repository above it does. That remote may be a stranger's, so its word
 * counts only for what lies beside it, and takes the user's keys to no other owner or host.
 */
#include "supervisor/git/courier/courier.h"

#include "protocol/base/file.h"

#include <unistd.h>

#define MAX_DEPTH 8
#define MAX_FILES 256
#define NAMED "HEAD:.gitmodules"

/* Adds the URLs from the wanted one up to a submodule of `parent`, as the work tree has them. */
static bool find_chain(const Courier *courier, const char *folder, const char *parent,
                       const char *address, int depth, size_t *files, Strings *chain) {
    AUTO_FREE char *file = path_join(folder, ".gitmodules");
    SCOPED(GitSettings) modules = {0};
    if (depth > MAX_DEPTH || !path_exists(folder, ".gitmodules") || ++*files > MAX_FILES)
        return false;
    git_settings_read_file(&modules, courier, file);
    for (size_t i = 0; i < modules.keys.count; i++) {
        AUTO_FREE char *name = git_key_middle(modules.keys.data[i], "submodule", "url");
        if (!name)
            continue;
        AUTO_FREE char *url = git_url_below(parent, modules.values.data[i]);
        AUTO_FREE char *path_key = xprintf("submodule.%s.path", name);
        const char *path = git_settings_get(&modules, path_key) ?: "..";
        AUTO_FREE char *below = xprintf("%s/%s", folder, path);
        if (courier_url_leads_to(courier, url, address) ||
            (!strstr(path, "..") &&
             find_chain(courier, below, url, address, depth + 1, files, chain))) {
            strings_add(chain, url);
            return true;
        }
    }
    return false;
}

static void read_from_network(const Courier *courier, const char *url, GitSettings *modules) {
    AUTO_FREE char *copy = service_copy_head(courier, url);
    if (!copy)
        return;
    git_settings_list(
        modules, courier,
        &(ProgramSpec){LIST("git", "-C", copy, "config", "-z", "--list", "--blob", NAMED)});
    folder_remove(copy);
}

static bool lies_beside(const Courier *courier, const char *parent, const char *submodule) {
    AUTO_FREE char *parent_text = courier_rewrite_url(courier, parent);
    AUTO_FREE char *text = courier_rewrite_url(courier, submodule);
    SCOPED(GitUrl) above = {0};
    SCOPED(GitUrl) url = {0};
    return git_url_parse(&above, parent_text, "/") && git_url_parse(&url, text, "/") &&
           git_url_lies_beside(&url, &above);
}

static bool names_submodule(Courier *courier, const char *parent, const char *wanted) {
    AUTO_FREE char *text = courier_rewrite_url(courier, parent);
    SCOPED(GitSettings) modules = {0};
    SCOPED(GitUrl) url = {0};
    if (!courier_may_reach(courier, text, &url, IGNORE_ERROR))
        return false;
    free(courier->address);
    courier->address = git_url_address(&url);
    if (!courier_record(courier, NULL, NULL, IGNORE_ERROR))
        return false;
    read_from_network(courier, text, &modules);
    for (size_t i = 0; i < modules.keys.count; i++) {
        AUTO_FREE char *name = git_key_middle(modules.keys.data[i], "submodule", "url");
        AUTO_FREE char *named = name ? git_url_below(parent, modules.values.data[i]) : NULL;
        if (named && streq(named, wanted))
            return true;
    }
    return false;
}

char *courier_find_submodule(Courier *courier, const char *parent, const char *address) {
    SCOPED(Strings) chain = {0};
    if (!find_chain(courier, courier->top, parent, address, 0, &(size_t){0}, &chain))
        return NULL;
    for (size_t i = chain.count; i-- > 0; parent = chain.data[i])
        if (!lies_beside(courier, parent, chain.data[i]) ||
            !names_submodule(courier, parent, chain.data[i]))
            return NULL;
    const bool quiet = ftruncate(courier->said, 0) == 0 && lseek(courier->said, 0, SEEK_SET) == 0;
    return quiet ? courier_rewrite_url(courier, parent) : NULL;
}
