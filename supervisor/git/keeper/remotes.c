/* Which remotes are the user's own: those that the repository's config names, but for the ones that
 * a sandbox put there, and the same for its submodules. */
#include "supervisor/git/keeper/keeper.h"

#include "protocol/base/file.h"
#include "protocol/ipc/git.h"

#include <fcntl.h>

#define MAX_SUBMODULE_DEPTH 8
#define ADOPTED_KEY "postern.remote"

/* The longest prefix wins. NULL if none fits. */
static char *apply_rules(const Keeper *keeper, const char *url, const char *rule_name) {
    const GitSettings *both[] = {&keeper->user, &keeper->repository.config};
    char *best = NULL;
    size_t longest = 0;
    for (size_t i = 0; i < COUNT(both); i++) {
        for (size_t j = 0; j < both[i]->keys.count; j++) {
            const char *prefix = both[i]->values.data[j];
            AUTO_FREE char *base = git_key_middle(both[i]->keys.data[j], "url", rule_name);
            if (!base || !starts_with(url, prefix) || (best && strlen(prefix) <= longest))
                continue;
            free(best);
            longest = strlen(prefix);
            best = xprintf("%s%s", base, url + longest);
        }
    }
    return best;
}

char *keeper_rewrite_url(const Keeper *keeper, const char *url) {
    return apply_rules(keeper, url, "insteadof") ?: xstrdup(url);
}

static bool has_address(const Keeper *keeper, const char *text, const char *address) {
    AUTO_FREE char *spelt = path_with_home(text, keeper->home);
    SCOPED(GitUrl) url = {0};
    AUTO_FREE char *own = git_url_parse(&url, spelt, keeper->top) ? git_url_address(&url) : NULL;
    return own && streq(own, address);
}

/* The sandbox lacks the rules that hold a secret, so it may ask for either form. */
bool keeper_url_leads_to(const Keeper *keeper, const char *url, const char *address) {
    AUTO_FREE char *rewritten = keeper_rewrite_url(keeper, url);
    return has_address(keeper, url, address) || has_address(keeper, rewritten, address);
}

static bool is_users(const Keeper *keeper, const GitRepository *repository, const char *url) {
    AUTO_CLOSE int top = open_real(keeper->top, O_PATH | O_DIRECTORY);
    for (size_t i = 0; i < keeper->user.keys.count; i++)
        if (streq(keeper->user.keys.data[i], ADOPTED_KEY) &&
            streq(keeper->user.values.data[i], url))
            return true;
    return !git_mark_exists(keeper->journal, repository->folder, url) &&
           !git_mark_exists(keeper->journal, top, "");
}

static void offer(Keeper *keeper, const char *name, char *fetch_url, char *push_url) {
    GitRemote *remote = &keeper->remote;
    if (name && (fetch_url || push_url))
        strings_add_once(&remote->names, name);
    remote->fetch_url = remote->fetch_url ?: steal(&fetch_url);
    remote->push_url = remote->push_url ?: steal(&push_url);
    free(fetch_url);
    free(push_url);
}

/* remote.NAME.url serves both directions, unless the remote has a pushurl. */
static void consider_url(Keeper *keeper, const char *name, const char *url, bool pushes,
                         const char *address) {
    const bool fits = keeper_url_leads_to(keeper, url, address);
    AUTO_FREE char *for_push = apply_rules(keeper, url, "pushinsteadof");
    pushes &= fits || (for_push && has_address(keeper, for_push, address));
    offer(keeper, name, fits ? keeper_rewrite_url(keeper, url) : NULL,
          pushes ? steal(&for_push) ?: keeper_rewrite_url(keeper, url) : NULL);
}

static void search_config(Keeper *keeper, const GitRepository *repository, const char *address,
                          int depth);

static void search_submodule(Keeper *keeper, const GitRepository *parent, const char *name,
                             const char *address, int depth) {
    AUTO_FREE char *folder = xprintf("%s/modules/%s", parent->path, name);
    if (depth > MAX_SUBMODULE_DEPTH || strstr(name, ".."))
        return;
    SCOPED(GitRepository) submodule = git_repository_read(keeper, folder);
    search_config(keeper, &submodule, address, depth);
}

static bool is_found(const Keeper *keeper) {
    return keeper->remote.fetch_url || keeper->remote.push_url;
}

static void search_config(Keeper *keeper, const GitRepository *repository, const char *address,
                          int depth) {
    const GitSettings *config = &repository->config;
    SCOPED(Strings) submodules = {0};
    for (size_t i = 0; i < config->keys.count; i++) {
        const char *key = config->keys.data[i], *url = config->values.data[i];
        AUTO_FREE char *name = git_key_middle(key, "remote", "url");
        AUTO_FREE char *pushed = git_key_middle(key, "remote", "pushurl");
        AUTO_FREE char *submodule = git_key_middle(key, "submodule", "url");
        if (!name && !pushed && !submodule)
            continue;
        if (!is_users(keeper, repository, url)) {
            if (!keeper->remote.added && keeper_url_leads_to(keeper, url, address))
                keeper->remote.added = xstrdup(url);
        } else if (name) {
            AUTO_FREE char *push_key = xprintf("remote.%s.pushurl", name);
            consider_url(keeper, name, url, !git_settings_get(config, push_key), address);
        } else if (pushed && keeper_url_leads_to(keeper, url, address)) {
            offer(keeper, pushed, NULL, keeper_rewrite_url(keeper, url));
        } else if (submodule) {
            strings_add_all(&submodules, LIST(submodule, url));
        }
    }
    for (size_t i = 0; i < submodules.count && !is_found(keeper); i += 2) {
        search_submodule(keeper, repository, submodules.data[i], address, depth + 1);
        if (!is_found(keeper))
            consider_url(keeper, "origin", submodules.data[i + 1], true, address);
    }
}

/* For the submodules that the user has not set up. They can only be fetched. */
static void search_named_by_remotes(Keeper *keeper, const char *address) {
    const GitSettings *config = &keeper->repository.config;
    for (size_t i = 0; i < config->keys.count && !is_found(keeper); i++) {
        AUTO_FREE char *name = git_key_middle(config->keys.data[i], "remote", "url");
        if (name && is_users(keeper, &keeper->repository, config->values.data[i]))
            keeper->remote.fetch_url =
                keeper_find_submodule(keeper, config->values.data[i], address);
    }
}

/* Git also finds a repository under a name that lacks its ".git". */
static bool settle_local(const Keeper *keeper, GitUrl *url, Error *error) {
    AUTO_FREE char *longer = xprintf("%s.git", url->path);
    const char *path =
        path_exists(url->path, "HEAD") || path_exists(url->path, ".git") ? url->path : longer;
    AUTO_FREE char *real = realpath(path, NULL);
    if (keeper_is_exposed(keeper, url->path) || keeper_is_exposed(keeper, path))
        return error_set(error, "the sandbox can write %s, so nothing is run on it outside",
                         url->path);
    if (!real)
        return error_set(error, "there is no repository at %s outside the sandbox either",
                         url->path);
    if (path_within(keeper->home, real))
        return error_set(error, "a remote that holds your home folder is not served");
    free(url->path);
    url->path = steal(&real);
    return true;
}

bool keeper_may_reach(const Keeper *keeper, const char *text, GitUrl *url, Error *error) {
    AUTO_FREE char *spelt = path_with_home(text, keeper->home);
    if (!git_url_parse(url, spelt, keeper->top))
        return error_set(error, "only remotes over ssh, http, https and local paths are served");
    if (url->scheme == GIT_SCHEME_LOCAL)
        return settle_local(keeper, url, error);
    return !keeper->offline ||
           error_set(error,
                     "this sandbox has \"network\": false, which also holds for git's remotes");
}

bool keeper_find_remote(Keeper *keeper, const char *address, Error *error) {
    const GitRemote *remote = &keeper->remote;
    SCOPED(GitUrl) url = {0};
    SCOPED(Buf) word = {0};
    search_config(keeper, &keeper->repository, address, 0);
    search_named_by_remotes(keeper, address);
    if (is_found(keeper))
        return keeper_may_reach(keeper, remote->fetch_url ?: remote->push_url, &url, error);
    if (!remote->added)
        return error_set(error,
                         "%s is not one of this repository's remotes. Only those are reached from "
                         "outside the sandbox, with your keys",
                         address);
    buf_put_shell_word(&word, remote->added);
    return error_set(
        error,
        "the remote %s was added from a sandbox, or may have been, so it is not reached from "
        "outside with "
        "your keys. A person can adopt it, outside: git config --global --add " ADOPTED_KEY " %s",
        address, buf_text(&word));
}
