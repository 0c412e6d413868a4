/* The launches that run in the sandbox, and whose a calling process is. */
#include "supervisor/monitor/monitor.h"

#include "supervisor/launcher/enforce/process_tree.h"
#include "supervisor/monitor/rules.h"
#include "supervisor/monitor/steps.h"

#define MAX_NOTES 16
#define MAX_NOTE_BYTES (2 * KIB)

typedef struct Tracked {
    Author author;
    Strings notes;
    TAILQ_ENTRY(Tracked) entry;
} Tracked;

Monitor monitor;

static TAILQ_HEAD(, Tracked) all = TAILQ_HEAD_INITIALIZER(all);

void authors_begin(const Message_monitor_begin *begin) {
    Tracked *tracked = NEW(Tracked);
    Author *author = &tracked->author;
    *author = (Author){.id = begin->id,
                       .kind = monitor.launch.agent     ? AUTHOR_AGENT
                               : monitor.launch.command ? AUTHOR_COMMAND
                                                        : AUTHOR_SERVER,
                       .call_id = xstrdup(begin->call_id),
                       .run = xstrdup(begin->run),
                       .cwd = xstrdup(begin->cwd)};
    strings_add_all(&author->argv, begin->argv);
    strings_add_all(&author->evidence, begin->evidence);
    TAILQ_INSERT_HEAD(&all, tracked, entry);
    rules_begin(begin);
    steps_begin(author);
}

Author *author_find(uint64_t id) {
    Tracked *tracked;
    TAILQ_FOREACH (tracked, &all, entry)
        if ((uint32_t)tracked->author.id == (uint32_t)id) /* a mark holds no more */
            return &tracked->author;
    return NULL;
}

Author *author_of(pid_t thread) {
    uint32_t id;
    if (!monitor.launch.sandbox_id)
        return TAILQ_EMPTY(&all) ? NULL : &TAILQ_FIRST(&all)->author;
    return tree_mark_read(thread, &id) ? author_find(id) : NULL;
}

void author_note(const Author *author, const char *sentence) {
    Strings *notes = &((Tracked *)author)->notes;
    AUTO_FREE char *note = str_dup(str_head(str(sentence), MAX_NOTE_BYTES));
    if (notes->count < MAX_NOTES)
        strings_add_once(notes, note);
}

static void author_end(Tracked *tracked) {
    Author *author = &tracked->author;
    steps_end(author);
    rules_end(author);
    TAILQ_REMOVE(&all, tracked, entry);
    strings_clear(&tracked->notes);
    strings_clear(&author->argv);
    strings_clear(&author->evidence);
    free(author->call_id);
    free(author->run);
    free(author->cwd);
    free(tracked);
}

void authors_take_end(Message *message) {
    Message_process_ended *ended =
        message->type == MESSAGE_process_ended ? &message->process_ended : NULL;
    Tracked *tracked = (Tracked *)author_find(ended ? ended->id : message->leftovers_ended.id);
    SCOPED(Strings) notes = {0};
    if (tracked) {
        const bool gone = !ended || !ended->left_running;
        steps_settle(&tracked->author, gone);
        notes = tracked->notes;
        tracked->notes = (Strings){0};
        if (gone)
            author_end(tracked);
    }
    *(ended ? &ended->refusals : &message->leftovers_ended.refusals) = strings_list(&notes);
    link_send_message(monitor.link, message);
}

void authors_close(void) {
    TAILQ_EACH_SAFE (tracked, &all, entry) {
        steps_settle(&tracked->author, false); /* its processes may be killed only after this */
        author_end(tracked);
    }
}
