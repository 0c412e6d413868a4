#include "supervisor/monitor/programs.h"

#include "protocol/base/digest.h"
#include "protocol/base/file.h"
#include "protocol/shell/started.h"
#include "supervisor/monitor/asking.h"
#include "supervisor/monitor/observing.h"
#include "supervisor/monitor/report.h"
#include "supervisor/monitor/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define HEAD_BYTES 256 /* as much of a "#!" line as the kernel reads */
#define MAX_ALLOWED 256
#define MAX_ANCESTORS 64
#define MAX_NAMED_BYTES 200
#define MAX_ASKED_BYTES (64 * KIB)

/* A process, told from a later one with its id. */
typedef struct Lineage {
    pid_t pid, parent;
    unsigned long long started;
} Lineage;

/* A program that a person has allowed. */
typedef struct AllowedProgram {
    const Author *author;
    Lineage process;
    Spellings spellings;
} AllowedProgram;

static VEC(AllowedProgram) allowed;
static Digest just_allowed; /* the attempt that is about to be examined again */

static void forget(size_t index) {
    spellings_clear(&allowed.data[index].spellings);
    vec_remove(&allowed, index);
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
    pid_t pid = allowed.count ? exec->pid : 0;
    for (int depth = 0; pid > 1 && depth < MAX_ANCESTORS; depth++) {
        const Lineage process = lineage_of(pid);
        VEC_EACH (each, &allowed)
            if (each->author == exec->author && each->process.pid == pid &&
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
static void remember(const Exec *exec, Spellings *spellings) {
    if (allowed.count == MAX_ALLOWED)
        forget(0);
    vec_push(&allowed, (AllowedProgram){exec->author, lineage_of(exec->pid), *spellings});
    *spellings = (Spellings){0};
}

/* A program can give itself any name, so that is shown only if it is its file's. */
static char *line_of(const Exec *exec) {
    Buf line = {0};
    const bool is_true = streq(exec->argv[0], path_name(exec->program));
    buf_put_shell_word(&line, is_true ? exec->argv[0] : exec->program);
    LIST_EACH (word, exec->argv + 1) {
        buf_putc(&line, ' ');
        buf_put_shell_word(&line, word);
    }
    return buf_take(&line);
}

static Digest attempt_of(const Author *author, pid_t pid, const char *line) {
    return DIGEST_OF(str(line), (Str){(const char *)&pid, sizeof(pid)},
                     (Str){(const char *)&author->id, sizeof(author->id)});
}

/* A shell tries each folder of its PATH that has the program, and that is one attempt. */
static void report_refusal(const Exec *exec, const char *reason) {
    static Digest last;
    const Digest attempt = attempt_of(exec->author, exec->pid, digest_of_list(exec->argv).hex);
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

static void on_answer(const Question *question, bool yes) {
    if (yes)
        just_allowed = attempt_of(question->author, question->thread, question->target);
}

static Objection ask(const Exec *exec, const Spellings *spellings, const char *reason) {
    AUTO_FREE char *line = line_of(exec);
    const Digest answered = just_allowed;
    just_allowed = (Digest){0};
    if (streq(answered.hex, attempt_of(exec->author, exec->pid, line).hex) ||
        was_approved(exec->author, spellings))
        return (Objection){0};
    if (strlen(line) > MAX_ASKED_BYTES) {
        AUTO_FREE char *why = xprintf("%s But it is too long to show to a person.", reason);
        return refuse(exec, why);
    }
    AUTO_FREE char *shown =
        xprintf("%s It is %s, and starts in %s.", reason, exec->program, exec->cwd);
    asking_put(&(Question){exec->author, exec->pid, BOUNDARY_PROGRAM, line, .shown = shown,
                           .answered = on_answer});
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
    const bool is_wanted = has_command_rules(exec->author) || rules_config()->observed.count;
    const FileHead head = is_wanted ? head_of(exec->program) : (FileHead){0};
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
    VEC_EACH (rule, &rules_config()->observed)
        if (spellings_match(&spellings, *rule))
            observing_note(exec->author, *rule, exec->program);
    if (ruling.effect == EFFECT_ASK) {
        const Objection objection = ask(exec, &spellings, reason);
        if (objection.stance != STANCE_ALLOW)
            return objection;
        remember(exec, &spellings);
    }
    report_program(exec, NULL);
    return (Objection){0};
}

void programs_end(const Author *author) {
    for (size_t i = allowed.count; i-- > 0;)
        if (allowed.data[i].author == author)
            forget(i);
}
