// `audit verify --feed` on 200 machines at two sizes: time should grow in proportion, and memory not.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import path from 'node:path';
import { BUILD } from '../e2e/harness/index.js';

const MACHINES = 200;
const SIZES = [500_000, 5_000_000];
const MAX_MIB = 256;

// Runs the verifier on the generator's output, and prints what it took and then what it said.
const MEASURE = `import os, subprocess, sys
feed = subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE)
verify = subprocess.Popen([sys.argv[1], "verify", "--json", "--feed", "-"], stdin=feed.stdout, stdout=subprocess.PIPE)
said = verify.stdout.read().decode()
use = os.wait4(verify.pid, 0)[2]
print(f"[{use.ru_utime + use.ru_stime}, {use.ru_maxrss / 1024}, {said}]")`;

const programs = ['bin/postern-auditd', 'tests/auditd-fleet'].map((name) => path.join(BUILD, name));
console.log('| Machines | Records | Processor time, s | Peak memory, MiB |\n|--:|--:|--:|--:|');
for (const size of SIZES) {
  const output = execFileSync('python3', ['-c', MEASURE, ...programs, `${MACHINES}`, `${size}`]);
  const [seconds, mib, { ok, logs }] = JSON.parse(output);
  assert.deepEqual([ok, logs.length, logs.reduce((sum, log) => sum + log.proven, 0)], [true, MACHINES, size]);
  console.log(`| ${MACHINES} | ${size.toLocaleString('en')} | ${seconds.toFixed(1)} | ${mib.toFixed(0)} |`);
  assert.ok(mib < MAX_MIB);
}
