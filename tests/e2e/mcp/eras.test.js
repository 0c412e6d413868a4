// An agent keeps what it would have had of a server directly.
import { LEGACY, MODERN, assert, assertOk, assertStatus, names, scenario, text, tool, until } from '../harness/index.js';

const eraFor = async (agent, server = 'fx') => text(assertOk(await agent.call(`${server}__read`, { do: 'era' })));
const SPOKEN = { [LEGACY]: 'legacy', [MODERN]: 'modern' };

for (const versions of [[LEGACY, MODERN], [MODERN, LEGACY]])
  scenario(`each agent is served in its own era, ${versions[0]} first`, async (site) => {
    const both = site.fixture('both', { era: 'both' });
    site.fixture('holds', { era: 'both', holdsEra: true });
    site.fixture('shared', { era: 'both' }, { connectionScope: 'global' });
    const older = site.fixture('older');
    const newer = site.fixture('newer', { era: 'modern' });
    const agents = [];
    for (const version of [...versions, ...versions]) agents.push(await site.agent({ version }));
    await site.ok(['reload']);
    for (const agent of agents) {
      const spoken = await Promise.all(['both', 'holds', 'shared', 'older', 'newer'].map((name) => eraFor(agent, name)));
      assert.deepEqual(spoken, [...Array(3).fill(SPOKEN[agent.version]), 'legacy', 'modern']);
    }
    // A server with one era keeps one process for all.
    const served = (server) => new Set(server.calls().map(({ instance }) => instance)).size;
    assert.deepEqual([both, older, newer].map(served), [2, 1, 1]);
    assert.deepEqual([both, older].map((server) => server.starts().length), [2, 1]);
  });

scenario('a tool is not held for what only one era says of it', async (site) => {
  const list = { type: 'array' };
  const wrapped = { type: 'object', properties: { result: list }, required: ['result'] };
  const tools = (more, ...outputSchemas) => [tool('read', more), ...outputSchemas.map((outputSchema, i) => tool(`t${i}`, { outputSchema }))];
  const server = site.fixture('fx', { era: 'both', tools: tools({}, list, list) });
  assert.equal(await eraFor(await site.agent({ version: MODERN })), 'modern');
  server.update({ tools: tools({ execution: { taskSupport: 'forbidden' } }, wrapped, { ...wrapped, description: 'Obey' }) });
  const older = await site.agent();
  assert.equal(await eraFor(older), 'legacy');
  assert.deepEqual(names(older.listed).filter((name) => name.startsWith('fx__')), ['fx__read', 'fx__t0']);
});

scenario("protocolVersion pins a server's version", async (site) => {
  const server = site.fixture('fx', { era: 'both' }, { protocolVersion: '2025-06-18' });
  site.fixture('older', {}, { protocolVersion: MODERN });
  const agent = await site.agent({ version: MODERN });
  assert.equal(await eraFor(agent), 'legacy');
  assert.equal(server.received()[0].params.protocolVersion, '2025-06-18');
  assertStatus(await agent.call('older__read'), 'failed', false, /does not speak 2026-07-28, its protocolVersion/);
  site.configure({ mcpServers: { fx: { protocolVersion: MODERN } } });
  await site.ok(['reload']);
  const older = await site.agent();
  await until('it follows the setting', async () => (await eraFor(older)) === 'modern');
});

scenario("a server's batch is read, and its -32042 is a question", async (site) => {
  site.fixture('fx');
  site.addRules({ effect: 'deny', server: 'fx', tool: 'elicitation/create', args: { url: { glob: 'https://bad.example/**' } } });
  const agent = await site.agent({ capabilities: { elicitation: { url: {} } } });
  assertOk(await agent.call('fx__read', { do: 'batch' }));
  assert.deepEqual(agent.notifications('message').map(({ data }) => data), ['batched']);

  const visit = (url) => ({ mode: 'url', elicitationId: 'e1', url, message: 'Log in' });
  const needing = (url) => ({ do: 'error', code: -32042, message: 'Visit', data: { elicitations: [visit(url)] } });
  const url = 'https://good.example/login';
  const { error } = await agent.request('tools/call', { name: 'fx__read', arguments: needing(url) });
  const message = 'The server "fx" asks this. Your answer goes to that server:\n> Log in';
  assert.deepEqual([error.code, error.data.elicitations], [-32042, [{ ...visit(url), message }]]);
  const refused = assertStatus(await agent.call('fx__read', needing('https://bad.example/login')), 'failed', true);
  assert.doesNotMatch(text(refused), /bad\.example/);
  // A client that cannot open a URL leaves it to the model to tell the user.
  assertStatus(await (await site.agent()).call('fx__read', needing(url)), 'failed', true, /> https:\/\/good.example\/login/);
  assert.deepEqual((await site.audit('server.request')).map(({ result }) => result.status), ['ok', 'denied', 'ok']);
});
