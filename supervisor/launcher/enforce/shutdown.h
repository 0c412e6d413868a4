/*
 * Waiting for a launch's end, and bringing it about.
 *
 * A command or an agent gets SIGTERM, and a second to exit. A server is ended as MCP's stdio
 * transport prescribes. Its input closes, since the broker lets go of the pipes or has died; after
 * two seconds comes SIGTERM, and after two more SIGKILL. Meanwhile the launcher reads the server's
 * output in the broker's place, so that its last words neither block it nor raise SIGPIPE.
 */
#pragma once

#include "supervisor/launcher/enforce/sandbox_init.h"

/* The launcher's own reading ends of a server's stdout and stderr. Each may be -1. */
typedef struct Outputs {
    int fds[2];
} Outputs;

/* Call it while the launch's streams are open. */
Outputs outputs_hold(const LaunchSpec *launch);
void outputs_close(Outputs *outputs);
DEFINE_SCOPED(Outputs, outputs_close)

/* Returns when the tree has ended, or must be killed. True if it ended before any stop came.
 * `stop_signals` is readable once the launcher itself was told to exit. */
bool shutdown_await(const SandboxInit *init, const LaunchSpec *launch, Outputs *outputs,
                    int stop_signals);
