#include "auditd/proof/checkpoint.h"

#include "protocol/base/base64.h"
#include "protocol/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEY_NAME "postern"
#define ALGORITHM_ED25519 '\1'
#define KEY_ID_BYTES 4
#define SIGNATURE_BYTES 64
#define SIGNATURE_START "\xe2\x80\x94 " KEY_NAME " "

struct Signer {
    EVP_PKEY *secret;
    PublicKey key;
    Hash key_id;
};

DEFINE_AUTO(EVP_PKEY, EVP_PKEY_free)
DEFINE_AUTO(EVP_MD_CTX, EVP_MD_CTX_free)

/* A confined process can neither read OpenSSL's config nor load what that names. */
static void openssl_set_up(void) {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ADD_ALL_CIPHERS |
                            OPENSSL_INIT_NO_ADD_ALL_DIGESTS | OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS,
                        NULL);
}

static void put_typed_key(Buf *out, const PublicKey *key) {
    buf_putc(out, ALGORITHM_ED25519);
    buf_put(out, (Str){(const char *)key->bytes, sizeof(key->bytes)});
}

/* Only the first KEY_ID_BYTES count. */
static Hash key_id(const PublicKey *key) {
    SCOPED(Buf) named = {0};
    buf_puts(&named, KEY_NAME "\n");
    put_typed_key(&named, key);
    return hash_of(buf_str(&named));
}

KeyText key_format(const PublicKey *key) {
    SCOPED(Buf) typed = {0};
    SCOPED(Buf) encoded = {0};
    KeyText out;
    Hash id = key_id(key);
    put_typed_key(&typed, key);
    base64_put(&encoded, buf_str(&typed));
    snprintf(out.text, sizeof(out.text), KEY_NAME "+%02x%02x%02x%02x+%s", id.bytes[0], id.bytes[1],
             id.bytes[2], id.bytes[3], buf_text(&encoded));
    return out;
}

bool key_parse(PublicKey *key, Str text) {
    SCOPED(Buf) typed = {0};
    size_t skipped = strlen(KEY_NAME "+01234567+");
    if (text.len < skipped ||
        !base64_read((Str){text.data + skipped, text.len - skipped}, &typed) ||
        typed.len != 1 + sizeof(key->bytes))
        return false;
    memcpy(key->bytes, typed.data + 1, sizeof(key->bytes));
    return str_equal(text, str(key_format(key).text));
}

bool key_equal(const PublicKey *a, const PublicKey *b) {
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

Signer *signer_new(const uint8_t secret[ED25519_KEY_BYTES]) {
    Signer *signer = NEW(Signer);
    openssl_set_up();
    signer->secret =
        must(EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret, ED25519_KEY_BYTES));
    if (!EVP_PKEY_get_raw_public_key(signer->secret, signer->key.bytes,
                                     &(size_t){ED25519_KEY_BYTES}))
        abort();
    signer->key_id = key_id(&signer->key);
    return signer;
}

bool key_files_sync(Error *error) {
    AUTO_CLOSE int folder = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fsync(folder) == 0 || error_errno(error, "cannot sync the store");
}

/* With no flag, glibc would make another system call. */
bool key_files_advance(Error *error) {
    return (syscall(SYS_renameat2, AT_FDCWD, NEXT_KEY_FILE, AT_FDCWD, SIGNING_KEY_FILE, 0) == 0 ||
            error_errno(error, "cannot write " SIGNING_KEY_FILE)) &&
           key_files_sync(error);
}

/* Nothing is signed before this returns, so a file that a crash left half written is replaced. */
Signer *signer_make(const char *file, Error *error) {
    SCOPED(Buf) pem = {0};
    uint8_t secret[ED25519_KEY_BYTES];
    if (getrandom(secret, ED25519_KEY_BYTES, 0) != ED25519_KEY_BYTES) {
        error_errno(error, "no random bytes");
        return NULL;
    }
    pem_put(&pem, PEM_PRIVATE, secret);
    AUTO_CLOSE int fd = open(file, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 && fd_write_all(fd, buf_str(&pem), error) && fsync(fd) == 0 &&
        key_files_sync(error))
        return signer_new(secret);
    error_errno(error, "cannot write %s", file);
    return NULL;
}

Signer *signer_load(const char *file, Error *error) {
    SCOPED(Buf) pem = {0};
    uint8_t secret[ED25519_KEY_BYTES];
    bool absent = access(file, F_OK) < 0 && errno == ENOENT;
    if (!absent && !file_read(file, 4 * KIB, &pem, error))
        return NULL;
    if (pem_read(buf_text(&pem), PEM_PRIVATE, secret))
        return signer_new(secret);
    error_set_code(error, ERROR_ABSENT,
                   "the log's signing key is neither in audit.signingKey nor in the store");
    return NULL;
}

void signer_free(Signer *signer) {
    if (signer)
        EVP_PKEY_free(signer->secret);
    free(signer);
}

const PublicKey *signer_key(const Signer *signer) {
    return &signer->key;
}

static void sign(Buf *note, const Signer *signer, const char *origin, int64_t size, Hash root) {
    AUTO(EVP_MD_CTX) *context = must(EVP_MD_CTX_new());
    uint8_t signature[KEY_ID_BYTES + SIGNATURE_BYTES];
    size_t start = note->len;
    buf_printf(note, "%s\n%lld\n", origin, (long long)size);
    base64_put(note, hash_str(&root));
    buf_putc(note, '\n');
    memcpy(signature, signer->key_id.bytes, KEY_ID_BYTES);
    /* Only a lack of memory makes these fail. */
    if (EVP_DigestSignInit(context, NULL, NULL, NULL, signer->secret) != 1 ||
        EVP_DigestSign(context, signature + KEY_ID_BYTES, &(size_t){SIGNATURE_BYTES},
                       (const uint8_t *)note->data + start, note->len - start) != 1)
        abort();
    buf_puts(note, "\n" SIGNATURE_START);
    base64_put(note, (Str){(const char *)signature, sizeof(signature)});
    buf_putc(note, '\n');
}

void checkpoint_sign(Buf *note, const Signer *signer, const char *origin, const Tree *tree) {
    sign(note, signer, origin, tree->size, tree_root(tree));
}

void checkpoint_sign_given(Buf *note, const Signer *signer, const Checkpoint *checkpoint) {
    sign(note, signer, checkpoint->origin, checkpoint->size, checkpoint->root);
}

char *voucher_origin(const char *origin, const PublicKey *next) {
    return xprintf("%s/key/%s", origin, key_format(next).text);
}

static bool take_line(Str *rest, Str *line) {
    const char *end = rest->len ? memchr(rest->data, '\n', rest->len) : NULL;
    if (!end)
        return false;
    *line = (Str){rest->data, (size_t)(end - rest->data)};
    *rest = (Str){end + 1, rest->len - line->len - 1};
    return true;
}

static bool read_body(Checkpoint *checkpoint, Str *rest) {
    SCOPED(Buf) root = {0};
    Str origin, size, hash, blank;
    if (!take_line(rest, &origin) || !take_line(rest, &size) || !take_line(rest, &hash) ||
        !take_line(rest, &blank) || blank.len > 0 || origin.len >= sizeof(checkpoint->origin) ||
        size.len == 0 || strspn(size.data, "0123456789") != size.len || !base64_read(hash, &root) ||
        root.len != HASH_BYTES)
        return false;
    snprintf(checkpoint->origin, sizeof(checkpoint->origin), "%.*s", STR_FORMAT(origin));
    checkpoint->size = strtoll(size.data, NULL, 10);
    memcpy(checkpoint->root.bytes, root.data, HASH_BYTES);
    return checkpoint->size <= TREE_MAX_SIZE;
}

bool checkpoint_read(Checkpoint *checkpoint, Str note) {
    return note.len <= CHECKPOINT_MAX_BYTES && read_body(checkpoint, &note);
}

static bool signature_holds(Str body, const char *signature, const PublicKey *key) {
    openssl_set_up();
    AUTO(EVP_MD_CTX) *context = must(EVP_MD_CTX_new());
    AUTO(EVP_PKEY) *public =
        must(EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, key->bytes, sizeof(key->bytes)));
    return EVP_DigestVerifyInit(context, NULL, NULL, NULL, public) == 1 &&
           EVP_DigestVerify(context, (const uint8_t *)signature, SIGNATURE_BYTES,
                            (const uint8_t *)body.data, body.len) == 1;
}

bool checkpoint_open(Checkpoint *checkpoint, Str note, const PublicKey *key, Error *error) {
    SCOPED(Buf) signature = {0};
    Str rest = note, line;
    Hash id = key_id(key);
    size_t skipped = strlen(SIGNATURE_START);
    if (note.len > CHECKPOINT_MAX_BYTES || !read_body(checkpoint, &rest))
        return error_set(error, "is not in the form of a checkpoint");
    Str body = {note.data, note.len - rest.len - 1};
    while (take_line(&rest, &line))
        if (line.len > skipped && memcmp(line.data, SIGNATURE_START, skipped) == 0 &&
            base64_read((Str){line.data + skipped, line.len - skipped}, &signature) &&
            signature.len == KEY_ID_BYTES + SIGNATURE_BYTES &&
            memcmp(signature.data, id.bytes, KEY_ID_BYTES) == 0)
            return signature_holds(body, signature.data + KEY_ID_BYTES, key) ||
                   error_set(error, "was changed after it was signed");
    return error_set(error, "is not signed by the key %s", key_format(key).text);
}

bool checkpoint_matches(const Checkpoint *checkpoint, const Tree *tree) {
    Hash root = tree_root(tree);
    return checkpoint->size == tree->size &&
           str_equal(hash_str(&root), hash_str(&checkpoint->root));
}
