// Starting, stopping and losing Postern's own processes.
import fs from 'node:fs';
import path from 'node:path';
import { once } from 'node:events';
import {
  alive,
  assert,
  assertOk,
  assertStatus,
  descendants,
  processesWith,
  scenario,
  until,
} from '../harness/index.js';

scenario('ten agents at once start one supervisor and one server', async (site) => {
  const server = site.fixture('fx');
  const agents = await Promise.all(Array.from({ length: 10 }, () => site.agent()));
  for (const agent of agents) assertOk(await agent.call('fx__read'));
  const roles = (await site.status()).processes.map(({ role }) => role);
  for (const role of ['supervisor', 'auditd', 'broker', 'reviewer'])
    assert.equal(roles.filter((each) => each === role).length, 1, role);
  assert.equal(server.starts().length, 1);
  assert.equal(new Set((await site.audit('call')).map((record) => record.session_id)).size, 10);
});

scenario(
  "the supervisor keeps none of its starter's descriptors, and exits when idle",
  async (site) => {
    site.configure({ timeouts: { supervisor: 0.5 } });
    const starter = await site.agent();
    const other = await site.agent();
    const [supervisor] = await site.pids('supervisor');
    assert.equal(await starter.close(), 0); // returns only once stdout and stderr have no writer
    await other.result('ping');
    await other.close();
    await until('the supervisor exits', () => !alive(supervisor));
  },
);

scenario('`stop` ends `serve` and returns once all is flushed and gone', async (site) => {
  const server = site.fixture('fx');
  const serve = await site.serve();
  const exit = once(serve, 'exit');
  const agent = await site.agent();
  assertOk(await agent.call('fx__read'));
  const tree = descendants(serve.pid);
  assert.ok(tree.includes(server.pids().at(-1)));
  await site.ok(['stop']);
  assert.deepEqual(tree.filter(alive), []);
  assert.deepEqual(await exit, [0, null]);
  await agent.closed;
  assert.deepEqual(await site.statuses(), ['ok']);
});

scenario('a second config on the same state folder is refused', async (site) => {
  await site.agent();
  const second = site.write('../config/second.json', '{}');
  const { code, output } = await site.run(['tools', '--config', second]);
  assert.equal(code, 1);
  for (const word of ['config.json', 'second.json']) assert.ok(output.includes(word), output);
});

scenario('a state folder with a very long path works', async (site) => {
  site.state = path.join(site.root, 'a'.repeat(150), 'b'.repeat(150));
  site.fixture('fx');
  assertOk(await (await site.agent()).call('fx__read'));
  assert.deepEqual(await site.statuses(), ['ok']);
});

for (const role of ['auditd', 'reviewer']) {
  scenario(`a dead ${role} is restarted, and the agent's connection lives on`, async (site) => {
    const server = site.fixture('fx');
    site.allowAllTools();
    const agent = await site.agent();
    const [first] = await site.pids(role);
    process.kill(first, 'SIGKILL');
    await until('it is back', async () => (await site.pids(role)).some((pid) => pid !== first));
    const args = { path: path.join(site.workspace, 'a.txt') };
    assertOk(await agent.call('fx__write', args));
    assert.equal(server.calls().length, 1);
    assert.deepEqual(await site.statuses(), ['ok']);
    assert.match(JSON.stringify(await site.audit('process')), new RegExp(role));
  });
}

scenario(
  'a dead broker closes its own agents only, and its open write is unknown',
  async (site) => {
    const server = site.fixture('fx');
    site.allowAllTools();
    const agent = await site.agent({ run: 'task' });
    const bystander = await site.agent({ cwd: site.folder('other') });
    agent.begin('fx__write', { do: 'hang' });
    await server.got('tools/call');
    const { processes } = await site.status();
    const broker = processes.find(
      (each) => each.role === 'broker' && each.workspace === site.workspace,
    );
    process.kill(broker.pid, 'SIGKILL');

    assert.notEqual(await agent.closed, 0);
    assert.equal((await site.recorded('call')).result.status, 'unknown');
    assertOk(await bystander.call('fx__read'));
    const resumed = await site.agent({ run: 'task' });
    assertStatus(await resumed.call('fx__write', { do: 'hang' }), 'failed', false, /already/);
    assert.equal(server.calls().filter(({ params }) => params.name === 'write').length, 1);
  },
);

scenario('nothing survives a killed supervisor', async (site) => {
  const server = site.fixture('fx');
  const agent = await site.agent();
  assertOk(await agent.call('fx__read', { do: 'daemon' }));
  await until('the daemon runs', () => processesWith(`${server.folder}/daemon`).length);
  const [supervisor] = await site.pids('supervisor');
  const tree = descendants(supervisor);
  process.kill(supervisor, 'SIGKILL');
  await until('all have ended', () => !tree.some(alive));
  await agent.closed;
  assertOk(await (await site.agent()).call('fx__read'));
});

scenario("nothing of a server's tree survives the server", async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  const agent = await site.agent();
  const daemons = () => processesWith(`${server.folder}/daemon`);
  assertOk(await agent.call('fx__read', { do: 'daemon' }));
  await until('the daemon runs', () => daemons().length);
  assertStatus(await agent.call('fx__write', { do: 'crash' }), 'unknown', true);
  await until('the daemon has ended', () => !daemons().length);
});

scenario('`doctor` names what the kernel offers, and starts nothing', async (site) => {
  const { output } = await site.run(['doctor']);
  for (const word of [/landlock/i, /seccomp/i, /namespace/i]) assert.match(output, word);
  assert.ok(!fs.existsSync(path.join(site.state, 'control.sock')));
});
