// Rules by server and tool, read-only tools, modes, and path arguments.
import fs from 'node:fs';
import path from 'node:path';
import { assert, assertOk, assertStatus, scenario } from '../harness/index.js';

const toolsCalled = (server) => server.calls().map(({ params }) => params.name);

scenario('by default a read is allowed, and a write needs a person', async (site) => {
  const server = site.fixture('fx');
  const agent = await site.agent();
  assertOk(await agent.call('fx__read'));
  const asked = assertStatus(await agent.call('fx__write'), 'needs_approval', false, /approve/);
  assert.ok(asked._meta['postern/approval']);
  assert.deepEqual(toolsCalled(server), ['read']);
  assert.deepEqual(await site.decisions(), ['ok by read_only', 'needs_approval by unmatched']);
  assert.deepEqual(await site.audit('call.begin'), []);
});

scenario('a deny rule beats an allow rule, whichever comes first', async (site) => {
  const [server, other] = [site.fixture('fx'), site.fixture('other')];
  site.addRules(
    { effect: 'allow', server: 'fx', tool: '*' },
    { effect: 'deny', server: 'fx', tool: 'put' },
  );
  const agent = await site.agent();
  assertOk(await agent.call('fx__write'));
  assertStatus(await agent.call('fx__put'), 'denied', false, /rule/);
  assertStatus(await agent.call('other__write'), 'needs_approval', false);
  assert.deepEqual([toolsCalled(server), toolsCalled(other)], [['write'], []]);
  assert.deepEqual(await site.decisions(), [
    'ok by rule',
    'denied by rule',
    'needs_approval by unmatched',
  ]);
});

scenario("`readOnly` takes the place of the server's own hints", async (site) => {
  const server = site.fixture('fx', {}, { readOnly: ['put'] });
  const agent = await site.agent();
  assertOk(await agent.call('fx__put'));
  assertStatus(await agent.call('fx__read'), 'needs_approval', false);
  assert.deepEqual(toolsCalled(server), ['put']);
  assert.deepEqual(await site.decisions(), ['ok by read_only', 'needs_approval by unmatched']);
});

scenario('`unmatched: "deny"` lets not even a read through', async (site) => {
  const server = site.fixture('fx');
  site.configure({ permissions: { unmatched: 'deny' } });
  assertStatus(await (await site.agent()).call('fx__read'), 'denied', false);
  assert.deepEqual(toolsCalled(server), []);
  assert.deepEqual(await site.decisions(), ['denied by unmatched']);
});

scenario('mode `full` needs acceptRisk, asks nobody, and keeps every deny', async (site) => {
  const server = site.fixture('fx');
  site.configure({ permissions: { mode: 'full' } });
  const { code, output } = await site.run(['check']);
  assert.equal(code, 1);
  assert.match(output, /acceptRisk/);

  site.configure({ permissions: { acceptRisk: true } });
  site.addRules({ effect: 'deny', server: 'fx', tool: 'put' });
  const agent = await site.agent();
  assertOk(await agent.call('fx__write'));
  assertStatus(await agent.call('fx__put'), 'denied', false);
  assertStatus(await agent.call('fx__write', { path: '../outside.txt' }), 'denied', false);
  assert.deepEqual(toolsCalled(server), ['write']);
  assert.deepEqual(await site.decisions(), [
    'ok by mode',
    'denied by rule',
    'denied by hard_limit',
  ]);
});

scenario(
  "path arguments are held inside the server's roots, after links are resolved",
  async (site) => {
    const server = site.fixture('fx');
    site.allowAllTools();
    const outside = site.write('../outside/a.txt', 'private');
    const sibling = site.write('../workspace-2/a.txt', 'private');
    site.write('src/a.txt', 'its own');
    fs.symlinkSync(path.dirname(outside), path.join(site.workspace, 'out'));
    fs.symlinkSync('src', path.join(site.workspace, 'in'));
    const agent = await site.agent();

    const allowed = ['src/a.txt', 'in/new.txt', path.join(server.folder, 'new.txt')];
    const refused = [outside, sibling, 'out/a.txt', 'out/new.txt', 'src/../../outside/a.txt'];
    for (const each of allowed) assertOk(await agent.call('fx__write', { path: each }));
    for (const each of refused)
      assertStatus(await agent.call('fx__write', { path: each }), 'denied', false);
    assertStatus(await agent.call('fx__read', { paths: ['src/a.txt', outside] }), 'denied', false);

    assert.deepEqual(
      server.calls().map(({ params }) => params.arguments.path),
      allowed,
    );
    assert.deepEqual(await site.decisions(), [
      ...Array(3).fill('ok by rule'),
      ...Array(6).fill('denied by hard_limit'),
    ]);
    const records = await site.audit('call');
    assert.deepEqual(records[1].side_effect.target, [path.join(site.workspace, 'src/new.txt')]);
    assert.equal(records[3].permission_check.data_allowed, false);
  },
);
