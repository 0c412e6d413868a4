/* Signed checkpoints and their keys, as C2SP's tlog-checkpoint and signed-note spell them. */
#pragma once

#include "auditd/proof/tree.h"
#include "protocol/base/pem.h"

#define SIGNING_KEY_FILE "signing.key"
#define NEXT_KEY_FILE "signing.key.next" /* see store/rotation.h */
#define CHECKPOINT_MAX_BYTES (64 * KIB)
#define CHECKPOINT_LINES 5 /* with one signature */

typedef struct PublicKey {
    uint8_t bytes[ED25519_KEY_BYTES];
} PublicKey;

/* As `postern+ID+BASE64`. */
typedef struct KeyText {
    char text[64];
} KeyText;
KeyText key_format(const PublicKey *key);
/* That spelling exactly. */
bool key_parse(PublicKey *key, Str text);
bool key_equal(const PublicKey *a, const PublicKey *b);

typedef struct Signer Signer;
Signer *signer_new(const uint8_t secret[ED25519_KEY_BYTES]);
/* Fails with ERROR_ABSENT if the file is missing, or holds no key. */
Signer *signer_load(const char *file, Error *error);
/* A new key, which is on disk in that file of the current folder. */
Signer *signer_make(const char *file, Error *error);
/* Puts the names in the current folder on disk. */
bool key_files_sync(Error *error);
/* NEXT_KEY_FILE becomes SIGNING_KEY_FILE. */
bool key_files_advance(Error *error);
void signer_free(Signer *signer);
const PublicKey *signer_key(const Signer *signer);

typedef struct Checkpoint {
    char origin[128]; /* names the log */
    int64_t size;
    Hash root;
} Checkpoint;

/* Appends the note. The same input always gives the same bytes. */
void checkpoint_sign(Buf *note, const Signer *signer, const char *origin, const Tree *tree);
/* The same for a root that is known. */
void checkpoint_sign_given(Buf *note, const Signer *signer, const Checkpoint *checkpoint);
/* The origin of the note in which a log's key vouches for `next`. No log has it. */
char *voucher_origin(const char *origin, const PublicKey *next);
/* What a note says, whoever signed it. */
bool checkpoint_read(Checkpoint *checkpoint, Str note);
/* Fails, with words that follow "it", unless `key` signed it. Others' signatures are ignored. */
bool checkpoint_open(Checkpoint *checkpoint, Str note, const PublicKey *key, Error *error);
bool checkpoint_matches(const Checkpoint *checkpoint, const Tree *tree);
