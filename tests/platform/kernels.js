// Runs the sandbox's tests as if on older kernels: node tests/platform/kernels.js [FILTER]
// The build must be linked with old-landlock.c, as `./dev kernels` does.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { BUILD } from '../e2e/harness/paths.js';

const AS_LINUX = path.join(BUILD, 'tests/launcher-as-linux');
const SANDBOX_TESTS = /^(sandbox|monitor|changes)\/|^agents\/run\.|^commands\/(command-run|containment|job|expose|code-mode)/;

// These test the monitor, or count on commands that run unasked, which needs it.
const WITH_MONITOR = {
  files: /^(monitor|changes)\/|^sandbox\/(boundary-|guard-ways)|^commands\/(containment|code-mode)/,
  tests: [
    'an agent has its streams, its exit status',
    'an agent finds no secret',
    'hundreds of submodules and worktrees',
    'a .git file cannot be led out',
    'a worktree or a submodule gets no hooks',
    'a command that was judged with masks',
    'protected files are refused as they are written',
    'the same without namespaces, and for an agent',
    "other settings cannot take the place of a user's folder",
    'the same settings may come back',
    "a run's sandbox has each change since the plan was kept",
    'the launcher opens no file of the workspace',
    'a failure that the sandbox caused names the setting',
    'an env file is masked once it holds',
    'what git cannot sign fails',
    'a remote that a sandbox added',
    'a SHA-256 repository pushes',
  ],
};
// Landlock's first version lets no file move between folders, as those of a received push must.
const WITH_LOCAL_PUSHES = [
  'local: a push is shown',
  'a saved answer (covers plain pushes|does not reach the default branch)',
  'a force is known by',
  'deny and ask rules hold on what a script really pushes',
  'nothing that the sandbox can write runs outside',
  'the agent under `postern run` fetches',
];

const KERNELS = {
  5.15: { abi: 1, files: WITH_MONITOR.files, tests: [...WITH_MONITOR.tests, ...WITH_LOCAL_PUSHES] },
  6.1: { abi: 2 },
  6.8: { abi: 4 },
};

const all = fs.readdirSync('tests/e2e', { recursive: true }).filter((name) => name.endsWith('.test.js'));
for (const [version, { abi, files, tests }] of Object.entries(KERNELS)) {
  if (!new RegExp(process.argv[2] ?? '').test(version)) continue;
  const doctor = execFileSync(AS_LINUX, [version, path.join(BUILD, 'bin/postern'), 'doctor', '--json']);
  if (JSON.parse(doctor).landlock_abi !== abi) throw new Error(`Postern does not take this for Linux ${version}`);
  console.log(`==> As if on Linux ${version}`);
  const chosen = all.filter((name) => SANDBOX_TESTS.test(name) && !files?.test(name));
  const options = ['--test', '--test-reporter=spec', `--test-concurrency=${2 * os.availableParallelism()}`];
  // A test also runs if the name of one above it matches.
  if (tests) options.push(`--test-name-pattern=^(?!<root>|${tests.join('|')})`);
  const command = [version, process.execPath, ...options, ...chosen.map((name) => `tests/e2e/${name}`)];
  if (spawnSync(AS_LINUX, command, { stdio: 'inherit' }).status !== 0) process.exitCode = 1;
}
