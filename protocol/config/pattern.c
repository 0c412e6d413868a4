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
    for (; *text; text++) {
        if (strchr("*?[\\", *text))
            buf_putc(&glob, '\\');
        buf_putc(&glob, *text);
    }
    return buf_take(&glob);
}
