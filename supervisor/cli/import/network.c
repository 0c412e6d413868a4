/* The network that an imported server is given. Where Postern can ask about its hosts, it does. */
#include "protocol/config/hosts.h"
#include "supervisor/cli/import/import.h"
#include "supervisor/cli/output.h"

#include <strings.h>

/* clang-format off */
/* Parts of a package's or a variable's name that tell of more than the web's two ports. */
static const List beyond_the_web = LIST(
    "postgres", "mysql", "mariadb", "mssql", "oracle", "mongo", "redis", "neo4j", "clickhouse",
    "kafka", "rabbit", "mqtt", "ldap", "smtp", "imap", "ssh", "kube", "k8s", "ollama", "blender",
    "playwright", "puppeteer", "chrome", "selenium", "browser");
/* These fetch the server from a registry that Postern knows. So do npx and uvx, by default. */
static const List package_runners = LIST("npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "uv", "pipx");
/* These fetch it from hosts that cannot be told beforehand, and nobody is asked at a first start. */
static const List other_runners = LIST("go", "deno", "cargo", "dotnet", "dnx", "mvn", "gradle", "jbang");
/* clang-format on */

static bool tells_of_more(const char *name) {
    LIST_EACH (part, beyond_the_web)
        if (strcasestr(name, part))
            return true;
    return false;
}

/* Adds the host of a web URL in `text`. False for an address of any other kind. */
static bool take_url(const char *text, Strings *hosts) {
    const char *mark = strstr(text, "://"), *start = mark;
    Url url;
    while (start && start > text && !strchr("= ,\"'", start[-1]))
        start--;
    if (!mark || starts_with(start, "file:") || starts_with(start, "sqlite"))
        return true;
    if (!url_split(&url, (Str){start, strcspn(start, " ,\"'")}) ||
        host_within(&url.host, LIST("*.local", "*.internal", "*.lan", "*.corp")) ||
        !(url.host.literal || strchr(url.host.name, '.') || host_is_loopback(&url.host)))
        return false;
    AUTO_FREE char *host = host_text(&url.host);
    strings_add_once(hosts, host);
    return take_url(mark + strlen("://"), hosts);
}

static bool names_an_address(const char *name) {
    const char *last = strrchr(name, '_') ?: strrchr(name, '-') ?: name - 1;
    return strcasecmp(last + 1, "host") == 0 || strcasecmp(last + 1, "port") == 0;
}

/* False if it needs the whole network. */
static bool find_hosts(List words, List env, Strings *hosts) {
    const char *program = path_name(words[0]);
    if (list_has(other_runners, program))
        return false;
    if (list_has(package_runners, program))
        strings_add(hosts, HOSTS_REGISTRIES);
    LIST_EACH (word, words) {
        AUTO_FREE char *flag = str_dup((Str){word, word[0] == '-' ? strcspn(word, "=") : 0});
        if ((word[0] != '/' && tells_of_more(word)) || tells_of_more(path_name(word)) ||
            (flag[0] && names_an_address(flag)) || !take_url(word, hosts))
            return false;
    }
    LIST_EACH (setting, env) {
        AUTO_FREE char *name = str_dup((Str){setting, strcspn(setting, "=")});
        if (tells_of_more(name) || names_an_address(name) ||
            !take_url(setting + strlen(name) + 1, hosts))
            return false;
    }
    return true;
}

void network_add(Buf *out, Import *import, const ImportedServer *server, List words, List env) {
    SCOPED(Strings) hosts = {0};
    if (!import->asks_for_hosts || !find_hosts(words, env, &hosts)) {
        json_add_bool(out, "network", true);
        say("    sandbox: \"network\": true");
        import_advise(import, "Set sandbox.network to false, or to a list of hosts", server->as);
        return;
    }
    if (hosts.count)
        json_add_list(out, "network", strings_list(&hosts));
    say("    sandbox: %syou are asked before it connects to %s host",
        hosts.count ? "may reach the hosts that its settings name; " : "",
        hosts.count ? "any other" : "a");
}
