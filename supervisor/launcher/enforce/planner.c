#include "supervisor/launcher/enforce/planner.h"

#include "protocol/confine/listener.h"
#include "supervisor/launcher/enforce/aside.h"
#include "supervisor/launcher/enforce/helper.h"
#include "supervisor/launcher/enforce/recheck.h"
#include "supervisor/launcher/plan/guarded.h"
#include "supervisor/launcher/plan/plan_codec.h"
#include "supervisor/launcher/plan/witness.h"

#define GARBLED "the process that looks at the sandbox's files gave a garbled answer"

static void put_shape(Buf *out, const Plan *plan) {
    plan_encode(out, plan);
    const Strings *mounted[] = {&plan->read,   &plan->write,  &plan->hidden, &plan->readonly,
                                &plan->pinned, &plan->sealed, &plan->caches, &plan->runtimes};
    for (size_t i = 0; i < COUNT(mounted); i++)
        LIST_EACH (path, strings_list(mounted[i]))
            witness_put_identity(out, path);
}

typedef struct PlanJob {
    const LaunchSpec *launch;
    bool is_monitored;
} PlanJob;

static bool plan_task(const void *context, Buf *reply, Error *error) {
    const PlanJob *job = context;
    SCOPED(Plan) plan = {0};
    SCOPED(Buf) witnesses = {0};
    SCOPED(Buf) shape = {0};
    witnesses_collect();
    const bool made = plan_make(&plan, job->launch, error);
    witnesses_take(&witnesses);
    if (!made)
        return false;
    if (job->is_monitored)
        plan_leave_to_monitor(&plan);
    put_shape(&shape, &plan);
    plan_encode(reply, &plan);
    pack_bytes(reply, buf_str(&witnesses));
    pack_bytes(reply, buf_str(&shape));
    return true;
}

static bool encode_launch(Buf *frame, const LaunchSpec *launch, Error *error) {
    return message_encode(frame, &(Message){.type = MESSAGE_launch, .launch = *launch}, error);
}

Planned *planned_new(const LaunchSpec *launch, Error *error) {
    AUTO(Planned) *planned = planned_keep(NEW(Planned));
    SCOPED(Buf) reply = {0};
    Message copy;
    planned->zone = must(msgpack_zone_new(4 * KIB));
    if (!encode_launch(&planned->frame, launch, error) ||
        !message_decode(&copy, MESSAGE_launch,
                        (Str){planned->frame.data + FRAME_HEADER_BYTES,
                              planned->frame.len - FRAME_HEADER_BYTES},
                        planned->zone, error))
        return NULL;
    planned->launch = copy.launch;
    const PlanJob job = {&planned->launch, launch->sandbox && !monitor_obstacle()};
    if (!helper_run_confined(launch, plan_task, &job, &reply, error))
        return NULL;
    Str rest = buf_str(&reply);
    if (plan_decode(&planned->plan, &planned->launch, &rest) &&
        unpack_bytes(&rest, &planned->witnesses) && unpack_bytes(&rest, &planned->shape) &&
        !rest.len)
        return steal(&planned);
    error_set(error, GARBLED);
    return NULL;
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
