#include "protocol/secrets/index.h"

#include "protocol/base/clock.h"
#include "protocol/base/map.h"
#include "protocol/config/pattern.h"
#include "protocol/secrets/env_file.h"
#include "protocol/secrets/names.h"
#include "protocol/secrets/watch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define PACKAGE_MARK "package.json"

/* A folder, a lead, or whatever has a secret's name. */
typedef struct Node Node;
struct Node {
    Node *parent;
    char *path;
    Map children; /* by name */
    Secrecy secrecy;
    bool is_lead;
    bool is_secret; /* or a lead: it is listed */
    bool is_fresh;  /* a folder that was made under a watch, and so began empty */
    int watch;      /* or 0 */
    Stamp stamp;    /* of a folder when it was listed */
    ino_t inode;
    uint64_t listing; /* the last one that found it */
    bool is_due, is_blind;
    TAILQ_ENTRY(Node) due, blind;
};

struct SecretIndex {
    SecretIndexSpec spec;
    SecretNames *names;
    Watches *watches;
    Node *root;
    TAILQ_HEAD(, Node) due;   /* to be looked at */
    TAILQ_HEAD(, Node) blind; /* with no watch */
    Map secrets;              /* by path */
    uint64_t version, listings;
};

/* What to give the kernel beside `top_folder`. */
static const char *relative(const SecretIndex *index, const char *path) {
    const char *rest = streq(index->spec.top, "/") ? path + 1 : path_after(path, index->spec.top);
    return *rest ? rest : ".";
}

static void make_due(SecretIndex *index, Node *node) {
    if (!node->is_due)
        TAILQ_INSERT_TAIL(&index->due, node, due);
    node->is_due = true;
}

static void unwatch(SecretIndex *index, Node *node) {
    watches_remove(index->watches, node->watch);
    node->watch = 0;
}

static void set_blind(SecretIndex *index, Node *node, bool blind) {
    if (blind && !node->is_blind)
        TAILQ_INSERT_TAIL(&index->blind, node, blind);
    else if (!blind && node->is_blind)
        TAILQ_REMOVE(&index->blind, node, blind);
    node->is_blind = blind;
}

static void set_secret(SecretIndex *index, Node *node, bool secret) {
    if (secret == node->is_secret)
        return;
    node->is_secret = secret;
    index->version++;
    if (secret)
        map_put(&index->secrets, str(node->path), node);
    else
        map_remove(&index->secrets, str(node->path));
}

static Node *node_new(SecretIndex *index, Node *parent, char *path) {
    Node *node = NEW(Node);
    node->parent = parent;
    node->path = path;
    if (parent)
        map_put(&parent->children, str(path_name(path)), node);
    make_due(index, node);
    return node;
}

static void node_release(Str name UNUSED, void *value, void *context) {
    SecretIndex *index = context;
    Node *node = value;
    map_each(&node->children, node_release, index);
    map_clear(&node->children);
    unwatch(index, node);
    set_secret(index, node, false);
    set_blind(index, node, false);
    if (node->is_due)
        TAILQ_REMOVE(&index->due, node, due);
    free(node->path);
    free(node);
}

static void forget(SecretIndex *index, Node *folder, const char *name) {
    Node *node = map_remove(&folder->children, str(name));
    if (node)
        node_release(str(NULL), node, index);
}

/* An event does not say what a file is, so `type` may be 0. */
static bool is_lead(const SecretIndex *index, const Node *folder, const char *name, mode_t type) {
    const bool is_git = streq(name, ".git");
    if (type && type != (is_git ? S_IFREG : S_IFLNK))
        return false;
    AUTO_FREE char *path = path_join(folder->path, name);
    struct stat status;
    return (is_git || secret_names_is_settings(index->names, path)) &&
           fstatat(index->spec.top_folder, relative(index, path), &status, AT_SYMLINK_NOFOLLOW) ==
               0 &&
           (status.st_mode & S_IFMT) == (is_git ? S_IFREG : S_IFLNK);
}

static Node *add_lead(SecretIndex *index, Node *folder, const char *name) {
    Node *node = map_get(&folder->children, str(name));
    if (node && node->is_lead)
        return node;
    forget(index, folder, name);
    node = node_new(index, folder, path_join(folder->path, name));
    node->is_lead = true;
    return node;
}

/* The entry's node, or NULL if it needs none. */
static Node *add_named(SecretIndex *index, Node *folder, const char *name, bool is_folder) {
    const bool suspect = secret_names_may_match(index->names, name);
    if (!suspect && (!is_folder || streq(name, ".git")))
        return NULL;
    Node *node = map_get(&folder->children, str(name));
    if (node)
        return node;
    AUTO_FREE char *path = path_join(folder->path, name);
    const Secrecy secrecy = suspect ? secret_names_judge(index->names, path) : SECRECY_NONE;
    if (strlen(path) >= PATH_MAX || list_has(LIST("/proc", "/sys", "/dev"), path) ||
        (!secrecy && (!is_folder || streq(name, ".git"))))
        return NULL;
    node = node_new(index, folder, steal(&path));
    node->secrecy = secrecy;
    return node;
}

static Node *add_entry(SecretIndex *index, Node *folder, const char *name, mode_t type) {
    const Node *known = type == S_IFDIR ? map_get(&folder->children, str(name)) : NULL;
    if (known && known->is_lead)
        forget(index, folder, name);
    return add_named(index, folder, name, type == S_IFDIR)
               ?: is_lead(index, folder, name, type) ? add_lead(index, folder, name)
                                                     : NULL;
}

/* Its folder's watch tells when it is replaced. One of its own tells when an env file that held no
 * secret is edited, or when a link's target is replaced. */
static void look_at_secret(SecretIndex *index, Node *node) {
    const int top = index->spec.top_folder;
    const char *path = relative(index, node->path);
    struct stat status = {0}, target = {0};
    if (index->spec.before_file)
        index->spec.before_file(node->path);
    const bool exists = fstatat(top, path, &status, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
    const bool needs_watch =
        S_ISLNK(status.st_mode) || (node->secrecy == SECRECY_BY_CONTENT && exists);
    fstatat(top, path, &target, 0);
    if (target.st_ino != node->inode) {
        unwatch(index, node);
        node->inode = target.st_ino;
        index->version += node->is_secret;
    }
    if (needs_watch && !node->watch && !node->parent->is_blind)
        node->watch = watches_add_file(index->watches, top, path, node);
    set_blind(index, node, node->parent->is_blind || (needs_watch && !node->watch));
    set_secret(index, node,
               exists && (node->secrecy == SECRECY_ALWAYS || env_file_holds_secret(top, path)));
}

static bool is_in_modules(const Node *node) {
    const Node *above = node->parent;
    if (above && path_name(above->path)[0] == '@')
        above = above->parent;
    return above && above->parent && streq(path_name(above->path), "node_modules");
}

static bool read_entries(SecretIndex *index, Node *folder, int fd) {
    _Alignas(struct dirent64) char entries[32 * KIB];
    ssize_t length;
    while ((length = getdents64(fd, entries, sizeof(entries))) > 0) {
        for (const struct dirent64 *entry = (void *)entries; (char *)entry < entries + length;
             entry = (void *)((char *)entry + entry->d_reclen)) {
            struct stat status = {.st_mode = DTTOIF(entry->d_type)};
            if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
                continue;
            if (entry->d_type == DT_UNKNOWN)
                fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW);
            Node *node = add_entry(index, folder, entry->d_name, status.st_mode & S_IFMT);
            if (node) {
                node->listing = index->listings;
                node->is_fresh = folder->is_fresh;
            }
        }
    }
    return length == 0 || errno == ENOENT;
}

typedef struct Unlisted {
    uint64_t listing;
    Strings names;
} Unlisted;

static void note_unlisted(Str name, void *value, void *context) {
    Unlisted *unlisted = context;
    if (((Node *)value)->listing != unlisted->listing)
        strings_add_owned(&unlisted->names, str_dup(name));
}

static void forget_unlisted(SecretIndex *index, Node *folder) {
    Unlisted unlisted = {index->listings};
    map_each(&folder->children, note_unlisted, &unlisted);
    LIST_EACH (name, strings_list(&unlisted.names))
        forget(index, folder, name);
    strings_clear(&unlisted.names);
}

static void doubt_child(Str name UNUSED, void *node, void *index) {
    make_due(index, node);
}

/* The watch comes before the listing, so that no name falls between the two. */
static void look_at_folder(SecretIndex *index, Node *node) {
    AUTO_CLOSE int fd = openat(index->spec.top_folder, relative(index, node->path),
                               O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) {
        /* Names that are known can still be opened in one that cannot be listed. */
        const bool gone = errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
        set_blind(index, node, !node->watch);
        set_secret(index, node, !gone && !node->watch && !node->is_fresh && node->parent);
        return;
    }
    const Stamp stamp = stamp_of(fd);
    if (stamp.inode != node->inode) {
        unwatch(index, node);
        node->inode = stamp.inode;
    } else if (stamp_is_same(stamp, node->stamp) && !node->is_secret) {
        return;
    }
    node->stamp = stamp;
    index->listings++;
    const bool skipped = is_in_modules(node) &&
                         fstatat(fd, PACKAGE_MARK, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0;
    if (skipped)
        unwatch(index, node);
    else if (!node->watch)
        node->watch = watches_add_folder(index->watches, fd, node);
    set_blind(index, node, !node->watch && !skipped);
    const bool listed = skipped || read_entries(index, node, fd);
    set_secret(index, node, !listed && node->parent);
    node->is_fresh = false;
    forget_unlisted(index, node);
    map_each(&node->children, doubt_child, index);
}

static void start_walk(SecretIndex *index) {
    if (index->root)
        node_release(str(NULL), index->root, index);
    index->root = node_new(index, NULL, xstrdup(index->spec.top));
}

static void take_name(SecretIndex *index, Node *folder, const WatchEvent *event) {
    struct stat status = {.st_mode = event->is_folder ? S_IFDIR : 0};
    forget(index, folder, event->name);
    if (event->kind == WATCH_REMOVED)
        return;
    if (event->kind == WATCH_MOVED_OUT) {
        AUTO_FREE char *path = path_join(folder->path, event->name);
        if (fstatat(index->spec.top_folder, relative(index, path), &status, AT_SYMLINK_NOFOLLOW) <
                0 &&
            errno == ENOENT)
            return;
    }
    Node *entry = add_entry(index, folder, event->name, status.st_mode & S_IFMT);
    if (entry)
        entry->is_fresh = event->kind == WATCH_MADE;
}

static void take_event(void *context, const WatchEvent *event) {
    SecretIndex *index = context;
    Node *node = event->watched;
    if (event->kind == WATCH_LOST) {
        start_walk(index);
    } else if (event->kind == WATCH_ENDED || node->secrecy || event->kind == WATCH_EDITED ||
               (streq(event->name, PACKAGE_MARK) && is_in_modules(node))) {
        node->watch = event->kind == WATCH_ENDED ? 0 : node->watch;
        node->stamp = (Stamp){0};
        make_due(index, node);
    } else {
        take_name(index, node, event);
    }
}

SecretIndex *secret_index_new(const SecretIndexSpec *spec) {
    SecretIndex *index = NEW(SecretIndex);
    index->spec = *spec;
    index->names = secret_names_new(spec->protections, spec->workspace, spec->top);
    index->watches = watches_new(spec->max_watches);
    index->version = 1;
    TAILQ_INIT(&index->due);
    TAILQ_INIT(&index->blind);
    start_walk(index);
    return index;
}

void secret_index_free(SecretIndex *index) {
    if (!index)
        return;
    node_release(str(NULL), index->root, index);
    watches_free(index->watches);
    secret_names_free(index->names);
    map_clear(&index->secrets);
    free(index);
}

int secret_index_fd(const SecretIndex *index) {
    return watches_fd(index->watches);
}

bool secret_index_has_blind_spots(const SecretIndex *index) {
    return !TAILQ_EMPTY(&index->blind);
}

void secret_index_doubt(SecretIndex *index) {
    Node *node;
    TAILQ_FOREACH (node, &index->blind, blind)
        make_due(index, node);
}

/* A folder may be moved from what is still to be listed to what was. So events are read until there
 * are none that leave more to do. */
bool secret_index_work(SecretIndex *index, uint64_t max_ms) {
    const uint64_t began = clock_ms();
    watches_read(index->watches, take_event, index);
    for (Node *node; (node = TAILQ_FIRST(&index->due));) {
        if (clock_ms() - began > max_ms)
            return false;
        TAILQ_REMOVE(&index->due, node, due);
        node->is_due = false;
        if (node->is_lead)
            set_secret(index, node, true);
        else if (node->secrecy)
            look_at_secret(index, node);
        else if (!index->spec.may_list || index->spec.may_list(index->spec.context, node->path))
            look_at_folder(index, node);
        if (TAILQ_EMPTY(&index->due))
            watches_read(index->watches, take_event, index);
    }
    return true;
}

uint64_t secret_index_version(const SecretIndex *index) {
    return index->version;
}

static void add_path(Str path, void *node, void *paths) {
    strings_add_owned(paths,
                      xprintf("%s%.*s", ((const Node *)node)->is_lead ? SECRET_INDEX_LEAD : "",
                              STR_FORMAT(path)));
}

void secret_index_list(const SecretIndex *index, Strings *paths) {
    map_each(&index->secrets, add_path, paths);
}
