// The layer check of `./dev lint`, with the real table, on small trees that each have one breach.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { test } from 'node:test';
import { REPOSITORY } from '../harness/paths.js';

const calling = (name, callee) => `int ${callee}(void); int ${name}(void) { return ${callee}(); }`;
const defining = (name) => `int ${name}(void) { return 0; }`;

const SOUND = {
  'protocol/base/base.c': defining('base'),
  'protocol/policy/policy.c': calling('policy', 'base'),
  'protocol/shell/shell.c': calling('shell', 'policy'),
  'supervisor/daemon/main.c': calling('main', 'workspace'),
  'supervisor/daemon/workspace/workspace.c': calling('workspace', 'control'),
  'supervisor/daemon/control/control.c': calling('control', 'workspace'),
  'supervisor/launcher/main.c': calling('main', 'base'),
  'supervisor/monitor/main.c': calling('main', 'shell'),
  'supervisor/resolver/main.c': calling('main', 'base'),
  'auditd/daemon/main.c': calling('main', 'base'),
  'auditd/query/main.c': calling('main', 'shell'),
};

function check(t, planted, table) {
  const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'postern-layers-')));
  t.after(() => fs.rmSync(root, { recursive: true }));
  const directory = path.join(root, 'build');
  fs.mkdirSync(directory);
  const commands = Object.entries({ ...SOUND, ...planted }).flatMap(([name, text], index) => {
    const file = path.join(root, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, text);
    if (!name.endsWith('.c')) return [];
    const args = ['-I..', '-o', `${index}.o`, '-c', file];
    execFileSync('cc', args, { cwd: directory });
    return { directory, file, command: `cc ${args.join(' ')}` };
  });
  fs.writeFileSync(path.join(directory, 'compile_commands.json'), JSON.stringify(commands));
  const args = [path.join(REPOSITORY, 'tests/layers/check.js'), 'build', ...(table ? [table] : [])];
  return spawnSync(process.execPath, args, { cwd: root, encoding: 'utf8' });
}

test('a sound tree passes, with a cycle inside one layer', (t) => {
  const { status, stdout, stderr } = check(t, {});
  assert.deepEqual([status, stdout, stderr], [0, '11 objects, 0 breaches\n', '']);
});

for (const [name, planted, words, table] of [
  [
    'a cycle across layers',
    { 'protocol/base/base.c': calling('base', 'policy') },
    'protocol/base/base.c uses policy of protocol/policy/policy.c',
  ],
  [
    'a use between peers',
    { 'auditd/query/show.c': defining('show'), 'auditd/console/page.c': calling('page', 'show') },
    'auditd/console/page.c uses show of auditd/query/show.c',
  ],
  [
    'a header from a higher layer',
    { 'protocol/shell/shell.h': '', 'protocol/json/json.c': '#include "protocol/shell/shell.h"\nint json;' },
    'protocol/json/json.c includes protocol/shell/shell.h',
  ],
  [
    'policy in the supervisor',
    { 'supervisor/daemon/control/control.c': calling('control', 'policy') },
    'supervisor/daemon links protocol/policy/policy.c, through supervisor/daemon/control/control.c',
  ],
  [
    'SQLite in the launcher, by way of a library',
    { 'protocol/base/base.c': calling('base', 'sqlite3_open') },
    'supervisor/launcher links sqlite3_open, through protocol/base/base.c',
  ],
  [
    "the shell parser in auditd's daemon",
    { 'auditd/daemon/main.c': calling('main', 'shell') },
    'auditd/daemon links protocol/shell/shell.c',
  ],
  [
    'a second definition',
    { 'reviewer/judge.c': defining('control') },
    'control is defined in both supervisor/daemon/control/control.c and reviewer/judge.c',
  ],
  ['a folder that is not in the table', { 'broker/extra/extra.c': defining('extra') }, 'is in no folder'],
  ['a loop in the table', { table: 'protocol: base < policy < base' }, 'puts protocol/base below itself', 'table'],
])
  test(`the check fails on ${name}`, (t) => {
    const { status, stderr } = check(t, planted, table);
    assert.equal(status, 1);
    assert.ok(stderr.includes(words), stderr);
  });
