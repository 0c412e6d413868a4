// A run's sandbox as agents meet it: several at once, over stdio and over HTTP.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { Caller, connectHttpSdk, serveHttp } from '../harness/endpoint.js';
import { SDK_CLIENTS, assert, assertOk, processesWith, scenario, text, until } from '../harness/index.js';
import { Job } from '../harness/jobs.js';

const needsNamespaces = {
  skip: spawnSync('unshare', ['-Urm', 'true']).status !== 0 && 'this machine refuses user namespaces',
};
const stdout = async (result) => assertOk(await result).structuredContent.stdout;

function inFullMode(name, body) {
  scenario(name, (site, context) => (site.fullMode(), body(site, context)), needsNamespaces);
}

// A script that ignores SIGTERM, and leaves its session and its parent.
function daemon(site, name) {
  const marker = `${path.basename(site.root)}-${name}`;
  const script = site.write(`${name}.sh`, `trap '' TERM HUP; (setsid bash -c 'exec -a ${marker} sleep 600' &)`);
  const running = () => processesWith(`${marker}\0`).length > 0;
  return {
    command: `sh ${script}`,
    running,
    started: () => until(`${name} runs`, running),
    gone: () => until(`${name} has ended`, () => !running()),
  };
}

inFullMode('two runs serve on one port at once, each to itself', async (site) => {
  site.write('serve.js', `require('net').createServer((c) => c.end(process.argv[2])).listen(8123, () => console.log('up'))`);
  await Promise.all(
    ['one', 'two'].map(async (run) => {
      const agent = await site.agent({ run });
      await (await Job.start(agent, `echo ${run} >/tmp/who; node serve.js ${run}`)).shows(/up/);
      const ask = `cat /tmp/who; node -e 'net.connect(8123).pipe(process.stdout)'`;
      const answers = await Promise.all([1, 2, 3].map(() => stdout(agent.command(ask))));
      assert.deepEqual(answers, Array(3).fill(`${run}\n${run}`));
    }),
  );
});

inFullMode('a cancel, a stop and a lost connection each end their own daemon alone', async (site) => {
  const [cancelled, stopped, dropped, kept] = ['cancelled', 'stopped', 'dropped', 'kept'].map((name) => daemon(site, name));
  const [agent, other] = [await site.agent({ run: 'one' }), await site.agent({ run: 'one' })];
  assertOk(await agent.command(kept.command));
  const job = await Job.start(agent, `${stopped.command}; sleep 600`, { terminal: true });
  const id = agent.post('tools/call', { name: 'run_command', arguments: { command: `${cancelled.command}; sleep 600` } });
  other.post('tools/call', { name: 'run_command', arguments: { command: `${dropped.command}; sleep 600` } });
  for (const each of [cancelled, stopped, dropped, kept]) await each.started();

  agent.cancel(id);
  await cancelled.gone();
  assert.ok(stopped.running() && dropped.running());
  assertOk(await job.manage('stop'));
  assert.ok(!stopped.running() && dropped.running());
  other.child.kill('SIGKILL');
  await dropped.gone();
  assert.ok(kept.running());
});

inFullMode('a sandbox outlasts timeouts.sandbox only while an agent is connected', async (site) => {
  site.configure({ timeouts: { sandbox: 0.3 } });
  const [held, left] = [daemon(site, 'held'), daemon(site, 'left')];
  const agent = await site.agent({ run: 'one' });
  assertOk(await agent.command(`echo kept >/tmp/note; ${held.command}`));
  await site.ok(['exec', '--run', 'two', '--', `touch /tmp/note; ${left.command}`]);
  await until('the other run has none', async () => (await site.json(['jobs'])).length === 1);
  assert.ok(held.running() && !left.running());
  assert.equal(await stdout(agent.command('cat /tmp/note')), 'kept\n');
  await agent.close();
  await held.gone();
  assert.doesNotMatch(await site.ok(['exec', '--run', 'one', '--', 'ls /tmp']), /note/);
});

const narrowings = {
  'protects a file': [{}, { permissions: { protect: ['notes.txt'] } }],
  'masks env files again': [{ permissions: { allowEnvFiles: true } }, { permissions: { allowEnvFiles: false } }],
  'takes the network away': [{ commands: { sandbox: { network: true } } }, { commands: { sandbox: { network: false } } }],
  'turns the sandbox on': [{ commands: { sandbox: false } }, { commands: { sandbox: {} } }],
  'turns commands off': [{}, { commands: { enabled: false } }],
};
for (const [name, [before, after]] of Object.entries(narrowings))
  inFullMode(`a reload that ${name} ends the jobs`, async (site) => {
    site.write('notes.txt', 'private');
    site.configure(before);
    const wide = daemon(site, 'wide');
    const agent = await site.agent();
    await Job.start(agent, `${wide.command}; sleep 600`);
    await wide.started();
    site.configure(after);
    await site.ok(['reload']);
    await wide.gone();
  });

inFullMode('a caller over HTTP has jobs and a /tmp, which the next does not see', async (site) => {
  const url = await serveHttp(site);
  let earlier;
  for (const kind of SDK_CLIENTS) {
    const client = await connectHttpSdk(kind, url);
    const call = (name, args = {}) => client.callTool({ name, arguments: args });
    const agent = { call, command: (command, more) => call('run_command', { command, ...more }) };
    await client.listTools();
    assert.doesNotMatch(await stdout(agent.command('ls /tmp')), /typed/);
    if (earlier) assert.match(text(await new Job(agent, earlier).manage('read')), /no such job/);
    const job = await Job.start(agent, 'tee /tmp/typed; exit 3');
    assertOk(await job.write(`${kind}\n`, { close: true }));
    assert.equal((await job.ended()).exit_code, 3);
    assert.equal(job.stdout, `${kind}\n`);
    assert.equal(await stdout(agent.command('cat /tmp/typed')), `${kind}\n`);
    earlier = job.id;
  }
});

inFullMode("a key's jobs are its own, and end when it is revoked", async (site) => {
  const url = await serveHttp(site, { auth: 'token' });
  const key = async (user) => (await site.ok(['token', 'create', '--user', user])).trim();
  const [revoked, other] = [await key('ann'), await key('bob')];
  const [ann, bob] = [revoked, other].map((token) => new Caller(url, { token }));
  const left = daemon(site, 'left');
  const { job } = assertOk(await ann.call('run_command', { command: `touch /tmp/note; ${left.command}` })).structuredContent;
  await left.started();
  assert.match(text(await bob.call('manage_job', { job, action: 'stop' })), /no such job/);
  assert.doesNotMatch(await stdout(bob.call('run_command', { command: 'ls /tmp' })), /note/);
  await site.ok(['token', 'revoke', revoked]);
  await left.gone();
});

inFullMode("/var/tmp is the run's too", async (site, context) => {
  if (site.root.startsWith('/var/tmp/')) return context.skip('the workspace lies there');
  const name = `/var/tmp/${path.basename(site.root)}-note`;
  const [one, two] = [await site.agent(), await site.agent()];
  assertOk(await one.command(`echo kept >${name}`));
  assert.equal(await stdout(one.command(`cat ${name}`)), 'kept\n');
  assert.equal(await stdout(two.command(`test -e ${name} || echo absent`)), 'absent\n');
  assert.ok(!fs.existsSync(name));
});

inFullMode('the jobs of an HTTP session end with it', async (site) => {
  const caller = await Caller.session(await serveHttp(site));
  const left = daemon(site, 'left');
  assertOk(await caller.call('run_command', { command: left.command }));
  await left.started();
  await caller.send({ verb: 'DELETE' });
  await left.gone();
});
