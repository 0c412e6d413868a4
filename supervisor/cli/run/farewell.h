/* The few lines at the end of `postern run`: what changed, and how to take it back. */
#pragma once

#include "supervisor/cli/changes/listing.h"

/* On stderr. Says nothing of a run that changed nothing. */
void farewell_print(const Listing *listing, const Options *options, bool resumed);
