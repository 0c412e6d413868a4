// What the HTTP endpoint refuses, and the account that it serves under.
import fs from 'node:fs';
import { Caller, bareConnection, listenOn, serveHttp } from '../harness/endpoint.js';
import { assert, assertOk, scenario, until } from '../harness/index.js';

const HEAD = 'POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n';

// These configs are only checked, so nothing is bound.
scenario('a listener off loopback needs authentication and TLS', async (site) => {
  const tls = { cert: '/etc/cert.pem', key: '/etc/key.pem' };
  const jwt = { issuer: 'i', audience: 'a', jwks: 'http://login.example.test/keys' };
  for (const [entry, words] of [
    [{ address: '0.0.0.0:7878' }, /needs authentication .* and TLS/],
    [{ address: '[::]:7878', auth: 'token' }, /needs TLS/],
    [{ address: '192.0.2.1:7878', tls }, /needs authentication/],
    [{ address: 'example.test:7878' }, /an IP address and a port/],
    [{ address: '127.0.0.1:78787' }, /an IP address and a port/],
    [{ auth: ['token', 'none'] }, /hold "none"/],
    [{ auth: 'certificate', tls }, /clientCa/],
    [{ auth: 'jwt' }, /need each other/],
    [{ auth: 'jwt', jwt }, /https/],
    [{ workspace: undefined }, /needs "workspace"/],
  ]) {
    listenOn(site, entry);
    const { code, output } = await site.run(['check']);
    assert.deepEqual([code, words.test(output)], [1, true], output);
  }
  listenOn(site, { user: 'no-such-user' });
  assert.match((await site.run(['serve'])).output, /"no-such-user" does not exist/);
});

scenario('Host, Origin, sizes and slow senders are checked', async (site) => {
  site.configure({ limits: { messageBytes: 100_000 } });
  const [origins, hosts] = [['https://app.example.test'], ['mcp.example.test']];
  const url = await serveHttp(site, { origins, hosts, timeouts: { request: 1 } });
  const caller = new Caller(url);
  const silent = await bareConnection(url);
  const slow = await bareConnection(url);
  slow.write(`${HEAD}X: `);
  const drip = setInterval(() => slow.write('x'), 20);
  slow.gone.then(() => clearInterval(drip));

  const statusWith = async (headers) => (await caller.request('tools/list', {}, headers)).status;
  for (const [headers, status] of [
    [{ host: 'localhost:1', origin: 'http://localhost:1' }, 200],
    [{ host: '[::1]:1' }, 200],
    [{ host: 'MCP.example.test' }, 200],
    [{ host: 'evil.example.test' }, 403],
    [{ host: 'localhost.evil.example.test' }, 403],
    [{ host: 'localhost:1@evil.example.test' }, 403],
    [{ origin: 'http://evil.example.test' }, 403],
    [{ origin: 'http://localhost.evil.example.test' }, 403],
    [{ origin: 'https://app.example.test:444' }, 403],
    [{ origin: 'null' }, 403],
    [{ origin: [origins[0], 'null'] }, 400],
    [{ 'content-type': 'text/plain' }, 415],
    [{ 'content-type': 'application/json; charset=utf-8' }, 200],
    [{ padding: 'x'.repeat(40_000) }, 400],
  ])
    assert.equal(await statusWith(headers), status, JSON.stringify(headers).slice(0, 99));

  const preflight = async (origin) =>
    (await caller.send({ verb: 'OPTIONS', headers: { origin } })).headers['access-control-allow-origin'];
  assert.deepEqual([await preflight(origins[0]), await preflight('http://localhost:3')], [origins[0], undefined]);

  const large = caller.compose('tools/list', { padding: 'x'.repeat(2_000_000) });
  assert.equal((await caller.send(large)).status, 413);
  assert.equal((await caller.send({ ...large, headers: { 'transfer-encoding': 'chunked' } })).status, 413);
  for (const [rest, status] of [
    ['Content-Length: 99999999999\r\n\r\n', 413],
    ['Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n', 400],
  ]) {
    const socket = await bareConnection(url);
    socket.write(HEAD + rest);
    assert.match(await socket.gone, new RegExp(`^HTTP/1.1 ${status} `));
  }
  // A proxy in front would take these bytes for a body, so they are no second request.
  const inner = 'GET /inner HTTP/1.1\r\nHost: localhost\r\n\r\n';
  for (const [verb, space, status] of [['HEAD', '', 405], ['PURGE', '', 405], ['POST', ' ', 400]]) {
    const socket = await bareConnection(url);
    socket.write(`${HEAD.replace('POST', verb)}Content-Length${space}: ${inner.length}\r\n\r\n${inner}`);
    assert.deepEqual((await socket.gone).match(/HTTP\/1.1 \d+/g), [`HTTP/1.1 ${status}`]);
  }
  await Promise.all([silent.gone, slow.gone]);
});

scenario('connections, sessions, rate and idle runs are bounded', async (site) => {
  const limits = { connections: 4, sessions: 2, requestsPerMinute: 12 };
  const url = await serveHttp(site, { limits, timeouts: { request: 60 } });
  const holders = [];
  for (let i = 0; i < 8; i++) holders.push(await bareConnection(url));
  await Promise.all(holders.slice(0, 4).map((socket) => socket.gone));

  const sessions = [await Caller.session(url), await Caller.session(url), await Caller.session(url)];
  const answers = [];
  for (const session of sessions) answers.push((await session.request('ping')).status);
  assert.deepEqual(answers, [404, 200, 200]);

  const over = await until('it is too much', async () => {
    const answer = await sessions[2].request('ping');
    return answer.status !== 200 && answer;
  });
  assert.deepEqual([over.status, over.headers['retry-after'] > 0], [429, true]);

  listenOn(site, { timeouts: { idle: 0.2 } });
  await site.ok(['reload']);
  await site.recorded('run.end', 3);
  const caller = new Caller(url);
  await caller.call('run_command', { command: 'pwd' });
  await site.recorded('run.end', 4);
  await caller.call('run_command', { command: 'pwd' });
  const [first, second] = await site.audit('call');
  assert.notEqual(first.session_id, second.session_id);
});

scenario(
  'a listener works as its user',
  async (site) => {
    fs.chmodSync(site.root, 0o755);
    site.fullMode();
    const caller = new Caller(await serveHttp(site, { user: 'daemon' }));
    const result = assertOk(await caller.call('run_command', { command: 'id -un' }));
    assert.equal(result.structuredContent.stdout, 'daemon\n');
    assert.equal((await site.audit('call'))[0].user, 'daemon');
  },
  { skip: process.getuid() !== 0 && 'only root can serve as another user' },
);
