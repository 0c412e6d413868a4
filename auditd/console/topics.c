#include "auditd/console/topics.h"

const List topic_names =
    LIST("prompts", "calls", "files", "hosts", "programs", "refusals", "approvals", "course");

typedef struct Reading {
    const Json *record;
    MentionVisit *visit;
    void *context;
    Buf name, scratch;
} Reading;

bool status_is_refusal(const Json *status) {
    return json_string_in(status, LIST("denied", "needs_approval", "invalid_arguments"));
}

static const Json *field(const Reading *reading, const char *key) {
    return json_get(reading->record, key);
}

static uint64_t amount(const Reading *reading, const char *key, uint64_t otherwise) {
    double value = json_double(field(reading, key), -1);
    return value >= 0 && value < 1e18 ? (uint64_t)value : otherwise;
}

static bool action_is(const Reading *reading, const char *action) {
    return json_string_is(field(reading, "action"), action);
}

static void mention(Reading *reading, Topic topic, const Json *name) {
    reading->visit(reading->context, &(Mention){topic, json_string(name, &reading->scratch), 1});
}

/* Under a name that no other record has. */
static void mention_alone(Reading *reading, Topic topic) {
    mention(reading, topic, field(reading, "event_id"));
}

static void mention_saved_approval(Reading *reading, uint64_t count) {
    static const char prefix[] = "grant ";
    Str rule = json_string(field(reading, "rule"), &reading->scratch);
    const size_t length = strlen(prefix);
    if (rule.len > length && !memcmp(rule.data, prefix, length))
        reading->visit(reading->context,
                       &(Mention){TOPIC_APPROVALS, {rule.data + length, rule.len - length}, count});
}

static Str peer(Reading *reading) {
    buf_put(&reading->name, json_string(field(reading, "host"), &reading->scratch));
    buf_putc(&reading->name, ':');
    buf_put(&reading->name, json_raw(field(reading, "port")));
    return buf_str(&reading->name);
}

static void read_prompt(Reading *reading) {
    mention_alone(reading, TOPIC_PROMPTS);
}

static void read_course(Reading *reading) {
    mention(reading, TOPIC_COURSE, field(reading, "event"));
}

static void read_agent(Reading *reading) {
    if (action_is(reading, "launch"))
        mention(reading, TOPIC_PROGRAMS, field(reading, "program"));
    if (action_is(reading, "refused"))
        mention(reading, TOPIC_REFUSALS, field(reading, "path"));
    else
        mention(reading, TOPIC_COURSE, field(reading, "action"));
}

static void read_call(Reading *reading) {
    const Json *status = json_get(field(reading, "result"), "status");
    const Json *check = field(reading, "permission_check");
    mention(reading, TOPIC_CALLS, status);
    if (status_is_refusal(status))
        mention_alone(reading, TOPIC_REFUSALS);
    else if (json_string_is(json_get(check, "via"), "grant"))
        mention(reading, TOPIC_APPROVALS, json_get(check, "grant_id"));
}

static void mention_file(Reading *reading, const Json *path, const char *op) {
    if (path)
        reading->visit(reading->context,
                       &(Mention){TOPIC_FILES, json_string(path, &reading->scratch), 1, .op = op});
}

static void read_change(Reading *reading) {
    JSON_EACH (change, field(reading, "changes")) {
        const char *op = "modify";
        LIST_EACH (known, LIST("create", "delete", "rename"))
            if (json_string_is(json_get(change, "op"), known))
                op = known;
        mention_file(reading, json_get(change, "from"), "leave");
        mention_file(reading, json_get(change, "path"), op);
    }
}

static void read_exec(Reading *reading) {
    mention(reading, action_is(reading, "deny") ? TOPIC_REFUSALS : TOPIC_PROGRAMS,
            field(reading, "program"));
}

/* A command's own launch is only its shell, and is written before it is known to start. */
static void read_process(Reading *reading) {
    if (action_is(reading, "refused"))
        mention(reading, TOPIC_REFUSALS, field(reading, "path"));
    else if (action_is(reading, "launch") && !field(reading, "call_id"))
        mention(reading, TOPIC_PROGRAMS, field(reading, "program"));
}

static void read_connection(Reading *reading) {
    const uint64_t count = amount(reading, "count", 1);
    const bool allowed = json_is_true(field(reading, "allowed"));
    reading->visit(reading->context,
                   &(Mention){allowed ? TOPIC_HOSTS : TOPIC_REFUSALS, peer(reading), count,
                              .failed = allowed && field(reading, "reason") ? count : 0});
    if (allowed)
        mention_saved_approval(reading, count);
}

static void read_traffic(Reading *reading) {
    reading->visit(reading->context,
                   &(Mention){TOPIC_HOSTS, peer(reading), .sent = amount(reading, "bytes_sent", 0),
                              .received = amount(reading, "bytes_received", 0)});
}

static void read_git(Reading *reading) {
    if (json_is_true(field(reading, "allowed")))
        mention(reading, TOPIC_HOSTS, field(reading, "url"));
    else
        mention_alone(reading, TOPIC_REFUSALS);
}

/* A push, a program or a protected file that is refused here has another record that says so. */
static void read_boundary(Reading *reading) {
    if (!action_is(reading, "deny"))
        mention_saved_approval(reading, 1);
    else if (field(reading, "folder") ||
             !json_string_in(field(reading, "kind"), LIST("push", "program", "path")))
        mention_alone(reading, TOPIC_REFUSALS);
}

static void read_question(Reading *reading) {
    if (field(reading, "refusal"))
        mention_alone(reading, TOPIC_REFUSALS);
}

static void read_approval(Reading *reading) {
    mention_alone(reading, TOPIC_APPROVALS);
}

void topics_visit(const Json *record, MentionVisit *visit, void *context) {
    static const struct {
        const char *event;
        void (*read)(Reading *reading);
    } readers[] = {
        {"call", read_call},
        {"exec", read_exec},
        {"change", read_change},
        {"egress", read_connection},
        {"egress.end", read_traffic},
        {"process", read_process},
        {"git", read_git},
        {"boundary", read_boundary},
        {"approval", read_approval},
        {"server.request", read_question},
        {"run.turn", read_prompt},
        {"run.agent", read_agent},
        {"run.start", read_course},
        {"run.end", read_course},
        {"gap", read_course},
    };
    Reading reading = {record, visit, context};
    const Json *event = json_get(record, "event");
    for (size_t i = 0; i < COUNT(readers); i++)
        if (json_string_is(event, readers[i].event))
            readers[i].read(&reading);
    buf_clear(&reading.name);
    buf_clear(&reading.scratch);
}

typedef struct Wanted {
    const char *topic;
    Str name;
    bool found;
} Wanted;

static void look_for(void *context, const Mention *mention) {
    Wanted *wanted = context;
    const Str name = mention->name;
    const size_t length = wanted->name.len;
    if (!streq(topic_names[mention->topic], wanted->topic) || name.len < length)
        return;
    wanted->found |=
        !length ||
        (!memcmp(name.data, wanted->name.data, length) &&
         (name.len == length || (mention->topic == TOPIC_FILES && name.data[length] == '/')));
}

/* An agent connects to its model for every step. */
static bool is_agents_connection(const Json *record) {
    return json_string_is(json_get(record, "event"), "egress") && !json_get(record, "call_id") &&
           !json_get(record, "server") && !json_get(record, "reason");
}

static bool is_detail(const Json *record) {
    const Json *event = json_get(record, "event");
    return json_string_in(
               event, LIST("exec", "process", "egress.end", "view", "catalog", "server.notice")) ||
           (json_string_is(event, "change") && json_get(record, "call_id")) ||
           is_agents_connection(record);
}

static bool may_have_changed_files(const Json *record) {
    const Json *effect = json_get(record, "side_effect");
    return json_get(effect, "changed") ||
           json_string_in(json_get(effect, "type"), LIST("file_write", "file_delete"));
}

bool topics_include(const Json *record, const char *topic, const char *name) {
    if (streq(topic, "writers"))
        return may_have_changed_files(record);
    const bool is_main = streq(topic, "main");
    if (!topic[0] || (is_main && !is_detail(record)))
        return true;
    Wanted wanted = {is_main ? topic_names[TOPIC_REFUSALS] : topic, str(name)};
    topics_visit(record, look_for, &wanted);
    return wanted.found;
}
