#include "supervisor/daemon/connectors/forward.h"

#include "protocol/base/log.h"
#include "protocol/config/environment.h"
#include "protocol/config/forward.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/workspace/resolver.h"

#include <unistd.h>

struct Forwarder {
    TAILQ_ENTRY(Forwarder) entry;
    Supervisor *supervisor;
    Collector collector;
    Service connector;
};

/* A connector exits with auditd, so this also wires it to the next one. */
static void on_ended(void *context, Child *child UNUSED) {
    Forwarder *forwarder = context;
    service_restart_later(&forwarder->connector);
}

static bool start_connector(Forwarder *forwarder, Link *auditd, Error *error) {
    const Collector *collector = &forwarder->collector;
    SCOPED(Strings) environment = {0};
    int ends[2];
    if (!link_pair(ends, error))
        return false;
    AUTO_CLOSE int connector_end = ends[0];
    AUTO_CLOSE int auditd_end = ends[1];
    ChildSpec spec = {.role = ROLE_CONNECTOR,
                      .quiet = true,
                      .handler = {.ended = on_ended, .context = forwarder}};
    if (!(forwarder->connector.child = child_start(forwarder->supervisor, &spec, error)))
        return false;
    environment_add_network(&environment, (List)environ, true);
    link_send(forwarder->connector.child->link, forward_open, collector->otlp,
              strings_list(&collector->settings), strings_list(&environment), collector->timeout_ms,
              collector->settle_ms, steal_fd(&connector_end));
    link_send(auditd, forward_wire, collector->name, steal_fd(&auditd_end));
    return true;
}

static void on_start(void *context) {
    Forwarder *forwarder = context;
    Link *auditd = child_link(forwarder->supervisor->auditd.child);
    Error error;
    timer_stop(forwarder->connector.restart);
    if (!auditd || forwarder->supervisor->phase != PHASE_SERVING || forwarder->connector.child ||
        forwarder->collector.problem || start_connector(forwarder, auditd, &error))
        return;
    log_line("collector %s: %s", forwarder->collector.name, error.text);
    service_restart_later(&forwarder->connector);
}

static void forwarder_free(Forwarder *forwarder) {
    TAILQ_REMOVE(&forwarder->supervisor->forwarders, forwarder, entry);
    child_release(&forwarder->connector.child);
    timer_free(forwarder->connector.restart);
    collector_clear(&forwarder->collector);
    free(forwarder);
}

static bool same_connector(const Collector *a, const Collector *b) {
    bool same = !a->problem && !b->problem && streq(a->name, b->name) &&
                a->timeout_ms == b->timeout_ms && a->settle_ms == b->settle_ms &&
                a->settings.count == b->settings.count;
    for (size_t i = 0; same && i < a->settings.count; i++)
        same = streq(a->settings.data[i], b->settings.data[i]);
    return same;
}

static void take_collector(Supervisor *supervisor, Collector *collector) {
    Forwarder *forwarder;
    TAILQ_FOREACH (forwarder, &supervisor->forwarders, entry)
        if (same_connector(&forwarder->collector, collector))
            break;
    if (!forwarder) {
        forwarder = NEW(Forwarder);
        *forwarder = (Forwarder){.supervisor = supervisor,
                                 .collector = *collector,
                                 .connector.restart = timer_new(on_start, forwarder)};
        *collector = (Collector){0};
        TAILQ_INSERT_TAIL(&supervisor->forwarders, forwarder, entry);
    }
    on_start(forwarder);
}

static bool take_answer(void *context, const Message *answer) {
    const Message_collector_resolved *found = &answer->collector_resolved;
    if (answer->type != MESSAGE_collector_resolved)
        return answer->type == MESSAGE_audit_resolved;
    Collector *collector = vec_push(
        (Collectors *)context,
        (Collector){xstrdup(found->name), found->problem[0] ? xstrdup(found->problem) : NULL,
                    found->otlp, found->message_bytes, found->timeout_ms, found->settle_ms});
    strings_add_all(&collector->settings, found->settings);
    strings_add_all(&collector->fingerprints, found->fingerprints);
    return true;
}

/* Each keeps its name, and so its place in the log, even if its settings cannot be had. */
static void read_collectors(Supervisor *supervisor, Collectors *collectors) {
    const Json *forward = audit_setting(supervisor->config, "forward");
    Error error;
    if (!forward ||
        resolver_ask_audit(supervisor, MESSAGE_OF(resolve_audit, true, json_raw(forward)),
                           take_answer, collectors, &error))
        return;
    collectors_clear(collectors);
    JSON_EACH_MEMBER (name, entry, forward)
        vec_push(collectors, (Collector){json_cstring(name), xstrdup(error.text)});
}

/* Whether the collector that had this name is no longer the one that is sent to. */
static bool has_moved(const Supervisor *supervisor, const Collector *collector) {
    const char *url = list_value(strings_list(&collector->settings), "url");
    const Forwarder *forwarder;
    TAILQ_FOREACH (forwarder, &supervisor->forwarders, entry) {
        const Collector *old = &forwarder->collector;
        if (!old->problem && streq(old->name, collector->name))
            return collector->problem ||
                   !str_equal(str(url), str(list_value(strings_list(&old->settings), "url")));
    }
    return false;
}

/* A connector that is released has a few seconds, in which auditd tells its collector so. */
void forward_configure(Supervisor *supervisor) {
    Link *auditd = child_link(supervisor->auditd.child);
    SCOPED(Collectors) wanted = {0};
    SCOPED(Strings) names = {0};
    if (!auditd)
        return;
    read_collectors(supervisor, &wanted);
    VEC_EACH (collector, &wanted)
        if (!has_moved(supervisor, collector))
            strings_add(&names, collector->name);
    TAILQ_EACH_SAFE (forwarder, &supervisor->forwarders, entry) {
        bool stays = false;
        VEC_EACH (collector, &wanted)
            stays |= same_connector(&forwarder->collector, collector);
        if (!stays)
            forwarder_free(forwarder);
    }
    link_send(auditd, forward_keep, strings_list(&names));
    VEC_EACH (collector, &wanted) {
        const Json *entry = json_get(audit_setting(supervisor->config, "forward"), collector->name);
        double heartbeat = json_double(json_get(entry, "heartbeat"), USUAL_HEARTBEAT_SECONDS);
        link_send(auditd, forward_set, collector->name, collector->otlp, collector->message_bytes,
                  collector->problem, (uint64_t)(heartbeat * 1000),
                  json_is_true(json_get(entry, "traces")));
        take_collector(supervisor, collector);
    }
}

bool forward_has_child(const Child *child) {
    const Forwarder *forwarder;
    TAILQ_FOREACH (forwarder, &child->supervisor->forwarders, entry)
        if (forwarder->connector.child == child)
            return true;
    return false;
}

void forward_add_fingerprints(const Supervisor *supervisor, Strings *fingerprints) {
    const Forwarder *forwarder;
    TAILQ_FOREACH (forwarder, &supervisor->forwarders, entry)
        strings_add_all(fingerprints, strings_list(&forwarder->collector.fingerprints));
}

void forward_stop(const Supervisor *supervisor) {
    const Forwarder *forwarder;
    TAILQ_FOREACH (forwarder, &supervisor->forwarders, entry)
        if (forwarder->connector.child)
            child_expect_exit(forwarder->connector.child);
}

void forward_cut_short(const Supervisor *supervisor) {
    const Forwarder *forwarder;
    TAILQ_FOREACH (forwarder, &supervisor->forwarders, entry)
        child_kill(forwarder->connector.child, "a new session does not wait for a collector");
}
