/* How a call ended, as `postern/status` and the audit log say it. */
#pragma once

typedef enum Status {
    STATUS_OK,
    STATUS_TOOL_ERROR,
    STATUS_INVALID_ARGUMENTS,
    STATUS_DENIED,
    STATUS_NEEDS_APPROVAL,
    STATUS_FAILED,
    STATUS_TIMEOUT,
    STATUS_CANCELLED,
    STATUS_UNKNOWN,
    STATUSES
} Status;

/* By Status, and then a NULL, so that it is also a List. */
extern const char *const status_names[STATUSES + 1];
