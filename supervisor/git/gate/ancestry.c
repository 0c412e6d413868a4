/* The plain functions load no provider, for which the gate could open no file. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "supervisor/git/gate/ancestry.h"

#include "protocol/base/map.h"
#include "supervisor/git/wire/packet.h"

#include <openssl/sha.h>

#define MAX_HEADER_BYTES 128
#define PARENT "\nparent "

/* After a line "ID commit SIZE". Gives the object as git hashes it: "commit SIZE", NUL, text. */
static bool read_commit(int fd, Buf *object) {
    char header[MAX_HEADER_BYTES] = "", end = 0;
    for (size_t i = 0; i + 1 < sizeof(header) && end != '\n' && read_exactly(fd, &end, 1); i++)
        header[i] = end;
    const char *type = strstr(header, " commit ");
    const size_t size = type ? strtoul(type + strlen(" commit "), NULL, 10) : 0;
    if (end != '\n' || !size || size > ANCESTRY_MAX_COMMIT_BYTES)
        return false;
    buf_printf(object, "commit %zu", size);
    buf_putc(object, '\0');
    if (read_exactly(fd, buf_reserve(object, size + 1), size + 1) != size + 1)
        return false;
    buf_resize(object, object->len + size);
    return true;
}

static void put_id(Buf *out, Str object, size_t digits) {
    unsigned char hash[SHA256_DIGEST_LENGTH];
    if (digits / 2 == SHA_DIGEST_LENGTH) {
        SHA_CTX context;
        SHA1_Init(&context);
        SHA1_Update(&context, object.data, object.len);
        SHA1_Final(hash, &context);
    } else {
        SHA256_CTX context;
        SHA256_Init(&context);
        SHA256_Update(&context, object.data, object.len);
        SHA256_Final(hash, &context);
    }
    for (size_t i = 0; i < digits / 2; i++)
        buf_printf(out, "%02x", hash[i]);
}

/* Git takes only the lines straight after the tree for parents, and so must this. */
static void add_parents(Map *reached, const char *text, size_t digits) {
    if (!starts_with(text, "tree ") || object_id_digits(text + strlen("tree ")) != digits)
        return;
    for (const char *at = text + strlen("tree ") + digits;
         starts_with(at, PARENT) && reached->count < ANCESTRY_MAX_COMMITS; at += digits) {
        at += strlen(PARENT);
        if (object_id_digits(at) != digits || at[digits] != '\n')
            return;
        map_put(reached, (Str){at, digits}, reached);
    }
}

bool ancestry_is_proven(const RefUpdate *update, int fd) {
    const size_t digits = strlen(update->new_id);
    SCOPED(Map) reached = {0};
    map_put(&reached, str(update->new_id), &reached);
    for (size_t i = 0; i < ANCESTRY_MAX_COMMITS && !map_get(&reached, str(update->old_id)); i++) {
        SCOPED(Buf) object = {0};
        SCOPED(Buf) id = {0};
        if (!read_commit(fd, &object))
            break;
        put_id(&id, buf_str(&object), digits);
        if (map_get(&reached, buf_str(&id)))
            add_parents(&reached, object.data + strlen(object.data) + 1, digits);
    }
    return map_get(&reached, str(update->old_id));
}
