/* Which entries of a tree are secrets, by the list of protected files. */
#pragma once

#include "protocol/config/protect.h"

typedef struct SecretNames SecretNames;

/* `top` is the workspace or a folder above it. It borrows all three. */
SecretNames *secret_names_new(const Protections *protections, const char *workspace,
                              const char *top);
void secret_names_free(SecretNames *names);

/* Quick, since it is asked of every entry. False means that no secret has this name. */
bool secret_names_may_match(const SecretNames *names, const char *name);

typedef enum Secrecy {
    SECRECY_NONE,
    SECRECY_BY_CONTENT, /* an env file: see env_file.h */
    SECRECY_ALWAYS,
} Secrecy;

/* For an absolute path below `top`, with no secret above it. */
Secrecy secret_names_judge(const SecretNames *names, const char *path);
/* Whether settings of a shell, an agent or an editor would be read at or through a link at `path`.
 */
bool secret_names_is_settings(const SecretNames *names, const char *path);
