// The monitor makes a sandbox's changes, and a program cannot tell.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { BUILD, FIXTURES, assert, descendants, procStatus, scenario, until } from '../harness/index.js';
import { inside } from '../harness/inside.js';
import { noTruncateRule } from '../harness/kernel.js';

const FILE_CALLS = path.join(BUILD, 'tests/monitor-file_calls');
const without = (...features) => [path.join(BUILD, 'tests/launcher-without'), ...features, '--'];
const noNamespaces = spawnSync('unshare', ['-Urm', 'true']).status !== 0 && 'this machine refuses user namespaces';
const { losses } = JSON.parse(spawnSync(path.join(BUILD, 'bin/postern'), ['doctor', '--json']).stdout);
const noMonitor = JSON.stringify(losses).match(/no monitor[^"]*/)?.[0];

// MONITOR_SEED and MONITOR_CALLS make it a longer hunt.
const SEED = process.env.MONITOR_SEED ?? '1';
const CALLS = process.env.MONITOR_CALLS ?? '1200';

function setUp(site, through = []) {
  site.workspace = site.folder('home/app');
  site.through = through;
  site.fullMode();
  site.configure({ commands: { sandbox: { read: [site.folder('scripts')] } } });
  fs.copyFileSync(FILE_CALLS, path.join(site.root, 'scripts/file-calls'));
  fs.copyFileSync(path.join(FIXTURES, 'monitor/special_calls.py'), path.join(site.root, 'scripts/special.py'));
}

// Some folders end up read-only, and an ordinary user could not remove what is in them.
const unlock = (site) => execFileSync('chmod', ['-R', 'u+rwX', site.workspace, site.folder('plain'), path.join(site.state, 'homes')]);

// The script must print the same in a new folder outside, and in each of these in the sandbox.
async function assertSame(site, script, folders) {
  const fresh = (folder) => `cd "$(mktemp -d -p ${folder})"`;
  const options = { env: site.env, encoding: 'utf8', maxBuffer: 1 << 30 };
  const expected = execFileSync('sh', ['-ec', `${fresh(site.folder('plain'))}; ${script}`], options).split('\n');
  for (const folder of folders) {
    await inside(site, `exec >output; ${fresh(folder)}; ${script}`);
    unlock(site);
    const got = site.read('output').split('\n');
    const first = expected.findIndex((line, index) => line !== got[index]);
    assert.equal(got[first], expected[first], `in ${folder}, line ${first + 1}`);
    assert.equal(got.length, expected.length);
  }
  return expected;
}

async function monitorOf(site) {
  const [launcher] = await site.pids('launcher');
  return descendants(launcher).find((pid) => procStatus(pid).Name === 'postern-monitor');
}

for (const namespaces of [true, false]) {
  const name = namespaces ? 'with namespaces' : 'without namespaces';
  const skip = noMonitor ?? (namespaces && noNamespaces);

  scenario(`the monitor ${name}`, async (site, context) => {
    setUp(site, namespaces ? [] : without('namespaces'));
    const scripts = path.join(site.root, 'scripts');
    const env = `${namespaces ? '' : 'NO_SOCKETS=1'} ${noTruncateRule ? 'NO_TRUNCATE_RULE=1' : ''}`;

    await context.test("random calls, in threads and under signals, have the kernel's results", async () => {
      const script = `${env} ${scripts}/file-calls . ${SEED} ${CALLS} 3`;
      const lines = await assertSame(site, script, namespaces ? ['.', '/postern-home'] : ['.']);
      assert.ok(lines.filter((line) => line.endsWith('= ok')).length > CALLS / 3);
    });

    await context.test('so do the calls that are hard to make for another process', async () => {
      const lines = await assertSame(site, `${env} python3 ${scripts}/special.py`, ['.']);
      assert.ok(lines.includes("signal_interrupts_that_wait (-1, 'EINTR')"), lines.join('\n'));
    });

    await context.test('modes and times change only where files may be written', async () => {
      const file = site.write(`${scripts}/read-only`, '', 0o644);
      const before = fs.statSync(file).ctimeMs;
      await inside(
        site,
        `ln -s ${file} link; no 'chmod 600 link'; no 'touch -c link'; no 'chmod 600 /dev/fd/5 5<link'
         no 'python3 -c "import os; os.truncate(\\"link\\", 1)"'
         touch own $TMPDIR/own; chmod 600 own $TMPDIR/own`,
      );
      assert.equal(fs.statSync(file).ctimeMs, before);
    });

    await context.test('no second name leads out of the workspace, and it cannot be moved', async () => {
      await inside(
        site,
        `echo a >file; no 'ln file $TMPDIR/file'; no 'ln file $HOME/.file'
         echo b >$TMPDIR/moved; mv $TMPDIR/moved .; no 'mv ${site.home} ${site.root}/elsewhere'`,
      );
      assert.equal(site.read('moved'), 'b\n');
    });

    await context.test('it is confined, and out of the reach of its sandbox', async () => {
      const { CapEff, NoNewPrivs, Seccomp, NSpid } = procStatus(await monitorOf(site));
      assert.deepEqual([NoNewPrivs, Seccomp], ['1', '2']);
      const tracing = 1 << 19;
      assert.equal(parseInt(CapEff, 16), namespaces ? tracing : 0);
      const pid = NSpid.split(/\s+/).at(-1);
      const { landlock_abi: abi } = await site.json(['doctor']);
      await inside(
        site,
        `grep -q postern-monitor /proc/${pid}/comm; ${abi >= 6 ? `no 'kill -0 ${pid}'` : ''}
         no 'head -c 1 /proc/${pid}/environ'; no 'readlink /proc/${pid}/fd/3'
         no 'touch /proc/${pid}/root${site.workspace}/through'`,
      );
      assert.ok(!site.exists('through'));
    });

    await context.test('when it dies, its sandbox ends, and the next command gets a new one', async () => {
      const first = await monitorOf(site);
      const running = site.run(['exec', '--', 'touch started; sleep 600']);
      await until('the command runs', () => site.exists('started'));
      process.kill(first, 'SIGKILL');
      const { code, output } = await running;
      assert.notEqual(code, 0);
      assert.match(output, /monitor was killed|first process was killed/);
      await inside(site, 'touch again');
      assert.notEqual(await monitorOf(site), first);
    });
  }, { skip });
}

scenario('a signal does not fail a call that has to wait for the monitor', async (site) => {
  setUp(site);
  const script = site.write(`${site.root}/scripts/waiting.py`, `import os, signal, time
signals = []
signal.signal(signal.SIGALRM, lambda *_: signals.append(1))
open('ready', 'w').close()
while not os.path.exists('go'): time.sleep(0.01)
if not os.fork(): os._exit(os.mkdir('first') or 0)
time.sleep(0.1)
print('calling', flush=True)
signal.setitimer(signal.ITIMER_REAL, 0.7)
os.mkdir('second')
assert signals
`);
  const command = site.spawn(['exec', '--', `python3 ${script}`]);
  await until('it runs', () => site.exists('ready'));
  // Monitors take turns by a lock on this file, so the first call keeps this one busy.
  const turns = path.join(site.state, `journal/${process.getuid()}/reviewed-1`);
  const holder = spawn('python3', ['-uc', `import fcntl; f = open('${turns}', 'r+'); fcntl.lockf(f, fcntl.LOCK_EX, 1); print(); input()`]);
  await once(holder.stdout, 'data');
  site.write('go', '');
  const ended = once(command, 'exit');
  await once(command.stdout, 'data');
  await sleep(1500);
  holder.stdin.end('\n');
  assert.deepEqual([(await ended)[0], site.exists('first'), site.exists('second')], [0, true, true]);
}, { skip: noMonitor });

scenario('where there can be no monitor, doctor and the log say so, and commands still write', async (site) => {
  setUp(site, without('listener'));
  assert.match((await site.run(['doctor'])).output, /no monitor: /);
  await inside(site, 'echo written >file');
  execFileSync('chmod', ['-R', 'u+rwX', path.join(site.state, 'homes')]);
  assert.equal(site.read('file'), 'written\n');
  assert.equal(await monitorOf(site), undefined);
  assert.match(JSON.stringify(await site.audit()), /no monitor: /);
});
