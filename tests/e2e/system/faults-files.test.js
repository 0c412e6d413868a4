// Commands, jobs and pushes change a repository while their sandbox's processes are killed, stalled and stopped.
// Then the run is undone while that is killed too. FAULT_SEED and FAULT_KILLS: see `./dev faults`.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { Census, Crowd, SEED, assertCallsEnded, repeated } from '../harness/faults.js';
import { assert, assertOk, descendants, scenario, until } from '../harness/index.js';
import { mountSmallDisk, mountsMissing } from '../harness/mounts.js';
import { alive, signal } from '../harness/processes.js';
import { seeded } from '../harness/random.js';
import { treeOf } from '../harness/trees.js';

const KILLS = Number(process.env.FAULT_KILLS ?? 20);
// None of these may cost the log a record.
const MILD = ['shell', 'shell', 'courier', 'git helper', 'auditd', 'stall monitor', 'stall auditd', 'stop'];
// These may, and then the log must show a gap.
const HARSH = ['monitor', 'monitor', 'monitor', 'init', 'init', 'launcher', 'launcher', 'broker', 'reviewer', 'supervisor'];
const UNDO_KILLS = 3;
const [FOLDERS, FILES] = [4, 8];

function edit(n, { below, pick }) {
  const file = () => `d${below(FOLDERS)}/f${below(FILES)}`;
  return pick([
    `echo ${n} > ${file()}`,
    `echo ${n} >> ${file()}`,
    `echo ${n} > new${n} && mv new${n} ${file()}`,
    `mv ${file()} ${file()}`,
    `rm ${file()}`,
    `chmod ${pick([600, 644, 755])} ${file()}`,
    `mkdir -p made${n}/deep && ln -s ../../d0 made${n}/deep/link`,
    `mv d${below(FOLDERS)} moved${n} && mkdir -p d0 d1 d2 d3`,
  ]);
}

function compose(n, random) {
  const roll = random.below(10);
  const start = `echo ${n} >> ran`;
  if (roll < 2) return ['run_command', { command: `${start}; git push -q origin HEAD:refs/heads/b${n}` }];
  const edits = `${edit(n, random)}; ${edit(n, random)}`;
  if (roll > 2) return ['run_command', { command: `${start}; ${edits}; true` }];
  const command = `${start}; exec > job${n}; for i in 1 2 3; do echo $i; ${edits}; sleep 0.1; done`;
  return ['run_command', { command, background: true }];
}

// A repository, and a remote that notes each ref that reaches it. Returns the path of those notes.
async function setUp(site) {
  const remote = site.folder('remote.git');
  const git = (script) => execFileSync('sh', ['-ec', script], { cwd: site.workspace, env: { ...site.env, HOME: site.home } });
  for (let i = 0; i < FOLDERS * FILES; i++) site.write(`d${i % FOLDERS}/f${Math.floor(i / FOLDERS)}`, `old ${i}\n`);
  site.write(`${site.home}/.gitconfig`, '[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = trunk\n');
  git(`git init -q --template=; git commit -q --allow-empty -m first
       git clone -q --bare . ${remote}; git remote add origin ${remote}`);
  // The pause keeps a push's processes around for long enough to be hit.
  site.write(`${remote}/hooks/pre-receive`, '#!/bin/sh\ncat >> received; sleep 0.2\n', 0o755);
  site.addRules({ effect: 'allow', server: 'postern', tool: 'run_command' });
  await site.run(['exec', '--', 'git', 'push', 'origin', 'HEAD:refs/heads/asked']);
  await site.approve((await site.pending())[0].id, 'workspace');
  site.fullMode();
  await site.ok(['stop']);
  return site.write(`${remote}/received`, '');
}

// Returns how many processes it killed.
async function strike(site, census, fault, { below, pick }) {
  if (fault === 'stop') {
    await site.ok(['stop']);
    return 0;
  }
  const stalls = fault.startsWith('stall ');
  const victim = await until(`there is a victim for: ${fault}`, async () => {
    const pid = pick(await census.find(fault.replace('stall ', '')));
    return pid && signal(pid, stalls ? 'SIGSTOP' : 'SIGKILL') && pid;
  });
  if (!stalls) return 1;
  await sleep(below(300));
  signal(victim, 'SIGCONT');
  return 0;
}

// The paths that differ between two trees, and that are neither among `listed` nor in a folder that is.
function unlisted(site, before, after, listed) {
  const known = new Set(listed.map((name) => path.relative(site.workspace, name)));
  const covered = (name) => name !== '.' && (known.has(name) || covered(path.dirname(name)));
  return Object.keys({ ...before, ...after }).filter((name) => before[name] !== after[name] && !covered(name));
}

const pathsOf = (changes) => changes.flatMap((change) => [change.path, ...(change.from ? [change.from] : [])]);

// Kills `postern undo`, its worker or both, a few times. Returns how often one of them was still there.
async function undoUnderFire(site, run, before, after, { below }) {
  let kills = 0;
  for (let i = 0; i < UNDO_KILLS && !isDeepStrictEqual(treeOf(site.workspace), before); i++) {
    const undo = site.spawn(['undo', '--yes', run]);
    const closed = once(undo, 'close');
    undo.stdout.resume();
    // From its first step on.
    const watcher = fs.watch(site.workspace);
    await Promise.race([once(watcher, 'change'), closed]).finally(() => watcher.close());
    const workers = descendants(undo.pid);
    await sleep(below(4));
    const victims = [[undo.pid], workers, workers, [undo.pid, ...workers]][below(4)];
    if (victims.filter((pid) => alive(pid) && signal(pid)).length) kills++;
    await closed;
    await site.run(['undo', run]); // which rolls back what was cut short, and does no more unasked
    const tree = treeOf(site.workspace);
    if (!isDeepStrictEqual(tree, before)) assert.deepEqual(tree, after, `${run}: an undo was left half done`);
  }
  if (!isDeepStrictEqual(treeOf(site.workspace), before)) await site.ok(['undo', '--yes', run]);
  assert.deepEqual(treeOf(site.workspace), before, `${run}: the undo did not give back the tree`);
  return kills;
}

// One run: its work under these faults, and its undo.
async function round(site, census, { run, first, faults, random }) {
  const before = treeOf(site.workspace);
  const crowd = new Crowd(site, { seed: random.below(2 ** 31), runs: [run], callers: 1, compose, first });
  let kills = 0;
  try {
    while (faults.length) {
      await crowd.progress();
      await sleep(random.below(40));
      kills += await strike(site, census, faults.splice(random.below(faults.length), 1)[0], random);
    }
  } finally {
    await crowd.stop();
  }
  await census.assertStopLeavesNothing();
  const after = treeOf(site.workspace);
  const { changes } = await site.json(['changes', run]);
  assert.deepEqual(unlisted(site, before, after, pathsOf(changes)), [], `${run}: changes that the journal lacks`);
  const commands = site.read('ran').match(/\d+/g);
  kills += await undoUnderFire(site, run, before, after, random);
  return { run, before, after, commands, kills, requests: crowd.requests, changes: changes.length };
}

function assertRecorded(site, records, { run, before, after, mild }) {
  const own = records.filter((record) => record.session_id === run);
  const end = own.findLast(({ event }) => event === 'call').seq;
  const next = records.find(({ seq, event }) => seq > end && event === 'undo').seq;
  const gaps = records.filter(({ seq, event }) => event === 'gap' && seq > own[0].seq && seq < next);
  if (mild) assert.deepEqual(gaps, [], `${run}: a gap`);
  const listed = pathsOf(own.flatMap((record) => (record.event === 'change' ? record.changes : [])));
  if (!gaps.length) assert.deepEqual(unlisted(site, before, after, listed), [], `${run}: changes that the log lacks`);
}

scenario(
  `${KILLS} kills in sandboxes and undos lose no change, and repeat no command or push (seed ${SEED})`,
  async (site, context) => {
    const received = await setUp(site);
    const [census, random, rounds] = [new Census(site), seeded(SEED), []];
    const total = (key) => rounds.reduce((sum, each) => sum + each[key], 0);
    while (total('kills') < KILLS) {
      const mild = rounds.length % 4 === 0;
      const faults = mild ? [...MILD] : [...MILD, ...HARSH];
      const plan = { run: `round-${rounds.length}`, first: total('requests'), faults, random };
      rounds.push({ mild, ...(await round(site, census, plan)) });
    }
    await census.assertStopLeavesNothing();

    const records = await site.audit();
    const begun = await assertCallsEnded(site, records);
    const numbers = new Set(begun.map((record) => record.tool_args.command.split(' ')[1]));
    const commands = rounds.flatMap((each) => each.commands);
    assert.deepEqual(repeated(commands), []);
    assert.deepEqual(commands.filter((n) => !numbers.has(n)), []);

    const pushes = fs.readFileSync(received, 'utf8').match(/refs\/\S+/g);
    const allowed = records.filter((record) => record.event === 'git' && record.allowed);
    const refs = new Set(allowed.flatMap((record) => record.refs ?? []).map((line) => line.split(':')[0]));
    assert.deepEqual(repeated(pushes), []);
    assert.deepEqual(pushes.filter((ref) => !refs.has(ref)), []);

    for (const each of rounds) assertRecorded(site, records, each);
    const counts = { commands: commands.length, pushes: pushes.length, changes: total('changes'), undos: rounds.length };
    context.diagnostic(JSON.stringify({ kills: total('kills'), requests: total('requests'), ...counts }));
  },
  { timeout: 90_000 + KILLS * 5000 },
);

scenario(
  `a disk that fills during work or an undo loses no file (seed ${SEED})`,
  async (site, context) => {
    const filler = path.join(await mountSmallDisk(site, context), 'filler');
    const random = seeded(SEED);
    // The journal gets this little room, and the log what its files already have.
    const leave = (bytes) => {
      assert.throws(() => fs.writeFileSync(filler, Buffer.alloc(8 << 20)), { code: 'ENOSPC' });
      fs.truncateSync(filler, fs.statSync(filler).size - bytes);
    };
    const names = Array.from({ length: 20 }, (_, i) => `f${i}`);
    for (const name of names) site.write(name, name.repeat(10_000));
    site.fullMode();
    const before = treeOf(site.workspace);
    for (let count = 0; count < Math.max(2, KILLS / 50); count++) {
      const run = `full-${count}`;
      const agent = await site.agent({ run });
      const working = agent.command(`echo > started; until test -e go; do sleep 0.02; done
        for f in ${names.join(' ')}; do ${random.pick(['rm $f', 'yes | head -c 30000 > $f'])}; done`);
      await until('the command runs', () => site.exists('started'));
      leave(random.below(200_000));
      const go = site.write('go', '');
      assert.match(JSON.stringify(await working), /No space left on device|goes on writing is killed/);
      fs.rmSync(filler);
      fs.rmSync(go);
      await until('calls work again', async () => !(await agent.command(`true ${random.below(1e9)}`)).isError);
      await agent.close();

      const after = treeOf(site.workspace);
      leave(random.below(60_000));
      const { code, output } = await site.run(['undo', '--yes', run]);
      fs.rmSync(filler);
      await until('the log is well', async () => (await site.status()).audit.state === 'ok');
      if (code) await site.run(['undo', run]);
      assert.deepEqual(treeOf(site.workspace), code ? after : before, output);
      if (code) await site.ok(['undo', '--yes', run]);
      assert.deepEqual(treeOf(site.workspace), before);
    }
    assertOk(await (await site.agent()).command('true'));
    await assertCallsEnded(site, await site.audit());
  },
  { skip: mountsMissing(), timeout: 90_000 + KILLS * 500 },
);
