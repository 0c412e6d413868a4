/* `postern check` reads the config as a supervisor would, and starts nothing. */
#include "protocol/base/file.h"
#include "protocol/config/audit.h"
#include "protocol/config/forward.h"
#include "protocol/config/trusted.h"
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
    char *state_dir; /* NULL if none can be chosen */
    ConfigFile *file;
    Config *config; /* for `workspace` */
    size_t examples;
    Strings errors, warnings;
} ConfigCheck;

static void check_clear(ConfigCheck *check) {
    free(check->path);
    free(check->workspace);
    free(check->home);
    free(check->state_dir);
    config_file_free(check->file);
    config_free(check->config);
    strings_clear(&check->errors);
    strings_clear(&check->warnings);
}
DEFINE_SCOPED(ConfigCheck, check_clear)

#define warn(check, ...) strings_add_owned(&(check)->warnings, xprintf(__VA_ARGS__))

static ConfigFile *load_files(const ConfigCheck *check, const Options *options, Error *error) {
    return config_file_load(check->path, !config_path_named(options->config), error);
}

static Config *with_project(const ConfigCheck *check, const Options *options, Str text,
                            bool only_restrictions, Error *error) {
    AUTO(ConfigFile) *file = load_files(check, options, error);
    return file && config_file_add_project(file, check->workspace, text, only_restrictions, error)
               ? config_new(file, check->workspace, check->home, error)
               : NULL;
}

static bool load(ConfigCheck *check, const Options *options, Error *error) {
    check->state_dir = state_dir_choose(options->state_dir, IGNORE_ERROR);
    return (check->path = config_path_choose(options->config, error)) &&
           (check->workspace = options_workspace(options, error)) &&
           (check->home = home_choose(error)) &&
           (check->file = load_files(check, options, error)) &&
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

/* It is not in force, so nothing in it is an error. */
static void check_proposal(ConfigCheck *check, const Options *options, Str text) {
    SCOPED(ConfigCheck) trial = {.home = xstrdup(check->home)};
    Error error;
    if ((trial.config = with_project(check, options, text, false, &error)))
        run_examples(&trial, trial.config, check->workspace);
    else
        add_error(&trial, &error);
    strings_add_all(&check->warnings, strings_list(&trial.errors));
}

/* Puts as much of the project's settings in `config` as a supervisor would. */
static void check_project(ConfigCheck *check, const Options *options) {
    AUTO_FREE char *path = path_join(check->workspace, PROJECT_FILE);
    SCOPED(Buf) found = {0};
    SCOPED(Buf) trusted = {0};
    Error error;
    const bool is_known =
        check->state_dir && (!state_is_system(check->state_dir) || geteuid() == 0);
    if (path_exists(check->workspace, PROJECT_FILE) &&
        !read_regular(path, PROJECT_MAX_BYTES, &found))
        warn(check, "%s must be a file that you can read, no link, and at most %zu KiB", path,
             PROJECT_MAX_BYTES / KIB);
    if (is_known && !trusted_read(check->state_dir, check->workspace, &trusted, &error))
        add_error(check, &error);
    const bool changed = !str_equal(buf_str(&trusted), buf_str(&found));
    if (changed)
        warn(check, "%s",
             trusted.len ? PROJECT_CHANGED
             : is_known  ? PROJECT_FILE " is not trusted, so it does nothing; see `postern trust`"
                         : "only the service knows if " PROJECT_FILE " is trusted; it is left out");
    if (changed && found.len)
        check_proposal(check, options, buf_str(&found));
    if (!trusted.len)
        return;
    Config *config = with_project(check, options, buf_str(&trusted), changed, &error);
    if (!config) {
        add_error(check, &error);
        return;
    }
    config_free(check->config);
    check->config = config;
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
    if (access(check->path, F_OK) < 0 && !json_first(config_blocks(config), JSON_ARRAY))
        say("There is no config at %s, so Postern serves run_command alone.", check->path);
    else
        say("%s is valid. In %s: mode %s, %zu server%s, %zu rule%s, %zu example%s.",
            access(check->path, F_OK) < 0 ? PROJECT_FILE : check->path, check->workspace,
            mode_name(config->mode), config->servers.count, plural(config->servers.count),
            config->rules.count, plural(config->rules.count), check->examples,
            plural(check->examples));
}

static void check_service(ConfigCheck *check, const Options *options) {
    const char *state_dir = check->state_dir;
    if (state_dir && state_is_system(state_dir) && !config_path_named(options->config))
        warn(check, "the system service serves you, and it does not read this config. `postern "
                    "status` names its own; check that one with --config");
    if (state_dir && !state_is_system(state_dir) && check->config->needs_service)
        warn(check, "the guardrail service.required lets only the system service run");
}

/* Other agents' files can be used as a config as they are, but these two cannot. */
static void point_to_import(const char *path, Error *error) {
    SCOPED(Source) source = {0};
    const char *agent = path_ends_with(path, ".toml") ? "Codex" : NULL;
    if (!agent && source_load(&source, path, true, IGNORE_ERROR))
        JSON_EACH_MEMBER (name, entry, json_get(source.root, "mcp"))
            agent = json_string_in(json_get(entry, "type"), LIST("local", "remote")) ? "opencode"
                                                                                     : agent;
    if (agent)
        error_set(error,
                  "%s is in %s's format, not Postern's. To move its servers into Postern's config, "
                  "run `postern import %s`",
                  path, agent, path);
}

int check_main(const Options *options) {
    SCOPED(ConfigCheck) check = {0};
    Error error;
    if (load(&check, options, &error)) {
        config_file_warnings(check.file, check.home, &check.warnings);
        check_project(&check, options);
        VEC_EACH (server, &check.config->servers)
            check_server(&check, server);
        check_commands(&check);
        check_audit(&check);
        check_service(&check, options);
        check_examples(&check);
        bypass_warnings(&check.warnings, check.workspace);
    } else {
        if (check.path && !check.file)
            point_to_import(check.path, &error);
        add_error(&check, &error);
    }
    (options->json ? print_check_json : show_check)(&check);
    return check.errors.count == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
