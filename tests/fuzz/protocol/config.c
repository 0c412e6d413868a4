/*
 * A config file and, after a form feed, the guardrails. Variables are not filled in, since that
 * opens the files that they name.
 */
#include "protocol/config/config.h"
#include "protocol/config/protect.h"
#include "tests/fuzz/fuzz.h"

/* A child must come to the same settings as the supervisor. */
static void check_shared(const Config *config) {
    Error error;
    SCOPED(Buf) shared = {0};
    config_share(config, &shared);
    AUTO(Config) *received = config_receive(buf_str(&shared), &error);
    assert(received && received->mode == config->mode);
    assert(received->unmatched == config->unmatched);
    assert(received->rules.count == config->rules.count);
    assert(received->roles.count == config->roles.count);
    assert(received->protect.count == config->protect.count);
    assert(received->servers.count == config->servers.count);
    assert(memcmp(&received->limits, &config->limits, sizeof(Limits)) == 0);
    VEC_EACH (server, &config->servers) {
        const ServerConfig *theirs = config_server(received, server->name);
        assert(theirs && streq(theirs->prefix, server->prefix));
        assert(theirs->remote == server->remote && theirs->global == server->global);
        assert(server_exposure(theirs, "t") == server_exposure(server, "t"));
        assert(server_tool_timeouts(theirs, "t").call == server_tool_timeouts(server, "t").call);
        LIST_EACH (secret, LIST("command", "args", "env", "headers"))
            assert(!json_get(theirs->source, secret));
    }
}

FUZZ(input) {
    Error error;
    WorkspaceContext ctx = {
        .workspace = (char *)fuzz_scratch(), .user = "ann", .home = (char *)fuzz_scratch()};
    AUTO_FREE char *path = fuzz_write("config.json", fuzz_take_until(&input, "\f"));
    AUTO_FREE char *guardrails = input.len ? fuzz_write("guardrails.json", input) : NULL;
    setenv(GUARDRAILS_VARIABLE, guardrails ? guardrails : "", 1);
    AUTO(ConfigFile) *file = config_file_load(path, false, &error);
    if (!file) {
        assert(starts_with(error.text, fuzz_scratch()));
        return;
    }
    SCOPED(Strings) warnings = {0};
    config_file_warnings(file, ctx.home, &warnings);
    LIST_EACH (workspace, LIST("", ctx.workspace)) {
        /* A file that passed the check must work in every workspace that keeps `acceptRisk`. */
        AUTO(Config) *config = config_new(file, workspace, ctx.home, &error);
        if (!config) {
            assert(workspace[0] && strstr(error.text, "acceptRisk"));
            continue;
        }
        check_shared(config);
        protections_free(protections_new(config, &ctx));
    }
}
