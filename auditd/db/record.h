/* A record on its way into audit.db, and the line of JSON that it becomes. */
#pragma once

#include "auditd/db/database.h"
#include "protocol/ipc/message.h"
#include "protocol/json/json.h"

/* The `schema_version` of a line. Adding a field or an event does not change it. */
#define RECORD_FORMAT 1
/* Events that auditd alone records. */
#define RETENTION_EVENT "retention"
#define FORWARD_EVENT "forward"
#define HEARTBEAT_EVENT "heartbeat"
#define KEY_EVENT "key"
/* The supervisor's record of the job that started it. */
#define CI_EVENT "ci"
/* A record wraps foreign values, which may have the full depth themselves. */
#define RECORD_MAX_DEPTH (JSON_MAX_DEPTH + 16)

/* The fields that get a column, so that filters need not read the line. */
typedef enum Facet {
    FACET_SERVER,
    FACET_TOOL,
    FACET_STATUS,
    FACET_EFFECT,
    FACET_APPROVER,
    FACET_DURATION,
    FACETS
} Facet;

/* A row of the table `records`. The facets are in their own order. */
typedef enum RecordColumn {
    RECORD_SEQ,
    RECORD_TIME,
    RECORD_EVENT,
    RECORD_USER,
    RECORD_WORKSPACE,
    RECORD_RUN,
    RECORD_CALL,
    RECORD_SERVER,
    RECORD_TOOL,
    RECORD_STATUS,
    RECORD_EFFECT,
    RECORD_APPROVER,
    RECORD_DURATION,
    RECORD_MARK,
    RECORD_LINE,
    RECORD_COLUMNS
} RecordColumn;

typedef struct Record {
    Message_record message; /* with its true user and workspace */
    Json facets[FACETS];    /* they point into the fields; a missing one is a null */
    Json action, count, decided_by, waited_ms; /* the same, for auditd/store/counts.h */
    Str targets;                               /* see record_find_targets() */
    bool has_own_host;                         /* see record_host() */
} Record;

/* Checks that the fields are an object that sets none of the common ones, and finds the facets. */
bool record_index(Record *record, Error *error);
void record_find_facets(Json facets[FACETS], const Json *fields);
/* The text of `side_effect.target`, or nothing if that lists nothing. */
Str record_find_targets(const Json *fields);
/* What a facet's column holds. It may point into `scratch`. */
Value record_facet_value(const Json *facet, Buf *scratch);
/* In the open transaction. The row ends with a zeroed Value. */
bool record_insert(Database *audit_log, const Value *row, Error *error);
void record_put_line(Buf *out, const Record *record, int64_t seq, const char *log_id);
/* This machine's name. Call it once before confinement. */
const char *record_this_host(void);
/* The name of the machine that wrote a record, or NULL if that is older than such names. A record
 * about a connection has its peer as `host`, and so the machine as `log_host`. */
const Json *record_host(const Json *record);
/* Parses a stored line. */
const Json *record_parse(JsonDoc *doc, Str line, Error *error);
/* A copy of a member that is a string, and else of "". */
char *record_text(const Json *object, const char *key);
/* The names of the fields that auditd adds. */
extern const List record_common_fields;
/* A listener's caller, or else the account. */
const char *record_user(const Message_record *message);
