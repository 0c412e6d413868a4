/* A server's envFile: every setting has a name, and any quoted value comes back as it was. */
#include "protocol/config/env_file.h"
#include "tests/fuzz/fuzz.h"

FUZZ(input) {
    Error error;
    AUTO_FREE char *text = str_dup(input);
    SCOPED(Strings) settings = {0};
    env_file_parse(text, &settings, &error);
    LIST_EACH (setting, strings_list(&settings))
        assert(strchr(setting, '=') && setting[0] != '=');

    if (strchr(text, '\r')) /* it is a line end, also between quotes */
        return;
    SCOPED(Buf) line = {0};
    SCOPED(Strings) quoted = {0};
    buf_puts(&line, "A=\"");
    for (const char *at = text; *at; at++)
        buf_printf(&line, "%s%c", strchr("\n\"\\", *at) ? "\\" : "", *at == '\n' ? 'n' : *at);
    buf_putc(&line, '"');
    bool parsed = env_file_parse(buf_text(&line), &quoted, &error);
    assert(parsed && streq(strings_list(&quoted)[0] + strlen("A="), text));
}
