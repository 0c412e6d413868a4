/* Signed checkpoints and their keys, as C2SP's tlog-checkpoint and signed-note spell them. */
#pragma once

#include "auditd/proof/tree.h"
#include "protocol/base/pem.h"

#define SIGNING_KEY_FILE "signing.key"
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
/* From SIGNING_KEY_FILE. With `may_make`, a new key is saved there if it holds none. */
Signer *signer_load(bool may_make, Error *error);
void signer_free(Signer *signer);
const PublicKey *signer_key(const Signer *signer);

typedef struct Checkpoint {
    char origin[128]; /* names the log */
    int64_t size;
    Hash root;
} Checkpoint;

/* Appends the note. The same input always gives the same bytes. */
void checkpoint_sign(Buf *note, const Signer *signer, const char *origin, const Tree *tree);
/* Fails, with words that follow "it", unless `key` signed it. Others' signatures are ignored. */
bool checkpoint_open(Checkpoint *checkpoint, Str note, const PublicKey *key, Error *error);
bool checkpoint_matches(const Checkpoint *checkpoint, const Tree *tree);
