/*
 * What postern-query, which can neither write nor sign, asks of the writer.
 *
 * It runs `postern-auditd REQUEST STATE_DIR CONFIG KEY_FILE`, the last two "" if there is none.
 * The writer prints at most one sentence on
 * stdout, and exits with a RepairResult, which says what that sentence is.
 */
#pragma once

/* Ends the calls that a crash left open, and makes the side files without which none can read. */
#define REPAIR_RECOVER "--recover"
/* Makes an empty state.db where there is none, and records that. It removes nothing. */
#define REPAIR_RESET_STATE "--reset-state"
/* Goes on with a new signing key: the one in KEY_FILE, or else one that it makes. */
#define REPAIR_ROTATE "--rotate-key"

typedef enum RepairResult {
    REPAIR_DONE,       /* a remark, if there is one */
    REPAIR_FAILED,     /* why the command cannot go on */
    REPAIR_BEHIND = 3, /* why recent records may be missing */
    REPAIR_NO_LOG,     /* nothing has been recorded yet */
} RepairResult;
