#include "supervisor/launcher/plan/gitconfig_reader.h"

#include "protocol/base/file.h"

#include <ctype.h>

#include "supervisor/launcher/plan/look.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* clang-format off */
static const List inert_keys = LIST(
    "core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates",
    "core.ignorecase", "core.symlinks", "core.autocrlf", "extensions.objectformat",
    "extensions.refstorage", "user.name", "user.email", "remote.url", "remote.fetch",
    "branch.remote", "branch.merge", "commit.gpgsign", "init.defaultbranch", "pull.rebase");
/* clang-format on */

static void begin(GitConfigReader *reader) {
    reader->at = buf_text(&reader->text);
    reader->broken = strlen(reader->at) != reader->text.len;
    if (starts_with(reader->at, BYTE_ORDER_MARK))
        reader->at += strlen(BYTE_ORDER_MARK);
}

bool gitconfig_open(GitConfigReader *reader, const char *real_path) {
    if (!look_read(real_path, GITCONFIG_MAX_BYTES, &reader->text))
        return false;
    begin(reader);
    return true;
}

void gitconfig_open_text(GitConfigReader *reader, Str text) {
    buf_put(&reader->text, text);
    begin(reader);
}

void gitconfig_close(GitConfigReader *reader) {
    Buf *all[] = {&reader->text, &reader->section, &reader->subsection, &reader->key,
                  &reader->value};
    for (size_t i = 0; i < COUNT(all); i++)
        buf_clear(all[i]);
}

/* CR LF is one newline, and so is the end of the file. */
static char take(GitConfigReader *reader) {
    reader->at += starts_with(reader->at, "\r\n");
    if (!*reader->at)
        return '\n';
    return *reader->at++;
}

static void take_name(GitConfigReader *reader, Buf *name, const char *punctuation) {
    while (*reader->at && (isalnum((unsigned char)*reader->at) || strchr(punctuation, *reader->at)))
        buf_putc(name, (char)tolower((unsigned char)*reader->at++));
    reader->at += strspn(reader->at, " \t");
}

/* [section], [section "subsection"] or [section.subsection], after the bracket. */
static bool take_header(GitConfigReader *reader) {
    buf_clear(&reader->section);
    buf_clear(&reader->subsection);
    take_name(reader, &reader->section, "-");
    char byte = take(reader);
    reader->has_subsection = byte != ']';
    if (byte == '.')
        take_name(reader, &reader->subsection, "-.");
    else if (byte != '"')
        return byte == ']';
    else
        while ((byte = take(reader)) != '"') {
            if (byte == '\\')
                byte = take(reader);
            if (byte == '\n')
                return false;
            buf_putc(&reader->subsection, byte);
        }
    return take(reader) == ']';
}

static bool take_value(GitConfigReader *reader) {
    static const char escapes[] = "ntb\\\"", meanings[] = "\n\t\b\\\"";
    Buf *value = &reader->value;
    size_t kept = 0; /* its length without blanks at the end */
    bool quoted = false;
    for (char byte; (byte = take(reader)) != '\n';) {
        if (!quoted && strchr("#;", byte)) {
            reader->at = strchrnul(reader->at, '\n');
            break;
        }
        if (!quoted && strchr(" \t\r", byte)) {
            if (value->len)
                buf_putc(value, ' ');
            continue;
        }
        if (byte == '"') {
            quoted = !quoted;
        } else if (byte != '\\') {
            buf_putc(value, byte);
        } else if ((byte = take(reader)) != '\n') {
            const char *escape = strchr(escapes, byte);
            if (!escape)
                return false;
            buf_putc(value, meanings[escape - escapes]);
        }
        kept = value->len;
    }
    if (value->len)
        buf_resize(value, kept);
    return !quoted;
}

static bool take_setting(GitConfigReader *reader) {
    buf_clear(&reader->key);
    buf_clear(&reader->value);
    buf_printf(&reader->key, "%s.", buf_text(&reader->section));
    if (!isalpha((unsigned char)*reader->at))
        return false;
    take_name(reader, &reader->key, "-");
    const char byte = take(reader);
    reader->has_value = byte == '=';
    return reader->has_value ? take_value(reader) : byte == '\n';
}

bool gitconfig_next(GitConfigReader *reader) {
    while (!reader->broken && *(reader->at += strspn(reader->at, " \t\r\n"))) {
        if (strchr("#;", *reader->at)) {
            reader->at = strchrnul(reader->at, '\n');
        } else if (*reader->at == '[') {
            reader->at++;
            reader->broken = !take_header(reader);
        } else {
            reader->broken = !take_setting(reader);
            return !reader->broken;
        }
    }
    return false;
}

static bool is_module_folder(const GitConfigReader *reader, const char *module) {
    const char *top = "../../../", *value = buf_text(&reader->value);
    return module && module[0] != '.' && streq(buf_text(&reader->key), "core.worktree") &&
           starts_with(value, top) && streq(value + strlen(top), module);
}

bool gitconfig_is_inert(const char *path, const char *module) {
    SCOPED(GitConfigReader) reader = {0};
    /* Git writes neither byte there, and they are where two parsers are likeliest to differ. */
    if (!gitconfig_open(&reader, path) || strpbrk(reader.at, "\\\r"))
        return false;
    while (gitconfig_next(&reader))
        if ((!list_has(inert_keys, buf_text(&reader.key)) && !is_module_folder(&reader, module)) ||
            strstr(buf_text(&reader.value), "::")) /* a remote helper */
            return false;
    return !reader.broken;
}
