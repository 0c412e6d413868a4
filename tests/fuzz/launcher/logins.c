/* Settings of any shape are read within bounds, and no line before a token in .npmrc keeps it. */
#include "supervisor/launcher/plan/logins.h"
#include "tests/fuzz/fuzz.h"

#define TOKEN "k7Planted"

FUZZ(input) {
    AUTO_FREE char *text = str_dup(input);
    AUTO_FREE char *armed = xprintf("%s\n//host/:_authToken=" TOKEN "\n", text);
    SCOPED(Buf) out = {0};
    logins_strip_table(&out, text);
    logins_strip_maven(&out, text);
    logins_strip_npmrc(&out, armed);
    assert(strstr(text, TOKEN) || !strstr(buf_text(&out), TOKEN));
}
