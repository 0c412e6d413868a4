/*
 * What a review rested on. The reviewer writes one text for each file that the model asked for,
 * and the launcher looks again just before the command runs, and after it.
 */
#pragma once

#include "protocol/base/digest.h"

#define EVIDENCE_MAX_FILE_BYTES (64 * KIB)

typedef struct Evidence {
    char *path;      /* absolute, as it was asked for: links are not followed */
    char *real_path; /* NULL if the file did not exist */
    Digest sha256;
} Evidence;

void evidence_clear(Evidence *evidence);
DEFINE_SCOPED(Evidence, evidence_clear)
char *evidence_encode(const Evidence *evidence);
bool evidence_decode(Evidence *evidence, const char *text, Error *error);
