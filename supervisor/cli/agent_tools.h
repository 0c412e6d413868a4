/*
 * Claude Code and Codex bring programs of their own, and tell the model to use them: `rg`, and
 * Codex's `apply_patch`. Their own shells have them. A sandbox has what its caller's PATH leads to.
 */
#pragma once

/* Appends a folder of links to those programs to this process's PATH. `program` is the agent's
 * executable, or its script from npm. Does nothing for other agents, or if that fails. */
void agent_tools_add_to_path(const char *agent, const char *program);
/* The same for the agent that this process descends from. */
void agent_tools_inherit(const char *agent);
