/* The writer's side of the proof: it grows the tree, and signs it in each transaction. */
#pragma once

#include "auditd/proof/head.h"

/* A zeroed one is ready, and uses the store's own key. */
typedef struct LogSigner {
    Signer *signer;
    bool supplied; /* the key is the config's, and not in the store */
    Head head;     /* with the open transaction; not `found` until it begins, or after a rollback */
    int64_t kept_size; /* of the last checkpoint in `checkpoints` */
    uint64_t kept_at;
} LogSigner;

/* Before the first record: sign with this key, which is never stored. */
void log_signer_supply_key(LogSigner *log_signer, const uint8_t secret[ED25519_KEY_BYTES]);
void log_signer_clear(LogSigner *log_signer);

/* Loads the head, or starts a log. Fails rather than sign on top of what it did not sign itself,
 * with ERROR_DAMAGED or ERROR_WRONG_KEY. */
bool log_signer_begin(LogSigner *log_signer, Database *audit_log, Error *error);
/* Fails if the store no longer holds the key that is in use, so that a restart would end the log.
 */
bool log_signer_key_is_kept(const LogSigner *log_signer, Error *error);
/* The last step of a transaction. With `keep`, the checkpoint is kept whether or not one is due. */
bool log_signer_sign(LogSigner *log_signer, Database *audit_log, bool keep, Error *error);

/* Has `next` sign what the log's key had, and makes it the head's. The caller then swaps `signer`.
 * Of very many kept checkpoints only some stay, so that calls do not wait for long. */
bool log_signer_sign_anew(LogSigner *log_signer, Database *audit_log, const Signer *next,
                          Error *error);

/* Whether auditd itself made the present cut. */
bool log_signer_made_cut(const LogSigner *log_signer);
/* Moves the cut, after which the records up to it can be deleted. */
bool log_signer_cut(LogSigner *log_signer, Database *audit_log, const Tree *pruned,
                    int64_t until_ms, Error *error);
