#include "supervisor/launcher/plan/plan_browser.h"

#include "supervisor/launcher/plan/look.h"

/* Where @playwright/mcp looks for its default browser. */
#define GOOGLE_CHROME "/opt/google/chrome/chrome"
#define DEBIAN_CHROMIUM "/usr/bin/chromium"

/* The script splits its flags at spaces, so that one with spaces is added to its arguments. */
const char chromium_script[] =
    "CHROMIUM_FLAGS=\"$CHROMIUM_FLAGS --no-sandbox\"\n"
    "if [ -n \"$https_proxy\" ]; then\n"
    "  errands=\n"
    "  for host in clients2.google.com android.clients.google.com redirector.gvt1.com \\\n"
    "      update.googleapis.com optimizationguide-pa.googleapis.com \\\n"
    "      content-autofill.googleapis.com; do\n"
    "    export no_proxy=\"${no_proxy:+$no_proxy,}$host\"\n"
    "    errands=\"${errands:+$errands,}MAP $host ~NOTFOUND\"\n"
    "  done\n"
    "  set -- \"--host-resolver-rules=$errands\" \"$@\"\n"
    "fi\n";

/* One by one, so that the folder is the sandbox's own, and takes one more. */
static void read_chromium_settings(Plan *plan) {
    DIR *folder = look_opendir(CHROMIUM_SETTINGS);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        AUTO_FREE char *path = path_join(CHROMIUM_SETTINGS, entry->d_name);
        if (entry->d_name[0] != '.' && !streq(entry->d_name, "README"))
            plan_read(plan, path);
    }
    if (folder)
        closedir(folder);
}

void plan_browser(Plan *plan) {
    LIST_EACH (folder, LIST("/etc/chromium", "/opt/google/chrome", "/opt/microsoft/msedge"))
        plan_read(plan, folder);
    read_chromium_settings(plan);
    struct stat status;
    if (!look_stat(GOOGLE_CHROME, &status) && look_stat(DEBIAN_CHROMIUM, &status) &&
        (status.st_mode & 0111)) {
        strings_add(&plan->links, GOOGLE_CHROME);
        strings_add(&plan->targets, DEBIAN_CHROMIUM);
    }
    strings_add_all(&plan->env,
                    LIST("PLAYWRIGHT_MCP_SANDBOX=false", "PUPPETEER_DANGEROUS_NO_SANDBOX=true"));
}
