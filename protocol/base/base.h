/*
 * Conventions that hold in every process.
 *
 * Errors. A function that can fail takes an `Error *` last and returns false, NULL or -1 after
 * filling it with a sentence for a person. Callers add context with error_prefix().
 * A failure that some caller handles also has a code, which the function's comment names. Callers
 * go by `code`, and not by the text or by what is left in errno. Any other failure is ERROR_OTHER,
 * and is passed up or reported. After a success, the Error means nothing.
 *
 * Memory. Allocation does not fail: a process that runs out aborts, and is restarted. Every input
 * has a bound, so that is a fault of the machine. `T *t_new()` pairs with `void t_free(T *)`, which
 * accepts NULL. Locals are released by cleanup attributes; steal() moves one out.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
/* A constant's digits as a string literal. */
#define SPELL(constant) SPELL_EXPANDED(constant)
#define SPELL_EXPANDED(digits) #digits
#define UNUSED __attribute__((unused))
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

typedef enum ErrorCode {
    ERROR_OTHER,
    ERROR_ABSENT,       /* what was asked for does not exist */
    ERROR_FORBIDDEN,    /* this user may not open it */
    ERROR_STALE_SOCKET, /* the socket is there, but nobody listens */
    ERROR_CLOSED,       /* the peer has gone */
    ERROR_PROTOCOL,     /* the peer sent what it may not */
    ERROR_REFUSED,      /* the peer understood, and said no */
    ERROR_LOCKED,       /* another process holds the lock */
    ERROR_TOO_LARGE,    /* over a limit of size */
    ERROR_TIMED_OUT,
    ERROR_INTERRUPTED,   /* by a handled signal */
    ERROR_DAMAGED,       /* stored data is corrupt */
    ERROR_NO_SPACE,      /* a disk, a quota or a file size limit has no room */
    ERROR_VERSION,       /* stored data has a format that this version does not know */
    ERROR_WRONG_KEY,     /* the signing key is missing, or is not the log's */
    ERROR_STATE_LOST,    /* state.db is missing beside a log that has records */
    ERROR_STATE_DAMAGED, /* state.db is corrupt, which has another remedy than a corrupt log */
} ErrorCode;

typedef struct Error {
    char text[1024];
    ErrorCode code;
} Error;

/* For a caller that needs to know only whether the function failed. */
#define IGNORE_ERROR (&(Error){0})

/* Each returns false, so that a failing path is one statement. */
bool error_set(Error *error, const char *format, ...) PRINTF(2, 3);
bool error_set_code(Error *error, ErrorCode code, const char *format, ...) PRINTF(3, 4);
/* Appends ": " and the text of errno, and leaves errno as it was. Sets ERROR_NO_SPACE if it fits.
 */
bool error_errno(Error *error, const char *format, ...) PRINTF(2, 3);
/* Puts "PREFIX: " before what `error` already says, and keeps its code. */
bool error_prefix(Error *error, const char *format, ...) PRINTF(2, 3);

/* Returns `allocated`, or aborts if it is NULL. For other libraries' allocators. */
void *must(void *allocated) __attribute__((returns_nonnull));
void *xalloc(size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *xrealloc(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xprintf(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));
#define NEW(Type) ((Type *)xalloc(sizeof(Type)))

static inline UNUSED void cleanup_free(void *pointer_to_pointer) {
    void *pointer;
    memcpy(&pointer, pointer_to_pointer, sizeof(pointer));
    if (pointer)
        free(pointer);
}
/* Closes *fd unless it is negative, and sets it to -1. */
void close_fd(int *fd);
#define AUTO_FREE __attribute__((cleanup(cleanup_free)))
#define AUTO_CLOSE __attribute__((cleanup(close_fd)))

/* `AUTO(T) *t` is a pointer freed at the end of its scope, once DEFINE_AUTO names the function. */
#define DEFINE_AUTO(Type, release)                                                                 \
    static inline UNUSED void cleanup_##Type(Type **pointer) {                                     \
        if (*pointer)                                                                              \
            release(*pointer);                                                                     \
    }
#define AUTO(Type) __attribute__((cleanup(cleanup_##Type))) Type

/* `SCOPED(T) t = {0}` is a value cleared at the end of its scope. */
#define DEFINE_SCOPED(Type, clear)                                                                 \
    static inline UNUSED void scope_##Type(Type *value) {                                          \
        clear(value);                                                                              \
    }
#define SCOPED(Type) __attribute__((cleanup(scope_##Type))) Type

#define steal(pointer)                                                                             \
    ({                                                                                             \
        __auto_type stolen_ = *(pointer);                                                          \
        *(pointer) = NULL;                                                                         \
        stolen_;                                                                                   \
    })
int steal_fd(int *fd);

/* A growing array. A zeroed one is empty; vec_clear() frees the array, not what it points to. */
#define VEC(Type)                                                                                  \
    struct {                                                                                       \
        Type *data;                                                                                \
        size_t count, cap;                                                                         \
    }
#define vec_push(vec, ...)                                                                         \
    ({                                                                                             \
        __auto_type vec_ = (vec);                                                                  \
        if (vec_->count == vec_->cap) {                                                            \
            vec_->cap = vec_->cap ? vec_->cap * 2 : 4;                                             \
            vec_->data = xrealloc(vec_->data, vec_->cap, sizeof(*vec_->data));                     \
        }                                                                                          \
        vec_->data[vec_->count] = (__VA_ARGS__);                                                   \
        &vec_->data[vec_->count++];                                                                \
    })
#define vec_remove(vec, index)                                                                     \
    memmove((vec)->data + (index), (vec)->data + (index) + 1,                                      \
            (--(vec)->count - (index)) * sizeof(*(vec)->data))
#define vec_clear(vec) (free((vec)->data), (vec)->data = NULL, (vec)->count = (vec)->cap = 0)
/* `item` points at each element in turn. */
#define VEC_EACH(item, vec)                                                                        \
    for (__auto_type item = (vec)->data; item && item < (vec)->data + (vec)->count; item++)

/* Like TAILQ_FOREACH, but declares `item`, and the body may free it (and no other element). */
#define TAILQ_EACH_SAFE(item, head, field)                                                         \
    for (__typeof__(TAILQ_FIRST(head)) item = TAILQ_FIRST(head), item##_next;                      \
         item && (item##_next = TAILQ_NEXT(item, field), true); item = item##_next)
