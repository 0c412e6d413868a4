/* The two ends of an agent's private settings: gathered outside its sandbox, installed inside. */
#pragma once

#include "protocol/config/agents.h"

/* Returns the agent's name: `chosen`, a profile's, or else the program's own. `argv` gets the
 * words, with the profile's arguments among them. */
char *profile_choose(const char *chosen, List words, Strings *argv);
/* Where the agent's own arguments begin, or 0 if `words` starts a wrapper and not that agent. */
size_t profile_first_argument(const char *name, List words);
/* Appends {"profile": NAME, "trustHooks": BOOL, "copies": {PATH: TEXT}}. The copies are the user's
 * settings, without their secrets. */
void profile_gather(Buf *out, const char *name, const char *home, const char *workspace,
                    bool trust_hooks);
/* In the sandbox: `postern --inside SETTINGS PROGRAM ARGV...` installs those, and becomes the
 * agent. The agent can write its HOME, so only a process that is as confined may touch it. */
int inside_main(char **words);

/* Objects merge and lists join, but a member named in `replaced` is taken whole from `over`. */
void profile_put_merged(Buf *out, const Json *base, const Json *over, List replaced);
