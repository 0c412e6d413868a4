// The administrator's guardrails, roles, and modes per workspace.
import { execFileSync } from 'node:child_process';
import os from 'node:os';
import {
  assert,
  assertAsked,
  assertDenied,
  assertOk,
  names,
  scenario,
  text,
} from '../harness/index.js';

const USER = os.userInfo().username;
const GROUP = execFileSync('id', ['-gn'], { encoding: 'utf8' }).trim();

scenario("a guardrail's denies and protections beat all that the user allows", async (site) => {
  const server = site.fixture('fx');
  const rules = [
    { effect: 'deny', server: '*', tool: 'put' },
    { effect: 'deny', command: ['touch'] },
  ];
  site.guardrails({ permissions: { rules, protect: ['payroll'] } });
  site.fullMode();
  site.addRules(
    { effect: 'allow', server: 'fx', tool: 'put' },
    { effect: 'allow', command: ['touch'] },
  );
  const agent = await site.agent();
  assertDenied(await agent.call('fx__put'), /guardrails\.json:\d+/, /administrator/);
  assertDenied(await agent.command('touch made'), /administrator/);
  assertDenied(await agent.call('fx__read', { path: 'payroll/may.csv' }));
  assertOk(await agent.call('fx__write'));
  assert.deepEqual([server.calls().length, site.exists('made')], [1, false]);
  assert.deepEqual(await site.decisions(), [
    'denied by guardrail',
    'denied by guardrail',
    'denied by hard_limit',
    'ok by mode',
  ]);
});

scenario("no allow rule or mode waives a guardrail's question", async (site) => {
  const server = site.fixture('fx');
  site.guardrails({ permissions: { rules: [{ effect: 'ask', server: 'fx', tool: 'write' }] } });
  site.allowAllTools();
  const agent = await site.agent();
  assertAsked(await agent.call('fx__write'), /guardrail/);
  site.fullMode();
  await site.ok(['reload']);
  assertDenied(await agent.call('fx__write'), /guardrail/);
  assert.deepEqual(server.calls(), []);
  assert.deepEqual(await site.decisions(), ['needs_approval by guardrail', 'denied by guardrail']);
});

scenario('a config that goes above a ceiling is refused', async (site) => {
  site.guardrails({
    permissions: { modes: ['default', 'auto'] },
    approvals: { elicit: 'tools' },
    sandbox: { required: true, network: false },
  });
  await site.ok(['check']);
  const full = { permissions: { mode: 'full', acceptRisk: true } };
  for (const config of [
    full,
    { workspaces: { [site.workspace]: full } },
    { approvals: { elicit: 'all' } },
    { commands: { sandbox: false } },
    { mcpServers: { a: { command: 'true', sandbox: { network: true } } } },
  ]) {
    site.write(site.configFile, JSON.stringify(config));
    for (const verb of ['check', 'stdio']) {
      const { code, stderr, output } = await site.run([verb]);
      assert.equal(code, 1, JSON.stringify(config));
      assert.match(verb === 'stdio' ? stderr : output, /guardrails\.json:\d+/);
    }
  }
});

scenario('a ceiling lowers the defaults too, and a reload cannot lift it', async (site) => {
  site.fixture('fx');
  site.guardrails({
    permissions: { modes: ['default'], unmatched: 'deny' },
    commands: { enabled: false },
  });
  const agent = await site.agent();
  assert.ok(!names(agent.listed).includes('run_command'));
  site.fullMode();
  assert.equal((await site.run(['reload'])).code, 1);
  assertDenied(await agent.call('fx__read'));
  assertDenied(await agent.command('touch made'));
  assert.deepEqual(await site.statuses(), ['denied', 'denied']);
});

scenario('Postern does not run with guardrails that it cannot obey', async (site) => {
  const allow = { permissions: { rules: [{ effect: 'allow', server: '*', tool: '*' }] } };
  const file = site.guardrails({});
  for (const content of [JSON.stringify(allow), '{"permisions": {}}', '{']) {
    site.write(file, content);
    const { code, stderr } = await site.run(['stdio']);
    assert.equal(code, 1, content);
    assert.match(stderr, /guardrails/);
  }
});

scenario(
  'a caller gets what the roles of its user and groups list, and sees no more',
  async (site) => {
    const servers = ['fx', 'docs', 'admin'].map((name) => site.fixture(name));
    const roles = {
      reader: { users: [USER], servers: ['fx'], tools: { fx: ['r*'] } },
      writer: { groups: [GROUP], servers: ['docs'] },
      operator: { users: ['somebody-else'], servers: ['*'] },
    };
    site.configure({ permissions: { roles } });
    site.fullMode();
    const agent = await site.agent();
    assert.deepEqual(names(agent.listed).sort(), [
      'docs__put',
      'docs__read',
      'docs__write',
      'fx__read',
    ]);
    assertOk(await agent.call('fx__read'));
    assertOk(await agent.call('docs__write'));
    for (const name of ['fx__write', 'admin__read']) assertDenied(await agent.call(name));
    assertDenied(await agent.command('touch made'));

    assert.deepEqual(
      servers.map((server) => server.calls().length),
      [1, 1, 0],
    );
    assert.ok(!site.exists('made'));
    assert.deepEqual(await site.statuses(), ['ok', 'ok', 'denied', 'denied', 'denied']);
    assert.equal((await site.audit('call'))[0].user, USER);
  },
);

scenario(
  'what a role may not call is neither listed by the gateway nor found by a search',
  async (site) => {
    const gateway = site.fixture('gw', {}, { exposure: 'gateway' });
    site.fixture('df', {}, { exposure: 'deferred' });
    site.configure({ permissions: { roles: { all: { users: ['*'], tools: { '*': ['read'] } } } } });
    site.allowAllTools();
    const agent = await site.agent();
    const found = async (...call) => names((await agent.call(...call)).structuredContent.tools);
    assert.deepEqual(await found('list_mcp_tools', { server: 'gw' }), ['gw__read']);
    assert.deepEqual(await found('search_mcp_tools', { query: 'read write put' }), ['df__read']);
    assert.doesNotMatch(text(await agent.call('list_mcp_tools')), /__write/);
    assertDenied(await agent.call('call_mcp_tool', { name: 'gw__write', arguments: {} }));
    assert.deepEqual(gateway.calls(), []);
  },
);

scenario('a role that is narrowed holds at once in a running run', async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  const agent = await site.agent();
  assertOk(await agent.call('fx__write'));
  site.configure({
    permissions: { roles: { reader: { users: [USER], tools: { fx: ['read'] } } } },
  });
  await site.ok(['reload']);
  assertDenied(await agent.call('fx__write'));
  assert.deepEqual(names(await agent.tools()), ['fx__read']);
  assert.equal(server.calls().length, 1);
  assert.deepEqual(await site.statuses(), ['ok', 'denied']);
});

scenario('each workspace has a mode of its own, and only `auto` calls a model', async (site) => {
  site.askUnmatched();
  const model = await site.model();
  const [auto, full] = [site.folder('auto'), site.folder('full')];
  const workspaces = {
    [auto]: { permissions: { mode: 'auto' } },
    [full]: { permissions: { mode: 'full', acceptRisk: true } },
  };
  site.configure({ permissions: { mode: 'default' }, workspaces });
  site.fixture('fx');
  model.script({ verdict: 'safe', risk: 'low', reason: 'it makes one file' });
  for (const cwd of [site.workspace, auto, full]) {
    const agent = await site.agent({ cwd });
    await agent.call('fx__write');
    await agent.command('touch made');
    assert.equal(site.exists(`${cwd}/made`), cwd !== site.workspace);
  }
  assert.equal(model.requests.length, 1);
  assert.deepEqual(await site.decisions(), [
    ...['needs_approval by unmatched', 'needs_approval by unmatched'],
    ...['needs_approval by unmatched', 'ok by review'],
    ...['ok by mode', 'ok by mode'],
  ]);
});
