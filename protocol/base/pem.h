/* Ed25519 keys as OpenSSL saves them. */
#pragma once

#include "protocol/base/text.h"

#define ED25519_KEY_BYTES 32

typedef enum PemKind {
    PEM_PRIVATE,
    PEM_PUBLIC,
} PemKind;

void pem_put(Buf *out, PemKind kind, const uint8_t key[ED25519_KEY_BYTES]);
/* Finds such a key in `text`, whatever has become of its line breaks. */
bool pem_read(const char *text, PemKind kind, uint8_t key[ED25519_KEY_BYTES]);
