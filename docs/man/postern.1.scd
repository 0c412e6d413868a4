postern(1) "Postern" "User Commands"

# NAME

postern - gateway between an AI agent and its tools

# SYNOPSIS

*postern* _VERB_ [_OPTION_...]

# DESCRIPTION

The agent sees one MCP server, *postern stdio*. Behind it, Postern runs the real
MCP servers and shell commands in kernel sandboxes, and every call passes three
gates: permission, time and audit.

# OPTIONS

Every verb takes these.

*--config* _FILE_
	Default: $POSTERN\_CONFIG, or ~/.config/postern/config.json.

*--state-dir* _DIR_
	Default: $POSTERN\_STATE\_DIR, or ~/.local/state/postern.

*--help*
	Show this help.

*--version*
	Show Postern's version.

# VERBS

## postern stdio [OPTION...]

Be an agent's MCP server. Speaks MCP on stdin and stdout. Starts a supervisor if
none runs; that one exits when idle.

*--run* _ID_
	Name the run, or resume the one with this name.

*--workspace* _DIR_
	Default: the current folder.

## postern run [OPTION...] -- AGENT...

Run a whole agent in a sandbox. It gets the workspace, a private copy of its
settings, and Postern as its MCP server. There are profiles for claude, codex,
gemini and opencode. Passes on the agent's exit status, or exits with 124 at the
time limit. For Bedrock or Vertex, the agent needs an entry in the config.

*--intent* _TEXT_
	What the run is for; goes into every record.

*--profile* _NAME_
	Default: by the program's name.

*--outer-sandbox*
	In a disposable container: run without namespaces too.

*--trust-hooks*
	Other hooks on the agent's shell tool rewrite no command.

*--fail-on* _STATUSES_
	Exit with 1 if a call ends so, such as denied.

*--ci*
	Ask nobody, stop after 10 minutes, and leave evidence.

*--bundle* _FILE_
	With --ci; default: postern-audit.bundle.

*--summary* _FILE_
	With --ci; default: postern-summary.md.

*--signing-key* _FILE_
	With --ci; default: the text of $POSTERN\_SIGNING\_KEY.

*--timeout* _SECONDS_
	Give up after this long.

*--run* _ID_
	Name the run, or resume the one with this name.

*--workspace* _DIR_
	Default: the current folder.

## postern tools [OPTION...]

List the tools that an agent would see. Waits for every server. Says on stderr
which servers are off and which tools are withheld.

*--run* _ID_
	Name the run, or resume the one with this name.

*--json*
	Print JSON.

*--workspace* _DIR_
	Default: the current folder.

## postern call [OPTION...] TOOL [JSON]

Call a tool as an agent would. JSON is an object of arguments; - reads it from
stdin. Exits with 1 on a tool error.

*--run* _ID_
	Name the run, or resume the one with this name.

*--json*
	Print JSON.

*--workspace* _DIR_
	Default: the current folder.

## postern exec [OPTION...] -- COMMAND...

Run one gated command in the sandbox. One word is shell text; several are a
program and its arguments. Passes on the command's output as it comes, and its
exit code. Exits with 1 if it was refused or cut short.

*--interactive*, *-i*
	Pass stdin to the command. Input is decided and recorded like a command.

*--tty*, *-t*
	Give it a terminal, and pass stdin to that.

*--read* _DIR_
	Ask a person to let it read this folder too. It can be repeated.

*--write* _DIR_
	The same for writing. A missing folder is made.

*--outside*
	Ask a person to let it run with no sandbox, once.

*--cwd* _DIR_
	The command's folder, within the workspace.

*--timeout* _SECONDS_
	Give up after this long.

*--ticket* _HEX_
	From *postern hook*, which has judged it.

*--run* _ID_
	Name the run, or resume the one with this name.

*--json*
	Print JSON.

*--workspace* _DIR_
	Default: the current folder.

## postern jobs [OPTION...] [stop ID...]

List or end the commands that are running. Shows those of every workspace and
run, unless you name one. That includes background jobs, and what a command left
running. *stop* returns once a job's processes have all gone.

*--run* _ID_
	Only this run's.

*--json*
	Print JSON.

*--workspace* _DIR_
	Only this workspace's.

## postern expose [OPTION...] PORT

Open a port of a run's sandbox on 127.0.0.1. Lets a browser reach a server that
an agent started, until Ctrl-C. *postern jobs* shows the run.

*--port* _NUMBER_
	The one to listen on. Default: the same. 0 takes any free one.

*--run* _ID_
	Default: the commands that name no run.

*--workspace* _DIR_
	Default: the one that has that run.

## postern hook [OPTION...] claude|codex|gemini|opencode

Gate an agent's own shell and file tools. The agent runs this before a tool
call, with the call on stdin. A shell command is rewritten to run in the
sandbox. A refusal or any error exits with 2, which blocks the call, and so does
having no answer within --timeout (55 s).

*--timeout* _SECONDS_
	Give up after this long.

*--run* _ID_
	Name the run, or resume the one with this name.

*--workspace* _DIR_
	Default: the current folder.

## postern explain [OPTION...] TOOL [JSON]

Show how a call would be decided. Calls nothing and asks no model. For a
command:

	postern explain run\_command '{"command":"git push"}'

*--run* _ID_
	Name the run, or resume the one with this name.

*--json*
	Print JSON.

*--workspace* _DIR_
	Default: the current folder.

## postern review [OPTION...] COMMAND... | --eval

Have the model review a command, without running it. Shows the dialogue, the
files that were read and the verdict. One word is shell text.

*--eval*
	Try the model on safe and harmful sample projects.

*--cwd* _DIR_
	The command's folder, within the workspace.

*--run* _ID_
	Name the run, or resume the one with this name.

*--json*
	Print JSON.

*--workspace* _DIR_
	Default: the current folder.

## postern changes [OPTION...] [ID] [-- PATH...]

List the files that a run or a call changed. Without _ID_, those of this
workspace's last run that changed any. It sums up .git and ignored folders in a
line each, unless you name them.

*--run* _ID_
	The same as giving that run as _ID_.

*--turn* _N_
	Only what followed the run's Nth prompt; or *last*.

*--json*
	Print every change, with hashes.

*--workspace* _DIR_
	Default: the nearest folder, from the current one upwards, that has changes.

## postern diff [OPTION...] [ID] [-- PATH...]

Show those changes as a patch that *git apply* takes. It leaves out .git and
ignored folders, unless you name them. Exits with 1 if a file's content is no
longer to be had.

*--run* _ID_
	The same as giving that run as _ID_.

*--turn* _N_
	Only what followed the run's Nth prompt; or *last*.

*--workspace* _DIR_
	Default: the nearest folder, from the current one upwards, that has changes.

## postern undo [OPTION...] [ID] [-- PATH...]

Take those changes back. Shows the plan and asks. If a file has changed since,
it touches nothing and exits with 1. An undo has an id too, so it can be undone.

*--yes*
	Do not ask.

*--dry-run*
	Show the plan, and stop.

*--force*
	Also where a file has changed since. What that overwrites is saved.

*--run* _ID_
	The same as giving that run as _ID_.

*--turn* _N_
	Only what followed the run's Nth prompt; or *last*.

*--json*
	Print the plan as JSON, and never ask.

*--workspace* _DIR_
	Default: the nearest folder, from the current one upwards, that has changes.

## postern pending [OPTION...] [ID]

List the requests for a person, those whose call is still waiting first. With
ID, shows that request in full.

*--json*
	Print JSON.

## postern approve [OPTION...] ID | --watch

Let a waiting call through. An approval holds once, for the same call repeated.
\--for run and --for workspace show a narrow rule, and save it if you agree. A
deletion can only be approved once.

*--watch*
	Prompt for each request as it comes.

*--for* _REACH_
	Once (the default), run or workspace.

*--yes*
	Agree to what is shown, without being asked.

## postern deny [OPTION...] ID

Refuse a waiting call. *postern pending* lists the ids.

## postern grants [OPTION...] [revoke ID...]

List or revoke saved approvals. A revoked grant stops holding at once.

*--all*
	List every workspace.

*--user* _NAME_
	Whose key, grants or pins.

*--json*
	Print JSON.

*--workspace* _DIR_
	Default: the current folder.

## postern pins [OPTION...] [accept [SERVER...]]

Show or accept changes to servers' tools. A tool that changed, or appeared, is
withheld from new runs until it is accepted. *accept* alone takes every held
server of the workspace.

*--all*
	List every workspace.

*--digest* _HEX_
	Accept only the catalog with this digest.

*--user* _NAME_
	Whose key, grants or pins.

*--json*
	Print JSON.

*--workspace* _DIR_
	Default: the current folder.

## postern login [OPTION...] SERVER

Log in to a remote server with OAuth. Opens $BROWSER, or the desktop's. With a
browser on another machine, paste the address that it ends up at. The login also
holds for agents that are running.

*--no-browser*
	Only print the address to visit.

*--workspace* _DIR_
	Default: the current folder.

## postern token [OPTION...] create | list | revoke ID...

Manage API keys for HTTP callers. *create* prints the key, once; only its hash
is kept. With --workspace it holds for that workspace's listeners, and without
it for all. Revoking a key also ends its runs.

*--user* _NAME_
	Whose key, grants or pins.

*--role* _NAME_
	Its one role; default: the roles that list its user.

*--expires* _WHEN_
	Such as 12h, 30d, 2031-12-31 or never; default: 90d.

*--json*
	Print JSON.

*--workspace* _DIR_
	Default: the current folder.

## postern audit ACTION...

Read the audit log. See *postern-auditd*(1).

## postern console [OPTION...]

See the log and approvals in a browser. Prints a link that works once, and
serves the page on loopback until Ctrl-C.

*--port* _NUMBER_
	On 127.0.0.1; default: any free one.

*--read-only*
	No approvals, undo or stopping of jobs, and start no supervisor.

*--from* _FILE_
	Show a feed, a bundle or a copied store.

## postern status [OPTION...]

Show processes, servers, runs and protection. Exits with 1 if no supervisor
runs.

*--json*
	Print JSON.

*--check*
	List only what needs a person, and exit with 1 if there is anything.

## postern metrics [OPTION...]

Print metrics for Prometheus: calls, refusals, waits, latency, forwarding and
the log's health. Starts no supervisor. Alert rules are in
_/usr/share/postern/monitoring/alerts.yml_.

*--listen* _ADDRESS_
	Serve them at /metrics, on a port of 127.0.0.1 or on ADDRESS:PORT.

*--token-file* _FILE_
	The bearer token that scrapers send. It is needed beyond loopback, and for
	the system service.

## postern check [OPTION...]

Validate the config. Also runs the rules' examples, and warns of servers that
are off or at risk. Starts nothing. Exits with 1 on an error; warnings alone
give 0.

*--json*
	Print JSON.

*--workspace* _DIR_
	Default: the current folder.

## postern trust [OPTION...] [revoke]

Put a project's _.postern.json_ in force. Shows what the file would change, and
asks. Trust is for that content in that folder, so any edit needs it again.
*revoke* takes it back.

*--workspace* _DIR_
	Default: the current folder.

*--yes*
	Do not ask.

## postern import [OPTION...] [AGENT|FILE...]

Take over an agent's MCP servers. Copies the servers into Postern's config and
starts each once. Then offers to point the agent at Postern and to install its
hook. Each file that changes is backed up. AGENT is claude, claude-desktop,
cursor, vscode, gemini, opencode or codex. Default: all.

*--yes*
	Agree to what is shown, without being asked.

*--dry-run*
	Show the plan; write and start nothing.

*--partial*
	Leave servers that fail with the agent.

*--no-hook*
	Do not install the agent's hook.

*--workspace* _DIR_
	Default: the current folder.

## postern doctor [OPTION...]

Show what this kernel offers. Tries each sandbox feature, and checks the audit
log. Exits with 1 if nothing could be sandboxed, an executable is missing, calls
cannot be recorded or the store is damaged.

*--json*
	Print JSON.

## postern serve [OPTION...]

Run the supervisor in the foreground. Logs to stderr. SIGHUP reloads the config;
SIGTERM and SIGINT stop it.

*--system*
	As root: serve every user, from /etc/postern/config.json.

## postern reload [OPTION...]

Reread the config. If the new config has an error, the old one stays in force.

## postern stop [OPTION...]

Stop the supervisor. Returns once every record is on disk and every process has
gone. Exits with 1 if records were lost.

*--drain*
	First tell running agents, take no new ones, and wait for them to finish.

*--timeout* _SECONDS_
	The longest wait of --drain. Default: 120.

# EXIT STATUS

0 is success, 1 failure and 2 wrong usage. A verb that runs a command passes on
that command's status.

# FILES

_~/.config/postern/config.json_
	The servers and the rules. See *postern-config*(5).

_~/.local/state/postern_
	The audit log, the journal, the control socket and the sandboxes' private
	homes. For root, _/var/lib/postern_.

_.postern.json_
	A project's settings. See *postern trust*.

_/etc/postern/guardrails.json_, _/etc/postern/guardrails.d_
	The administrator's limits, which no user's config can lift.

# EXAMPLES

```
postern import                    # take over the agents' MCP servers
postern approve --watch           # decide each request with one key
postern audit export --since 1h   # what did the agent do?
```

# SEE ALSO

*postern-auditd*(1), *postern-config*(5)

The manual is in _share/doc/postern_ below the installation's prefix.
