#include "supervisor/resolver/resolver.h"

#include "protocol/config/template.h"

ResolverState resolver_state;

bool resolver_answer(Link *link, const Message *message) {
    const Strings *files = template_files_with_text();
    while (resolver_state.files_known < files->count)
        link_send(resolver_state.supervisor, file_had_text,
                  files->data[resolver_state.files_known++]);
    return link_send_message(link, message);
}

bool user_file_ask(const Variables *variables, const char *spelt, const char *text, size_t max,
                   Buf *out, Error *error) {
    if (!link_send(resolver_state.peer, user_file_read, variables->workspace, spelt, text, max))
        return error_set(error, "cannot ask for %s", text);
    const Message *answer = link_wait(resolver_state.peer, -1, error);
    if (!answer)
        return false;
    if (answer->type != MESSAGE_user_file || strlen(answer->user_file.content) > max)
        return error_set(error, "the user's resolver gave a wrong answer for %s", text);
    buf_puts(out, answer->user_file.content);
    return !answer->user_file.problem[0] || error_set(error, "%s", answer->user_file.problem);
}

void user_file_answer(const Message_user_file_read *request) {
    const Variables variables = {.workspace = request->workspace, .service = LIST(NULL)};
    SCOPED(Buf) content = {0};
    Error error;
    bool ok =
        template_read(&variables, request->spelt, request->text, request->max, &content, &error);
    resolver_answer(resolver_state.peer,
                    MESSAGE_OF(user_file, ok ? "" : error.text, ok ? buf_text(&content) : ""));
}
