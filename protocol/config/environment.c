#include "protocol/config/environment.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

/* clang-format off */
static const List plain_names = LIST("PATH", "LANG", "LANGUAGE", "TERM", "TZ");
const List proxy_variables = LIST(
    "http_proxy", "https_proxy", "all_proxy", "no_proxy",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY",
    "npm_config_proxy", "npm_config_https_proxy");
static const List registry_names = LIST(
    "npm_config_registry", "NPM_CONFIG_REGISTRY",
    "COREPACK_NPM_REGISTRY", "PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "GOPROXY");
const List certificate_variables = LIST(
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO", "PIP_CERT", "npm_config_cafile", "NPM_CONFIG_CAFILE");
/* clang-format on */

void environment_add(Strings *out, const char *setting) {
    AUTO_FREE char *name = str_dup((Str){setting, strcspn(setting, "=")});
    if (!list_value(strings_list(out), name))
        strings_add(out, setting);
}

void environment_copy(Strings *out, List environment, List names, bool logins) {
    LIST_EACH (name, names) {
        const char *value = list_value(environment, name);
        if (value && (logins || !strchr(value, '@')))
            environment_add(out, value - strlen(name) - 1);
    }
}

void environment_add_plain(Strings *out, List environment) {
    environment_copy(out, environment, plain_names, true);
    environment_add(out, "PATH=" DEFAULT_PATH);
    LIST_EACH (setting, environment)
        if (starts_with(setting, "LC_"))
            environment_add(out, setting);
}

void environment_add_network(Strings *out, List environment, bool logins) {
    environment_copy(out, environment, proxy_variables, logins);
    environment_copy(out, environment, registry_names, logins);
    environment_copy(out, environment, certificate_variables, true);
}
