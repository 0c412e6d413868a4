// Writes that are put to a person as they happen: beside the workspace, and to several protected files.
import fs from 'node:fs';
import { assert, assertDenied, assertOk, scenario, text } from '../harness/index.js';
import { Network } from '../harness/network.js';

const skip = Network.missing();
const refused = (result) => result.structuredContent.refused;

// Approves each request once and repeats the command. Returns what was asked about.
async function throughRepeats(site, agent, command) {
  const targets = [];
  for (;;) {
    const result = await agent.command(command);
    if (!refused(result)) return assertOk(result), targets;
    assert.ok(targets.length < 8, `it never gets through: ${targets}`);
    const [{ kind, target, approval }] = refused(result);
    assert.equal(kind, 'path');
    targets.push(target.replace(`${site.root}/`, ''));
    await site.approve(approval);
  }
}

scenario('a script’s write beside the workspace is asked about, and its repeat goes through', async (site) => {
  site.configure({ permissions: { protect: [`${site.root}/vault`] } });
  site.addRules({ effect: 'deny', server: 'postern', access: 'write', args: { path: { under: `${site.root}/denied` } } });
  for (const name of ['lib', 'docs']) site.folder(name);
  site.write('src/a', 'a\n');
  site.write('go.sh', 'echo x >../lib/x && cp src/a ../docs/ && mkdir ../made && echo y >../made/y');
  const agent = await site.agent();
  assert.deepEqual(await throughRepeats(site, agent, 'sh go.sh'), ['lib', 'docs', 'made']);
  assert.deepEqual(['lib/x', 'docs/a', 'made/y'].map((name) => site.read(`../${name}`)), ['x\n', 'a\n', 'y\n']);
  assert.equal(refused(await agent.command('sh go.sh'))[0].target, `${site.root}/lib`, 'once is once');

  assert.match(text(await agent.command('cp -r src ../new')), /with -T/);
  assert.deepEqual(await throughRepeats(site, agent, 'cp -rT src ../new'), ['new']);
  assert.equal(site.read('../new/a'), 'a\n');

  site.write('never.sh', 'echo >../vault/x; echo >../denied/x; echo >../.hidden/x');
  assert.equal(refused(await agent.command('sh never.sh')), undefined);
  site.link('../alias', site.folder('vault'));
  site.write('alias.sh', 'echo >../alias/x');
  await site.approve(refused(await agent.command('sh alias.sh'))[0].approval);
  assertDenied(await agent.command('sh alias.sh'), /permissions\.protect/);

  const watcher = await site.watch();
  for (const { id } of await site.pending()) await site.ok(['deny', id]);
  site.write('live.sh', 'mkdir ../live');
  const running = agent.command('sh live.sh');
  await watcher.terminal.shows(/write to .*live/);
  await site.approve((await site.pending())[0].id, 'run');
  assert.match(text(await running), /now allowed it.*Repeat/);
  assertOk(await agent.command('sh live.sh'));
  assert.ok(site.exists('../live'));
}, { skip });

scenario('a typed write to settings is offered, and a command that needs several gets them all', async (site) => {
  const agent = await site.agent();
  const name = (target) => target.replace(/^[^/]+\//, '');
  const asked = async (command) => (await throughRepeats(site, agent, command)).map(name);
  assert.deepEqual(await asked('echo {} >.mcp.json && echo >.envrc'), ['.mcp.json', '.envrc']);
  assert.equal(site.read('.mcp.json'), '{}\n');
  assert.deepEqual(await asked('rm .envrc'), ['.envrc']);
  assert.deepEqual(await asked('mkdir -p .claude/skills/a && touch .claude/skills/a/b'), ['.claude/skills']);
  site.write('.husky/_/h', '');
  assert.deepEqual(await asked('touch .husky/_/a .husky/_/b && touch .husky/c'), ['.husky/_', '.husky/c']);
  assertDenied(await agent.command('echo >.ssh/config'), /hard limit/);
  site.askUnmatched();
  await site.ok(['reload']);
  assertDenied(await agent.command('echo >.mcp.json'), /hard limit/);
}, { skip });

scenario('a client’s own prompt answers a running program only with elicit "all"', async (site) => {
  const asked = [];
  let answer = { action: 'accept', content: { approve: true } };
  const handlers = { 'elicitation/create': ({ message }) => (asked.push(message), answer) };
  const agent = await site.agent({ capabilities: { elicitation: {} }, handlers });
  assert.ok(refused(await agent.command('touch .envrc'))[0].approval);
  assert.deepEqual(asked, []);
  site.configure({ approvals: { elicit: 'all' } });
  await site.ok(['reload']);
  assertOk(await agent.command('touch .zshrc .bashrc'));
  assert.deepEqual([asked.length, site.exists('.zshrc'), site.exists('.bashrc')], [2, true, true]);
  assert.match(asked[0], /write to .*\.zshrc\?\nCommand: touch/);
  assert.deepEqual((await site.audit('approval')).map(({ via }) => via), ['elicitation', 'elicitation']);

  answer = { action: 'decline' };
  assert.match(text(await agent.command('touch .profile')), /A person refused/);
  answer = { action: 'cancel' };
  assert.ok(refused(await agent.command('touch .profile'))[0].approval);
  assert.ok(refused(await (await site.agent()).command('touch .profile'))[0].approval);
  assert.ok(!site.exists('.profile'));
}, { skip });

scenario('a folder that a mask holds in place says so', async (site) => {
  site.write('api/.env', 'API_KEY=hidden-value\n');
  assert.match(text(await (await site.agent()).command('mv api svc')), /a folder above one cannot be renamed/);
}, { skip });

scenario('a denied program gets no hint about files', async (site) => {
  site.addRules({ effect: 'deny', command: ['touch'] });
  site.write('go.sh', '/usr/bin/touch a');
  const words = text(await (await site.agent()).command('sh go.sh'));
  assert.match(words, /did not let `touch` start/);
  assert.doesNotMatch(words, /sandbox protects/);
}, { skip });

scenario('a saved folder’s new secrets are masked, and it is made again once it has gone', async (site) => {
  site.write('../data/deep/er/note', 'seen\n');
  const agent = await site.agent();
  await site.approve(refused(await agent.command('true', { write: ['../data'] }))[0].approval, 'workspace');
  site.write('read.sh', 'cat ../data/deep/er/note ../data/deep/er/.env');
  const read = async () => text(await agent.command('sh read.sh'));
  for (let i = 0; i < 2; i++) assert.match(await read(), /seen/);
  for (const content of ['API_KEY=hidden-value\n', 'DEBUG=true\n', 'API_KEY=hidden-too\n']) {
    site.write('../data/deep/er/.env', content);
    assert.doesNotMatch(await read(), /hidden/);
  }
  fs.rmSync(`${site.root}/data`, { recursive: true });
  assertOk(await agent.command('mkdir ../data && touch ../data/again'));
  assert.ok(site.exists('../data/again'));
}, { skip });
