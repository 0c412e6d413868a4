// Reading servers' catalogs: names, pages, limits and late arrivals.
import {
  LEGACY,
  MODERN,
  SDK_CLIENTS,
  assert,
  assertOk,
  assertStatus,
  catalog,
  names,
  scenario,
  tool,
  until,
} from '../harness/index.js';

const from = (server, tools) => names(tools).filter((name) => name.startsWith(`${server}__`));

scenario('clashing, dotted and long names become unique, stable and valid', async (site) => {
  const long = 'x'.repeat(89);
  const originals = ['find', 'a.b', 'a_b', `${long}1`, `${long}2`, '查询', 'run_command'];
  const tools = originals.map((name) => tool(name));
  const one = site.fixture('one', { tools }, { prefix: '' });
  const two = site.fixture(
    'two',
    { tools: [tool('find', { description: 'second' })] },
    { prefix: '' },
  );
  const mapping = (agent) =>
    Object.fromEntries(agent.listed.map((each) => [each.description, each.name]));

  const agent = await site.agent();
  assert.equal(new Set(names(agent.listed)).size, originals.length + 3);
  for (const name of names(agent.listed)) assert.match(name, /^[A-Za-z0-9_-]{1,50}$/);
  assert.equal(mapping(agent).a_b, 'a_b');
  for (const key of [...originals, 'second']) assertOk(await agent.call(mapping(agent)[key]));
  const called = (server) => server.calls().map(({ params }) => params.name);
  assert.deepEqual([called(one), called(two)], [originals, ['find']]);
  assert.deepEqual(
    (await site.audit('call')).map((record) => record.tool_name),
    [...originals, 'find'],
  );

  await site.ok(['stop']);
  one.update({ tools: tools.toReversed() });
  assert.deepEqual(mapping(await site.agent()), mapping(agent));
});

scenario(
  "a definition is listed as the server gave it, but for its name's prefix",
  async (site) => {
    const definition = tool('find', {
      title: 'Find',
      outputSchema: { type: 'object' },
      _meta: { 'x/y': 1 },
    });
    site.fixture('one', { tools: [definition] });
    site.fixture('two', { tools: [definition] });
    const { listed } = await site.agent();
    for (const name of ['one__find', 'two__find'])
      assert.deepEqual(
        listed.find((each) => each.name === name),
        { ...definition, name },
      );
  },
);

scenario('a tool whose schema is not an object is withheld, with a reason', async (site) => {
  const tools = [tool('good'), tool('broken', { inputSchema: 'anything' }), tool('fine')];
  const server = site.fixture('fx', { tools });
  const agent = await site.agent();
  assert.deepEqual(from('fx', agent.listed).sort(), ['fx__fine', 'fx__good']);
  assertStatus(await agent.call('fx__broken'), 'denied', false);
  assert.match((await site.run(['tools'])).output, /broken.*schema/i);
  assert.equal(server.calls().length, 0);
  assert.deepEqual(await site.statuses(), ['denied']);
});

scenario("members of the wrong type are left out, so the SDK's clients take the list", async (site) => {
  const icons = [{ src: 'data:,', sizes: '48x48', theme: 'blue' }, { sizes: [] }, 'x'];
  const sloppy = tool('sloppy', {
    title: 1,
    icons,
    annotations: { readOnlyHint: 'true', title: null, openWorldHint: false },
    execution: { taskSupport: 'never' },
    inputSchema: { properties: { any: true, none: false, n: { const: null } }, required: null },
  });
  const annotations = { audience: ['user', 'all'], priority: 5, lastModified: '2026-01-02T03:04:05' };
  const resources = [{ uri: 'test://a', name: 'a', size: '1', mimeType: null, icons, annotations }];
  site.fixture('fx', { tools: [sloppy, tool('good')], resources });
  for (const kind of SDK_CLIENTS) {
    const client = await site.sdkClient(kind);
    const { tools } = await client.listTools();
    assert.deepEqual(from('fx', tools).sort(), ['fx__good', 'fx__sloppy']);
    const listed = tools.find(({ name }) => name === 'fx__sloppy');
    assert.deepEqual(listed.annotations, { openWorldHint: false });
    const properties = { any: {}, none: { not: {} }, n: { const: null } };
    assert.deepEqual(listed.inputSchema, { type: 'object', properties });
    assert.deepEqual((await client.listResources()).resources, [
      { uri: 'test://a', name: 'a', icons: [{ src: 'data:,' }], annotations: { audience: ['user'] } },
    ]);
  }
});

scenario('three pages come to the agent as one, with every tool once', async (site) => {
  const tools = catalog(8);
  const server = site.fixture('fx', { tools, pageSize: 3 });
  const agent = await site.agent();
  const listing = await agent.result('tools/list');
  assert.equal(listing.nextCursor, undefined);
  assert.deepEqual(from('fx', listing.tools).sort(), tools.map(({ name }) => `fx__${name}`).sort());
  assert.deepEqual(
    server.received('tools/list').map(({ params }) => params?.cursor),
    [undefined, '1', '2'],
  );
  assertOk(await agent.call(`fx__${tools[7].name}`));
  assert.deepEqual(await site.statuses(), ['ok']);
});

const bare = (count) => Array.from({ length: count }, (_, i) => tool(`t${i}`));

scenario('an empty cursor ends a list only before 2026-07-28, and an agent has no cursor', async (site) => {
  for (const era of ['legacy', 'modern']) site.fixture(era, { era, tools: bare(2), pageSize: 1, emptyCursor: true });
  const agent = await site.agent();
  const listed = ['legacy', 'modern'].flatMap((era) => from(era, agent.listed));
  assert.deepEqual(listed, ['legacy__t0', 'modern__t0', 'modern__t1']);
  for (const list of ['tools', 'prompts', 'resources', 'resources/templates'])
    assert.equal((await agent.request(`${list}/list`, { cursor: '1' })).error.code, -32602);
});

for (const [what, script, reason] of [
  ['a repeated cursor', { tools: bare(9), pageSize: 3, repeatCursor: true }, /cursor/],
  ['a failed page', { tools: bare(9), pageSize: 3, failPage: 3 }, /page is broken/],
  ['101 pages', { tools: bare(101), pageSize: 1 }, /100 pages/],
  ['10,001 tools', { tools: bare(10_001), pageSize: 1000 }, /10,?000 tools/],
]) {
  scenario(`after ${what}, nothing of the catalog is published`, async (site) => {
    const server = site.fixture('fx', script);
    site.fixture('good');
    const { output } = await site.run(['tools']);
    assert.match(output, reason);
    assert.match(output, /good__read/);
    assert.doesNotMatch(output, /fx__t/);
    assert.equal((await site.run(['call', 'fx__t0'])).code, 1);
    assert.equal(server.calls().length, 0);
    assert.deepEqual(
      (await site.audit('call')).map((record) => record.result.sent),
      [false],
    );
  });
}

scenario('100 pages and 10,000 tools are within the limits', async (site) => {
  site.fixture('fx', { tools: bare(10_000), pageSize: 100 }, { exposure: 'gateway' });
  const agent = await site.agent();
  assertOk(await agent.call('call_mcp_tool', { name: 'fx__t9999', arguments: {} }));
  assert.deepEqual(await site.statuses(), ['ok']);
});

scenario('a storm of change notices is merged into few refreshes', async (site) => {
  const server = site.fixture('fx');
  const agent = await site.agent();
  server.update({ listGate: 'go' });
  assertOk(await agent.call('fx__read', { do: 'announce', times: 50 }));
  await server.got('tools/list', 2);
  server.open('go');
  assertOk(await agent.call('fx__read'));
  assert.ok(server.received('tools/list').length <= 3);
});

scenario('a subscription that the server ends is opened again, and the list reread', async (site) => {
  const server = site.fixture('fx', { era: 'modern' }, { pinning: 'warn' });
  const agent = await site.agent({ version: MODERN });
  for (const [round, cancel] of [false, true].entries()) {
    server.update({ tools: [tool('read'), tool(`unannounced${round}`)] });
    assertOk(await agent.call('fx__read', { do: 'hangUp', cancel }));
    const { params } = await server.got('subscriptions/listen', round + 2);
    assert.deepEqual(params.notifications, { toolsListChanged: true });
    assert.ok(names((await site.agent({ version: MODERN })).listed).includes(`fx__unannounced${round}`));
  }
  assert.equal(server.starts().length, 1);
});

scenario('a refresh that a dead connection left open does not outlive it', async (site) => {
  const server = site.fixture('fx', {}, { pinning: 'warn' });
  const agent = await site.agent();
  server.update({ listGate: 'never', tools: [tool('read'), tool('stale')] });
  assertOk(await agent.call('fx__read', { do: 'announce' }));
  await server.got('tools/list', 2);
  process.kill(server.pids().at(-1), 'SIGKILL');
  await until('it has ended', () => !server.pids().length);
  server.update({ listGate: undefined, tools: [tool('read'), tool('fresh')] });
  assertOk(await agent.call('fx__read'));
  assert.deepEqual(from('fx', (await site.agent()).listed).sort(), ['fx__fresh', 'fx__read']);
});

for (const version of [LEGACY, MODERN]) {
  scenario(
    `a ${version} agent connects at once, and a slow server joins when ready`,
    async (site) => {
      site.fixture('quick');
      const slow = site.fixture('slow', { startGate: 'go' });
      site.configure({ timeouts: { list: 0.2 } });
      const agent = await site.agent({ version });
      if (version === MODERN)
        agent.post('subscriptions/listen', { notifications: { toolsListChanged: true } });
      await until('the quick one is listed', async () => from('quick', await agent.tools()).length);
      assertOk(await agent.call('quick__read'));
      assert.deepEqual(from('slow', await agent.tools()), []);

      const notice = agent.next(
        'the notice',
        ({ method }) => method === 'notifications/tools/list_changed',
      );
      slow.open('go');
      await notice;
      assert.equal(from('slow', await agent.tools()).length, 3);
      assertOk(await agent.call('slow__read'));
      assert.deepEqual(await site.statuses(), ['ok', 'ok']);
    },
  );
}

scenario('a listing that is cancelled while it waits gets no answer', async (site) => {
  const server = site.fixture('fx', { startGate: 'go' });
  const agent = await site.agent({ list: false });
  const id = agent.post('tools/list');
  agent.cancel(id);
  await agent.request('ping');
  server.open('go');
  await agent.tools();
  assert.ok(!agent.messages.some((message) => message.id === id));
});
