/* What a path may mean. Programs disagree on ".." after a link, so every reading is judged. */
#pragma once

/* Each is absolute, with "~" and file: URIs undone, or "" if it cannot be worked out. A part that
 * does not exist yet is joined to its resolved parent. */
typedef enum PathForm {
    PATH_KERNEL,  /* as open() would follow it */
    PATH_LEXICAL, /* ".." removed first and links followed then, as Node and Go do */
    PATH_ENTRY,   /* the last link not followed, as rename() and unlink() see it */
    PATH_SPELT,   /* no link followed */
    PATH_FORMS
} PathForm;
