postern-auditd(1) "Postern" "User Commands"

# NAME

postern-auditd - read and verify Postern's audit log

# SYNOPSIS

*postern audit* _ACTION_...

*postern-auditd* _ACTION_...

# DESCRIPTION

The two forms are the same. *postern-auditd* verifies a bundle without a config
or a supervisor. Every action takes *--state-dir* _DIR_.

With *--from* _FILE_..., *export*, *show*, *stats* and *suggest* read bundles or
feeds in place of the store. A feed is a collector's copy of any number of logs.
With *--read-only*, a copied store is read and left as it is.

# ACTIONS

*export* [_FILTER_...] [*--format* _FORMAT_] [*--sort* _ORDER_] [*--limit* _N_]
	Print records. _FORMAT_ is jsonl, csv, ocsf, syslog, text or bundle. _ORDER_
	is oldest, newest or duration (slowest first).

*tail* [_FILTER_...] [*--format* _FORMAT_] [*-n* _N_] [*-f*]
	Print the last 10 records, and with *-f* each new one.

*show* _ID_ [*--json*] [*--attachment* _NUMBER_|_NAME_] [*--workspace* _DIR_]
	Tell the story of a call or a run.

*verify* [_BUNDLE_] [*--key* _FILE_] [*--checkpoint* _FILE_] [*--json*]
	Check the log, or a bundle (the whole log with its proof), against a public
	key and a checkpoint that were printed earlier.

*verify* *--feed* _FILE_... [*--key* _FILE_] [*--partial*] [*--max-silence* _AGE_] [*--json*]
	Check each log in a feed for gaps, edits and forks, and say which machines
	are silent. With *--partial*, a log may begin before the feed does. With
	*--max-silence*, one that has sent nothing for that long fails.

*key* [*--rotate* [*--key* _FILE_]] [*--json*]
	Print the log's public key. With *--rotate*, first go on with a new one, for
	which the old one vouches. _FILE_ has the new private key, if the config
	supplies the key.

*checkpoint* [*--json*]
	Print the latest signed checkpoint.

*stats* [_FILTER_...] [*--by* tool|server|user|run|workspace|host|log] [*--json*]
	Count calls, refusals and timeouts, and suggest timeouts.

*suggest* [_FILTER_...] [*--replay* _CONFIG_] [*--json*]
	Propose rules from past approvals and refusals, or show which past decisions
	_CONFIG_ would change. It applies nothing.

*reset-state*
	Let Postern go on without its pins, grants and keys, once state.db is gone.

# FILTERS

A record must match all that are given.

*--since* _TIME_, *--until* _TIME_
	An age (90s, 15m, 2h, 7d), a date or time in UTC (2026-01-15,
	2026-01-15T10:00:00Z) or a day (today, yesterday, tuesday).

*--on* _DAY_
	All of that day.

*--workspace* _DIR_, *--user* _NAME_, *--run* _ID_, *--call* _ID_
	Where it happened, for whom, and in which run or call.

*--event* _NAME_, *--server* _NAME_, *--tool* _NAME_
	The kind of record, and what was called.

*--status* _STATUS_, *--effect* _TYPE_, *--approver* _NAME_
	How the call ended, what it did, and who approved it.

*--target* _PATH_, *--contains* _TEXT_
	The file that it touched, and text in the record.

*--host* _NAME_, *--log* _ID_
	The machine that wrote it, and its log.

*--after* _SEQ_, *--before* _SEQ_
	The record's number in the log.

# EXIT STATUS

0 is success, 1 failure and 2 wrong usage.

# SEE ALSO

*postern*(1), *postern-config*(5)
