/* OpenSSL's decoder passes over space and bad padding, so two texts could mean the same. */
#include "broker/http/base64.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

bool base64_decode(Buf *out, Str text, Base64 kind) {
    const char *alphabet = kind == BASE64_URL ? LETTERS "-_" : LETTERS "+/";
    unsigned bits = 0, count = 0;
    if (kind == BASE64_PADDED && text.len % 4)
        return false;
    for (int i = 0; kind == BASE64_PADDED && i < 2 && text.len && text.at[text.len - 1] == '='; i++)
        text.len--;
    for (size_t i = 0; i < text.len; i++) {
        const char *digit = memchr(alphabet, text.at[i], 64);
        if (!digit)
            return false;
        bits = bits << 6 | (unsigned)(digit - alphabet);
        count += 6;
        if (count >= 8) {
            count -= 8;
            buf_putc(out, (char)(bits >> count));
            bits &= (1U << count) - 1;
        }
    }
    return count < 6 && bits == 0;
}
