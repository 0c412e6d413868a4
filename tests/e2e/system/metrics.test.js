// `postern status --check`, and `postern metrics` with its listener.
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { alive, assert, assertAsked, assertDenied, assertOk, descendants, procStatus, scenario, tool, until } from '../harness/index.js';
import { listenForScrapes, samples } from '../harness/metrics.js';
import { json, serve } from '../harness/remote.js';
import { NEEDS_USERS, Service } from '../harness/service.js';

const TOKEN = '0123456789abcdef0123';

async function metrics(site) {
  await site.ok(['audit', 'tail']);
  return samples(await site.ok(['metrics']));
}

async function problems(site) {
  const { code, stdout } = await site.run(['status', '--check', '--json']);
  const kinds = JSON.parse(stdout).problems.map(({ kind }) => kind);
  assert.equal(code, kinds.length ? 1 : 0);
  return kinds.join();
}

async function statusOf(url, headers) {
  const [response] = await once(http.get(url, { headers, agent: false }), 'response');
  return response.resume().statusCode;
}

scenario('calls, refusals and waits are counted once, and outlast a broker', async (site) => {
  site.fixture('fx');
  site.addRules({ effect: 'deny', server: 'fx', tool: 'put', args: { n: 1 } });
  assert.equal(samples(await site.ok(['metrics'])).up, 0);
  assert.ok(!fs.existsSync(site.state), 'it starts no supervisor');

  await site.serve();
  const agent = await site.agent();
  assertOk(await agent.call('fx__read'));
  assertDenied(await agent.call('fx__put', { n: 1 }));
  const id = assertAsked(await agent.call('fx__write'));
  assert.equal((await metrics(site)).pending_approvals, 1);
  await site.ok(['deny', id]);

  const asked = await site.sdkClient('1.x', () => ({ action: 'accept', content: { approve: true } }));
  assertOk(await asked.callTool({ name: 'fx__write', arguments: { n: 2 } }));
  await metrics(site);
  const [broker] = await site.pids('broker');
  process.kill(broker, 'SIGKILL');
  await site.recorded('gap');
  await site.ok(['call', 'fx__read']);

  const expected = {
    up: 1,
    'calls_total{status="ok"}': 3,
    'calls_total{status="denied"}': 1,
    'calls_total{status="needs_approval"}': 1,
    'calls_total{status="timeout"}': 0,
    'server_calls_total{server="fx",status="ok"}': 3,
    'refusals_total{decided_by="rule"}': 1,
    'approvals_total{decision="deny"}': 1,
    'approvals_total{decision="approve"}': 1,
    call_duration_seconds_count: 5,
    'call_duration_seconds_bucket{le="+Inf"}': 5,
    call_wait_seconds_count: 1,
    log_gaps_total: 1,
    log_recording: 1,
    pending_approvals: 0,
  };
  const got = await metrics(site);
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, got[key]])), expected);

  for (let i = 0; i < 2; i++) await site.run(['call', `nobody${i}__tool`]);
  const text = await site.ok(['metrics']);
  assert.ok(!text.includes('nobody') && !text.includes(site.root), 'no label is an agent\'s to choose');

  // Zeros would pass for a reset.
  const [auditd] = await site.pids('auditd');
  process.kill(auditd, 'SIGSTOP');
  const silent = samples(await site.ok(['metrics']).finally(() => process.kill(auditd, 'SIGCONT')));
  assert.deepEqual([silent['calls_total{status="ok"}'], silent['problems{kind="log"}']], [undefined, 1]);
  await site.ok(['stop']);
  assert.equal(samples(await site.ok(['metrics']))['calls_total{status="ok"}'], 0);
});

scenario('status --check fails for as long as something needs a person', async (site, context) => {
  assert.equal(await site.ok(['status', '--check']), 'Nothing needs a person.\n');
  site.write(site.configFile, '{"permisions": {}}');
  assert.equal(await problems(site), 'policy');

  let status = 200;
  const collector = await serve(context, (request, response) => request.resume().on('end', () => json(response, {}, status)));
  site.configure({ audit: { forward: { otel: { url: collector.unref().origin } } } });
  const server = site.fixture('fx');
  const supervisor = await site.serve();
  const agent = await site.agent();
  assert.equal(await problems(site), '');
  const id = assertAsked(await agent.call('fx__write'));
  const { code, stdout } = await site.run(['status', '--check']);
  assert.deepEqual([code, stdout.split(':')[0]], [1, 'approval']);
  await site.ok(['deny', id]);

  status = 503;
  await agent.call('fx__read');
  await until('the collector is named', async () => (await problems(site)) === 'collector');
  const behind = await metrics(site);
  assert.ok(behind['forward_up{collector="otel"}'] === 0 && behind['forward_lag_records{collector="otel"}'] > 0);
  status = 200;
  await until('it has recovered', async () => (await problems(site)) === '');

  server.update({ tools: [tool('read', { description: 'Something else' })] });
  await agent.call('fx__read', { do: 'announce' });
  await until('the change is named', async () => (await site.ok(['tools'])) && (await problems(site)) === 'pin');

  const all = descendants(supervisor.pid);
  supervisor.kill('SIGKILL');
  await until('all have ended', () => !all.some(alive));
  assert.equal(await problems(site), 'down');
});

scenario('a confined child serves the listener, and ends with its command', async (site, context) => {
  const { child, url } = await listenForScrapes(site, context);
  assert.equal(samples(await (await fetch(url)).text()).up, 0);
  await site.ok(['exec', '--', 'true']);
  await site.ok(['audit', 'tail']);
  const all = await Promise.all(Array.from({ length: 20 }, async () => samples(await (await fetch(url)).text())));
  assert.ok(all.every((each) => each['calls_total{status="ok"}'] === 1));
  assert.equal(await statusOf(url, { host: 'example.com' }), 403);
  assert.equal(await statusOf(new URL('/', url)), 404);

  const [exporter] = descendants(child.pid);
  const { Seccomp, NoNewPrivs, Uid } = procStatus(exporter);
  assert.deepEqual([Seccomp, NoNewPrivs], ['2', '1']);
  assert.notEqual(parseInt(Uid), 0);
  child.kill('SIGKILL');
  await until('it has ended', () => !alive(exporter));

  for (const [args, code, words] of [
    [['--listen', '0.0.0.0:0'], 1, /needs --token-file/],
    [['--listen', '99999'], 2, /takes a port/],
    [['--listen', '0', '--token-file', site.write('short', 'abc')], 1, /16 or more/],
  ]) {
    const refused = await site.run(['metrics', ...args]);
    assert.equal(refused.code, code);
    assert.match(refused.stderr, words);
  }
});

scenario(
  "under the system service, nobody's metrics show another user's calls",
  async (site, context) => {
    const service = new Service(site);
    const [ann, bob] = [service.user('ann'), service.user('bob')];
    site.askUnmatched();
    await service.start();
    await ann.ok(['exec', '--', 'ls']);
    await ann.run(['exec', '--', 'touch a']);
    await site.ok(['audit', 'tail']);
    const seen = (text) => ['calls_total{status="ok"}', 'pending_approvals'].map((key) => samples(text)[key]);
    assert.deepEqual(seen(await ann.ok(['metrics'])), [1, 1]);
    assert.deepEqual(seen(await bob.ok(['metrics'])), [0, 0]);
    await bob.ok(['status', '--check']);
    assert.match((await bob.run(['stop', '--drain'])).stderr, /only root/);

    assert.match((await site.run(['metrics', '--listen', '0'])).stderr, /needs --token-file/);
    const { child, url } = await listenForScrapes(site, context, '--token-file', site.write('token', `\ufeff${TOKEN}\r\n`));
    assert.equal(await statusOf(url), 401);
    assert.equal(await statusOf(url, { authorization: `Bearer ${TOKEN}0` }), 401);
    const text = await (await fetch(url, { headers: { authorization: `Bearer ${TOKEN}` } })).text();
    assert.deepEqual(seen(text), [1, 1]);
    assert.doesNotMatch(text, /\bann\b/);
    child.kill();
    await site.ok(['stop']);
    assert.match((await bob.run(['status', '--check'])).stdout, /^down: /);
  },
  NEEDS_USERS,
);
