// How a change of the config or the guardrails reaches agents, and what never does.
import fs from 'node:fs';
import path from 'node:path';
import { Worker } from 'node:worker_threads';
import { assertBlocked, HookCaller } from '../harness/hook.js';
import { assert, assertDenied, assertOk, scenario, until } from '../harness/index.js';

const READ_SECRET = { command: 'cat secret.txt' };
const PROTECT = { permissions: { protect: ['secret.txt'] } };
const DEFAULT_CONFIG = '.config/postern/config.json';

// Each of these protects secret.txt through one file, and returns that file's path.
const POLICIES = {
  'a named config': (site) => (site.configure(PROTECT), site.configFile),
  'the default config': (site) => {
    const launch = site.launch.bind(site);
    site.launch = (args, options) =>
      launch(args, { ...options, env: { POSTERN_CONFIG: undefined, ...options?.env } });
    return site.write(path.join(site.home, DEFAULT_CONFIG), JSON.stringify(PROTECT));
  },
  guardrails: (site) => site.guardrails(PROTECT),
};

// What a file passes through while it is saved.
const MID_SAVE = {
  empty: (file) => fs.writeFileSync(file, ''),
  blank: (file) => fs.writeFileSync(file, '\uFEFF \r\n'),
  'comments only': (file) => fs.writeFileSync(file, '// My policy\n/* of today */\n'),
  'half written': (file) => fs.writeFileSync(file, '{"permissions": {'),
  'filled with NULs': (file) => fs.writeFileSync(file, Buffer.alloc(64)),
  missing: (file) => fs.rmSync(file),
  unreadable: (file) => fs.mkdirSync(file),
};

function protect(site, policy) {
  site.write('secret.txt', 'planted');
  return POLICIES[policy](site);
}

async function assertKeptFromShell(site, label) {
  const { code, output } = await site.run(['exec', '--', READ_SECRET.command]);
  assert.notEqual(code, 0, label);
  assert.doesNotMatch(output, /planted/, label);
  return output;
}

const actions = async (site) => (await site.audit('config')).map((record) => record.action);

for (const policy of Object.keys(POLICIES)) {
  scenario(`${policy} in the middle of a save never replaces the policy`, async (site) => {
    const file = protect(site, policy);
    const agent = await site.agent();
    const [supervisor] = await site.pids('supervisor');
    for (const [state, bringAbout] of Object.entries(MID_SAVE)) {
      bringAbout(file);
      await assertKeptFromShell(site, state);
      const reload = await site.run(['reload']);
      assert.equal(reload.code, 1, state);
      assert.match(reload.output, /old policy stays/, state);
      process.kill(supervisor, 'SIGHUP');
      await until('the signal is refused', async () => (await site.audit('config')).at(-1).trigger === 'signal');
      assertDenied(await agent.call('run_command', READ_SECRET));
    }
    assert.deepEqual([...new Set(await actions(site))], ['load', 'refused']);
  });

  scenario(`no supervisor starts without ${policy} that the last one had`, async (site) => {
    const file = protect(site, policy);
    await assertKeptFromShell(site);
    await site.ok(['stop']);
    MID_SAVE['comments only'](file);
    assert.match(await assertKeptFromShell(site), /had settings, and now is empty.*write \{\}/s);
    assert.match((await site.run(['reload'])).output, /had settings/);
    MID_SAVE.missing(file);
    await assertKeptFromShell(site);
    assertBlocked(await new HookCaller(site, 'claude').askShell(READ_SECRET.command), /\.json/);

    fs.writeFileSync(file, '{}');
    assert.equal(await site.ok(['exec', '--', READ_SECRET.command]), 'planted');
    await site.ok(['stop']);
    MID_SAVE.empty(file);
    assert.equal(await site.ok(['exec', '--', READ_SECRET.command]), 'planted');
  });
}

scenario('a default config that is a link is missed too, until a person says otherwise', async (site) => {
  const link = protect(site, 'the default config');
  const target = path.join(site.folder('dotfiles'), 'postern.json');
  fs.renameSync(link, target);
  fs.symlinkSync(target, link);
  await assertKeptFromShell(site);
  await site.ok(['stop']);
  fs.rmSync(link);
  const [, markers] = (await assertKeptFromShell(site)).match(/is missing.*and\s+remove\s+(\S+)/s);
  assert.equal(markers, path.join(site.state, 'policy-files'));
  fs.rmSync(markers, { recursive: true });
  assert.equal(await site.ok(['exec', '--', READ_SECRET.command]), 'planted');
});

scenario('restarted children and new workspaces get the policy in force', async (site) => {
  const file = protect(site, 'a named config');
  const agent = await site.agent();
  MID_SAVE.empty(file);
  const other = site.folder('other');
  site.write(path.join(other, 'secret.txt'), 'planted');
  assertDenied(await (await site.agent({ cwd: other })).call('run_command', READ_SECRET));
  for (const role of ['reviewer', 'broker']) {
    const before = await site.pids(role);
    for (const pid of before) process.kill(pid, 'SIGKILL');
    await until(`a new ${role} runs`, async () => {
      const now = await site.pids(role);
      return now.length && now.every((pid) => !before.includes(pid));
    });
    const caller = role === 'broker' ? await site.agent() : agent;
    assertDenied(await caller.call('run_command', READ_SECRET));
  }
  // Each of those sessions found the same thing.
  assert.deepEqual(await actions(site), ['load', 'refused']);
});

scenario('a change takes effect only once its record is on disk', async (site) => {
  protect(site, 'a named config');
  const agent = await site.agent();
  assertDenied(await agent.call('run_command', READ_SECRET));
  const [auditd] = await site.pids('auditd');
  site.configure({ permissions: undefined });
  process.kill(auditd, 'SIGSTOP');
  try {
    const { code, output } = await site.run(['reload']);
    assert.equal(code, 1);
    assert.match(output, /old policy stays until the audit log has recorded/);
    assert.equal((await agent.call('run_command', READ_SECRET)).isError, true);
  } finally {
    process.kill(auditd, 'SIGCONT');
  }
  await until('the change is in force', async () => !(await agent.call('run_command', READ_SECRET)).isError);

  const records = await site.audit();
  const [load, reload] = records.filter(({ event }) => event === 'config');
  assert.deepEqual([load.trigger, reload.trigger], ['start', 'reload']);
  assert.match(reload.policy_sha256, /^[0-9a-f]{64}$/);
  assert.notEqual(reload.policy_sha256, load.policy_sha256);
  assert.ok(records.indexOf(load) < records.findIndex(({ call_id }) => call_id));
  assert.ok(records.indexOf(reload) < records.findIndex(({ result }) => result?.status === 'ok'));
});

scenario('sessions that begin together all get a change, which is recorded once', async (site) => {
  site.write('secret.txt', 'planted');
  const agent = await site.agent();
  assertOk(await agent.call('run_command', READ_SECRET));
  site.configure(PROTECT);
  const outputs = await Promise.all(Array.from({ length: 6 }, () => assertKeptFromShell(site)));
  for (const output of outputs) assert.match(output, /protect/);
  assertDenied(await agent.call('run_command', READ_SECRET));
  assert.deepEqual(await actions(site), ['load', 'reload']);
});

scenario('saving in a loop lets no read of a protected file through', async (site) => {
  const file = protect(site, 'the default config');
  const saver = new Worker(
    `const fs = require('node:fs'), { file, text } = require('node:worker_threads').workerData;
     const pause = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
     for (let round = 0; ; round++, pause()) {
       if (round % 3 === 0) fs.rmSync(file), pause();
       const fd = fs.openSync(file, 'w');
       for (const piece of ['// round ' + round + '\\n', text.slice(0, 20), text.slice(20)])
         pause(), fs.writeSync(fd, piece);
       fs.closeSync(fd);
       pause();
     }`,
    { eval: true, workerData: { file, text: fs.readFileSync(file, 'utf8') } },
  );
  try {
    await until('the saves have begun', () => fs.statSync(file, { throwIfNoEntry: false })?.size === 0);
    for (let start = 0; start < 3; start++) {
      await site.ok(['stop']);
      await assertKeptFromShell(site);
    }
    const agent = await site.agent();
    for (let round = 0; round < 40; round++) {
      await assertKeptFromShell(site);
      assertDenied(await agent.call('run_command', READ_SECRET));
    }
  } finally {
    await saver.terminate();
  }
  assert.ok((await actions(site)).includes('refused'));
});

for (const settings of [(file) => ({ envFile: file }), (file) => ({ env: { A: `\${file:${file}}` } })])
  scenario(`no server starts without what an emptied ${Object.keys(settings())} held`, async (site) => {
    const file = site.write('../settings', 'READ_ONLY=1\n');
    const server = site.fixture('fx', {}, settings(file));
    const agent = await site.agent();
    MID_SAVE.empty(file);
    assert.match((await site.run(['tools'])).output, /had text, and now is empty/);
    await site.ok(['reload']);
    assert.equal(server.starts().length, 1);
    fs.writeFileSync(file, 'READ_ONLY=1\n');
    await site.ok(['reload']);
    await until('the server is back', async () => !(await agent.call('fx__read')).isError);
    for (const { env } of server.starts()) assert.ok(env.READ_ONLY ?? env.A);
  });

scenario(
  'a workspace that cannot be looked at for a moment is not taken for removed',
  async (site) => {
    const cwd = site.folder('outer/inner');
    const agent = await site.agent({ cwd });
    fs.chmodSync(path.dirname(cwd), 0);
    // The supervisor looks at every workspace once a second, and ends an idle one after three.
    try {
      await site.ok(['tools']);
      await until('an idle workspace has ended', async () => (await site.pids('broker')).length < 2);
    } finally {
      fs.chmodSync(path.dirname(cwd), 0o755);
    }
    assertOk(await agent.call('run_command', { command: 'true' }));
  },
  { skip: process.getuid() === 0 && 'root may search any folder' },
);
