/* The two ends of an agent's private settings: gathered outside its sandbox, installed inside. */
#pragma once

#include "protocol/config/agents.h"

/* Returns the agent's name: `chosen`, a profile's, or else the program's own. `argv` gets the
 * words, with the profile's arguments among them. */
char *profile_choose(const char *chosen, List words, Strings *argv);
/* Appends {"profile": NAME, "copies": {PATH: TEXT}}: the user's settings, without their secrets. */
void profile_gather(Buf *out, const char *name, const char *home, const char *workspace);
/* In the sandbox: `postern --inside SETTINGS PROGRAM ARGV...` installs those, and becomes the
 * agent. The agent can write its HOME, so only a process that is as confined may touch it. */
int inside_main(char **words);

void profile_names(Strings *out, const Json *list);
