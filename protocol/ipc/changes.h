/* The texts of one change, in the `changes` of a `files_changed`. One that does not apply is "".
 * With no changes at all, the launcher says that the monitor went before it had sent its last. */
#pragma once

typedef enum ChangeText {
    CHANGE_TEXT_OP,
    CHANGE_TEXT_PATH,
    CHANGE_TEXT_FROM,
    CHANGE_TEXT_BEFORE, /* a SHA-256 */
    CHANGE_TEXT_AFTER,
    CHANGE_TEXTS
} ChangeText;
