// What the monitor costs, against the same work with no sandbox. See docs/internals/performance.md.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { REPOSITORY, Site, assert, descendants, procStatus } from '../e2e/harness/index.js';
import { inTurns, median, printTable, program } from './contenders.js';

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);
const SMALL_FILES = program('monitor-small_files');

const rows = [['Work', 'Postern', 'No sandbox', 'Figure', 'Target', 'Met']];
const figure = (value) => Number(value.toPrecision(3)).toLocaleString('en');

function report(work, postern, plain, value, target) {
  rows.push([work, figure(postern), plain ? figure(plain) : '', figure(value), `≤ ${target}`, value <= target ? 'yes' : 'no']);
}

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

const plainly = (site, command, env = { ...site.env, HOME: site.home }) =>
  execFileSync('bash', ['-c', command], { cwd: site.workspace, env, stdio: 'pipe' });

// It returns once the changes are journaled and recorded.
const sandboxed = (site, command) => site.ok(['exec', '--run', 'bench', '--', command]);

// `reset` runs outside, untimed, before each turn.
async function compare(site, work, target, command, reset = 'true') {
  const turn = (run) => () => (plainly(site, reset), timed(() => run(site, command)));
  await sandboxed(site, 'touch $TMPDIR/kept'); // keeps the run's sandbox
  const { postern, plain } = await inTurns(ROUNDS, { postern: turn(sandboxed), plain: turn(plainly) });
  report(`${work}, ms`, postern, plain, postern / plain, target);
}

function compile(site) {
  fs.cpSync(path.join(REPOSITORY, 'protocol/base'), path.join(site.workspace, 'protocol/base'), { recursive: true });
  const command = "ls protocol/base/*.c | xargs -P 2 -n 1 cc -O2 -D_GNU_SOURCE -I . -c";
  return compare(site, 'Compiling protocol/base, two files at a time', 1.1, command, 'rm -f ./*.o');
}

// Postern's own packages, from a cache that the user's npm fills first. The optional ones are a few
// very large files, which would hide the cost of each change.
function install(site) {
  for (const name of ['package.json', 'package-lock.json'])
    fs.copyFileSync(path.join(REPOSITORY, name), path.join(site.workspace, name));
  const command = 'npm ci --omit=optional --ignore-scripts --no-audit --no-fund --no-update-notifier';
  plainly(site, `${command} --cache ${site.home}/.npm`, process.env);
  return compare(site, '`npm ci`', 1.25, `${command} --offline`, 'rm -rf node_modules');
}

const small = (site) => compare(site, 'Creating and deleting 10,000 small files', 3, `${SMALL_FILES} 10000 both`);

async function start(site) {
  const agent = await site.agent();
  const commandMs = async () => {
    const times = [];
    while (times.length < 50) times.push(await timed(() => agent.command('true')));
    return median(times);
  };
  const empty = await commandMs();
  plainly(site, `${SMALL_FILES} 200000 create`);
  const full = await commandMs();
  rows.push(['`true` among 200,000 files, ms', figure(full), `(no files: ${figure(empty)})`, figure(full / empty), '≤ 1.25', full <= 1.25 * empty ? 'yes' : 'no']);
}

async function memory(site) {
  site.configure({ timeouts: { call: 1800 } });
  const agent = await site.agent({ run: 'bench' });
  await agent.command('touch $TMPDIR/kept');
  const child = site.spawn(['exec', '--run', 'bench', '--', `${SMALL_FILES} 500000 both`]);
  assert.equal(await new Promise((resolve) => child.on('exit', resolve)), 0);
  const all = (await site.pids('launcher')).flatMap(descendants).map(procStatus);
  const peak = parseInt(all.find(({ Name }) => Name === 'postern-monitor').VmHWM) / 1024;
  report("The monitor's peak memory through a million changes, MiB", peak, 0, peak, 32);
}

// Python's handlers restart no call, and `os` does not try these again.
const UNDER_TIMER = `import os, signal
signals = failures = 0
def count(*_):
    global signals
    signals += 1
signal.signal(signal.SIGALRM, count)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for call, *names in [(os.mkdir, 'a'), (os.rename, 'a', 'b'), (os.rmdir, 'b')] * 1500:
    while True:
        try:
            call(*names)
            break
        except InterruptedError:
            failures += 1
signal.setitimer(signal.ITIMER_REAL, 0)
print(failures, signals)`;

async function signals(site) {
  site.write('timer.py', UNDER_TIMER);
  const [failures, count] = (await sandboxed(site, 'python3 timer.py')).trim().split(' ');
  rows.push(['`EINTR`s in 4,500 calls under a 1 ms timer', failures, '0', `${figure(failures / count)} a signal`, '', '']);
}

const PARTS = { compile, install, small, start, memory, signals };
for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS)) {
  const site = new Site();
  try {
    site.workspace = site.folder('home/app');
    site.fullMode();
    site.configure({ commands: { sandbox: { read: [path.dirname(SMALL_FILES)] } } });
    execFileSync('git', ['init', '-q', site.workspace]);
    await PARTS[name](site);
  } finally {
    await site.close();
  }
}
printTable(rows);
