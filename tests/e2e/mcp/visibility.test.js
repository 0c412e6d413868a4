// Direct, gateway, deferred and hidden tools.
import {
  LEGACY,
  MODERN,
  assert,
  assertOk,
  assertStatus,
  catalog,
  names,
  scenario,
  text,
  tool,
  until,
} from '../harness/index.js';

const found = (result) => names(assertOk(result).structuredContent.tools);
const search = async (agent, query, limit) =>
  found(await agent.call('search_mcp_tools', { query, limit }));
const callThrough = (agent, name, args = {}) =>
  agent.call('call_mcp_tool', { name, arguments: args });
const serverTools = async (agent) =>
  names(await agent.tools()).filter((name) => name.includes('__'));
// The status of each call that was not a listing or a search.
const outcomes = async (site) =>
  (await site.audit('call'))
    .filter((record) => !/^(list|search)_mcp_tools$/.test(record.tool_name))
    .map((record) => record.result.status);

scenario('each exposure has its own way in, and a hidden tool has none', async (site) => {
  const tools = ['plain', 'gated', 'later', 'secret'].map((name) =>
    tool(name, { description: 'A widget' }),
  );
  const toolExposure = { gated: 'gateway', later: 'deferred', secret: 'hidden', 'pl*': 'hidden' };
  const server = site.fixture('fx', { tools }, { toolExposure });
  const agent = await site.agent();
  const expected = [
    'call_mcp_tool',
    'fx__plain',
    'list_mcp_tools',
    'manage_job',
    'run_command',
    'search_mcp_tools',
  ];
  assert.deepEqual(names(agent.listed).sort(), expected);

  assertOk(await agent.call('fx__plain'));
  assert.deepEqual(found(await agent.call('list_mcp_tools')), ['fx__gated']);
  assertOk(await callThrough(agent, 'fx__gated'));
  assertStatus(await agent.call('fx__later'), 'denied', false);
  assertStatus(await callThrough(agent, 'fx__later'), 'denied', false);
  assert.deepEqual(await search(agent, 'secret later widget'), ['fx__later']);
  assertOk(await agent.call('fx__later'));

  const hidden = assertStatus(await agent.call('fx__secret'), 'denied', false);
  const unknown = assertStatus(await agent.call('fx__absent'), 'denied', false);
  assert.equal(text(hidden).replaceAll('secret', 'absent'), text(unknown));
  assertStatus(await callThrough(agent, 'fx__secret'), 'denied', false);
  const asked = await agent.call('list_mcp_tools', { name: 'fx__secret' });
  assert.doesNotMatch(JSON.stringify(asked), /widget/);

  assert.deepEqual(
    server.calls().map(({ params }) => params.name),
    ['plain', 'gated', 'later'],
  );
  assert.deepEqual(await outcomes(site), [
    'ok',
    'ok',
    'denied',
    'denied',
    'ok',
    'denied',
    'denied',
    'denied',
  ]);
});

scenario('call_mcp_tool is no way around the schema, the rules or the audit log', async (site) => {
  const strict = tool('strict', { inputSchema: { type: 'object', required: ['a'] } });
  const tools = [strict, tool('banned'), tool('write', { annotations: {} })];
  const server = site.fixture('fx', { tools }, { exposure: 'gateway' });
  site.addRules({ effect: 'deny', server: 'fx', tool: 'banned' });
  const agent = await site.agent();
  assertStatus(await callThrough(agent, 'fx__strict'), 'invalid_arguments', false);
  assertStatus(await callThrough(agent, 'fx__banned'), 'denied', false);
  assertStatus(await callThrough(agent, 'fx__write'), 'needs_approval', false);
  assertOk(await callThrough(agent, 'fx__strict', { a: 1 }));
  assert.deepEqual(
    server.calls().map(({ params }) => params.arguments),
    [{ a: 1 }],
  );
  const records = (await site.audit('call')).map(
    (each) => `${each.server} ${each.tool_name} ${each.result.status}`,
  );
  assert.deepEqual(records, [
    'fx strict invalid_arguments',
    'fx banned denied',
    'fx write needs_approval',
    'fx strict ok',
  ]);
});

scenario('direct tools past limits.tools stay reachable, and `status` says so', async (site) => {
  const tools = catalog(30);
  site.fixture('fx', { tools });
  site.configure({ limits: { tools: 12 } });
  const agent = await site.agent();
  assert.ok(agent.listed.length <= 12);
  const [listed, rest] = [await serverTools(agent), found(await agent.call('list_mcp_tools'))];
  assert.deepEqual([...listed, ...rest].sort(), tools.map(({ name }) => `fx__${name}`).sort());
  assertOk(await callThrough(agent, rest.at(-1)));
  assert.match(await site.ok(['status', '--json']), new RegExp(`"overflow":\\s*${rest.length}\\b`));
  assert.deepEqual(await outcomes(site), ['ok']);
});

scenario('a long gateway listing becomes an index, paged by offset', async (site) => {
  const tools = catalog(400);
  site.fixture('fx', { tools }, { exposure: 'gateway' });
  site.fixture('small', {}, { exposure: 'gateway' });
  site.configure({ limits: { toolOutputBytes: 4096 } });
  const agent = await site.agent();

  const seen = [];
  for (let offset = 0; offset !== undefined;) {
    const page = await agent.call('list_mcp_tools', { server: 'fx', offset });
    assert.equal(page.structuredContent.index, true);
    assert.ok(Buffer.byteLength(text(page)) <= 4096);
    assert.ok(found(page).length > 0 && found(page).length < 400);
    seen.push(...found(page));
    offset = page.structuredContent.next_offset;
  }
  assert.deepEqual(seen.sort(), tools.map(({ name }) => `fx__${name}`).sort());

  const one = await agent.call('list_mcp_tools', { name: `fx__${tools[399].name}` });
  assert.deepEqual(
    one.structuredContent.tools.map((each) => each.inputSchema),
    [tools[399].inputSchema],
  );
  const small = await agent.call('list_mcp_tools', { server: 'small' });
  assert.deepEqual([found(small).length, small.structuredContent.index], [3, undefined]);
  assert.deepEqual([...new Set(await site.statuses())], ['ok']);
});

scenario(
  'search ranks names, descriptions and instructions, the same way each time',
  async (site) => {
    const tools = [
      ...catalog(100),
      tool('rotate_signing_key', { description: 'Replaces it' }),
      tool('fetchWeatherForecast', { description: 'Looks ahead' }),
      tool('t1', { description: 'Converts a spreadsheet to slides' }),
      tool('t2', { description: '查询用户的订单物流信息' }),
    ];
    site.fixture('fx', { tools }, { exposure: 'deferred' });
    const sky = { tools: [tool('point')], instructions: 'Controls the observatory telescope.' };
    site.fixture('sky', sky, { exposure: 'deferred' });
    const [agent, second] = [await site.agent(), await site.agent()];

    for (const [query, best] of [
      ['signing key', 'fx__rotate_signing_key'],
      ['weather forecast', 'fx__fetchWeatherForecast'],
      ['spreadsheet', 'fx__t1'],
      ['订单物流', 'fx__t2'],
      ['telescope', 'sky__point'],
    ])
      assert.equal((await search(agent, query))[0], best, query);
    assert.deepEqual(await search(agent, 'zzzqqq'), []);
    assert.equal((await search(agent, 'invoice', 3)).length, 3);

    const many = await agent.call('search_mcp_tools', { query: 'invoice records' });
    assert.equal(found(many).length, 8);
    assert.deepEqual(found(many), await search(second, 'invoice records'));
    for (const { name, inputSchema } of many.structuredContent.tools) {
      assert.deepEqual(inputSchema, tools.find((each) => `fx__${each.name}` === name).inputSchema);
      assert.ok(text(many).includes(name));
    }
    assert.deepEqual(await site.statuses(), Array(9).fill('ok'));
  },
);

scenario(
  'past limits.tools the earliest loaded tool goes, and a search brings it back',
  async (site) => {
    const words =
      'alpha bravo charlie delta echo foxtrot golf hotel india juliet kilo lima mike oscar papa'.split(
        ' ',
      );
    const server = site.fixture(
      'fx',
      { tools: words.map((word) => tool(word)) },
      { exposure: 'deferred' },
    );
    site.configure({ limits: { tools: 14 } });
    const agent = await site.agent();
    for (const word of words) await search(agent, word, 1);

    assert.ok((await agent.tools()).length <= 14);
    const loaded = await serverTools(agent);
    assert.ok(loaded.length >= 8);
    assert.deepEqual(
      loaded.sort(),
      words.slice(-loaded.length).map((word) => `fx__${word}`),
    );
    assertStatus(await agent.call('fx__alpha'), 'denied', false, /search/);
    await search(agent, 'alpha', 1);
    assertOk(await agent.call('fx__alpha'));
    assert.equal(server.calls().length, 1);
    assert.deepEqual(await outcomes(site), ['denied', 'ok']);
  },
);

scenario('direct tools leave room for loaded ones', async (site) => {
  site.fixture('many', { tools: catalog(40) });
  site.fixture('fx', {}, { exposure: 'deferred' });
  site.configure({ limits: { tools: 20 } });
  const agent = await site.agent();
  const before = await serverTools(agent);
  await search(agent, 'put', 1);
  assert.deepEqual((await serverTools(agent)).sort(), [...before, 'fx__put'].sort());
  assert.ok((await agent.tools()).length <= 20);
});

for (const version of [LEGACY, MODERN]) {
  scenario(
    `a search ${version === MODERN ? 'leaves' : 'widens'} the list of a ${version} agent`,
    async (site) => {
      site.fixture('fx', {}, { exposure: 'deferred' });
      const agent = await site.agent({ version });
      const notices = () => agent.notifications('tools/list_changed').length;
      const before = notices();
      assert.deepEqual(await search(agent, 'read', 1), ['fx__read']);
      assertOk(await callThrough(agent, 'fx__read'));
      if (version === MODERN) {
        assert.deepEqual(await agent.tools(), agent.listed);
        assert.equal(notices(), 0);
      } else {
        await until('the agent is told', () => notices() > before);
        assert.deepEqual(await serverTools(agent), ['fx__read']);
      }
      assertStatus(await callThrough(await site.agent({ version }), 'fx__read'), 'denied', false);
      assert.deepEqual(await outcomes(site), ['ok', 'denied']);
    },
  );
}

scenario('1,000 deferred tools show the model under 2% of the direct bytes', async (site) => {
  site.fixture('fx', { tools: catalog(1000) });
  site.configure({ limits: { tools: 1100 } });
  const direct = (await site.agent()).listed;
  assert.equal(direct.length, 1002);
  await site.ok(['stop']);

  site.configure({ mcpServers: { fx: { exposure: 'deferred' } } });
  const agent = await site.agent();
  assert.equal((await search(agent, 'export invoice')).length, 8);
  const [seen, all] = [await agent.tools(), direct].map((tools) => JSON.stringify(tools).length);
  assert.ok(seen < 0.02 * all, `${seen} of ${all} bytes`);
});

scenario('a hidden tool looks unknown whatever befalls its server or run', async (site) => {
  const hiding = { toolExposure: { put: 'hidden' } };
  site.fixture('fx', {}, hiding);
  site.fixture('dead', { startError: 'no luck' }, hiding);
  site.fixture('later', {}, { exposure: 'deferred' });
  const agent = await site.agent();
  const answer = async (name) => JSON.stringify(await agent.call(name)).replace(name, 'NAME');
  const reload = (changes) => (site.configure(changes), site.ok(['reload']));

  assert.equal(await answer('dead__put'), await answer('dead__nonesuch'));
  await reload({ timeouts: { run: 0.001 } });
  assert.equal(await answer('fx__put'), await answer('fx__nonesuch'));
  assert.match(await answer('later__read'), /wrap up/);
  await reload({ timeouts: { run: 0 }, mcpServers: { fx: { disabled: true } } });
  assert.equal(await answer('fx__put'), await answer('fx__nonesuch'));
  assert.match(await answer('fx__read'), /no longer enabled/);

  await reload({ limits: { tools: 3 } });
  const search = await agent.call('search_mcp_tools', { query: 'read' });
  assertStatus(search, 'failed', false, /limits\.tools/);
});
