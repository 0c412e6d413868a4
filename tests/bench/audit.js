// The audit log at two sizes: a search should take no longer in the larger, and a pass over all
// records should take time in proportion, and no more memory.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { BUILD } from '../e2e/harness/index.js';

const SIZES = [100_000, 1_000_000];
const ROUNDS = 15;
const AUDITD = path.join(BUILD, 'bin/postern-auditd');
const TICKS_A_SECOND = 100;

// The fill has one call a second, so this is the same number of records at both sizes.
function minuteAt({ middle }) {
  const [since, until] = [middle, middle + 60_000].map((ms) => new Date(ms).toISOString());
  return ['--since', since, '--until', until];
}

const rare = ['user', 'server', 'tool', 'approver', 'target'];
const SEARCHES = {
  ...Object.fromEntries(rare.map((name) => [`--${name}`, () => [`--${name}`, 'rare']])),
  '--workspace': () => ['--workspace', '/rare'],
  '--status': () => ['--status', 'timeout'],
  '--effect': () => ['--effect', 'file_delete'],
  '--run': () => ['--run', 'run-77'],
  '--call': ({ call }) => ['--call', call],
  '--since --until': minuteAt,
  'time and tool': (store) => [...minuteAt(store), '--tool', 'search'],
  'the 20 slowest': () => ['--sort', 'duration', '--limit', '20'],
  'a tool by duration': () => ['--tool', 'rare', '--sort', 'duration'],
  'the 20 newest': () => ['--sort', 'newest', '--limit', '20'],
};

const PASSES = [
  ...['jsonl', 'csv', 'ocsf', 'syslog'].map((format) => ['export', '--format', format]),
  ['export', '--sort', 'duration'],
  ['stats'],
  ['verify'],
  ['export', '--format', 'bundle'],
  ['verify', 'BUNDLE'],
];

function childCpuSeconds() {
  const fields = fs.readFileSync('/proc/self/stat', 'utf8').split(') ')[1].split(' ');
  return (Number(fields[13]) + Number(fields[14])) / TICKS_A_SECOND;
}

async function measure(command, args, output = 'ignore') {
  const cpu = childCpuSeconds();
  const child = spawn(command, args, { stdio: ['ignore', output, 'inherit'] });
  let peak = 0;
  const watch = setInterval(() => {
    const status = fs.readFileSync(`/proc/${child.pid}/status`, 'utf8');
    peak = Math.max(peak, Number(status.match(/VmHWM:\s*(\d+)/)?.[1] ?? 0) / 1024);
  }, 20);
  const [code] = await once(child, 'exit');
  clearInterval(watch);
  if (code !== 0) throw new Error(`${args.join(' ')} exited with ${code}`);
  return { cpu: childCpuSeconds() - cpu, peak };
}

// A bundle is saved, for the pass that verifies it.
async function measurePass(args, state) {
  const bundle = path.join(state, 'bundle');
  const output = fs.openSync(args.includes('bundle') ? bundle : os.devNull, 'w');
  const words = args.map((word) => (word === 'BUNDLE' ? bundle : word));
  const figures = await measure(AUDITD, [...words, '--state-dir', state], output);
  fs.closeSync(output);
  return figures;
}

function printRow(name, figures, unit, more = '') {
  const cells = figures.map((figure) => `${figure.toFixed(2)} ${unit}`.padStart(12)).join('');
  const ratio = `${(figures[1] / figures[0]).toFixed(2)}x`.padStart(8);
  console.log(`${name.padEnd(24)}${cells}${ratio}${more}`);
}

function timeSearch(store, filters) {
  const start = performance.now();
  const found = execFileSync(AUDITD, ['export', '--state-dir', store.state, ...filters(store)]);
  if (!found.length) throw new Error(`${filters(store).join(' ')} found nothing`);
  return performance.now() - start;
}

const root = fs.mkdtempSync(path.join(os.tmpdir(), 'postern-bench-'));
try {
  const stores = [];
  for (const size of SIZES) {
    const state = path.join(root, `${size}`);
    const folder = path.join(state, 'store');
    const middle = Date.now() - size * 500;
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    const fill = await measure(path.join(BUILD, 'tests/auditd-fill'), [folder, size, 1000]);
    const line = execFileSync(AUDITD, ['export', '--state-dir', state, '--event', 'call', '--after', size / 2, '--limit', 1]);
    stores.push({ state, middle, fill, call: JSON.parse(line).call_id });
  }
  console.log(`${'records'.padEnd(24)}${SIZES.map((size) => `${size}`.padStart(12)).join('')}`);
  printRow('writing (CPU time)', stores.map(({ fill }) => fill.cpu), 's', '   target: at most 11x');

  console.log(`\nSearches: the whole command, least of ${ROUNDS}`);
  for (const [name, filters] of Object.entries(SEARCHES)) {
    // In turns, so that the machine's other work falls on both alike.
    const least = stores.map(() => Infinity);
    for (let round = 0; round < ROUNDS; round++)
      stores.forEach((store, i) => (least[i] = Math.min(least[i], timeSearch(store, filters))));
    printRow(name, least, 'ms');
  }

  console.log('\nAll records: CPU time, and peak memory');
  for (const args of PASSES) {
    const runs = [];
    for (const { state } of stores) runs.push(await measurePass(args, state));
    const memory = runs.map(({ peak }) => `${peak.toFixed(1)} MiB`.padStart(11)).join('');
    printRow(args.join(' '), runs.map(({ cpu }) => cpu), 's', memory);
  }
  console.log(`\nLoad average ${os.loadavg()[0].toFixed(1)}, on ${os.availableParallelism()} cores`);
} finally {
  fs.rmSync(root, { recursive: true, force: true });
}
