// Looking at processes through /proc.
import fs from 'node:fs';

// Empty once the process is gone.
function read(pid, file) {
  try {
    return fs.readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
}

const everyPid = () => fs.readdirSync('/proc').map(Number).filter(Number.isInteger);

// The fields of /proc/PID/status, by name.
export function procStatus(pid) {
  const fields = [...read(pid, 'status').matchAll(/^(\w+):\s*(.*)$/gm)];
  return Object.fromEntries(fields.map(([, name, value]) => [name, value]));
}

// When it started, which tells it from a later process with the same id. Null if it has ended.
export function birth(pid) {
  const stat = read(pid, 'stat');
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  return stat && !'ZX'.includes(fields[0]) ? fields[19] : null;
}

export const alive = (pid) => birth(pid) !== null;

export function descendants(pid) {
  const parents = everyPid().map((each) => [each, Number(procStatus(each).PPid)]);
  const below = (parent) =>
    parents.flatMap(([child, its]) => (its === parent ? [child, ...below(child)] : []));
  return below(pid);
}

// The living processes with `marker` in their command line.
export function processesWith(marker) {
  return everyPid().filter((pid) => read(pid, 'cmdline').includes(marker));
}
