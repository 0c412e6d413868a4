// The long fault run: node tests/faults/run.js KILLS SEED
// It runs the two fault tests in batches, each with a fresh state folder and a seed of its own, so
// that a failure can be repeated in minutes. Batches overlap, since most of their time is backoff.
import { execFile } from 'node:child_process';
import os from 'node:os';
import { promisify } from 'node:util';

const [KILLS, SEED] = process.argv.slice(2).map(Number);
if (!(KILLS > 0 && Number.isInteger(SEED))) throw new Error('give a number of kills, and a seed');
const BATCH_KILLS = Math.min(100, Math.ceil(KILLS / 2));
const LANES = Number(process.env.FAULT_LANES ?? 2 * os.availableParallelism());
const FILES = ['faults', 'faults-files'].map((name) => `tests/e2e/system/${name}.test.js`);

const totals = { batches: 0, failed: 0 };
let started = 0;

async function runBatch(index) {
  const file = FILES[index % FILES.length];
  const settings = { FAULT_KILLS: BATCH_KILLS, FAULT_SEED: SEED + index };
  // Descriptors, stops and full disks are tried in every tenth batch of each file.
  const only = index % (10 * FILES.length) < FILES.length ? [] : ['--test-name-pattern=^\\d+ kills'];
  const { code, stdout, stderr } = await promisify(execFile)(
    process.execPath,
    ['--test-reporter=spec', ...only, file],
    { env: { ...process.env, ...settings }, maxBuffer: Infinity },
  ).catch((failure) => failure);
  const counts = stdout.match(/\{"kills":.*\}/);
  totals.batches++;
  if (code === undefined && counts) {
    for (const [name, count] of Object.entries(JSON.parse(counts[0]))) totals[name] = (totals[name] ?? 0) + count;
  } else {
    totals.failed++;
    console.log(`${stdout}${stderr}To repeat: FAULT_KILLS=${BATCH_KILLS} FAULT_SEED=${settings.FAULT_SEED} node ${file}`);
  }
  console.log(Object.entries(totals).map(([name, count]) => `${name} ${count}`).join(', '));
}

async function lane() {
  while (started * BATCH_KILLS < KILLS) await runBatch(started++);
}

console.log(`Seed ${SEED}`);
await Promise.all(Array.from({ length: LANES }, lane));
process.exitCode = totals.failed ? 1 : 0;
