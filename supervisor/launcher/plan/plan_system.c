/* The part of the system that every sandbox reads. */
#include "supervisor/launcher/plan/plan_browser.h"

#include "supervisor/launcher/plan/look.h"

/* clang-format off */
static const List system_folders = LIST(
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store",
    "/sys/devices/system/cpu");

/* Chosen one by one, because a sandbox at uid 0 owns whatever it sees. */
static const List etc_entries = LIST(
    "passwd", "group", "nsswitch.conf", "hosts", "host.conf", "resolv.conf", "gai.conf",
    "services", "protocols", "localtime", "timezone", "locale.alias", "os-release",
    "debian_version", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "alternatives", "terminfo",
    "mime.types", "magic", "fonts", "gitconfig", "npmrc", "pip.conf", "perl", "maven",
    "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies",
    "pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf");

static const List certificate_variables = LIST(
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
    "NIX_SSL_CERT_FILE", "DENO_CERT", "NPM_CONFIG_CAFILE", "npm_config_cafile");
/* clang-format on */

static void read_certificates(Plan *plan, const char *paths) {
    AUTO_FREE char *copy = xstrdup(paths);
    for (char *rest = copy, *path; (path = strsep(&rest, ":"));) {
        SCOPED(Trace) trace = {0};
        if (plan_trace(plan, path, &trace) && !folder_is_broad(trace.path, plan->bounds))
            plan_read_traced(plan, &trace);
    }
}

/* Debian's Python and Java keep parts of themselves in folders named after the version. */
static void read_versioned(Plan *plan) {
    DIR *etc = look_opendir("/etc");
    for (const struct dirent *entry; etc && (entry = readdir(etc));)
        if (starts_with(entry->d_name, "python3") || starts_with(entry->d_name, "java")) {
            AUTO_FREE char *path = path_join("/etc", entry->d_name);
            plan_read(plan, path);
        }
    if (etc)
        closedir(etc);
}

void plan_system(Plan *plan) {
    LIST_EACH (folder, system_folders)
        plan_read(plan, folder);
    LIST_EACH (entry, etc_entries) {
        AUTO_FREE char *path = path_join("/etc", entry);
        plan_read(plan, path);
    }
    read_versioned(plan);
    plan_browser(plan);
    LIST_EACH (name, certificate_variables) {
        const char *paths = look_variable(plan->launch->env, name);
        if (paths && (plan->launch->network || plan->launch->asks_for_hosts ||
                      list_count(plan->launch->hosts)))
            read_certificates(plan, paths);
    }
}
