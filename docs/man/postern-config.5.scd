postern-config(5) "Postern" "File Formats"

# NAME

postern-config - Postern's config.json and guardrails.json

# DESCRIPTION

Postern reads one JSON file, named by the first of these that is set:
*--config* _FILE_, $POSTERN\_CONFIG, $XDG\_CONFIG\_HOME/postern/config.json,
~/.config/postern/config.json. Another agent's file of MCP servers is a valid
config.

Comments and trailing commas are accepted. A duplicate key, a misspelt key or a
value of the wrong type is an error. *postern check* validates the file, and
*postern reload* puts it in force. Times are in seconds, and sizes in bytes.

```
{
  "mcpServers": {
    "files": { "command": "mcp-server-filesystem", "args": ["${workspace}"] }
  },
  "permissions": {
    "rules": [{ "effect": "deny", "command": ["git", "push"] }]
  }
}
```

# KEYS

Each heading is the path of an object. NAME stands for a name of your choice,
and [] for each element of a list.

## Top level

*mcpServers*, *servers*
	Servers, by name. A name may be in only one of the two.

*permissions*
	The mode, rules, roles and protected paths.

*approvals*
	What an agent's own prompt may approve.

*commands*
	Shell commands: the tool run\_command, and *postern exec*.

*agents*
	By profile name, the *sandbox* and *env* of an agent under *postern run*.
	Both are written as for a server.

*review*
	The model that reviews commands in mode "auto".

*timeouts*
	Time limits. It also takes the keys of a server's *timeouts*, as defaults
	for all servers.

*limits*
	Limits of size and count.

*audit*
	The audit log.

*listen*
	A list of HTTP endpoints, for *postern serve*.

*workspaces*
	Settings by folder, which starts with / or ~/. They hold in and below it,
	and may be any key above but *listen*; of *audit*, only *sync*. Rules and protected paths add to the
	outer ones; a server or role replaces the outer one of its name.

*undo*
	How much the journal keeps for *postern undo*, for each user.

*service*
	The system service.

*policyVersion*
	A name for this config, for the log and *postern status*.

*serviceUser*
	The account that the broker, auditd and connectors drop to under root.
	Default: nobody.

*mcp*, *allowMCPServers*, *excludeMCPServers*, *disabledMcpServers*
	Gemini CLI's and Claude Code's ways to switch servers off.

*tools*, *excludeTools*
	Gemini CLI's ways to hide tools.

*projects*
	Claude Code's settings by folder, each read as a workspace's.

*sandbox*
	VS Code's object here is refused, since it may deny something. Use each
	server's *sandbox*.

## mcpServers.NAME

Tools are named exactly as their server names them, with no prefix or wildcard.

*command*, *args*
	The program, as a path or a name on PATH, and its arguments. No shell is
	involved.

*env*
	Variables to add to its otherwise clean environment. null removes one that
	*envFile* set.

*envFile*
	A file of NAME=VALUE lines, read before *env*.

*cwd*
	Its working folder. Default: the workspace.

*url*, *httpUrl*, *serverUrl*
	In place of *command*, the address of a remote server.

*headers*
	Sent with every request to a remote server, and to nobody else.

*type*, *transport*, *transportType*
	"sse" goes straight to the older HTTP+SSE transport. Otherwise Streamable
	HTTP is tried first.

*proxy*
	An http, https or socks5h URL, or false for none. Default: from the
	environment.

*tls*
	Certificates for a remote server.

*oauth*
	How to log in to a remote server, or false.

*disabled*, *enabled*
	Switch the server off. It is on by default.

*prefix*
	Put before each tool's name. Default: the server's name and two
	underscores.

*exposure*
	How the model sees its tools: "direct" (the default) lists them, "gateway"
	offers them through a listing tool, "deferred" through a search, and
	"hidden" not at all.

*toolExposure*
	The same, by tool.

*includeTools*, *tools*
	Hide every tool but these.

*excludeTools*, *disabledTools*
	Hide these tools. "\*" hides all.

*readOnly*
	The tools that do not write. Once it is set, the server's own hints are
	ignored.

*deletes*
	The tools that delete. Default: judged by name.

*pathArgs*
	The arguments that are local paths. Default: the usual names.

*pinning*
	"hold" (the default) withholds a changed or new tool until *postern pins
	accept*. "warn" only records it.

*protocolVersion*
	The one version of MCP to ask it for, such as "2025-06-18". Without it, a
	server that has both eras is spoken to in the agent's.

*sampling*
	true lets it ask the agent's model.

*roots*
	"sandbox" (the default) gives it its sandbox's folders as roots, and
	"agent" the agent's.

*connectionScope*
	"workspace" (the default) starts a process for each workspace. "global"
	starts one for all, with access to none.

*sandbox*
	What it may reach. false runs it with everything that its user has.

*timeouts*
	Its own time limits.

*toolTimeouts*
	Time limits by tool.

## mcpServers.NAME.sandbox

By default it can write to its workspace, and a person is asked about each host.

*read*, *write*
	More files and folders to read, or to read and write. A relative path
	starts at the workspace.

*network*
	A list of hosts, such as "example.com:443", "\*.example.com", "10.0.0.0/8"
	or "@registries"; true for all, or false for none, with nobody asked. By
	default npx and uvx reach their registry.

*credentials*
	A list of routes to APIs whose keys stay outside the sandbox.

*memory*
	Bytes of memory for all its processes, where a cgroup can be had. The
	default is three quarters of the machine's.

*tmpBytes*
	The size of /tmp, and of /dev/shm. The default is a third of *memory*, and
	at most 4 GiB.

*homeBytes*
	The size of its private home. The default is 16 GiB.

*filesystem*
	VS Code's key, which is refused. Use *read*, *write* and
	*permissions.protect*.

## mcpServers.NAME.sandbox.credentials[]

*url*
	Where requests go: https, or http on loopback.

*key*
	The real key.

*header*
	The header that carries it. Default: Authorization.

*urlEnv*, *keyEnv*
	The variables that get the local base URL and a dummy key.

## mcpServers.NAME.tls

*ca*
	A PEM file of the CAs to trust. Default: from the environment.

*cert*, *key*
	A client certificate and its unencrypted key, in one PEM file or two.

## mcpServers.NAME.oauth

*enabled*
	false switches OAuth off.

*grant*
	"authorization\_code" (the default), or "client\_credentials", which needs
	no login.

*clientId*, *clientSecret*
	A client that you registered.

*clientMetadataUrl*
	The https address of your client metadata document.

*issuer*
	The only issuer to accept.

*authServerMetadataUrl*
	The address of the issuer's metadata. It is believed whichever issuer it
	names, and the server's choice of issuer is ignored.

*assumePkce*
	true logs in although the issuer does not list PKCE with S256. The challenge
	is still sent.

*omitResource*
	true leaves out the parameter "resource", for an issuer that refuses it.

*callbackPort*, *redirectUri*
	For a client with a fixed redirect. Default: a free port on 127.0.0.1.

*scopes*, *scope*
	All that is ever asked for. Default: what the server names.

## mcpServers.NAME.timeouts

For *idle*, *call* and *run*, 0 means no limit.

*connect*
	The wait for a running server to take a call, or to answer a ping. Default:
	5.

*start*
	A local server's launch, up to its first answer. Default: 90.

*idle*
	The time between a call's progress reports. Default: 30, from the first
	report on.

*call*
	One whole call. Default: 120. Unless it is set, a command may ask for up to
	30 minutes. It does not apply to background jobs.

*run*
	A whole run, with its retries and waits. Default: 0.

## mcpServers.NAME.toolTimeouts.NAME

*idle*, *call*
	As above, for this tool.

## permissions

*mode*
	"default" goes by the rules, runs contained commands, and asks a person
	about the rest. "auto" also has a model review commands. "full" allows all
	that is not denied.

*acceptRisk*
	Must be true for mode "full".

*unmatched*
	"contain", "ask" or "deny", for a call that no rule matches. "contain"
	asks too, but lets a command run if its sandbox has a monitor, masks and
	no open network. That is the default, unless commands are given a host
	other than @registries, a credentials route or a secret in env.

*rules*
	A list of rules. See RULES.

*roles*
	Which users may use which tools. See ROLES.

*protect*
	More paths that nothing may read or write.

*allowEnvFiles*
	true lifts the protection of ".env" files.

## approvals

*elicit*
	"none", "tools" (the default) for one MCP tool call, or "all" for one
	command too.

## commands

*enabled*
	false switches commands off.

*sandbox*, *env*
	As for a server.

## review

*api*
	"openai" (the default) or "anthropic".

*baseUrl*
	The API's base URL, or its whole endpoint. Required.

*model*
	The model's name. Required.

*apiKey*
	The API's key.

*maxTokens*
	The most tokens in one answer, thinking included. By default the limit
	grows when an answer is cut short.

*effort*
	How hard the model thinks: "none", "minimal", "low", "medium", "high",
	"xhigh" or "max". Default: the model's own.

*contextTokens*
	The size of the context that the server gives one request. A request
	that cannot fit is not sent.

*structured*
	Whether to ask for structured output. Default: true.

## timeouts

*list*
	A listing's wait for servers that are starting. Default: 4.

*review*
	One command's review. Default: 30.

*approval*
	A call's wait for a person who is watching. Default: 120.

*reclaim*
	How long an unused server keeps running. Default: 300.

*sandbox*
	How long a run's sandbox keeps its jobs and /tmp after its last use.
	Default: 3600.

*supervisor*
	How long a supervisor that started on demand stays with nothing to do.
	Default: 30.

## limits

*tools*
	Tools listed to the model. The rest become "gateway". Default: 128.

*messageBytes*
	One message from an agent or a server. Default: 64 MiB.

*toolOutputBytes*
	A gateway listing, or a command's output. Default: 32 KiB.

*jobs*
	Background jobs of one run. Default: 32.

*connections*
	Workspace servers kept running for one user. Default: 16.

*receiptBytes*
	A result kept whole in the audit store. Default: 1 MiB.

*retries*
	Repeats of one failing call. Default: 2.

## audit

*sync*
	With "writes" (the default), a call that may write is on disk before it is
	sent. With "all", every call's record is on disk before its answer.

*signingKey*
	The text of the key that signs checkpoints, usually from a variable.

*retentionDays*, *retentionBytes*
	When the oldest records are pruned. Default: 90 days and 4 GiB. 0 is no
	limit.

*forward*
	Collectors that get a copy of each record, by name.

## audit.forward.NAME

*url*
	tcp://HOST:PORT or tls://HOST:PORT for syslog; an http or https URL for
	OTLP.

*tls*, *headers*, *proxy*
	As for a remote server. The last two are for OTLP only.

*framing*
	For syslog: "octets" (the default) or "newline".

*messageBytes*
	A longer record goes in parts. Default: 8,000 for syslog and 250,000 for
	OTLP.

*timeout*
	The wait for the collector. Default: 30.

*heartbeat*
	The time between records that say that this machine is alive. Default: 300.

*traces*
	For OTLP: true also sends a span for each call, to /v1/traces.

*settle*
	The time that a syslog collector may need to store what it has read.
	Default: 1.

## listen[]

*address*
	An IP address or localhost, and a port.

*workspace*
	The one folder that it serves.

*user*
	The account that servers and commands run as. Only root can name another
	than its own.

*auth*
	"token" (the default), "jwt", "certificate", a list of these, or "none".

*tls*
	Serve https.

*jwt*
	How to check OAuth bearer tokens.

*url*
	The public URL, behind a proxy.

*hosts*, *origins*
	More accepted values of the Host and Origin headers.

*limits*, *timeouts*
	Bounds on callers.

## listen[].tls

*cert*, *key*
	The endpoint's certificate and key.

*clientCa*
	The CAs of callers' certificates.

## listen[].jwt

*issuer*, *audience*
	What the claims iss and aud must be.

*jwks*
	The issuer's public keys: a file, or a URL, which off loopback must be
	https.

*scopes*
	Scopes that each token must have.

*requestScopes*
	Scopes that clients are told to ask for. Default: *scopes*.

*userClaim*, *rolesClaim*, *groupsClaim*
	Where the identity is. Default: sub, roles and groups.

## listen[].limits

*connections*
	Open connections. Default: 256.

*sessions*, *requestsPerMinute*
	For each credential. Default: 256 and 120,000.

*headerBytes*
	One request's headers. Default: 32 KiB.

## listen[].timeouts

*request*
	For a handshake or a request to arrive. Default: 10.

*heartbeat*
	Between comments on an open stream. Default: 10.

*idle*
	With no request or stream open, until the run ends. Default: 1800.

## undo

*bytes*
	The journal's size. Default: 2 GiB.

*days*
	How long a run is kept. Default: 14.

## service

*users*
	The group that may connect, besides approvers and auditors. Default:
	everyone.

*approvers*, *auditors*
	The groups that may approve calls and read the log. Default:
	postern-approvers and postern-auditors.

*accounts*
	The accounts of Postern's own processes.

*limits*
	What one user may have open.

## service.accounts

*broker*, *connector*, *auditd*
	Default: postern-broker, postern-connector and postern-audit.

## service.limits

*connections*
	Connected agents and commands. Default: 128.

*workspaces*
	Open workspaces. Default: 32.

*processes*
	Running servers, commands and agents. Default: 256.

## mcp

*allowed*, *excluded*
	Switch off every server but these, or switch these off.

## tools

*exclude*
	Hide these MCP tools.

## projects.NAME

*mcpServers*, *disabledMcpServers*
	As at the top level, for this folder.

# RULES

A rule is about either tools or commands.

*effect*
	"allow", "ask" or "deny".

*server*, *tool*
	Globs, which match everything where they are absent.

*args*
	Tests by argument name, all of which must hold: *equals*, *in*, *notIn*,
	*glob*, *regex*, *under*, *min*, *max*, *above* and *below*. A bare value
	is short for *equals*.

*access*
	"read" or "write" makes a deny or an ask one about files.

*command*
	A command's first words.

*anyArg*
	Words of which one must follow those.

*commandGlob*
	A glob for a whole simple command.

*unless*
	The commands that a *commandGlob* leaves to the other rules.

*everyday*
	true makes an allow cover only the forms of a command that neither force nor
	discard.

*id*
	A name for the rule, which the log gives as rule_id.

*message*
	For a deny or an ask: a line that follows Postern's own reason.

*observe*
	true makes a deny or an ask only record what it would have done.

*examples*
	Lists *match* and *noMatch*, which *postern check* tries.

# ROLES

*users*, *groups*
	Who holds the role. The user "\*" is everyone.

*servers*
	Globs of servers, with all their tools. "postern" stands for commands.

*tools*
	Globs of tools, by server.

# VARIABLES

These are filled in a server's command, arguments, environment and paths, in
*commands.env*, *review* and *audit.signingKey*, and in the settings of remote
servers, routes and collectors.

*${NAME}*, *${env:NAME}*, *${NAME:-text}*
	An environment variable; in the last form, the text if it is unset or
	empty.

*${file:PATH}*
	The text of a file.

*${workspace}*, *${userHome}*
	The workspace's real path, and the home folder.

*$${*
	A plain ${.

# GUARDRAILS

_/etc/postern/guardrails.json_ and _/etc/postern/guardrails.d/\*.json_ hold the
administrator's limits, which no config can lift. A change needs no reload.

## Top level

*permissions*, *approvals*, *commands*, *sandbox*, *service*, *servers*, *audit*
	Objects with the keys below.

*policyVersion*
	A name for this file's content, for the log and *postern status*.

## permissions

*modes*
	The modes that a config may use. It must include "default".

*unmatched*
	"ask" or "deny" forces that setting, or a stricter one.

*rules*
	Deny and ask rules.

*protect*
	More protected paths.

## approvals

*elicit*
	The most that a config may set.

## commands

*enabled*
	false switches commands off.

## sandbox

*required*
	true forbids switching a sandbox off.

*network*
	false forbids all network access from sandboxes. A list of hosts forbids
	every other host.

## service

*required*
	true lets only the system service run.

## servers

*allowed*
	A list of the programs and URLs that may be servers.

## servers.allowed[]

*command*
	A program's whole path.

*args*
	Its arguments. "\*" stands for one, or at the end for all that follow.
	Default: none.

*env*
	The variables that its entry may set. "\*" allows any, and an envFile.
	Default: none.

*url*
	A remote server's URL. It covers the paths below it.

## audit

*forward*
	Collectors that every supervisor forwards to, by name.

## audit.forward.NAME

*url*, *headers*, *proxy*, *tls*, *framing*, *messageBytes*, *timeout*, *traces*, *settle*, *heartbeat*
	As in the config, but the URL takes no variables.

## audit.forward.NAME.tls

*ca*, *cert*, *key*
	As in the config.

# SEE ALSO

*postern*(1), *postern-auditd*(1)

The manual, in _share/doc/postern_ below the installation's prefix, has the
ranges of values and more examples. Start at reference/configuration.md.
