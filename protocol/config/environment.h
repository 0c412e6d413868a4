/* The few variables that programs and connectors inherit. In each list the first setting of a name
 * wins. */
#pragma once

#include "protocol/base/text.h"

extern const List proxy_variables, certificate_variables;

/* Adds NAME=VALUE, unless the name is set. */
void environment_add(Strings *out, const char *setting);
/* Without `logins`, a value that holds a user or password is left out. */
void environment_copy(Strings *out, List environment, List names, bool logins);
/* Adds PATH, the locale and the like. */
void environment_add_plain(Strings *out, List environment);
/* Adds the proxy, certificate and registry settings. */
void environment_add_network(Strings *out, List environment, bool logins);
