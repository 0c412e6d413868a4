// The approval queue with nobody watching, and the grants that a person may save.
import os from 'node:os';
import path from 'node:path';
import { assert, assertAsked, assertDenied, assertOk, scenario, tool } from '../harness/index.js';

const USER = os.userInfo().username;
const writer = (name, more) => tool(name, { annotations: {}, ...more });
const ids = (items) => items.map(({ id }) => id);

scenario(
  'an ask rule with nobody there answers at once, and the approved repeat goes through',
  async (site) => {
    const server = site.fixture('fx');
    site.allowAllTools();
    site.addRules({ effect: 'ask', server: 'fx', tool: 'write' });
    const agent = await site.agent();
    const write = () => agent.call('fx__write', { path: 'src/a.c' });
    const id = assertAsked(await write(), /config\.json:\d+/);
    assert.equal(assertAsked(await write(), new RegExp(`postern approve ${id}`)), id);
    const shown = await site.ok(['pending', id]);
    for (const part of [id, 'write', path.join(site.workspace, 'src/a.c'), 'asks a person'])
      assert.ok(shown.includes(part), `${part} is in ${shown}`);
    assert.deepEqual(server.calls(), []);

    await site.approve(id);
    assert.deepEqual([server.calls(), await site.pending()], [[], []]);
    assertOk(await write());
    assert.notEqual(assertAsked(await write()), id);
    assert.equal(server.calls().length, 1);

    const asked = 'needs_approval by rule';
    assert.deepEqual(await site.decisions(), [asked, asked, 'ok by person', asked]);
    const calls = await site.audit('call');
    const { approver, via, tool_allowed } = calls[2].permission_check;
    assert.deepEqual([approver, via, tool_allowed], [USER, 'cli', true]);
    const [record] = await site.audit('approval');
    assert.deepEqual(
      [record.approval, record.choice, record.approver, record.via, record.call_id],
      [id, 'once', USER, 'cli', calls[1].call_id],
    );
  },
);

scenario(
  'once is bound to the run, the tool and the exact arguments, and is used once',
  async (site) => {
    const [server, other] = [site.fixture('fx'), site.fixture('other')];
    const [agent, stranger] = [await site.agent(), await site.agent()];
    const args = { path: 'a.txt', n: 1 };
    await site.approve(assertAsked(await agent.call('fx__write', args)));

    assertAsked(await stranger.call('fx__write', args));
    for (const name of ['fx__put', 'other__write']) assertAsked(await agent.call(name, args));
    for (const change of [{ n: 2 }, { n: '1' }, { more: null }, { path: './a.txt' }])
      assertAsked(await agent.call('fx__write', { ...args, ...change }));
    const together = await Promise.all([1, 2, 3].map(() => agent.call('fx__write', args)));
    assert.equal(together.filter((result) => !result.isError).length, 1);
    assert.deepEqual([server.calls().length, other.calls().length], [1, 0]);
    assert.equal((await site.audit('call.begin')).length, 1);
  },
);

scenario("once does not outlive the tool's definition", async (site) => {
  const server = site.fixture(
    'fx',
    { tools: [tool('read'), writer('write')] },
    { pinning: 'warn' },
  );
  // Each unnamed `postern call` lists afresh, and they share their approvals.
  const call = () => site.run(['call', 'fx__write']);
  const agent = await site.agent();
  await call();
  await site.approve(...ids(await site.pending()));
  server.update({ tools: [tool('read'), writer('write', { description: 'Now it also mails' })] });
  const listings = server.received('tools/list').length;
  await agent.call('fx__read', { do: 'announce' });
  await server.got('tools/list', listings + 1);
  assertOk(await agent.call('fx__read'));
  assert.equal((await call()).code, 1);
  assert.ok(server.calls().every(({ params }) => params.name === 'read'));
  assert.equal((await site.statuses()).at(-1), 'needs_approval');
});

scenario(
  "once does not follow a link that was retargeted, and a command's is bound to its folder",
  async (site) => {
    site.askUnmatched();
    const server = site.fixture('fx');
    site.link('current', site.folder('workspace/draft'));
    const agent = await site.agent();
    await site.approve(assertAsked(await agent.call('fx__write', { path: 'current/a' })));
    site.link('current', site.folder('workspace/release'));
    assertAsked(await agent.call('fx__write', { path: 'current/a' }));
    assert.deepEqual(server.calls(), []);

    await site.approve(assertAsked(await agent.command('touch made', { cwd: 'draft' })));
    assertAsked(await agent.command('touch made', { cwd: 'release' }));
    assertOk(await agent.command('touch made', { cwd: 'draft' }));
    assert.deepEqual([site.exists('draft/made'), site.exists('release/made')], [true, false]);
  },
);

scenario("a person's deny reaches the repeat, and a request is decided only once", async (site) => {
  const server = site.fixture('fx');
  const agent = await site.agent();
  const id = assertAsked(await agent.call('fx__write'));
  await site.ok(['deny', id]);
  for (const each of [id, 'ffffff']) assert.equal((await site.run(['approve', each])).code, 1);
  assertDenied(await agent.call('fx__write'), /person/);
  assert.deepEqual(server.calls(), []);
  assert.deepEqual(await site.decisions(), ['needs_approval by unmatched', 'denied by person']);
  const [{ choice, approver }] = await site.audit('approval');
  assert.deepEqual([choice, approver], ['deny', USER]);
});

scenario(
  'a grant for a run is narrow, stays with that run, and is resumed with it',
  async (site) => {
    site.fixture('fx');
    const agent = await site.agent({ run: 'first' });
    const write = (who, file) => who.call('fx__write', { path: file });
    await site.approve(assertAsked(await write(agent, 'src/a.c')), 'run');
    assertOk(await write(agent, 'src/a.c'));
    assertOk(await write(agent, 'src/deep/b.c'));
    assertAsked(await write(agent, 'docs/a.c'));
    assertAsked(await agent.call('fx__write', { path: 'src/a.c', destination: 'docs/a.c' }));
    assertAsked(await agent.call('fx__put', { path: 'src/a.c' }));
    assertAsked(await write(await site.agent({ run: 'second' }), 'src/a.c'));

    await site.ok(['stop']);
    assertOk(await write(await site.agent({ run: 'first' }), 'src/c.c'));
    assert.equal((await site.decisions()).at(-1), 'ok by grant');
  },
);

scenario(
  'a grant for a workspace is shown first, lasts, stays there, and can be revoked',
  async (site) => {
    const server = site.fixture('fx');
    const rule = { effect: 'allow', server: 'fx', tool: 'write', args: { path: { under: 'src' } } };
    const write = (who) => who.call('fx__write', { path: 'src/a.c' });
    const id = assertAsked(await write(await site.agent()));
    const unconfirmed = await site.run(['approve', id, '--for', 'workspace']);
    assert.ok(unconfirmed.stdout.includes(JSON.stringify(rule)));
    assert.deepEqual([unconfirmed.code, await site.grants()], [1, []]);
    await site.approve(id, 'workspace');
    await site.ok(['stop']);

    const agent = await site.agent();
    assertOk(await write(agent));
    assertAsked(await write(await site.agent({ cwd: site.folder('elsewhere') })));
    const [grant, ...others] = await site.grants();
    assert.deepEqual(
      [grant.rule, grant.scope, grant.approver, others],
      [rule, 'workspace', USER, []],
    );
    const { decided_by, approver, grant_id } = (await site.audit('call'))[1].permission_check;
    assert.deepEqual([decided_by, approver, grant_id], ['grant', USER, grant.id]);

    await site.ok(['grants', 'revoke', grant.id]);
    assertAsked(await write(agent));
    assert.deepEqual([await site.grants(), server.calls().length], [[], 1]);
    const aboutIt = (await site.audit('approval')).filter((record) => record.grant_id === grant.id);
    assert.deepEqual(
      aboutIt.map(({ action }) => action),
      ['approve', 'revoke'],
    );
  },
);

scenario('neither a grant nor an approval in hand beats a later deny or ask rule', async (site) => {
  site.askUnmatched();
  const server = site.fixture('fx');
  const agent = await site.agent();
  await site.approve(assertAsked(await agent.call('fx__write', { n: 0 })), 'workspace');
  await site.approve(assertAsked(await agent.call('fx__put')));
  await site.approve(assertAsked(await agent.command('touch made')));
  site.addRules(
    { effect: 'deny', server: 'fx', tool: 'write', args: { n: 0 } },
    { effect: 'ask', server: 'fx', tool: 'write' },
    { effect: 'deny', server: 'fx', tool: 'put' },
    { effect: 'deny', command: ['touch'] },
  );
  await site.ok(['reload']);
  assertDenied(await agent.call('fx__write', { n: 0 }));
  assertAsked(await agent.call('fx__write', { n: 1 }));
  assertDenied(await agent.call('fx__put'));
  assertDenied(await agent.command('touch made'));
  assert.deepEqual([server.calls(), site.exists('made')], [[], false]);
});

scenario('a deletion is approved once or not at all, unless a rule names it', async (site) => {
  const tools = [
    writer('delete_file'),
    tool('removeRow'),
    writer('list_deleted'),
    writer('drop_table'),
  ];
  const server = site.fixture('fx', { tools });
  site.fixture('listed', { tools: [writer('tidy'), writer('delete_file')] }, { deletes: ['tidy'] });
  site.allowAllTools();
  site.addRules({ effect: 'allow', server: 'fx', tool: 'drop_table' });
  const agent = await site.agent();
  for (const name of ['fx__removeRow', 'listed__tidy'])
    assertAsked(await agent.call(name), /deletes/);
  for (const name of ['fx__list_deleted', 'listed__delete_file', 'fx__drop_table'])
    assertOk(await agent.call(name));

  const remove = () => agent.call('fx__delete_file', { path: 'old.txt' });
  const id = assertAsked(await remove(), /once/);
  for (const choice of ['run', 'workspace']) await assert.rejects(site.approve(id, choice), /once/);
  await site.approve(id);
  assertOk(await remove());
  const { side_effect } = (await site.audit('call')).at(-1);
  assert.deepEqual(side_effect, {
    type: 'file_delete',
    target: [path.join(site.workspace, 'old.txt')],
  });
  assertAsked(await remove());
  assert.deepEqual([server.calls().length, await site.grants()], [3, []]);
});

scenario('a saved grant stops covering a tool once that counts as a deletion', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  await site.approve(assertAsked(await agent.call('fx__write', { n: 1 })), 'workspace');
  assertOk(await agent.call('fx__write', { n: 2 }));
  site.configure({ mcpServers: { fx: { deletes: ['write'] } } });
  await site.ok(['reload']);
  assertAsked(await agent.call('fx__write', { n: 3 }), /deletes/);
  assert.equal((await site.decisions()).at(-1), 'needs_approval by unmatched');
});

scenario('`pending` makes control and direction-changing characters visible', async (site) => {
  site.askUnmatched();
  site.fixture('fx');
  const agent = await site.agent();
  const hidden = '\x1b[2K\r\b\x7f\x9b\u202e\u2066\u200b';
  assertAsked(await agent.call('fx__write', { path: `a${hidden}b`, [`key${hidden}`]: hidden }));
  assertAsked(await agent.command(`touch 'a${hidden}b'`));
  let shown = await site.ok(['pending']);
  for (const { id } of await site.pending()) shown += await site.ok(['pending', id]);
  for (const character of hidden.replace('[2K', ''))
    assert.ok(!shown.includes(character), escape(character));
  assert.match(shown, /a\S*1b\S*202e\S*b.*touch 'a\S*1b\S*202e\S*b'/is);
});

scenario(
  'the queue holds 128 requests for a workspace, and a flood pushes out only its own',
  async (site) => {
    site.fixture('fx');
    const quiet = assertAsked(
      await (await site.agent({ cwd: site.folder('quiet') })).call('fx__write'),
    );
    const agent = await site.agent();
    const asked = [];
    for (let n = 0; n < 128; n++) asked.push(assertAsked(await agent.call('fx__write', { n })));
    assert.deepEqual(ids(await site.pending()), [quiet, ...asked]);
    asked.push(assertAsked(await agent.call('fx__write', { n: 128 })));
    assert.deepEqual(ids(await site.pending()), [quiet, ...asked.slice(1)]);
  },
);

scenario(
  "a deleting command's approval covers only the files that the person saw",
  async (site) => {
    site.askUnmatched();
    for (const name of ['draft/a.txt', 'release/a.txt']) site.write(name, '');
    site.link('current', 'draft');
    const agent = await site.agent();
    await site.approve(assertAsked(await agent.command('rm current/a.txt')));
    site.link('current', 'release');
    assertAsked(await agent.command('rm current/a.txt'));
    assert.ok(site.exists('release/a.txt'));
  },
);

scenario('a call through the gateway meets the same rules and the same queue', async (site) => {
  const server = site.fixture('fx', {}, { exposure: 'gateway' });
  site.addRules({ effect: 'deny', server: 'fx', tool: 'write', args: { force: true } });
  const agent = await site.agent();
  const write = (args) => agent.call('call_mcp_tool', { name: 'fx__write', arguments: args });
  assertDenied(await write({ force: true }));
  assertDenied(await write({ path: '.env' }));
  await site.approve(assertAsked(await write({ n: 1 })));
  assertAsked(await write({ n: 2 }));
  assertOk(await write({ n: 1 }));
  assert.deepEqual(
    server.calls().map(({ params }) => params.arguments),
    [{ n: 1 }],
  );
  assert.equal((await site.decisions()).at(-1), 'ok by person');
});

scenario('no secret-looking name, escape or padding hides a call from a person', async (site) => {
  site.fixture('fx');
  const asked = [];
  const agent = await site.agent({
    capabilities: { elicitation: {} },
    handlers: { 'elicitation/create': ({ message }) => (asked.push(message), { action: 'cancel' }) },
  });
  async function assertShown(result, ...parts) {
    const views = [await site.ok(['pending', assertAsked(result)]), asked.at(-1)];
    for (const view of views) for (const part of parts) assert.match(view, part);
  }
  const disguised = { path: 'src/payroll.c', token: 'src/payroll.c' };
  await assertShown(
    await agent.call('fx__write', { ...disguised, edits: { 'auth.js': 'open the door' } }),
    /open the door/,
  );
  const [record] = await site.audit('call');
  assert.deepEqual(
    [record.tool_args.path, record.tool_args.token, record.side_effect.target],
    [disguised.path, '[redacted]', [path.join(site.workspace, disguised.path)]],
  );

  const escaped = await agent.exchange(
    '{"jsonrpc":"2.0","id":"e","method":"tools/call","params":' +
      '{"name":"fx__write","arguments":{"\\u0073ql":"\\u0044ROP"}}}',
  );
  await assertShown(escaped.result, /"sql": ?"DROP"/);
  await assertShown(await agent.call('fx__write', { sql: `${' '.repeat(100000)}DROP` }), /DROP/);
  const padding = Array(8).fill('x'.repeat(100000));
  await assertShown(await agent.call('fx__write', { padding, sql: 'DROP' }), /DROP/, /WARNING/);
  assertDenied(
    await agent.call('fx__write', { padding: Array(3000).fill('x'.repeat(100)), sql: 'DROP' }),
    /too large to show/,
  );
});
