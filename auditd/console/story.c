/* What one slice of a run's records says, by topic. The page adds slices up. */
#include "auditd/console/slice.h"
#include "auditd/console/topics.h"
#include "auditd/db/record.h"
#include "protocol/base/map.h"

#define ENOUGH_NAMES 10000
#define ENOUGH_BYTES MIB
/* In a slice, so many names of a topic come with the first record that mentions them. */
#define MAX_EXAMPLES 100

typedef struct StoryEntry {
    Mention sum; /* without a name; its `op` is the last */
    const char *first_op;
    int64_t first;
    size_t example, example_len; /* in Story.examples */
} StoryEntry;

typedef struct Story {
    Map topics[TOPICS];
    size_t names;
    int64_t earliest, latest;
    Buf examples;
    JsonDoc doc;
    const Found *found;
} Story;

static void story_clear(Story *story) {
    for (Topic topic = 0; topic < TOPICS; topic++)
        map_free_values(&story->topics[topic]);
    buf_clear(&story->examples);
    json_doc_clear(&story->doc);
}
DEFINE_SCOPED(Story, story_clear)

static StoryEntry *add_entry(Story *story, const Mention *mention) {
    Map *entries = &story->topics[mention->topic];
    StoryEntry *entry = NEW(StoryEntry);
    *entry = (StoryEntry){.first_op = mention->op, .first = story->found->seq};
    const bool name_says_all = mention->topic == TOPIC_FILES || mention->topic == TOPIC_PROGRAMS;
    if (!name_says_all && entries->count < MAX_EXAMPLES) {
        entry->example = story->examples.len;
        entry->example_len = story->found->line.len;
        buf_put(&story->examples, story->found->line);
    }
    map_put(entries, mention->name, entry);
    story->names++;
    return entry;
}

static void add_mention(void *context, const Mention *mention) {
    Story *story = context;
    StoryEntry *entry =
        map_get(&story->topics[mention->topic], mention->name) ?: add_entry(story, mention);
    entry->sum.count += mention->count;
    entry->sum.failed += mention->failed;
    entry->sum.sent += mention->sent;
    entry->sum.received += mention->received;
    entry->sum.op = mention->op;
}

/* One that cannot be read is marked among the run's steps. */
static bool add_record(void *context, const Found *found, bool *full, Error *error UNUSED) {
    Story *story = context;
    const Json *record = record_parse(&story->doc, found->line, IGNORE_ERROR);
    if (!record)
        return true;
    story->found = found;
    story->earliest = story->earliest ? MIN(story->earliest, found->time) : found->time;
    story->latest = MAX(story->latest, found->time);
    topics_visit(record, add_mention, story);
    *full = story->names >= ENOUGH_NAMES || story->examples.len >= ENOUGH_BYTES;
    return true;
}

typedef struct StoryOutput {
    const Story *story;
    Buf *out;
} StoryOutput;

static void add_amount(Buf *out, const char *key, uint64_t amount) {
    if (amount)
        json_add_number(out, key, amount);
}

static void put_entry(Str name, void *value, void *context) {
    const StoryEntry *entry = value;
    const StoryOutput *output = context;
    Buf *out = output->out;
    json_put_comma(out);
    buf_putc(out, '{');
    json_add_string(out, "name", name);
    json_add_number(out, "first", (uint64_t)entry->first);
    json_add_number(out, "count", entry->sum.count);
    add_amount(out, "failed", entry->sum.failed);
    add_amount(out, "sent", entry->sum.sent);
    add_amount(out, "received", entry->sum.received);
    json_add_text(out, "firstOp", entry->first_op);
    json_add_text(out, "lastOp", entry->sum.op);
    if (entry->example_len)
        json_add_raw(out, "record",
                     (Str){output->story->examples.data + entry->example, entry->example_len});
    buf_putc(out, '}');
}

void serve_story(PageRequest *asked) {
    SCOPED(Story) story = {0};
    SCOPED(Buf) out = {0};
    buf_putc(&out, '{');
    if (!slice_run(asked, NULL, add_record, &story, &out))
        return;
    add_amount(&out, "earliest", (uint64_t)story.earliest);
    add_amount(&out, "latest", (uint64_t)story.latest);
    json_open(&out, "topics", '{');
    for (Topic topic = 0; topic < TOPICS; topic++) {
        json_open(&out, topic_names[topic], '[');
        map_each(&story.topics[topic], put_entry, &(StoryOutput){&story, &out});
        buf_putc(&out, ']');
    }
    buf_puts(&out, "}}");
    reply_json(asked->request, &out);
}
