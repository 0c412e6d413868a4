// Calls under load, with processes killed at random, stalled readers, floods and a full disk.
// FAULT_SEED and FAULT_KILLS make another or a longer run: see `./dev faults`.
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Census, Crowd, SEED, assertCallsEnded, repeated } from '../harness/faults.js';
import { assert, assertOk, assertStatus, descendants, scenario, until } from '../harness/index.js';
import { mountSmallDisk } from '../harness/mounts.js';
import { procStatus, signal } from '../harness/processes.js';
import { seeded } from '../harness/random.js';
import { Remote } from '../harness/remote.js';

const KILLS = Number(process.env.FAULT_KILLS ?? 21);
const KINDS = ['broker', 'reviewer', 'auditd', 'connector', 'launcher', 'server', 'supervisor'];
const MIB = 1024 * 1024;

const descriptors = (pid) => fs.readdirSync(`/proc/${pid}/fd`).length;

function compose(n, random) {
  const roll = random.below(100);
  if (roll < 10) return ['run_command', { command: `echo ${n} >> ran` }];
  if (roll < 12) return ['local__read', { do: 'progress', count: 2000, n }];
  return [random.pick(['local__write', 'remote__write']), { path: 'a.txt', n }];
}

// An agent that asks for more than is queued for it (16 MiB), and reads nothing.
async function stall(site) {
  const agent = await site.agent().catch(() => null);
  agent?.lines.removeAllListeners('line').pause();
  for (let i = 0; i < 5; i++) agent?.begin('local__read', { do: 'huge', bytes: 4 * MIB });
  return agent;
}

async function setUp(site, context) {
  const local = site.fixture('local');
  const remote = await Remote.add(site, context, 'remote');
  site.fullMode();
  return { local, remote };
}

async function assertWholeLog(site, { local, remote }) {
  const writes = [...local.calls(), ...remote.sent('tools/call').map(({ message }) => message)]
    .map(({ params }) => params)
    .filter(({ name }) => name === 'write');
  const commands = site.exists('ran') ? site.read('ran').match(/\d+/g) ?? [] : [];
  assert.deepEqual(repeated([...writes.map((write) => `${write.arguments.n}`), ...commands]), []);

  const begun = await assertCallsEnded(site, await site.audit());
  const ids = new Set(begun.map((record) => record.call_id));
  const lines = new Set(begun.map((record) => record.tool_args.command));
  assert.deepEqual(writes.filter((write) => !ids.has(write._meta['postern/operationId'])), []);
  assert.deepEqual(commands.filter((n) => !lines.has(`echo ${n} >> ran`)), []);
  return { writes: writes.length, commands: commands.length };
}

// Kills one process of each kind in every round.
async function killAtRandom(site, crowd, census, local) {
  const { below, pick } = seeded(SEED);
  let [round, stalled] = [[], null];
  for (let kills = 0; kills < KILLS; kills++) {
    if (!round.length) {
      round = [...KINDS];
      stalled?.child.stdout.destroy();
      stalled = await stall(site);
    }
    const [kind] = round.splice(below(round.length), 1);
    await crowd.progress();
    await sleep(below(100));
    await until(`a ${kind} can be killed`, async () => {
      const found = await census.find(kind);
      const pids = kind === 'server' ? local.pids() : found;
      return pids.length && signal(pick(pids));
    });
  }
  stalled?.child.stdout.destroy();
}

scenario(
  `${KILLS} kills under load lose no record and repeat no write (seed ${SEED})`,
  async (site, context) => {
    const servers = await setUp(site, context);
    const census = new Census(site);
    const crowd = new Crowd(site, { seed: SEED + 1, runs: ['', 'job'], callers: 3, compose });
    await killAtRandom(site, crowd, census, servers.local).finally(() => crowd.stop());
    await census.assertStopLeavesNothing();
    const { writes, commands } = await assertWholeLog(site, servers);
    const remote = servers.remote.sent('tools/call').length;
    assert.ok(remote > 0 && writes > remote && commands > 0, 'one kind of work never arrived');
    context.diagnostic(JSON.stringify({ kills: KILLS, requests: crowd.requests, writes, commands }));
  },
  { timeout: 90_000 + KILLS * 5000 },
);

scenario(
  'no process keeps a descriptor of one that was killed',
  async (site, context) => {
    const { local } = await setUp(site, context);
    await site.serve();
    let n = 0;
    // A call that a kill left in doubt is held if it comes again, so no two are the same.
    const countAfterWork = async () => {
      const agent = await site.agent();
      const works = (name, args) => until(`${name} works`, async () => !(await agent.call(name, args())).isError);
      for (const name of ['local__write', 'remote__write']) await works(name, () => ({ path: `${n++}` }));
      await works('run_command', () => ({ command: `touch ${n++}` }));
      await agent.close();
      const pids = await Promise.all(['supervisor', 'broker', 'auditd'].map((role) => site.pids(role)));
      return pids.map(([pid]) => descriptors(pid));
    };
    const before = await countAfterWork();
    const census = new Census(site);
    const victims = [...KINDS.filter((each) => each !== 'supervisor'), 'monitor', 'init'].reverse();
    for (let kills = 0; kills < Math.max(victims.length, KILLS / 10); kills++) {
      const kind = victims[kills % victims.length];
      for (const victim of kind === 'server' ? local.pids() : await census.find(kind)) signal(victim);
      await countAfterWork();
      await until(`no more are open after a ${kind} was killed`, async () =>
        (await countAfterWork()).every((count, i) => count <= before[i]),
      );
    }
  },
  {
    skip: process.getuid() !== 0 && "only root can list these processes' descriptors",
    timeout: 90_000 + KILLS * 1000,
  },
);

scenario(
  `a stop keeps every record while auditd is stalled and killed (seed ${SEED})`,
  async (site, context) => {
    const servers = await setUp(site, context);
    const { below } = seeded(SEED + 2);
    let answered = 0;
    for (let round = 0; round < Math.max(4, KILLS / 10); round++) {
      const agent = await site.agent();
      assertOk(await agent.call('local__write', { n: round }));
      const [supervisor] = await site.pids('supervisor');
      const auditd = () => descendants(supervisor).find((pid) => procStatus(pid).Name === 'postern-auditd');
      const stalled = auditd();
      process.kill(stalled, 'SIGSTOP');
      const reads = Array.from({ length: 50 + below(200) }, () => agent.call('local__read'));
      (await Promise.all(reads)).forEach((result) => assertOk(result));
      answered += reads.length + 1;

      let stopped = false;
      const stop = site.run(['stop']).finally(() => (stopped = true));
      await sleep(100 + below(300));
      assert.ok(!stopped, 'the stop did not wait');
      process.kill(stalled, round % 2 ? 'SIGCONT' : 'SIGKILL');
      for (let kills = below(3); kills > 0; kills--) {
        await sleep(below(60));
        const next = auditd();
        if (next) signal(next);
      }
      const { code, output } = await stop;
      assert.equal(code, 0, output);
    }
    assert.equal((await site.audit('call')).length, answered);
    assert.deepEqual(await site.audit('gap'), []);
    await assertWholeLog(site, servers);
  },
  { timeout: 90_000 + KILLS * 500 },
);

scenario('on a full disk nothing is sent unrecorded, and nothing is lost', async (site, context) => {
  const disk = await mountSmallDisk(site, context);
  const servers = await setUp(site, context);
  const agent = await site.agent();
  let n = 0;
  const write = () => agent.call('local__write', { n: n++, padding: 'x'.repeat(8000) });
  assertOk(await write());

  const filler = path.join(disk, 'filler');
  assert.throws(() => fs.writeFileSync(filler, Buffer.alloc(8 * MIB)), { code: 'ENOSPC' });
  const refusal = await until('a write is refused', () => write().then((r) => r.isError && r));
  assertStatus(refusal, 'failed', false, /cannot write its audit log/);
  assertStatus(await agent.call('local__read'), 'failed', false, /Free some space/);
  assert.equal((await site.status()).audit.state, 'full');

  fs.rmSync(filler);
  await until('writes work again', async () => !(await write()).isError);
  assert.equal((await site.audit('call')).length, n + 1);
  await assertWholeLog(site, servers);
});

scenario('a stop on a disk that stays full fails, and the log shows the gap', async (site, context) => {
  const disk = await mountSmallDisk(site, context);
  await setUp(site, context);
  const agent = await site.agent();
  assertOk(await agent.call('local__write'));
  const filler = path.join(disk, 'filler');
  assert.throws(() => fs.writeFileSync(filler, Buffer.alloc(8 * MIB)), { code: 'ENOSPC' });
  await until('reads are refused', async () => (await agent.call('local__read', { pad: 'x'.repeat(8000) })).isError);

  const stop = await site.run(['stop']);
  assert.equal(stop.code, 1);
  assert.match(stop.stderr, /waiting for the last records.*Free some space[^]*has a gap/);
  // The stop has freed the journals, and whatever the sandboxes had set aside.
  assert.throws(() => fs.appendFileSync(filler, Buffer.alloc(8 * MIB)), { code: 'ENOSPC' });
  const doctor = await site.run(['doctor', '--json']);
  assert.deepEqual([doctor.code, JSON.parse(doctor.stdout).audit.state], [1, 'full']);
  fs.rmSync(filler);
  assert.match(await site.ok(['audit', 'verify']), /Gap before record \d+.*gave up at a stop/);
});
