-- Postern's logs in PostgreSQL 13 or later. Version 1 of this schema.
--
-- `messages` is the evidence: each message as it came, for `postern audit verify --feed`. The rest
-- is worked out from it, for questions, and says what the machines claim until that has passed.
BEGIN;

CREATE SCHEMA postern;
COMMENT ON SCHEMA postern IS 'version 1';
SET LOCAL search_path = postern;

-- `body` is text, since jsonb would print it anew, and no signature would hold.
CREATE TABLE messages (
  id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  received timestamptz NOT NULL DEFAULT now(),
  sender   text,
  body     text NOT NULL
);

-- Each record once. A log that was rewritten has two records with one `seq`, and both stay.
-- `record` is json, since jsonb refuses some numbers that an agent may have passed to a tool.
CREATE TABLE records (
  log_id   text NOT NULL,
  seq      bigint NOT NULL,
  event_id text NOT NULL,
  host     text,
  time     timestamptz,
  event    text,
  call_id  text,
  effect   text,
  record   json NOT NULL,
  PRIMARY KEY (log_id, seq, event_id)
);
CREATE INDEX ON records (log_id, call_id) WHERE event = 'call';
CREATE INDEX ON records (time) WHERE effect = 'file_delete';
CREATE INDEX ON records (log_id, seq) WHERE event IN ('heartbeat', 'ci');

-- Parts of long records, until the whole is there.
CREATE TABLE parts (
  log_id   text,
  seq      bigint,
  event_id text,
  start    integer,
  bytes    bytea NOT NULL,
  PRIMARY KEY (log_id, seq, event_id, start)
);

-- The last record that each log has sent, and when that came.
CREATE TABLE logs (
  log_id    text PRIMARY KEY,
  host      text,
  seq       bigint NOT NULL,
  event_id  text NOT NULL,
  began     timestamptz NOT NULL,
  last_seen timestamptz NOT NULL
);

-- Yours to fill: each `policy_sha256` that machines should have.
CREATE TABLE current_policies (policy_sha256 text PRIMARY KEY);

-- PostgreSQL reads no JSON that has \u0000 or half a surrogate pair anywhere. Such an escape must
-- not hide a record, so it becomes U+FFFD.
CREATE FUNCTION readable(body text) RETURNS json LANGUAGE sql IMMUTABLE AS $$
  SELECT regexp_replace(replace(body, '\\', '\u005c'),
    '\\u0000|\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]..', '\\ufffd', 'gi')::json
$$;

-- Returns the record if this part completes it, and else NULL.
CREATE FUNCTION join_part(message json) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
  this parts := ROW(message ->> 'log_id', message ->> 'seq', message ->> 'event_id',
                    message -> 'part' ->> 'offset', convert_to(message -> 'part' ->> 'text', 'UTF8'));
  size integer := message -> 'part' ->> 'of';
  whole bytea := '';
  part parts;
BEGIN
  INSERT INTO parts VALUES (this.*) ON CONFLICT (log_id, seq, event_id, start)
    DO UPDATE SET bytes = excluded.bytes WHERE length(excluded.bytes) > length(parts.bytes);
  IF (SELECT sum(length(bytes)) FROM parts
      WHERE (log_id, seq, event_id) = (this.log_id, this.seq, this.event_id)) < size THEN
    RETURN NULL;
  END IF;
  FOR part IN SELECT * FROM parts
      WHERE (log_id, seq, event_id) = (this.log_id, this.seq, this.event_id) ORDER BY start LOOP
    EXIT WHEN part.start > length(whole);
    whole := whole || substring(part.bytes FROM length(whole) - part.start + 1);
  END LOOP;
  IF length(whole) < size THEN
    RETURN NULL;
  END IF;
  DELETE FROM parts WHERE (log_id, seq, event_id) = (this.log_id, this.seq, this.event_id);
  RETURN readable(convert_from(whole, 'UTF8'));
END $$;

CREATE FUNCTION take_message() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = postern, pg_temp AS $$
DECLARE
  message json;
  whole json;
  taken records;
BEGIN
  message := readable(NEW.body);
  IF message ->> 'seq' IS NULL OR message ->> 'log_id' IS NULL THEN
    RETURN NULL;
  END IF;
  whole := CASE WHEN message -> 'part' IS NULL THEN message ELSE join_part(message) END;
  IF whole IS NULL THEN
    RETURN NULL;
  END IF;
  INSERT INTO records
  VALUES (message ->> 'log_id', (whole ->> 'seq')::bigint, whole ->> 'event_id',
          coalesce(message ->> 'log_host', message ->> 'host'), (whole ->> 'timestamp')::timestamptz,
          whole ->> 'event', whole ->> 'call_id', whole -> 'side_effect' ->> 'type', whole)
  ON CONFLICT DO NOTHING RETURNING * INTO taken;
  IF FOUND THEN
    INSERT INTO logs VALUES (taken.log_id, taken.host, taken.seq, taken.event_id, NEW.received, NEW.received)
    ON CONFLICT (log_id) DO UPDATE
      SET (host, seq, event_id, last_seen) = (excluded.host, excluded.seq, excluded.event_id, excluded.last_seen);
  END IF;
  RETURN NULL;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded THEN
  -- It stays in `messages`, where `verify` names it, and holds up no other.
  RAISE WARNING 'message % is not a record: %', NEW.id, SQLERRM;
  RETURN NULL;
END $$;

CREATE TRIGGER take_message AFTER INSERT ON messages FOR EACH ROW EXECUTE FUNCTION take_message();

-- What was deleted, and who allowed it: a row for each path and call. A `change` record has what a
-- sandbox really deleted. A `call` record has what a call named, which counts if it succeeded.
CREATE VIEW deletions AS
SELECT DISTINCT ON (d.log_id, coalesce(d.call_id, d.event_id), path)
       d.time, d.host, d.record ->> 'user' AS "user", d.record ->> 'workspace' AS workspace, path,
       c.record ->> 'tool_name' AS tool,
       c.record -> 'permission_check' ->> 'decided_by' AS decided_by,
       c.record -> 'permission_check' ->> 'approver' AS approver,
       c.record -> 'permission_check' ->> 'rule' AS rule,
       d.call_id, d.log_id
FROM records d
CROSS JOIN json_array_elements_text(d.record -> 'side_effect' -> 'target') AS path
LEFT JOIN records c ON c.event = 'call' AND (c.log_id, c.call_id) = (d.log_id, d.call_id)
WHERE d.effect = 'file_delete'
  AND (d.event = 'change' OR (d.event = 'call' AND d.record -> 'result' ->> 'status' = 'ok'))
ORDER BY d.log_id, coalesce(d.call_id, d.event_id), path, d.time;

-- The newest log of each state folder, but for CI jobs. `state` is as `verify --feed` has it.
CREATE VIEW machines AS
SELECT DISTINCT ON (l.host, coalesce(beat.record ->> 'state_dir', l.log_id))
       l.host, beat.record ->> 'state_dir' AS state_dir,
       CASE WHEN last.event = 'forward' AND last.record ->> 'action' = 'stop' THEN 'stopped'
            WHEN last.event = 'forward' AND last.record ->> 'action' = 'remove' THEN 'removed'
            WHEN now() - l.last_seen > 3 * interval '1 ms' * CASE
              WHEN beat.record ->> 'every_ms' ~ '^[0-9]{1,9}$' THEN (beat.record ->> 'every_ms')::integer
              ELSE 300000 END THEN 'silent'
            ELSE 'running' END AS state,
       l.last_seen, beat.record ->> 'policy_sha256' AS policy_sha256,
       beat.record ->> 'policy_version' AS policy_version, beat.record ->> 'version' AS version, l.log_id
FROM logs l
JOIN records last USING (log_id, seq, event_id)
LEFT JOIN LATERAL (SELECT record FROM records WHERE log_id = l.log_id AND event = 'heartbeat'
                   AND seq <= l.seq ORDER BY seq DESC, time DESC LIMIT 1) beat ON true
WHERE NOT EXISTS (SELECT FROM records WHERE log_id = l.log_id AND event = 'ci')
ORDER BY l.host, coalesce(beat.record ->> 'state_dir', l.log_id), l.began DESC;

-- Those that ceased to report without a clean stop, or that took this collector out.
CREATE VIEW silent_machines AS SELECT * FROM machines WHERE state IN ('silent', 'removed');

CREATE VIEW outdated_machines AS
SELECT * FROM machines m
WHERE NOT EXISTS (SELECT FROM current_policies WHERE policy_sha256 = m.policy_sha256);

-- rsyslog can add messages, and do nothing else. Its quoting needs this setting.
CREATE ROLE postern_collector LOGIN;
ALTER ROLE postern_collector SET standard_conforming_strings = on;
ALTER ROLE postern_collector SET client_encoding = 'UTF8';
GRANT USAGE ON SCHEMA postern TO postern_collector;
GRANT INSERT (sender, body) ON messages TO postern_collector;

COMMIT;
