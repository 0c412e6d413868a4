#include "supervisor/cli/changes/patch.h"

#include "supervisor/cli/changes/system_tool.h"

#include <openssl/evp.h>
#include <sys/stat.h>
#include <zlib.h>

#define BINARY_LINE_BYTES 52
#define NO_NEWLINE "\n\\ No newline at end of file\n"

static unsigned git_mode(mode_t mode) {
    return !mode ? 0 : S_ISLNK(mode) ? S_IFLNK : S_IFREG | (mode & S_IXUSR ? 0755 : 0644);
}

/* As git quotes a name. On a terminal, letters beyond ASCII may stay. */
static void put_name(Buf *out, const char *prefix, const char *name, PatchStyle style) {
    SCOPED(Buf) escaped = {0};
    const bool keeps_letters = style.for_terminal && is_visible(name);
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        if (*at == '"' || *at == '\\')
            buf_printf(&escaped, "\\%c", *at);
        else if (*at < ' ' || (*at > '~' && !keeps_letters))
            buf_printf(&escaped, "\\%03o", *at);
        else
            buf_putc(&escaped, (char)*at);
    }
    const char *quote = escaped.len > strlen(name) ? "\"" : "";
    buf_printf(out, "%s%s%s%s", quote, prefix, buf_text(&escaped), quote);
}

static void put_name_line(Buf *out, const char *label, const char *prefix, const PatchSide *side,
                          PatchStyle style) {
    buf_puts(out, label);
    if (side->mode)
        put_name(out, prefix, side->name, style);
    else
        buf_puts(out, "/dev/null");
    /* The tab ends a name that has spaces. */
    buf_puts(out, prefix[0] && side->mode && strchr(side->name, ' ') ? "\t\n" : "\n");
}

static void put_header(Buf *out, const PatchSide *before, const PatchSide *after, bool same,
                       PatchStyle style) {
    buf_puts(out, "diff --git ");
    put_name(out, "a/", before->mode ? before->name : after->name, style);
    buf_putc(out, ' ');
    put_name(out, "b/", after->mode ? after->name : before->name, style);
    buf_putc(out, '\n');
    if (!before->mode || !after->mode) {
        buf_printf(out, "%s file mode %o\n", after->mode ? "new" : "deleted",
                   after->mode | before->mode);
        return;
    }
    if (before->mode != after->mode)
        buf_printf(out, "old mode %o\nnew mode %o\n", before->mode, after->mode);
    if (streq(before->name, after->name))
        return;
    if (same)
        buf_puts(out, "similarity index 100%\n");
    put_name_line(out, "rename from ", "", before, style);
    put_name_line(out, "rename to ", "", after, style);
}

static void put_object_id(Buf *out, const PatchSide *side, PatchStyle style) {
    const EVP_MD *kind = style.sha256 ? EVP_sha256() : EVP_sha1();
    unsigned char id[EVP_MAX_MD_SIZE] = {0};
    AUTO_FREE char *head = xprintf("blob %zu", side->content.len);
    EVP_MD_CTX *hash = must(EVP_MD_CTX_new());
    if (side->mode && EVP_DigestInit(hash, kind) &&
        EVP_DigestUpdate(hash, head, strlen(head) + 1) &&
        EVP_DigestUpdate(hash, side->content.data, side->content.len))
        EVP_DigestFinal(hash, id, NULL);
    EVP_MD_CTX_free(hash);
    for (int i = 0; i < EVP_MD_size(kind); i++)
        buf_printf(out, "%02x", id[i]);
}

/* git checks a binary file against these, and takes a link's type from the mode. */
static void put_index(Buf *out, const PatchSide *before, const PatchSide *after, PatchStyle style) {
    buf_puts(out, "index ");
    put_object_id(out, before, style);
    buf_puts(out, "..");
    put_object_id(out, after, style);
    if (before->mode == after->mode)
        buf_printf(out, " %o", after->mode);
    buf_putc(out, '\n');
}

static void put_base85_line(Buf *out, const unsigned char *bytes, size_t count) {
    static const char digits[] =
        "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    buf_putc(out, digits[9 + count]); /* A to z stand for 1 to 52 */
    for (size_t at = 0; at < count; at += 4) {
        uint32_t group = 0;
        char spelt[5];
        for (size_t i = at; i < at + 4; i++)
            group = group << 8 | (i < count ? bytes[i] : 0);
        for (size_t i = sizeof(spelt); i-- > 0; group /= 85)
            spelt[i] = digits[group % 85];
        buf_put(out, (Str){spelt, sizeof(spelt)});
    }
    buf_putc(out, '\n');
}

static bool put_literal(Buf *out, Str content, Error *error) {
    uLongf length = compressBound(content.len);
    AUTO_FREE unsigned char *packed = xalloc(length);
    if (compress2(packed, &length, (const Bytef *)content.data, content.len, Z_BEST_SPEED) != Z_OK)
        return error_set(error, "cannot compress it");
    buf_printf(out, "literal %zu\n", content.len);
    for (size_t at = 0; at < length; at += BINARY_LINE_BYTES)
        put_base85_line(out, packed + at, MIN(BINARY_LINE_BYTES, length - at));
    buf_putc(out, '\n');
    return true;
}

static bool put_binary(Buf *out, Str before, Str after, PatchStyle style, Error *error) {
    if (style.for_terminal) {
        buf_printf(out, "Binary content: %zu bytes before, %zu after\n", before.len, after.len);
        return true;
    }
    buf_puts(out, "GIT binary patch\n");
    return put_literal(out, after, error) && put_literal(out, before, error);
}

/* With its line break, if it has one. */
static Str take_line(Str *rest) {
    const char *end = memchr(rest->data, '\n', rest->len);
    const Str line = {rest->data, end ? (size_t)(end - rest->data) + 1 : rest->len};
    *rest = (Str){rest->data + line.len, rest->len - line.len};
    return line;
}

/* A file that is wholly new or gone needs no comparing, and so no process. */
static void put_whole_hunk(Buf *out, Str content, char sign) {
    size_t lines = 0;
    for (Str rest = content; rest.len; take_line(&rest))
        lines++;
    if (sign == '+')
        buf_printf(out, "@@ -0,0 +1,%zu @@\n", lines);
    else
        buf_printf(out, "@@ -1,%zu +0,0 @@\n", lines);
    for (Str rest = content; rest.len;) {
        buf_putc(out, sign);
        buf_put(out, take_line(&rest));
    }
    if (content.data[content.len - 1] != '\n')
        buf_puts(out, NO_NEWLINE);
}

bool patch_put_hunks(Buf *out, Str before, Str after, Error *error) {
    SCOPED(Buf) text = {0};
    if (!before.len || !after.len) {
        put_whole_hunk(out, before.len ? before : after, before.len ? '-' : '+');
        return true;
    }
    const int status = system_tool_run(
        &(ToolRun){LIST("diff", "-a", "-u", "-", TOOL_SECOND_FILE), NULL, before, after}, &text,
        error);
    if (status != 1)
        return status >= 0 && error_set(error, "diff exited with status %d", status);
    Str rest = buf_str(&text);
    take_line(&rest); /* its own two names */
    take_line(&rest);
    buf_put(out, rest);
    return true;
}

static void put_visible_line(Buf *out, Str line) {
    for (const char *tab; line.len && (tab = memchr(line.data, '\t', line.len));) {
        const size_t length = (size_t)(tab - line.data);
        buf_put_visible(out, (Str){line.data, length});
        buf_putc(out, '\t');
        line = (Str){tab + 1, line.len - length - 1};
    }
    buf_put_visible(out, line);
}

static void put_for_terminal(Buf *out, Str text, bool colour) {
    bool in_hunks = false;
    while (text.len) {
        const Str line = take_line(&text);
        const char sign = line.data[0];
        in_hunks |= sign == '@';
        const char *ink = !colour       ? NULL
                          : !in_hunks   ? "1"
                          : sign == '@' ? "36"
                          : sign == '+' ? "32"
                          : sign == '-' ? "31"
                                        : NULL;
        if (ink)
            buf_printf(out, "\033[%sm", ink);
        put_visible_line(out, (Str){line.data, line.len - 1});
        buf_puts(out, ink ? "\033[m\n" : "\n");
    }
}

bool patch_is_binary(Str content) {
    return content.len && memchr(content.data, '\0', content.len);
}

static bool put_plain(Buf *out, const PatchSide *before, const PatchSide *after, PatchStyle style,
                      Error *error) {
    const bool same = str_equal(before->content, after->content);
    if (same && before->mode == after->mode && streq(before->name, after->name))
        return true;
    put_header(out, before, after, same, style);
    if (!style.for_terminal && (!same || !before->mode || !after->mode))
        put_index(out, before, after, style);
    if (same)
        return true;
    if (patch_is_binary(before->content) || patch_is_binary(after->content))
        return put_binary(out, before->content, after->content, style, error);
    put_name_line(out, "--- ", "a/", before, style);
    put_name_line(out, "+++ ", "b/", after, style);
    return patch_put_hunks(out, before->content, after->content, error);
}

bool patch_put(Buf *out, PatchSide before, PatchSide after, PatchStyle style, Error *error) {
    SCOPED(Buf) text = {0};
    before.mode = git_mode(before.mode);
    after.mode = git_mode(after.mode);
    if (!before.mode && !after.mode)
        return true;
    if (!put_plain(&text, &before, &after, style, error))
        return false;
    if (style.for_terminal)
        put_for_terminal(out, buf_str(&text), style.colour);
    else
        buf_put(out, buf_str(&text));
    return true;
}
