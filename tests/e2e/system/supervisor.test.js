// What the supervisor decides alone: tickets, deadlines, backoff, and servers that have no session.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import {
  BUILD,
  alive,
  assert,
  assertOk,
  assertStatus,
  procStatus,
  scenario,
  text,
  until,
} from '../harness/index.js';

const OWNER = 54321;
const ROOT_ONLY = { skip: process.getuid() !== 0 && 'needs root' };

const where = async (agent) =>
  JSON.parse(text(assertOk(await agent.call('fx__read', { do: 'where' }))));
const command = (agent, line) => agent.call('run_command', { command: line });

// Runs Postern from a copy, whose executables a test may change.
function copyExecutables(site) {
  const bin = site.folder('bin');
  fs.cpSync(site.bin, bin, { recursive: true });
  site.bin = bin;
}

// Mode auto, with a review model that takes requests and never answers.
async function silentModel(site, context) {
  const model = http.createServer();
  await once(model.listen(0, '127.0.0.1'), 'listening');
  context.after(() => model.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${model.address().port}/v1`;
  site.configure({ permissions: { mode: 'auto' }, review: { api: 'openai', baseUrl, model: 'm' } });
  return model;
}

scenario('the supervisor links neither libcurl nor SQLite', async (site) => {
  const libraries = (name) => execFileSync('ldd', [path.join(site.bin, name)]).toString();
  assert.match(libraries('postern-auditd') + libraries('postern-connector'), /sqlite[^]*curl/);
  assert.doesNotMatch(libraries('postern-supervisor'), /sqlite|curl/);
});

scenario("a broker's word starts no command, and a ticket works once", async (site) => {
  site.askUnmatched();
  copyExecutables(site);
  const pushy = path.join(BUILD, 'tests/protocol-pushy_broker');
  fs.copyFileSync(pushy, path.join(site.bin, 'postern-broker'));
  site.addRules({ effect: 'allow', command: ['mktemp'] }, { effect: 'deny', command: ['touch'] });
  await (await site.agent({ handshake: false })).closed;

  await until('all is logged', () => site.log().includes('outcome: server'));
  assert.deepEqual(
    [...site.log().matchAll(/outcome: (.*)/g)].map(([, outcome]) => outcome),
    [
      'unsubmitted refused',
      'allowed ran',
      'again refused',
      'explained refused',
      'unapproved refused',
      'elicited refused',
      'denied refused',
      'server refused',
    ],
  );
  assert.match(fs.readdirSync(site.workspace).join(), /^allowed\.\w+$/);
});

scenario('a reviewer that hangs is killed, and a person must decide', async (site, context) => {
  site.askUnmatched();
  await silentModel(site, context);
  site.configure({ timeouts: { review: 1 } });
  site.addRules({ effect: 'allow', command: ['mkdir'] }, { effect: 'deny', command: ['touch'] });
  const agent = await site.agent();
  const [reviewer] = await site.pids('reviewer');
  process.kill(reviewer, 'SIGSTOP');
  const [asked, denied] = await Promise.all([command(agent, 'mkdir a'), command(agent, 'touch b')]);
  assertStatus(asked, 'needs_approval', false, /timeouts\.review/);
  assertStatus(denied, 'denied', false);
  assert.ok(!alive(reviewer));
  assert.deepEqual(fs.readdirSync(site.workspace), []);
});

scenario('a reviewer that dies in a review leaves it to a person', async (site, context) => {
  site.askUnmatched();
  const model = await silentModel(site, context);
  let requests = 0;
  model.on('request', () => requests++);
  const agent = await site.agent();
  const call = command(agent, 'mkdir a');
  await until('the model is asked', () => requests);
  const [connector] = await site.pids('connector');
  process.kill((await site.pids('reviewer'))[0], 'SIGKILL');
  assertStatus(await call, 'needs_approval', false, /reviewer/);
  assert.equal(requests, 1);
  await until('its connector has ended', () => !alive(connector));
});

scenario('a deletion whose link moves while a person decides is refused', async (site) => {
  site.askUnmatched();
  for (const name of ['draft/a.txt', 'release/a.txt']) site.write(name, '');
  site.link('current', 'draft');
  const agent = await site.agent();
  const watcher = await site.watch();
  const call = command(agent, 'rm current/a.txt');
  await watcher.prompt();
  site.link('current', 'release');
  await watcher.choose('once');
  assertStatus(await call, 'denied', false, /lead elsewhere/);
  assert.ok(site.exists('draft/a.txt') && site.exists('release/a.txt'));
});

scenario('a deletion tells apart names that differ only in bytes that are not UTF-8', async (site) => {
  site.askUnmatched();
  const [draft, release] = [0xfe, 0xff].map((byte) => Buffer.from([byte]));
  const inside = (...parts) => Buffer.concat([`${site.workspace}/`, ...parts].map((part) => Buffer.from(part)));
  for (const name of [draft, release]) {
    fs.mkdirSync(inside(name));
    fs.writeFileSync(inside(name, '/a.txt'), '');
  }
  site.link('current', draft);
  const agent = await site.agent();
  const watcher = await site.watch();
  const call = command(agent, 'rm current/a.txt');
  await watcher.prompt();
  site.link('current', release);
  await watcher.choose('once');
  assertStatus(await call, 'denied', false, /lead elsewhere/);
  assert.ok(fs.existsSync(inside(release, '/a.txt')));
});

scenario('a child that keeps dying is restarted ever later, until it works', async (site) => {
  copyExecutables(site);
  const reviewer = path.join(site.bin, 'postern-reviewer');
  fs.renameSync(reviewer, `${reviewer}.real`);
  site.write(reviewer, '#!/bin/sh\nexit 3\n', 0o755);
  const agent = await site.agent();
  const starts = await until('it was started six times', async () => {
    const times = (await site.audit('process'))
      .filter(({ role, action }) => role === 'reviewer' && action === 'start')
      .map(({ timestamp }) => Date.parse(timestamp));
    return times.length >= 6 && times;
  });
  assert.ok(starts[5] - starts[4] >= 350, `${starts}`);
  const call = command(agent, 'pwd');
  fs.renameSync(`${reviewer}.real`, reviewer);
  assertOk(await call);
});

for (const connectionScope of ['workspace', 'global']) {
  scenario(`a reload finds the changed ${connectionScope} servers of no session`, async (site) => {
    const token = site.write('../token', 'first-token');
    const add = (name, env) => site.fixture(name, {}, { connectionScope, env });
    const same = add('fx', { ACCOUNT: '${WHO}' });
    const going = [
      add('changed', { LEVEL: 'one' }),
      add('rotated', { TOKEN: `\${file:${token}}` }),
      add('disabled'),
      add('removed'),
    ];
    const env = { WHO: 'me' };
    const first = await site.agent({ env });
    const before = await where(first);
    await first.close();
    assert.ok(going.every((server) => server.pids().length));

    site.write(token, 'second-token');
    site.configure({
      mcpServers: {
        changed: { env: { LEVEL: 'two' } },
        disabled: { disabled: true },
        removed: undefined,
      },
    });
    await site.ok(['reload']);
    await until('they have ended', () => going.every((server) => !server.pids().length));
    assert.equal((await where(await site.agent({ env }))).instance, before.instance);
    assert.equal(same.starts().length, 1);
  });
}

scenario('the server that goes is the least recently used, not the oldest', async (site) => {
  const server = site.fixture('fx');
  site.configure({ limits: { connections: 2 } });
  const oldest = await site.agent();
  const kept = server.pids();
  const newer = await site.agent({ cwd: site.folder('second') });
  const going = server.pids().filter((pid) => !kept.includes(pid));
  await where(oldest);
  await where(newer);
  await site.status(); // uses are told apart to the millisecond
  await where(oldest);
  await site.agent({ cwd: site.folder('third') });
  await until('the second has ended', () => !going.some(alive));
  assert.ok(kept.every(alive));
});

scenario('a reload is all or nothing, and SIGHUP is one', async (site) => {
  site.fixture('fx');
  const serve = await site.serve();
  const agent = await site.agent();
  site.addRules({ effect: 'deny', server: 'fx', tool: 'read' });
  site.configure({ workspaces: { [site.workspace]: { permissions: { mdoe: 'auto' } } } });
  const { code, output } = await site.run(['reload']);
  assert.equal(code, 1);
  assert.match(output, /old policy stays.*mdoe/);
  assertOk(await agent.call('fx__read'));

  site.configure({ workspaces: undefined });
  serve.kill('SIGHUP');
  await site.recorded('config', 3);
  assertStatus(await agent.call('fx__read'), 'denied', false);
  assert.deepEqual(
    (await site.audit('config')).map(({ action }) => action),
    ['load', 'refused', 'reload'],
  );
});

scenario('a session is refused guardrails that the supervisor does not have', async (site) => {
  const env = { POSTERN_GUARDRAILS: site.write('../config/guardrails.json', '{}') };
  await site.agent();
  const { code, output } = await site.run(['tools'], { env });
  assert.equal(code, 1);
  assert.match(output, /runs without the guardrails/);
  await site.ok(['stop']);
  await site.ok(['tools'], { env });
});

scenario('a mistyped first command leaves no state folder', async (site) => {
  const broken = site.write('../broken.json', '{"permisions": {}}');
  const missing = path.join(site.root, 'missing');
  const mistakes = [
    ['stdio', '--config', missing],
    ['serve', '--config', missing],
    ['tools', '--config', broken],
    ['tools', '--workspace', missing],
  ];
  for (const args of mistakes) {
    const { code, stderr } = await site.run(args);
    assert.equal(code, 1);
    assert.ok(stderr.includes(args[2]), stderr);
    assert.ok(!fs.existsSync(site.state), args.join(' '));
  }
});

scenario('`serve` is refused beside a supervisor, and works right after `stop`', async (site) => {
  await site.agent();
  const { code, output } = await site.run(['serve']);
  assert.equal(code, 1);
  assert.match(output, /already running/);
  await site.ok(['stop']);
  const serve = await site.serve();
  assert.deepEqual(await site.pids('supervisor'), [serve.pid]);
});

scenario(
  "under root, work is done as the workspace's owner, and the service user stays",
  async (site) => {
    fs.chmodSync(site.root, 0o755);
    fs.chownSync(site.workspace, OWNER, OWNER);
    site.addRules({ effect: 'allow', command: ['mkdir'] });
    assertOk(await command(await site.agent(), 'mkdir made'));
    const { uid, gid } = fs.statSync(path.join(site.workspace, 'made'));
    assert.deepEqual([uid, gid], [OWNER, OWNER]);
    assert.equal(parseInt(procStatus((await site.pids('reviewer'))[0]).Uid), OWNER);

    site.configure({ serviceUser: 'daemon' });
    const { code, output } = await site.run(['reload']);
    assert.equal(code, 1);
    assert.match(output, /service user changes only at a start/);
  },
  ROOT_ONLY,
);

scenario(
  "another user's workspace works below a folder that its owner cannot search",
  async (site) => {
    fs.chownSync(site.root, OWNER + 1, OWNER + 1);
    fs.chmodSync(site.root, 0o700);
    fs.chownSync(site.workspace, OWNER, OWNER);
    fs.chmodSync(site.workspace, 0o700);
    fs.chownSync(site.write('.env', 'TOKEN=planted-value\n'), OWNER, OWNER);
    fs.symlinkSync('.env', path.join(site.workspace, 'notes'));
    const agent = await site.agent();
    assert.equal(await site.ok(['exec', '--', 'id -u && ls']), `${OWNER}\nnotes\n`);
    assert.match((await site.run(['exec', '--', 'cat notes'])).output, /environment files/);
    assertOk(await command(agent, 'true'));
    assert.equal(parseInt(procStatus((await site.pids('reviewer'))[0]).Uid), OWNER);
  },
  ROOT_ONLY,
);
