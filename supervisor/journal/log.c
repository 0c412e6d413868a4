#include "supervisor/journal/log.h"

bool log_begin(Str bytes, uint32_t segment, LogCursor *cursor, Error *error) {
    LogHead head;
    *cursor = (LogCursor){.segment = segment};
    if (bytes.len < sizeof(head))
        return true;
    memcpy(&head, bytes.data, sizeof(head));
    if (memcmp(head.magic, LOG_MAGIC, sizeof(head.magic)) != 0)
        return true;
    if (!head.version || head.version > LOG_VERSION)
        return error_set_code(error, ERROR_VERSION,
                              "the journal has format %ju, which needs a newer Postern",
                              (uintmax_t)head.version);
    cursor->rest = (Str){bytes.data + sizeof(head), bytes.len - sizeof(head)};
    return true;
}

static bool take(Str *rest, void *out, size_t size) {
    if (rest->len < size)
        return false;
    memcpy(out, rest->data, size);
    *rest = (Str){rest->data + size, rest->len - size};
    return true;
}

static const char *take_text(Str *rest) {
    const char *text = rest->data, *end = memchr(text, 0, rest->len);
    if (end)
        *rest = (Str){end + 1, rest->len - (size_t)(end + 1 - text)};
    return end ? text : NULL;
}

static bool is_plain_path(const char *path) {
    return *path == '/' && journal_path_is_plain(path + 1);
}

static bool is_sound(const LogEntry *entry) {
    const Version *version = &entry->version;
    if (version->shelf > SHELF_MOVED || version->hashed > 1 || version->size > INT64_MAX / 2 ||
        version->offset > INT64_MAX / 2 || !entry->author.run || !is_plain_path(entry->path))
        return false;
    if (entry->type == ENTRY_BEFORE || entry->type == ENTRY_AFTER)
        return true;
    return (entry->type == ENTRY_RENAME || entry->type == ENTRY_EXCHANGE) &&
           is_plain_path(entry->second) && !path_within(entry->path, entry->second) &&
           !path_within(entry->second, entry->path);
}

bool log_next(LogCursor *cursor, LogEntry *entry) {
    for (EntryHead head; take(&cursor->rest, &head, sizeof(head));) {
        if (head.size < sizeof(head) || head.size - sizeof(head) > cursor->rest.len)
            break;
        Str body = {cursor->rest.data, head.size - sizeof(head)};
        cursor->rest = (Str){body.data + body.len, cursor->rest.len - body.len};
        *entry = (LogEntry){.type = head.type,
                            .alters = head.type == ENTRY_BEFORE && head.detail,
                            .doubt = head.type == ENTRY_AFTER ? head.detail : DOUBT_NONE,
                            .last = !cursor->rest.len,
                            .order = head.order,
                            .time_ms = head.time_ms,
                            .author = cursor->author};
        if ((head.has_version && !take(&body, &entry->version, sizeof(Version))) ||
            !(entry->path = take_text(&body)) || !(entry->second = take_text(&body)) || body.len)
            break;
        entry->version.segment = cursor->segment;
        if (head.type == ENTRY_AUTHOR && head.detail <= BY_UNDO)
            cursor->author = (JournalAuthor){head.detail, entry->path, entry->second};
        else if (is_sound(entry))
            return true;
        else
            break;
    }
    cursor->rest.len = 0;
    return false;
}
