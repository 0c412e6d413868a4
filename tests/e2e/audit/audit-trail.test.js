// What calls leave in the audit log.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { alive, assert, assertOk, descendants, scenario, text, until } from '../harness/index.js';

const SHA256 = /^(sha256:)?[0-9a-f]{64}$/;

scenario('a write has a begin and an end, with every field', async (site) => {
  site.fixture('fx');
  site.allowAllTools();
  const agent = await site.agent({ run: 'task-1' });
  const trace = '4bf92f3577b34da6a3ce929d0e0e4736';
  const meta = { 'postern/intent': 'tidy up', traceparent: `00-${trace}-00f067aa0ba902b7-01` };
  assertOk(await agent.call('fx__write', { path: 'a.c' }, meta));
  assertOk(await agent.call('fx__read'));

  const records = await site.audit();
  const of = (event) => records.filter((record) => record.event === event);
  const [write, read] = of('call');
  const expected = {
    workspace: site.workspace,
    session_id: 'task-1',
    user: os.userInfo().username,
    client_type: 'test-agent',
    intent: 'tidy up',
    trace_id: trace,
    server: 'fx',
    tool_name: 'write',
    tool_args: { path: 'a.c' },
    attempt: 1,
    side_effect: { type: 'file_write', target: [path.join(site.workspace, 'a.c')] },
  };
  assert.deepEqual(write, { ...write, ...expected });
  assert.match(write.timestamp, /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/);
  for (const hash of [write.tool_hash, write.view_hash, write.result.sha256])
    assert.match(hash, SHA256);
  const { permission_check: check, result } = write;
  assert.deepEqual(
    [check.tool_allowed, check.data_allowed, check.decided_by],
    [true, true, 'rule'],
  );
  assert.deepEqual([result.status, result.sent], ['ok', true]);
  assert.ok(result.duration_ms > 0 && result.bytes > 0 && result.output_summary.includes('a.c'));
  assert.equal(read.side_effect.type, 'none');

  const begins = of('call.begin');
  assert.deepEqual(
    begins.map((begin) => [begin.call_id, begin.tool_args]),
    [[write.call_id, write.tool_args]],
  );
  assert.ok(begins[0].seq < write.seq);
  assert.ok(of('catalog').some((record) => JSON.stringify(record).includes(write.tool_hash)));
  assert.ok(records.every((record, i) => record.seq === records[0].seq + i));
  assert.equal(new Set(records.map((record) => record.event_id)).size, records.length);
});

scenario('a secret is in no log, export or state file, and the state is private', async (site) => {
  const secrets = {
    env: 'plum-walrus-0451',
    header: 'fig-otter-1138',
    argument: 'kiwi-heron-2187',
  };
  site.env.FROM_OUTSIDE = secrets.env;
  const server = site.fixture('fx', {}, { env: { SERVICE_TOKEN: '${FROM_OUTSIDE}' } });
  const headers = { Authorization: `Bearer ${secrets.header}` };
  site.configure({ mcpServers: { remote: { url: 'https://${UNSET}/mcp', headers } } });
  site.allowAllTools();
  const agent = await site.agent();

  const args = {
    options: [{ auth: { apiKey: secrets.argument } }],
    note: `${secrets.env} ${secrets.header}`,
  };
  assert.deepEqual(JSON.parse(text(await agent.call('fx__write', args))), { ...args, note: '[redacted] [redacted]' });
  assert.deepEqual(server.calls()[0].params.arguments, args);
  await agent.call('fx__write', { do: 'crash', variable: 'SERVICE_TOKEN' });
  const [record] = await site.audit('call');
  assert.match(JSON.stringify(record.tool_args), /redacted/);

  const places = {
    export: await site.ok(['audit', 'export']),
    receipt: await site.ok(['audit', 'show', record.call_id]),
    status: await site.ok(['status', '--json']),
    log: site.log(),
  };
  await site.ok(['stop']);
  assert.equal(fs.statSync(site.state).mode & 0o077, 0);
  for (const name of fs.readdirSync(site.state, { recursive: true })) {
    const file = path.join(site.state, name);
    if (!fs.lstatSync(file).isFile()) continue;
    assert.equal(fs.statSync(file).mode & 0o077, 0, `${name} is private`);
    // The journal has copies of files, such as the one in which the fixture notes its calls.
    if (!name.startsWith('journal/')) places[name] = fs.readFileSync(file, 'latin1');
  }
  for (const [place, content] of Object.entries(places))
    for (const [kind, secret] of Object.entries(secrets))
      assert.ok(!content.includes(secret), `the ${kind} secret is in ${place}`);
});

const TAMPER = `
import sqlite3, sys
db = sqlite3.connect(sys.argv[1])
for (table,) in db.execute("select name from sqlite_master where type = 'table'").fetchall():
    rows = db.execute(f'select * from "{table}"')
    column = rows.description[-1][0]
    if "marmot" in repr(rows.fetchall()):
        for change in (f'update "{table}" set "{column}" = "{column}"', f'delete from "{table}"'):
            try:
                db.execute(change)
                print("changed")
            except sqlite3.IntegrityError:
                print("refused")
`;

scenario('the database refuses updates and deletes', async (site) => {
  site.fixture('fx');
  await site.ok(['call', 'fx__read', '{"word":"marmot"}']);
  await site.ok(['stop']);
  const outcomes = execFileSync('python3', ['-c', TAMPER, path.join(site.state, 'store/audit.db')]);
  assert.match(String(outcomes), /^(refused\n){2,}$/);
  assert.deepEqual(await site.statuses(), ['ok']);
});

scenario('while nothing can be recorded, a write is not sent', async (site) => {
  const server = site.fixture('fx', {}, { toolTimeouts: { write: { call: 1 } } });
  site.allowAllTools();
  const agent = await site.agent();
  assertOk(await agent.call('fx__put'));
  const [auditd] = await site.pids('auditd');
  process.kill(auditd, 'SIGSTOP');
  const result = await agent.call('fx__write').finally(() => process.kill(auditd, 'SIGCONT'));
  assert.deepEqual([result.isError, result._meta['postern/sent']], [true, false]);

  assertOk(await agent.call('fx__put'));
  assert.deepEqual(
    server.calls().map(({ params }) => params.name),
    ['put', 'put'],
  );
  assert.deepEqual(
    (await site.audit('call')).map((record) => record.result.sent),
    [true, false, true],
  );
});

scenario(
  'after a crash of everything, a begin without an end becomes unknown, once',
  async (site) => {
    const server = site.fixture('fx');
    site.allowAllTools();
    (await site.agent()).begin('fx__write', { do: 'hang' });
    const { params } = await server.got('tools/call');
    const [supervisor] = await site.pids('supervisor');
    const tree = descendants(supervisor);
    const victims = [supervisor, ...(await site.pids('auditd')), ...(await site.pids('broker'))];
    // Stopped first, so that none can react to another's death.
    for (const pid of victims) process.kill(pid, 'SIGSTOP');
    for (const pid of victims.reverse()) process.kill(pid, 'SIGKILL');
    await until('all have ended', () => ![supervisor, ...tree].some(alive));

    for (let restart = 0; restart < 2; restart++) {
      await site.agent();
      await site.recorded('call');
      await site.ok(['stop']);
    }
    const ends = (await site.audit('call')).map((record) => [
      record.call_id,
      record.result.status,
      record.tool_name,
    ]);
    assert.deepEqual(ends, [[params._meta['postern/operationId'], 'unknown', 'write']]);
    assert.equal(server.calls().length, 1);
  },
);
