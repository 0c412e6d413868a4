// How long a sandboxed `true` takes through `run_command`, beside bubblewrap and no sandbox.
import { execFileSync, spawnSync } from 'node:child_process';
import { assertOk, Site } from '../e2e/harness/index.js';

const ROUNDS = 200;
const SHELL = ['/bin/bash', '-c', 'true'];

function bubblewrap(workspace) {
  const system = ['/usr', '/bin', '/lib', '/lib64', '/etc'];
  return [
    ...['--unshare-all', '--die-with-parent', '--new-session'],
    ...system.flatMap((folder) => ['--ro-bind-try', folder, folder]),
    ...['--proc', '/proc', '--dev', '/dev', '--tmpfs', '/tmp', '--bind', workspace, workspace],
    ...SHELL,
  ];
}

const site = new Site();
try {
  site.fullMode();
  site.write('.env', '');
  execFileSync('git', ['init', '-q', site.workspace]);
  const agent = await site.agent();
  const quiet = { stdio: 'ignore' };
  const ways = {
    'no sandbox': () => execFileSync(SHELL[0], SHELL.slice(1), quiet),
    run_command: async () => assertOk(await agent.command('true')),
  };
  if (spawnSync('bwrap', ['--version']).status === 0)
    ways.bubblewrap = () => execFileSync('bwrap', bubblewrap(site.workspace), quiet);

  // In turns, so that the machine's other work falls on all alike.
  const times = Object.fromEntries(Object.keys(ways).map((name) => [name, []]));
  for (let round = 0; round < ROUNDS; round++)
    for (const [name, way] of Object.entries(ways)) {
      const start = performance.now();
      await way();
      times[name].push(performance.now() - start);
    }
  for (const [name, taken] of Object.entries(times)) {
    taken.sort((a, b) => a - b);
    const [least, median] = [taken[0], taken[ROUNDS / 2]].map((ms) => ms.toFixed(1));
    console.log(`${name.padEnd(12)} least ${least} ms, median ${median} ms`);
  }
} finally {
  await site.close();
}
