// `postern import` for Codex's TOML, and for the logins that agents' entries hold.
import fs from 'node:fs';
import { assert, scenario } from '../harness/index.js';

const CODEX = '../home/.codex/config.toml';
const config = (site) => JSON.parse(site.read(site.configFile));

scenario("Codex's servers move, the rest of its file stays, and the backup undoes it", async (site) => {
  const { entry } = site.fixture('fx');
  site.configure({ mcpServers: undefined });
  const head = '\ufeff# mine\r\nmodel = "m" # kept\r\nnote = """\r\n[mcp_servers.fx]\r\n"""\r\n';
  const tail = '[projects."/a.b"]\r\ntrust_level = "trusted"\r\n[mcp_servers.own]\r\nurl = "https://a.example"\r\nauth = "chatgpt"';
  const servers = [
    '[mcp_servers]',
    'inline = { command = "i", args = ["${HOME}"], enabled = false }',
    '[mcp_servers.fx]',
    `command = ${JSON.stringify(entry.command)}`,
    `args = [ # words\r\n${entry.args.map((word) => `  '${word}',\r\n`).join('')}]`,
    'env_vars = ["PASSED"]',
    'disabled_tools = ["write"]',
    'startup_timeout_ms = 60_000',
    'tools.read.approval_mode = "approve"',
    '[ mcp_servers . "fx" . env ]',
    'FIXED = "1"',
    '[mcp_servers."web.site"]',
    'url = "https://b.example/mcp"',
    'bearer_token_env_var = "TOKEN"',
    'http_headers = { X-A = "a" }',
    'default_tools_approval_mode = "prompt"',
    'enabled = false',
    '',
  ];
  const before = head + servers.join('\r\n') + tail;
  const file = site.write(CODEX, before);

  assert.match(await site.ok(['import', 'codex', '--yes']), /own: stays with the agent.*"auth"/);
  const { mcpServers, permissions } = config(site);
  assert.deepEqual(mcpServers.inline.args, ['$${HOME}']);
  assert.deepEqual(mcpServers.fx.env, { FIXED: '1', PASSED: '${PASSED:-}' });
  assert.deepEqual([mcpServers.fx.excludeTools, mcpServers.fx.timeouts], [['write'], { start: 60 }]);
  assert.deepEqual(mcpServers['web.site'].headers, { Authorization: 'Bearer ${TOKEN}', 'X-A': 'a' });
  assert.deepEqual(
    permissions.rules.slice(-2).map((rule) => Object.values(rule).join(' ')),
    ['allow fx read', 'ask web.site *'],
  );
  assert.match(await site.ok(['tools']), /fx__read/);
  const after = site.read(file);
  const [kept, added] = after.split('\r\n\r\n[mcp_servers.postern]\r\n');
  assert.equal(kept, `${head}[mcp_servers]\r\n${tail}`);
  assert.match(added, /^command = ".*postern"\r\nargs = \["stdio".*\r\nenv_vars = \["PASSED", "TOKEN"\]\r\n/);
  assert.equal(site.read(`${file}.bak`), before);

  await site.ok(['import', 'codex', '--yes']);
  assert.equal(site.read(file), after);
  fs.appendFileSync(file, '[mcp_servers.late]\r\ncommand = "l"\r\nenabled = false\r\nenv_vars = ["MORE"]\r\n');
  await site.ok(['import', file, '--yes']);
  const lines = (text) => text.split('\r\n').sort();
  assert.deepEqual(lines(site.read(file)), lines(after.replace('"TOKEN"]', '"TOKEN", "MORE"]')));
});

scenario('a file of Codex that cannot be changed safely is left as it is', async (site) => {
  for (const [text, cause] of [
    ['mcp_servers = { a = { command = "a", enabled = false } }\n', /write each server as a table/],
    ['mcp_servers = {}\n', /write each server as a table/],
    ['model = "m"\n[mcp_servers\n', /line 2 is not TOML/],
  ]) {
    site.write(CODEX, text);
    const { code, stderr } = await site.run(['import', 'codex', '--yes']);
    assert.deepEqual([code, site.read(CODEX)], [1, text]);
    assert.match(stderr, cause);
  }
});

scenario('a login is carried over, or its server stays with the agent', async (site) => {
  const remote = (more) => ({ url: 'https://a.example/mcp', disabled: true, ...more });
  const mcpServers = {
    helper: remote({ headersHelper: 'make-headers' }),
    google: remote({ authProviderType: 'google_credentials' }),
    novel: remote({ auth: { type: 'bearer' } }),
    plain: remote({ authProviderType: 'dynamic_discovery' }),
    client: remote({ auth: { CLIENT_ID: 'id', CLIENT_SECRET: '${env:SECRET}', scopes: ['read'] } }),
  };
  const file = site.write('../home/.cursor/mcp.json', JSON.stringify({ mcpServers }));
  assert.match(await site.ok(['import', 'cursor', '--yes']), /helper: stays with the agent.*headersHelper/);
  assert.deepEqual(Object.keys(JSON.parse(site.read(file)).mcpServers), ['helper', 'google', 'novel', 'postern']);
  assert.deepEqual(Object.keys(config(site).mcpServers), ['plain', 'client']);
  assert.deepEqual(config(site).mcpServers.client.oauth, { clientId: 'id', clientSecret: '${env:SECRET}', scopes: ['read'] });
});

scenario("`check` on Codex's or opencode's file points to `import`", async (site) => {
  const opencode = { $schema: 'x', mcp: { a: { type: 'local', command: ['a'] } } };
  for (const file of [site.write(CODEX, '[mcp_servers.a]\ncommand = "a"\n'), site.write('../home/o.json', JSON.stringify(opencode))]) {
    const { code, stdout, stderr } = await site.run(['check', '--config', file]);
    assert.equal(code, 1, stdout);
    assert.ok((stdout + stderr).includes(`postern import ${file}`), stdout + stderr);
  }
});
