#include "supervisor/cli/import/import.h"

#include "protocol/base/file.h"
#include "protocol/config/config.h"
#include "protocol/ipc/control.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"
#include "supervisor/launcher/enforce/probe.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

static void import_clear(Import *import) {
    free(import->home);
    free(import->workspace);
    free(import->config_path);
    free(import->state_dir);
    document_clear(&import->config);
    protections_free(import->protections);
    VEC_EACH (origin, &import->origins)
        origin_free(*origin);
    vec_clear(&import->origins);
    strings_clear(&import->advice);
    strings_clear(&import->unhookable);
}
DEFINE_SCOPED(Import, import_clear)

static bool has_terminal(void) {
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

bool import_has_person(const Import *import) {
    return import->options->yes || import->options->dry_run || has_terminal();
}

void import_trouble(Import *import, const Error *error) {
    fflush(stdout);
    fail(error);
    import->troubled = true;
}

void import_advise(Import *import, const char *what, const char *name) {
    VEC_EACH (line, &import->advice) {
        if (!starts_with(*line, what))
            continue;
        AUTO_FREE char *shorter = *line;
        *line = xprintf("%s, %s", shorter, name);
        return;
    }
    strings_add_owned(&import->advice, xprintf("%s: %s", what, name));
}

static bool agrees(const Import *import, const char *step) {
    SCOPED(Buf) visible = {0};
    char answer[16];
    if (import->options->dry_run) {
        say("Would offer to %s.", step);
        return false;
    }
    if (import->options->yes)
        return true;
    if (!has_terminal()) {
        say("To %s, repeat with --yes.", step);
        return false;
    }
    buf_put_visible(&visible, str(step));
    tcflush(STDIN_FILENO, TCIFLUSH);
    printf("Do you want to %s? [y/N] ", buf_text(&visible));
    fflush(stdout);
    return fgets(answer, sizeof(answer), stdin) &&
           (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0);
}

static bool load(Import *import, Error *error) {
    const Options *options = import->options;
    if (!(import->home = home_choose(error)) ||
        !(import->workspace = options_workspace(options, error)) ||
        !(import->config_path = config_path_choose(options->config, error)) ||
        !(import->state_dir = state_dir_choose(options->state_dir, error)))
        return false;
    AUTO(ConfigFile) *file = config_file_load(import->config_path, true, error);
    AUTO(Config) *config = file ? config_new(file, import->workspace, import->home, error) : NULL;
    if (!config)
        return false;
    Probe probe;
    probe_run(&probe, geteuid(), getegid());
    import->asks_for_hosts =
        probe.namespaces && !(config->forbids_outside && config->commands_sandbox.offline);
    import->protections = protections_new(
        config, &(WorkspaceContext){.workspace = import->workspace, .home = import->home});
    return document_load(&import->config, import->config_path, error);
}

/* Above all against the guardrails, which may forbid what an import writes. */
static bool check_new_config(const Import *import, Error *error) {
    AUTO_CLOSE int fd = memfd_create("config", MFD_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot check the new config");
    AUTO_FREE char *path = xprintf("/proc/self/fd/%d", fd);
    AUTO(ConfigFile) *file = fd_write_all(fd, buf_str(&import->config.source.bytes), error)
                                 ? config_file_load(path, false, error)
                                 : NULL;
    if (file)
        return true;
    Error cause = *error;
    return error_set(error, "nothing was changed, since the new config would be refused: %s",
                     starts_with(cause.text, path) ? strchr(cause.text, ' ') + 1 : cause.text);
}

static size_t count_servers(const Origin *origin, ImportState progress) {
    size_t count = 0;
    VEC_EACH (server, &origin->servers)
        count += server->progress == progress;
    return count;
}

static void warn_if_readable(const Import *import) {
    struct stat status;
    if (import->secrets && stat(import->config_path, &status) == 0 &&
        status.st_mode & (S_IRGRP | S_IROTH))
        say("warning: %s now holds secrets, and others can read it; use `chmod 600` on it.",
            import->config_path);
}

/* Returns whether the agent uses Postern, or may be about to. */
static bool switch_over(Import *import, const Origin *origin) {
    const char *path = origin->document.source.path;
    SCOPED(Document) preview = {0};
    SCOPED(Document) fresh = {0};
    Error error;
    if (count_servers(origin, SERVER_FAILED) && !import->options->partial) {
        error_set(
            &error,
            "%s is unchanged, since a server did not start. Give it what it lacks (its entry "
            "is in %s) and import again, or pass --partial to leave that server with the agent",
            path, import->config_path);
        import_trouble(import, &error);
        return false;
    }
    if (!document_load(&preview, path, &error) ||
        !handover_plan(&preview, import, origin, &error)) {
        import_trouble(import, &error);
        return false;
    }
    if (!document_changed(&preview))
        return true;
    AUTO_FREE char *step = xprintf("point %s at Postern, in %s", origin->agent->title, path);
    if (!agrees(import, step))
        return import->options->dry_run;
    /* An agent that runs may have rewritten its file while the question stood. */
    if (!handover_prepare(import, origin, &error) || !document_load(&fresh, path, &error) ||
        !handover_plan(&fresh, import, origin, &error) || !document_save(&fresh, NULL, &error)) {
        import_trouble(import, &error);
        return false;
    }
    say("Restart %s to use Postern.%s", origin->agent->title,
        origin->folder ? " If that file is in version control, commit neither it nor its backup."
                       : "");
    return true;
}

static void offer_hook(Import *import, const char *agent) {
    SCOPED(Document) settings = {0};
    Error error;
    if (import->options->no_hook || list_has(strings_list(&import->unhookable), agent))
        return;
    if (!handover_plan_hook(&settings, import, agent, &error)) {
        import_trouble(import, &error);
        return;
    }
    AUTO_FREE char *step = xprintf("install the hook that sends %s's own commands through Postern, "
                                   "in %s",
                                   agent, settings.source.path);
    if (document_changed(&settings) && agrees(import, step) &&
        !document_save(&settings, NULL, &error))
        import_trouble(import, &error);
}

static void hand_over(Import *import) {
    SCOPED(Strings) hooked = {0};
    VEC_EACH (origin, &import->origins) {
        const ImportedAgent *agent = (*origin)->agent;
        if (switch_over(import, *origin) && agent->has_hook)
            strings_add_once(&hooked, agent->name);
    }
    LIST_EACH (agent, strings_list(&hooked))
        offer_hook(import, agent);
}

static bool copy_and_try(Import *import, bool *declined, Error *error) {
    size_t copied = 0;
    VEC_EACH (origin, &import->origins) {
        if (!servers_copy(import, *origin, error) || !lists_copy(import, *origin, error))
            return false;
        copied += count_servers(*origin, SERVER_COPIED);
    }
    if (!commands_copy(import, error))
        return false;
    if (copied == 0 && import->origins.count)
        say("There are no servers to import.");
    if (copied == 0 && !document_changed(&import->config))
        return true;
    say_nothing();
    if (!check_new_config(import, error))
        return false;
    if (import->options->dry_run) {
        say("Would save this in %s, and start each server once.", import->config_path);
        return true;
    }
    AUTO_FREE char *step = xprintf("save this in %s, and start each server", import->config_path);
    *declined = has_terminal() && document_changed(&import->config) && !agrees(import, step);
    if (*declined)
        return true;
    VEC_EACH (origin, &import->origins)
        if (!memory_copy(*origin, error))
            return false;
    /* Unlike the config's own folder, the state folder is hidden from every sandbox. */
    AUTO_FREE char *backups = xprintf("%s/backups", import->state_dir);
    if (!document_save(&import->config, backups, error))
        return false;
    warn_if_readable(import);
    return copied == 0 || trial_run(import, error);
}

int import_main(const Options *options) {
    SCOPED(Import) import = {options};
    Error error;
    bool declined = false;
    bool ok = load(&import, &error) && agents_find(&import, &error);
    if (ok && !import.origins.count)
        ok = error_set(&error, "found no agent's MCP config to import; name its file");
    if (!ok || !copy_and_try(&import, &declined, &error)) {
        import_trouble(&import, &error);
        return EXIT_FAILURE;
    }
    if (declined) {
        say("Nothing was changed.");
        return EXIT_FAILURE;
    }
    hand_over(&import);
    if (import.advice.count) {
        say_nothing();
        say("Tighten these in Postern's config, since they get more than they may need.");
    }
    LIST_EACH (line, strings_list(&import.advice))
        say("  %s", line);
    if (options->dry_run)
        say("This was a dry run: nothing was written or started.");
    return import.troubled ? EXIT_FAILURE : EXIT_SUCCESS;
}
