/* `postern doctor`: what this kernel offers, and whether the installation and the log are whole. */
#include "protocol/base/file.h"
#include "protocol/confine/cgroup.h"
#include "supervisor/cli/log_health.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"
#include "supervisor/launcher/enforce/probe.h"

#include <sys/utsname.h>
#include <unistd.h>

static void find_missing(Strings *missing) {
    LIST_EACH (name,
               LIST("postern-supervisor", "postern-broker", "postern-reviewer", "postern-auditd",
                    "postern-connector", "postern-launcher", "postern-monitor", "postern-resolver",
                    "postern-console", "postern-git", "postern-git-helper", "postern-query")) {
        AUTO_FREE char *path = executable_path(name);
        if (access(path, X_OK) < 0)
            strings_add(missing, path);
    }
}

/* The package loads such a profile itself. NULL for a folder whose name would need quoting. */
static char *apparmor_command(void) {
    AUTO_FREE char *path = executable_path("postern");
    if (strpbrk(path, "'\"\\*?[]{}^@\n"))
        return NULL;
    return xprintf("echo 'abi <abi/4.0>, profile postern-built \"%s{,-launcher}\" "
                   "flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/postern-built && "
                   "sudo apparmor_parser -r /etc/apparmor.d/postern-built",
                   path);
}

/* Does as a supervisor that was started from here would. Leaves `problem` empty if that works. */
static void try_cgroup(Error *problem) {
    Cgroup cgroup;
    cgroup_delegate();
    if (cgroup_create(&cgroup, 64 * MIB, 1, problem))
        problem->text[0] = '\0';
    cgroup_remove(&cgroup);
}

static void print_doctor_json(const Probe *probe, const char *no_cgroup, const char *kernel,
                              List missing, const Health *health) {
    SCOPED(Buf) out = {0};
    buf_putc(&out, '{');
    json_add_text(&out, "version", POSTERN_VERSION);
    json_add_text(&out, "kernel", kernel);
    json_add_bool(&out, "namespaces", probe->namespaces);
    json_add_text(&out, "namespaces_problem",
                  probe->namespaces ? NULL : probe->namespaces_problem.text);
    AUTO_FREE char *command = apparmor_command();
    json_add_text(&out, "apparmor_command", command);
    json_add_number(&out, "landlock_abi", (uint64_t)probe->landlock_abi);
    json_add_bool(&out, "seccomp", probe->seccomp);
    json_add_bool(&out, "memory_limit", !no_cgroup);
    json_add_text(&out, "memory_limit_problem", no_cgroup);
    json_add_text(&out, "protection", protection_level_name(probe->level));
    json_add_list(&out, "missing_executables", missing);
    if (health)
        log_health_add_json(&out, health);
    json_put_key(&out, "losses");
    buf_putc(&out, '[');
    for (size_t i = 0; i < probe->loss_count; i++) {
        json_put_comma(&out);
        buf_putc(&out, '{');
        json_add_text(&out, "what", probe->losses[i].what);
        json_add_text(&out, "fix", probe->losses[i].fix);
        buf_putc(&out, '}');
    }
    buf_puts(&out, "]}");
    print_json(buf_str(&out));
}

static void show_doctor(const Probe *probe, const char *no_cgroup, const char *kernel, List missing,
                        const Health *health, const Error *unknown) {
    say("Postern     " POSTERN_VERSION);
    say("Kernel      Linux %s", kernel);
    if (probe->namespaces)
        say("Namespaces  yes");
    else
        say("Namespaces  no: %s", probe->namespaces_problem.text);
    if (probe->landlock_abi > 0)
        say("Landlock    yes, ABI %d", probe->landlock_abi);
    else
        say("Landlock    no");
    say("Seccomp     %s", probe->seccomp ? "yes" : "no");
    if (no_cgroup) {
        say("Memory      not limited, but a sandbox is the first to be killed for it: %s",
            no_cgroup);
        say("            To limit it, " CGROUP_FIX);
    } else {
        say("Memory      limited, by a cgroup");
    }
    say("Protection  %s%s", protection_level_name(probe->level),
        probe->level == PROTECTION_NONE ? ": only what has \"sandbox\": false will start" : "");
    if (health)
        log_health_say(health);
    else
        say("Audit log   not checked: %s", unknown->text);
    if (probe->loss_count > 0 || list_count(missing) > 0)
        say_nothing();
    for (size_t i = 0; i < probe->loss_count; i++) {
        const Loss *loss = &probe->losses[i];
        say("lost: %s", loss->what);
        if (i + 1 == probe->loss_count || !streq(loss->fix, loss[1].fix))
            say(" fix: %s", loss->fix);
    }
    AUTO_FREE char *command = probe->namespaces ? NULL : apparmor_command();
    if (command)
        printf(
            "\nOn Ubuntu 24.04 and later, this loads the AppArmor profile for this build:\n  %s\n",
            command);
    LIST_EACH (path, missing)
        say("missing: %s; install all of Postern's executables in one folder", path);
}

int doctor_main(const Options *options) {
    SCOPED(Strings) missing = {0};
    struct utsname system = {0};
    Probe probe;
    uname(&system);
    probe_run(&probe, geteuid(), getegid());
    find_missing(&missing);
    Error cgroup;
    try_cgroup(&cgroup);
    const char *no_cgroup = cgroup.text[0] ? cgroup.text : NULL;
    Health found;
    Error unknown;
    const Health *health = log_health_find(options, &found, &unknown) ? &found : NULL;
    if (options->json)
        print_doctor_json(&probe, no_cgroup, system.release, strings_list(&missing), health);
    else
        show_doctor(&probe, no_cgroup, system.release, strings_list(&missing), health, &unknown);
    bool bad = probe.level == PROTECTION_NONE || missing.count > 0 ||
               (health && log_health_is_bad(health));
    return bad ? EXIT_FAILURE : EXIT_SUCCESS;
}
