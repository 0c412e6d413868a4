/* Which remotes are the user's own: those that the repository's config names, but for the ones that
 * a sandbox put there, and the same for its submodules. */
#include "supervisor/git/courier/courier.h"

#include "protocol/base/file.h"
#include "protocol/config/config.h"
#include "protocol/config/hosts.h"
#include "protocol/ipc/git.h"

#include <fcntl.h>

#define MAX_SUBMODULE_DEPTH 8
#define ADOPTED_KEY "postern.remote"

static bool rule_is_marked(const Courier *courier, const char *base, const char *prefix) {
    AUTO_FREE char *rule = xprintf(GIT_RULE_MARK, base, prefix);
    return git_mark_exists(courier->journal, courier->repository.folder, rule);
}

/* The longest prefix wins. NULL if none fits. */
static char *apply_rules(const Courier *courier, const char *url, const char *rule_name) {
    const GitSettings *both[] = {&courier->user, &courier->repository.config};
    char *best = NULL;
    size_t longest = 0;
    for (size_t i = 0; i < COUNT(both); i++) {
        for (size_t j = 0; j < both[i]->keys.count; j++) {
            const char *prefix = both[i]->values.data[j];
            AUTO_FREE char *base = git_key_middle(both[i]->keys.data[j], "url", rule_name);
            if (!base || !starts_with(url, prefix) || (best && strlen(prefix) <= longest) ||
                (both[i] != &courier->user && rule_is_marked(courier, base, prefix)))
                continue;
            free(best);
            longest = strlen(prefix);
            best = xprintf("%s%s", base, url + longest);
        }
    }
    return best;
}

char *courier_rewrite_url(const Courier *courier, const char *url) {
    return apply_rules(courier, url, "insteadof") ?: xstrdup(url);
}

static bool has_address(const Courier *courier, const char *text, const char *address) {
    AUTO_FREE char *spelt = path_with_home(text, courier->home);
    SCOPED(GitUrl) url = {0};
    AUTO_FREE char *own = git_url_parse(&url, spelt, courier->top) ? git_url_address(&url) : NULL;
    return own && streq(own, address);
}

/* The sandbox lacks the rules that hold a secret, so it may ask for either form. */
bool courier_url_leads_to(const Courier *courier, const char *url, const char *address) {
    AUTO_FREE char *rewritten = courier_rewrite_url(courier, url);
    return has_address(courier, url, address) || has_address(courier, rewritten, address);
}

static bool is_users(const Courier *courier, const GitRepository *repository, const char *url) {
    AUTO_CLOSE int top = open_real(courier->top, O_PATH | O_DIRECTORY);
    for (size_t i = 0; i < courier->user.keys.count; i++)
        if (streq(courier->user.keys.data[i], ADOPTED_KEY) &&
            streq(courier->user.values.data[i], url))
            return true;
    return !git_mark_exists(courier->journal, repository->folder, url) &&
           !git_mark_exists(courier->journal, top, "");
}

static void offer(Courier *courier, const char *name, char *fetch_url, char *push_url) {
    GitRemote *remote = &courier->remote;
    if (name && (fetch_url || push_url))
        strings_add_once(&remote->names, name);
    remote->fetch_url = remote->fetch_url ?: steal(&fetch_url);
    remote->push_url = remote->push_url ?: steal(&push_url);
    free(fetch_url);
    free(push_url);
}

/* remote.NAME.url serves both directions, unless the remote has a pushurl. */
static void consider_url(Courier *courier, const char *name, const char *url, bool pushes,
                         const char *address) {
    const bool fits = courier_url_leads_to(courier, url, address);
    AUTO_FREE char *for_push = apply_rules(courier, url, "pushinsteadof");
    pushes &= fits || (for_push && has_address(courier, for_push, address));
    offer(courier, name, fits ? courier_rewrite_url(courier, url) : NULL,
          pushes ? steal(&for_push) ?: courier_rewrite_url(courier, url) : NULL);
}

static void search_config(Courier *courier, const GitRepository *repository, const char *address,
                          int depth);

static void search_submodule(Courier *courier, const GitRepository *parent, const char *name,
                             const char *address, int depth) {
    AUTO_FREE char *folder = xprintf("%s/modules/%s", parent->path, name);
    if (depth > MAX_SUBMODULE_DEPTH || strstr(name, ".."))
        return;
    SCOPED(GitRepository) submodule = git_repository_read(courier, folder);
    search_config(courier, &submodule, address, depth);
}

static bool is_found(const Courier *courier) {
    return courier->remote.fetch_url || courier->remote.push_url;
}

static void search_config(Courier *courier, const GitRepository *repository, const char *address,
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
        if (!is_users(courier, repository, url)) {
            if (!courier->remote.added && courier_url_leads_to(courier, url, address))
                courier->remote.added = xstrdup(url);
        } else if (name) {
            AUTO_FREE char *push_key = xprintf("remote.%s.pushurl", name);
            consider_url(courier, name, url, !git_settings_get(config, push_key), address);
        } else if (pushed && courier_url_leads_to(courier, url, address)) {
            offer(courier, pushed, NULL, courier_rewrite_url(courier, url));
        } else if (submodule) {
            strings_add_all(&submodules, LIST(submodule, url));
        }
    }
    for (size_t i = 0; i < submodules.count && !is_found(courier); i += 2) {
        search_submodule(courier, repository, submodules.data[i], address, depth + 1);
        if (!is_found(courier))
            consider_url(courier, "origin", submodules.data[i + 1], true, address);
    }
}

/* For the submodules that the user has not set up. They can only be fetched. */
static void search_named_by_remotes(Courier *courier, const char *address) {
    const GitSettings *config = &courier->repository.config;
    for (size_t i = 0; i < config->keys.count && !is_found(courier); i++) {
        AUTO_FREE char *name = git_key_middle(config->keys.data[i], "remote", "url");
        if (name && is_users(courier, &courier->repository, config->values.data[i]))
            courier->remote.fetch_url =
                courier_find_submodule(courier, config->values.data[i], address);
    }
}

/* Git also finds a repository under a name that lacks its ".git". */
static bool settle_local(const Courier *courier, GitUrl *url, Error *error) {
    AUTO_FREE char *longer = xprintf("%s.git", url->path);
    const char *path =
        path_exists(url->path, "HEAD") || path_exists(url->path, ".git") ? url->path : longer;
    AUTO_FREE char *real = realpath(path, NULL);
    if (courier_is_exposed(courier, url->path) || courier_is_exposed(courier, path))
        return error_set(error, "the sandbox can write %s, so nothing is run on it outside",
                         url->path);
    if (!real)
        return error_set(error, "there is no repository at %s outside the sandbox either",
                         url->path);
    if (path_within(courier->home, real))
        return error_set(error, "a remote that holds your home folder is not served");
    free(url->path);
    url->path = steal(&real);
    return true;
}

static bool is_under_caps(const Courier *courier, const GitUrl *url, Error *error) {
    AUTO(ConfigSettings) *config = config_settings_read(buf_str(&courier->config), error);
    if (!config || !config->host_caps.count)
        return config;
    const char *name = strrchr(url->host, '@') ? strrchr(url->host, '@') + 1 : url->host;
    AUTO_FREE char *text = has_http_scheme(url->host)
                               ? xstrdup(url->host)
                               : xprintf(strchr(name, ':') ? "http://[%s]:%s" : "http://%s:%s",
                                         name, url->port[0] ? url->port : "22");
    Url parts;
    return (url_split(&parts, str(text)) &&
            host_caps_allow(strings_list(&config->host_caps), &parts.host)) ||
           error_set(error, "%s: " HOST_CAP_REFUSAL, url->host);
}

bool courier_may_reach(const Courier *courier, const char *text, GitUrl *url, Error *error) {
    AUTO_FREE char *spelt = path_with_home(text, courier->home);
    if (!git_url_parse(url, spelt, courier->top))
        return error_set(error, "only remotes over ssh, http, https and local paths are served");
    if (url->scheme == GIT_SCHEME_LOCAL)
        return settle_local(courier, url, error);
    if (courier->offline)
        return error_set(error,
                         "this sandbox has \"network\": false, which also holds for git's remotes");
    return is_under_caps(courier, url, error) &&
           (url->scheme != GIT_SCHEME_SSH || courier_check_ssh_config(courier, error));
}

bool courier_find_remote(Courier *courier, const char *address, Error *error) {
    const GitRemote *remote = &courier->remote;
    SCOPED(GitUrl) url = {0};
    SCOPED(Buf) word = {0};
    search_config(courier, &courier->repository, address, 0);
    search_named_by_remotes(courier, address);
    if (is_found(courier))
        return courier_may_reach(courier, remote->fetch_url ?: remote->push_url, &url, error);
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
