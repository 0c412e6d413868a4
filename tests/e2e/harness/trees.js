// What a folder holds, and seeded changes to one.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';

// By relative path: the type and mode, the content, and for a file with content and several names its first.
export function treeOf(top) {
  const [tree, firstNames] = [{}, new Map()];
  const visit = (name) => {
    const file = path.join(top, name);
    const status = fs.lstatSync(file);
    const mode = status.mode.toString(8);
    if (status.isDirectory()) {
      tree[name] = mode;
      for (const each of fs.readdirSync(file).sort()) visit(path.join(name, each));
    } else if (status.isFile()) {
      if (!firstNames.has(status.ino)) firstNames.set(status.ino, name);
      const hash = createHash('sha256').update(fs.readFileSync(file)).digest('hex');
      tree[name] = `${mode} ${status.size} ${hash.slice(0, 12)} ${status.size ? firstNames.get(status.ino) : ''}`;
    } else {
      tree[name] = status.isSymbolicLink() ? `-> ${fs.readlinkSync(file)}` : mode;
    }
  };
  visit('.');
  return tree;
}

// Makes COUNT changes that succeed, picked by SEED, to what it finds outside of "mine".
const SCRAMBLE = `
import ctypes, os, random, shutil, sys
random.seed(int(sys.argv[1]))
pick = random.choice
def found(test):
    paths = [os.path.join(top, name) for top, folders, files in os.walk(".") for name in folders + files]
    return sorted(path for path in paths if not path.startswith("./mine") and test(path))
is_file = lambda path: os.path.isfile(path) and not os.path.islink(path)
is_folder = lambda path: os.path.isdir(path) and not os.path.islink(path)
file, folder = lambda: pick(found(is_file)), lambda: pick(found(is_folder))
anything = lambda: pick(found(os.path.lexists))
place = lambda: os.path.join(pick(found(is_folder) + ["."]), pick(["a", "b", "c", "d e", "f\\n"]))
def write(path, how):
    with open(path, how) as out:
        out.write(random.randbytes(pick([0, 9, 9, 9, 5000])))
def save(path):
    write(path + "~", "xb")
    os.rename(path + "~", path)
def exchange(one, other):
    if ctypes.CDLL(None).renameat2(-100, one.encode(), -100, other.encode(), 2):
        raise OSError()
changes = [
    lambda: write(place(), "xb"), lambda: write(place(), "xb"), lambda: write(place(), "xb"),
    lambda: os.mkdir(place()), lambda: os.mkdir(place()),
    lambda: write(file(), "wb"), lambda: write(file(), "ab"), lambda: os.truncate(file(), 3),
    lambda: save(file()), lambda: os.utime(file(), (5, 5)), lambda: os.unlink(anything()),
    lambda: os.rmdir(folder()), lambda: random.random() < 0.3 and shutil.rmtree(folder()),
    lambda: os.rename(anything(), place()), lambda: os.rename(folder(), place()),
    lambda: exchange(anything(), anything()),
    lambda: os.chmod(file(), pick([0o644, 0o600, 0o755, 0o444])),
    lambda: os.chmod(folder(), pick([0o755, 0o755, 0o700, 0o555])),
    lambda: os.symlink(pick(["a", "../b", "nowhere"]), place()), lambda: os.link(file(), place()),
    lambda: random.random() < 0.2 and os.mkfifo(place()),
]
left = int(sys.argv[2])
for _ in range(left * 50):
    try:
        pick(changes)()
        left -= 1
    except (OSError, IndexError):
        pass
    if not left:
        break
`;

export const scramble = (seed, count) => ['python3', '-Sc', SCRAMBLE, `${seed}`, `${count}`];
