/* The files of page/, which page.cmake puts into the executable. */
#include "auditd/console/console.h"

#define PAGE_NAME "index.html"
#define KEY_MARK "{{key}}"

static const char *text_of(const char *wanted) {
    static const char *const files[][2] = {
#include "page_files.def"
    };
    for (size_t i = 0; i < COUNT(files); i++)
        if (streq(files[i][0], wanted))
            return files[i][1];
    return NULL;
}

void files_serve_page(Request *request, const char *key) {
    const char *page = must((void *)text_of(PAGE_NAME)), *mark = strstr(page, KEY_MARK);
    AUTO_FREE char *text =
        xprintf("%.*s%s%s", (int)(mark - page), page, key, mark + strlen(KEY_MARK));
    reply_bytes(request, HTTP_OK, "text/html; charset=utf-8", str(text));
}

void files_serve(Request *request, const char *name) {
    const char *text = text_of(name), *ending = strchrnul(name, '.');
    const char *media_type = streq(ending, ".js")    ? "text/javascript; charset=utf-8"
                             : streq(ending, ".css") ? "text/css; charset=utf-8"
                             : streq(ending, ".svg") ? "image/svg+xml"
                                                     : NULL;
    if (text && media_type)
        reply_bytes(request, HTTP_OK, media_type, str(text));
    else
        reply_problem(request, HTTP_NOTFOUND, "There is no such page.");
}
