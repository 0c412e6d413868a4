// The official conformance suite. It needs Node 22, which npm installs beside it, off the PATH.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { REPOSITORY } from './paths.js';

const SUITE = path.join(REPOSITORY, 'node_modules/@modelcontextprotocol/conformance');
const NODE = path.join(REPOSITORY, `node_modules/node-linux-${process.arch}/bin/node`);

// The scenarios that a revision scores for a side: 'client' or 'server'.
export function scoredScenarios(side, revision) {
  const requirements = fs.readFileSync(path.join(SUITE, 'requirements', `${revision}.yaml`), 'utf8');
  const [, list] = requirements.match(new RegExp(`^${side}:\\n((?: +[-#] .*\\n)+)`, 'm'));
  return [...list.matchAll(/^ +- (\S+)/gm)].map((match) => match[1]);
}

function readResults(folder) {
  const results = new Map();
  for (const file of fs.readdirSync(folder, { recursive: true })) {
    if (path.basename(file) !== 'checks.json') continue;
    const checks = JSON.parse(fs.readFileSync(path.join(folder, file), 'utf8'));
    const stderr = path.join(folder, path.dirname(file), 'stderr.txt');
    results.set(path.dirname(file).replace(/-\d{4}-\d\d-\d\dT[\d-]+Z$/, ''), {
      checks,
      passed: checks.filter(({ status }) => status === 'SUCCESS').length,
      faults: checks
        .filter(({ status }) => status === 'FAILURE' || status === 'WARNING')
        .map((check) => `${check.status} ${check.id}: ${check.errorMessage ?? check.description}`),
      stderr: fs.existsSync(stderr) ? fs.readFileSync(stderr, 'utf8') : '',
    });
  }
  return results;
}

// Runs `conformance SIDE ...ARGS`. `results` maps each scenario to {checks, passed, faults, stderr}.
export async function conformance(side, ...args) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'postern-conformance-'));
  try {
    const { status, output } = await new Promise((resolve) => {
      const command = [path.join(SUITE, 'dist/index.js'), side, ...args, '--output-dir', folder];
      execFile(NODE, command, { maxBuffer: 1 << 26 }, (error, stdout, stderr) =>
        resolve({ status: error ? (error.code ?? error.signal) : 0, output: stdout + stderr }),
      );
    });
    const prefix = side === 'server' ? 'server-'.length : 0;
    const results = [...readResults(folder)].map(([name, result]) => [name.slice(prefix), result]);
    return { status, output, results: new Map(results) };
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

// A scenario can pass without a single check, so `least` says how many must succeed in each.
export function assertConforms({ results, output }, least) {
  const problems = Object.entries(least).flatMap(([name, count]) => {
    const result = results.get(name);
    if (!result) return [`${name} did not run:\n${output.slice(-1000)}`];
    if (!result.faults.length && result.passed >= count) return [];
    const summary = `${name}: ${result.passed} of ${count} checks passed`;
    return [[summary, ...result.faults, result.stderr.slice(-1500)].join('\n  ')];
  });
  assert.ok(!problems.length, problems.join('\n'));
}
