/*
 * Whether the keys that signed a log's checkpoints are one line of succession.
 *
 * A key may have signed any size below that at which it was replaced, since a rotation signs the
 * older checkpoints anew. But it must itself have signed the record that names it, or anyone could
 * claim to be its predecessor.
 */
#pragma once

#include "auditd/proof/succession.h"
#include "auditd/query/checker.h"

typedef struct RingKey {
    PublicKey key;
    int64_t signed_size; /* the largest */
    int64_t from, until; /* the records that name it, and its successor; or 0 */
} RingKey;

/* A zeroed one is empty. */
typedef struct Keyring {
    VEC(RingKey) keys;
    bool has_rotated;
    PublicKey current;
} Keyring;

/* Each fails with what is wrong with the log. */
bool keyring_note_signature(Keyring *ring, const PublicKey *key, int64_t size, Error *error);
bool keyring_note_succession(Keyring *ring, const Succession *succession, Error *error);
bool keyring_check(const Keyring *ring, const Trust *trust, Error *error);
