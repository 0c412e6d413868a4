// Config files as people write them.
import fs from 'node:fs';
import path from 'node:path';
import { assert, assertOk, assertStatus, names, scenario } from '../harness/index.js';

scenario('a BOM, CRLF, comments, trailing commas and `servers` change nothing', async (site) => {
  const url = 'https://example.test//a/*b*/';
  const server = site.fixture('fx', {}, { env: { SITE: url } });
  const clean = (await site.agent()).listed;
  await site.ok(['stop']);

  const entry = JSON.stringify({ type: 'stdio', ...site.config.mcpServers.fx });
  const lines = ['\uFEFF{ // mine', '/* two', 'lines */ "timeouts": { "list": 30, },'];
  lines.push(`"servers": { "fx": ${entry}, },`, '}');
  site.write(site.configFile, lines.join('\r\n'));
  await site.ok(['check']);
  const agent = await site.agent();
  assert.deepEqual(agent.listed, clean);
  assertOk(await agent.call('fx__read'));
  assert.deepEqual(
    server.starts().map(({ env }) => env.SITE),
    [url, url],
  );
});

scenario(
  'variables are expanded, and one that cannot be turns off its server alone',
  async (site) => {
    site.env.T = 'tea';
    const env = {
      A: '${T}',
      B: '${env:T}',
      C: '${UNSET:-x}',
      D: '${workspaceFolder}',
      E: '${T:-x}',
    };
    const server = site.fixture('fx', {}, { env });
    const shared = site.write(path.join(site.home, 'srv/a.txt'), 'shared');
    site.configure({
      mcpServers: { fx: { sandbox: { read: [...server.entry.sandbox.read, '~/srv'] } } },
    });
    const off = [
      site.fixture('unset', {}, { env: { A: '${NOT_SET_ANYWHERE}' } }),
      site.fixture('asks', {}, { env: { A: '${input:api-key}' } }),
    ];

    const { output } = await site.run(['tools']);
    for (const word of [/fx__read/, /NOT_SET_ANYWHERE/, /input:api-key/])
      assert.match(output, word);
    assert.doesNotMatch(output, /(unset|asks)__read/);
    assert.deepEqual(
      off.flatMap((fixture) => fixture.starts()),
      [],
    );
    const { A, B, C, D, E } = server.starts()[0].env;
    assert.deepEqual([A, B, C, D, E], ['tea', 'tea', 'x', site.workspace, 'tea']);
    const read = await site.ok([
      'call',
      'fx__read',
      JSON.stringify({ do: 'readFile', at: shared }),
    ]);
    assert.match(read, /shared/);
  },
);

scenario(
  "a typo in a rule's key refuses to start, with its place and the nearest key",
  async (site) => {
    site.write(
      site.configFile,
      '{"permissions": {"rules": [\n  {"effect": "deny", "tol": "x"}\n]}}',
    );
    for (const verb of ['check', 'stdio', 'serve']) {
      const { code, output } = await site.run([verb]);
      assert.equal(code, 1, verb);
      assert.match(output, /config\.json:2:22\b.*tol.*\btool\b/s, verb);
    }
    assert.deepEqual(await site.pids('broker'), []);
  },
);

scenario('a typo at reload keeps the old policy, and says so', async (site) => {
  const server = site.fixture('fx');
  site.addRules({ effect: 'deny', server: 'fx', tool: 'read' });
  const agent = await site.agent();
  site.configure({ permissions: { rules: [{ effect: 'allow', server: 'fx', tol: 'read' }] } });
  const { code, output } = await site.run(['reload']);
  assert.equal(code, 1);
  assert.match(output, /config\.json:\d+:\d+.*tol/s);
  assert.match(output, /old|previous|kept|keep|stays|still/i);
  assertStatus(await agent.call('fx__read'), 'denied', false);
  assert.equal(server.calls().length, 0);
  assert.deepEqual(await site.statuses(), ['denied']);
});

scenario(
  "other agents' keys are accepted, and those that narrow access are honoured",
  async (site) => {
    const disabled = site.fixture('off', {}, { disabled: true });
    site.fixture('some', {}, { includeTools: ['read'], autoApprove: ['write'] });
    site.fixture('most', {}, { excludeTools: ['write'] });
    const agent = await site.agent();
    assert.deepEqual(names(agent.listed).sort(), [
      'manage_job',
      'most__put',
      'most__read',
      'run_command',
      'some__read',
    ]);
    assertStatus(await agent.call('most__write'), 'denied', false);
    assert.deepEqual(disabled.starts(), []);
    assert.deepEqual(await site.statuses(), ['denied']);
  },
);

scenario(
  'with no config there are only the tools for commands, whatever the workspace holds',
  async (site) => {
    const server = site.fixture('fx');
    for (const name of ['.mcp.json', 'postern.json', '.postern/config.json'])
      site.write(name, fs.readFileSync(site.configFile));
    const agent = await site.agent({ env: { POSTERN_CONFIG: undefined } });
    assert.deepEqual(names(agent.listed), ['run_command', 'manage_job']);
    assert.deepEqual(server.starts(), []);
    await site.ok(['stop'], { env: { POSTERN_CONFIG: undefined } });
  },
);
