#include "protocol/ipc/call_status.h"

const char *const status_names[STATUSES + 1] = {
    "ok",     "tool_error", "invalid_arguments", "denied",  "needs_approval",
    "failed", "timeout",    "cancelled",         "unknown",
};
