// Reading the audit log: formats, filters, tail, show and stats.
import os from 'node:os';
import path from 'node:path';
import { assert, assertAsked, assertOk, scenario, tool, until } from '../harness/index.js';

const USER = os.userInfo().username;
const HOSTILE = 'one\ntwo\r\n"quoted", =1+1 <script>alert(1)</script> \x1b[2J \u202e ]\\';
const lines = (text) => text.split('\n').slice(0, -1);

// RFC 4180.
function parseCsv(text) {
  const rows = [[]];
  for (const [, quoted, plain, end] of text.matchAll(/(?:"((?:[^"]|"")*)"|([^",\r\n]*))(,|\r\n)/gy)) {
    rows.at(-1).push(quoted?.replaceAll('""', '"') ?? plain);
    if (end !== ',') rows.push([]);
  }
  const [head, ...body] = rows.slice(0, -1);
  for (const row of body) assert.equal(row.length, head.length);
  return body.map((row) => Object.fromEntries(row.map((cell, i) => [head[i], cell])));
}

scenario('a hostile argument is one record, and still text, in every format', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  const args = { note: HOSTILE };
  assertOk(await agent.call('fx__read', args, { 'postern/intent': '=1+1' }));
  for (const name of [' @SUM(A1)', '\t+1', '-1\n-2']) await agent.call(name, {});
  await site.ok(['stop']);
  const records = await site.audit();
  const at = records.findIndex((record) => record.event === 'call');
  const exported = (format) => site.ok(['audit', 'export', '--format', format]);
  const formats = {};
  for (const format of ['jsonl', 'csv', 'ocsf', 'syslog', 'text']) {
    formats[format] = await exported(format);
    assert.equal(lines(formats[format]).length, records.length + (format === 'csv' ? 1 : 0), format);
    assert.ok(!formats[format].includes('\x1b'), format);
  }
  assert.deepEqual(records[at].tool_args, args);
  assert.ok(!formats.text.includes('\u202e'));

  const rows = parseCsv(formats.csv);
  assert.deepEqual(JSON.parse(rows[at].tool_args), args);
  assert.deepEqual([rows[at].intent, rows[at].status, rows[at].user], ["'=1+1", 'ok', USER]);
  assert.deepEqual(JSON.parse(rows[0].details), records[0]);
  for (const cell of rows.flatMap(Object.values)) assert.doesNotMatch(cell, /^\s*[=+@-]|^[\t\r]/);

  const events = lines(formats.ocsf).map((line) => JSON.parse(line));
  events.forEach((event, i) => {
    assert.deepEqual(
      [event.class_uid, event.category_uid, event.type_uid, event.time, event.metadata.uid],
      [6003, 6, 600300 + event.activity_id, Date.parse(records[i].timestamp), records[i].event_id],
    );
    assert.ok(event.severity_id && event.actor && event.api.operation && event.src_endpoint);
  });
  const { api, actor, action_id, activity_id, status_id } = events[at];
  assert.deepEqual(
    [api.operation, api.request.data, actor.user.name, action_id, activity_id, status_id],
    ['read', args, USER, 1, 2, 1],
  );
  assert.deepEqual([events[at + 1].action_id, events[at + 1].status_id], [2, 2]);

  const syslog = /^<1(?:08|09|10)>1 (\S+) [!-~]+ postern - (\S+) \[meta sequenceId="(\d+)"\] (.*)$/s;
  assert.deepEqual(
    lines(formats.syslog).map((line) => line.match(syslog).slice(1)),
    records.map((each, i) => [each.timestamp, each.event, `${each.seq}`, lines(formats.jsonl)[i]]),
  );
});

scenario('one command says what was deleted and who allowed it; show says why', async (site) => {
  site.fixture('fx', { tools: [tool('read'), tool('delete_file', { annotations: {} })] });
  const agent = await site.agent({ run: 'task' });
  const remove = (file) => agent.call('fx__delete_file', { path: file });
  await site.approve(assertAsked(await remove('src/old.c')));
  assertOk(await remove('src/old.c'));
  assertAsked(await remove('src/kept.c'));
  assertOk(await agent.call('fx__read', { path: 'src/old.c' }));
  const calls = await site.audit('call');
  const found = async (...filters) =>
    lines(await site.ok(['audit', 'export', '--event', 'call', ...filters]));
  const places = async (...filters) =>
    (await found(...filters)).map((line) => calls.findIndex((c) => c.seq === JSON.parse(line).seq));

  const day = calls[1].timestamp.slice(0, 10);
  const [answer, ...more] = await found('--on', day, '--effect', 'file_delete', '--format', 'text');
  assert.deepEqual(more, []);
  for (const part of [path.join(site.workspace, 'src/old.c'), `approver ${USER} via cli`])
    assert.ok(answer.includes(part), answer);
  assert.deepEqual(await places('--target', 'old.c'), [0, 1, 3]);
  assert.deepEqual(await places('--target', `${site.workspace}/src`, '--status', 'ok'), [1, 3]);
  assert.deepEqual(await places('--target', 'ld.c'), []);
  assert.deepEqual(await places('--approver', USER, '--run', 'task', '--workspace', '.'), [1]);
  assert.deepEqual(await places('--contains', 'KEPT.c'), [2]);
  for (const name of ['delete_file', 'fx__delete_file']) assert.deepEqual(await places('--tool', name), [0, 1, 2]);
  assert.match((await site.run(['audit', 'export', '--since', day, '--until', day])).stderr, /--on DAY/);
  assert.deepEqual(await places('--sort', 'newest', '--limit', '2'), [3, 2]);
  const durations = (await places('--sort', 'duration')).map((i) => calls[i].result.duration_ms);
  assert.deepEqual(
    durations,
    calls.map((call) => call.result.duration_ms).sort((a, b) => b - a),
  );

  const story = await site.ok(['audit', 'show', calls[1].call_id]);
  assert.match(story, new RegExp(`${calls[0].call_id}.*needs_approval[^]*approval .*choice="once"`));
  const { related } = await site.json(['audit', 'show', calls[1].call_id]);
  assert.deepEqual(
    related.map((record) => [record.event, record.call_id]),
    ['call', 'approval'].map((event) => [event, calls[0].call_id]),
  );
});

scenario('neither size nor spelling hides what a call did', async (site) => {
  site.askUnmatched();
  site.fixture('fx');
  const agent = await site.agent();
  const params = String.raw`{"name":"fx__read","arguments":{"note":"\u00dcber\/all"}}`;
  await agent.exchange(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`);
  const long = `${'folder/'.repeat(500)}file`;
  await agent.call('fx__read', { edits: Array(40).fill('x'.repeat(10_000)), path: long, table: 'orders' });
  const files = Array.from({ length: 600 }, (_, n) => `file-${n}`);
  assertAsked(await agent.call('run_command', { command: `rm ${files.join(' ')}` }));

  const [, large, deletion] = await site.audit('call');
  assert.match(large.tool_args.edits.at(-1), /^\[cut: \d+ bytes, sha256 \w{64}\]$/);
  assert.deepEqual([large.tool_args.path, large.tool_args.table], [long, 'orders']);
  assert.deepEqual(deletion.side_effect.target, files.map((file) => path.join(site.workspace, file)));
  const command = `cd ${'folder/'.repeat(550)} && rm ${files.join(' ')}`;
  const { output } = await site.run(['explain', 'run_command', JSON.stringify({ command })]);
  assert.match(output, /more paths than can be recorded/);
  const count = async (text) => lines(await site.ok(['audit', 'export', '--contains', text])).length;
  assert.deepEqual([await count('üBER/ALL'), await count('über.all')], [1, 0]);
  for (const key of ['mary', 'tool_args', '"status":"ok"']) assert.equal(await count(key), 0, key);
});

scenario('tail follows from before the first record, and stats sums up', async (site) => {
  site.fixture('fx', {}, { readOnly: ['read', 'put'], toolTimeouts: { put: { call: 0.05 } } });
  site.addRules({ effect: 'deny', tool: 'write' });
  const tail = site.spawn(['audit', 'tail', '-f', '--event', 'call']);
  let followed = '';
  tail.stdout.on('data', (bytes) => (followed += bytes));
  await until('tail waits', () => site.log().includes('nothing has been recorded'));
  const agent = await site.agent();
  for (let n = 0; n < 300; n++) assertOk(await agent.call('fx__read', { n }));
  await agent.call('fx__write', {});
  await agent.call('fx__put', { do: 'hang' });
  const calls = await site.audit('call');
  await until('tail has every call', () => lines(followed).length === calls.length);
  assert.deepEqual(lines(followed).map((line) => JSON.parse(line)), calls);
  tail.stdout.destroy();
  await until('tail ends with its reader', () => tail.exitCode === 0);
  const last = await site.ok(['audit', 'tail', '-n', '2', '--event', 'call']);
  assert.equal(await site.ok(['audit', '--event=call', 'tail', '-n2']), last);
  assert.deepEqual(lines(last), lines(followed).slice(-2));

  const [read, put, write] = (await site.json(['audit', 'stats'])).groups;
  const took = calls.slice(0, 300).map((call) => call.result.duration_ms);
  took.sort((a, b) => a - b);
  assert.deepEqual(
    [read.tool, read.calls, read.flagged, read.p50_ms, read.p95_ms, read.p99_ms],
    ['read', 300, false, took[149], took[284], took[296]],
  );
  const margin = read.suggested_timeout * 1000 - read.p99_ms;
  assert.ok(margin > 0 && margin < 101 + read.p99_ms * 0.2);
  assert.deepEqual([put.timeouts_by_layer, put.flagged], [{ call: 1 }, true]);
  assert.deepEqual([write.refusals, write.p99_ms], [1, undefined]);
  const [user] = (await site.json(['audit', 'stats', '--by', 'user'])).groups;
  assert.deepEqual([user.user, user.calls, user.refusals, user.timeouts], [USER, 302, 1, 1]);
  assert.match(await site.ok(['audit', 'stats']), /fx\/read +300 [^]*! fx\/put: call 1 \(over/);
});

scenario('--effect finds refused calls by their status, and a deletion as a command', async (site) => {
  site.fixture('fx');
  site.fullMode();
  site.addRules({ effect: 'deny', command: ['rm', 'kept'] });
  const agent = await site.agent();
  // Enough records between them that each is found through the index.
  for (const command of ['rm kept', 'rm -f gone', 'true']) {
    await agent.command(command);
    await Promise.all(Array.from({ length: 100 }, (_, n) => agent.call('fx__write', { n })));
    await Promise.all(Array.from({ length: 100 }, (_, n) => agent.call('fx__read', { n })));
  }
  const found = async (...filters) =>
    lines(await site.ok(['audit', 'export', '--event=call', ...filters])).map((line) => JSON.parse(line).tool_args.command);
  assert.deepEqual(await found('--effect=command'), ['rm -f gone', 'true']);
  assert.deepEqual(await found('--effect=command', '--sort=newest'), ['true', 'rm -f gone']);
  assert.deepEqual(await found('--effect=file_delete'), ['rm -f gone']);
  for (const effect of ['file_delete', 'command'])
    assert.deepEqual(await found(`--effect=${effect}`, '--status=denied'), ['rm kept']);
  assert.deepEqual(await found('--effect=file_write', '--status=denied'), []);
});
