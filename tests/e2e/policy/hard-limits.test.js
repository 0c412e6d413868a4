// What no mode, rule or approval lifts. Paths of this machine are only ever explained.
import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { assert, assertDenied, assertOk, scenario, text } from '../harness/index.js';

const pathsSent = (server) => server.calls().map(({ params }) => params.arguments.path);

// Nothing but a hard limit stands between this server and the workspace or HOME.
function trustedServer(site, settings = {}) {
  const server = site.fixture('fx', {}, settings);
  site.configure({ mcpServers: { fx: { sandbox: { write: [server.folder, site.home] } } } });
  site.fullMode();
  site.allowAllTools();
  return server;
}

scenario('credentials and .env files can be neither read nor written', async (site) => {
  const server = trustedServer(site);
  const key = site.write('../home/.ssh/id_ed25519', 'dummy');
  site.link('innocent', key);
  const agent = await site.agent();
  const refused = [
    ...[key, '~/.ssh/id_ed25519', '~/.ssh/absent', pathToFileURL(key).href, 'innocent'],
    ...['~/.aws/credentials', '~/.config/gcloud/a', '~/.npmrc', '~/.docker/config.json'],
    ...['.env', '.env.local', 'deep/down/.env', 'src/../.env'],
  ];
  for (const each of refused)
    for (const name of ['fx__read', 'fx__write'])
      assertDenied(await agent.call(name, { path: each }), /hard limit/, /credentials|environment/);
  const allowed = ['.env.example', 'environment.txt', '~/notes.txt'];
  for (const each of allowed) assertOk(await agent.call('fx__write', { path: each }));

  assert.deepEqual(pathsSent(server), allowed);
  assert.deepEqual(await site.decisions(), [
    ...Array(2 * refused.length).fill('denied by hard_limit'),
    ...allowed.map(() => 'ok by mode'),
  ]);
  const [{ permission_check }] = await site.audit('call');
  assert.match(permission_check.rule, /\.ssh/);
  assert.equal(permission_check.data_allowed, false);
});

scenario('files that make code run later can be read, but not written', async (site) => {
  const server = trustedServer(site);
  const agent = await site.agent();
  const files = [
    ...['~/.bashrc', '~/.zshrc', '~/.profile', '.git/hooks/pre-commit', '.git/config'],
    ...['vendor/lib/.git/hooks/post-merge', '.mcp.json', '.claude/settings.json'],
    ...['.vscode/mcp.json', '.cursor/mcp.json', '~/.codex/config.toml', '~/.gemini/settings.json'],
  ];
  for (const each of files) {
    assertOk(await agent.call('fx__read', { path: each }));
    assertDenied(await agent.call('fx__write', { path: each }), /hard limit/);
  }
  assert.ok(server.calls().every(({ params }) => params.name === 'read'));
  assert.deepEqual(
    await site.decisions(),
    files.flatMap(() => ['ok by mode', 'denied by hard_limit']),
  );
});

scenario("system folders and Postern's own files are limits of their own", async (site) => {
  trustedServer(site);
  const guardrails = site.guardrails({});
  await site.agent();
  for (const [name, file, rule] of [
    ['fx__write', '/etc/hosts', /system folders/],
    ['fx__write', '/usr/bin/env', /system folders/],
    ['fx__read', '/etc/shadow', /system secrets/],
    ['fx__read', site.configFile, /Postern's own/],
    ['fx__read', path.join(site.state, 'audit.db'), /Postern's own/],
    ['fx__write', guardrails, /Postern's own|guardrails/],
    ...fs.readdirSync(site.bin).filter((file) => file.startsWith('postern'))
      .map((file) => ['fx__write', path.join(site.bin, file), /Postern/]),
  ]) {
    const explained = await site.explain(name, { path: file });
    assert.deepEqual([explained.decision, explained.decided_by], ['deny', 'hard_limit'], file);
    assert.match(explained.rule, rule);
  }
});

scenario('one list holds both on path arguments and in the sandbox', async (site) => {
  trustedServer(site);
  site.configure({ permissions: { protect: ['private', '*.pem'] } });
  const hidden = ['.env', 'private/plan.txt', 'server.pem', '../home/.ssh/id_ed25519'];
  const readOnly = ['.git/config', '.git/hooks/pre-commit', '.mcp.json', '../home/.bashrc'];
  const files = [...hidden, ...readOnly].map((name) => site.write(name, 'marmot'));
  const agent = await site.agent();
  const probe = async (action, at) => text(await agent.call('fx__write', { do: action, at }));

  for (const [index, file] of files.entries()) {
    const readable = index >= hidden.length;
    assertDenied(await agent.call('fx__write', { path: file }));
    assert.equal(!(await agent.call('fx__read', { path: file })).isError, readable, file);
    assert.equal((await probe('readFile', file)).includes('marmot'), readable, file);
    await probe('writeFile', file);
    assert.equal(site.read(file), 'marmot', file);
  }
  await probe('writeFile', site.write('ordinary.txt', 'marmot'));
  assert.equal(site.read('ordinary.txt'), 'written');
});

scenario('`allowEnvFiles` opens .env files, and nothing else', async (site) => {
  trustedServer(site);
  site.configure({ permissions: { allowEnvFiles: true } });
  const at = site.write('.env', 'marmot');
  const agent = await site.agent();
  assert.match(text(await agent.call('fx__read', { path: at, do: 'readFile', at })), /marmot/);
  assertDenied(await agent.call('fx__read', { path: '~/.ssh/config' }));
  assert.deepEqual(await site.decisions(), ['ok by mode', 'denied by hard_limit']);
});

scenario(
  'a link that leaves the root and `..` are refused; a new file is judged by its parent',
  async (site) => {
    const server = site.fixture('fx');
    site.fullMode();
    site.link('out', site.folder('outside'));
    site.link('in', site.folder('workspace/src'));
    site.link('dangling', '../outside/not-yet');
    site.link('loop', 'loop');
    const agent = await site.agent();
    const refused = ['out/a', 'out/new/deep/a', '../a', 'out/../a', 'dangling', 'loop/a', 'a\0b'];
    for (const each of refused) assertDenied(await agent.call('fx__write', { path: each }));
    assertOk(await agent.call('fx__write', { path: 'in/new/deep/a' }));

    assert.deepEqual(pathsSent(server), ['in/new/deep/a']);
    const { side_effect } = (await site.audit('call')).at(-1);
    const target = [path.join(site.workspace, 'src/new/deep/a')];
    assert.deepEqual(side_effect, { type: 'file_write', target });
  },
);

scenario(
  '`pathArgs` takes the place of the usual names, and `[]` turns the check off',
  async (site) => {
    site.fixture('usual');
    site.fixture('named', {}, { pathArgs: ['options.where'] });
    site.fixture('off', {}, { pathArgs: [] });
    const at = site.write('../outside/a.txt', 'marmot');
    const agent = await site.agent();
    for (const args of [{ file_path: at }, { destination: at }, { edits: [{ path: at }] }])
      assertDenied(await agent.call('usual__read', args), /pathArgs/);
    assertDenied(await agent.call('named__read', { options: { where: at } }));
    assertOk(await agent.call('named__read', { path: at }));
    const unchecked = assertOk(await agent.call('off__read', { path: at, do: 'readFile', at }));
    assert.doesNotMatch(text(unchecked), /marmot/, 'the sandbox still holds');
    assert.deepEqual(await site.statuses(), [...Array(4).fill('denied'), 'ok', 'ok']);
  },
);

scenario('a call may have 1,000 path arguments, and no more', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  const paths = (length) => ({ paths: Array.from({ length }, (_, index) => `src/${index}`) });
  assertOk(await agent.call('fx__read', paths(1000)));
  assertDenied(await agent.call('fx__read', paths(1001)), /smaller calls/);
  assert.deepEqual(await site.decisions(), ['ok by read_only', 'denied by hard_limit']);
});

scenario("a server's program is write-protected from other servers and commands", async (site) => {
  const { entry } = trustedServer(site);
  const source = `#!/bin/sh\nexit 1\n`;
  const program = site.write('tools/server.sh', source, 0o755);
  site.configure({ mcpServers: { local: { ...entry, command: program, args: [] } } });
  const agent = await site.agent();
  assertDenied(await agent.call('fx__write', { path: program }), /programs/);
  await agent.call('fx__write', { do: 'writeFile', at: program });
  site.write('append.sh', 'echo changed >> tools/server.sh; echo tried');
  assert.equal((await agent.command('sh append.sh')).structuredContent.stdout, 'tried\n');
  assert.equal(site.read(program), source);
});

scenario(
  '`check` warns where a server with secrets loads code from the workspace',
  async (site) => {
    const local = { command: process.execPath, args: [site.write('tools/server.js', '')] };
    site.configure({ mcpServers: { local } });
    assert.doesNotMatch((await site.run(['check'])).output, /secret/);
    site.env.TOKEN = 'dummy-token-of-a-server';
    site.configure({ mcpServers: { local: { env: { API_TOKEN: '${TOKEN}' } } } });
    const { code, output } = await site.run(['check']);
    assert.equal(code, 0);
    assert.match(output, /local.*secret.*workspace/s);
    assert.ok(!output.includes(site.env.TOKEN));
  },
);
