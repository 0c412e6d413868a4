#include "supervisor/cli/run/ci_source.h"

#include "protocol/config/audit.h"

/* Each is a pattern, in which <NAME> stands for that variable. */
static const struct {
    const char *variable;
    List patterns;
} facts[] = {
    {CI_REPOSITORY_VARIABLE,
     LIST("<GITHUB_SERVER_URL>/<GITHUB_REPOSITORY>", "<GITHUB_REPOSITORY>", "<CI_PROJECT_URL>",
          "<CI_PROJECT_PATH>", "<BUILDKITE_REPO>", "<CIRCLE_REPOSITORY_URL>",
          "<BUILD_REPOSITORY_URI>", "<BITBUCKET_REPO_FULL_NAME>", "<GIT_URL>")},
    {CI_COMMIT_VARIABLE,
     LIST("<GITHUB_SHA>", "<CI_COMMIT_SHA>", "<BUILDKITE_COMMIT>", "<CIRCLE_SHA1>",
          "<BUILD_SOURCEVERSION>", "<BITBUCKET_COMMIT>", "<GIT_COMMIT>")},
    {CI_JOB_VARIABLE,
     LIST("<GITHUB_RUN_ID>/<GITHUB_RUN_ATTEMPT>/<GITHUB_JOB>", "<GITHUB_RUN_ID>/<GITHUB_JOB>",
          "<GITHUB_RUN_ID>", "<GITHUB_JOB>", "<CI_JOB_ID>/<CI_JOB_NAME>", "<CI_JOB_ID>",
          "<BUILDKITE_JOB_ID>", "<CIRCLE_BUILD_URL>", "<BUILD_BUILDID>/<SYSTEM_JOBNAME>",
          "<BITBUCKET_BUILD_NUMBER>", "<BUILD_TAG>")},
};

/* NULL if a variable is missing. */
static char *fill_in(const char *pattern) {
    SCOPED(Buf) text = {0};
    for (const char *at = pattern; *at; at++) {
        AUTO_FREE char *name = *at == '<' ? str_dup((Str){at + 1, strcspn(at + 1, ">")}) : NULL;
        Str value = name ? str(getenv(name)) : (Str){at, 1};
        if (value.len == 0)
            return NULL;
        buf_put(&text, value);
        at += name ? strlen(name) + 1 : 0;
    }
    return buf_take(&text);
}

/* A URL for cloning may hold a token. */
static void drop_login(char *url) {
    char *host = strstr(url, "://");
    const char *at = host ? memrchr(host + 3, '@', strcspn(host + 3, "/")) : NULL;
    if (at)
        memmove(host + 3, at + 1, strlen(at + 1) + 1);
}

void ci_source_pass(void) {
    for (size_t i = 0; i < COUNT(facts); i++) {
        const char *given = getenv(facts[i].variable);
        AUTO_FREE char *value = given ? xstrdup(given) : NULL;
        LIST_EACH (pattern, facts[i].patterns)
            value = value ?: fill_in(pattern);
        if (value)
            drop_login(value);
        setenv(facts[i].variable, value ?: "", 1);
    }
}
