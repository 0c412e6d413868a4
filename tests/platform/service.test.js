// docs/guides/service.md from the package on, under a real systemd. `./dev systemd` runs this in a
// container that it then discards. Each test starts where the one before ended.
import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { test } from 'node:test';
import { examples } from '../e2e/harness/manual.js';
import { officialServer } from '../e2e/harness/paths.js';
import { until } from '../e2e/harness/wait.js';

assert.equal(fs.readFileSync('/run/systemd/container', 'utf8').trim(), 'systemd-nspawn');

const CONFIG = '/etc/postern/config.json';
const POLICY = { permissions: { unmatched: 'ask', rules: [{ effect: 'deny', command: ['uptime'] }] } };

function attempt(script, user = 'root') {
  const words = user === 'root' ? ['sh', '-ec', script] : ['su', '-', user, '-c', `cd work && ${script}`];
  const { status, stdout, stderr } = spawnSync(words[0], words.slice(1), { encoding: 'utf8' });
  return { status, stdout, output: stdout + stderr };
}

const journal = () => attempt('journalctl --sync; journalctl -u postern -n 30').output;

function run(script, user) {
  const { status, stdout, output } = attempt(script, user);
  if (status !== 0) assert.fail(`${script} exited with ${status}: ${output}\n${journal()}`);
  return stdout;
}

function refused(script, user, reason) {
  const { status, output } = attempt(script, user);
  assert.notEqual(status, 0, script);
  assert.match(output, reason);
}

const unit = (property) => run(`systemctl show postern --value -p ${property}`).trim();
const configure = (config) => fs.writeFileSync(CONFIG, JSON.stringify(config));
const records = () => run('postern audit export').trim().split('\n').map((line) => JSON.parse(line));
const pidOf = (role) => JSON.parse(run('postern status --json')).processes.find((each) => each.role === role).pid;

test('the package installs, and leaves the service off', () => {
  run('apt-get install -y ./build/postern_*.deb');
  for (const user of ['ann', 'lead']) run(`useradd -m -s /bin/bash ${user}; install -d -o ${user} -g ${user} ~${user}/work`);
  assert.deepEqual([unit('UnitFileState'), unit('ActiveState')], ['disabled', 'inactive']);
  assert.equal(attempt('systemd-analyze verify postern.service postern-metrics.service').output, '');
  run('postern exec -- ls'); // root has tried it, and that supervisor is still there
});

test("the manual's steps start it", () => {
  fs.writeFileSync('/tmp/editor', `#!/bin/sh\nfor file; do :; done; echo '${JSON.stringify(POLICY)}' >"$file"\n`, { mode: 0o755 });
  run(`export SUDO_EDITOR=/tmp/editor\n${examples('guides/service.md', '# System service')[0].replaceAll('NAME', 'lead')}`);
  run('postern exec -- ls', 'ann');
  refused('postern exec -- uptime', 'ann', /denied/i);
  assert.deepEqual(JSON.parse(run('postern status --json')).protection.losses, []);
  assert.equal(run(`ps -o uname:20= -p ${pidOf('auditd')}`).trim(), 'postern-audit');
});

test('each role may do what the table says', () => {
  refused('postern exec --run r -- touch made', 'ann', /approv/);
  const [{ id }] = JSON.parse(run('postern pending --json', 'lead'));
  refused(`postern approve ${id}`, 'ann', /approver/);
  run(`postern approve ${id}`, 'lead');
  run('postern exec --run r -- touch made', 'ann');
  assert.equal(run('stat -c %U ~ann/work/made').trim(), 'ann');
  assert.match(run('postern audit tail; postern audit verify', 'lead'), /touch made/);
  refused('postern audit tail', 'ann', /auditor/);
  for (const verb of ['reload', 'stop']) refused(`postern ${verb}`, 'lead', /root/);
});

test("what a user's programs make has the user's umask, not the unit's", () => {
  assert.equal(run('umask 022; postern run -- sh -c "touch by-agent" >/dev/null 2>&1; stat -c %a by-agent', 'ann').trim(), '644');
});

test('a remote server gets a secret from the environment file, and a local one runs as its user', async (context) => {
  const remote = spawn(process.execPath, ['-e', `require('http').createServer((request, response) => {
    console.log(request.headers.authorization); response.writeHead(500).end();
  }).listen(0, '127.0.0.1', function () { console.log(this.address().port) })`]);
  context.after(() => remote.kill());
  const [port] = await once(remote.stdout, 'data');
  fs.writeFileSync('/etc/postern/environment', 'TRACKER_TOKEN=planted-token\n', { mode: 0o600 });
  configure({ mcpServers: {
    tracker: { url: `http://localhost:${Number(port)}/mcp`, headers: { Authorization: 'Bearer ${TRACKER_TOKEN}' } },
    files: officialServer('filesystem', '${workspace}'),
  } });
  run('systemctl restart postern');
  assert.match(attempt('postern tools', 'ann').output, /files__read_text_file/);
  assert.match(String((await once(remote.stdout, 'data'))[0]), /Bearer planted-token/);
  run('systemctl reload postern');
  configure(POLICY);
});

test('a restart returns only once calls are answered', () => {
  for (let n = 0; n < 7; n++) run('systemctl restart postern; postern status; su - ann -c "cd work; postern exec -- ls"');
});

test("the manual's settings take effect at a reload", () => {
  run('groupadd developers; groupadd leads');
  fs.writeFileSync(CONFIG, examples('guides/service.md', '## Settings')[0]);
  run('systemctl reload postern');
  refused('postern exec -- ls', 'ann', /service\.users/);
  run('usermod -aG developers ann');
  run('postern exec -- ls', 'ann');
  configure(POLICY);
  run('systemctl reload postern');
});

test('a broken config fails a reload, which keeps the policy, and fails a restart', () => {
  const pid = unit('MainPID');
  fs.writeFileSync(CONFIG, '{"permisions": {}}');
  refused('systemctl reload postern', 'root', /failed/);
  assert.equal(unit('MainPID'), pid);
  refused('postern exec -- uptime', 'ann', /denied/i);
  refused('systemctl restart postern', 'root', /failed/);
  assert.match(journal(), /unknown key/);
  refused('postern exec -- ls', 'ann', /system service/);
  configure(POLICY);
  run('systemctl restart postern');
});

test('a stop ends a running command in order, and outlasts its time limit for a slow log', async () => {
  run('mkdir /run/systemd/system/postern.service.d');
  fs.writeFileSync('/run/systemd/system/postern.service.d/short.conf', '[Service]\nExecStop=\nTimeoutStopSec=1\n');
  configure({ permissions: { mode: 'full', acceptRisk: true } });
  run('systemctl daemon-reload; systemctl reload postern');
  const command = spawn('su', ['-', 'ann', '-c', 'cd work; postern exec -- "touch running; sleep 600"'], { stdio: 'ignore' });
  await until('it runs', () => fs.existsSync('/home/ann/work/running'));
  const auditd = pidOf('auditd');
  run(`kill -STOP ${auditd}; (sleep 3; kill -CONT ${auditd}) & systemctl stop postern`);
  await once(command, 'exit');
  assert.deepEqual([unit('Result'), unit('ExecMainStatus')], ['success', '0'], journal());
  const all = records();
  assert.match(JSON.stringify(all.findLast(({ event }) => event === 'call')), /sleep 600/);
  assert.deepEqual([all.at(-1).role, all.at(-1).action], ['supervisor', 'exit']);
  run('postern audit verify');
  run('rm -r /run/systemd/system/postern.service.d; systemctl daemon-reload');
  configure(POLICY);
});

test('it comes back after a crash, and after an upgrade', async () => {
  run('systemctl start postern');
  let pid = unit('MainPID');
  run(`kill -KILL ${pid}`);
  await until('it is back', () => unit('MainPID') !== pid && unit('ActiveState') === 'active');
  run('postern exec -- ls', 'ann');
  pid = unit('MainPID');
  const script = 'cd work; postern run -- sh -c "touch started; until test -e go; do sleep 0.1; done"';
  const agent = once(spawn('su', ['-', 'ann', '-c', script], { stdio: 'ignore' }), 'exit');
  await until('the agent runs', () => fs.existsSync('/home/ann/work/started'));
  const upgrade = once(spawn('sh', ['-c', 'apt-get install -y --reinstall ./build/postern_*.deb'], { stdio: 'ignore' }), 'exit');
  await until('it drains', () => attempt('postern status').output.includes('draining'));
  run('touch /home/ann/work/go');
  assert.deepEqual([(await agent)[0], (await upgrade)[0]], [0, 0]);
  assert.notEqual(unit('MainPID'), pid);
  run('postern exec -- ls', 'ann');
});

test('once retired, users have supervisors of their own; removing the package keeps the log', () => {
  run('systemctl disable --now postern');
  refused('postern exec -- ls', 'ann', /system service/);
  run('rm /var/lib/postern/system');
  run('postern exec -- ls && postern stop && test -e ~/.local/state/postern', 'ann');
  run('systemctl enable --now postern; apt-get remove -y postern');
  assert.equal(unit('ActiveState'), 'inactive');
  run(`test -s /var/lib/postern/store/audit.db; test -s ${CONFIG}`);
});
