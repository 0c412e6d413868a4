// `postern undo`, and the journal that it rests on.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { HookCaller, assertBlocked } from '../harness/hook.js';
import { assert, assertOk, descendants, scenario, until } from '../harness/index.js';
import { Job } from '../harness/jobs.js';
import { mounting, mountsMissing } from '../harness/mounts.js';
import { seeded } from '../harness/random.js';
import { NEEDS_USERS, Service } from '../harness/service.js';
import { treeOf } from '../harness/trees.js';

const MIB = 2 ** 20;
const sh = (site, run, command) => site.ok(['exec', '--run', run, '--', command]);
const outside = (site, command) => execFileSync('sh', ['-ec', command], { cwd: site.workspace }).toString();
const at = (site, name) => path.join(site.workspace, name);

async function refused(site, args, why) {
  const before = treeOf(site.workspace);
  const { code, output } = await site.run(['undo', ...args]);
  assert.equal(code, 1, output);
  assert.match(output, why);
  assert.deepEqual(treeOf(site.workspace), before);
}

scenario('undo shows its plan, asks, restores .git, and is recorded', async (site) => {
  site.fullMode();
  site.write('README.md', 'committed\n');
  const git = 'git -c user.name=a -c user.email=a@example.com';
  outside(site, `git init -q; git add .; ${git} commit -qm one; echo uncommitted > README.md`);
  const before = treeOf(site.workspace);
  await sh(site, 'r', `git checkout -- README.md && echo x > new && git add new && ${git} commit -qm two`);
  const after = treeOf(site.workspace);

  await refused(site, [], /restore +README.md\n +remove +new\n +within +\.git\/[^]*repeat with --yes/);
  const { steps, conflicts } = await site.json(['undo', '--dry-run', '--', 'new']);
  assert.deepEqual([steps, conflicts], [[{ action: 'remove', path: at(site, 'new') }], 0]);
  assert.deepEqual(treeOf(site.workspace), after);

  const terminal = await site.terminal(['undo']);
  await terminal.shows(/Undo this\? \[y\/N\]/);
  await terminal.press('y', 'Enter');
  const done = await site.recorded('undo', 2);
  assert.deepEqual(treeOf(site.workspace), before);
  const [begun] = await site.audit('undo');
  assert.deepEqual([begun.action, begun.of, done.action], ['begin', 'r', 'done']);
  assert.ok(begun.side_effect.target.includes(at(site, 'README.md')));
  assert.match(await site.ok(['undo', '--yes']), /Nothing to undo in run r/);
  await site.ok(['undo', '--yes', done.call_id]);
  assert.deepEqual(treeOf(site.workspace), after);
});

scenario("a person's edits are never overwritten or removed unasked", async (site) => {
  site.fullMode();
  for (const name of ['edited', 'between', 'deleted', 'calm', 'linked/file']) site.write(name, 'old\n');
  const elsewhere = site.folder('elsewhere');
  await sh(site, 'r', 'echo a | tee edited between calm made; rm deleted linked/file; mkdir new; : > new/a');
  site.write('between', 'mine\n');
  await sh(site, 'r', 'echo b >> between');
  for (const name of ['edited', 'made', 'deleted', 'new/mine']) site.write(name, 'mine\n');
  outside(site, `rmdir linked; ln -s ${elsewhere} linked`);

  await refused(site, ['--yes'], /5 conflicts/);
  const { steps } = JSON.parse((await site.run(['undo', '--json', '--dry-run'])).stdout);
  assert.deepEqual(
    steps.map((step) => `${path.relative(site.workspace, step.path)} ${step.conflict ?? step.action}`),
    [
      'between interrupted',
      'calm restore',
      'deleted occupied',
      'edited edited',
      'linked/file occupied',
      'made edited',
      'new keep',
      'new/a remove',
    ],
  );
  assert.match(await site.ok(['diff', 'r', '--', 'edited']), /\n-old\n\+a\n$/);
  await site.ok(['undo', '--yes', '--', 'calm', 'new']);
  assert.deepEqual([site.read('calm'), fs.readdirSync(at(site, 'new'))], ['old\n', ['mine']]);

  const before = treeOf(site.workspace);
  const { undo_id } = await site.json(['undo', '--yes', '--force']);
  for (const name of ['edited', 'between', 'deleted', 'linked/file']) assert.equal(site.read(name), 'old\n');
  assert.deepEqual([site.exists('made'), fs.readdirSync(elsewhere)], [false, []]);
  await site.ok(['undo', '--yes', undo_id]);
  assert.deepEqual(treeOf(site.workspace), before);
});

scenario("a person's edit is told from the agent's, however soon it follows", async (site) => {
  site.fullMode();
  const names = ['appended', 'saved', 'new-appended', 'new-saved'];
  for (const name of names.slice(0, 2)) site.write(name, 'old\n');
  const job = await Job.start(
    await site.agent({ run: 'r' }),
    `echo 1 > own; echo 2 >> own; ln own twin; echo 3 >> twin
    for name in ${names.join(' ')}; do echo agent > $name; mkdir $name.done; read -r _; done`,
  );
  for (const name of names) {
    for (const due = Date.now() + 20_000; !site.exists(`${name}.done`); await sleep(1)) assert.ok(Date.now() < due);
    if (name.endsWith('appended')) fs.appendFileSync(at(site, name), 'mine\n');
    else fs.renameSync(site.write('../swap', 'mine\n'), at(site, name));
    fs.rmdirSync(at(site, `${name}.done`));
    await job.write('\n');
  }
  await job.ended();
  const { steps } = JSON.parse((await site.run(['undo', '--json', '--dry-run'])).stdout);
  assert.deepEqual(
    steps.map((step) => `${path.basename(step.path)} ${step.conflict ?? step.action}`),
    ['appended edited', 'new-appended edited', 'new-saved edited', 'own remove', 'saved edited', 'twin remove'],
  );
});

scenario("a server's changes are undone, call by call", async (site) => {
  site.fullMode();
  const program = fileURLToPath(import.meta.resolve('@modelcontextprotocol/server-filesystem/dist/index.js'));
  const sandbox = { read: [program.slice(0, program.indexOf('/@modelcontextprotocol'))], write: [site.workspace] };
  site.configure({ mcpServers: { fs: { command: process.execPath, args: [program, site.workspace], sandbox } } });
  for (const name of ['edited', 'folder/file']) site.write(name, 'old\n');
  const agent = await site.agent({ run: 'r' });
  const trees = [];
  for (const [tool, input] of [
    ['write_file', { path: at(site, 'made'), content: 'new' }],
    ['edit_file', { path: at(site, 'edited'), edits: [{ oldText: 'old', newText: 'new' }] }],
    ['move_file', { source: at(site, 'folder'), destination: at(site, 'moved') }],
    ['write_file', { path: at(site, 'moved/file'), content: 'new' }],
  ]) {
    trees.push(treeOf(site.workspace));
    assertOk(await agent.call(`fs__${tool}`, input));
  }
  await site.ok(['undo', '--yes', (await site.audit('call')).at(-1).call_id]);
  assert.deepEqual(treeOf(site.workspace), trees.at(-1));
  await site.ok(['undo', '--yes', 'r']);
  assert.deepEqual(treeOf(site.workspace), trees[0]);

  assertOk(await agent.call('fs__write_file', { path: at(site, 'edited'), content: 'again\n' }));
  fs.appendFileSync(at(site, 'edited'), 'mine\n');
  await refused(site, ['--yes', (await site.audit('call')).at(-1).call_id], /edited has changed since/);
});

scenario('what is written through a descriptor or a mapping that stays open is undone', async (site) => {
  site.fullMode();
  for (const name of ['log', 'mapped']) site.write(name, 'old\n');
  site.write(
    'job.py',
    `import mmap, sys
log = open("log", "a")
with open("mapped", "r+b") as file: mapped = mmap.mmap(file.fileno(), 0)
for line in sys.stdin:
    print(line, file=log, flush=True); mapped[:3] = line[:3].encode(); print("wrote", line, flush=True)
    if line == "end\\n": break`,
  );
  const before = treeOf(site.workspace);
  const job = await Job.start(await site.agent({ run: 'r' }), 'python3 -S job.py');
  for (const word of ['one', 'two', 'end']) {
    await job.write(`${word}\n`);
    await job.shows(new RegExp(`wrote ${word}`));
    await sh(site, 'r', 'sleep 0.05');
  }
  await job.ended();
  assert.equal(site.read('mapped'), 'end\n');
  await site.ok(['undo', '--yes', 'r']);
  assert.deepEqual(treeOf(site.workspace), before);
});

scenario('the journal keeps within undo.bytes, and a change that it cannot keep is refused', async (site) => {
  site.fullMode();
  site.configure({ undo: { bytes: 4 * MIB } });
  const fill = (name, kib) => `head -c ${kib}K /dev/urandom > ${name}`;
  outside(site, [fill('old', 1500), fill('first', 900), fill('next', 2000), fill('huge', 5000)].join(';'));
  outside(site, 'echo start > sparse; truncate -s 5G sparse; echo end >> sparse');
  const first = fs.readFileSync(at(site, 'first'));

  const denied = await site.run(['exec', '--', 'rm -f huge']);
  assert.deepEqual([denied.code, site.exists('huge')], [1, true]);
  assert.match(denied.output, /undo\.bytes/);
  await sh(site, 'moves', 'mv huge moved; chmod 600 moved; rm sparse');
  await site.ok(['undo', '--yes']);
  assert.equal(outside(site, 'head -c 6 sparse; tail -c 4 sparse; stat -c %s huge'), 'start\nend\n5120000\n');
  assert.ok(fs.statSync(at(site, 'sparse')).blocks < 100);
  fs.rmSync(at(site, 'sparse'));

  // Versions in between go first, and then the oldest run.
  await sh(site, 'older', 'rm old');
  for (let i = 0; i < 5; i++) await sh(site, 'newer', fill('first', 900));
  await site.ok(['undo', '--dry-run', 'older']);
  await sh(site, 'newer', 'rm next');
  assert.ok(parseInt(outside(site, `du -sk ${site.state}/journal`)) < 4 * 1024 + 100);
  await refused(site, ['--yes', 'older'], /no call or run|does not have its old content/);
  outside(site, fill('first', 3000));
  await site.ok(['undo', '--yes', '--force', 'newer']);
  assert.deepEqual([fs.readFileSync(at(site, 'first')).equals(first), site.exists('next')], [true, true]);

  await site.ok(['stop']);
  site.configure({ undo: { days: 1e-7 } });
  await sh(site, 'last', 'true');
  await site.ok(['stop']); // a monitor expires runs soon after its start, or else as it ends
  await refused(site, ['--yes', 'moves'], /no call or run/);
});

scenario('what an undo removes is moved into the journal, comes back, and is evicted like the rest', async (site) => {
  site.fullMode();
  site.configure({ undo: { bytes: 8 * MIB } });
  const empty = treeOf(site.workspace);
  await sh(site, 'r', `mkdir d; seq 9 > d/small; chmod 751 d/small; head -c ${5 * MIB} /dev/urandom > large; echo 1 > open`);
  const [made, inode] = [treeOf(site.workspace), fs.statSync(at(site, 'large')).ino];
  const inJournal = () => outside(site, `find ${site.state}/journal -inum ${inode} -path '*/moved/*'`) !== '';
  const writer = fs.openSync(at(site, 'open'), 'a');
  const { undo_id: first } = await site.json(['undo', '--yes']);
  fs.writeSync(writer, 'too late\n');
  fs.closeSync(writer);
  assert.deepEqual([treeOf(site.workspace), inJournal()], [empty, true]);
  assert.match(await site.ok(['diff', first, '--', 'd/small']), /^-9$/m);
  await site.ok(['undo', '--yes', first]);
  assert.deepEqual(treeOf(site.workspace), made);

  await sh(site, 'next', 'rm large');
  assert.ok(!inJournal());
});

scenario('a person can allow a change that cannot be undone, and undo then says so', async (site) => {
  site.configure({ undo: { bytes: MIB } });
  site.addRules({ effect: 'allow', command: ['truncate'] });
  site.write('huge', Buffer.alloc(2 * MIB, 'x'));
  const command = ['exec', '--', 'truncate -s 1 huge'];
  assert.equal((await site.run(command)).code, 1);
  const [request] = await site.pending();
  assert.match(request.reason, /could not be undone/);
  await site.approve(request.id);
  await site.ok(command);
  assert.equal(site.read('huge'), 'x');
  await refused(site, ['--yes'], /huge cannot be restored/);

  // Leave to write a protected file is no leave to lose what it holds.
  site.write('.mcp.json', Buffer.alloc(2 * MIB, ' '));
  site.write('cut.sh', 'truncate -s 1 .mcp.json');
  site.addRules({ effect: 'allow', command: ['sh'] });
  const watcher = await site.terminal(['approve', '--watch']);
  const running = site.run(['exec', '--', 'sh cut.sh']);
  await watcher.shows(/\.mcp\.json/);
  const [leave] = await site.pending();
  await site.approve(leave.id);
  await watcher.shows(/lost for good/);
  assert.equal(fs.statSync(at(site, '.mcp.json')).size, 2 * MIB);
  await site.approve((await site.pending())[0].id);
  assert.equal((await running).code, 0);
});

scenario(
  'a full disk refuses the change, and an undo that meets one changes nothing',
  async (site) => {
    site.fullMode();
    const [journal, work] = [site.folder('state/journal'), site.workspace];
    fs.chmodSync(site.state, 0o700);
    const script = `cd ${work}; postern=$1; head -c 1500K /dev/urandom > big; echo old > small; cp big ../big
      "$postern" exec --run r -- 'echo new > small; echo made > made; rm big'
      cat /dev/zero > ballast || :
      "$postern" undo --yes r || echo "undo: $? $(cat small made) $(ls | xargs)"
      rm ballast; "$postern" undo --yes r > /dev/null; cmp big ../big
      cat /dev/zero > ${journal}/ballast || :
      "$postern" exec -- 'rm big || echo lost > small' || echo "exec: $?"
      cmp big ../big; cat small; "$postern" stop`;
    const disks = `mount -t tmpfs -o size=4m disk ${journal}; mount -t tmpfs -o size=2m disk ${work}`;
    const through = [...mounting(disks), 'sh', '-ec', script, 'sh'];
    const { code, stdout, output } = await site.run([], { through });
    assert.equal(code, 0, output);
    assert.match(stdout, /undo: 1 new\nmade ballast made small\nexec: [1-9]\nold\n/);
    assert.match(output, /nothing was undone.*No space left[^]*cannot write the journal: No space left/);
  },
  { skip: mountsMissing() },
);

scenario('a killed monitor leaves no change without its entry, and a killed undo is whole', async (site) => {
  site.fullMode();
  const random = seeded(16);
  for (let i = 0; i < 300; i++) site.write(`d${i % 10}/f${i}`, `old ${i}\n`);
  const before = treeOf(site.workspace);
  const wreck = `import os
for i in range(10 ** 9):
    name = f"d{i % 10}/f{i % 300}"
    if i % 3: open(name, "w").write(f"new {i}")
    elif os.path.exists(name): os.rename(name, name + ".moved")
    os.rename(f"d{i % 10}", "away"); os.rename("away", f"d{i % 10}")
    if i == 150: print("going", flush=True)`;
  const named = (pid, name) => fs.readFileSync(`/proc/${pid}/comm`, 'utf8').startsWith(name);
  const kill = (pid) => {
    try {
      process.kill(pid, 'SIGKILL');
    } catch (error) {
      assert.equal(error.code, 'ESRCH');
    }
  };
  for (let round = 0; round < 3; round++) {
    const command = site.spawn(['exec', '--run', `r${round}`, '--', 'python3', '-Sc', wreck, `${round}`]);
    const ended = once(command, 'close');
    await Promise.race([once(command.stdout, 'data'), ended.then(() => assert.fail('it ended too soon'))]);
    const [supervisor] = await site.pids('supervisor');
    await sleep(random.below(20));
    for (const pid of descendants(supervisor).filter((each) => named(each, 'postern-monitor'))) kill(pid);
    await ended;
    const wrecked = treeOf(site.workspace);
    const gaps = await site.audit('gap');
    assert.deepEqual([gaps.length, gaps[round].reason, gaps[round].session_id], [round + 1, 'process_lost', `r${round}`]);

    // The command and its worker, once that has begun.
    const undo = site.spawn(['undo', '--yes', `r${round}`]);
    const closed = once(undo, 'close');
    undo.stdout.resume();
    let workers = [];
    while (undo.exitCode === null && !(workers = descendants(undo.pid).filter((each) => {
      try { return named(each, 'postern\n'); } catch { return false; }
    })).length) await sleep(0);
    await sleep(random.below(15));
    for (const pid of [...(round ? [undo.pid] : []), ...(round === 1 ? [] : workers)]) kill(pid);
    await closed;
    await site.run(['undo', `r${round}`]);
    const tree = JSON.stringify(treeOf(site.workspace));
    assert.ok([before, wrecked].some((whole) => JSON.stringify(whole) === tree), `round ${round}`);
    await site.ok(['undo', '--yes', `r${round}`]);
    assert.deepEqual(treeOf(site.workspace), before);
  }
});

scenario('a killed launcher leaves a gap in the log, and a sandbox that ends in order leaves none', async (site) => {
  site.fullMode();
  await site.ok(['run', '--', 'sh', '-c', 'echo 1 > f; sleep 60 &']);
  await sh(site, 'stopped', 'sleep 60 > /dev/null 2>&1 &');
  await site.ok(['stop']);
  assert.deepEqual(await site.audit('gap'), []);

  const command = site.spawn(['exec', '--run', 'r', '--', 'echo 2 > f; echo going; sleep 60']);
  const ended = once(command, 'close');
  await once(command.stdout, 'data');
  const [supervisor] = await site.pids('supervisor');
  const launcher = descendants(supervisor).find((pid) =>
    fs.readFileSync(`/proc/${pid}/stat`, 'utf8').match(`\\(postern-launche\\) . ${supervisor} `),
  );
  process.kill(launcher, 'SIGKILL');
  await ended;
  assert.match((await site.recorded('gap')).message, /launcher/);
});

scenario("an agent's own file tool is journaled behind a hook, and its shell cannot undo", async (site) => {
  site.fullMode();
  site.configure({ undo: { bytes: MIB } });
  const claude = new HookCaller(site, 'claude');
  const announce = (name, content) => claude.ask('Write', { file_path: at(site, name), content });
  for (const name of ['kept', 'declined']) site.write(name, 'old\n');
  site.write('huge', Buffer.alloc(2 * MIB, 'x'));
  const before = treeOf(site.workspace);
  assertBlocked(await announce('huge', ''), /undo\.bytes/);
  for (const name of ['kept', 'new/deep/file']) {
    assert.equal((await announce(name, 'agent\n')).code, 0);
    site.write(`${name}~`, 'agent\n');
    fs.renameSync(at(site, `${name}~`), at(site, name));
  }
  assert.equal((await site.json(['changes'])).changes.length, 4);
  await site.recorded('change', 2);
  const [call] = (await site.audit('call')).filter((each) => JSON.stringify(each).includes(at(site, 'kept')));
  const record = (await site.audit('change')).find((each) => each.call_id === call.call_id);
  const [old, now] = ['old\n', 'agent\n'].map((text) => createHash('sha256').update(text).digest('hex'));
  assert.deepEqual(record.changes, [{ op: 'modify', path: at(site, 'kept'), before: old, after: now }]);
  assert.deepEqual([record.agent, record.session_id], ['claude', call.session_id]);

  const inside = await claude.shell(`${site.bin}/postern undo --yes`);
  assert.notEqual(inside.code, 0);
  assert.equal(site.read('kept'), 'agent\n');
  await site.ok(['undo', '--yes']);
  assert.deepEqual(treeOf(site.workspace), before);

  await announce('declined', 'agent\n');
  site.write('declined', 'the person, after saying no\n');
  await refused(site, ['--yes'], /declined has changed since/);
});

scenario('no sandbox can read the journal or undo, and a newer format is refused', async (site) => {
  site.fullMode();
  site.write('file', 'old\n');
  const undo = `echo new > file; ls ${site.state}/journal/*; ${site.bin}/postern undo --yes`;
  const agent = await site.run(['run', '--', 'sh', '-c', undo]);
  assert.match(agent.stderr, /ls: cannot [^]*a person can do this/);
  site.configure({ commands: { sandbox: false } });
  assert.match((await site.run(['exec', '--', `${site.bin}/postern undo --yes`])).output, /only a person/);
  assert.equal(site.read('file'), 'new\n');

  const own = path.join(site.state, `journal/${process.getuid()}`);
  assert.equal(fs.statSync(own).mode & 0o777, 0o700);
  await site.ok(['undo', '--dry-run']);
  const log = fs.readdirSync(own, { recursive: true }).find((name) => name.endsWith('/log'));
  const first = fs.readFileSync(path.join(own, log));
  fs.writeFileSync(path.join(own, log), first.fill(1, 8, 9)); // a command's log is the same in version 1
  assert.deepEqual((await site.json(['undo', '--dry-run'])).steps, [{ action: 'restore', path: at(site, 'file') }]);
  fs.writeFileSync(path.join(own, log), 'PSTNJRNL\x03\0\0\0\0\0\0\0');
  await refused(site, ['--yes'], /needs a newer Postern/);
});

scenario(
  'each user of the system service has a journal of their own',
  async (site) => {
    const service = new Service(site);
    const [ann, bob] = [service.user('ann'), service.user('bob')];
    site.fullMode();
    await service.start();
    const file = path.join(ann.workspace, 'file');
    await ann.ok(['exec', '--run', 'one', '--', 'echo one > file']);
    const event = new HookCaller(site, 'claude').event('Write', { file_path: file, content: 'two' });
    await ann.ok(['hook', 'claude'], { input: event });
    fs.writeFileSync(file, 'two');
    assert.equal(bob.can('ls', `/var/lib/postern/journal/${ann.uid}`), false);
    await ann.ok(['undo', '--yes']);
    assert.equal(fs.readFileSync(file, 'utf8'), 'one\n');
    await site.ok(['undo', '--yes', 'one'], { cwd: ann.workspace, through: service.through });
    await until('root has undone the run', () => !fs.existsSync(file));
    assert.equal(fs.readdirSync(`${site.state}/journal/${ann.uid}`, { recursive: true })
      .filter((name) => fs.lstatSync(`${site.state}/journal/${ann.uid}/${name}`).uid !== ann.uid).length, 0);
  },
  NEEDS_USERS,
);
