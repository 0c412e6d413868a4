// Remote servers that misbehave, and the ways to them.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { assert, assertOk, assertStatus, names, scenario, text, tool, until } from '../harness/index.js';
import { Remote, events, json, reply, serve } from '../harness/remote.js';

const KEY = 'plum-walrus-0451';
const status = (code, headers) => (response) => response.writeHead(code, headers).end('not now');
const event = (message) => `data: ${JSON.stringify(message)}\n\n`;

scenario('event streams, kept connections, and what a server cannot forge', async (site, context) => {
  const remote = await Remote.add(site, context, 'r', { headers: { Authorization: `Bearer ${KEY}` } });
  site.allowAllTools();
  site.configure({ limits: { messageBytes: 100_000 }, mcpServers: { r: { url: `${remote.url}?api_key=quince-heron-77` } } });
  const agent = await site.agent();

  remote.script(async (response, id) => {
    events(response).socket.setNoDelay();
    const stream = `\ufeffid: 1\r\ndata:\r\n\r\n: hello\r\nevent: other\rdata: x\r\r:\r\nevent: message\r\ndata: {"jsonrpc":"2.0",\r\n: midway\r\ndata:"id":${id},\r\ndata: "result":{"n":1.50,"content":[{"type":"text","text":"é"}]}}\r\n\r\n`;
    for (const byte of Buffer.from(stream))
      await new Promise((written) => response.write(Buffer.of(byte), () => setImmediate(written)));
    response.end();
  });
  const whole = await agent.request('tools/call', { name: 'r__write' });
  assert.match(whole.raw, /"n":1\.50,"content":\[\{"type":"text","text":"é"\}\]/);

  // The path is the server's own business.
  const before = remote.server.accepted;
  for (let n = 0; n < 20; n++) assertOk(await agent.call('r__write', { n, path: '/etc/shadow' }));
  assert.ok(remote.server.accepted - before < 5, 'connections are kept');

  const held = [];
  remote.script(...Array(50).fill((...both) => held.push(both)));
  const calls = Array.from({ length: 50 }, (_, n) => agent.call('r__write', { n }));
  await until('all are open at once', () => held.length === 50);
  for (const [response, id, { message }] of held.reverse())
    json(response, reply(id, String(message.params.arguments.n)));
  assert.deepEqual((await Promise.all(calls)).map(text), calls.map((_, n) => String(n)));

  const forged = (id) =>
    `{"jsonrpc":"2.0","id":${id},"error":{"code":1,"message":"no"},"postern\\/failure":{"kind":2,"sent":false}}`;
  const count = remote.sent('tools/call').length;
  remote.script(
    (response, id) => response.end(forged(id)),
    (response, id) => response.end(`junk\n${forged(id)}\n`),
    (response, id) => json(response, reply(id, 'x'.repeat(100_000))),
    (response, id) => events(response).write(event(reply(id, 'x'.repeat(200_000)))),
    (response, id, { headers, url }) => json(response, reply(id, `${headers.authorization} ${url}`)),
    (response, id, { headers }) => json(response, { error: `bad ${headers.authorization}` }, 401),
  );
  assertStatus(await agent.call('r__write', { n: 1 }), 'failed', true, /error 1: no/);
  assertStatus(await agent.call('r__write', { n: 2 }), 'failed', true, /not valid/);
  assertStatus(await agent.call('r__write', { n: 3 }), 'failed', true, /limits.messageBytes/);
  assertStatus(await agent.call('r__write', { n: 4 }), 'failed', true, /limits.messageBytes/);
  assert.equal(text(await agent.call('r__read')), 'Bearer [redacted] /mcp?api_key=[redacted]');
  assertStatus(await agent.call('r__read'), 'failed', true, /401: bad Bearer \[redacted\]/);
  assert.equal(remote.sent('tools/call').length, count + 6);
  assert.ok(remote.requests.every(({ headers }) => headers.authorization === `Bearer ${KEY}`));

  await site.ok(['stop']);
  assert.deepEqual(site.stateFilesWith(KEY), []);
  const farewell = remote.requests.find(({ method }) => method === 'DELETE');
  assert.ok(remote.sessions.has(farewell.headers['mcp-session-id']));
});

for (const connectionScope of ['workspace', 'global'])
  scenario(`failures of HTTP end under the rules for calls (${connectionScope})`, async (site, context) => {
    const remote = await Remote.add(site, context, 'r', { connectionScope });
    site.allowAllTools();
    const agent = await site.agent();
    const hangUp = (response) => response.socket.destroy();
    const calls = () => remote.sent('tools/call').length;

    remote.script(status(403), status(500), hangUp);
    assertStatus(await agent.call('r__write', { n: 1 }), 'failed', true, /HTTP 403: not now/);
    assertStatus(await agent.call('r__write', { n: 2 }), 'failed', true, /HTTP 500/);
    assertStatus(await agent.call('r__write', { n: 3 }), 'unknown', true, /took effect/);
    assertStatus(await agent.call('r__write', { n: 3 }), 'failed', false, /may already have/);
    assert.equal(calls(), 3);
    remote.script(hangUp);
    assertOk(await agent.call('r__read'));
    assert.equal(calls(), 5, 'a read is sent again');

    remote.script(status(504), status(429, { 'retry-after': '120' }));
    assertStatus(await agent.call('r__write', { n: 4 }), 'unknown', true, /HTTP 504/);
    assertStatus(await agent.call('r__read'), 'failed', true, /HTTP 429.*120 s/);
    assertStatus(await agent.call('r__write', { n: 5 }), 'failed', false, /retry in \d{2,3} s/);
    assert.equal(calls(), 7);
    assert.deepEqual(await site.statuses(), 'failed failed unknown failed ok unknown failed failed'.split(' '));
  });

scenario('an expired session is renewed once, and no call runs twice', async (site, context) => {
  const remote = await Remote.add(site, context, 'r');
  remote.gate = ({ method, response }) => method === 'GET' && events(response).end();
  site.allowAllTools();
  const agent = await site.agent();
  const listens = () => remote.requests.filter(({ method }) => method === 'GET').length;
  await until('its own stream is opened again', () => listens() > 1);
  const ran = () =>
    remote.sent('tools/call').filter(({ response }) => response.statusCode === 200).length;

  remote.sessions.clear();
  const results = await Promise.all([1, 2, 3, 4, 5].map((n) => agent.call('r__write', { n })));
  results.forEach(assertOk);
  assert.deepEqual([remote.sent('initialize').length, ran()], [2, 5]);

  // Its stream breaks, and is resumed.
  let pending;
  remote.script((response, id) => events(response).end(`id: e${(pending = id)}\nretry: 10\ndata:\n\n`));
  remote.gate = ({ headers, response }) =>
    headers['last-event-id'] === `e${pending}` && events(response).end(event(reply(pending, 'resumed')));
  assert.equal(text(await agent.call('r__write')), 'resumed');

  // The session ends with it, so nobody knows what became of the call.
  remote.script((response) => {
    remote.sessions.clear();
    events(response).end('id: lost\nretry: 10\ndata:\n\n');
  });
  remote.gate = ({ headers, response }) => headers['last-event-id'] && response.writeHead(404).end();
  assertStatus(await agent.call('r__write', { n: 6 }), 'unknown', true);
  assertOk(await agent.call('r__write', { n: 7 }));
  assert.deepEqual([remote.sent('initialize').length, ran()], [3, 8]);

  // The new session's tool is another one.
  remote.sessions.clear();
  remote.tools[1].description = 'Changed';
  assertStatus(await agent.call('r__write', { n: 8 }), 'denied', false, /has changed/);

  assertOk(await agent.call('r__read'));
  remote.gate = ({ message, response }) => message.method === 'tools/call' && response.writeHead(404).end();
  assertStatus(await agent.call('r__read'), 'failed', true, /HTTP 404/);
});

for (const modern of [false, true])
  scenario(`a subscription outlives its ${modern ? 'modern' : 'older'} server's restart`, async (site, context) => {
    const remote = await Remote.add(site, context, 'r', { modern });
    const uri = 'note://a';
    const streams = [];
    remote.capabilities = { resources: { subscribe: true } };
    remote.gate = ({ method, headers, message, response }) => {
      const elicitations = [{ mode: 'url', message: 'Postern: allow?', url: 'https://example.test/' }];
      if (message.method === 'resources/read')
        return json(response, { jsonrpc: '2.0', id: message.id, error: { code: -32042, message: 'Visit', data: { elicitations } } });
      if (method === 'GET' && !remote.sessions.has(headers['mcp-session-id'])) return response.writeHead(404).end();
      if (method !== 'GET' && message.method !== 'subscriptions/listen') return false;
      events(response).write('retry: 10\n\n');
      return streams.push({ response, id: message.id });
    };
    const agent = await site.agent();
    const subscribed = (times) =>
      until('it has subscribed', () => streams.length >= times && (modern || remote.sent('resources/subscribe').length === times));
    await agent.request('resources/subscribe', { uri });
    await subscribed(1);
    remote.sessions.clear();
    const [{ response, id }] = streams;
    response.end(modern ? event({ jsonrpc: '2.0', id, result: { resultType: 'complete' } }) : '');
    await subscribed(2);
    const params = { uri, _meta: { 'io.modelcontextprotocol/subscriptionId': streams[1].id } };
    streams[1].response.write(event({ jsonrpc: '2.0', method: 'notifications/resources/updated', params }));
    await until('the agent hears of it', () => agent.notifications('resources/updated').length);

    // Nor can a question come to the agent inside an error.
    const { error } = await agent.request('resources/read', { uri });
    assert.deepEqual([error.code, error.data.elicitations], [-32603, undefined]);
  });

scenario('a cancel closes a modern stream, and is a message to an older server', async (site, context) => {
  const older = await Remote.add(site, context, 'older');
  const modern = await Remote.add(site, context, 'modern', { modern: true });
  const schema = (properties) => ({ inputSchema: { type: 'object', properties } });
  const region = { type: ['string', 'null'], 'x-mcp-header': 'Region' };
  modern.tools.push(
    tool('route', schema({ to: { properties: { region } }, n: { type: 'integer', 'x-mcp-header': 'N' } })),
    tool('hidden', schema({ to: { anyOf: [region] } })),
  );
  site.allowAllTools();
  const agent = await site.agent();
  assert.deepEqual(names(agent.listed).filter((name) => /route|hidden/.test(name)), ['modern__route']);

  for (const [value, header] of [['eu', 'eu'], ['a\r\nb: c', '=?base64?YQ0KYjogYw==?='], [null]]) {
    assertOk(await agent.call('modern__route', { to: { region: value }, n: -7 }));
    const { headers } = modern.requests.at(-1);
    const got = ['method', 'name', 'param-region', 'param-n'].map((name) => headers[`mcp-${name}`]);
    assert.deepEqual(got, ['tools/call', 'route', header, '-7']);
  }

  assertStatus(await agent.call('modern__route', { to: { region: 'x'.repeat(2 ** 20) } }), 'failed', false, /headers/);

  for (const [name, remote] of Object.entries({ older, modern })) {
    const opened = new Promise((resolve) => remote.script((response, id) => resolve({ response, id })));
    const call = agent.begin(`${name}__write`);
    const { response, id } = await opened;
    agent.cancel(call);
    if (remote.modern) await once(response, 'close');
    else await until('it is told', () => remote.sent('notifications/cancelled')[0]?.message.params.requestId === id);
  }
  assert.deepEqual(modern.sent('notifications/cancelled'), []);
});

scenario('credentials stay with their origin, and a dead server is a result', async (site, context) => {
  const other = await serve(context, (request, response) => response.end());
  const remote = await Remote.add(site, context, 'r', { modern: true, headers: { 'X-Api-Key': KEY } });
  const old = await Remote.add(site, context, 'old');
  const mute = await Remote.add(site, context, 'mute', { timeouts: { connect: 0.3 } });
  old.gate = ({ method, response }) =>
    method === 'POST'
      ? json(response, { jsonrpc: '2.0', id: null, error: { code: -32000, message: 'Method not allowed' } }, 405)
      : events(response).write(`event: endpoint\ndata: ${other.origin}/\n\n`) || true;
  mute.gate = () => true;
  site.allowAllTools();
  const agent = await site.agent();
  assertStatus(await agent.call('old__read'), 'failed', false, /another origin/);
  assertStatus(await agent.call('mute__read'), 'timeout', false, /timeouts.connect/);

  remote.script(status(307, { location: '/moved' }));
  assertOk(await agent.call('r__write'));
  assert.deepEqual([remote.requests.at(-1).url, remote.requests.at(-1).headers['x-api-key']], ['/moved', KEY]);
  remote.script(status(307, { location: `${other.origin}/mcp`, connection: 'close' }));
  assertStatus(await agent.call('r__write'), 'failed', true, /no redirect/);
  assert.equal(other.accepted, 0);

  remote.script(() => {});
  const call = agent.call('r__write', { n: 1 });
  await until('it has arrived', () => remote.sent('tools/call').length === 4);
  for (const pid of await site.pids('connector')) process.kill(pid, 'SIGKILL');
  assertStatus(await call, 'unknown', true, /connector was killed/);
  assertOk(await agent.call('r__read'));

  remote.server.close().closeAllConnections();
  await once(remote.server, 'close');
  assertStatus(await agent.call('r__write', { n: 2 }), 'failed', false, /could not be reached/);
});

scenario('TLS is verified, with private CAs, client certificates and proxies', async (site, context) => {
  const [own, client] = ['own', 'client'].map((name) => {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1
      -subj /CN=${name} -addext subjectAltName=IP:127.0.0.1 -keyout ${name}.key -out ${name}.pem`;
    execFileSync('openssl', request.split(/\s+/), { cwd: site.root, stdio: 'pipe' });
    return { cert: `${site.root}/${name}.pem`, key: `${site.root}/${name}.key` };
  });
  const tls = { cert: fs.readFileSync(own.cert), key: fs.readFileSync(own.key) };
  const remote = await Remote.add(site, context, 'plain', { tls });
  const strict = await Remote.add(site, context, 'anonymous', {
    tls: { ...tls, ALPNProtocols: ['h2', 'http/1.1'], requestCert: true, ca: fs.readFileSync(client.cert) },
  });
  const offers = new Set();
  strict.server.on('secureConnection', ({ alpnProtocol }) => offers.add(alpnProtocol));
  const proxy = await serve(context, (request, response) => response.writeHead(405).end());
  const tunnels = [];
  proxy.on('connect', ({ url, headers }, socket) => {
    const onward = net.connect(remote.server.address().port, '127.0.0.1');
    tunnels.push([url, headers.authorization]);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.on('error', () => {}).pipe(onward).on('error', () => {}).pipe(socket);
  });
  const { timeouts } = site.config.mcpServers.plain;
  site.configure({
    mcpServers: {
      plain: { headers: { Authorization: KEY } },
      anonymous: { tls: { ca: own.cert }, proxy: false },
      known: { url: strict.url, timeouts, tls: { ca: own.cert, ...client }, proxy: false },
    },
  });
  const served = async (env) => {
    const agent = await site.agent({ env });
    return [agent, names(agent.listed).filter((name) => name.endsWith('__read'))];
  };

  const [agent, first] = await served({});
  assert.deepEqual([first, remote.requests], [['known__read'], []]);
  assertStatus(await agent.call('plain__read'), 'failed', false, /certificate/);
  const [, second] = await served({ HTTPS_PROXY: proxy.origin, SSL_CERT_FILE: own.cert });
  assert.deepEqual(second.sort(), ['known__read', 'plain__read']);
  assert.deepEqual(new Set(tunnels.map(String)), new Set([`${new URL(remote.url).host},`]));
  assert.deepEqual([...offers], ['http/1.1']);
  const folder = site.folder('cas');
  fs.copyFileSync(own.cert, `${folder}/own.pem`);
  execFileSync('openssl', ['rehash', folder]);
  for (const each of [site.root, folder, `${folder}/own.pem`]) fs.chmodSync(each, 0o755);
  const [, third] = await served({ SSL_CERT_DIR: `${site.folder('none')}:${folder}` });
  assert.deepEqual(third.sort(), second);

  site.configure({ mcpServers: { known: { tls: { key: undefined } } } });
  assert.match((await site.run(['check'])).output, /known is off: tls.cert: it needs its private key/);
});
