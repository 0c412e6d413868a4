// The HTTP endpoint as a transport, in both eras.
import { Caller, bareConnection, connectHttpSdk, listenOn, listeningUrl, serveHttp } from '../harness/endpoint.js';
import {
  MODERN,
  SDK_CLIENTS,
  assert,
  assertOk,
  names,
  scenario,
  text,
  tool,
  until,
} from '../harness/index.js';

const VERSION = 'io.modelcontextprotocol/protocolVersion';
const encoded = (value) => `=?base64?${Buffer.from(value).toString('base64')}?=`;

scenario('the official clients list, call, follow progress and answer a question', async (site) => {
  site.fixture('fx');
  const url = await serveHttp(site);
  for (const kind of SDK_CLIENTS) {
    const asked = [];
    const elicit = (params) => asked.push(params) && { action: 'accept', content: { approve: true } };
    const client = await connectHttpSdk(kind, url, { elicit });
    assert.ok(names((await client.listTools()).tools).includes('fx__read'), kind);
    const call = (name, args, options) =>
      client.callTool({ name, arguments: args }, ...(kind === '1.x' ? [undefined] : []), options);
    assert.equal(text(await call('fx__read', { n: 'é' })), '{"n":"é"}');

    const steps = [];
    const onprogress = ({ progress }) => steps.push(progress);
    assertOk(await call('fx__read', { do: 'progress', count: 2, everyMs: 30 }, { onprogress }));
    assert.equal(steps[0], 1);
    assertOk(await call('fx__write', { kind }));
    assert.equal(asked.length, 1);
    await client.close();
  }
  assert.equal(new Set((await site.audit('call')).map((each) => each.session_id)).size, 3);
});

scenario('in the newer era headers match the body, and errors have statuses', async (site) => {
  const region = { type: 'string', 'x-mcp-header': 'Region' };
  const inner = { type: 'object', properties: { n: { type: 'integer', 'x-mcp-header': 'N' } } };
  const inputSchema = { type: 'object', properties: { region, inner } };
  const server = site.fixture('fx', { tools: [tool('read', { inputSchema })] });
  const caller = new Caller(await serveHttp(site));
  const call = (args, headers) =>
    caller.request('tools/call', { name: 'fx__read', arguments: args }, headers);

  // The first of these comes before the server has listed its tools.
  for (const [args, headers] of [
    [{ region: 'eu' }, { 'mcp-param-region': 'us' }],
    [{ region: 'eu' }, {}],
    [{}, { 'mcp-param-region': 'eu' }],
    [{ region: 'eu' }, { 'mcp-param-region': ['eu', 'us'] }],
    [{ region: 'eu' }, { 'mcp-param-region': '=?base64?ZXU?=' }],
    [{ inner: { n: 42 } }, { 'mcp-param-n': '43' }],
    [{}, { 'mcp-name': 'other' }],
    [{}, { 'mcp-name': null }],
    [{}, { 'mcp-method': 'TOOLS/CALL' }],
    [{}, { 'mcp-method': null }],
    [{}, { 'mcp-protocol-version': null }],
    [{}, { 'mcp-protocol-version': '2025-11-25' }],
  ])
    assert.deepEqual((await call(args, headers)).refusal, [400, -32020], JSON.stringify(headers));
  assert.equal(server.calls().length, 0);

  const headers = { 'mcp-param-region': encoded(' é'), 'mcp-param-n': '42.0' };
  const answer = await call({ region: ' é', inner: { n: 42 } }, headers);
  assertOk(answer.reply.result);
  assert.equal(answer.headers['mcp-session-id'], undefined);
  assertOk((await call({}, { 'mcp-name': encoded('fx__read') })).reply.result);

  assert.deepEqual((await caller.request('no/such')).refusal, [404, -32601]);
  const bare = { body: { id: 'a', method: 'tools/list' }, headers: { 'mcp-method': 'tools/list' } };
  const refused = await caller.send(bare);
  assert.deepEqual([...refused.refusal, refused.reply.id], [400, -32602, 'a']);
  const future = [{ _meta: { [VERSION]: '2999-01-01' } }, { 'mcp-protocol-version': '2999-01-01' }];
  const unsupported = await caller.request('tools/list', ...future);
  assert.deepEqual(unsupported.refusal, [400, -32022]);
  assert.ok(unsupported.reply.error.data.supported.includes(MODERN));
  assert.deepEqual((await caller.send({ body: '{"id":1,' })).refusal, [400, -32700]);
  assert.deepEqual((await caller.send({ body: '' })).refusal, [400, -32700]);
  assert.deepEqual((await caller.send({ body: '[]' })).refusal, [400, -32600]);
  for (const verb of ['GET', 'DELETE', 'PUT']) assert.equal((await caller.send({ verb })).status, 405);
  assert.equal((await caller.send({ ...caller.compose('tools/list'), path: '/x' })).status, 404);

  // A line break in the body must not end the line that goes to the server.
  const pretty = caller.compose('tools/call', { name: 'fx__read', arguments: { a: [1], b: 0 } });
  const body = JSON.stringify({ jsonrpc: '2.0', ...pretty.body }, null, 1);
  const exact = body.replace('"b": 0', '"b":\r\n9007199254740995');
  assertOk((await caller.send({ ...pretty, body: exact })).reply.result);
  assert.match(server.calls().at(-1).raw, /"b": +9007199254740995/);
});

scenario('a slow call is a stream with heartbeats, and closing it cancels', async (site) => {
  const server = site.fixture('fx');
  const url = await serveHttp(site, { timeouts: { heartbeat: 0.02 } });
  const hang = { name: 'fx__read', arguments: { do: 'hang' } };
  const modern = new Caller(url);
  await modern.tools();
  const stream = await modern.open(modern.compose('tools/call', hang));
  assert.equal(stream.headers['content-type'], 'text/event-stream');
  await until('two heartbeats', () => stream.text.match(/^:/gm)?.length >= 2);
  await server.got('tools/call');
  stream.close();
  await server.got('notifications/cancelled');

  // HTTP/1.0 has no chunks, so there a stream ends with its connection.
  const listen = modern.compose('subscriptions/listen', { notifications: {} });
  const body = JSON.stringify({ jsonrpc: '2.0', ...listen.body });
  const old = await bareConnection(url);
  old.write(
    `POST /mcp HTTP/1.0\r\nHost: localhost\r\nConnection: Keep-Alive\r\nContent-Type: application/json\r\nContent-Length: ${body.length}\r\n` +
      `MCP-Protocol-Version: ${modern.version}\r\nMcp-Method: subscriptions/listen\r\n\r\n${body}`,
  );
  await until('it is acknowledged', () => old.text.includes('acknowledged'));
  assert.doesNotMatch(old.text, /content-length|keep-alive/i);
  old.destroy();

  // In the older era only a notification cancels.
  const legacy = await Caller.session(url);
  const gated = { name: 'fx__read', arguments: { gate: 'go' } };
  const lost = await legacy.open(legacy.compose('tools/call', gated));
  await server.got('tools/call', 2);
  lost.close();
  const request = legacy.compose('tools/call', hang);
  const waiting = await legacy.open(request);
  await server.got('tools/call', 3);
  const cancel = { method: 'notifications/cancelled', params: { requestId: request.body.id } };
  assert.equal((await legacy.send({ body: cancel })).status, 202);
  assert.deepEqual((await waiting.ended).messages, []);
  server.open('go');
  await site.recorded('call', 3);
  assert.deepEqual(await site.statuses(), ['cancelled', 'cancelled', 'ok']);

  const plain = await legacy.request('ping', {}, { accept: 'application/json' });
  assert.deepEqual([plain.headers['content-type'], plain.reply.result], ['application/json', {}]);
});

scenario('sessions and listeners follow reloads, and outlive a broker', async (site) => {
  site.fixture('fx');
  const url = await serveHttp(site);
  const caller = await Caller.session(url);
  const modern = new Caller(url);
  assert.deepEqual((await caller.request('no/such')).refusal, [200, -32601]);
  assert.equal((await caller.request('ping', {}, { 'mcp-session-id': null })).status, 400);
  assert.equal((await caller.request('ping', {}, { 'mcp-session-id': 'abc' })).status, 404);
  assert.equal((await caller.request('ping', {}, { 'mcp-protocol-version': '1' })).status, 400);

  assert.ok((await caller.tools()).includes('fx__put'));
  await modern.tools();
  const news = await caller.open({ verb: 'GET' });
  const wanted = { notifications: { toolsListChanged: true } };
  const subscription = await modern.open(modern.compose('subscriptions/listen', wanted));
  site.configure({ mcpServers: { fx: { toolExposure: { put: 'hidden' } } } });
  await site.ok(['reload']);
  for (const stream of [news, subscription])
    await until('it hears', () => stream.reply?.method === 'notifications/tools/list_changed');
  assert.ok(!(await caller.tools()).includes('fx__put'));

  assert.equal((await caller.send({ verb: 'DELETE' })).status, 200);
  await news.ended;
  assert.equal((await caller.request('ping')).status, 404);

  process.kill((await site.pids('broker'))[0], 'SIGKILL');
  await subscription.ended;
  assertOk(await modern.call('fx__read'));

  // An address that cannot be bound leaves all as it was.
  listenOn(site, {}, { address: new URL(url).host });
  const { code, output } = await site.run(['reload']);
  assert.deepEqual([code, /cannot listen on .*in use/.test(output)], [1, true], output);
  assertOk(await modern.call('fx__read'));

  listenOn(site, { address: '127.0.0.2:0' });
  await site.ok(['reload']);
  assertOk(await new Caller(await listeningUrl(site, 2)).call('fx__read'));
  await assert.rejects(modern.tools(), { code: 'ECONNREFUSED' });
});
