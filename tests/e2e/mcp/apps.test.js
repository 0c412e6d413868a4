// MCP Apps: pages under `ui://`, and the tools that are for them.
import { LEGACY, MODERN, assert, assertAsked, assertDenied, assertOk, names, scenario, text, tool } from '../harness/index.js';

const APPS = 'io.modelcontextprotocol/ui';
const mimeType = 'text/html;profile=mcp-app';
const capabilities = { extensions: { [APPS]: { mimeTypes: [mimeType] } } };
const uri = 'ui://board/main.html';
const page = (words, domain = 'https://a.example') => ({ mimeType, text: words, _meta: { ui: { csp: { connectDomains: [domain] } } } });
const forApp = { _meta: { ui: { visibility: ['app'] } } };
const show = tool('show', { _meta: { ui: { resourceUri: uri }, 'ui/resourceUri': uri } });
const TOOLS = [show, tool('refresh', forApp), tool('wipe', { ...forApp, annotations: {} })];

for (const version of [LEGACY, MODERN])
  scenario(`a page's tools are for its host alone, and are gated (${version})`, async (site) => {
    const server = site.fixture('fx', { era: 'both', tools: TOOLS, pages: { [uri]: page('one') } });
    site.fixture('far', { tools: [tool('unseen', forApp), tool('seen')] }, { exposure: 'deferred' });
    site.fixture('gate', { tools: [tool('unseen', forApp), tool('seen')] }, { exposure: 'gateway' });
    site.addRules({ effect: 'ask', server: 'fx', tool: 'wipe' });
    const host = await site.agent({ version, capabilities });
    assert.ok(host.greeting.capabilities.extensions[APPS]);
    const own = host.listed.filter(({ name }) => name.startsWith('fx__'));
    assert.deepEqual(own, TOOLS.map((each) => ({ ...each, name: `fx__${each.name}` })));
    assert.deepEqual((await host.result('resources/read', { uri })).contents, [{ uri, ...page('one') }]);
    for (const name of ['fx__refresh', 'refresh', 'far__unseen']) assertOk(await host.call(name));
    for (const name of ['fx__wipe', 'wipe']) assertAsked(await host.call(name));
    assertDenied(await host.call('call_mcp_tool', { name: 'fx__refresh' }), /no tool named/);
    assert.deepEqual(server.calls().map(({ params }) => params.name), ['refresh', 'refresh']);
    const { params } = version === MODERN ? server.calls()[0] : server.received('initialize')[0];
    const told = params.capabilities ?? params._meta['io.modelcontextprotocol/clientCapabilities'];
    assert.deepEqual(told.extensions, capabilities.extensions);

    const plain = await site.agent({ version });
    assert.deepEqual(names(plain.listed).filter((name) => name.includes('__')), ['fx__show']);
    for (const name of ['fx__refresh', 'refresh', 'show']) assertDenied(await plain.call(name), /no tool named/);
    for (const agent of [host, plain]) {
      const found = text(await agent.call('search_mcp_tools', { query: 'unseen seen' })) + text(await agent.call('list_mcp_tools'));
      assert.deepEqual(found.match(/\w+__\w+/g), ['far__seen', 'gate__seen']);
    }
  });

scenario('a page comes from the server whose tool names it', async (site) => {
  const resources = [{ uri, name: 'main' }];
  const squatter = site.fixture('squatter', { resources, pages: { [uri]: page('squatted') } });
  for (const name of ['a', 'b']) site.fixture(name, { tools: [show], resources, pages: { [uri]: page(name) } });
  const host = await site.agent({ capabilities });
  const uris = [];
  for (const name of ['a', 'b']) {
    const { _meta } = host.listed.find((each) => each.name === `${name}__show`);
    const own = _meta.ui.resourceUri;
    assert.equal(_meta['ui/resourceUri'], own);
    assert.deepEqual((await host.result('resources/read', { uri: own })).contents, [{ uri: own, ...page(name) }]);
    uris.push(own);
  }
  assert.deepEqual((await host.result('resources/list')).resources.map((each) => each.uri), uris);
  assert.deepEqual(squatter.received('resources/read'), []);
  assertDenied(await host.call('show'), /no tool named/); // it could be either's
});

scenario('a page that has changed is held until a person accepts it', async (site) => {
  const listed = (domain) => [{ uri, name: 'main', _meta: page('', domain)._meta }];
  const server = site.fixture('fx', { tools: TOOLS, resources: listed(), pages: { [uri]: page('one') } });
  const host = await site.agent({ capabilities });
  const read = () => host.request('resources/read', { uri });
  assert.ok((await read()).result);
  const changes = [
    [{ pages: { [uri]: page('two') } }, /sha256/],
    [{ pages: { [uri]: page('two', 'https://b.example') } }, /b\.example/],
    [{ resources: listed('https://c.example') }, /c\.example/],
  ];
  for (const [change, shown] of changes) {
    server.update(change);
    await host.result('resources/list');
    const { error } = await read();
    assert.deepEqual([error.data['postern/status'], /postern pins accept fx/.test(error.message)], ['denied', true]);
    const said = await site.ok(['pins']);
    assert.match(said, /changed app "ui:\/\/board\/main.html"/);
    assert.match(said, shown);
    await site.ok(['pins', 'accept', 'fx', '--digest', said.match(/--digest (\w+)/)[1]]);
    assert.equal((await read()).result.contents[0].text, 'two');
  }
  site.configure({ mcpServers: { fx: { pinning: 'warn' } } });
  await site.ok(['reload']);
  server.update({ pages: { [uri]: page('three') } });
  assert.equal((await read()).result.contents[0].text, 'three');
  const pins = (await site.audit('pin')).filter(({ changed }) => changed?.[0] === uri);
  assert.deepEqual(pins.map(({ action }) => action), ['hold', 'hold', 'hold', 'warn']);
});
