// The limits of the HTTP endpoint and of its credentials: one past each, and at it.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { AUDIENCE, ISSUER, jwksOf, jwt, signingKey } from '../harness/credentials.js';
import { Caller, bareConnection, serveHttp } from '../harness/endpoint.js';
import { MODERN, assert, until } from '../harness/index.js';
import { COSTLY, KIB, MIB, cappedScenario, limitsOf, sized, times, withSmallMessages, x } from '../harness/limits.js';

async function posting(site) {
  const url = await serveHttp(site);
  const { body: ping, headers } = new Caller(url).compose('tools/list');
  const lines = { host: 'localhost', connection: 'close', 'content-type': 'application/json', accept: 'application/json, text/event-stream', 'mcp-protocol-version': MODERN, 'mcp-method': headers['mcp-method'] };
  return async ({ bodyBytes = 1000, headBytes = 1000 }) => {
    const body = sized(bodyBytes, (pad) => JSON.stringify({ jsonrpc: '2.0', ...ping, params: { ...ping.params, pad } }));
    const head = (pad) => ['POST /mcp HTTP/1.1', ...Object.entries({ ...lines, 'content-length': bodyBytes, pad }).map((pair) => pair.join(': '))];
    const socket = await bareConnection(url);
    // Line ends do not count.
    socket.write(`${head(x(headBytes - head('').join('').length)).join('\r\n')}\r\n\r\n${body}`);
    const [status] = (await socket.gone).split('\r\n');
    return / 200 /.test(status) ? undefined : status;
  };
}

limitsOf('an HTTP request', withSmallMessages(posting), [
  ['its head', 32 * KIB, / 400 /, (headBytes) => ({ headBytes })],
  ['its body', 10_000, / 413 /, (bodyBytes) => ({ bodyBytes })],
]);

const statusWith = async (url, token) => (await new Caller(url, { token }).request('tools/list')).status;

cappedScenario("64 of an issuer's keys count, and 120 bad tokens a minute get a 401", async (site) => {
  const keys = times(65, (n) => signingKey(`k${n}`, 'ed25519'));
  const jwks = site.write('../jwks.json', jwksOf(...keys));
  const url = await serveHttp(site, { auth: 'jwt', jwt: { issuer: ISSUER, audience: AUDIENCE, jwks } });
  const [last, past] = keys.slice(-2).map((key) => jwt('EdDSA', key));
  assert.equal(await statusWith(url, last), 200);

  const began = performance.now();
  assert.equal(await statusWith(url, past), 401);
  let status;
  let refused = 1;
  while (refused < 400 && (status = await statusWith(url, 'mistyped')) === 401) refused++;
  // The allowance comes back meanwhile, at two a second.
  const regained = Math.ceil((performance.now() - began) / 500);
  assert.ok(refused >= 120 && refused <= 120 + regained, `${refused} got a 401`);
  assert.equal(status, 429);
  assert.equal(await statusWith(url, last), 200);
});

// Making them one by one would take minutes.
const COPY_KEY = `import sqlite3, sys
with sqlite3.connect(sys.argv[1], timeout=20) as db:
    *place, id, expires, value = next(row for row in db.execute("SELECT * FROM state") if "sha256" in str(row[5]))
    ids = ["%012x" % n for n in range(int(sys.argv[2]))]
    db.executemany("INSERT INTO state VALUES (?, ?, ?, ?, ?, ?)",
                   [(*place, new, expires, value.replace(id.encode(), new.encode())) for new in ids])`;

cappedScenario('there may be 10,000 API keys, and the last one works', async (site) => {
  const create = ['token', 'create', '--user', 'ann'];
  await site.ok(create);
  await site.run(['stop']);
  execFileSync('python3', ['-c', COPY_KEY, path.join(site.state, 'store/state.db'), '9998']);
  const url = await serveHttp(site, { auth: 'token' });
  const last = (await site.ok(create)).trim();
  const { code, output } = await site.run(create);
  assert.deepEqual([code, /10000 keys/.test(output)], [1, true], output);
  assert.equal(await statusWith(url, last), 200);
  await site.ok(['token', 'revoke', last]);
  await site.ok(create);
});

cappedScenario(
  'a workspace has 4,096 sessions of its listeners',
  async (site, context) => {
    const token = async (user) => (await site.ok(['token', 'create', '--user', user])).trim();
    const url = await serveHttp(site, { auth: 'token', limits: { sessions: 4096 } });
    const agent = new http.Agent({ keepAlive: true });
    context.after(() => agent.destroy());
    const [ann, bob] = [{ token: await token('ann'), tls: { agent } }, { token: await token('bob') }];
    const sessions = [];
    while (sessions.length < 4096) sessions.push(...(await Promise.all(times(32, () => Caller.session(url, ann)))));
    await assert.rejects(Caller.session(url, bob), /4096 sessions/);
    assert.equal((await sessions[0].request('ping')).status, 200);
    await sessions[0].send({ verb: 'DELETE' });
    await until('there is room again', () => Caller.session(url, bob).catch(() => false));
  },
  { skip: COSTLY, timeout: 300_000 },
);

// The bytes that the kernel still holds on the connections to this port.
function unread(port) {
  const suffix = `:${Number(port).toString(16).toUpperCase().padStart(4, '0')}`;
  const rows = fs.readFileSync('/proc/net/tcp', 'utf8').trim().split('\n').map((line) => line.trim().split(/ +/));
  const queues = rows.filter(([, near, far]) => near.endsWith(suffix) || far.endsWith(suffix)).flatMap((row) => row[4].split(':'));
  return queues.reduce((sum, hex) => sum + parseInt(hex, 16), 0);
}

cappedScenario(
  'a listener holds 256 MiB of unfinished requests, and then closes the largest',
  async (site) => {
    const url = await serveHttp(site, { timeouts: { request: 120 } });
    const head = `POST /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: ${64 * MIB}\r\n\r\n`;
    const begin = async (bytes) => {
      const socket = await bareConnection(url);
      await new Promise((resolve) => socket.write(head.padEnd(bytes), resolve));
      return socket;
    };
    const sockets = [];
    for (const mib of [50, 56, 50, 50, 50]) sockets.push(await begin(mib * MIB));
    const closed = () => sockets.map((socket) => socket.destroyed);
    await until('all was read', () => unread(new URL(url).port) === 0);
    await site.status();
    assert.deepEqual(closed(), [false, false, false, false, false]);
    sockets[4].write(' ');
    await until('one is closed', () => closed().includes(true));
    assert.equal(await statusWith(url), 200);
    assert.deepEqual(closed(), [false, true, false, false, false]);
    for (const socket of sockets) socket.destroy();
  },
  { skip: COSTLY },
);
