// The limits of the config, the command line and what is sent in MCP: one past each, then at it.
import fs from 'node:fs';
import { MODERN, assert, assertDenied, assertOk, text, tool, until } from '../harness/index.js';
import { CAP, COSTLY, KIB, MIB, UNCAPPED, cappedScenario, limitsOf } from '../harness/limits.js';
import { complaintOf, members, refusalIn, sized, times, withSmallMessages, x } from '../harness/limits.js';

const zeros = (count) => Array(count).fill(0);
const nested = (levels) => JSON.parse('['.repeat(levels) + ']'.repeat(levels));
const ANSWER = { do: 'result', result: { content: [] } };

cappedScenario(
  "the memory cap of these tests reaches each of Postern's processes",
  async (site) => {
    await site.agent();
    const { processes } = await site.status();
    assert.ok(processes.length >= 3);
    for (const { pid } of processes)
      assert.match(fs.readFileSync(`/proc/${pid}/limits`, 'utf8'), new RegExp(`data size +${CAP} `));
  },
  { skip: UNCAPPED },
);

// ---- The config ----

const at = (dotted, value) => dotted.split('.').reduceRight((inner, key) => ({ [key]: inner }), value);
const server = (settings, name = 's') => ({ mcpServers: { [name]: { command: 'true', ...settings } } });
const listener = (more) => ({ address: '127.0.0.1:7878', workspace: '/srv', ...more });
const range = (key, most, wrap = (config) => config) => [key, most, new RegExp(`to ${most}\\b`), (n) => wrap(at(key, n))];
const ofListener = (key, most) => range(key, most, (more) => ({ listen: [listener(more)] }));
const collector = { url: 'tcp://127.0.0.1:514' };
const route = (index) => ({ url: `https://api${index}.example.test`, urlEnv: `URL${index}`, key: 'not-a-real-key' });

const checking = (site) => async (config) => {
  site.write(site.configFile, JSON.stringify(config), 0o600);
  return complaintOf(await site.run(['check']));
};

limitsOf('the config', checking, [
  ['levels', 128, /128 levels/, (n) => ({ inputs: nested(n - 1) })],
  ['servers', 1000, /more than 1000 entries/, (n) => ({ mcpServers: members(n, { command: 'true' }) })],
  ['roles', 1000, /more than 1000 entries/, (n) => at('permissions.roles', members(n, { users: ['a'], servers: ['*'] }))],
  ['agents', 1000, /more than 1000 entries/, (n) => ({ agents: members(n, {}) })],
  ['workspaces', 1000, /more than 1000 entries/, (n) => ({ workspaces: members(n, {}, '/srv/') })],
  ['protected paths', 1000, /more than 1000 entries/, (n) => at('permissions.protect', times(n, (i) => `p${i}`))],
  ['parts of a protected path', 60, /60 parts/, (n) => at('permissions.protect', [zeros(n).join('/')])],
  ['rules', 10_000, /more than 10000 entries/, (n) => at('permissions.rules', times(n, (i) => ({ effect: 'deny', tool: `t${i}` })))],
  ["a server's name", 256, /256 bytes/, (n) => server({}, x(n))],
  ['a prefix', 256, /256 bytes/, (n) => server({ prefix: x(n) })],
  ['hosts', 256, /256 hosts/, (n) => at('commands.sandbox.network', times(n, (i) => `h${i}.example.test`))],
  ['routes', 16, /more than 16 entries/, (n) => at('commands.sandbox.credentials', times(n, route))],
  ['listeners', 64, /more than 64 entries/, (n) => ({ listen: times(n, (i) => listener({ address: `127.0.0.1:${7000 + i}` })) })],
  ["a listener's origins", 64, /more than 64 entries/, (n) => ({ listen: [listener({ origins: times(n, (i) => `https://h${i}.example.test`) })] })],
  ["a listener's hosts", 64, /more than 64 entries/, (n) => ({ listen: [listener({ hosts: times(n, (i) => `h${i}.example.test`) })] })],
  ['collectors', 16, /more than 16 entries/, (n) => at('audit.forward', members(n, collector))],
  ["a collector's name", 64, /\b64\b/, (n) => at('audit.forward', { [x(n)]: collector })],
  range('messageBytes', MIB, (more) => at('audit.forward.c', { ...collector, ...more })),
  range('audit.retentionDays', 36_500),
  range('timeouts.call', 2_592_000),
  range('limits.tools', 1_000_000),
  range('limits.messageBytes', 64 * MIB),
  range('limits.toolOutputBytes', 16 * MIB),
  range('limits.connections', 1024),
  range('limits.receiptBytes', 8 * MIB),
  range('limits.retries', 100),
  range('service.limits.connections', 4096),
  range('service.limits.workspaces', 4096),
  range('service.limits.processes', 65_536),
  ofListener('limits.connections', 1024),
  ofListener('limits.sessions', 4096),
  ofListener('limits.requestsPerMinute', 1e9),
  ofListener('limits.headerBytes', MIB),
]);

// Some are met only once a command is to run with that config.
const running = (site) => async (config) => {
  site.write(site.configFile, JSON.stringify(config), 0o600);
  const ended = await site.run(['exec', '--', 'pwd']);
  await site.run(['stop']);
  return complaintOf(ended);
};
const denying = (value) => at('permissions.rules', [{ effect: 'deny', tool: 't', args: { value } }]);

limitsOf('a config in use', running, [
  ['the file', 16 * MIB, /16777216 bytes/, (n) => sized(n, denying)],
  ['nested variables', 8, /8 levels/, (n) => at('commands.env.A', `${'${A:-'.repeat(n)}a${'}'.repeat(n)}`)],
  ['a ${file:...}', 64 * KIB, /65536 bytes/, (n, site) => at('commands.env.A', `\${file:${site.write('../value', x(n))}}`)],
  ['grants', 256, /256 grants/, (n, site) => at('commands.sandbox.read', times(n, (i) => site.folder(`grants/${i}`)))],
]);

// ---- The command line ----

const hookEvent = (site) => (pad) =>
  JSON.stringify({ hook_event_name: 'PreToolUse', session_id: 's', cwd: site.workspace, tool_name: 'Read', tool_input: { file_path: 'a' }, pad });

limitsOf('the command line', (site) => async ({ input, args }) => complaintOf(await site.run(args, { input })), [
  ["a run's id", 64, /\b64\b/, (n) => ({ args: ['exec', '--run', x(n), '--', 'pwd'] })],
  ['an intent', 2 * KIB, /2048 bytes/, (n) => ({ args: ['run', '--intent', x(n), '--', 'true'] })],
  ["a key's user", 256, /256 bytes/, (n) => ({ args: ['token', 'create', '--user', x(n)] })],
  ["a hook's event", 64 * MIB, /67108864 bytes/, (n, site) => ({ args: ['hook', 'claude'], input: sized(n, hookEvent(site)) }), COSTLY],
]);

// ---- What an agent sends ----

const request = (method, params) => JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
const call = (args, name = 'fx__write', _meta = undefined) => request('tools/call', { name, arguments: args, _meta });
const wide = (count) => JSON.parse(`[${'{},'.repeat(count - 1)}{}]`);

async function sending(site) {
  const chain = (n) => ({ $ref: '#/$defs/0', $defs: { ...times(n - 2, (i) => ({ $ref: `#/$defs/${i + 1}` })), [n - 2]: {} } });
  const tools = [
    tool('write', { annotations: {} }),
    tool('ruled'),
    tool('steps', { inputSchema: { properties: { a: { items: { allOf: wide(30) } } } } }),
    ...[1024, 1025].map((n) => tool(`deep${n}`, { inputSchema: chain(n) })),
  ];
  site.fixture('fx', { tools, resources: [], act: ANSWER });
  site.addRules(...times(1000, (i) => ({ effect: 'deny', tool: 'ruled', args: { [`k${i}`]: 1 } })));
  site.allowAllTools();
  const agent = await site.agent();
  return async (line) => refusalIn(await agent.exchange(line));
}

limitsOf("an agent's request", sending, [
  ['bytes', 64 * MIB, /67108864 bytes/, (n) => sized(n, (a) => call({ a })), COSTLY],
  // Besides its items, the request has 15.
  ['keys and values', 4_000_000, /4000000/, (n) => call({ a: zeros(n - 15) }), COSTLY],
  ['an idempotency key', 256, /256 bytes/, (n) => call({}, 'fx__write', { 'postern/idempotencyKey': x(n) })],
  ["a command's cwd", 4095, /cwd 4095/, (n, site) => call({ command: 'pwd', cwd: site.workspace.padEnd(n, '/.') }, 'run_command')],
  ["a resource's URI", 8192, /8192/, (n) => request('resources/subscribe', { uri: 'a:'.padEnd(n, 'x') })],
  ['subschemas within each other', 1024, /1024 levels/, (n) => call({}, `fx__deep${n}`)],
  // An item takes 31 steps, and what is around the items takes 3.
  ['items in 32,000,000 steps of a schema', 1_032_257, /too many steps/, (n) => call({ a: zeros(n) }, 'fx__steps'), COSTLY],
  // Each rule takes a step for each key, and one more.
  ['keys in 50,000,000 steps of rules', 49_999, /more steps than a call may have/, (n) => call(members(n, 0, '_'), 'fx__ruled'), COSTLY],
]);

cappedScenario("a long array is held against a rule's long list, whatever its order", async (site) => {
  const banned = [...times(5000, (i) => `w${(i * 7919) % 5000}`), 7, 2.5, true, null];
  site.fixture('fx', { act: ANSWER });
  site.addRules({ effect: 'deny', tool: 'read', args: { a: { in: banned } } });
  const agent = await site.agent();
  const others = [...times(20_000, (i) => `v${i}`), '7', 8, false];
  assertOk(await agent.call('fx__read', { a: others }));
  for (const last of ['"w0"', '"w4999"', '"\\u00772500"', '70e-1', 'true', 'null']) {
    const reply = await agent.exchange(call({ a: [...others, '@'] }, 'fx__read').replace('"@"', last));
    assertDenied(reply.result, /deny/);
  }
});

const resultOf = (bytes) => ({ bytes: bytes - '{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":""}]}}'.length });

async function calling(site) {
  site.fixture('fx');
  const handlers = { 'elicitation/create': () => ({ action: 'decline' }) };
  const agent = await site.agent({ capabilities: { elicitation: {} }, handlers });
  return async (args) => {
    const reply = await agent.request('tools/call', { name: 'fx__read', arguments: args });
    return refusalIn(reply) ?? (args.do === 'insist' ? JSON.parse(text(reply.result)).error?.message : undefined);
  };
}

limitsOf('what a server sends in a call', withSmallMessages(calling), [
  ['a result', 10_000, /10000 bytes/, (n) => ({ do: 'huge', ...resultOf(n) })],
  ['levels', 128, /128 levels/, (n) => ({ do: 'raw', json: JSON.stringify({ content: [], a: nested(n - 2) }) })],
  ['questions', 32, /32 times/, (n) => ({ do: 'insist', times: n })],
]);

async function questioning(site) {
  const fixture = site.fixture('fx', { era: 'modern' });
  const agent = await site.agent({ version: MODERN, capabilities: { elicitation: {} } });
  return async (result) => {
    fixture.update({ act: { do: 'result', result } });
    const reply = await agent.request('tools/call', { name: 'fx__read' });
    return refusalIn(reply) ?? assert.equal(Object.keys(reply.result.inputRequests).length, Object.keys(result.inputRequests).length);
  };
}
const question = (message) => ({ method: 'elicitation/create', params: { message, requestedSchema: { type: 'object', properties: {} } } });
const round = (count, message = '?') => ({ resultType: 'input_required', inputRequests: members(count, question(message)) });

limitsOf('a round of questions', questioning, [
  ['their number', 16, /16 questions/, (n) => round(n)],
  ['their bytes', 8 * MIB, /8 MiB/, (n) => sized(n, (message) => round(1, message)), COSTLY],
]);

limitsOf('a large result', calling, [['bytes', 64 * MIB, /67108864 bytes/, (n) => ({ do: 'huge', ...resultOf(n) }), COSTLY]]);

cappedScenario('baggage of up to 8 KiB reaches the server', async (site) => {
  const fixture = site.fixture('fx');
  const agent = await site.agent();
  for (const bytes of [8 * KIB + 1, 8 * KIB]) assertOk(await agent.call('fx__read', {}, { baggage: x(bytes) }));
  assert.deepEqual(fixture.calls().map(({ params }) => params._meta?.baggage?.length), [undefined, 8 * KIB]);
});

cappedScenario('past 1,024 calls in flight, an agent is not read until one ends', async (site) => {
  const fixture = site.fixture('fx', { act: { do: 'hang' } });
  const agent = await site.agent();
  const [first] = times(1023, (n) => agent.begin('fx__read', { n }));
  await agent.result('ping');
  agent.begin('fx__read');
  const ping = agent.request('ping');
  await fixture.got('tools/call', 1024);
  await site.status();
  assert.equal(agent.messages.filter(({ id }) => id >= first).length, 1);
  fixture.update({ act: ANSWER });
  process.kill(fixture.pids().at(-1), 'SIGKILL');
  assert.deepEqual((await ping).result, {});
});

cappedScenario('a log message may have 64 KiB, and a session gets 1,000 at a time', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  await agent.result('logging/setLevel', { level: 'debug' });
  const counts = [];
  for (const args of [{ bytes: 64 * KIB + 1 }, { bytes: 64 * KIB }, { count: 1000 }]) {
    assertOk(await agent.call('fx__read', { do: 'log', ...args }));
    counts.push(agent.notifications('message').length);
  }
  assert.deepEqual(counts, [0, 1, 1000]);
});

// Each attempt has a session of its own, and makes all of its requests.
const subscribing = (site) => {
  site.fixture('fx', { resources: [] });
  return async ({ version, method, all }) => {
    const agent = await site.agent({ version });
    const ids = all.map((params) => agent.post(method, params));
    const answers = () => agent.messages.filter((each) => ids.includes(each.id) || /acknowledged/.test(each.method));
    await until('each is answered', () => answers().length === all.length);
    await agent.tools();
    return answers().find(({ error }) => error)?.error.message;
  };
};
const uris = (count) => times(count, (i) => `a:${i}`);
const listens = (...all) => ({ version: MODERN, method: 'subscriptions/listen', all: all.map((notifications) => ({ notifications })) });

limitsOf('subscriptions', subscribing, [
  ['resources watched', 1024, /1024 resources/, (n) => ({ method: 'resources/subscribe', all: uris(n).map((uri) => ({ uri })) })],
  ['streams', 64, /64 subscriptions/, (n) => listens(...times(n, () => ({ toolsListChanged: true })))],
  ['resources in a stream', 256, /256 resources/, (n) => listens({ resourceSubscriptions: uris(n) })],
]);

// ---- What a server lists ----

const numbered = (count, make) => times(count, (i) => make(`t${i}`));
const withSchema = (inputSchema, name = 't0') => tool(name, { inputSchema });
const described = (bytes) => (name) => sized(bytes, (description) => tool(name, { description }));
const resource = (name, more) => ({ uri: `a:${name}`, name, ...more });
// `total` in parts of at most `each`.
const shares = (total, each, make) => times(Math.ceil(total / each), (i) => make(Math.min(each, total - i * each), `t${i}`));

function listingTools(site) {
  const fixture = site.fixture('fx', {}, { pinning: 'warn' });
  site.configure({ limits: { tools: 1000 } });
  return async ({ tools, pageSize }) => {
    fixture.update({ tools, pageSize });
    const { stdout, stderr } = await site.run(['tools']);
    await site.ok(['stop']);
    return stdout.match(/^fx__/gm)?.length === tools.length ? undefined : stderr || site.log();
  };
}

// About 1 MiB of compiled patterns, from 400 bytes.
const PATTERNS = { allOf: times(20, () => ({ pattern: '((ab){30}){50}' })) };

limitsOf("a server's tools", listingTools, [
  ['a definition', MIB, /1048576 bytes/, (n) => ({ tools: [described(n)('t0')] })],
  ['a name', 1024, /1024 bytes/, (n) => ({ tools: [tool(x(n))] })],
  ['a pattern', 8 * KIB, /8192 bytes/, (n) => ({ tools: [withSchema({ pattern: `[${x(n - 2)}]` })] })],
  ['bytes', 64 * MIB, /67108864 bytes/, (n) => ({ tools: shares(n, 1e6, (bytes, name) => described(bytes)(name)), pageSize: 8 }), COSTLY],
  // Besides its examples, each has 13.
  ['keys and values', 3_000_000, /3000000 keys/, (n) => ({ tools: shares(n, 299_000, (count, name) => withSchema({ examples: zeros(count - 13) }, name)), pageSize: 2 }), COSTLY],
]);

cappedScenario('a small listing cannot fill memory with compiled patterns', async (site) => {
  const attempt = listingTools(site);
  const listing = (count) => ({ tools: numbered(count, (name) => withSchema(PATTERNS, name)) });
  assert.match(await attempt(listing(2000)), /compile to more than 67108864 bytes/);
  assert.equal(await attempt(listing(20)), undefined);
});

async function listingResources(site) {
  const fixture = site.fixture('fx', { resources: [] });
  site.configure({ timeouts: { connect: 30 } });
  const agent = await site.agent();
  const failures = () => site.log().match(/resources\/list failed: .*/g) ?? [];
  return async ({ resources, pageSize }) => {
    const before = failures().length;
    fixture.update({ resources, pageSize });
    const listed = (await agent.result('resources/list')).resources;
    return listed.length === resources.length ? undefined : until('it is logged', () => failures()[before]);
  };
}

limitsOf("a server's resources", listingResources, [
  ['pages', 100, /100 pages/, (n) => ({ resources: numbered(n, resource), pageSize: 1 })],
  ['items', 10_000, /10000 items/, (n) => ({ resources: numbered(n, resource) })],
  ['bytes', 16 * MIB, /16 MiB/, (n) => ({ resources: [sized(n, (description) => resource('a', { description }))] }), COSTLY],
]);
