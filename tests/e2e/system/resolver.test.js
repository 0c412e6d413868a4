// The child that reads users' files. A stopped one stands for a mount that does not answer.
import fs from 'node:fs';
import { assert, assertOk, scenario, until } from '../harness/index.js';
import { alive, descendants, procStatus } from '../harness/processes.js';
import { NEEDS_USERS, Service } from '../harness/service.js';

const command = (agent, text) => agent.call('run_command', { command: text });

const resolversOf = (supervisor) =>
  descendants(supervisor).filter((pid) => alive(pid) && procStatus(pid).Name?.startsWith('postern-resolve'));

async function stopResolvers(site) {
  const [supervisor] = await site.pids('supervisor');
  const stopped = resolversOf(supervisor);
  assert.ok(stopped.length > 0);
  for (const pid of stopped) process.kill(pid, 'SIGSTOP');
  await until('they have stopped', () => stopped.every((pid) => procStatus(pid).State.startsWith('T')));
  return stopped;
}

// A request waits in its socket. That shows only as a new resolver for the next session.
async function untilOneIsHeld(site, args) {
  const runs = [site.run(args), site.run(args)];
  const first = await Promise.race(runs.map((run, index) => run.then(() => index)));
  return { free: await runs[first], held: { result: runs[1 - first] } };
}

scenario('a resolver that hangs holds up one session, which is told why', async (site) => {
  site.fullMode();
  await site.serve();
  const agent = await site.agent();
  const [stopped] = await stopResolvers(site);
  const { free, held } = await untilOneIsHeld(site, ['exec', '--', 'echo', 'served']);
  assert.equal(free.stdout, 'served\n');
  assertOk(await command(agent, 'true'));
  await site.status();
  await site.ok(['exec', '--', 'true']);
  assert.ok(alive(stopped), 'all that was done before the time limit');

  const { code, stderr } = await held.result;
  assert.notEqual(code, 0);
  assert.match(stderr, /took over 10 seconds.*mount that does not answer/);
  await until('it is killed', () => !alive(stopped));
});

scenario('a stop does not wait for a resolver', async (site) => {
  site.fullMode();
  await site.serve();
  await site.ok(['exec', '--', 'true']);
  const [stopped] = await stopResolvers(site);
  const { held } = await untilOneIsHeld(site, ['exec', '--', 'true']);
  await site.ok(['stop']);
  await until('it is killed', () => !alive(stopped));
  assert.doesNotMatch((await held.result).stderr + site.log(), /took over/);
});

scenario('a reload that waits for a resolver reaches an agent whole', async (site) => {
  site.fullMode();
  site.configure({ commands: { env: { WORD: 'old' } } });
  await site.serve();
  const agent = await site.agent();
  const [stopped] = await stopResolvers(site);
  site.configure({ commands: { env: { WORD: 'new' } } });
  site.addRules({ effect: 'deny', command: ['mkdir'] });
  let reloaded = false;
  const reload = site.ok(['reload']).then(() => (reloaded = true));
  await until('the config is read', () => site.log().includes('reloaded'));
  assert.match(JSON.stringify(await command(agent, 'mkdir a && echo $WORD')), /old/);
  assert.ok(!reloaded && site.exists('a'));

  process.kill(stopped, 'SIGCONT');
  await reload;
  assert.match(JSON.stringify(await command(agent, 'echo $WORD')), /new/);
  await command(agent, 'mkdir b');
  assert.ok(!site.exists('b'));
});

scenario("a service user's resolver is that user for good, and holds no secret", async (site) => {
  const service = new Service(site);
  const ann = service.user('ann');
  const route = { url: 'https://api.example', key: 'in-the-config', urlEnv: 'API_URL' };
  const credentials = [route, { ...route, key: '${KEY}', urlEnv: 'OTHER_URL' }];
  site.configure({ commands: { env: { SEEN: 'for-her-programs' }, sandbox: { credentials } } });
  site.fullMode();
  await service.start({ KEY: 'in-a-variable' });
  await ann.ok(['exec', '--', 'true']);

  const stopped = await stopResolvers(site);
  const hers = stopped.find((pid) => procStatus(pid).Uid.startsWith(`${ann.uid}`));
  const { Uid, CapPrm, CapBnd, NoNewPrivs, Seccomp } = procStatus(hers);
  assert.deepEqual(new Set(Uid.split('\t')), new Set([`${ann.uid}`]));
  assert.deepEqual([Number(CapPrm), Number(CapBnd), NoNewPrivs, Seccomp], [0, 0, '1', '2']);
  assert.ok(!ann.can('cat', `/proc/${hers}/maps`), 'she cannot trace it');

  const heapOf = (pid) => {
    const [, from, to] = /^(\w+)-(\w+) .*\[heap\]$/m.exec(fs.readFileSync(`/proc/${pid}/maps`, 'utf8'));
    const heap = Buffer.alloc(parseInt(to, 16) - parseInt(from, 16));
    const memory = fs.openSync(`/proc/${pid}/mem`);
    fs.readSync(memory, heap, 0, heap.length, BigInt(`0x${from}`));
    fs.closeSync(memory);
    return heap.toString('latin1');
  };
  const trusted = stopped.find((pid) => pid !== hers);
  if (!/libasan/.test(fs.readFileSync(`/proc/${hers}/maps`, 'utf8'))) {
    assert.ok(heapOf(trusted).includes('in-a-variable') && heapOf(hers).includes(ann.home));
    assert.doesNotMatch(heapOf(hers), /in-the-config|in-a-variable/);
  }
}, NEEDS_USERS);
