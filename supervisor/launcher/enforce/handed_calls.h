/*
 * The system calls that a sandbox hands to its monitor. One table makes the filter, and tells the
 * monitor where each call has its arguments.
 */
#pragma once

#include "protocol/base/base.h"

typedef enum HandedKind {
    HANDED_OPEN,
    HANDED_OPEN_HOW,
    HANDED_MKDIR,
    HANDED_MKNOD,
    HANDED_SYMLINK,
    HANDED_LINK,
    HANDED_RENAME,
    HANDED_UNLINK,
    HANDED_BIND,
    HANDED_EXEC,
    HANDED_SOCKET,
    /* Landlock does not cover the rest, so the monitor never lets them go on. */
    HANDED_TRUNCATE,
    HANDED_CHMOD,
    HANDED_CHOWN,
    HANDED_UTIME,
    HANDED_UTIMES,
    HANDED_UTIMENS,
    HANDED_SET_XATTR,
    HANDED_SET_XATTR_ARGS,
    HANDED_REMOVE_XATTR,
    HANDED_IOCTL,
} HandedKind;

/* Arguments are counted from 1, and 0 is none. */
typedef struct HandedCall {
    int number;
    HandedKind kind;
    uint8_t folder, path; /* with no path, the call is about the descriptor itself */
    uint8_t flags;
    uint8_t rest; /* the first of its other arguments */
    uint8_t from_folder, from_path;
    int implied; /* flags */
} HandedCall;

extern const HandedCall handed_calls[];
extern const size_t handed_call_count;

/* NULL for a call that is not handed over. */
const HandedCall *handed_call_find(int number);

typedef struct Handover {
    bool sockets;       /* TCP sockets too, as outer.h says */
    bool stay_dumpable; /* the monitor has no capability to read a program that is not */
} Handover;

/* Installs the filter, and returns its listener. Needs no_new_privs, and the filter of filter.h,
 * which admits one architecture. */
int handed_calls_install(Handover handover, Error *error);
/* As execve(), unseen by the monitor. For a launch's first program, whose
 * process still has the init process's memory, which nothing may read. */
void exec_unseen(const char *program, const char *const *argv, char *const *env);
