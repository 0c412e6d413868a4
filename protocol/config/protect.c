#include "protocol/config/protect.h"

#include "protocol/config/pattern.h"

#include <fnmatch.h>
#include <strings.h>

typedef enum Handling {
    READ_ONLY = 0,
    HIDDEN = 1 << 0,
    UNMOUNTED = 1 << 1, /* for path arguments alone: a sandbox has its own, or needs to make it */
    ENV_FILES = 1 << 2, /* lifted by permissions.allowEnvFiles */
    LEAF = 1 << 3,      /* the name itself, and nothing below it */
    BUILT_IN = 1 << 4,
    SETTINGS = 1 << 5, /* see PROTECTED_SETTINGS */
    GIT_OWN = 1 << 6,  /* in a repository's own folder */
} Handling;

/*
 * A pattern covers what it names and all below. It starts at the root ("/"), in the home folder
 * ("~/"), or else at any depth, and is then mounted at the top of the workspace and of home.
 * One that starts with "!" is an exception within its group.
 */
typedef struct ProtectedGroup {
    const char *kind;
    unsigned guard;
    List patterns;
} ProtectedGroup;

#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

// clang-format off
static const ProtectedGroup built_in[] = {
    /* First, so that in a list of mounts its exceptions follow nothing else. */
    {"environment files", HIDDEN | ENV_FILES, PATTERNS(
        ".env", ".env.*", ".env~", "#.env*#", /* the last two are editors' copies */
        "!.env*.example", "!.env*.sample", "!.env*.template")},

    {"credentials", HIDDEN, PATTERNS(
        ".ssh", ".gnupg", ".aws", ".netrc", ".git-credentials",
        "~/.azure", "~/.config/gcloud", "~/.kube", "~/.oci", "~/.config/doctl",
        "~/.config/rclone", "~/.s3cfg", "~/.boto", "~/.vault-token", "~/.terraformrc",
        "~/.terraform.d/credentials.tfrc.json", "~/.docker/config.json",
        "~/.config/containers/auth.json", "~/.npmrc", "~/.yarnrc.yml", "~/.pypirc",
        "~/.cargo/credentials*", "~/.gem/credentials", "~/.m2/settings*.xml",
        "~/.gradle/gradle.properties", "~/.config/composer/auth.json", "~/.cache/huggingface/token",
        "~/.config/gh", "~/.config/glab-cli", "~/.config/git/credentials", "~/.pgpass", "~/.my.cnf",
        "~/.password-store", "~/.local/share/keyrings", "~/.config/sops", "~/.mozilla",
        "~/.config/google-chrome", "~/.config/chromium", "~/.*_history",
        "~/.claude.json*", "~/.claude/.claude.json*", "~/.claude/.credentials.json",
        "~/.claude/backups", "~/.claude/ide", "~/.config/anthropic",
        ".codex/.env", ".codex/auth.json", ".codex/.credentials.json", "~/.codex/secrets",
        "~/.codex/shell_snapshots",
        ".gemini/.env", ".gemini/gemini-credentials.json", "~/.gemini/oauth_creds.json",
        "~/.gemini/*-oauth-tokens*", "~/.gemini/extensions/*/.env", "~/.cache/.gemini",
        "~/.local/share/opencode/auth.json", "~/.local/share/opencode/mcp-auth.json",
        "~/.config/cursor/auth.json", "~/.config/github-copilot", "~/.copilot/config.json",
        "~/.mcp-auth")},

    {"system secrets", HIDDEN, PATTERNS(
        "/etc/shadow*", "/etc/gshadow*", "/etc/security/opasswd", "/etc/sudoers*",
        "/etc/ssh/ssh_host_*_key", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/krb5.keytab")},
    {"system secrets", HIDDEN | UNMOUNTED, PATTERNS(
        "/proc/*/environ", "/proc/*/mem", "/proc/*/task/*/environ", "/proc/*/task/*/mem",
        "/proc/kcore", "/dev/mem", "/dev/kmem", "/dev/port", "/dev/[hsv]d[a-z]*", "/dev/xvd*",
        "/dev/nvme*", "/dev/mmcblk*", "/dev/dm-*", "/dev/mapper", "/dev/disk")},

    /* Not the whole of /usr, /var, /opt or /run: people keep projects there. */
    {"system folders", READ_ONLY, PATTERNS(
        "/etc", "/boot", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",
        "/usr/bin", "/usr/sbin", "/usr/lib*", "/usr/include", "/usr/share",
        "/usr/local/bin", "/usr/local/sbin", "/usr/local/lib*", "/usr/local/etc",
        "/usr/local/include", "/usr/local/share",
        "/var/spool", "/var/log", "/var/lib/dpkg", "/var/lib/rpm", "/var/lib/systemd")},
    {"system folders", READ_ONLY | UNMOUNTED, PATTERNS(
        "/proc", "/sys", "/run/systemd", "/run/udev", "/run/user/*/systemd", "/dev",
        "!/dev/null", "!/dev/zero", "!/dev/stdout", "!/dev/stderr", "!/dev/tty", "!/dev/fd",
        "!/dev/shm")},

    {"start-up files", SETTINGS, PATTERNS(
        ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases",
        ".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout", ".envrc",
        "~/.bashrc.d", "~/.cshrc", "~/.tcshrc", "~/.kshrc", "~/.config/fish", "~/.oh-my-zsh",
        "~/.pam_environment", "~/.xprofile", "~/.xinitrc", "~/.xsession*", "~/.config/autostart",
        "~/.config/environment.d", "~/.config/systemd", "~/.local/share/systemd", "~/.local/bin",
        "~/bin", "~/.vimrc", "~/.vim", "~/.config/nvim", "~/.emacs", "~/.emacs.d", "~/.tmux.conf")},

    {"git's hooks and settings", GIT_OWN, PATTERNS(
        ".git/hooks", ".git/config", ".git/config.worktree", ".git/commondir",
        ".git/modules/*/**/hooks", ".git/modules/*/**/config", ".git/worktrees/*/config.worktree")},
    {"git's hooks and settings", SETTINGS, PATTERNS(
        ".husky", ".githooks", "~/.gitconfig", "~/.config/git")},
    /* As files, these send git to another folder's hooks. */
    {"git's hooks and settings", GIT_OWN | UNMOUNTED | LEAF, PATTERNS(
        ".git", ".git/worktrees/*/commondir")},

    /* Whatever names a program to start, or says what may start unasked. Skills, commands and
     * subagents can hold hooks, servers and shell lines. The agents' folders are not listed whole,
     * since they also hold worktrees and plans. */
    {"agents' and editors' settings", SETTINGS, PATTERNS(
        PROJECT_FILE, ".mcp.json", ".agents/skills", ".agents/plugins",

        ".claude/settings.json", ".claude/settings.local.json", ".claude/launch.json",
        ".claude/scheduled_tasks.json", ".claude/hooks", ".claude/agents", ".claude/skills",
        ".claude/commands", ".claude/plugins", ".claude/workflows", ".claude/routines",
        ".claude/dev-mods", "~/.claude/remote-settings.json", "~/.claude/shell-snapshots",
        "~/.claude/session-env", "~/.claude/jobs", "~/.claude/daemon", "~/.claude/daemon.json",
        "~/.claude/local", "~/.local/share/claude", "~/.config/Claude",

        ".codex/*.toml", ".codex/hooks.json", ".codex/hooks", ".codex/rules", ".codex/agents",
        ".codex/skills", ".codex/plugins", ".codex/environments", "~/.codex/packages",

        ".gemini/settings.json", ".gemini/hooks", ".gemini/agents", ".gemini/skills",
        ".gemini/commands", ".gemini/policies", ".gemini/extensions", ".gemini/sandbox*",
        "~/.gemini/trustedFolders.json", "~/.gemini/trusted_hooks.json",
        "~/.gemini/policy_integrity.json", "~/.gemini/acknowledgments", "~/.gemini/tmp/bin",

        "opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc", ".opencode/opencode.json*",
        ".opencode/tui.json*", ".opencode/plugin*", ".opencode/tool*", ".opencode/agent*",
        ".opencode/mode*", ".opencode/command*", ".opencode/skill*", "~/.opencode/bin",
        "~/.config/opencode", "~/.cache/opencode", "~/.local/share/opencode/bin",

        ".cursor/*.json", ".cursor/hooks", ".cursor/agents", ".cursor/skills", ".cursor/commands",
        ".cursor/plugins", "~/.cursor/extensions", "~/.config/Cursor/User",

        ".vscode/mcp.json", ".vscode/settings.json", ".vscode/tasks.json", ".vscode/launch.json",
        "*.code-workspace", ".devcontainer.json", ".devcontainer/devcontainer.json",
        ".devcontainer/*/devcontainer.json", ".github/hooks", ".github/agents", ".github/skills",
        "~/.vscode/extensions", "~/.vscode-server", "~/.config/Code*/User",
        "~/.copilot/mcp-config.json", "~/.copilot/hooks", "~/.copilot/agents", "~/.copilot/skills",

        ".zed/settings.json", ".zed/tasks.json", "~/.config/zed", ".roo/mcp.json",
        ".kiro/settings/mcp.json", "~/.codeium/windsurf/mcp_config.json")},
};
// clang-format on

typedef struct PatternPart {
    char *text;
    bool wild, any_depth;
    size_t plain_start, plain_end; /* how many bytes at each end of a wild one are not wild */
} PatternPart;

/* A Bloom filter of names. It lets most entries be passed over in one step. */
typedef unsigned __int128 NameBits;

/* The bytes with which names start, and those with which they end, in either case. */
typedef struct EdgeBits {
    uint64_t starts, ends;
} EdgeBits;

typedef struct ProtectedEntry {
    NameBits names; /* those that every matching path has */
    EdgeBits edges; /* the same, of its wild parts */
    NameBits begun; /* those that a path has which reaches past `base` and its first part */
    size_t base_length;
    char *label;
    unsigned guard;
    const void *group; /* an exception lifts only the entries of its own group */
    bool exception, anywhere;
    char *base; /* a literal folder, or NULL. Outside it, only `anywhere` entries match. */
    VEC(PatternPart) parts;
} ProtectedEntry;

struct Protections {
    VEC(ProtectedEntry) entries;
    VEC(NameBits) names; /* those of each entry, side by side for a quick pass */
    char *home;
};

static NameBits bits_of(const char *path) {
    NameBits bits = 0;
    while (*(path += strspn(path, "/"))) {
        uint32_t hash = 0;
        for (; *path && *path != '/'; path++)
            hash = (hash + (unsigned char)(*path | 0x20)) * 0x9e3779b1U; /* in either case */
        bits |= (NameBits)1 << (hash >> 25) | (NameBits)1 << (hash >> 18 & 127);
    }
    return bits;
}

static uint64_t bit_of(char byte) {
    const unsigned folded = (unsigned char)byte | 0x20;
    return (uint64_t)1 << ((folded & 31) | (folded >> 1 & 32));
}

static void add_part(ProtectedEntry *entry, const char *text) {
    const size_t length = strlen(text);
    PatternPart part = {xstrdup(text), .any_depth = streq(text, PROTECT_ANY_DEPTH),
                        .plain_start = strcspn(text, "*?[\\")};
    part.wild = part.plain_start < length;
    while (part.wild && !strchr("*?[]\\", text[length - 1 - part.plain_end]))
        part.plain_end++;
    if (!part.wild)
        entry->names |= bits_of(text);
    if (!part.wild && entry->parts.count == entry->anywhere)
        entry->begun |= bits_of(text);
    if (part.wild && part.plain_start)
        entry->edges.starts |= bit_of(text[0]);
    if (part.plain_end)
        entry->edges.ends |= bit_of(text[length - 1]);
    vec_push(&entry->parts, part);
}

/* `pattern` is relative to `base`. */
static ProtectedEntry *add_entry(Protections *protections, const char *base, const char *pattern,
                                 bool anywhere) {
    ProtectedEntry *entry =
        vec_push(&protections->entries,
                 (ProtectedEntry){.base = *base ? xstrdup(base) : NULL, .anywhere = anywhere});
    AUTO_FREE char *copy = xstrdup(pattern);
    if (anywhere)
        add_part(entry, PROTECT_ANY_DEPTH);
    else
        entry->begun = entry->names = bits_of(base);
    entry->base_length = strlen(base);
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));)
        if (*part && !streq(part, "."))
            add_part(entry, part);
    return entry;
}

static void add_pattern(Protections *protections, const WorkspaceContext *ctx,
                        const ProtectedGroup *group, const char *pattern, bool anywhere) {
    bool exception = pattern[0] == '!';
    pattern += exception;
    ProtectedEntry *entry = pattern[0] == '/' ? add_entry(protections, "/", pattern, false)
                            : path_is_in_home(pattern)
                                ? add_entry(protections, ctx->home, pattern + 1, false)
                                : add_entry(protections, ctx->workspace, pattern, anywhere);
    entry->label = xprintf("%s (%s)", group->kind, pattern);
    entry->guard = group->guard;
    entry->group = group;
    entry->exception = exception;
}

/* What is left of a pattern below `usual` in the home. NULL if it is about another place. */
static const char *pattern_below(const char *pattern, const char *usual) {
    pattern += starts_with(pattern, "~/") ? 2 : 0;
    if (!*usual) /* Gemini CLI's variable names the folder above its own */
        return starts_with(pattern, ".gemini/") ? pattern : NULL;
    const char *rest = starts_with(pattern, usual) ? pattern + strlen(usual) : NULL;
    return rest && (!*rest || *rest == '/') ? rest : NULL;
}

static void add_moved(Protections *protections, const WorkspaceContext *ctx,
                      const char *assignment) {
    const char *usual = protect_usual_place(assignment);
    const char *folder = usual ? strchr(assignment, '=') + 1 : "";
    if (folder[0] != '/')
        return;
    /* Where the folder is the workspace or the home, it holds much else. */
    bool is_shared = path_within(ctx->workspace, folder) || path_within(ctx->home, folder);
    for (const ProtectedGroup *group = built_in; group < built_in + COUNT(built_in); group++)
        LIST_EACH (pattern, group->patterns) {
            const char *rest = pattern_below(pattern, usual);
            if (!rest || (!*rest && is_shared))
                continue;
            ProtectedEntry *entry = add_entry(protections, folder, rest, false);
            entry->label = xprintf("%s (%s, with %s)", group->kind, pattern, assignment);
            entry->guard = group->guard;
            entry->group = group;
        }
}

static void add_paths(Protections *protections, const char *kind, unsigned guard, List paths) {
    LIST_EACH (path, paths) {
        ProtectedEntry *entry = add_entry(protections, path, "", false);
        entry->label = xprintf("%s (%s)", kind, path);
        entry->guard = guard;
    }
}

Protections *protections_new(const Config *config, const WorkspaceContext *ctx) {
    static const ProtectedGroup configured = {"permissions.protect", HIDDEN};
    static const ProtectedGroup project = {"this project's settings for Postern", READ_ONLY};
    Protections *protections = NEW(Protections);
    protections->home = xstrdup(ctx->home);
    for (const ProtectedGroup *group = built_in; group < built_in + COUNT(built_in); group++)
        if (!(group->guard & ENV_FILES && config->allow_env_files))
            LIST_EACH (pattern, group->patterns)
                add_pattern(protections, ctx, group, pattern, true);
    LIST_EACH (assignment, strings_list(&ctx->moved))
        add_moved(protections, ctx, assignment);
    VEC_EACH (entry, &protections->entries)
        entry->guard |= BUILT_IN;
    add_paths(protections, "Postern's own files", HIDDEN, strings_list(&ctx->own));
    LIST_EACH (pattern, strings_list(&config->protect))
        add_pattern(protections, ctx, &configured, pattern, protect_is_bare_name(pattern));
    add_pattern(protections, ctx, &project, PROJECT_FILE, false);
    add_paths(protections, "the guardrails", READ_ONLY, strings_list(&config->guardrail_files));
    add_paths(protections, "programs and keys that Postern trusts", READ_ONLY,
              strings_list(&ctx->programs));
    VEC_EACH (entry, &protections->entries)
        vec_push(&protections->names, entry->names);
    return protections;
}

void protections_free(Protections *protections) {
    if (!protections)
        return;
    VEC_EACH (entry, &protections->entries) {
        VEC_EACH (part, &entry->parts)
            free(part->text);
        vec_clear(&entry->parts);
        free(entry->base);
        free(entry->label);
    }
    vec_clear(&protections->entries);
    vec_clear(&protections->names);
    free(protections->home);
    free(protections);
}

/* ---- Paths ---- */

/* `names` is the same text with a NUL for each slash. */
typedef struct Path {
    const char *text, *names;
    size_t len;
    NameBits bits;
    EdgeBits edges;
    char *large, small[256]; /* where `names` is */
} Path;

static void path_split(Path *path, const char *text) {
    path->text = text;
    path->len = strlen(text);
    path->bits = bits_of(text);
    path->large = path->len < sizeof(path->small) ? NULL : xalloc(path->len + 1);
    char *names = memcpy(path->large ?: path->small, text, path->len + 1);
    path->edges = (EdgeBits){0};
    for (char *name = names, *end; name < names + path->len; name = end + 1) {
        *(end = strchrnul(name, '/')) = '\0';
        path->edges.starts |= *name ? bit_of(*name) : 0;
        path->edges.ends |= *name ? bit_of(end[-1]) : 0;
    }
    path->names = names;
}

static void path_clear(Path *path) {
    free(path->large);
}
DEFINE_SCOPED(Path, path_clear)

/* Far cheaper than fnmatch(), which it mostly spares. */
static bool ends_could_match(const PatternPart *part, const char *name) {
    if (part->plain_start)
        return strncasecmp(name, part->text, part->plain_start) == 0;
    const size_t length = strlen(name), end = part->plain_end;
    return length >= end &&
           strcasecmp(name + length - end, part->text + strlen(part->text) - end) == 0;
}

static bool part_matches(const ProtectedEntry *entry, const PatternPart *part, const char *name) {
    /* On a file system that ignores case, .GIT/hooks is .git/hooks. */
    bool fold = entry->anywhere && entry->guard & BUILT_IN;
    if (part->wild)
        return ends_could_match(part, name) &&
               fnmatch(part->text, name, fold ? FNM_CASEFOLD : 0) == 0;
    return (fold ? strcasecmp : strcmp)(part->text, name) == 0;
}

/* Bit i of a set of states says that the first i parts have matched. */
static uint64_t skip_any_depth(const ProtectedEntry *entry, uint64_t states) {
    for (size_t i = 0; i < entry->parts.count; i++)
        if (states >> i & 1 && entry->parts.data[i].any_depth)
            states |= (uint64_t)2 << i;
    return states;
}

static bool names_match(const ProtectedEntry *entry, const Path *path, size_t from,
                        bool whole_tree) {
    const uint64_t done = (uint64_t)1 << entry->parts.count;
    uint64_t states = skip_any_depth(entry, 1);
    /* The states that the last name reached by matching a part of its own. */
    uint64_t named = 0;
    for (size_t at = from; at < path->len && states; at += strlen(path->names + at) + 1) {
        if (states & done && !(entry->guard & LEAF))
            return true;
        if (!path->names[at])
            continue;
        uint64_t waiting = 0;
        named = 0;
        for (size_t i = 0; i < entry->parts.count; i++) {
            const PatternPart *part = &entry->parts.data[i];
            if (states >> i & 1 && part->any_depth)
                waiting |= (uint64_t)1 << i;
            else if (states >> i & 1 && part_matches(entry, part, path->names + at))
                named |= (uint64_t)2 << i;
        }
        states = skip_any_depth(entry, named | waiting);
    }
    return states & done || (whole_tree && named);
}

static inline bool may_match(const ProtectedEntry *entry, const Path *path) {
    return !(entry->names & ~path->bits) && !(entry->edges.starts & ~path->edges.starts) &&
           !(entry->edges.ends & ~path->edges.ends);
}

static bool entry_matches(const ProtectedEntry *entry, const Path *path, bool whole_tree) {
    if (!whole_tree && !may_match(entry, path))
        return false;
    if (entry->base && whole_tree && path_within(entry->base, path->text))
        return true;
    /* A workspace inside ~/.ssh stays protected, but one in /data is not what "data" means. */
    if (entry->anywhere && entry->guard & BUILT_IN)
        return names_match(entry, path, 0, whole_tree);
    if (entry->base && path_within(path->text, entry->base))
        return names_match(entry, path, strlen(entry->base), whole_tree);
    return entry->anywhere && names_match(entry, path, 0, whole_tree);
}

static bool is_excepted(const Protections *protections, const ProtectedEntry *entry,
                        const Path *path) {
    VEC_EACH (other, &protections->entries)
        if (other->exception && other->group == entry->group && entry_matches(other, path, false))
            return true;
    return false;
}

static const char *find_limit(const Protections *protections, const Path *path, bool writing,
                              bool whole_tree) {
    VEC_EACH (entry, &protections->entries)
        if (!entry->exception && (writing || entry->guard & HIDDEN) &&
            entry_matches(entry, path, whole_tree) && !is_excepted(protections, entry, path))
            return entry->label;
    return NULL;
}

const char *protections_check(const Protections *protections, const char *path, bool writing,
                              bool whole_tree) {
    SCOPED(Path) split;
    path_split(&split, path);
    /* A limit on the path itself is the clearer reason. */
    const char *limit = find_limit(protections, &split, writing || whole_tree, false);
    return limit || !whole_tree ? limit : find_limit(protections, &split, true, true);
}

static ProtectedKind kind_of(const ProtectedEntry *entry) {
    return entry->guard & ENV_FILES  ? PROTECTED_ENV_FILE
           : entry->guard & SETTINGS ? PROTECTED_SETTINGS
                                     : PROTECTED_HARD;
}

Protection protections_find(const Protections *protections, const char *path, bool by_name) {
    Protection found = {PROTECTED_NOT};
    SCOPED(Path) split;
    path_split(&split, path);
    for (size_t i = 0; i < protections->names.count; i++) {
        const ProtectedEntry *entry = &protections->entries.data[i];
        if (!(protections->names.data[i] & ~split.bits) && may_match(entry, &split) &&
            !entry->exception && !(entry->guard & GIT_OWN) && (by_name || !entry->anywhere) &&
            kind_of(entry) > found.kind && entry_matches(entry, &split, false) &&
            !is_excepted(protections, entry, &split))
            found = (Protection){kind_of(entry), entry->label};
    }
    return found;
}

/* Whether the path lacks a name that the entry starts with, and does not lead to its base. */
static bool is_not_begun(const ProtectedEntry *entry, const Path *path) {
    return entry->begun & ~path->bits && (entry->anywhere || path->len > entry->base_length ||
                                          !path_within(entry->base ?: "", path->text));
}

Protection protections_find_below(const Protections *protections, const char *path, bool by_name) {
    Protection found = {PROTECTED_NOT};
    SCOPED(Path) split;
    path_split(&split, path);
    VEC_EACH (entry, &protections->entries)
        if (!is_not_begun(entry, &split) && !entry->exception && !(entry->guard & GIT_OWN) &&
            (by_name || !entry->anywhere) && kind_of(entry) > found.kind &&
            entry_matches(entry, &split, true) && !is_excepted(protections, entry, &split))
            found = (Protection){kind_of(entry), entry->label};
    return found;
}

/* ---- Mounts ---- */

static bool may_match_below(const ProtectedEntry *entry, const char *top) {
    if (entry->anywhere || !entry->base)
        return entry->anywhere;
    AUTO_FREE char *start = entry->parts.count && !entry->parts.data[0].wild
                                ? path_join(entry->base, entry->parts.data[0].text)
                                : xstrdup(entry->base);
    return path_within(start, top) || path_within(top, start);
}

void protections_hidden_names(const Protections *protections, const char *top, Strings *globs) {
    VEC_EACH (entry, &protections->entries) {
        if (entry->exception || !(entry->guard & HIDDEN) || entry->guard & UNMOUNTED ||
            !may_match_below(entry, top))
            continue;
        size_t count = entry->parts.count;
        while (count && entry->parts.data[count - 1].any_depth)
            count--;
        if (count)
            strings_add(globs, entry->parts.data[count - 1].text);
        else if (entry->base)
            strings_add_owned(globs, glob_escape(path_name(entry->base)));
    }
}

/* "Any depth" becomes no depth. The rest is the work of the index of secrets, and of the monitor.
 */
static void add_mount(Strings *mounts, const ProtectedEntry *entry, const char *base) {
    SCOPED(Buf) glob = {0};
    if (entry->exception)
        buf_putc(&glob, '!');
    AUTO_FREE char *folder = glob_escape(streq(base, "/") && entry->parts.count ? "" : base);
    buf_puts(&glob, folder);
    VEC_EACH (part, &entry->parts) {
        if (part->any_depth)
            continue;
        buf_putc(&glob, '/');
        buf_puts(&glob, part->text);
    }
    strings_add(mounts, glob.len ? buf_text(&glob) : "/");
}

void protections_mounts(const Protections *protections, Strings *hidden, Strings *readonly) {
    const char *home = protections->home;
    VEC_EACH (entry, &protections->entries) {
        Strings *mounts = entry->guard & HIDDEN ? hidden : readonly;
        if (entry->guard & UNMOUNTED)
            continue;
        if (entry->base && !(entry->guard & ENV_FILES)) /* those are judged by their content */
            add_mount(mounts, entry, entry->base);
        if (entry->anywhere && entry->guard & BUILT_IN && *home &&
            !(entry->base && streq(entry->base, home)))
            add_mount(mounts, entry, home);
    }
}
