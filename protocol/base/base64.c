#include "protocol/base/base64.h"

#include <openssl/evp.h>

#define MAX_BASE64_BYTES MIB

void base64_put(Buf *out, Str bytes) {
    unsigned char *at = (unsigned char *)buf_reserve(out, bytes.len / 3 * 4 + 5);
    int len = EVP_EncodeBlock(at, (const unsigned char *)bytes.data, (int)bytes.len);
    buf_resize(out, out->len + (size_t)len);
}

bool base64_read(Str text, Buf *bytes) {
    SCOPED(Buf) again = {0};
    buf_resize(bytes, 0);
    if (text.len == 0 || text.len % 4 != 0 || text.len > MAX_BASE64_BYTES)
        return text.len == 0;
    int len = EVP_DecodeBlock((unsigned char *)buf_reserve(bytes, text.len),
                              (const unsigned char *)text.data, (int)text.len);
    len -= (text.data[text.len - 1] == '=') + (text.data[text.len - 2] == '=');
    buf_resize(bytes, (size_t)MAX(len, 0));
    base64_put(&again, buf_str(bytes));
    return str_equal(buf_str(&again), text);
}

void base64url_put(Buf *out, Str bytes) {
    SCOPED(Buf) usual = {0};
    base64_put(&usual, bytes);
    for (const char *at = buf_text(&usual); *at && *at != '='; at++)
        buf_putc(out, *at == '+' ? '-' : *at == '/' ? '_' : *at);
}

bool base64url_read(Str text, Buf *bytes) {
    SCOPED(Buf) usual = {0};
    for (size_t i = 0; i < text.len; i++) {
        char digit = text.data[i];
        if (strchr("+/=", digit))
            return false;
        buf_put(&usual, digit == '-' ? str("+") : digit == '_' ? str("/") : (Str){&digit, 1});
    }
    while (usual.len % 4)
        buf_putc(&usual, '=');
    return base64_read(buf_str(&usual), bytes);
}
