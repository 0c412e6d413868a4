/* Claude Code's permissions, and Cursor's, which are modelled on them. */
#include "protocol/config/pattern.h"
#include "protocol/config/source.h"
#include "supervisor/cli/agent_rules/reader.h"

/* `x:*` is the older spelling of `x *`. A backslash escapes a bracket, a star or itself. */
static void add_command(Reader *reader, Effect effect, const char *written) {
    SCOPED(Buf) glob = {0};
    for (const char *at = written; *at; at++) {
        if (at[0] == '\\' && (at[1] == '(' || at[1] == ')'))
            continue;
        if (at[0] == '\\')
            buf_printf(&glob, "\\%c", at[1] == '*' || at[1] == '\\' ? *++at : '\\');
        else
            buf_putc(&glob, streq(at, ":*") ? ' ' : *at);
    }
    reader_add_glob(reader, effect, glob.len ? glob.data : "*", 0);
}

/* As in a .gitignore, a single name matches at any depth. */
static void add_relative(Strings *globs, const char *path) {
    const char *slash = strchr(path, '/');
    bool one_name = slash && streq(slash, "/**") && !starts_with(path, "**");
    strings_add_owned(globs, xprintf("%s%s", one_name ? "**/" : "", path));
}

static void add_path(Reader *reader, Effect effect, const char *access, const char *written) {
    SCOPED(Strings) globs = {0};
    AUTO_FREE char *path = xstrdup(written + (starts_with(written, "./") ? 2 : 0));
    for (size_t end = strlen(path); end > 2 && path[end - 1] == '/';)
        path[--end] = '\0';
    if (starts_with(path, "//") || starts_with(path, "~/")) {
        strings_add(&globs, path + (path[0] == '/'));
    } else if (path[0] == '/' || starts_with(path, "../")) {
        /* It starts where the settings come from. In the user's own, people mean the project, or
         * the root, as often as that. */
        AUTO_FREE char *own = path_parent(reader->path);
        AUTO_FREE char *base = glob_escape(reader->folder ?: own);
        strings_add_owned(&globs, path_as_spelt(path + (path[0] == '/'), base, reader->home));
        if (!reader->folder && path[0] == '/' && path[1])
            strings_add_all(&globs, LIST(path, path + 1));
    } else {
        add_relative(&globs, path[0] ? path : "**");
    }
    reader_add_paths(reader, effect, access, strings_list(&globs));
}

/* A rule about a whole file tool, or about any other tool, is still applied by the agent. */
static void add_entry(Reader *reader, Effect effect, const char *entry) {
    const bool allow = effect == EFFECT_ALLOW;
    AUTO_FREE char *command =
        entry_specifier(entry, allow ? LIST("Bash") : LIST("Bash", "PowerShell", "*"));
    AUTO_FREE char *read = entry_specifier(entry, LIST("Read"));
    AUTO_FREE char *write = entry_specifier(entry, LIST("Edit", "Write", "MultiEdit"));
    const char *path = read ?: write;
    if (command && (command[0] || !strstr(entry, "PowerShell")))
        add_command(reader, effect, command);
    else if (path && !allow && path[0] && path[0] != '!')
        add_path(reader, effect, read ? "read" : "write", path);
}

static void read_lists(Reader *reader, const Json *root,
                       void (*add)(Reader *, Effect, const char *)) {
    for (Effect effect = EFFECT_DENY; effect <= EFFECT_ALLOW; effect++)
        JSON_EACH (item, json_get(json_get(root, "permissions"), effect_word(effect))) {
            AUTO_FREE char *entry = json_cstring(item);
            if (entry)
                add(reader, effect, entry);
        }
}

void claude_read_settings(Reader *reader, const Json *root) {
    reader->out->no_allows |= json_is_true(json_get(root, "allowManagedPermissionRulesOnly"));
    read_lists(reader, root, add_entry);
}

/* Commas and spaces part the entries, but not inside brackets. */
static void add_entries(Reader *reader, const char *list) {
    for (const char *at = list; *(at += strspn(at, ", "));) {
        size_t length = 0;
        for (int depth = 0; at[length] && (depth > 0 || !strchr(", ", at[length])); length++)
            depth += (at[length] == '(') - (at[length] == ')');
        AUTO_FREE char *entry = str_dup((Str){at, length});
        add_entry(reader, EFFECT_DENY, entry);
        at += length;
    }
}

static void read_given_settings(Reader *reader, const char *given) {
    SCOPED(Source) source = {0};
    AUTO_FREE char *path = path_join(reader->folder, given);
    AUTO_FREE char *pattern = glob_escape(path);
    if (source_parse(&source, reader->path, str(given), IGNORE_ERROR))
        claude_read_settings(reader, source.root);
    else
        reader_read_files(reader, pattern, claude_read_settings);
}

void claude_read_arguments(Reader *reader, List argv) {
    AUTO_FREE char *flag = NULL;
    LIST_EACH (word, argv) {
        const char *value = word;
        if (word[0] == '-') {
            free(flag);
            flag = str_dup((Str){word, strcspn(word, "=")});
            value = word[strlen(flag)] ? word + strlen(flag) + 1 : NULL;
        }
        if (!flag || !value)
            continue;
        if (list_has(LIST("--disallowedTools", "--disallowed-tools"), flag))
            add_entries(reader, value);
        else if (streq(flag, "--settings"))
            read_given_settings(reader, value);
    }
}

/* Shell(git) is about the program, and Shell(git:push*) about its arguments too. */
static void add_cursor_entry(Reader *reader, Effect effect, const char *entry) {
    AUTO_FREE char *command = entry_specifier(entry, LIST("Shell"));
    if (!command || !command[0])
        return;
    char *colon = strchr(command, ':');
    if (colon)
        *colon = ' ';
    AUTO_FREE char *glob = xprintf("%s%s", command, colon || strchr(command, '*') ? "" : " *");
    reader_add_glob(reader, effect, glob, 0);
}

void cursor_read_settings(Reader *reader, const Json *root) {
    read_lists(reader, root, add_cursor_entry);
}
