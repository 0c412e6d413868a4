/*
 * Asking the person in the terminal of `postern run`, while a call of that run waits.
 *
 * The agent's output is held, so only Postern draws. Then a key answers only if all of this is so:
 *
 *   - The terminal has caught up. The prompt asks it for the cursor's place at a few random places,
 *     and whatever comes before those replies was typed, or asked for, before it could be seen.
 *   - The last page of the request is shown, and the keyboard has since been quiet.
 *   - It is one plain key, and no other follows at once. So it is no part of a reply, of a paste,
 *     or of a word that was meant for the agent.
 *
 * The agent gets none of the keys, but does get the replies to its own queries afterwards.
 */
#pragma once

#include "supervisor/cli/options.h"
#include "supervisor/cli/run/terminal.h"

typedef struct Prompt Prompt;

/* Begins to watch the run's requests. NULL if this user may not approve, or no supervisor runs. */
Prompt *prompt_new(Terminal *terminal, const Options *options, const char *workspace);
/* Gives the screen back. The functions below accept NULL too. */
void prompt_free(Prompt *prompt);

/* What to poll, and for how long: -1 is no limit. */
struct pollfd prompt_watch(const Prompt *prompt);
int prompt_wait_ms(const Prompt *prompt);
/* Call after each poll, with what was typed. It passes on what is the agent's. */
void prompt_serve(Prompt *prompt, Terminal *terminal, Str typed);
void prompt_redraw(Prompt *prompt);
