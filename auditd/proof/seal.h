/* The writer's side of the proof: it grows the tree, and signs it in each transaction. */
#pragma once

#include "auditd/proof/head.h"

/* One of these starts the message when the stored log cannot be carried on. */
#define SEAL_WRONG_KEY "the audit log cannot be signed"
#define SEAL_BROKEN "the audit log is not as it was signed"

/* A zeroed one is ready, and uses the store's own key. */
typedef struct Seal {
    Signer *signer;
    bool supplied; /* the key is the config's, and not in the store */
    Head head;     /* with the open transaction; not `found` until it begins, or after a rollback */
    int64_t kept_size; /* of the last checkpoint in `checkpoints` */
    uint64_t kept_at;
} Seal;

/* Before the first record: sign with this key, which is never stored. */
void seal_supply_key(Seal *seal, const uint8_t secret[ED25519_KEY_BYTES]);
void seal_clear(Seal *seal);

/* Loads the head, or starts a log. Fails rather than sign on top of what it did not sign itself. */
bool seal_begin(Seal *seal, Database *audit_log, Error *error);
/* Fails if the store no longer holds the key that is in use, so that a restart would end the log.
 */
bool seal_key_is_kept(const Seal *seal, Error *error);
/* The last step of a transaction. With `keep`, the checkpoint is kept whether or not one is due. */
bool seal_sign(Seal *seal, Database *audit_log, bool keep, Error *error);

/* Whether auditd itself made the present cut. */
bool seal_made_cut(const Seal *seal);
/* Moves the cut, after which the records up to it can be deleted. */
bool seal_cut(Seal *seal, Database *audit_log, const Tree *pruned, int64_t until_ms, Error *error);
