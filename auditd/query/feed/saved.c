#include "auditd/query/feed/saved.h"

#include "auditd/db/record.h"

#include <errno.h>
#include <unistd.h>

#define READ_BYTES (256 * KIB)
/* A record's message has at most 16 MiB. */
#define MAX_LINE_BYTES (32 * MIB)
#define MAX_RESTARTS 8

typedef struct SavedFile {
    const SavedVisitor *visitor;
    int64_t first_line;
    Buf unquoted, body;
    JsonDoc doc, inner;
} SavedFile;

static void file_clear(SavedFile *file) {
    buf_clear(&file->unquoted);
    buf_clear(&file->body);
    json_doc_clear(&file->doc);
    json_doc_clear(&file->inner);
}
DEFINE_SCOPED(SavedFile, file_clear)

static Str from(Str text, const char *at) {
    return (Str){at, text.len - (size_t)(at - text.data)};
}

static bool begins(Str text, const char *start) {
    return str_equal((Str){text.data, MIN(text.len, strlen(start))}, str(start));
}

static bool is_made_of(Str text, const char *bytes) {
    while (text.len > 0 && text.data[text.len - 1] && strchr(bytes, text.data[text.len - 1]))
        text.len--;
    return text.len == 0;
}

static bool is_decoration(const SavedFile *file, Str line) {
    return is_made_of(line, " \t\r-+") ||
           (begins(line, "(") && is_made_of(line, "(0123456789 rows)\r")) ||
           (*file->visitor->line == file->first_line &&
            is_made_of(line, " \rabcdefghijklmnopqrstuvwxyz_?"));
}

static Str unquote(Buf *out, Str field) {
    buf_resize(out, 0);
    for (size_t i = 0; i < field.len; i++)
        if (field.data[i] != '"' || (++i < field.len && field.data[i] == '"'))
            buf_putc(out, field.data[i]);
    return buf_str(out);
}

static bool take_request(SavedFile *file, const Json *request, Error *error) {
    const SavedVisitor *visitor = file->visitor;
    JSON_EACH (resource, json_get(request, "resourceLogs"))
        JSON_EACH (scope, json_get(resource, "scopeLogs")) {
            const Json *name = json_get(json_get(scope, "scope"), "name");
            JSON_EACH (item, json_string_is(name, "postern.audit") ? json_get(scope, "logRecords")
                                                                   : NULL) {
                Str body =
                    json_string(json_get(json_get(item, "body"), "stringValue"), &file->body);
                const Json *message = record_parse(&file->inner, body, IGNORE_ERROR);
                if (!message)
                    visitor->damaged(visitor->context, "has a body that is not a JSON object",
                                     false);
                else if (!visitor->message(visitor->context, message, error))
                    return false;
            }
        }
    return true;
}

/* A collector that was killed leaves a line unfinished, and writes the next message behind it. */
static const Json *find_restart(SavedFile *file, Str line) {
    for (int tries = 0; tries < MAX_RESTARTS && line.len > 1; line.len--) {
        const char *at = memrchr(line.data + 1, '{', line.len - 1);
        if (!at)
            return NULL;
        Str rest = from(buf_str(&file->body), at);
        line.len = (size_t)(at - line.data) + 1;
        if (!begins(rest, "{\"seq\":") && !begins(rest, "{\"event\":\"checkpoint\""))
            continue;
        const Json *message = record_parse(&file->doc, rest, IGNORE_ERROR);
        if (json_get(message, "log_id"))
            return message;
        tries++;
    }
    return NULL;
}

static bool take_line(SavedFile *file, Str line, bool is_end, Error *error) {
    const SavedVisitor *visitor = file->visitor;
    if (begins(line, "\xef\xbb\xbf"))
        line = from(line, line.data + 3);
    const char *start = memchr(line.data, '{', line.len);
    if (!start) {
        if (!is_decoration(file, line))
            visitor->damaged(visitor->context, "is not a JSON object", is_end);
        return true;
    }
    line = from(line, start);
    if (begins(line, "{\"\""))
        line = unquote(&file->unquoted, line);
    const Json *message = record_parse(&file->doc, line, IGNORE_ERROR);
    if (json_get(message, "resourceLogs"))
        return take_request(file, message, error);
    if (!message) {
        buf_resize(&file->body, 0);
        buf_put(&file->body, line);
        message = find_restart(file, buf_str(&file->body));
        visitor->damaged(visitor->context,
                         message ? "begins with a message that was cut short"
                                 : "was cut short, or is not valid JSON",
                         is_end && !message);
    }
    return !message || visitor->message(visitor->context, message, error);
}

static bool check_kind(Str start, Error *error) {
    LIST_EACH (magic, LIST("\x1f\x8b", "PK\3\4", "\x28\xb5\x2f\xfd", "\xfd\x37zXZ", "BZh"))
        if (begins(start, magic))
            return error_set(error, "it is compressed; unpack it first, or pipe it in as -");
    return !(begins(start, "\xff\xfe") || begins(start, "\xfe\xff")) ||
           error_set(error, "it was saved as UTF-16; convert it to UTF-8");
}

bool saved_each_message(int fd, const SavedVisitor *visitor, Error *error) {
    SCOPED(SavedFile) file = {visitor, *visitor->line + 1};
    SCOPED(Buf) in = {0};
    bool too_long = false;
    for (ssize_t got = 1; got > 0;) {
        size_t used = 0, searched = in.len;
        got = TEMP_FAILURE_RETRY(read(fd, buf_reserve(&in, READ_BYTES), READ_BYTES));
        if (got < 0)
            return error_errno(error, "cannot read");
        buf_resize(&in, in.len + (size_t)got);
        if (*visitor->line < file.first_line && !too_long && !check_kind(buf_str(&in), error))
            return false;
        for (;; searched = used) {
            const char *end = memchr(buf_text(&in) + searched, '\n', in.len - searched);
            if (!end && (got > 0 || (used == in.len && !too_long)))
                break;
            Str line = {buf_text(&in) + used, (end ? (size_t)(end - in.data) : in.len) - used};
            used += line.len + (end != NULL);
            ++*visitor->line;
            if (too_long)
                visitor->damaged(visitor->context, "is over 32 MiB", false);
            else if (!take_line(&file, line, !end, error))
                return false;
            too_long = false;
        }
        too_long |= in.len - used > MAX_LINE_BYTES;
        if (used > 0 || too_long)
            buf_consume(&in, too_long ? in.len : used);
    }
    return true;
}
