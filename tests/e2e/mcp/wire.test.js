// The agent's side of the wire: eras, ids, exact bytes and bad input.
import fs from 'node:fs';
import {
  LEGACY,
  MODERN,
  assert,
  assertOk,
  names,
  procStatus,
  scenario,
  text,
} from '../harness/index.js';

const OLDER_VERSIONS = ['2024-11-05', '2025-03-26', '2025-06-18', LEGACY];
const MIB = 1024 * 1024;

const callLine = (id, args, name = 'fx__read') =>
  `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"name":"${name}","arguments":${args}}}`;

scenario('every version of agent reaches every version of server', async (site) => {
  const servers = OLDER_VERSIONS.map((version) => ({ version }));
  servers.push({ era: 'modern' }, { era: 'both' });
  const fixtures = servers.map((script, i) => site.fixture(`s${i}`, script));
  const versions = [...OLDER_VERSIONS, MODERN];

  for (const version of versions) {
    const agent = await site.agent({ version });
    if (version === MODERN) assert.ok(agent.greeting.supportedVersions.includes(MODERN));
    else assert.equal(agent.greeting.protocolVersion, version);
    for (const i of servers.keys()) {
      assert.ok(names(agent.listed).includes(`s${i}__read`), `${version} lists s${i}`);
      const result = assertOk(await agent.call(`s${i}__read`, { version }));
      assert.deepEqual(JSON.parse(text(result)), { version });
      if (version === MODERN) assert.equal(result.resultType, 'complete');
    }
  }
  for (const fixture of fixtures) assert.equal(fixture.calls().length, versions.length);
  assert.deepEqual(await site.statuses(), Array(versions.length * servers.length).fill('ok'));
});

scenario('a newer-era agent needs no handshake, and its listing is private', async (site) => {
  site.fixture('fx');
  const agent = await site.agent({ version: MODERN, handshake: false });
  assertOk(await agent.call('fx__read'));
  const { resultType, cacheScope, ttlMs } = await agent.result('tools/list');
  assert.deepEqual([resultType, cacheScope, typeof ttlMs], ['complete', 'private', 'number']);
  const [record] = await site.audit('call');
  assert.equal(record.client_type, 'test-agent');
});

scenario('an unknown version gets the ones that are spoken', async (site) => {
  const older = await site.agent({ version: '1999-01-01' });
  assert.equal(older.greeting.protocolVersion, LEGACY);
  const newer = await site.agent({ version: MODERN, handshake: false });
  const _meta = { 'io.modelcontextprotocol/protocolVersion': '2099-01-01' };
  const { error } = await newer.request('tools/list', { _meta });
  assert.equal(error.code, -32022);
  assert.ok(error.data.supported.includes(MODERN));
});

scenario('each request id comes back exactly', async (site) => {
  const server = site.fixture('fx');
  const agent = await site.agent();
  for (const id of ['0', '7', '"7"', '"a-1"', '9007199254740995', '-1']) {
    const reply = await agent.exchange(callLine(id, '{}'));
    assertOk(reply.result);
    assert.match(reply.raw, new RegExp(`"id":${id}[,}]`));
  }

  const together = [7, '7'].map((id) =>
    agent.request('tools/call', { name: 'fx__read', arguments: { gate: 'go', id } }, id),
  );
  await server.got('tools/call', 8);
  server.open('go');
  for (const { id, result } of await Promise.all(together))
    assert.equal(JSON.parse(text(result)).id, id);
  assert.deepEqual(await site.statuses(), Array(8).fill('ok'));
});

for (const [version, era] of [
  [LEGACY, 'modern'],
  [MODERN, 'legacy'],
]) {
  scenario(`numbers keep their digits from a ${version} agent to a ${era} server`, async (site) => {
    const values = '{"big":9007199254740995,"whole":12,"price":1.50,"power":1E+2,"nul":"\\u0000é"}';
    const type = era === 'modern' ? '"resultType":"complete",' : '';
    const json = `{${type}"content":[],"structuredContent":${values}}`;
    const server = site.fixture('fx', { era, act: { do: 'raw', json } });
    const agent = await site.agent({ version });
    const meta = JSON.stringify({
      'io.modelcontextprotocol/protocolVersion': MODERN,
      'io.modelcontextprotocol/clientCapabilities': {},
    });
    const reply = await agent.exchange(
      callLine(1, version === MODERN ? `${values},"_meta":${meta}` : values),
    );
    assert.ok(reply.raw.includes(values), reply.raw);
    assert.ok(server.calls()[0].raw.includes(values));
    assert.ok((await site.ok(['audit', 'export'])).includes(`"tool_args":${values}`));
  });
}

const nested = (depth) => `{"a":${'['.repeat(depth)}${']'.repeat(depth)}}`;

// What, the line, the error's code, and its id where that can be told.
const BAD_INPUT = [
  ['not JSON', 'hello', -32700, null],
  ['cut short', '{"jsonrpc":"2.0","method":', -32700, null],
  ['trailing bytes', `${callLine(1, '{}')} x`, -32700],
  ['a duplicate key', callLine(2, '{"a":1,"a":2}'), -32700, 2],
  ['a duplicate key behind an escape', callLine(3, '{"a":1,"\\u0061":2}'), -32700, 3],
  ['invalid UTF-8', Buffer.from(callLine(4, '{"a":"\xff"}'), 'latin1'), -32700, 4],
  ['a batch', `[${callLine(5, '{}')}]`, -32600, null],
  ['not an object', '42', -32600, null],
  ['129 levels', callLine(6, nested(126)), -32600, 6],
  ['a million levels', callLine(7, nested(1e6)), -32600, 7],
  ['an unknown method', '{"jsonrpc":"2.0","id":8,"method":"tools/burn"}', -32601, 8],
  ['arguments that are no object', callLine(9, '[1]'), -32602, 9],
  ['no name', '{"jsonrpc":"2.0","id":10,"method":"tools/call","params":{}}', -32602, 10],
];

scenario(
  'bad input gets its error, reaches no server, and the connection goes on',
  async (site) => {
    const server = site.fixture('fx');
    const agent = await site.agent();
    for (const [what, line, code, id] of BAD_INPUT) {
      const reply = await agent.exchange(line);
      assert.equal(reply.error?.code, code, `${what}: ${reply.raw}`);
      if (id !== undefined) assert.equal(reply.id ?? null, id, `${what}: ${reply.raw}`);
      await agent.result('ping');
    }
    assert.equal(server.calls().length, 0);
    assertOk((await agent.exchange(callLine(11, nested(125)))).result);
    assert.equal((await site.statuses()).filter((status) => status === 'ok').length, 1);
  },
);

scenario('a message over 64 MiB is refused before its end, in bounded memory', async (site) => {
  const server = site.fixture('fx');
  const agent = await site.agent();
  const [broker] = await site.pids('broker');
  const peakMiB = () => parseInt(procStatus(broker).VmHWM) / 1024;
  const chunk = Buffer.alloc(MIB, 'x');
  const pour = (count) => Array.from({ length: count }, () => agent.child.stdin.write(chunk));

  const refusal = agent.next('the refusal', (message) => message.error);
  agent.child.stdin.write(callLine(1, '{"a":"').slice(0, -2));
  pour(65);
  assert.deepEqual([(await refusal).error.code, (await refusal).id], [-32600, 1]);
  const before = peakMiB();
  pour(200);
  agent.child.stdin.write('"}}}\n');
  assertOk(await agent.call('fx__read'));
  assert.ok(peakMiB() < before + 100, `from ${before} to ${peakMiB()} MiB`);
  assert.equal(agent.messages.filter((message) => message.error).length, 1);
  assert.equal(server.calls().length, 1);
});

scenario('blank lines, CRLF, stray replies and unknown notifications do no harm', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  agent.send({ method: 'notifications/unheard_of' });
  agent.send({ id: 'never-asked', result: {} });
  assertOk((await agent.exchange(`\n\r\n${callLine(1, '{}')}\r`)).result);
  assert.deepEqual(await site.statuses(), ['ok']);
});

scenario('with a file as stdin, every call runs to its end', async (site) => {
  site.fixture('fx');
  const params = {
    protocolVersion: LEGACY,
    capabilities: {},
    clientInfo: { name: 'f', version: '1' },
  };
  const lines = [
    JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params }),
    JSON.stringify({ jsonrpc: '2.0', method: 'notifications/initialized' }),
    callLine(2, '{"do":"progress","count":1,"everyMs":1800}'),
  ];
  const stdin = fs.openSync(site.write('requests.jsonl', `${lines.join('\n')}\n`));
  const output = await site.ok(['stdio'], { stdin }).finally(() => fs.closeSync(stdin));
  const replies = output
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  assert.equal(text(replies.find(({ id }) => id === 2).result), 'done');
  assert.deepEqual(await site.statuses(), ['ok']);
});

scenario('`postern tools` and `postern call` go the same way as an agent', async (site) => {
  const server = site.fixture('fx');
  assert.match(await site.ok(['tools']), /fx__read/);
  assert.match(JSON.stringify(JSON.parse(await site.ok(['tools', '--json']))), /fx__write/);
  assert.match(await site.ok(['call', 'fx__read', '{"word":"marmot"}']), /marmot/);
  const refused = await site.run(['call', 'fx__write']);
  assert.equal(refused.code, 1);
  assert.match(refused.output, /approv/);
  assert.equal((await site.run(['call'])).code, 2);
  assert.equal(server.calls().length, 1);
  assert.deepEqual(await site.statuses(), ['ok', 'needs_approval']);
});
