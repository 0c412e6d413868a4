#include "protocol/policy/deletion.h"

#include "protocol/base/text.h"

#include <ctype.h>

#define MAX_WORD_BYTES 32

static bool starts_word(const unsigned char *at) {
    /* The second case is the F of "deleteHTMLFile". */
    return isupper(at[0]) && (islower(at[-1]) || islower(at[1]));
}

/* Puts the next word, in lower case and cut to fit, and moves past it. */
static bool take_word(const char **name, char word[MAX_WORD_BYTES]) {
    const unsigned char *at = (const unsigned char *)*name;
    size_t length = 0;
    while (*at && !isalpha(*at))
        at++;
    for (; isalpha(*at) && !(length && starts_word(at)); at++)
        if (length + 1 < MAX_WORD_BYTES)
            word[length++] = (char)tolower(*at);
    word[length] = '\0';
    *name = (const char *)at;
    return length > 0;
}

static bool word_deletes(const char *word, bool dragged) {
    if (streq(word, "drop"))
        return !dragged;
    /* "deletefile" does, and "list_deleted" does not. */
    if (starts_with(word, "delete") || starts_with(word, "remove"))
        return !streq(word + strlen("delete"), "d");
    return list_has(LIST("del", "rm", "rmdir", "rmtree", "unlink", "destroy", "purge", "prune",
                         "erase", "wipe", "truncate", "trash"),
                    word);
}

NameSays name_says(const char *tool) {
    NameSays says = {0};
    bool dragged = false;
    for (char word[MAX_WORD_BYTES]; take_word(&tool, word);) {
        says.deletes |= word_deletes(word, dragged);
        says.moves |= starts_with(word, "move") || starts_with(word, "rename") || streq(word, "mv");
        dragged |= streq(word, "drag");
    }
    return says;
}
