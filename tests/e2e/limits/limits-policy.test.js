// The limits on what is judged: one past each, then at it. Nothing here is run.
import { KIB, MIB, limitsOf, times, x } from '../harness/limits.js';

function explaining(site) {
  site.fixture('fx');
  site.addRules({ effect: 'deny', tool: 'read', args: { where: { under: 'private' } } });
  return async ([tool, args]) => {
    const decision = await site.explain(tool, args);
    return decision.decision === 'deny' ? JSON.stringify(decision) : undefined;
  };
}

// Different absolute paths in the workspace, of `bytes` in all. Each is `folder` and a name.
function pathsOf(bytes, site) {
  const folder = `${site.workspace}/`.padEnd(3800, `${x(99)}/`).replace(/.$/, '/');
  const count = Math.ceil(bytes / 3900);
  const length = (i) => Math.floor((bytes + i) / count) - folder.length;
  return { folder, names: times(count, (i) => `${i}`.padEnd(length(i), 'x')) };
}

function reading(bytes, site) {
  const { folder, names } = pathsOf(bytes - 'private'.length, site);
  return ['fx__read', { where: names.map((name) => folder + name) }];
}

function deleting(bytes, site) {
  const { folder, names } = pathsOf(bytes, site);
  return ['run_command', { command: `cd ${folder} && rm ${names.join(' ')}` }];
}

// Each `eval` has the rest read once more. The spaces at the end count only once.
function evaluating(bytes) {
  const levels = times(10, (i) => `${'eval '.repeat(i)}echo ${x(100 * KIB)}`);
  return ['run_command', { command: levels.at(-1) + ' '.repeat(bytes - levels.join('').length) }];
}

limitsOf('what is judged', explaining, [
  // The rule's own path is one of them.
  ['different paths', 3000, /3000 different paths/, (n) => ['fx__read', { where: times(n - 1, (i) => `p${i}`) }]],
  ['their bytes', 2 * MIB, /2 MiB in all/, reading],
  ['bytes of the paths to delete', 2 * MIB, /more paths than can be recorded/, deleting],
  ['shell text', MIB, /1 MiB of nested shell text/, evaluating],
]);
