#include "protocol/config/pattern.h"

char *glob_literal(const char *glob) {
    SCOPED(Buf) text = {0};
    for (; *glob; glob++) {
        if (strchr("*?[", *glob))
            return NULL;
        glob += glob[0] == '\\' && glob[1];
        buf_putc(&text, *glob);
    }
    return buf_take(&text);
}

char *glob_escape(const char *text) {
    SCOPED(Buf) glob = {0};
    while (*text) {
        const size_t plain = strcspn(text, "*?[\\");
        buf_put(&glob, (Str){text, plain});
        text += plain;
        if (*text)
            buf_put(&glob, (Str){(char[]){'\\', *text++}, 2});
    }
    return buf_take(&glob);
}
