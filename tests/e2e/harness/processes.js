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

// {pid, name, parent, birth}. The birth tells it from a later process with the same id, and is null if it has ended.
function identify(pid) {
  const stat = read(pid, 'stat');
  const end = stat.lastIndexOf(')');
  const fields = stat.slice(end + 2).split(' ');
  const born = stat && !'ZX'.includes(fields[0]) ? fields[19] : null;
  return { pid, name: stat.slice(stat.indexOf('(') + 1, end), parent: Number(fields[1]), birth: born };
}

export const birth = (pid) => identify(pid).birth;

export const alive = (pid) => birth(pid) !== null;

// Its descendants, as identify() gives them, parents first.
export function family(pid) {
  const all = everyPid().map(identify);
  const below = (parent) => all.flatMap((each) => (each.parent === parent ? [each, ...below(each.pid)] : []));
  return below(pid);
}

export const descendants = (pid) => family(pid).map((each) => each.pid);

// False if it had already gone.
export function signal(pid, name = 'SIGKILL') {
  try {
    return process.kill(pid, name);
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
    return false;
  }
}

// The living processes with `marker` in their command line.
export function processesWith(marker) {
  return everyPid().filter((pid) => read(pid, 'cmdline').includes(marker));
}
