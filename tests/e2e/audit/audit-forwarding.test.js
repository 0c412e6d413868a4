// Forwarding the audit log by syslog and OTLP.
import fs from 'node:fs';
import { assemble, attributesOf, certificate, Otlp, Rsyslog } from '../harness/collectors.js';
import { alive, assert, assertOk, scenario, until } from '../harness/index.js';
import { json } from '../harness/remote.js';
import { leafHash, Ranges } from '../harness/second-verifier.js';

const AWKWARD = 'a\nb\r\n12 <13>1 - "quoted" \\ =1+1 <script> é 😀 \u2028';
const KEY = 'c0llect0r-k3y-0123456789';

const forward = (site, collectors) => site.configure({ audit: { forward: collectors } });
const stored = async (site) => (await site.ok(['audit', 'export'])).split('\n').slice(0, -1);

function collectorIs(site, name, what, holds) {
  return until(`collector ${name} ${what}`, async () => {
    const found = (await site.status()).collectors.find((each) => each.name === name);
    return found && holds(found) && found;
  });
}

const caughtUp = (site, name) =>
  collectorIs(site, name, 'has all', ({ lag, delivered }) => delivered > 0 && lag === 0);
const failing = (site, name, pattern) =>
  collectorIs(site, name, `fails with ${pattern}`, ({ state, problem }) => state === 'failing' && pattern.test(problem));

// Every record so far arrives byte for byte, and each checkpoint is that of the records before it.
async function assertArrives(site, collector) {
  const expected = await stored(site);
  await until('the last record arrives', () => assemble(collector.bodies()).lines.has(expected.length));
  const { lines, checkpoints } = assemble(collector.bodies());
  assert.deepEqual(expected.map((line, i) => lines.get(i + 1)), expected);
  const tree = new Ranges();
  for (const [seq, line] of lines) tree.set(seq - 1, seq, leafHash(line));
  for (const { size, origin, note } of checkpoints)
    assert.deepEqual(note.split('\n', 3), [origin, `${size}`, tree.hash(0, size).toString('base64')]);
  return checkpoints;
}

async function callMany(agent, count, args = {}) {
  for (let n = 0; n < count; n++) assertOk(await agent.call('fx__read', { n, ...args }));
}

scenario('rsyslog is stopped, killed and frozen midway, and nothing is missing', async (site, context) => {
  const rsyslog = await new Rsyslog(context).start();
  site.fixture('fx');
  site.addRules({ effect: 'deny', server: 'fx', tool: 'write' });
  forward(site, { siem: { url: rsyslog.url } });
  const agent = await site.agent();
  await agent.call('fx__write', { text: AWKWARD });
  await callMany(agent, 1, { long: AWKWARD.repeat(250), more: '"'.repeat(9000) });

  for (const signal of ['SIGTERM', 'SIGKILL']) {
    const had = rsyslog.messages().length;
    let stopped = false;
    const stopping = until('more arrives', () => rsyslog.messages().length > had + 20)
      .then(() => rsyslog.stop(signal))
      .finally(() => (stopped = true));
    while (!stopped) await callMany(agent, 1);
    await stopping;
    await callMany(agent, 10);
    assert.ok((await failing(site, 'siem', /cannot connect/)).lag >= 10);
    await rsyslog.start();
  }
  await caughtUp(site, 'siem');

  // These are written to a socket without an error, and are lost with it.
  rsyslog.freeze();
  await callMany(agent, 10);
  await collectorIs(site, 'siem', 'lags', ({ lag_seconds }) => lag_seconds >= 1);
  await rsyslog.stop('SIGKILL');
  await rsyslog.start();
  const checkpoints = await assertArrives(site, rsyslog);

  const file = site.write('checkpoint', checkpoints.at(-1).note);
  assert.equal(JSON.parse(await site.ok(['audit', 'verify', '--json', '--checkpoint', file])).checkpoint_compared, true);
  const { body, ...header } = rsyslog.messages().find((each) => each.body.includes('"denied"'));
  assert.deepEqual(header, { facility: '13', severity: 'warning', app: 'postern', id: 'call' });
  assert.equal(JSON.parse(body).tool_args.text, AWKWARD);
  assert.ok(rsyslog.bodies().some((each) => JSON.parse(each).part));
});

scenario('syslog over TLS checks both certificates, and can frame by lines', async (site, context) => {
  const [rsyslog, misnamed] = [new Rsyslog(context), new Rsyslog(context)];
  const [server, client] = [certificate(site, 'server', rsyslog.address), certificate(site, 'client')];
  await Promise.all([rsyslog, misnamed].map((each) => each.start({ ...server, ca: client.cert })));
  const tls = { ca: server.cert, ...client };
  forward(site, {
    untrusted: { url: rsyslog.url, tls: client },
    misnamed: { url: misnamed.url, tls },
  });
  await site.serve();
  await failing(site, 'untrusted', /certificate is not trusted: self.signed/);
  await failing(site, 'misnamed', /certificate is not trusted: IP address mismatch/);
  forward(site, { untrusted: undefined, misnamed: undefined, anonymous: { url: rsyslog.url, tls: { ca: tls.ca } } });
  await site.ok(['reload']);
  assert.equal((await failing(site, 'anonymous', /./)).delivered, 0);
  assert.deepEqual([rsyslog.bodies(), misnamed.bodies()], [[], []]);

  forward(site, { anonymous: { tls, framing: 'newline', settle: 0.1 } });
  await site.ok(['reload']);
  await assertArrives(site, rsyslog);
  assert.equal((await caughtUp(site, 'anonymous')).problem, undefined);
});

scenario('OTLP carries records and checkpoints, and a key that is kept from the log', async (site, context) => {
  const own = certificate(site, 'server');
  const otlp = await Otlp.start(context, { cert: fs.readFileSync(own.cert), key: fs.readFileSync(own.key) });
  const trace = '4bf92f3577b34da6a3ce929d0e0e4736';
  site.fixture('fx');
  site.env.OTLP_KEY = KEY;
  forward(site, { otel: { url: otlp.url, headers: { 'X-Team': '${OTLP_KEY}' }, tls: { ca: own.cert } } });
  otlp.refuse = (response) => json(response, { message: `${KEY} is \u001b[31mwrong` }, 401);
  const agent = await site.agent();
  await agent.request('tools/call', {
    name: 'fx__read',
    arguments: { text: AWKWARD, note: KEY },
    _meta: { traceparent: `00-${trace}-00f067aa0ba902b7-01` },
  });
  await failing(site, 'otel', /HTTP 401: \[redacted\] is/);
  const shown = await site.ok(['status']);
  assert.match(shown, /otel +otlp +failing/);
  assert.ok(!(shown + site.log()).includes('\u001b'));

  otlp.refuse = () => false;
  assert.notDeepEqual(await assertArrives(site, otlp), []);
  const [{ url, headers, resource }] = otlp.requests;
  assert.deepEqual([url, headers['x-team'], attributesOf(resource)['service.name']], ['/v1/logs', KEY, 'postern']);
  const [call] = await site.audit('call');
  const sent = otlp.accepted.find((each) => attributesOf(each)['log.record.uid'] === call.event_id);
  assert.deepEqual(
    [sent.timeUnixNano, sent.severityNumber, sent.traceId, attributesOf(sent)['postern.status']],
    [`${Date.parse(call.timestamp)}000000`, 9, trace, 'ok'],
  );
  assert.deepEqual(site.stateFilesWith(KEY), []);
});

scenario("each of OTLP's answers has its effect", async (site, context) => {
  const otlp = await Otlp.start(context);
  const answers = [
    (response) => json(response, {}, 429, { 'retry-after': '1' }),
    (response) => response.destroy(),
    (response) => response.writeHead(200, { 'content-type': 'text/html' }).end('<!doctype html>Sign in'),
    (response) => json(response, { partialSuccess: { rejectedLogRecords: '1', errorMessage: 'too old' } }),
  ];
  otlp.refuse = (response) => answers.shift()?.(response);
  site.fixture('fx');
  forward(site, { otel: { url: `${otlp.url}/own/path?a=1` } });
  await site.serve();
  const { problem } = await collectorIs(site, 'otel', 'counts a rejection', ({ rejected }) => rejected === 1);
  assert.match(problem, /too old/);
  const [first, second] = otlp.requests;
  assert.equal(first.url, '/own/path?a=1');
  assert.ok(second.time - first.time >= 990, 'Retry-After is honoured');

  otlp.refuse = (response, { bytes }) => bytes > 16384 && json(response, {}, 413);
  await callMany(await site.agent(), 3, { a: 'a'.repeat(16000), b: 'b'.repeat(16000) });
  await failing(site, 'otel', /HTTP 413.*messageBytes/);
  forward(site, { otel: { messageBytes: 4096 } });
  await site.ok(['reload']);
  await caughtUp(site, 'otel');
  const startsOver = otlp.requests.map(({ records }) => attributesOf(records[0])['postern.seq'] === '1');
  assert.equal(startsOver.lastIndexOf(true), 3, 'a partial success is not sent again');
  await assertArrives(site, { bodies: () => [...otlp.requests[3].records.map(({ body }) => body.stringValue), ...otlp.bodies()] });
});

scenario('a 400 to everything loses nothing, and a 400 to one record holds up no other', async (site, context) => {
  const otlp = await Otlp.start(context);
  otlp.refuse = (response) => json(response, { message: 'no tenant' }, 400);
  site.fixture('fx');
  forward(site, { otel: { url: otlp.url } });
  const agent = await site.agent();
  const { delivered, rejected } = await failing(site, 'otel', /HTTP 400: no tenant/);
  assert.deepEqual([delivered, rejected], [0, 0]);
  for (const word of ['a', 'poison', 'b', 'flaky', 'c']) assertOk(await agent.call('fx__read', { word }));
  const [, poison, , flaky] = await site.audit('call');

  const notices = () => otlp.bodies().map((body) => JSON.parse(body)).filter(({ event }) => event === 'refusal');
  otlp.refuse = (response, { records }) => {
    const has = ({ seq }) => records.some((each) => attributesOf(each)['postern.seq'] === `${seq}`);
    const recovered = notices().some(({ record }) => record === flaky.seq);
    return (has(poison) || (has(flaky) && !recovered)) && json(response, { message: 'line too long' }, 400);
  };
  const after = await caughtUp(site, 'otel');
  assert.deepEqual([after.state, after.rejected], ['ok', 1]);
  assert.match(await site.ok(['status']), new RegExp(`record ${poison.seq}, it answered HTTP 400: line too long`));
  assert.match(notices().find(({ record }) => record === poison.seq).reason, /line too long/);
  const { lines } = assemble(otlp.bodies());
  const all = Array.from({ length: after.delivered }, (_, i) => i + 1);
  assert.deepEqual(all.filter((seq) => !lines.has(seq)), [poison.seq]);
});

scenario('a collector that hangs holds up no call, no other collector and no next start', async (site, context) => {
  const [hung, sound] = [await Otlp.start(context), await Otlp.start(context)];
  hung.refuse = () => true;
  site.fixture('fx');
  site.allowAllTools();
  site.configure({ audit: { sync: 'all' } });
  forward(site, { hung: { url: hung.url, timeout: 3600 }, sound: { url: sound.url } });
  const agent = await site.agent();
  await until('a request hangs', () => hung.requests.length);
  for (let n = 0; n < 20; n++) assertOk(await agent.call('fx__write', { n }));
  await assertArrives(site, sound);
  assert.equal(hung.requests.length, 1);

  const [[auditd], connectors, [broker]] = await Promise.all(['auditd', 'connector', 'broker'].map((role) => site.pids(role)));
  const stopped = site.ok(['stop']);
  await until('the stop has begun', () => !alive(broker));
  const called = site.ok(['call', 'fx__read']);
  await Promise.all([stopped, called]);
  assert.ok(![auditd, ...connectors].some(alive));
  assert.match(site.log(), /a new session does not wait/);
  hung.refuse = () => false;
  await site.ok(['stop']);
  await site.ok(['tools']);
  await assertArrives(site, hung);
});

scenario('a supervisor that exits when idle sends all first, and the next goes on from there', async (site, context) => {
  const [otlp, rsyslog] = [await Otlp.start(context), await new Rsyslog(context).start()];
  site.configure({ timeouts: { supervisor: 0.05 } });
  const live = async () => {
    const agent = await site.agent();
    const [supervisor] = await site.pids('supervisor');
    agent.child.stdin.end();
    await until('the supervisor exits', () => !alive(supervisor));
  };
  await live();
  forward(site, { otel: { url: otlp.url }, siem: { url: rsyslog.url, settle: 0.1 } });
  await live();
  await live();
  const expected = await stored(site);
  for (const collector of [otlp, rsyslog]) {
    assert.equal((await assertArrives(site, collector)).at(-1).size, expected.length);
    assert.deepEqual(collector.bodies().filter((body) => body.startsWith('{"seq"')), expected);
  }
});

scenario('the cursor outlives crashes, a new address and a time out of the config', async (site, context) => {
  const [old, next] = [await Otlp.start(context), await Otlp.start(context)];
  site.fixture('fx');
  forward(site, { otel: { url: old.url } });
  const agent = await site.agent();
  for (const role of ['connector', 'auditd']) {
    old.refuse = () => true;
    const had = old.requests.length;
    await callMany(agent, 3);
    await until('a request hangs', () => old.requests.length > had);
    old.refuse = () => false;
    process.kill((await site.pids(role))[0], 'SIGKILL');
    await assertArrives(site, old);
  }
  const { delivered } = await caughtUp(site, 'otel');
  forward(site, { otel: undefined });
  await site.ok(['reload']);
  await until('its connector exits', async () => !(await site.pids('connector')).length);
  await callMany(agent, 3);
  forward(site, { otel: { url: next.url } });
  await site.ok(['reload']);
  await assertArrives(site, { bodies: () => [...old.bodies(), ...next.bodies()] });
  assert.ok(Math.min(...assemble(next.bodies()).lines.keys()) > delivered);

  // A new log has numbers of its own.
  await site.ok(['stop']);
  for (const end of ['', '-wal', '-shm']) fs.rmSync(`${site.state}/store/audit.db${end}`, { force: true });
  next.accepted = [];
  await callMany(await site.agent(), 40);
  await assertArrives(site, next);
});

scenario('retention does not wait for a collector, and the gap is recorded and sent', async (site, context) => {
  const otlp = await Otlp.start(context);
  otlp.refuse = (response) => json(response, {}, 503);
  site.fixture('fx');
  site.configure({ audit: { retentionBytes: 2 ** 20 } });
  forward(site, { otel: { url: otlp.url } });
  const agent = await site.agent();
  await failing(site, 'otel', /HTTP 503/);
  await callMany(agent, 30, { a: 'a'.repeat(15000) });
  await site.recorded('retention');
  assert.match(await site.ok(['status']), /otel: \d+ records were pruned before their delivery/);

  otlp.refuse = () => false;
  site.configure({ audit: { retentionBytes: 0 } });
  forward(site, { otel: { timeout: 60 } });
  await site.ok(['reload']);
  await site.recorded('forward');
  const { pruned, delivered } = await caughtUp(site, 'otel');
  const { lines } = assemble(otlp.bodies());
  const gaps = [...lines.values()].map((line) => JSON.parse(line)).filter(({ event }) => event === 'forward');
  const excused = (seq) => gaps.some(({ collector, first, last }) => collector === 'otel' && seq >= first && seq <= last);
  const all = Array.from({ length: delivered }, (_, i) => i + 1);
  assert.deepEqual(all.filter((seq) => !lines.has(seq)), all.filter(excused));
  assert.equal(all.filter(excused).length, pruned);
  await site.ok(['audit', 'verify']);
});

scenario('a collector that is set wrongly is named, with the cause', async (site, context) => {
  const check = (config) => site.run(['check', '--config', site.write('../wrong.json', JSON.stringify(config), 0o600)]);
  for (const [entry, pattern] of [
    [{}, /needs "url"/],
    [{ url: 'udp://logs.example:514' }, /must start with tcp:\/\/ or tls:\/\//],
    [{ url: 'tcp://logs.example', tls: { ca: 'ca.pem' } }, /"tls" needs/],
    [{ url: 'tls://logs.example', headers: {} }, /"headers" is only for OTLP/],
    [{ url: 'https://logs.example', settle: 1 }, /"settle" is only for syslog/],
    [{ url: 'tcp://logs.example', messageBytes: 100 }, /messageBytes/],
  ]) {
    const { code, output } = await check({ audit: { forward: { siem: entry } } });
    assert.equal(code, 1, output);
    assert.match(output, pattern);
  }
  const inBlock = await check({ workspaces: { '/srv/app': { audit: { forward: { siem: { url: 'tcp://logs.example' } } } } } });
  assert.equal(inBlock.code, 1, inBlock.output);
  assert.match(inBlock.output, /top level/);

  const otlp = await Otlp.start(context);
  forward(site, { otel: { url: otlp.url, headers: { Authorization: `Bearer \${file:${site.home}/key}`, Empty: '' } } });
  assert.match((await site.run(['check'])).output, /collector otel is off: .*home\/key/);
  await site.serve();
  await collectorIs(site, 'otel', 'is off', ({ state, problem }) => state === 'off' && /home\/key/.test(problem));
  site.write(`${site.home}/key`, `${KEY}\r\n`, 0o600);
  await site.ok(['reload']);
  await assertArrives(site, otlp);
  assert.equal(otlp.requests[0].headers.authorization, `Bearer ${KEY}`);
  assert.equal((await caughtUp(site, 'otel')).problem, undefined);
});
