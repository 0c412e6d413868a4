// What the comparison with real servers, in tests/transparency, holds Postern to.
import { assert, assertOk, assertStatus, officialServer, scenario, text, tool, until } from '../harness/index.js';

scenario('a required argument that has a default may be left out', async (site) => {
  const scale = { enum: ['css', 'device'], default: 'css' };
  const object = (properties, required = Object.keys(properties)) => ({ type: 'object', properties, required });
  const server = site.fixture('fx', {
    tools: [
      tool('shot', { inputSchema: object({ scale, url: { type: 'string' }, inner: object({ scale }) }) }),
      tool('either', { inputSchema: { type: 'object', oneOf: [object({ scale }), object({ url: {} })] } }),
    ],
  });
  const agent = await site.agent();
  assertOk(await agent.call('fx__shot', { url: 'a', inner: {} }));
  assertOk(await agent.call('fx__either', { url: 'a' }));
  assertStatus(await agent.call('fx__shot', { inner: {} }), 'invalid_arguments', false, /required property "url"/);
  assertStatus(await agent.call('fx__shot', { scale: 2, url: 'a', inner: {} }), 'invalid_arguments', false, /scale/);
  assert.equal(server.calls().length, 2);
});

scenario('a folder that is granted twice is one root', async (site) => {
  const other = site.folder('other');
  const sandbox = { write: [site.workspace, other], read: [other] };
  site.configure({ mcpServers: { files: { ...officialServer('filesystem', site.workspace), sandbox } } });
  const agent = await site.agent();
  const roots = await until('the server has taken the roots', async () => {
    const listed = text(await agent.call('files__list_allowed_directories')).split('\n');
    return listed.includes(other) && listed.slice(1);
  });
  assert.deepEqual(roots, [site.workspace, other]);
});
