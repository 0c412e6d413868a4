/* What `postern undo`, the journal's writers and the supervisor tell each other. */
#pragma once

#include <stdint.h>

/* undo.bytes, and undo.days in milliseconds. */
typedef struct UndoLimits {
    uint64_t bytes, keep_ms;
} UndoLimits;

typedef enum UndoStage {
    UNDO_BEGIN,
    UNDO_DONE,
    UNDO_ROLLED_BACK,
    UNDO_STAGES
} UndoStage;
