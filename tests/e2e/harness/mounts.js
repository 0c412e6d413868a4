// A mount namespace for one command, in which system folders are the test's own.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';

const ROOT = process.getuid() === 0;
const UNSHARE = ['unshare', '--mount', ...(ROOT ? [] : ['--map-current-user', '--keep-caps'])];

// Runs the rest of its arguments after `script` has mounted things. Site's commands take it as `through`.
export function mounting(script) {
  return [...UNSHARE, 'sh', '-ec', `${script}; exec setpriv --ambient-caps=-all --inh-caps=-all "$@"`, 'sh'];
}

// False, or the reason to skip a test that needs one.
export function mountsMissing() {
  const made = spawnSync(UNSHARE[0], [...UNSHARE.slice(1), 'true']).status === 0;
  return !made && 'this account cannot make a mount namespace';
}

// Mounts a small disk on the state folder, for Postern alone. Returns a path to it.
export async function mountSmallDisk(site, context) {
  const script = 'mount -t tmpfs -o size=8m,mode=700 disk "$0" && echo && exec cat';
  const holder = spawn(UNSHARE[0], [...UNSHARE.slice(1), 'sh', '-c', script, site.folder('state')]);
  context.after(() => holder.stdin.end());
  await once(holder.stdout, 'data');
  const join = ROOT ? [] : ['--user', '--preserve-credentials'];
  site.through = ['nsenter', '-t', `${holder.pid}`, ...join, '--mount', 'env', '-C', site.workspace];
  return path.join(`/proc/${holder.pid}/root`, site.state);
}
