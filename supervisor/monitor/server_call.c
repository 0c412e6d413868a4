#include "supervisor/monitor/server_call.h"

#include "protocol/ipc/serving.h"

static ServingPage *page;
static bool ambiguous;

void server_call_open(const Message_serving_page *message) {
    serving_page_free(page);
    page = must(serving_page_map(message->page));
}

bool server_call_follow(const Author *author) {
    if (!page)
        return false;
    const Serving now = serving_load(page);
    ambiguous = now.ambiguous;
    if (streq(author->run, now.run) && streq(author->call_id, now.call_id))
        return false;
    Author *own = author_find(author->id);
    free(own->run);
    free(own->call_id);
    own->run = xstrdup(now.run);
    own->call_id = xstrdup(now.call_id);
    return true;
}

bool server_call_is_ambiguous(void) {
    return ambiguous;
}

/* Even `git status` saves what it has learnt in the index. */
static bool is_git_index(const char *path) {
    return strstr(path, "/.git/") && list_has(LIST("index", "index.lock"), path_name(path));
}

static bool counts(const char *path) {
    return path && !is_git_index(path);
}

void server_call_note_change(const Change *change) {
    if (page && (counts(change->at.path) || counts(change->from.path)))
        serving_count_change(page);
}

void server_call_note_refusal(const Author *author, const char *path, const char *sentence) {
    if (!ambiguous)
        serving_note_refusal(page, author->call_id, path, sentence);
}
