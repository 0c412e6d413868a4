#include "reviewer/widening.h"

#include "protocol/ipc/boundary.h"
#include "protocol/ipc/command_input.h"
#include "protocol/ipc/saved_answer.h"
#include "protocol/json/splice.h"
#include "protocol/policy/beside.h"
#include "protocol/shell/resolve.h"

#include <sys/stat.h>

/* A sandbox takes 256, with those of the config. */
#define MAX_SAVED_FOLDERS 64

bool saved_folders_read(SavedFolders *saved, const StoreEntry *entries, size_t count,
                        const char *scope) {
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        SCOPED(SavedAnswer) answer = {0};
        const size_t before = saved->read.count + saved->write.count;
        const Json *rule = saved_answer_read(&answer, &entries[i], scope);
        any |= saved_answer_names_folders(&entries[i]);
        if (!rule || before >= MAX_SAVED_FOLDERS)
            continue;
        saved_answer_targets(rule, SAVED_READ, "", &saved->read);
        saved_answer_targets(rule, SAVED_WRITE, "", &saved->write);
        if (saved->read.count + saved->write.count > before)
            strings_add(&saved->grant_ids, answer.id);
    }
    return any;
}

void saved_folders_clear(SavedFolders *saved) {
    strings_clear(&saved->read);
    strings_clear(&saved->write);
    strings_clear(&saved->grant_ids);
}

/* NULL if a person may be asked about this real path. */
static const char *limit_on(const WideningAsk *ask, const char *path, bool writing) {
    AUTO_FREE char *home = resolve_links(ask->ctx->home);
    if (path_within(home ?: ask->ctx->home, path))
        return "the whole home folder, or one above it";
    if (path_within_any(path, LIST("/proc", "/sys", "/dev", "/run")) ||
        list_has(LIST("/tmp", "/var", "/var/tmp"), path))
        return "a folder that holds other programs' sockets or devices";
    return protections_check(ask->protections, path, writing, false);
}

static bool is_given(const Widening *widening, const WideningAsk *ask, const char *path,
                     bool writing) {
    return path_within(path, ask->ctx->workspace) ||
           path_within_any(path, ask->request->writable) ||
           path_within_any(path, strings_list(&widening->write)) ||
           (!writing && (path_within_any(path, ask->request->readable) ||
                         path_within_any(path, strings_list(&widening->read))));
}

static void want(Widening *widening, const WideningAsk *ask, const char *path, bool writing) {
    if (is_given(widening, ask, path, writing))
        return;
    strings_add(writing ? &widening->write : &widening->read, path);
    /* A saved folder that has gone is made again for a command that wants it. */
    if (writing && (list_has(ask->request->approved, path) ||
                    list_has(strings_list(&ask->saved->write), path)))
        return;
    strings_add(writing ? &widening->new_write : &widening->new_read, path);
    strings_add_owned(&widening->beyond, xprintf("%s %s", writing ? "write to" : "read", path));
}

/* One that has since become a link, or protected, is no longer what the person saw. */
static void add_saved(Widening *widening, const WideningAsk *ask, List folders, bool writing) {
    LIST_EACH (folder, folders) {
        AUTO_FREE char *real = folder[0] == '/' ? resolve_links(folder) : NULL;
        if (real && streq(real, folder) && !resolve_is_missing(real) &&
            !limit_on(ask, real, writing))
            strings_add_once(writing ? &widening->write : &widening->read, real);
    }
}

static char *real_path(const WideningAsk *ask, const char *folder, const char *word) {
    AUTO_FREE char *spelt = path_with_home(word, ask->ctx->home);
    AUTO_FREE char *joined = path_join(folder, spelt);
    return resolve_links(joined);
}

static void refuse(Widening *widening, const char *limit, const char *format, const char *path) {
    if (widening->limit)
        return;
    widening->limit = xstrdup(limit);
    widening->limit_detail = xprintf("%s %s.", format, path);
}

static void add_named(Widening *widening, const WideningAsk *ask, Command *command, List named,
                      bool writing) {
    const char *wish = writing ? "The command asks to write to" : "The command asks to read";
    LIST_EACH (word, named) {
        AUTO_FREE char *path = real_path(ask, command->cwd, word);
        if (path && is_given(widening, ask, path, writing))
            continue;
        const char *limit = path ? limit_on(ask, path, writing) : "a path that cannot be followed";
        if (limit) {
            refuse(widening, limit, wish, path ?: word);
            continue;
        }
        strings_add(&command->reads, path);
        if (writing)
            strings_add(&command->writes, path);
        want(widening, ask, path, writing);
    }
}

static void want_if_beside(Widening *widening, const WideningAsk *ask, const char *folder,
                           bool writing) {
    if (widening->beyond.count < MAX_WIDENING_FOLDERS && path_is_beside(ask->ctx, folder) &&
        !limit_on(ask, folder, writing))
        want(widening, ask, folder, writing);
}

/* The words that may name a folder which it makes, and which can be made ahead of it. */
static List folders_made_by(List words) {
    const size_t count = list_count(words);
    if (count > 1 && streq(path_name(words[0]), "mkdir"))
        return words + 1;
    const char *program = count > 2 ? path_name(words[0]) : "";
    if (streq(program, "git") && streq(words[1], "worktree") && streq(words[2], "add"))
        return words + 3;
    return streq(program, "git") && list_has(LIST("clone", "init"), words[1]) ? words + 2 : NULL;
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* The folder that it goes to work in, as `cd` or -C names it, or NULL. */
static const char *folder_entered_by(List words, bool *writing) {
    const size_t count = list_count(words);
    *writing =
        count < 4 || !streq(words[0], "git") ||
        !list_has(LIST("log", "show", "diff", "status", "blame", "grep", "ls-files", "rev-parse"),
                  words[3]);
    if (count == 2 && streq(words[0], "cd"))
        return words[1];
    return count > 2 && list_has(LIST("git", "make"), words[0]) && streq(words[1], "-C") ? words[2]
                                                                                         : NULL;
}

static void add_made(Widening *widening, const WideningAsk *ask, Command *command, List words,
                     const char *here) {
    LIST_EACH (word, folders_made_by(words)) {
        AUTO_FREE char *path = strpbrk(word, "$`*?:") ? NULL : real_path(ask, here, word);
        if (!path || word[0] == '-' || !resolve_is_missing(path) || !path_is_beside(ask->ctx, path))
            continue;
        strings_add(&command->writes, path);
        want_if_beside(widening, ask, path, true);
    }
}

/* To ask holds all of a command back. Where people are not usually asked, a step that can simply
 * fail is left to fail. */
static bool asks_ahead(const WideningAsk *ask) {
    return ask->config->mode != MODE_FULL && ask->config->unmatched != UNMATCHED_DENY;
}

static void add_parts(Widening *widening, const WideningAsk *ask, Command *command) {
    AUTO_FREE char *here = xstrdup(command->cwd);
    VEC_EACH (part, &command->parts) {
        List words = strings_list(&part->words);
        bool writing;
        const char *entered = folder_entered_by(words, &writing);
        AUTO_FREE char *folder = entered ? real_path(ask, here, entered) : NULL;
        if (folder && asks_ahead(ask) && path_is_beside(ask->ctx, folder) && is_folder(folder)) {
            strings_add(&command->reads, folder);
            want_if_beside(widening, ask, folder, writing);
        }
        if (folder && streq(words[0], "cd")) {
            free(here);
            here = steal(&folder);
        }
        add_made(widening, ask, command, words, here);
    }
}

static void add_written(Widening *widening, const WideningAsk *ask, const Command *command) {
    VEC_EACH (written, &command->writes) {
        AUTO_FREE char *folder =
            is_given(widening, ask, *written, true) ? NULL : resolve_links(*written);
        while (folder && path_is_beside(ask->ctx, folder) && !is_folder(folder)) {
            AUTO_FREE char *below = folder;
            folder = path_parent(below);
        }
        if (folder)
            want_if_beside(widening, ask, folder, true);
    }
}

static void check_outside(Widening *widening, const WideningAsk *ask) {
    widening->outside = true;
    widening->by_guardrail = ask->config->forbids_outside;
    if (ask->request->caller && ask->request->caller[0])
        refuse(widening, "leaving the sandbox for an HTTP caller", "It would run as",
               ask->ctx->user);
    if (ask->request->input_flags & INPUT_OPEN)
        refuse(widening, "input that nobody has seen, outside the sandbox", "Give it all as",
               "\"stdin\"");
}

void widening_find(Widening *widening, const WideningAsk *ask, Command *command) {
    const Message_command_judge *request = ask->request;
    if (request->outside)
        check_outside(widening, ask);
    if (request->outside || request->job[0] || command->limit ||
        !ask->config->commands_sandbox.enabled)
        return;
    add_saved(widening, ask, strings_list(&ask->saved->write), true);
    add_saved(widening, ask, strings_list(&ask->saved->read), false);
    if (list_count(request->read) + list_count(request->write) > MAX_WIDENING_FOLDERS) {
        refuse(widening, "command size", "The folders in \"read\" and \"write\" are more than",
               SPELL(MAX_WIDENING_FOLDERS));
        return;
    }
    add_named(widening, ask, command, request->write, true);
    add_named(widening, ask, command, request->read, false);
    add_parts(widening, ask, command);
    if (asks_ahead(ask))
        add_written(widening, ask, command);
}

static char *rule_for(const Widening *widening) {
    Buf rule = {0};
    buf_putc(&rule, '{');
    if (widening->new_read.count)
        json_add_list(&rule, SAVED_READ, strings_list(&widening->new_read));
    if (widening->new_write.count)
        json_add_list(&rule, SAVED_WRITE, strings_list(&widening->new_write));
    buf_putc(&rule, '}');
    return buf_take(&rule);
}

static char *reason_for(const Widening *widening, const char *own_reason) {
    Buf words = {0};
    if (widening->outside) {
        buf_puts(&words, "It would run outside the sandbox, with all of the user's rights, and "
                         "what it does there is neither recorded nor undone. Only a person can "
                         "allow that, and only once.");
    } else {
        buf_puts(&words, "Its sandbox does not let it");
        boundary_put_targets(&words, strings_list(&widening->beyond));
        buf_puts(&words, ". A person can allow that.");
    }
    if (own_reason)
        buf_printf(&words, " %s", own_reason);
    return buf_take(&words);
}

bool widening_decide(const Widening *widening, Ruling *ruling, char **reason, char **rule) {
    if (ruling->effect == EFFECT_DENY ||
        !(widening->outside || widening->limit || widening->beyond.count))
        return false;
    AUTO_FREE char *own = steal(reason);
    if (widening->by_guardrail) {
        *ruling = (Ruling){EFFECT_DENY, "guardrail", "sandbox"};
        *reason = xstrdup("A guardrail keeps every command in its sandbox, until the administrator "
                          "changes that.");
    } else if (widening->limit) {
        *ruling = (Ruling){EFFECT_DENY, "hard_limit", widening->limit};
        *reason = order_reason(&(Findings){.hard_detail = widening->limit_detail}, ruling, NULL);
    } else {
        const bool says_more =
            ruling->effect == EFFECT_ASK && !streq(ruling->decided_by, "unmatched");
        *reason = reason_for(widening, says_more ? own : NULL);
        *rule = widening->outside ? NULL : rule_for(widening);
        *ruling =
            (Ruling){EFFECT_ASK, "boundary",
                     boundary_kind_name(widening->outside ? BOUNDARY_OUTSIDE : BOUNDARY_PATH)};
    }
    return true;
}

void widening_clear(Widening *widening) {
    Strings *lists[] = {&widening->read, &widening->write, &widening->beyond, &widening->new_read,
                        &widening->new_write};
    for (size_t i = 0; i < COUNT(lists); i++)
        strings_clear(lists[i]);
    free(widening->limit);
    free(widening->limit_detail);
}
