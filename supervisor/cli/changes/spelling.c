#include "supervisor/cli/changes/spelling.h"

#include "protocol/json/splice.h"

#include <ctype.h>

#define MARK "\xef\xbf\xbd"
#define MARK_CODE 0xfffd
#define MARK_BYTES (sizeof(MARK) - 1)

void json_put_spelt(Buf *out, Str bytes) {
    SCOPED(Buf) spelt = {0};
    size_t copied = 0;
    for (size_t at = 0; at < bytes.len;) {
        const unsigned char byte = (unsigned char)bytes.data[at];
        uint32_t code = byte;
        const size_t length =
            byte < 0x80 ? 1 : utf8_decode((Str){bytes.data + at, bytes.len - at}, &code);
        if (length && code != MARK_CODE) {
            at += length;
            continue;
        }
        buf_put(&spelt, (Str){bytes.data + copied, at - copied});
        buf_printf(&spelt, MARK "%02x", byte);
        copied = ++at;
    }
    if (copied)
        buf_put(&spelt, (Str){bytes.data + copied, bytes.len - copied});
    json_put_string(out, copied ? buf_str(&spelt) : bytes);
}

void json_add_spelt(Buf *out, const char *key, Str bytes) {
    json_put_key(out, key);
    json_put_spelt(out, bytes);
}

/* Only bytes beyond ASCII are ever spelt, so this makes no NUL, dot or slash. */
char *unspell(const char *spelt) {
    Buf bytes = {0};
    for (const char *at = spelt; *at;) {
        const char *digits = starts_with(at, MARK) ? at + MARK_BYTES : "";
        if (!digits[0] || !strchr("89abcdef", digits[0]) || !isxdigit((unsigned char)digits[1])) {
            buf_putc(&bytes, *at++);
            continue;
        }
        buf_putc(&bytes, (char)strtoul((char[]){digits[0], digits[1], '\0'}, NULL, 16));
        at = digits + 2;
    }
    return buf_take(&bytes);
}
