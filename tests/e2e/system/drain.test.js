// `postern stop --drain`, which the system service's stop, restart and upgrade use.
import { once } from 'node:events';
import { assert, assertOk, scenario, until } from '../harness/index.js';

const AGENT = 'touch started; until test -e go; do sleep 0.1; done; postern exec -- "echo done > result"';

async function startAgent(site) {
  const run = site.run(['run', '--', 'sh', '-c', AGENT]);
  await until('the agent runs', () => site.exists('started'));
  return { run };
}

const isDraining = async (site) => (await site.status()).draining;

scenario('running agents and calls finish, and new agents are refused', async (site) => {
  const server = site.fixture('fx');
  await site.serve();
  const { run } = await startAgent(site);
  const editor = await site.agent();
  const call = editor.call('fx__read', { gate: 'open' });
  await server.got('tools/call');

  const calledOff = site.spawn(['stop', '--drain']);
  await until('it drains', () => isDraining(site));
  calledOff.kill('SIGINT');
  await once(calledOff, 'exit');
  await until('it serves again', async () => !(await isDraining(site)));

  const stop = site.run(['stop', '--drain']);
  await until('it drains', () => isDraining(site));
  for (const args of [['run', '--', 'true'], ['stdio']])
    assert.match((await site.run(args)).stderr, /takes no new agent/);
  site.write('go', '');
  const { code, stderr } = await run;
  assert.deepEqual([code, site.read('result')], [0, 'done\n']);
  assert.match(stderr, /about to stop or restart/);
  server.open('open');
  assertOk(await call);
  await editor.close();
  assert.equal((await stop).code, 0);

  const records = await site.audit();
  assert.equal(records.findLast(({ action }) => action === 'drain').limit_ms, 120_000);
  assert.equal(records.findLast(({ event }) => event === 'run.agent').stopped, undefined);
  assert.deepEqual(await site.statuses(), ['ok', 'ok']);
});

scenario('at the time limit, agents are ended, told and recorded', async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  await site.serve();
  const { run } = await startAgent(site);
  const call = (await site.agent()).call('fx__write', { gate: 'never' });
  await server.got('tools/call');
  const stop = await site.run(['stop', '--drain', '--timeout', '0.2']);
  assert.equal(stop.code, 0);
  assert.match(stop.stderr, /the time is up/);

  const { code, stderr } = await run;
  assert.notEqual(code, 0);
  assert.match(stderr, /about to stop or restart.*was stopped/s);
  assert.match(JSON.stringify(await call), /Postern was stopped/);
  const { action, stopped } = (await site.audit('run.agent')).at(-1);
  assert.deepEqual([action, stopped], ['exit', 'the supervisor was stopped']);
  assert.deepEqual([await site.statuses(), await site.audit('gap')], [['cancelled'], []]);
});
