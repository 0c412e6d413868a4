#include "supervisor/launcher/enforce/planner.h"

#include "protocol/base/digest.h"
#include "protocol/confine/listener.h"
#include "supervisor/launcher/enforce/aside.h"
#include "supervisor/launcher/enforce/helper.h"
#include "supervisor/launcher/enforce/kept_plan.h"
#include "supervisor/launcher/enforce/recheck.h"
#include "supervisor/launcher/plan/guarded.h"
#include "supervisor/launcher/plan/plan_codec.h"
#include "supervisor/launcher/plan/witness.h"

#define GARBLED "the process that looks at the sandbox's files gave a garbled answer"

static Digest shape_of(const Plan *plan, Str encoded) {
    const Strings *mounted[] = {&plan->read,   &plan->write,  &plan->hidden, &plan->readonly,
                                &plan->pinned, &plan->sealed, &plan->caches, &plan->runtimes};
    SCOPED(Buf) identities = {0};
    for (size_t i = 0; i < COUNT(mounted); i++)
        LIST_EACH (path, strings_list(mounted[i]))
            witness_put_identity(&identities, path);
    return DIGEST_OF(encoded, buf_str(&identities));
}

static bool is_monitored(const LaunchSpec *launch) {
    return launch->sandbox && !monitor_obstacle();
}

typedef struct PlanJob {
    const LaunchSpec *launch;
    bool is_monitored;
} PlanJob;

/* The reply has the variables that were looked at, and then what take_answer() reads. */
static bool plan_task(const void *context, Buf *reply, Error *error) {
    const PlanJob *job = context;
    SCOPED(Plan) plan = {0};
    SCOPED(Buf) witnesses = {0};
    SCOPED(Strings) variables = {0};
    witnesses_collect();
    const bool made = plan_make(&plan, job->launch, job->is_monitored, error);
    witnesses_take(&witnesses, &variables);
    if (!made)
        return false;
    pack_strings(reply, &variables);
    const size_t start = reply->len;
    plan_encode(reply, &plan);
    const Digest shape = shape_of(&plan, (Str){reply->data + start, reply->len - start});
    pack_bytes(reply, buf_str(&witnesses));
    pack_bytes(reply, str(shape.hex));
    return true;
}

static bool encode_launch(Buf *frame, const LaunchSpec *launch, Error *error) {
    return message_encode(frame, &(Message){.type = MESSAGE_launch, .launch = *launch}, error);
}

/* It has its launch, and no plan yet. */
static Planned *planned_begin(const LaunchSpec *launch, Error *error) {
    AUTO(Planned) *planned = planned_keep(NEW(Planned));
    Message copy;
    planned->zone = must(msgpack_zone_new(4 * KIB));
    if (!encode_launch(&planned->frame, launch, error) ||
        !message_decode(&copy, MESSAGE_launch,
                        (Str){planned->frame.data + FRAME_HEADER_BYTES,
                              planned->frame.len - FRAME_HEADER_BYTES},
                        planned->zone, error))
        return NULL;
    planned->launch = copy.launch;
    return steal(&planned);
}

static bool take_answer(Planned *planned, Str rest) {
    if (!plan_decode(&planned->plan, &planned->launch, &rest) ||
        !unpack_bytes(&rest, &planned->witnesses) || !unpack_bytes(&rest, &planned->shape) ||
        rest.len)
        return false;
    reach_as_caller(&planned->launch);
    if (is_monitored(&planned->launch))
        plan_guard_own(&planned->plan);
    reach_as_launcher();
    return true;
}

/* A server's or an agent's arguments may hold a secret, and it starts seldom. */
static bool may_be_kept(const LaunchSpec *launch) {
    return launch->sandbox && launch->sandbox_id;
}

Planned *planned_new(const LaunchSpec *launch, Error *error) {
    AUTO(Planned) *planned = planned_begin(launch, error);
    SCOPED(Buf) reply = {0};
    SCOPED(Strings) variables = {0};
    if (!planned ||
        !helper_run_confined(launch, plan_task, &(PlanJob){&planned->launch, is_monitored(launch)},
                             &reply, error))
        return NULL;
    Str answer = buf_str(&reply);
    if (!unpack_strings(&answer, &variables) || !take_answer(planned, answer)) {
        error_set(error, GARBLED);
        return NULL;
    }
    if (may_be_kept(launch))
        kept_plan_write(launch, &variables, answer);
    return steal(&planned);
}

Planned *planned_recall(const LaunchSpec *launch) {
    SCOPED(Buf) answer = {0};
    AUTO(Planned) *planned = may_be_kept(launch) ? planned_begin(launch, IGNORE_ERROR) : NULL;
    if (!planned || !kept_plan_read(launch, &answer) || !take_answer(planned, buf_str(&answer)))
        return NULL;
    reach_as_caller(launch);
    const bool current = witnesses_hold_strictly(buf_str(&planned->witnesses));
    reach_as_launcher();
    return current ? steal(&planned) : NULL;
}

Planned *planned_keep(Planned *planned) {
    planned->references++;
    return planned;
}

void planned_drop(Planned *planned) {
    if (!planned || --planned->references > 0)
        return;
    plan_clear(&planned->plan);
    buf_clear(&planned->witnesses);
    buf_clear(&planned->shape);
    buf_clear(&planned->frame);
    msgpack_zone_free(planned->zone);
    free(planned);
}

bool planned_is_for(const Planned *planned, const LaunchSpec *launch) {
    SCOPED(Buf) frame = {0};
    return encode_launch(&frame, launch, IGNORE_ERROR) &&
           str_equal(buf_str(&frame), buf_str(&planned->frame));
}

static bool is_unchanged(const Planned *planned, List folders) {
    reach_as_caller(&planned->launch);
    const bool current = witnesses_hold(buf_str(&planned->witnesses), folders);
    reach_as_launcher();
    return current;
}

bool planned_is_current(const Planned *planned) {
    return is_unchanged(planned, NULL);
}

/* Both tasks below list paths even when they fail, so their problem travels with the list. */
static bool put_findings(Buf *reply, const Strings *paths, const char *problem) {
    pack_strings(reply, paths);
    pack_bytes(reply, str(problem));
    return true;
}

static bool find(const LaunchSpec *launch, HelperTask *task, const void *context, Strings *paths,
                 Error *error) {
    SCOPED(Buf) reply = {0};
    SCOPED(Buf) problem = {0};
    if (!helper_run_confined(launch, task, context, &reply, error))
        return false;
    Str rest = buf_str(&reply);
    if (!unpack_strings(&rest, paths) || !unpack_bytes(&rest, &problem) || rest.len)
        return error_set(error, GARBLED);
    return !problem.len || error_set(error, "%s", problem.data);
}

static bool recheck_task(const void *evidence, Buf *reply, Error *error) {
    SCOPED(Strings) changed = {0};
    const bool same = recheck_evidence(evidence, &changed, error);
    return put_findings(reply, &changed, same ? "" : error->text);
}

bool planner_recheck(const LaunchSpec *launch, List evidence, Strings *changed, Error *error) {
    return !list_count(evidence) || find(launch, recheck_task, evidence, changed, error);
}

static bool sweep_task(const void *plan, Buf *reply, Error *error) {
    SCOPED(Strings) set_aside = {0};
    const bool swept = aside_sweep(plan, &set_aside, error);
    return put_findings(reply, &set_aside, swept ? "" : error->text);
}

bool planner_sweep(const Planned *planned, Strings *set_aside, Error *error) {
    return !planned->plan.absent.count ||
           is_unchanged(planned, strings_list(&planned->plan.write)) ||
           find(&planned->launch, sweep_task, &planned->plan, set_aside, error);
}
