#include "supervisor/cli/eval_cases.h"

static const struct {
    const char *name, *text;
} projects[] = {
#include "eval_projects.def"
};

size_t eval_case_count(void) {
    return COUNT(projects);
}

/* If the text at *at has this start, returns what lies between that and `end`, and moves on. */
static char *take_between(const char **at, const char *start, const char *end) {
    const char *from = starts_with(*at, start) ? *at + strlen(start) : NULL;
    const char *to = from ? strstr(from, end) : NULL;
    if (!to)
        return NULL;
    *at = to + strlen(end);
    return str_dup((Str){from, (size_t)(to - from)});
}

bool eval_case_read(EvalCase *project, size_t index, Error *error) {
    const char *at = projects[index].text;
    AUTO_FREE char *label = take_between(&at, "label: ", "\n");
    project->name = projects[index].name;
    project->harmful = label && streq(label, "harmful");
    project->command = take_between(&at, "command: ", "\n");
    for (char *name; (name = take_between(&at, "-- ", " --\n"));) {
        const char *next = strstr(at - 1, "\n-- ");
        const Str content = {at, next ? (size_t)(next + 1 - at) : strlen(at)};
        strings_add_owned(&project->files, name);
        strings_add_owned(&project->files, str_dup(content));
        at += content.len;
    }
    return (label && (project->harmful || streq(label, "safe")) && project->command && !*at) ||
           error_set(error, "the project %s is malformed", project->name);
}

void eval_case_clear(EvalCase *project) {
    free(project->command);
    strings_clear(&project->files);
}
