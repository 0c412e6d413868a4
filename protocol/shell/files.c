/* The files that a command names, and the hard limits on them. */
#include "protocol/shell/analysis.h"
#include "protocol/shell/resolve.h"

#define MAX_PLACES 4
#define MAX_NAMED_BYTES (2 * MIB)
#define MAX_TARGET_BYTES (2 * MIB)

void places_clear(Places *places) {
    strings_clear(&places->folders);
    places->elsewhere = false;
}

static bool places_add(Places *places, const char *folder) {
    if (list_has(strings_list(&places->folders), folder))
        return false;
    if (places->folders.count == MAX_PLACES) {
        /* The latest are the likeliest, since a cd seldom fails. */
        free(places->folders.data[0]);
        vec_remove(&places->folders, 0);
        places->elsewhere = true;
    }
    strings_add(&places->folders, folder);
    return true;
}

bool places_merge(Places *places, const Places *more) {
    bool added = false;
    places->elsewhere |= more->elsewhere;
    VEC_EACH (folder, &more->folders)
        added |= places_add(places, *folder);
    return added;
}

static char *word_path(const Analysis *analysis, const Word *word) {
    Str first = {word->text, strcspn(word->text, "/")};
    bool named_home = word->expands && first.data[0] == '~' &&
                      str_equal((Str){first.data + 1, first.len - 1}, str(analysis->ctx->user));
    size_t home = named_home ? first.len : word->home;
    return xprintf("%s%s", home ? analysis->ctx->home : "", word->text + home);
}

static bool in_workspace(const Analysis *analysis, const char *path) {
    return path && path[0] && path_within(path, analysis->ctx->workspace);
}

void places_enter(Analysis *analysis, Places *out, const Places *from, const Word *target) {
    AUTO_FREE char *path = target ? word_path(analysis, target) : NULL;
    bool inside = target && word_is_fixed(target) && !from->elsewhere;
    out->elsewhere |= !inside;
    if (!target) {
        places_merge(out, from);
    } else {
        VEC_EACH (folder, &from->folders) {
            AUTO_FREE char *joined = path_join(*folder, path);
            AUTO_FREE char *spelt = resolve_dots(joined);
            AUTO_FREE char *logical = spelt ? resolve_links(spelt) : NULL;
            AUTO_FREE char *physical = resolve_links(joined);
            inside = inside && in_workspace(analysis, logical) && in_workspace(analysis, physical);
            /* bash takes the physical path when the logical one does not exist. */
            out->elsewhere |= !logical || !physical || !streq(logical, physical);
            places_add(out, spelt ? spelt : *folder);
        }
    }
    if (!inside)
        note_obstacle(analysis, "it changes to a folder that may lie outside the workspace");
}

void refuse_catastrophe(Analysis *analysis, const char *what) {
    Command *command = analysis->command;
    if (command->limit)
        return;
    command->limit = xprintf("catastrophic command (%s)", what);
}

static void refuse_path(Analysis *analysis, const char *path, Use use, const char *limit) {
    Command *command = analysis->command;
    if (command->limit)
        return;
    command->limit = xstrdup(limit);
    command->limit_is_path = true;
    command->limit_detail =
        xprintf("The command would %s %s.", use == USE_READ ? "use" : "change", path);
}

static bool is_stream(const char *path) {
    return list_has(LIST("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/zero",
                         "/dev/random", "/dev/urandom", "/dev/fd/0", "/dev/fd/1", "/dev/fd/2",
                         "/dev/fd/N"),
                    path);
}

static bool is_disk(const char *path) {
    LIST_EACH (name, LIST("sd", "hd", "vd", "xvd", "nvme", "mmcblk", "md", "dm-", "loop", "mapper/",
                          "disk", "root", "mem", "kmem", "port"))
        if (starts_with(path, "/dev/") && starts_with(path + 5, name))
            return true;
    return false;
}

/* The root, a folder of the system, the home folder or one above it, or all that is in one. */
static bool is_vital(const char *home, const char *path) {
    AUTO_FREE char *folder = xstrdup(path);
    for (char *name;
         (name = strrchr(folder, '/')) && name[1] && !name[1 + strspn(name + 1, "*?.")];)
        *name = '\0';
    if (!folder[0] || (strrchr(folder, '/') == folder && strpbrk(folder, "*?[{")))
        return true;
    return path_within(home, folder) ||
           list_has(LIST("/", "/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/lib64", "/opt",
                         "/root", "/sbin", "/usr", "/var"),
                    folder);
}

const char *path_catastrophe(const char *path, Use use, const char *home) {
    if (use != USE_READ && is_disk(path))
        return "writing to a disk";
    const bool whole_tree = use == USE_MOVE || use == USE_DELETE || use == USE_RETAG;
    return whole_tree && is_vital(home, path) ? "wiping the system or the home folder" : NULL;
}

static void note_named(Analysis *analysis, Strings *named, const char *path) {
    analysis->named_bytes += strlen(path);
    if (analysis->named_bytes > MAX_NAMED_BYTES)
        analysis->command->names_more = true;
    else
        strings_add(named, path);
}

/* In the workspace, a command is refused for the secrets that it would open, and not for names. */
static bool spares_secrets(const Analysis *analysis, const char *path, bool whole_tree) {
    if (!in_workspace(analysis, path))
        return false;
    const Protection found =
        (whole_tree ? protections_find_below : protections_find)(analysis->protections, path, true);
    return analysis->only_named ||
           (analysis->is_exact && found.kind == PROTECTED_ENV_FILE && !resolve_holds_secret(path));
}

/* The monitor puts such a write to a person. Git's own files are those that it judges by content.
 */
static bool is_asked_about(const Analysis *analysis, const char *path, bool whole_tree) {
    const Protections *protections = analysis->protections;
    if (!analysis->line->contained || !in_workspace(analysis, path) ||
        protections_check(protections, path, false, false))
        return false;
    const ProtectedKind kind = protections_find(protections, path, true).kind;
    return kind == PROTECTED_SETTINGS
               ? !whole_tree || protections_find_below(protections, path, true).kind <= kind
               : kind == PROTECTED_NOT && !whole_tree;
}

static void check_form(Analysis *analysis, const char *path, Use use) {
    if (analysis->shows_files && use <= USE_MOVE)
        note_named(analysis, &analysis->command->reads, path);
    if (use != USE_READ)
        note_named(analysis, &analysis->command->writes, path);
    bool whole_tree = use == USE_MOVE || use == USE_DELETE;
    const char *catastrophe = path_catastrophe(path, use, analysis->ctx->home);
    if (catastrophe)
        refuse_catastrophe(analysis, catastrophe);
    const char *limit = protections_check(analysis->protections, path, use != USE_READ, whole_tree);
    if (limit && !spares_secrets(analysis, path, whole_tree) &&
        !is_asked_about(analysis, path, whole_tree))
        refuse_path(analysis, path, use, limit);
}

/* Its record must name them all. */
static void add_target(Analysis *analysis, const char *path) {
    Command *command = analysis->command;
    if (analysis->target_bytes > MAX_TARGET_BYTES ||
        map_put(&analysis->targets, str(path), analysis))
        return;
    strings_add(&command->targets, path);
    analysis->target_bytes += strlen(path);
    if (analysis->target_bytes > MAX_TARGET_BYTES && !command->limit) {
        command->limit = xstrdup("command size");
        command->limit_detail = xstrdup("It deletes more paths than can be recorded. Split it up.");
    }
}

typedef enum PathReach {
    REACH_INSIDE,
    REACH_NOTHING, /* outside the workspace, where there is no such file */
    REACH_OUTSIDE,
} PathReach;

static PathReach check_absolute(Analysis *analysis, const char *path, Use use) {
    SCOPED(Strings) forms = {0};
    resolve_forms(path, &forms);
    /* Removing or moving a link leaves its target alone, unless a slash follows it. */
    bool entry_only = (use == USE_DELETE || use == USE_MOVE) && path[strlen(path) - 1] != '/';
    const char *real = forms.data[entry_only ? PATH_ENTRY : PATH_KERNEL];
    const char *spelt = forms.data[PATH_SPELT];
    if (spelt[0])
        check_form(analysis, spelt, use);
    if (real[0] && !streq(real, spelt))
        check_form(analysis, real, use);
    if (use == USE_DELETE || use == USE_PRUNE)
        add_target(analysis, real[0] ? real : path);
    if (in_workspace(analysis, real))
        return REACH_INSIDE;
    return real[0] && resolve_is_missing(real) ? REACH_NOTHING : REACH_OUTSIDE;
}

static PathReach check_path(Analysis *analysis, const Places *places, const char *path, Use use) {
    if (is_stream(path) && use <= USE_WRITE)
        return REACH_INSIDE;
    if (path[0] == '/')
        return check_absolute(analysis, path, use);
    PathReach widest = places->elsewhere ? REACH_OUTSIDE : REACH_INSIDE;
    VEC_EACH (folder, &places->folders) {
        AUTO_FREE char *joined = path_join(*folder, path);
        PathReach reach = check_absolute(analysis, joined, use);
        widest = MAX(widest, reach);
    }
    return widest;
}

/* The path in --file=PATH, NAME=PATH or @PATH, or NULL. */
static char *embedded_path(const Analysis *analysis, const char *text) {
    const char *sign = text[0] == '@' ? text : strchr(text, '=');
    if (!sign || memchr(text, ' ', (size_t)(sign - text)))
        return NULL;
    const char *path = sign + (sign[1] == '@' ? 2 : 1);
    LIST_EACH (home, LIST("~/", "$HOME/", "${HOME}/"))
        if (starts_with(path, home))
            return path_join(analysis->ctx->home, path + strlen(home));
    return *path ? xstrdup(path) : NULL;
}

static PathReach check_use(Analysis *analysis, const Places *places, const Word *word, Use use) {
    AUTO_FREE char *path = word_path(analysis, word);
    AUTO_FREE char *embedded = embedded_path(analysis, word->text);
    if (use == USE_TEXT || !path[0])
        return REACH_INSIDE;
    analysis->only_named = use == USE_NAME;
    analysis->is_exact = word_is_fixed(word) && !places->elsewhere;
    use = MAX(use, USE_READ);
    PathReach whole = check_path(analysis, places, path, use);
    PathReach part =
        embedded && use <= USE_WRITE ? check_path(analysis, places, embedded, use) : whole;
    analysis->only_named = analysis->is_exact = false;
    return MAX(whole, part);
}

void check_word(Analysis *analysis, const Places *places, const Word *word) {
    check_use(analysis, places, word, USE_READ);
}

bool check_redirect(Analysis *analysis, const Places *places, const Redirect *redirect) {
    bool writes = redirect->kind == REDIRECT_WRITE;
    if (!word_is_fixed(&redirect->word))
        note_obstacle(analysis, "some of its words are known only when it runs");
    if (!writes && redirect->kind != REDIRECT_READ)
        return false;
    AUTO_FREE char *path = word_path(analysis, &redirect->word);
    analysis->shows_files = !writes;
    analysis->is_exact = word_is_fixed(&redirect->word) && !places->elsewhere;
    if (check_path(analysis, places, path, writes ? USE_WRITE : USE_READ) != REACH_INSIDE)
        note_obstacle(analysis, "it is redirected to or from a file outside the workspace");
    analysis->shows_files = analysis->is_exact = false;
    return writes && !is_stream(path);
}

bool check_arguments(Analysis *analysis, const Places *places, Args args, Part *part) {
    Effects effects = effects_of(args);
    AUTO_FREE Use *uses = effects.uses;
    bool inside = !places->elsewhere;
    if (effects.catastrophe)
        refuse_catastrophe(analysis, effects.catastrophe);
    analysis->shows_files = args.count && program_reads_files(args_program(args));
    for (size_t i = 0; i < args.count; i++)
        inside &= check_use(analysis, places, &args.data[i], uses[i]) != REACH_OUTSIDE;
    analysis->shows_files = false;
    if (effects.deletes_here)
        check_path(analysis, places, ".", USE_PRUNE);
    if (effects.deletion)
        note_hint(analysis, "it deletes files");
    if (!inside)
        note_hint(analysis, "it names a path outside the workspace");
    part->deletion = effects.deletion;
    analysis->command->deletion |= effects.deletion != NULL;
    return inside;
}

static bool is_planted_in(const Analysis *analysis, const char *folder, const char *name) {
    AUTO_FREE char *file = path_join(folder, name);
    if (resolve_is_missing(resolve_reach(file)))
        return false;
    AUTO_FREE char *real = resolve_links(file);
    LIST_EACH (path, LIST(file, real))
        if ((path_within(path, analysis->ctx->workspace) ||
             path_within_any(path, analysis->line->writable)) &&
            !protections_check(analysis->protections, path, true, false))
            return true;
    return false;
}

bool program_may_be_planted(const Analysis *analysis, const Places *places, const char *name) {
    AUTO_FREE char *path = analysis->line->path ? xstrdup(analysis->line->path) : NULL;
    for (char *rest = path, *entry; (entry = strsep(&rest, ":"));) {
        if (entry[0] != '/' && places->elsewhere)
            return true;
        LIST_EACH (cwd, entry[0] == '/' ? LIST("/") : strings_list(&places->folders)) {
            AUTO_FREE char *folder = path_join(cwd, entry);
            if (is_planted_in(analysis, folder, name))
                return true;
        }
    }
    return false;
}
