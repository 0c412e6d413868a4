-- What was deleted in the last week?
SELECT time, host, "user", path FROM postern.deletions
WHERE time > now() - interval '7 days' ORDER BY time, path;

-- Who allowed it? `approver` is set where a person did.
SELECT path, host, tool, decided_by, approver, rule, call_id FROM postern.deletions
WHERE time > now() - interval '7 days' ORDER BY time, path;

-- Which machines are silent?
SELECT host, state_dir, state, last_seen FROM postern.silent_machines ORDER BY last_seen;

-- Which run an old policy? First put the current ones in postern.current_policies.
SELECT host, state_dir, policy_sha256, policy_version FROM postern.outdated_machines ORDER BY host;
