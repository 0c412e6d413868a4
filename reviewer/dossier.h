/* The files that one review has asked for. */
#pragma once

#include "protocol/config/protect.h"
#include "protocol/ipc/evidence.h"

#define DOSSIER_MAX_FILES 12
#define DOSSIER_MAX_BYTES (192 * KIB)

typedef enum FileState {
    FILE_READ,
    FILE_ABSENT,
    FILE_REFUSED,
} FileState;

typedef struct DossierFile {
    FileState state;
    Evidence evidence; /* only `path` counts for a refused file */
    char *refusal;
} DossierFile;

/* A zeroed one is empty. */
typedef struct Dossier {
    VEC(DossierFile) files;
    size_t read, bytes;
} Dossier;

void dossier_clear(Dossier *dossier);
DEFINE_SCOPED(Dossier, dossier_clear)

/* Looks at the absolute `path`. `text` gets the whole file, unless the dossier already has that
 * very file, which sets *repeat. The result lasts until the next call. */
const DossierFile *dossier_add(Dossier *dossier, const char *path, const char *workspace,
                               const Protections *protections, Buf *text, bool *repeat);
/* For the launcher's recheck. */
void dossier_evidence(const Dossier *dossier, Strings *evidence);
/* As a JSON array of {path, real_path?, sha256?, state, problem?}. */
void dossier_put_json(const Dossier *dossier, Buf *out);

/* `type` is statfs()'s. */
bool filesystem_is_local(unsigned long type);
