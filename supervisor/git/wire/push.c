#include "supervisor/git/wire/push.h"

#include "supervisor/git/wire/packet.h"

#define SHALLOW "shallow "
#define WITH_OPTIONS "push-options"

static const List plain_capabilities =
    LIST("report-status", "report-status-v2", "side-band-64k", "quiet", "atomic", "ofs-delta",
         WITH_OPTIONS, "object-format=sha1", "object-format=sha256");

void push_clear(Push *push) {
    strings_clear(&push->updates);
    strings_clear(&push->shallow);
    strings_clear(&push->capabilities);
    strings_clear(&push->options);
}

size_t object_id_digits(const char *text) {
    const size_t digits = strspn(text, "0123456789abcdef");
    return digits == 40 || digits == 64 ? digits : 0;
}

static bool is_plain_line(const char *text) {
    for (const char *at = text; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            return false;
    return strlen(text) <= PUSH_MAX_LINE_BYTES;
}

/* A name that git would refuse might still be another spelling of some ref to a laxer server. */
static bool is_ref_name(const char *name) {
    LIST_EACH (part, LIST("..", "//", "/.", "@{"))
        if (strstr(name, part))
            return false;
    return starts_with(name, "refs/") && !strpbrk(name, " ~^:?*[\\") &&
           !strchr("/.", name[strlen(name) - 1]);
}

bool ref_update_parse(RefUpdate *update, const char *text) {
    const size_t digits = object_id_digits(text);
    if (!digits || text[digits] != ' ' || object_id_digits(text + digits + 1) != digits ||
        text[2 * digits + 1] != ' ')
        return false;
    *update = (RefUpdate){.ref = text + 2 * digits + 2,
                          .creates = strspn(text, "0") == digits,
                          .deletes = strspn(text + digits + 1, "0") == digits};
    memcpy(update->old_id, text, digits);
    memcpy(update->new_id, text + digits + 1, digits);
    return is_plain_line(text) && is_ref_name(update->ref);
}

static bool has_options(const Push *push) {
    return list_has(strings_list(&push->capabilities), WITH_OPTIONS);
}

bool push_is_valid(const Push *push) {
    RefUpdate update;
    LIST_EACH (text, strings_list(&push->updates))
        if (!ref_update_parse(&update, text))
            return false;
    LIST_EACH (id, strings_list(&push->shallow))
        if (!id[0] || id[object_id_digits(id)])
            return false;
    LIST_EACH (capability, strings_list(&push->capabilities))
        if (!list_has(plain_capabilities, capability))
            return false;
    LIST_EACH (option, strings_list(&push->options))
        if (!has_options(push) || !is_plain_line(option))
            return false;
    return push->updates.count <= PUSH_MAX_UPDATES &&
           push->capabilities.count <= list_count(plain_capabilities) &&
           push->shallow.count + push->options.count <= PUSH_MAX_OTHER_LINES;
}

static void take_command(Push *push, Buf *line) {
    if (starts_with(line->data, SHALLOW)) {
        strings_add(&push->shallow, line->data + strlen(SHALLOW));
        return;
    }
    const size_t length = strlen(line->data);
    strings_add(&push->updates, line->data);
    for (char *rest = length < line->len ? line->data + length + 1 : NULL, *word;
         (word = strsep(&rest, " "));)
        if (list_has(plain_capabilities, word))
            strings_add_once(&push->capabilities, word);
}

static bool read_section(Push *push, int fd, bool options, Error *error) {
    SCOPED(Buf) line = {0};
    PacketKind kind;
    while ((kind = packet_read(fd, &line)) == PACKET_DATA) {
        if (line.len && line.data[line.len - 1] == '\n')
            buf_resize(&line, line.len - 1);
        if (strlen(line.data) > PUSH_MAX_LINE_BYTES)
            return error_set(error, "a ref's name or a push option is too long");
        if (options)
            strings_add(&push->options, line.data);
        else
            take_command(push, &line);
        if (push->updates.count > PUSH_MAX_UPDATES)
            return error_set(error, "one push can update at most %d refs", PUSH_MAX_UPDATES);
        if (push->shallow.count + push->options.count > PUSH_MAX_OTHER_LINES)
            return error_set(error, "it has too many options and shallow commits");
    }
    return kind == PACKET_IS_FLUSH || (kind == PACKET_END && !push->updates.count) ||
           error_set(error, "it is not in git's protocol");
}

bool push_read(Push *push, int fd, Error *error) {
    return read_section(push, fd, false, error) &&
           (!has_options(push) || read_section(push, fd, true, error)) &&
           (push_is_valid(push) ||
            error_set(error, "it is signed, or has something other than plain ref updates"));
}

void push_put(Buf *out, const Push *push) {
    LIST_EACH (id, strings_list(&push->shallow)) {
        AUTO_FREE char *line = xprintf(SHALLOW "%s\n", id);
        packet_put(out, str(line));
    }
    for (size_t i = 0; i < push->updates.count; i++) {
        SCOPED(Buf) line = {0};
        buf_puts(&line, push->updates.data[i]);
        if (i == 0)
            buf_putc(&line, '\0');
        LIST_EACH (capability, i == 0 ? strings_list(&push->capabilities) : NULL)
            buf_printf(&line, " %s", capability);
        packet_put(out, buf_str(&line));
    }
    buf_puts(out, PACKET_FLUSH);
    if (!has_options(push))
        return;
    LIST_EACH (option, strings_list(&push->options))
        packet_put(out, str(option));
    buf_puts(out, PACKET_FLUSH);
}
