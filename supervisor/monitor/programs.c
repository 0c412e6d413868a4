#include "supervisor/monitor/programs.h"

#include "protocol/base/digest.h"
#include "protocol/base/file.h"
#include "protocol/ipc/boundary.h"
#include "protocol/shell/started.h"
#include "supervisor/monitor/report.h"
#include "supervisor/monitor/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define HEAD_BYTES 256 /* as much of a "#!" line as the kernel reads */
#define MAX_ALLOWED 256
#define MAX_QUESTIONS 64
#define MAX_ANCESTORS 64
#define MAX_NAMED_BYTES 200
#define MAX_ASKED_BYTES (64 * KIB)

/* A process, told from a later one with its id. */
typedef struct Lineage {
    pid_t pid, parent;
    unsigned long long started;
} Lineage;

/* A program that a person has allowed, or is being asked about. */
typedef struct Asked {
    const Author *author;
    Lineage process;
    Spellings spellings;
    uint64_t question; /* 0 once it is allowed */
    Parked *parked;
} Asked;

static VEC(Asked) asked;

static void forget(size_t index) {
    spellings_clear(&asked.data[index].spellings);
    vec_remove(&asked, index);
}

static Lineage lineage_of(pid_t pid) {
    SCOPED(Buf) text = {0};
    Lineage lineage = {pid};
    AUTO_FREE char *name = xprintf("%d/stat", pid);
    AUTO_CLOSE int fd = openat(monitor.proc, name, O_RDONLY | O_CLOEXEC);
    char *rest =
        fd_read_all(fd, 4 * KIB, &text, IGNORE_ERROR) ? strrchr(buf_text(&text), ')') : NULL;
    for (int field = 2; rest && field <= 22; field++) {
        const char *value = strsep(&rest, " ");
        if (field == 4)
            lineage.parent = (pid_t)strtol(value, NULL, 10);
        if (field == 22)
            lineage.started = strtoull(value, NULL, 10);
    }
    return lineage;
}

static bool descends_from_allowed(const Exec *exec, const Rule *rule) {
    pid_t pid = asked.count ? exec->pid : 0;
    for (int depth = 0; pid > 1 && depth < MAX_ANCESTORS; depth++) {
        const Lineage process = lineage_of(pid);
        VEC_EACH (each, &asked)
            if (!each->question && each->author == exec->author && each->process.pid == pid &&
                each->process.started == process.started && spellings_match(&each->spellings, rule))
                return true;
        pid = process.parent;
    }
    return false;
}

static bool asks_about(const Rule *rule, const Command *command) {
    VEC_EACH (part, &command->parts)
        if (rule->effect == EFFECT_ASK && command_rule_compare(rule, strings_list(&part->words),
                                                               part->kinds.data) == COMMAND_MATCHES)
            return true;
    return false;
}

/* Then the person was asked about that part, and not about whatever else the command might start.
 */
static bool plainly_meets_an_ask(const Author *author, const Command *command) {
    VEC_EACH (rule, &rules_config()->rules)
        if (asks_about(*rule, command))
            return true;
    VEC_EACH (rule, &rules_of(author)->of_agent)
        if (asks_about(*rule, command))
            return true;
    return false;
}

static bool was_approved(const Author *author, const Spellings *spellings) {
    const Strings *texts = &rules_of(author)->approved;
    AUTO(Protections) *protections =
        texts->count ? protections_new(rules_config(), rules_context()) : NULL;
    VEC_EACH (text, texts) {
        SCOPED(Command) command = {0};
        command_analyse(&command, &(CommandLine){*text, author->argv.data[0], ""}, rules_context(),
                        protections);
        if (spellings_written_in(spellings, &command, !plainly_meets_an_ask(author, &command)))
            return true;
    }
    return false;
}

/* Takes the spellings. */
static Asked *remember(const Exec *exec, Spellings *spellings) {
    for (size_t i = 0; i < asked.count && asked.count >= MAX_ALLOWED; i++)
        if (!asked.data[i].question)
            forget(i);
    Asked *kept = vec_push(&asked, (Asked){exec->author, lineage_of(exec->pid), *spellings});
    *spellings = (Spellings){0};
    return kept;
}

static char *line_of(const Exec *exec) {
    Buf line = {0};
    buf_put_shell_word(&line, exec->argv[0]);
    LIST_EACH (word, exec->argv + 1) {
        buf_putc(&line, ' ');
        buf_put_shell_word(&line, word);
    }
    return buf_take(&line);
}

/* A shell tries each folder of its PATH that has the program, and that is one attempt. */
static void report_refusal(const Exec *exec, const char *reason) {
    static Digest last;
    const Digest words = digest_of_list(exec->argv);
    const Digest attempt =
        DIGEST_OF(str(words.hex), (Str){(const char *)&exec->pid, sizeof(exec->pid)},
                  (Str){(const char *)&exec->author->id, sizeof(exec->author->id)});
    if (!streq(attempt.hex, last.hex))
        report_program(exec, reason);
    last = attempt;
}

/* The sentence names no argument, since it is not redacted on its way to the agent or the log. */
static Objection refuse(const Exec *exec, const char *why) {
    SCOPED(Buf) name = {0};
    buf_put_visible(&name, str_head(str(path_name(exec->argv[0])), MAX_NAMED_BYTES));
    report_refusal(exec, why);
    return (Objection){STANCE_REFUSE, EACCES,
                       xprintf("Postern did not let `%s` start. %s", buf_text(&name), why)};
}

static Objection ask(const Exec *exec, Spellings *spellings, const char *reason) {
    AUTO_FREE char *line = line_of(exec);
    size_t open = 0;
    VEC_EACH (each, &asked)
        open += each->question != 0;
    if (open >= MAX_QUESTIONS || strlen(line) > MAX_ASKED_BYTES) {
        AUTO_FREE char *why = xprintf("%s But %s.", reason,
                                      open >= MAX_QUESTIONS ? "too many programs wait for a person"
                                                            : "it is too long to show to a person");
        return refuse(exec, why);
    }
    Asked *kept = remember(exec, spellings);
    kept->question = monitor_next_question();
    kept->parked = request_park();
    AUTO_FREE char *program = xprintf("The program is %s", exec->program);
    AUTO_FREE char *folder = xprintf("It starts in %s", exec->cwd);
    link_send(monitor.link, boundary_ask, .id = kept->question, .launch = exec->author->id,
              .kind = BOUNDARY_PROGRAM, .targets = LIST(line), .details = LIST(program, folder),
              .reason = reason);
    return (Objection){STANCE_ASK, EACCES};
}

static bool has_command_rules(const Author *author) {
    VEC_EACH (rule, &rules_config()->rules)
        if ((*rule)->effect != EFFECT_ALLOW && (*rule)->command.count)
            return true;
    return rules_of(author)->of_agent.count;
}

typedef struct FileHead {
    char text[HEAD_BYTES + 1];
} FileHead;

/* Empty if it cannot be read. */
static FileHead head_of(const char *path) {
    FileHead head = {0};
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && read(fd, head.text, HEAD_BYTES) > 0 ? head : (FileHead){0};
}

static void find_spellings(Spellings *spellings, const Exec *exec) {
    const FileHead head = has_command_rules(exec->author) ? head_of(exec->program) : (FileHead){0};
    spellings_find(spellings, exec->program, exec->argv, str(head.text));
}

/* Whether `env`, from the "#!" line of the script `own`, is starting that script's interpreter. */
static bool interprets(const Exec *exec, List own) {
    const size_t count = list_count(exec->argv);
    if (count <= list_count(own))
        return false;
    const List script = exec->argv + count - list_count(own);
    if (!streq(path_name(script[0]), path_name(own[0])) ||
        !streq(digest_of_list(script + 1).hex, digest_of_list(own + 1).hex))
        return false;
    AUTO_FREE char *path = path_join(exec->cwd, script[0]);
    FileHead head = head_of(path);
    head.text[strcspn(head.text, "\n")] = '\0';
    return starts_with(head.text, "#!") && strstr(head.text, "/env ") &&
           strstr(head.text, exec->argv[0]);
}

/* A person named the server or the agent itself. Either has a monitor to itself. */
static bool is_the_launch(const Exec *exec) {
    static Strings agent;
    static bool has_started;
    if (exec->author->kind == AUTHOR_COMMAND || has_started)
        return false;
    if (exec->author->kind == AUTHOR_AGENT && !agent.count) { /* Postern's own program came first */
        strings_add_all(&agent, exec->argv);
        return true;
    }
    has_started = true;
    return interprets(exec, strings_list(agent.count ? &agent : &exec->author->argv));
}

static void hold_rule(Findings *found, const Exec *exec, const Spellings *spellings,
                      const Rule *rule) {
    if (spellings_match(spellings, rule) &&
        (rule->effect == EFFECT_DENY || !descends_from_allowed(exec, rule)))
        findings_add_refusal(found, rule);
}

Objection programs_check(const Exec *exec) {
    SCOPED(Spellings) spellings = {0};
    if (is_the_launch(exec))
        return (Objection){0};
    find_spellings(&spellings, exec);
    AUTO_FREE char *limit = spellings_catastrophe(&spellings, exec->cwd, rules_context()->home);
    /* The command that starts it was reviewed and allowed, so only a refusal is left to find. */
    Findings found = {.command = true, .harmless = true, .hard_limit = limit};
    VEC_EACH (rule, &rules_config()->rules)
        hold_rule(&found, exec, &spellings, *rule);
    VEC_EACH (rule, &rules_of(exec->author)->of_agent)
        hold_rule(&found, exec, &spellings, *rule);
    const Ruling ruling = limit || found.deny || found.ask
                              ? order_decide(rules_config(), &found, NULL)
                              : (Ruling){.effect = EFFECT_ALLOW};
    AUTO_FREE char *reason = order_reason(&found, &ruling, NULL);
    if (ruling.effect == EFFECT_DENY)
        return refuse(exec, reason);
    if (ruling.effect == EFFECT_ASK && !was_approved(exec->author, &spellings))
        return ask(exec, &spellings, reason);
    if (ruling.effect == EFFECT_ASK)
        remember(exec, &spellings);
    report_program(exec, NULL);
    return (Objection){0};
}

bool programs_take_answer(const Message_boundary_answer *answer) {
    for (size_t i = 0; i < asked.count; i++) {
        Asked *each = &asked.data[i];
        if (!each->question || each->question != answer->id)
            continue;
        each->question = 0;
        if (answer->allowed) {
            parked_retry(steal(&each->parked));
            return true;
        }
        /* The broker tells of a command's or a server's refusals. An agent has only its run's end.
         */
        if (each->author->kind == AUTHOR_AGENT)
            author_note(each->author, answer->reason);
        parked_refuse(each->parked, EPERM);
        forget(i);
        return true;
    }
    return false;
}

void programs_end(const Author *author) {
    for (size_t i = asked.count; i-- > 0;) {
        if (asked.data[i].author != author)
            continue;
        if (asked.data[i].parked)
            parked_refuse(asked.data[i].parked, EPERM);
        forget(i);
    }
}
