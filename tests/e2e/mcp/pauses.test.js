// One of Postern's processes is stopped past a limit. A reply that has arrived wins over the timer.
import { setTimeout as sleep } from 'node:timers/promises';
import { assert, assertOk, assertStatus, SAFE, scenario, text, until } from '../harness/index.js';

const LIMIT_S = 2;
const WAIT_FOR_GO = 'touch started; until [ -e go ]; do sleep 0.05; done';

// Stops a process, does `meanwhile`, and lets the process go on once `ms` have passed.
async function pause(pid, meanwhile, ms = LIMIT_S * 1000 + 400) {
  process.kill(pid, 'SIGSTOP');
  try {
    await Promise.all([meanwhile(), sleep(ms)]);
  } finally {
    process.kill(pid, 'SIGCONT');
  }
}

scenario("a server's replies, small and large, outlast a pause of the broker", async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  site.configure({ timeouts: { call: LIMIT_S } });
  const agent = await site.agent();
  const [broker] = await site.pids('broker');
  const bytes = 3_000_000;
  const large = agent.call('fx__write', { do: 'huge', bytes, gate: 'go' });
  const small = agent.call('fx__write', { gate: 'go' });
  const never = agent.call('fx__write', { do: 'hang' });
  await server.got('tools/call', 3);
  await pause(broker, () => server.open('go'));
  assertOk(await large);
  assertOk(await small);
  assertStatus(await never, 'timeout', true);
});

for (const role of ['broker', 'supervisor'])
  scenario(`a command that has finished outlasts a pause of the ${role}`, async (site) => {
    site.fullMode();
    site.configure({ timeouts: { call: LIMIT_S } });
    const agent = await site.agent();
    const [pid] = await site.pids(role);
    const result = agent.command(`${WAIT_FOR_GO}; echo finished`);
    await until('it runs', () => site.exists('started'));
    await pause(pid, () => site.write('go', ''));
    assert.match(text(assertOk(await result)), /finished/);
  });

scenario('a stopped command is given up on, also once the input has ended', async (site) => {
  site.fullMode();
  const agent = await site.agent();
  const [supervisor] = await site.pids('supervisor');
  const result = agent.command(`echo begun; ${WAIT_FOR_GO}`);
  await until('it runs', () => site.exists('started'));
  await pause(
    supervisor,
    async () => {
      agent.child.stdin.end();
      assertStatus(await result, 'cancelled', true, /closed its output/);
    },
    0,
  );
});

scenario("a reviewer's verdict outlasts a pause of the supervisor", async (site) => {
  const model = await site.model();
  site.configure({ timeouts: { review: LIMIT_S } });
  const agent = await site.agent();
  const [[supervisor], reviewers] = [await site.pids('supervisor'), await site.pids('reviewer')];
  let answer;
  model.script(() => new Promise((resolve) => (answer = resolve)));
  const result = agent.command('mkdir made');
  await until('the model is asked', () => answer);
  await pause(supervisor, () => answer(SAFE), LIMIT_S * 1000 + 1400);
  assertOk(await result);
  assert.deepEqual(await site.pids('reviewer'), reviewers);
});
