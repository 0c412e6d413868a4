/* The files that one review has asked for. */
#pragma once

#include "protocol/config/protect.h"
#include "protocol/ipc/evidence.h"

#define EVIDENCE_SET_MAX_FILES 12
#define EVIDENCE_SET_MAX_BYTES (192 * KIB)
#define EVIDENCE_MAX_NAME_BYTES 600

typedef enum FileState {
    FILE_READ,
    FILE_ABSENT,
    FILE_REFUSED,
} FileState;

typedef struct EvidenceFile {
    FileState state;
    Evidence evidence; /* only `path` counts for a refused file */
    char *refusal;
} EvidenceFile;

/* A zeroed one is empty. */
typedef struct EvidenceSet {
    VEC(EvidenceFile) files;
    size_t read, bytes;
} EvidenceSet;

void evidence_set_clear(EvidenceSet *evidence_set);
DEFINE_SCOPED(EvidenceSet, evidence_set_clear)

/* Looks at the absolute `path`. `text` gets the whole file, unless the evidence set already has
 * that very file, which sets *repeat. The result lasts until the next call. */
const EvidenceFile *evidence_set_add(EvidenceSet *evidence_set, const char *path,
                                     const char *workspace, const Protections *protections,
                                     Buf *text, bool *repeat);
/* For the launcher's recheck. */
void evidence_set_describe(const EvidenceSet *evidence_set, Strings *evidence);
/* As a JSON array of {path, real_path?, sha256?, state, problem?}. */
void evidence_set_put_json(const EvidenceSet *evidence_set, Buf *out);

/* The names of a folder's files that could be asked for, in order, up to EVIDENCE_MAX_NAME_BYTES
 * together. The folder is absolute. Outside the workspace there are none. */
void evidence_list_folder(Strings *names, const char *folder, const char *workspace,
                          const Protections *protections);

/* `type` is statfs()'s. */
bool filesystem_is_local(unsigned long type);
