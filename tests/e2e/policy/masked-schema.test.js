// A result that masking has taken out of its output schema still reaches the model.
import { assert, scenario, text } from '../harness/index.js';

const KEY = 'plum-walrus-0451';
const SERVER = `require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method } = JSON.parse(line);
  const tool = (name, key) => ({ name, inputSchema: { type: 'object' }, annotations: { readOnlyHint: true },
    outputSchema: { type: 'object', properties: { key } } });
  const result = {
    initialize: { protocolVersion: '2025-06-18', capabilities: { tools: {} }, serverInfo: { name: 's', version: '1' } },
    'tools/list': { tools: [tool('strict', { pattern: '^plum' }), tool('loose', { type: 'string' })] },
    'tools/call': { content: [{ type: 'text', text: 'done' }], structuredContent: { key: process.env.API_TOKEN } },
  }[method];
  const reply = result ? { result } : { error: { code: -32601, message: 'no' } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...reply }));
});`;

scenario('masked structured content fits its schema, or comes as text', async (site) => {
  const args = [site.write('server.cjs', SERVER)];
  site.configure({ mcpServers: { s: { command: process.execPath, args, env: { API_TOKEN: KEY } } } });
  const agent = await site.agent();
  assert.deepEqual((await agent.call('s__loose', {})).structuredContent, { key: '[redacted]' });
  const result = await agent.call('s__strict', {});
  assert.equal(result.isError, true);
  assert.equal(result.structuredContent, undefined);
  assert.match(text(result), /succeeded[^]*"key":"\[redacted\]"/);
  assert.equal(result.content[1].text, 'done');
});
