// A mount namespace for one command, in which system folders are the test's own.
import { spawnSync } from 'node:child_process';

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
