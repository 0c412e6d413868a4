// Scripts that run in a command's sandbox, in a workspace that lies in the home.
import { execFileSync, spawnSync } from 'node:child_process';
import { scenario } from './index.js';

const NO = 'no() { if (eval "$1") 2>/dev/null; then echo "worked: $1"; exit 1; fi; }';
const skip =
  spawnSync('unshare', ['-Urm', 'true']).status !== 0 &&
  !process.env.CI &&
  'this machine refuses user namespaces';

// The arguments of a `postern` that runs the script. It goes in a file so that the sandbox, not the
// check of a command's words, is what stops it. `no COMMAND` fails unless the command does.
export function execArguments(site, script) {
  site.scripts = (site.scripts ?? 0) + 1;
  const file = site.write(`${site.root}/scripts/${site.scripts}.sh`, `${NO}\n${script}\n`);
  return ['exec', '--', `sh -e ${file}`];
}

// The output of a script that must succeed.
export const inside = (site, script, options) => site.ok(execArguments(site, script), options);

// The same for the user's own shell.
export function outside(site, script) {
  const env = { ...site.env, HOME: site.home };
  return execFileSync('sh', ['-ec', `${NO}\n${script}`], {
    cwd: site.workspace,
    env,
    encoding: 'utf8',
    stdio: 'pipe',
  });
}

export function inHome(name, body) {
  const setUp = (site, context) => {
    site.workspace = site.folder('home/app');
    site.fullMode();
    site.configure({ commands: { sandbox: { read: [site.folder('scripts')] } } });
    return body(site, context);
  };
  scenario(name, setUp, { skip });
}
