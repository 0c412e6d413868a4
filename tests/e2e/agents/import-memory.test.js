// The memory server's graph comes along with `postern import`. tests/transparency has the real server.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { assert, assertOk, scenario, text } from '../harness/index.js';

const PACKAGE = '@modelcontextprotocol/server-memory';
// It finds and saves its file as the real one does.
const SERVER = `#!${process.execPath}
const fs = require('fs');
const file = require('path').resolve(__dirname, process.env.MEMORY_FILE_PATH ?? 'memory.jsonl');
function store(line) {
  const lines = [...(fs.existsSync(file) ? fs.readFileSync(file, 'utf8').split('\\n') : []), line].filter(Boolean);
  fs.writeFileSync(file + '.tmp', lines.join('\\n'));
  fs.renameSync(file + '.tmp', file);
  return { content: [{ type: 'text', text: lines.join() }] };
}
require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: () => ({ protocolVersion: '2025-06-18', capabilities: { tools: {} }, serverInfo: { name: 'm', version: '1' } }),
    'tools/list': () => ({ tools: [{ name: 'store', inputSchema: { type: 'object' } }] }),
    'tools/call': () => store(params.arguments.line),
  }[method]?.();
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, result, error: result ? undefined : { code: -32601, message: 'no' } }));
});`;

const install = (site, prefix, code = SERVER) =>
  site.write(`${prefix}/node_modules/${PACKAGE}/dist/index.js`, code, 0o755).replace(/\/index\.js$/, '');
const agentFile = (site, memory, name = 'mcp') => site.write(`../${name}.json`, JSON.stringify({ mcpServers: { memory } }));
const store = async (agent, line) => text(assertOk(await agent.call('memory__store', { line })));

scenario('the graph is copied, and what an agent changes before it is switched follows', async (site) => {
  const dist = install(site, '../global');
  fs.symlinkSync(`${dist}/index.js`, `${site.folder('global/bin')}/mcp-server-memory`);
  site.env.PATH += `:${site.root}/global/bin`;
  site.allowAllTools();
  const old = site.write(`${dist}/memory.jsonl`, 'kept\ndeleted');
  const file = agentFile(site, { command: 'mcp-server-memory' });
  assert.match(await site.ok(['import', file, '--dry-run']), /with a copy of .*dist\/memory\.jsonl/);
  assert.ok(!site.exists('../home/.local'));

  await site.ok(['import', file]);
  const agent = await site.agent();
  assert.equal(await store(agent, 'through'), 'kept,deleted,through');
  site.write(old, 'kept\ndirect');
  assert.match(await site.ok(['import', file, '--yes']), /already in Postern's config/);
  assert.equal(await store(agent), 'kept,through,direct');
  await site.ok(['import', agentFile(site, { command: 'mcp-server-memory' }, 'second'), '--yes']);
  assert.equal(await store(await site.agent({ cwd: site.folder('elsewhere') })), 'kept,through,direct');
  assert.equal(site.read(old), 'kept\ndirect');
});

for (const [where, name, setting, moves] of [
  ['under its early name', (dist) => `${dist}/memory.json`, () => undefined, true],
  ['by a relative name', (dist) => `${dist}/mine.jsonl`, () => 'mine.jsonl', true],
  ['at the top of the home', () => '../home/memory.jsonl', () => '${HOME}/memory.jsonl', true],
  ['in a folder of its own', () => '../notes/memory.jsonl', (file) => file, false],
])
  scenario(`a graph ${where} can be read and saved`, async (site) => {
    const dist = install(site, '../global');
    const old = site.write(name(dist), 'old');
    site.allowAllTools();
    const entry = { command: process.execPath, args: [`${dist}/index.js`], env: { MEMORY_FILE_PATH: setting(old) } };
    await site.ok(['import', agentFile(site, entry), '--yes']);
    assert.equal(await store(await site.agent(), 'new'), 'old,new');
    assert.equal(site.read(old), moves ? 'old' : 'old\nnew');
  });

scenario("npx's own copy is found, and a graph that cannot come along keeps its server with the agent", async (site) => {
  const plan = (entry) => site.ok(['import', agentFile(site, entry), '--dry-run']);
  const cached = (spec, code) =>
    install(site, `../home/.npm/_npx/${createHash('sha512').update(spec).digest('hex').slice(0, 16)}`, code);
  const npx = (spec, env) => ({ command: 'npx', args: ['-y', spec], env });
  for (const spec of [PACKAGE, `${PACKAGE}@latest`]) site.write(`${cached(spec)}/memory.jsonl`, spec);
  for (const spec of [PACKAGE, `${PACKAGE}@latest`]) assert.ok((await plan(npx(spec))).includes(`copy of ${cached(spec)}/`));
  assert.match(await plan(npx(`${PACKAGE}@2`)), /none was found/);

  cached(`${PACKAGE}@0.6.2`, '// It has no setting');
  assert.match(await plan(npx(`${PACKAGE}@0.6.2`)), /stays with the agent.*Update it/);
  assert.match(await plan({ command: 'bunx', args: [PACKAGE] }), /stays with the agent.*MEMORY_FILE_PATH/);
  const key = site.write('../home/.ssh/id_ed25519', 'dummy');
  assert.match(await plan(npx(PACKAGE, { MEMORY_FILE_PATH: key })), /stays with the agent.*no sandbox may have/);
});
