#include "supervisor/cli/arguments.h"

#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "supervisor/cli/output.h"

#include <unistd.h>

/* The broker holds the message to the config's own limit. */
#define MAX_ARGUMENT_BYTES (256 * MIB)

char *arguments_of_tool(const Options *options) {
    SCOPED(Buf) given = {0};
    SCOPED(Buf) out = {0};
    SCOPED(JsonDoc) doc = {0};
    Error error;
    const char *word = options->word_count > 1 ? options->words[1] : "{}";
    if (!streq(word, "-"))
        buf_puts(&given, word);
    else if (!fd_read_all(STDIN_FILENO, MAX_ARGUMENT_BYTES, &given, &error))
        log_fatal("the arguments on stdin: %s", error.text);
    const Json *arguments = json_parse(&doc, buf_str(&given), &error);
    if (!arguments)
        usage_error(options, "the arguments are not valid JSON: %s", error.text);
    if (arguments->type != JSON_OBJECT)
        usage_error(options, "the arguments must be a JSON object, such as '{\"path\":\"a.txt\"}'");
    json_put_compact(&out, arguments);
    return buf_take(&out);
}

/* JSON would carry such bytes as U+FFFD, and another command would run than the one given. */
static void check_utf8(const Options *options, const char *what, Str text) {
    uint32_t code_point;
    for (size_t at = 0, size; at < text.len; at += size)
        if (!(size = utf8_decode((Str){text.data + at, text.len - at}, &code_point)))
            usage_error(options, "the %s is not valid UTF-8", what);
}

static void add_exactly(const Options *options, Buf *out, const char *key, Str text) {
    check_utf8(options, key, text);
    json_add_string(out, key, text);
}

static void add_cwd(const Options *options, Buf *out) {
    AUTO_FREE char *workspace = options_workspace(options, IGNORE_ERROR);
    AUTO_FREE char *here = getcwd(NULL, 0);
    if (options->cwd)
        add_exactly(options, out, "cwd", str(options->cwd));
    else if (here && (options->ticket ||
                      (workspace && !streq(here, workspace) && path_within(here, workspace))))
        add_exactly(options, out, "cwd", str(here));
}

static void add_timeout(const Options *options, Buf *out) {
    SCOPED(JsonDoc) doc = {0};
    const Json *seconds = json_parse(&doc, str(options->timeout), IGNORE_ERROR);
    if (json_double(seconds, 0) <= 0)
        usage_error(options, "--timeout takes a number of seconds above 0, such as 30 or 0.5");
    json_add_raw(out, "timeout", json_raw(seconds));
}

/* As the shell that gave them means them, and not from the command's own folder. */
static void add_folders(const Options *options, Buf *out, const char *key, List folders) {
    AUTO_FREE char *here = getcwd(NULL, 0);
    SCOPED(Strings) paths = {0};
    LIST_EACH (folder, folders) {
        strings_add_owned(&paths, here && !path_is_in_home(folder) ? path_join(here, folder)
                                                                   : xstrdup(folder));
        check_utf8(options, "folder", str(paths.data[paths.count - 1]));
    }
    if (paths.count)
        json_add_list(out, key, strings_list(&paths));
}

char *arguments_of_command(const Options *options) {
    SCOPED(Buf) command = {0};
    SCOPED(Buf) out = {0};
    LIST_EACH (word, options->words) {
        if (command.len > 0)
            buf_putc(&command, ' ');
        (options->word_count == 1 ? buf_puts : buf_put_shell_word)(&command, word);
    }
    buf_putc(&out, '{');
    add_exactly(options, &out, "command", buf_str(&command));
    add_cwd(options, &out);
    if (options->timeout)
        add_timeout(options, &out);
    add_folders(options, &out, "read", options->read);
    add_folders(options, &out, "write", options->write);
    if (options->outside)
        json_add_bool(&out, "outside", true);
    buf_putc(&out, '}');
    return buf_take(&out);
}
