/*
 * postern-exporter reads scrapers' HTTP for `postern metrics --listen`. It has the listener and a
 * link to that command, on which it can only ask for the text. Scrapes that come meanwhile share
 * one answer, so a flood of them costs the supervisor little.
 */
#pragma once

#include "protocol/base/base.h"

/* Serves until the command has gone. Returns the exit status. */
int exporter_run(int link);
