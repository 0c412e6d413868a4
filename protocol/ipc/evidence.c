#include "protocol/ipc/evidence.h"

#include "protocol/base/text.h"

/* "PATH" for an absent file, else "SHA256 LENGTH-OF-PATH PATH" and the real path. */

void evidence_clear(Evidence *evidence) {
    free(evidence->path);
    free(evidence->real_path);
    *evidence = (Evidence){0};
}

char *evidence_encode(const Evidence *evidence) {
    if (!evidence->real_path)
        return xstrdup(evidence->path);
    return xprintf("%s %zu %s%s", evidence->sha256.hex, strlen(evidence->path), evidence->path,
                   evidence->real_path);
}

bool evidence_decode(Evidence *evidence, const char *text, Error *error) {
    const size_t digits = sizeof(evidence->sha256.hex) - 1;
    *evidence = (Evidence){0};
    if (text[0] == '/') {
        evidence->path = xstrdup(text);
        return true;
    }
    if (strspn(text, "0123456789abcdef") == digits && text[digits] == ' ') {
        char *paths;
        size_t length = strtoul(text + digits, &paths, 10);
        if (*paths++ == ' ' && length > 0 && length < strlen(paths)) {
            memcpy(evidence->sha256.hex, text, digits);
            evidence->path = str_dup((Str){paths, length});
            evidence->real_path = xstrdup(paths + length);
            return true;
        }
    }
    return error_set(error, "malformed evidence");
}
