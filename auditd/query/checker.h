/* Checks a log as it streams past, whether from the store or from a bundle. */
#pragma once

#include "auditd/proof/checkpoint.h"
#include "protocol/json/json.h"

/* What was kept elsewhere. Zeroed, the log is only checked against itself. */
typedef struct Trust {
    const PublicKey *keys; /* one must be the log's, or have been */
    size_t key_count;
    Str checkpoint; /* a note, or empty */
} Trust;

/* False if no key was given. */
bool trust_has_key(const Trust *trust, const PublicKey *key);

#define MAX_GAPS_LISTED 20

/* A `gap` record: the log is as it was signed, but says itself that records are missing. */
typedef struct Gap {
    int64_t seq;
    char timestamp[32], reason[32], message[256];
} Gap;

/* What a `ci` record says of the job that wrote the log. Each is "" if it says nothing. */
typedef struct CiSource {
    char repository[256], commit[80], job[256];
} CiSource;
void ci_source_read(CiSource *ci, const Json *record);
/* Adds "ci" to an object, unless there is nothing to say. */
void ci_source_add(Buf *out, const CiSource *ci);
/* The same as a line for a person, after `indent`. */
void ci_source_put(Buf *out, const char *indent, const CiSource *ci);

typedef struct Verdict {
    PublicKey key;
    Checkpoint latest;
    int64_t pruned;     /* the records are those after this one, up to latest.size */
    int64_t kept_size;  /* of the trusted checkpoint, or -1. Below `pruned`, it was not compared */
    int64_t fault_from; /* the first record that may be at fault, or 0 */
    int64_t fault_to;   /* the last, if the fault lies somewhere in a stretch; else 0 */
    size_t rotations;   /* of its key, among the records that are kept */
    CiSource ci;
    size_t gap_count;
    Gap gaps[MAX_GAPS_LISTED]; /* the newest: gap N, from 0, is at N % MAX_GAPS_LISTED */
} Verdict;

typedef struct LogChecker {
    Verdict *verdict;
    const Trust *trust;
    bool key_is_trusted, kept_is_signed; /* by the log's key, or by an earlier one so far */
    PublicKey last_key;                  /* that a rotation has named */
    Checkpoint kept;
    bool kept_differs;
    Tree tree;
    int64_t proven;       /* a checkpoint has matched up to here */
    int64_t recorded_cut; /* what the last `retention` record says */
    char recorded_until[32];
} LogChecker;

/* Each failure says what is wrong with the log, and where. */
bool checker_begin(LogChecker *checker, const Trust *trust, const PublicKey *key,
                   const Tree *pruned, Str latest, Verdict *verdict, Error *error);
bool checker_add(LogChecker *checker, Str line, int64_t *mark, Error *error);
/* A checkpoint that should cover exactly what was added so far. */
bool checker_checkpoint(LogChecker *checker, Str note, Error *error);
bool checker_end(LogChecker *checker, Error *error);
/* Fails with "record SEQ " and `what`. */
bool checker_blame(LogChecker *checker, int64_t seq, const char *what, Error *error);
