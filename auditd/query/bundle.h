/* A log and its proof as JSON Lines. docs/reference/audit-proof.md has the format. */
#pragma once

#include "auditd/proof/head.h"
#include "auditd/search/damage.h"

#define BUNDLE_FORMAT 1
#define BUNDLE_MAX_MARKS 256
#define BUNDLE_PROOF_START "{\"proof\":"
#define BUNDLE_HEADER_START BUNDLE_PROOF_START "\"postern-bundle\","
#define BUNDLE_MARKS_START BUNDLE_PROOF_START "\"marks\",\"marks\":\""
#define MARK_DIGITS 16

/* Each proof line has one spelling, which these write without the line break. */
void bundle_put_header(Buf *out, const PublicKey *key, const Tree *pruned, int64_t checkpoints,
                       Str latest);
void bundle_put_marks(Buf *out, const int64_t *marks, size_t count);
void bundle_put_checkpoint(Buf *out, Str note);

/* Writes every record up to the latest checkpoint to `fd`, in constant memory. */
bool bundle_export(Database *audit_log, Damage *damage, int fd, Error *error);
