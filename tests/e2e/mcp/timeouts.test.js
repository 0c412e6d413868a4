// The layers of time, progress and cancellation.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  LEGACY,
  MODERN,
  assert,
  assertOk,
  assertStatus,
  scenario,
  text,
  until,
} from '../harness/index.js';

const MAY_HAVE_HAPPENED = /side effects|may (already )?have/i;
const CANCELLED = 'notifications/cancelled';
const endings = async (site) =>
  (await site.audit('call')).map(({ result }) => [result.status, result.timeout].join(' ').trim());

for (const era of ['legacy', 'modern']) {
  scenario(
    `a timeout cancels at a ${era} server, and its late reply is only recorded`,
    async (site) => {
      const server = site.fixture('fx', { era }, { toolTimeouts: { write: { call: 0.5 } } });
      site.allowAllTools();
      const agent = await site.agent();
      const starts = server.starts().length; // finding its era may take two
      const reply = await agent.request('tools/call', {
        name: 'fx__write',
        arguments: { gate: 'go' },
      });
      assertStatus(
        reply.result,
        'timeout',
        true,
        /\bcall\b/,
        MAY_HAVE_HAPPENED,
        /retry|again|repeat/i,
      );
      assert.equal((await server.got(CANCELLED)).params.requestId, server.calls()[0].id);

      server.open('go');
      const late = await site.recorded('call.late');
      assertOk(await agent.call('fx__read'));
      assert.equal(agent.messages.filter(({ id }) => id === reply.id).length, 1);
      assert.deepEqual(await endings(site), ['timeout call', 'ok']);
      assert.equal(late.call_id, (await site.audit('call'))[0].call_id);
      assert.equal(server.starts().length, starts, 'a server that still answers is kept');
    },
  );
}

scenario("a tool's timeout beats its server's, which beats the global one", async (site) => {
  site.configure({ timeouts: { call: 0.3 } });
  site.fixture('plain');
  site.fixture('patient', {}, { timeouts: { call: 30 }, toolTimeouts: { put: { call: 0.3 } } });
  site.allowAllTools();
  const agent = await site.agent();
  const slow = { do: 'progress', count: 1, everyMs: 1500 };
  const results = await Promise.all(
    ['plain__read', 'patient__put', 'patient__read'].map((name) => agent.call(name, slow)),
  );
  assert.deepEqual(
    results.map((result) => result._meta?.['postern/status'] ?? 'ok'),
    ['timeout', 'timeout', 'ok'],
  );
  assert.deepEqual(await endings(site), ['timeout call', 'timeout call', 'ok']);
});

scenario('real progress holds off the idle limit until the total one', async (site) => {
  const server = site.fixture('fx', {}, { timeouts: { idle: 2, call: 3.5 } });
  const agent = await site.agent();
  const [working, stalled, repeating, silent] = await Promise.all([
    agent.call('fx__read', { do: 'progress', everyMs: 1000 }),
    agent.call('fx__read', { do: 'progress', count: 1, stall: true }),
    agent.call('fx__read', { do: 'progress', everyMs: 300, stride: 0 }),
    agent.call('fx__read', { do: 'hang' }),
  ]);
  assertStatus(working, 'timeout', true, /\bcall\b/);
  for (const result of [stalled, repeating, silent]) assertStatus(result, 'timeout', true, /idle/);
  assert.ok(server.calls().every(({ params }) => params._meta.progressToken !== undefined));
  assert.deepEqual(agent.notifications('progress'), [], 'the agent asked for none');
  assert.deepEqual(await endings(site), [...Array(3).fill('timeout idle'), 'timeout call']);
});

scenario('a server that never starts runs into the start limit', async (site) => {
  const server = site.fixture('fx', { startGate: 'never' }, { timeouts: { start: 0.5 } });
  site.fixture('good');
  const { output } = await site.run(['tools']);
  assert.match(output, /good__read/);
  assert.match(output, /fx.*start/);
  await until('it is ended', () => !server.pids().length);
});

scenario('a call that waits for a start in vain was not sent', async (site) => {
  const server = site.fixture('fx', {}, { timeouts: { start: 3 } });
  site.allowAllTools();
  const agent = await site.agent();
  server.update({ startGate: 'never' });
  assertStatus(await agent.call('fx__write', { do: 'crash' }), 'unknown', true);
  assertStatus(await agent.call('fx__put'), 'timeout', false, /start/);
  assert.equal(server.calls().length, 1);
  assert.deepEqual(await endings(site), ['unknown', 'timeout start']);
});

scenario("once a run's time is spent, every call says to wrap up", async (site) => {
  const server = site.fixture('fx');
  await site.serve();
  await site.ok(['tools']); // the server is up before any run's clock matters
  site.configure({ timeouts: { run: 2 } });
  await site.ok(['reload']);
  const agent = await site.agent();
  assertStatus(await agent.call('fx__read', { do: 'hang' }), 'timeout', true, /wrap up/i);
  await server.got(CANCELLED);
  assertStatus(await agent.call('fx__read'), 'timeout', false, /wrap up/i);
  assertStatus(await agent.call('run_command', { command: 'true' }), 'timeout', false, /wrap up/i);
  assertOk(await (await site.agent()).call('fx__read'));
  assert.equal(server.calls().length, 2);
  assert.deepEqual(await endings(site), [...Array(3).fill('timeout run'), 'ok']);
});

scenario('a server that has stopped answering altogether is ended and restarted', async (site) => {
  const settings = { timeouts: { connect: 1 }, toolTimeouts: { write: { call: 0.3 } } };
  const server = site.fixture('fx', {}, settings);
  site.allowAllTools();
  const agent = await site.agent();
  const first = server.pids();
  assertStatus(await agent.call('fx__write', { do: 'deafen' }), 'timeout', true);
  await server.got('ping');
  await until('it is ended', () => !server.pids().some((pid) => first.includes(pid)));
  assertOk(await agent.call('fx__read'));
  assert.equal(server.starts().length, 2);
  assert.deepEqual(await endings(site), ['timeout call', 'ok']);
});

scenario("progress is thinned to the latest, under the agent's own token", async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  const started = performance.now();
  const id = agent.begin(
    'fx__read',
    { do: 'progress', count: 100, everyMs: 5, stall: true },
    { progressToken: 'mine' },
  );
  await until(
    'the last step comes',
    () => agent.notifications('progress').at(-1)?.progress === 100,
  );
  const steps = agent.notifications('progress');
  assert.ok(
    steps.length <= 1 + (performance.now() - started) / 150,
    `${steps.length} were forwarded`,
  );
  assert.ok(
    steps.every(
      (step, i) => step.progressToken === 'mine' && step.progress > (steps[i - 1]?.progress ?? 0),
    ),
  );
  agent.cancel(id);
  assert.equal((await site.recorded('call')).result.status, 'cancelled');
});

scenario('no progress follows the result', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  assert.equal(
    text(await agent.call('fx__read', { do: 'progress', count: 5 }, { progressToken: 0 })),
    'done',
  );
  await sleep(300); // what was held back would come after 150 ms
  assert.equal(agent.messages.at(-1).method, undefined);
  assert.equal(agent.notifications('progress')[0].progressToken, 0);
});

for (const version of [LEGACY, MODERN]) {
  scenario(
    `a ${version} agent's cancel reaches the right server, under that server's id`,
    async (site) => {
      const [one, two] = [site.fixture('one'), site.fixture('two')];
      const [agent, other] = [await site.agent({ version }), await site.agent({ version })];
      const params = (name) => ({ name, arguments: { gate: 'go' } });
      const namesake = other.request('tools/call', params('two__read'), 'job');
      await two.got('tools/call');
      const bystander = agent.call('one__read', { gate: 'go' });
      agent.post('tools/call', params('two__read'), 'job');
      const target = await two.got('tools/call', 2);

      agent.cancel('job');
      assert.equal((await two.got(CANCELLED)).params.requestId, target.id);
      for (const server of [one, two]) server.open('go');
      assertOk(await bystander);
      assertOk((await namesake).result);

      other.cancel('job'); // finished
      other.cancel('never-sent');
      assertOk(await other.call('two__read'));
      assert.deepEqual([one.received(CANCELLED).length, two.received(CANCELLED).length], [0, 1]);
      assert.ok(
        agent.messages.every(({ id }) => id !== 'job'),
        'a cancelled call gets no reply',
      );
      assert.deepEqual(await endings(site), ['cancelled', 'ok', 'ok', 'ok']);
    },
  );
}

for (const [how, leave] of [
  ['closes its output', (agent) => agent.close()],
  ['is killed', (agent) => agent.child.kill('SIGKILL')],
]) {
  scenario(`the calls of an agent that ${how} are cancelled`, async (site) => {
    const server = site.fixture('fx');
    site.allowAllTools();
    const agent = await site.agent();
    agent.begin('fx__write', { do: 'hang' });
    const { id } = await server.got('tools/call');
    await leave(agent);
    assert.equal((await server.got(CANCELLED)).params.requestId, id);
    const { result } = await site.recorded('call');
    assert.deepEqual([result.status, result.sent], ['cancelled', true]);
  });
}
