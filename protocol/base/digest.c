/* The EVP calls would open OpenSSL's config and providers, which a confined process cannot. */
#define OPENSSL_API_COMPAT 10101

#include "protocol/base/digest.h"

#include "protocol/base/clock.h"

#include <endian.h>
#include <openssl/sha.h>
#include <sys/random.h>

static const char hex_digits[] = "0123456789abcdef";

static char *put_hex(char *out, const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        *out++ = hex_digits[bytes[i] >> 4];
        *out++ = hex_digits[bytes[i] & 15];
    }
    *out = '\0';
    return out;
}

static Digest digest_finish(SHA256_CTX *context) {
    uint8_t bytes[SHA256_DIGEST_LENGTH];
    Digest digest;
    SHA256_Final(bytes, context);
    put_hex(digest.hex, bytes, sizeof(bytes));
    return digest;
}

Digest digest_of(Str bytes) {
    SHA256_CTX context;
    SHA256_Init(&context);
    SHA256_Update(&context, bytes.data, bytes.len);
    return digest_finish(&context);
}

static void digest_add_part(SHA256_CTX *context, Str part) {
    uint64_t length = htobe64(part.len);
    SHA256_Update(context, &length, sizeof(length));
    SHA256_Update(context, part.data, part.len);
}

Digest digest_of_parts(const Str *parts, size_t count) {
    SHA256_CTX context;
    SHA256_Init(&context);
    for (size_t i = 0; i < count; i++)
        digest_add_part(&context, parts[i]);
    return digest_finish(&context);
}

Digest digest_of_list(List list) {
    SHA256_CTX context;
    SHA256_Init(&context);
    LIST_EACH (text, list)
        digest_add_part(&context, str(text));
    return digest_finish(&context);
}

void random_fill(void *out, size_t size) {
    /* One system call serves many identifiers. No process draws from this after a fork. */
    static uint8_t pool[256];
    static size_t left;
    for (uint8_t *byte = out; size > 0; size--) {
        if (left == 0) {
            if (getrandom(pool, sizeof(pool), 0) != sizeof(pool))
                abort();
            left = sizeof(pool);
        }
        *byte++ = pool[--left];
    }
}

void random_hex(char *out, size_t size) {
    random_fill(out, size);
    for (size_t i = 0; i < size; i++)
        out[i] = i + 1 < size ? hex_digits[out[i] & 15] : '\0';
}

Uuid uuid_new(void) {
    static const size_t groups[] = {4, 2, 2, 2, 6};
    uint8_t bytes[16];
    uint64_t time = htobe64(clock_wall_ms() << 16);
    memcpy(bytes, &time, 6);
    random_fill(bytes + 6, 10);
    bytes[6] = 0x70 | (bytes[6] & 0x0f);
    bytes[8] = 0x80 | (bytes[8] & 0x3f);

    Uuid uuid;
    char *out = uuid.text;
    for (size_t group = 0, used = 0; group < COUNT(groups); used += groups[group++]) {
        if (group > 0)
            *out++ = '-';
        out = put_hex(out, bytes + used, groups[group]);
    }
    return uuid;
}
