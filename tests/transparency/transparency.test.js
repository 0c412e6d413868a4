// The same requests to real servers, directly and through Postern. `./dev transparency` runs this.
import { execFileSync, spawn } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { describe } from 'node:test';
import { Agent } from '../e2e/harness/agent.js';
import { LEGACY, MODERN, assert, scenario } from '../e2e/harness/index.js';
import { differences, stated } from './departures.js';
import { FETCHED, mirror } from './mirror.js';
import { servers } from './servers.js';

assert.deepEqual(Object.keys(os.networkInterfaces()), ['lo'], 'this needs a network of loopback alone');

const NAME = 'it';
const LISTS = [
  ['tools', 'tools/list'],
  ['prompts', 'prompts/list'],
  ['resources', 'resources/list'],
  ['resources', 'resources/templates/list'],
];

// Both sides start from the same files, at the same path.
function resetWorkspace(site, server) {
  for (const name of fs.readdirSync(site.workspace)) fs.rmSync(path.join(site.workspace, name), { recursive: true });
  for (const [file, content] of Object.entries(server.files ?? {})) site.write(file, content);
  if (server.prepare) execFileSync('sh', ['-ec', server.prepare], { cwd: site.workspace, env: site.env });
}

// Each reply by its request, and then the files that the server should have left.
async function converse(site, server, offered, ask) {
  const lists = LISTS.filter(([capability]) => offered[capability]).map(([, method]) => [method, {}]);
  const seen = {};
  for (const [index, [method, params]] of [...lists, ...server.requests].entries()) {
    const { result, error } = await ask(method, params);
    seen[`${index} ${method} ${params.name ?? params.uri ?? ''}`.trim()] = result ? { result } : { error };
  }
  for (const file of server.leaves ?? []) seen[`file ${file}`] = site.read(file);
  return JSON.parse(JSON.stringify(seen).replace(server.varies ?? /^$/g, '…'));
}

// Gives nothing if the server lacks that era.
async function directly(site, server, version) {
  resetWorkspace(site, server);
  const { command, args = [], env } = server.entry;
  const child = spawn(command, args, { cwd: site.workspace, env: { ...site.env, HOME: site.home, ...env } });
  let log = '';
  child.stderr.on('data', (bytes) => (log += bytes));
  const agent = new Agent(child, { version });
  try {
    const greeting = await agent.handshake().catch((error) => {
      if (version === LEGACY || /gave up/.test(error.message)) assert.fail(`${error.message}\n${log}`);
    });
    const ask = (method, params) => agent.request(method, params);
    return greeting && (await converse(site, server, greeting.capabilities, ask).then((seen) => ({ seen, greeting })));
  } finally {
    const timer = setTimeout(() => child.kill(), 2000);
    await agent.close();
    clearTimeout(timer);
  }
}

// A person approves each call that asks, once.
async function throughPostern(site, server, version, offered) {
  resetWorkspace(site, server);
  const agent = await site.agent({ version });
  const seen = await converse(site, server, offered, async (method, params) => {
    const named = { ...params };
    if (params.name) named.name = `${NAME}__${params.name}`;
    if (params.ref?.name) named.ref = { ...params.ref, name: `${NAME}__${params.ref.name}` };
    const reply = await agent.request(method, named);
    const approval = reply.result?._meta?.['postern/approval'];
    if (!approval) return reply;
    await site.approve(approval);
    return agent.request(method, named);
  });
  const wrote = (await site.audit('server.wrote')).map((record) => record.tool_name);
  await agent.close();
  await site.ok(['stop']);
  return { seen, wrote, greeting: agent.greeting };
}

async function setUp(site, context, define) {
  const outside = await mirror(context);
  const { url } = outside;
  site.workspace = site.folder('home/app');
  site.env.PATH = `${FETCHED}/npm/node_modules/.bin:${FETCHED}/python/bin:${FETCHED}/bin:${site.env.PATH}`;
  Object.assign(site.env, { npm_config_registry: `${url}/npm/`, UV_DEFAULT_INDEX: `${url}/simple/` });
  site.configure({ timeouts: { connect: 300, list: 300, start: 300, idle: 300 } }); // for a busy machine
  return { outside, server: define({ workspace: site.workspace, url }) };
}

async function importInto(site, server) {
  const file = site.write('../mcp.json', JSON.stringify({ mcpServers: { [NAME]: server.entry } }));
  await site.ok(['import', file, '--yes']);
}

async function keepsItsMemory(site, context, define) {
  const { server } = await setUp(site, context, define);
  const store = (name) => ['tools/call', { name: 'create_entities', arguments: { entities: [{ name, entityType: 'person', observations: [] }] } }];
  await directly(site, { ...server, requests: [store('Grace')] }, LEGACY);
  await importInto(site, server);
  const requests = [store('Ada'), ['tools/call', { name: 'read_graph', arguments: {} }]];
  const { seen } = await throughPostern(site, { requests }, LEGACY, {});
  assert.deepEqual(seen['1 tools/call read_graph'].result.structuredContent.entities.map(({ name }) => name), ['Grace', 'Ada']);
}

async function compare(site, context, define) {
  const { outside, server } = await setUp(site, context, define);
  const legacy = await directly(site, server, LEGACY);
  const modern = await directly(site, server, MODERN);
  // Two sides that fail alike would prove nothing.
  assert.match(JSON.stringify(Object.entries(legacy.seen).filter(([what]) => !what.endsWith('/list'))), server.says);

  await importInto(site, server);

  const unexplained = [];
  for (const [version, direct] of [
    [LEGACY, legacy],
    [MODERN, modern ?? legacy],
  ]) {
    outside.registries = version === LEGACY; // the last start has only what the earlier ones cached
    const { seen, wrote, greeting } = await throughPostern(site, server, version, direct.greeting.capabilities);
    const found = differences(direct.seen, seen, `${NAME}__`);
    const reasons = found.map((each) => stated(each, { translated: version === MODERN && !modern, server }));
    unexplained.push(...found.filter((_, index) => !reasons[index]).map((each) => ({ version, ...each })));
    if (`${[...new Set(wrote)]}` !== `${server.distrusted ?? []}`) unexplained.push({ version, distrusted: wrote });
    if (!(greeting.instructions ?? '').includes(direct.greeting.instructions?.trim() ?? ''))
      unexplained.push({ version, instructions: greeting.instructions, direct: direct.greeting.instructions });
    const departures = [...new Set(reasons.filter(Boolean))].join(', ');
    const era = version === MODERN && !modern ? `${version}, translated` : version;
    context.diagnostic(`${era}: ${Object.keys(seen).length} compared; departures: ${departures || 'none'}`);
  }
  const lines = unexplained.map((each) => JSON.stringify(each).slice(0, 700));
  assert.equal(lines.length, 0, `differences that the manual does not state:\n${lines.slice(0, 12).join('\n')}`);
}

const chosen = Object.entries(servers).filter(([name]) => name.match(process.argv[2]));
assert.ok(chosen.length, 'no server has such a name');

describe('directly and through Postern', { concurrency: 2 * os.availableParallelism() }, () => {
  for (const [name, define] of chosen)
    scenario(name, (site, context) => compare(site, context, define), { timeout: 1_200_000 });
  for (const [name, define] of chosen.filter(([each]) => each === 'memory, by npx'))
    scenario(`${name}, keeps what it had`, (site, context) => keepsItsMemory(site, context, define), { timeout: 1_200_000 });
});
