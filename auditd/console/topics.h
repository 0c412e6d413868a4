/* What a record adds to the story of its run. The story's counts and the steps that each of them
 * links to both come from here, so they agree. */
#pragma once

#include "protocol/json/json.h"

typedef enum Topic {
    TOPIC_PROMPTS,
    TOPIC_CALLS,     /* by status */
    TOPIC_FILES,     /* by path */
    TOPIC_HOSTS,     /* by host and port, or by a remote's address */
    TOPIC_PROGRAMS,  /* by path */
    TOPIC_REFUSALS,  /* what was refused again and again has one name */
    TOPIC_APPROVALS, /* each decision, and each saved approval that was used */
    TOPIC_COURSE,    /* how the run began and ended, and gaps in its log, by event */
    TOPICS
} Topic;
extern const List topic_names;

/* Its bytes last only for the visit. */
typedef struct Mention {
    Topic topic;
    Str name;
    uint64_t count;
    uint64_t failed, sent, received; /* of connections */
    const char *op;                  /* of a file; "leave" for a path that it was renamed from */
} Mention;

typedef void MentionVisit(void *context, const Mention *mention);
void topics_visit(const Json *record, MentionVisit *visit, void *context);

/*
 * Whether the record is a step of that topic, and if `name` is not "", of that name or of a file
 * below it. The topic "" has every record. "main" leaves out what only details a call or the run.
 * "writers" has the calls that may have changed files.
 */
bool topics_include(const Json *record, const char *topic, const char *name);

bool status_is_refusal(const Json *status);
