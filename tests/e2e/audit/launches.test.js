// What every server, command and agent starts with, and what the supervisor records of it.
import fs from 'node:fs';
import path from 'node:path';
import { HookCaller } from '../harness/hook.js';
import { assert, assertOk, BUILD, scenario, text, until } from '../harness/index.js';
import { savingServer } from '../harness/saving.js';

const KEY = 'a-configured-secret-4711';
const masked = (mask) => ({ through: ['sh', '-c', `umask ${mask}; exec "$@"`, 'sh'] });
const launches = async (site, event = 'process') =>
  (await site.audit(event)).filter(({ program, action }) => program && action !== 'losses');

scenario("programs get their caller's umask, whoever started the supervisor", async (site) => {
  savingServer(site, 's');
  site.fullMode();
  await site.serve(masked('000'));
  for (const mask of ['077', '002']) {
    const as = masked(mask);
    assert.equal(await site.ok(['exec', '--', 'sh', '-c', 'umask'], as), `0${mask}\n`);
    assert.equal(await site.ok(['run', '--', 'sh', '-c', 'umask'], as), `0${mask}\n`);
    const agent = await site.agent(as);
    assert.match(text(await agent.command('umask')), new RegExp(`0${mask}`));
    assert.equal(parseInt(text(assertOk(await agent.call('s__umask'))), 8), parseInt(mask, 8));
  }
  const inside = 'umask 027; postern exec -- sh -c umask; postern call s__umask';
  assert.match(await site.ok(['run', '--', 'sh', '-c', inside], masked('077')), /^0027\n.*77/s);

  const hook = new HookCaller(site, 'claude');
  const answer = await hook.askShell('umask');
  answer.input.command = `umask 037; ${answer.input.command}`;
  assert.equal((await hook.start(answer)).stdout, '0037\n');

  for (const name of ['.', 'homes', ...fs.readdirSync(site.state, { recursive: true })]) {
    const status = fs.lstatSync(path.join(site.state, name));
    if (!status.isSocket() && !status.isSymbolicLink())
      assert.equal(status.mode & 0o077, 0, name);
  }
});

scenario('each launch and exit is recorded, with no secret', async (site) => {
  const server = site.fixture('fx');
  const args = [...server.entry.args, '--password', 'abc', '--note=${MY_KEY}'];
  site.configure({ mcpServers: { fx: { args } } });
  site.env.MY_KEY = KEY;
  site.fullMode();
  const agent = await site.agent();
  await agent.command(`echo ${KEY} >/dev/null; exit 3`);
  await site.ok(['stop']);

  const records = await launches(site);
  const [call] = await site.audit('call');
  const ofServer = [process.execPath, ...server.entry.args, '--password', '[redacted]', '--note=[redacted]'];
  const ofCommand = ['/bin/bash', '-c', '--', 'echo [redacted] >/dev/null; exit 3'];
  assert.deepEqual(
    records.map((each) => [each.action, each.call_id, each.status, [each.program, ...each.arguments]]),
    [
      ['launch', undefined, undefined, ofServer],
      ['launch', call.call_id, undefined, ofCommand],
      ['exit', call.call_id, 3, ofCommand],
      ['exit', undefined, 0, ofServer],
    ],
  );
});

for (const way of ['a stop', 'the death of `postern run`', 'the death of the broker'])
  scenario(`an agent has an exit record after ${way}`, async (site) => {
    const script = 'touch started; exec sleep 600';
    const run = site.spawn(['run', '--run', 'job', '--', 'sh', '-c', script, '--token', KEY]);
    run.stdout.resume();
    await until('it has started', () => site.exists('started'));
    if (way.includes('run')) run.kill('SIGKILL');
    if (way.includes('broker')) process.kill((await site.pids('broker'))[0], 'SIGKILL');
    if (way === 'a stop') await site.ok(['stop']);
    const exit = await site.recorded('run.agent', 2);
    assert.deepEqual(
      [exit.action, exit.session_id, exit.ran, exit.signal, exit.program, exit.arguments],
      ['exit', 'job', true, 15, 'sh', ['-c', script, '--token', '[redacted]']],
    );
  });

scenario('a command whose broker records nothing waits for a record on disk', async (site) => {
  site.askUnmatched();
  const bin = site.folder('bin');
  fs.cpSync(site.bin, bin, { recursive: true });
  fs.copyFileSync(path.join(BUILD, 'tests/protocol-pushy_broker'), path.join(bin, 'postern-broker'));
  site.bin = bin;
  site.addRules({ effect: 'allow', command: ['mktemp'] });
  await site.serve();
  await site.audit();
  const [auditd] = await site.pids('auditd');
  process.kill(auditd, 'SIGSTOP');
  try {
    await site.agent({ handshake: false });
    await until('the start is given up', () => site.log().includes('outcome: allowed failed'));
    assert.deepEqual(fs.readdirSync(site.workspace), []);
  } finally {
    process.kill(auditd, 'SIGCONT');
  }
  await until('that broker has gone', () => site.log().includes('outcome: server'));
  await site.agent({ handshake: false });
  await until('it has run', () => site.log().includes('outcome: allowed ran'));
  assert.deepEqual(
    (await launches(site)).map((each) => [each.action, each.ran, each.arguments.at(-1)]),
    [['launch'], ['exit', false], ['launch'], ['exit', true]].map(([action, ran]) => [
      action,
      ran,
      'mktemp allowed.XXXXXX',
    ]),
  );
});
