/* `postern check` reads the config as a supervisor would, and starts nothing. */
#include "protocol/base/file.h"
#include "protocol/config/audit.h"
#include "protocol/config/forward.h"
#include "protocol/ipc/control.h"
#include "protocol/policy/examples.h"
#include "supervisor/cli/hook/bypass.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"
#include "supervisor/launcher/plan/program.h"

#include <unistd.h>

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

typedef struct ConfigCheck {
    char *path, *workspace, *home;
    ConfigFile *file;
    Config *config; /* for `workspace` */
    size_t examples;
    Strings errors, warnings;
} ConfigCheck;

static void check_clear(ConfigCheck *check) {
    free(check->path);
    free(check->workspace);
    free(check->home);
    config_file_free(check->file);
    config_free(check->config);
    strings_clear(&check->errors);
    strings_clear(&check->warnings);
}
DEFINE_SCOPED(ConfigCheck, check_clear)

#define warn(check, ...) strings_add_owned(&(check)->warnings, xprintf(__VA_ARGS__))

static bool load(ConfigCheck *check, const Options *options, Error *error) {
    return (check->path = config_path_choose(options->config, error)) &&
           (check->workspace = options_workspace(options, error)) &&
           (check->home = home_choose(error)) &&
           (check->file =
                config_file_load(check->path, !config_path_named(options->config), error)) &&
           (check->config = config_new(check->file, check->workspace, check->home, error));
}

/* Sandboxes cannot write a server's own files, but an editor or `git pull` can, and the server may
 * load others beside them. */
static void check_code_origin(ConfigCheck *check, const char *name, const Expanded *expanded,
                              const char *search_path, const char *folder) {
    SCOPED(Strings) files = {0};
    program_files(strings_list(&expanded->argv), search_path, folder, check->home, &files);
    VEC_EACH (file, &files) {
        if (expanded->secrets.count > 0 && path_within(*file, check->workspace)) {
            warn(check,
                 "server %s holds secrets and loads code from the workspace (%s). Whatever changes "
                 "that code can read them; install the server outside the workspace",
                 name, *file);
            return;
        }
    }
}

static void check_server(ConfigCheck *check, const ServerConfig *server) {
    SCOPED(Expanded) expanded = {0};
    Error error;
    const char *folder = server->global ? "" : check->workspace;
    if (!expand_server(&expanded, server, &(Variables){(List)environ, folder, check->home},
                       &error)) {
        warn(check, "server %s is off: %s", server->name, error.text);
        return;
    }
    if (server->remote)
        return;
    const char *search_path =
        list_value(strings_list(&expanded.env), "PATH") ?: getenv("PATH") ?: DEFAULT_PATH;
    const char *cwd = expanded.cwd ? expanded.cwd : folder[0] ? folder : "/";
    AUTO_FREE char *program = program_find(expanded.argv.data[0], search_path, cwd, &error);
    if (!program)
        warn(check, "server %s cannot start: %s", server->name, error.text);
    if (!server->sandbox.enabled)
        warn(check, "server %s has \"sandbox\": false, and can do all that you can", server->name);
    check_code_origin(check, server->name, &expanded, search_path, folder);
}

static void check_commands(ConfigCheck *check) {
    const Config *config = check->config;
    const Variables variables = {(List)environ, check->workspace, check->home};
    SCOPED(Expanded) commands = {0};
    SCOPED(Expanded) review = {0};
    Error error;
    if (!config->commands_enabled)
        return;
    if (!expand_commands(&commands, config, &variables, &error))
        warn(check, "commands are off: %s", error.text);
    if (!config->commands_sandbox.enabled)
        warn(check, "commands have \"sandbox\": false, and can do all that you can");
    if (config->review_api != REVIEW_NONE && !expand_review(&review, config, &variables, &error))
        warn(check, "the review is off: %s", error.text);
}

static void add_error(ConfigCheck *check, const Error *error) {
    strings_add_once(&check->errors, error->text);
}

static void check_audit(ConfigCheck *check) {
    AuditSettings audit;
    Error error;
    if (!audit_settings_read(&audit, check->config, &(Variables){(List)environ, "", check->home},
                             &error))
        warn(check, "Postern will not start: %s", error.text);
    SCOPED(Collectors) collectors = {0};
    collectors_read(&collectors, check->config, &(Variables){(List)environ, "", check->home});
    VEC_EACH (collector, &collectors)
        if (collector->problem)
            warn(check, "collector %s is off: %s", collector->name, collector->problem);
}

/* Returns how many there are. */
static size_t run_examples(ConfigCheck *check, const Config *config, const char *workspace) {
    size_t count = 0;
    Error error;
    for (size_t i = 0; i < config->rules.count + config->observed.count; i++) {
        const Rule *rule = i < config->rules.count ? config->rules.data[i]
                                                   : config->observed.data[i - config->rules.count];
        count += rule->examples.count;
        if (!rule_check_examples(rule, config, workspace, check->home, &error))
            add_error(check, &error);
    }
    return count;
}

static void check_examples(ConfigCheck *check) {
    SCOPED(Strings) folders = {0};
    Error error;
    check->examples = run_examples(check, check->config, check->workspace);
    config_file_workspaces(check->file, check->home, &folders);
    VEC_EACH (folder, &folders) {
        AUTO(Config) *config = config_new(check->file, *folder, check->home, &error);
        if (config)
            run_examples(check, config, *folder);
        else
            add_error(check, &error);
    }
}

static const char *mode_name(Mode mode) {
    return mode == MODE_FULL ? "full" : mode == MODE_AUTO ? "auto" : "default";
}

static void print_check_json(const ConfigCheck *check) {
    SCOPED(Buf) out = {0};
    buf_putc(&out, '{');
    json_add_bool(&out, "ok", check->errors.count == 0);
    json_add_text(&out, "config", check->path);
    json_add_text(&out, "workspace", check->workspace);
    if (check->config) {
        json_add_text(&out, "mode", mode_name(check->config->mode));
        json_add_number(&out, "servers", check->config->servers.count);
        json_add_number(&out, "rules", check->config->rules.count);
        json_add_number(&out, "examples", check->examples);
    }
    json_add_list(&out, "errors", strings_list(&check->errors));
    json_add_list(&out, "warnings", strings_list(&check->warnings));
    buf_putc(&out, '}');
    print_json(buf_str(&out));
}

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

static void show_check(const ConfigCheck *check) {
    const Config *config = check->config;
    VEC_EACH (warning, &check->warnings)
        say("warning: %s", *warning);
    VEC_EACH (text, &check->errors) {
        Error error;
        error_set(&error, "%s", *text);
        fail(&error);
    }
    if (!config || check->errors.count > 0)
        return;
    if (access(check->path, F_OK) < 0)
        say("There is no config at %s, so Postern serves run_command alone.", check->path);
    else
        say("%s is valid. In %s: mode %s, %zu server%s, %zu rule%s, %zu example%s.", check->path,
            check->workspace, mode_name(config->mode), config->servers.count,
            plural(config->servers.count), config->rules.count, plural(config->rules.count),
            check->examples, plural(check->examples));
}

static void check_service(ConfigCheck *check, const Options *options) {
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, IGNORE_ERROR);
    if (state_dir && state_is_system(state_dir) && !config_path_named(options->config))
        warn(check, "the system service serves you, and it does not read this config. `postern "
                    "status` names its own; check that one with --config");
    if (state_dir && !state_is_system(state_dir) && check->config->needs_service)
        warn(check, "the guardrail service.required lets only the system service run");
    if (path_exists(check->workspace, PROJECT_FILE))
        warn(check, "this leaves out " PROJECT_FILE "; `postern trust` checks that");
}

int check_main(const Options *options) {
    SCOPED(ConfigCheck) check = {0};
    Error error;
    if (load(&check, options, &error)) {
        config_file_warnings(check.file, check.home, &check.warnings);
        VEC_EACH (server, &check.config->servers)
            check_server(&check, server);
        check_commands(&check);
        check_audit(&check);
        check_service(&check, options);
        check_examples(&check);
        bypass_warnings(&check.warnings, check.workspace);
    } else {
        add_error(&check, &error);
    }
    (options->json ? print_check_json : show_check)(&check);
    return check.errors.count == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
