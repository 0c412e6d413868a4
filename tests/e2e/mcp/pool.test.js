// Which calls share a server's process, and when it is closed.
import fs from 'node:fs';
import {
  assert,
  assertOk,
  assertStatus,
  names,
  scenario,
  text,
  tool,
  until,
} from '../harness/index.js';

const where = async (agent, server = 'fx') =>
  JSON.parse(text(assertOk(await agent.call(`${server}__read`, { do: 'where' }))));
const ended = (server) => until('the server has ended', () => !server.pids().length);

scenario(
  'agents share a server within a workspace, and nothing across workspaces',
  async (site) => {
    const server = site.fixture('fx');
    const elsewhere = site.folder('elsewhere');
    const [first, second] = [await site.agent(), await site.agent()];
    server.update({ tools: [tool('read'), tool('only_there')] });
    const third = await site.agent({ cwd: elsewhere });

    const places = [await where(first), await where(second), await where(third)];
    assert.deepEqual(
      places.map(({ cwd }) => cwd),
      [site.workspace, site.workspace, elsewhere],
    );
    assert.equal(places[0].instance, places[1].instance);
    assert.notEqual(places[0].instance, places[2].instance);
    assert.ok(names(third.listed).includes('fx__only_there'));
    assert.ok(!names((await site.agent()).listed).includes('fx__only_there'));

    await first.call('fx__read', { do: 'writeFile', at: `${places[0].env.HOME}/note` });
    for (const at of [`${places[2].env.HOME}/note`, site.write('a.txt', 'private')])
      assert.match(text(await third.call('fx__read', { do: 'readFile', at })), /ENOENT|EACCES/);
    const [a, b] = [site.workspace, elsewhere];
    assert.deepEqual(
      (await site.audit('call')).map((record) => record.workspace).sort(),
      [b, b, b, a, a, a],
    );
  },
);

scenario('agents with different values of a variable get different processes', async (site) => {
  site.fixture('fx', {}, { env: { ACCOUNT: '${WHO}' } });
  const agents = [];
  for (const WHO of ['one', 'two', 'one']) agents.push(await site.agent({ env: { WHO } }));
  const places = await Promise.all(agents.map((agent) => where(agent)));
  assert.deepEqual(
    places.map(({ env }) => env.ACCOUNT),
    ['one', 'two', 'one'],
  );
  assert.equal(places[0].instance, places[2].instance);
});

scenario('a global server is one process for all, with no workspace access', async (site) => {
  const server = site.fixture('fx', {}, { connectionScope: 'global' });
  const elsewhere = site.folder('elsewhere');
  const [first, second] = [await site.agent(), await site.agent({ cwd: elsewhere })];
  assert.equal((await where(first)).instance, (await where(second)).instance);
  const at = site.write('a.txt', 'private');
  assert.match(text(await first.call('fx__read', { do: 'readFile', at })), /ENOENT|EACCES/);
  assertStatus(await second.call('fx__write'), 'needs_approval', false);

  const id = first.begin('fx__read', { do: 'hang' });
  const upstream = await server.got('tools/call', 4);
  first.cancel(id);
  assert.equal((await server.got('notifications/cancelled')).params.requestId, upstream.id);
  assert.equal(server.starts().length, 1);
  const records = await site.audit('call');
  const of = (workspace) =>
    records.filter((each) => each.workspace === workspace).map((each) => each.result.status);
  assert.deepEqual(
    [of(site.workspace), of(elsewhere), records.length],
    [['ok', 'ok', 'cancelled'], ['ok', 'needs_approval'], 5],
  );
});

scenario('an idle server is reclaimed and comes back, but never during a call', async (site) => {
  const [busy, idle] = [site.fixture('busy'), site.fixture('idle')];
  site.configure({ timeouts: { reclaim: 0.5 } });
  const agent = await site.agent();
  const call = agent.call('busy__read', { gate: 'go' });
  await busy.got('tools/call');
  const before = await where(agent, 'idle');
  await ended(idle);
  busy.open('go');
  assertOk(await call);
  assert.equal(busy.calls().length, 1);
  assert.notEqual((await where(agent, 'idle')).instance, before.instance);
  assert.deepEqual(await site.statuses(), ['ok', 'ok', 'ok']);
});

scenario(
  'over limits.connections the least used server goes, but never a busy one',
  async (site) => {
    const server = site.fixture('fx');
    site.configure({ limits: { connections: 2 } });
    const busy = await site.agent();
    const busyPids = server.pids();
    const call = busy.call('fx__read', { gate: 'go' });
    await server.got('tools/call');
    const idle = await site.agent({ cwd: site.folder('second') });
    const before = await where(idle);
    const idlePids = server.pids().filter((pid) => !busyPids.includes(pid));

    await where(await site.agent({ cwd: site.folder('third') }));
    await until(
      'the idle one has ended',
      () => !server.pids().some((pid) => idlePids.includes(pid)),
    );
    server.open('go');
    assertOk(await call);
    assert.equal(server.calls().filter(({ params }) => params.arguments.gate).length, 1);
    assert.notEqual((await where(idle)).instance, before.instance);
    assert.deepEqual(await site.statuses(), Array(4).fill('ok'));
  },
);

scenario(
  'a reload closes what changed or was disabled, and disturbs nothing else',
  async (site) => {
    const [same, disabled] = [site.fixture('same'), site.fixture('disabled')];
    const changed = site.fixture('changed', {}, { env: { LEVEL: 'one' } });
    const agent = await site.agent();
    const call = agent.call('same__read', { gate: 'go' });
    await same.got('tools/call');
    const old = changed.pids();

    site.configure({
      mcpServers: { changed: { env: { LEVEL: 'two' } }, disabled: { disabled: true } },
    });
    await site.ok(['reload']);
    await ended(disabled);
    assertStatus(await agent.call('disabled__read'), 'denied', false);
    assert.equal((await where(agent, 'changed')).env.LEVEL, 'two');
    await until('the old one has ended', () => !changed.pids().some((pid) => old.includes(pid)));
    same.open('go');
    assertOk(await call);
    assert.deepEqual([same.starts().length, same.calls().length], [1, 1]);
    assert.deepEqual(await site.statuses(), ['denied', 'ok', 'ok']);
    assert.ok((await site.audit('config')).length > 0);
  },
);

scenario('tighter rules and a newly hidden tool apply to a running run at once', async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  const agent = await site.agent();
  assertOk(await agent.call('fx__write'));
  site.addRules({ effect: 'deny', server: 'fx', tool: 'write' });
  site.configure({ mcpServers: { fx: { toolExposure: { put: 'hidden' } } } });
  await site.ok(['reload']);
  for (const name of ['fx__write', 'fx__put'])
    assertStatus(await agent.call(name), 'denied', false);
  assertOk(await agent.call('fx__read'));
  assert.deepEqual([server.starts().length, server.calls().length], [1, 2]);
  assert.deepEqual(await site.statuses(), ['ok', 'denied', 'denied', 'ok']);
});

scenario("a removed workspace's servers are closed, and no other", async (site) => {
  const server = site.fixture('fx');
  const staying = await site.agent();
  const kept = server.pids();
  const folder = site.folder('short-lived');
  await where(await site.agent({ cwd: folder }));
  fs.rmSync(folder, { recursive: true });
  await site.ok(['reload']);
  await until('its server has ended', () => server.pids().length === kept.length);
  assert.deepEqual(server.pids(), kept);
  await where(staying);
  assert.deepEqual(await site.statuses(), ['ok', 'ok']);
});

scenario('`stop` ends a call in flight with an answer and a record', async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  const call = (await site.agent()).call('fx__write', { do: 'hang' });
  await server.got('tools/call');
  await site.ok(['stop']);
  assert.deepEqual(server.pids(), []);
  const { isError, _meta } = await call;
  assert.deepEqual([isError, _meta['postern/sent']], [true, true]);
  assert.deepEqual(await site.statuses(), [_meta['postern/status']]);
});

scenario("a global server's late reply is recorded against its call", async (site) => {
  const server = site.fixture('fx', {}, { connectionScope: 'global', timeouts: { call: 0.2 } });
  const agent = await site.agent();
  assertStatus(await agent.call('fx__read', { gate: 'go' }), 'timeout', true);
  await server.got('notifications/cancelled');
  server.open('go');
  const late = await site.recorded('call.late');
  const [call] = await site.audit('call');
  assert.deepEqual([late.call_id, late.result.status], [call.call_id, 'ok']);
});

scenario("a new run's slow listing holds up no call of another run", async (site) => {
  const server = site.fixture('fx');
  const first = await site.agent();
  server.update({ listGate: 'go' });
  const second = site.agent();
  await server.got('tools/list', 2);
  assertOk(await first.call('fx__read'));
  server.open('go');
  assertOk(await (await second).call('fx__read'));
});

scenario('a server joins a run whose sessions differ in a variable', async (site) => {
  const server = site.fixture('fx', { startGate: 'go' }, { env: { ACCOUNT: '${WHO}' } });
  const agents = [];
  for (const WHO of ['one', 'two'])
    agents.push(await site.agent({ run: 'job', env: { WHO }, list: false }));
  server.open('go');
  const places = await Promise.all(agents.map((agent) => where(agent)));
  assert.deepEqual(
    places.map(({ env }) => env.ACCOUNT),
    ['one', 'two'],
  );
});
