// Who a caller of the HTTP endpoint is, and what follows from that.
import fs from 'node:fs';
import { text as readText } from 'node:stream/consumers';
import { SDK_CLIENTS } from '../harness/clients.js';
import { shiftBrokersClock } from '../harness/clock.js';
import { AUDIENCE, ISSUER, certificate, jwksOf, jwt, signingKey } from '../harness/credentials.js';
import { Caller, connectHttpSdk, listenOn, listeningUrl, serveHttp } from '../harness/endpoint.js';
import {
  assert,
  assertAsked,
  assertDenied,
  assertOk,
  assertStatus,
  scenario,
  text,
  until,
} from '../harness/index.js';
import { Remote, json, serve } from '../harness/remote.js';

const ROLES = {
  reader: { tools: { fx: ['read'] }, groups: ['staff'] },
  admin: { servers: ['*'], users: ['root-ann'] },
};

const statusWith = async (url, options) => (await new Caller(url, options).request('tools/list')).status;
const createKey = (site, ...flags) => site.json(['token', 'create', ...flags]);

scenario('an API key gives its user and role to policy, approvals and the log', async (site) => {
  const server = site.fixture('fx');
  site.configure({ permissions: { roles: ROLES } });
  // Made before `serve`, which then takes the place of the supervisor that this started.
  const reader = (await site.ok(['token', 'create', '--user', 'root-ann', '--role', 'reader'])).trim();
  listenOn(site, { auth: undefined });
  site.spawn(['serve']);
  const url = await listeningUrl(site);
  const admin = await createKey(site, '--user', 'root-ann', '--expires', 'never');
  const bob = await createKey(site, 'bob', '--role', 'admin', '--expires', '2099-01-02T03:04:05.000Z');
  const brief = await createKey(site, '--user', 'bob', '--expires', '0.001');
  const elsewhere = await createKey(site, '--user', 'bob', '--workspace', site.folder('other'));

  const stranger = await new Caller(url).request('tools/list');
  assert.deepEqual([stranger.status, stranger.headers['www-authenticate']], [401, 'Bearer realm="postern"']);
  for (const token of [`${reader}0`, brief.token, elsewhere.token, 'x'])
    assert.equal(await statusWith(url, { token }), 401);

  const narrow = await connectHttpSdk('2.x, newer era', url, { token: reader });
  assert.deepEqual((await narrow.listTools()).tools.map((tool) => tool.name), ['fx__read']);
  assertOk(await narrow.callTool({ name: 'fx__read', arguments: {} }));
  assertDenied(await narrow.callTool({ name: 'fx__write', arguments: {} }));
  assertDenied(await narrow.callTool({ name: 'run_command', arguments: { command: 'pwd' } }));
  await narrow.close();

  // The account itself has no role, so the reviewer too must go by the caller.
  const wide = new Caller(url, { token: admin.token });
  const other = new Caller(url, { token: bob.token });
  assertOk(await wide.call('run_command', { command: 'pwd' }));
  const id = assertAsked(await wide.call('fx__write'));
  assert.equal((await site.pending())[0].user, 'root-ann');
  await site.approve(id);
  assertAsked(await other.call('fx__write'));
  assertOk(await wide.call('fx__write'));

  const keyed = { name: 'fx__read', _meta: { 'postern/idempotencyKey': 'k' } };
  const before = server.calls().length;
  for (const caller of [wide, other, wide]) await caller.request('tools/call', keyed);
  assert.equal(server.calls().length, before + 2);

  const records = await site.audit();
  const inRuns = records.filter((record) => record.session_id);
  assert.deepEqual([...new Set(inRuns.map((record) => record.user))], ['root-ann', 'bob']);
  assert.ok(inRuns.every((record) => record.account === records[0].user));
  assert.equal(new Set(inRuns.map((record) => record.session_id)).size, 3);
  const arrivals = records.filter((record) => record.event === 'caller');
  assert.deepEqual([arrivals[1].credential, arrivals[1].address], [`token ${admin.id}`, '127.0.0.1']);
  assert.equal(records.filter((record) => record.event === 'caller.refused').length, 4);

  const { listeners, runs } = await site.json(['status']);
  assert.deepEqual(listeners, [{ workspace: site.workspace, url }]);
  assert.deepEqual(runs.map((run) => run.user).sort(), ['bob', 'root-ann', 'root-ann']);
  assert.match((await site.run(['tools', '--run', runs.at(-1).id])).output, /belongs to an HTTP caller/);

  assert.equal(bob.expires, '2099-01-02T03:04:05.000Z');
  const listed = await site.json(['token', 'list']);
  assert.deepEqual(listed.filter((key) => key.expired).map((key) => key.id), [brief.id]);
  const shown = JSON.stringify([listed, records, server.received(), server.starts()]);
  for (const token of [reader, admin.token]) {
    assert.deepEqual(site.stateFilesWith(token.slice(-32)), []);
    assert.ok(!(shown + site.log()).includes(token.slice(-32)));
  }
  for (const flags of [[], ['--user', 'a\nb'], ...['2001-01-01', '2099-02-30'].map((day) => ['a', '--expires', day])])
    assert.equal((await site.run(['token', 'create', ...flags])).code, 2);
  assert.equal((await site.run(['token', 'revoke', 'nothing'])).code, 1);
});

scenario('a session belongs to its key, and a revoke ends it at once', async (site) => {
  const server = site.fixture('fx');
  const url = await serveHttp(site, { auth: 'token' });
  const [ann, twin] = [await createKey(site, '--user', 'ann'), await createKey(site, '--user', 'ann')];
  const session = await Caller.session(url, { token: ann.token });
  const asTwin = { authorization: `Bearer ${twin.token}` };
  assert.equal((await session.request('ping', {}, asTwin)).status, 404);
  for (const verb of ['GET', 'DELETE'])
    assert.equal((await session.send({ verb, headers: asTwin })).status, 404);
  assert.equal((await session.request('ping', {}, { authorization: null })).status, 401);

  const news = await session.open({ verb: 'GET' });
  const hanging = session.call('fx__read', { do: 'hang' });
  await server.got('tools/call');
  await site.ok(['token', 'revoke', ann.token]);
  assert.equal((await session.request('ping')).status, 401);
  assertStatus(await hanging, 'cancelled', true, /revoked/);
  await news.ended;

  process.kill((await site.pids('broker'))[0], 'SIGKILL');
  const isServed = async () => (await statusWith(url, { token: twin.token }).catch(() => 0)) === 200;
  await until('a new broker serves', isServed);
  assert.equal(await statusWith(url, { token: ann.token }), 401);
  assert.deepEqual((await site.audit('token')).map((each) => each.action), ['create', 'create', 'revoke']);
});

scenario('a JWT needs the issuer\'s signature, this audience, its time and scope', async (site) => {
  const rsa = signingKey('r', 'rsa', { modulusLength: 2048 });
  const weak = signingKey('w', 'rsa', { modulusLength: 1024 });
  const ec = signingKey('e', 'ec', { namedCurve: 'P-256' });
  const big = signingKey('b', 'ec', { namedCurve: 'P-521' });
  const ed = signingKey('d', 'ed25519');
  site.fixture('fx');
  site.configure({ permissions: { roles: ROLES } });
  const jwks = site.write('../jwks.json', `\ufeff${jwksOf(rsa, weak, ec, big, ed)}\r\n`);
  const settings = { issuer: ISSUER, audience: AUDIENCE, jwks, scopes: ['mcp'], rolesClaim: 'a.roles' };
  const url = await serveHttp(site, { auth: 'jwt', jwt: settings, url: 'https://proxy.example.test/a/mcp' });
  const scope = 'openid mcp';
  const sign = (alg, key, claims, header) => jwt(alg, key, { scope, ...claims }, header);

  const challenge = (await new Caller(url).request('tools/list')).headers['www-authenticate'];
  assert.match(challenge, /scope="mcp"/);
  const path = '/.well-known/oauth-protected-resource/a/mcp';
  assert.equal(challenge.match(/resource_metadata="(.*?)"/)[1], `https://proxy.example.test${path}`);
  const metadata = await (await fetch(new URL(path, url))).json();
  assert.deepEqual([metadata.resource, metadata.authorization_servers], ['https://proxy.example.test/a/mcp', [ISSUER]]);

  const good = [['RS256', rsa], ['PS384', rsa], ['ES256', ec], ['ES512', big], ['EdDSA', ed]];
  for (const [alg, key] of good) assert.equal(await statusWith(url, { token: sign(alg, key) }), 200, alg);
  const now = Date.now() / 1000;
  const [head, , tail] = sign('ES256', ec).split('.');
  const bad = {
    'no signature': sign('none', ec),
    'the public key as a secret': sign('HS256', rsa),
    'a weak key': sign('RS256', weak),
    'a key of its own': sign('ES256', signingKey('e', 'ec', { namedCurve: 'P-256' })),
    'other claims': [head, sign('ES256', ec, { sub: 'root-ann' }).split('.')[1], tail].join('.'),
    'an extension': sign('ES256', ec, {}, { crit: ['x'] }),
    issuer: sign('ES256', ec, { iss: `${ISSUER}/` }),
    audience: sign('ES256', ec, { aud: ['https://other.example.test'] }),
    expired: sign('ES256', ec, { exp: now - 1 }),
    endless: sign('ES256', ec, { exp: undefined }),
    early: sign('ES256', ec, { nbf: now + 600 }),
    nameless: sign('ES256', ec, { sub: undefined }),
    garbage: '..',
  };
  for (const [what, token] of Object.entries(bad)) {
    const { status, headers } = await new Caller(url, { token }).request('tools/list');
    assert.deepEqual([status, /invalid_token/.test(headers['www-authenticate'])], [401, true], what);
  }
  const whole = sign('ES256', ec);
  // The signature's last character has bits to spare, so it is left alone.
  for (let at = 0; at < whole.length - 1; at += 7) {
    const token = whole.slice(0, at) + (whole[at] === 'A' ? '.' : 'A') + whole.slice(at + 1);
    assert.equal(await statusWith(url, { token }), 401, token);
  }
  const short = await new Caller(url, { token: sign('EdDSA', ed, { scope: 'mcp2' }) }).request('tools/list');
  assert.deepEqual([short.status, /insufficient_scope/.test(short.headers['www-authenticate'])], [403, true]);

  const tools = (claims) => new Caller(url, { token: sign('EdDSA', ed, claims) }).tools();
  assert.deepEqual(await tools({ aud: ['x', AUDIENCE] }), []);
  assert.deepEqual(await tools({ groups: ['staff'] }), ['fx__read']);
  assert.ok((await tools({ a: { roles: ['admin'] } })).includes('fx__write'));

  const session = await Caller.session(url, { token: sign('EdDSA', ed) });
  const ping = (claims) => session.request('ping', {}, { authorization: `Bearer ${sign('ES256', ec, claims)}` });
  assert.deepEqual([(await ping({ jti: 2 })).status, (await ping({ sub: 'bob' })).status], [200, 404]);

  const broken = [null, 7, { kty: 'RSA', n: '!', e: '' }, { ...ed.jwk, x: 'AA' }, { ...ec.jwk, x: ec.jwk.y }];
  fs.writeFileSync(jwks, jwksOf(...broken.map((jwk) => ({ jwk })), ec));
  await site.ok(['reload']);
  await until('the dropped key fails', async () => (await session.request('ping')).status === 401);
  assert.equal(await statusWith(url, { token: whole }), 200);
});

scenario('a connector fetches the JWKS, and again for a new key', async (site, context) => {
  const [first, second] = ['1', '2'].map((kid) => signingKey(kid, 'ed25519'));
  let [published, fetches] = [undefined, 0];
  const issuer = await serve(context, (_request, response) => {
    fetches++;
    response.writeHead(published ? 200 : 500).end(published);
  });
  const settings = { issuer: ISSUER, audience: AUDIENCE, jwks: `${issuer.origin}/keys` };
  const url = await serveHttp(site, { auth: ['token', 'jwt'], jwt: settings });
  const statusFor = (key) => statusWith(url, { token: jwt('EdDSA', key) });

  assert.equal(await statusFor(first), 503);
  await until('the log says why', () => /JWKS .* HTTP 500/.test(site.log()));
  published = jwksOf(first);
  assert.equal(await statusFor(first), 200);
  published = jwksOf(second);
  assert.deepEqual([await statusFor(second), await statusFor(first)], [200, 401]);
  for (let i = 0; i < 20; i++) assert.equal(await statusFor(first), 401);
  assert.ok(fetches < 15, `${fetches} fetches`);
  const { token } = await createKey(site, '--user', 'ci');
  assert.equal(await statusWith(url, { token }), 200);
});

scenario('the last keys of an issuer that is down hold for a day', async (site, context) => {
  const key = signingKey('1', 'ed25519');
  let isUp = true;
  const issuer = await serve(context, (_request, response) => response.writeHead(isUp ? 200 : 500).end(jwksOf(key)));
  const advanceTo = shiftBrokersClock(site);
  const settings = { issuer: ISSUER, audience: AUDIENCE, jwks: `${issuer.origin}/keys` };
  const url = await serveHttp(site, { auth: 'jwt', jwt: settings });
  const known = jwt('EdDSA', key);
  const statuses = async (jti) => [
    await statusWith(url, { token: known }),
    await statusWith(url, { token: jwt('EdDSA', key, { jti }) }),
  ];
  const HOUR = 3600;

  assert.deepEqual(await statuses(1), [200, 200]);
  isUp = false;
  advanceTo(23 * HOUR);
  assert.deepEqual(await statuses(2), [200, 200]);
  await until('the log says why', () => /JWKS .* HTTP 500/.test(site.log()));
  advanceTo(25 * HOUR);
  assert.deepEqual(await statuses(3), [503, 503]);
  isUp = true;
  assert.deepEqual(await statuses(4), [200, 200]);
  // A day without callers costs the next one nothing but a fetch.
  advanceTo(50 * HOUR);
  assert.deepEqual(await statuses(5), [200, 200]);
});

scenario('the official clients find the issuer, and their token goes no further', async (site, context) => {
  const key = signingKey('k', 'ec', { namedCurve: 'P-256' });
  const issued = [];
  const issuer = await serve(context, async (request, response) => {
    const { origin } = issuer;
    if (request.url === '/keys') return response.end(jwksOf(key));
    if (request.url !== '/token') {
      const ways = { authorization_endpoint: `${origin}/authorize`, token_endpoint: `${origin}/token` };
      return json(response, { issuer: origin, ...ways, response_types_supported: ['code'] });
    }
    const form = new URLSearchParams(await readText(request));
    issued.push(jwt('ES256', key, { iss: origin, aud: form.get('resource'), sub: 'ci', scope: 'mcp' }));
    json(response, { access_token: issued.at(-1), token_type: 'Bearer', expires_in: 600 });
  });
  const account = { clientId: 'ci', clientSecret: 'dummy', expectedIssuer: issuer.origin };
  const remote = await Remote.add(site, context, 'r');
  // The audience is the endpoint's URL, which has a port only once it listens.
  const url = await serveHttp(site);
  const settings = { issuer: issuer.origin, audience: url, jwks: `${issuer.origin}/keys`, scopes: ['mcp'] };
  listenOn(site, { auth: 'jwt', jwt: settings });
  await site.ok(['reload']);
  await until('it asks for a token', async () => (await statusWith(url).catch(() => 0)) === 401);

  for (const kind of SDK_CLIENTS) {
    const { ClientCredentialsProvider } = await import(
      kind === '1.x' ? '@modelcontextprotocol/sdk/client/auth-extensions.js' : '@modelcontextprotocol/client'
    );
    const authProvider = new ClientCredentialsProvider(account);
    const client = await connectHttpSdk(kind, url, { authProvider });
    assertOk(await client.callTool({ name: 'r__read', arguments: {} }));
    await client.close();
  }
  assert.deepEqual((await site.audit('call')).map((call) => call.user), ['ci', 'ci', 'ci']);
  assert.equal(remote.sent('tools/call').length, 3);
  const upstream = JSON.stringify(remote.requests.map(({ headers, body }) => [headers, body]));
  assert.ok(issued.length >= 3 && !issued.some((token) => upstream.includes(token)));
  assert.ok(remote.requests.every(({ headers }) => !headers.authorization));
});

scenario('clients can be told to ask for another scope than the token holds', async (site) => {
  const key = signingKey('e', 'ec', { namedCurve: 'P-256' });
  const jwks = site.write('../jwks.json', jwksOf(key));
  const requestScopes = ['api://app/mcp', 'offline_access'];
  const url = await serveHttp(site, { auth: 'jwt', jwt: { issuer: ISSUER, audience: 'app', jwks, scopes: ['mcp'], requestScopes } });
  const metadata = await (await fetch(new URL('/.well-known/oauth-protected-resource/mcp', url))).json();
  assert.deepEqual(metadata.scopes_supported, requestScopes);
  const holding = (scp) => ({ token: jwt('ES256', key, { aud: 'app', scp }) });
  assert.equal(await statusWith(url, holding('mcp')), 200);
  for (const [options, expected] of [[{}, 401], [holding(requestScopes.join(' ')), 403]]) {
    const { status, headers } = await new Caller(url, options).request('tools/list');
    assert.equal(status, expected);
    assert.match(headers['www-authenticate'], /, scope="api:\/\/app\/mcp offline_access"/);
  }
});

scenario("an agent can neither read a listener's key nor change whom it trusts", async (site) => {
  const ca = certificate(site.workspace, 'ca', '/CN=Test CA');
  const own = certificate(site.workspace, 'own', '/CN=server', ca);
  const key = site.write('secret.txt', own.key);
  const jwks = site.write('jwks.json', jwksOf());
  const tls = { cert: own.files.cert, key, clientCa: site.write('clients.txt', ca.cert) };
  listenOn(site, { auth: 'jwt', tls, jwt: { issuer: ISSUER, audience: AUDIENCE, jwks } });
  site.fullMode();
  // A script, so that the sandbox has to stop it, and not the rules.
  site.write('try.sh', 'cat secret.txt clients.txt; echo x > jwks.json; echo x > clients.txt; echo x > free');
  const { output } = await site.run(['exec', '--', 'sh', 'try.sh']);
  assert.deepEqual([/BEGIN CERTIFICATE/.test(output), /PRIVATE KEY/.test(output)], [true, false]);
  const held = [jwks, tls.clientCa, `${site.workspace}/free`].map((path) => fs.readFileSync(path, 'utf8'));
  assert.deepEqual(held, [jwksOf(), String(ca.cert), 'x\n']);
});

scenario('TLS ends in a connector, and a client certificate is an identity', async (site) => {
  const folder = site.folder('tls');
  const ca = certificate(folder, 'ca', '/CN=Test CA');
  const names = 'IP:127.0.0.1,DNS:mcp.example.test';
  const own = certificate(folder, 'own', '/CN=server', ca, names);
  const ann = certificate(folder, 'ann', '/OU=staff/CN=ann', ca);
  const nameless = certificate(folder, 'nameless', '/OU=staff', ca);
  const forged = certificate(folder, 'forged', '/CN=root-ann');
  const server = site.fixture('fx');
  site.configure({ permissions: { roles: ROLES } });
  const tls = { ...own.files, clientCa: ca.files.cert };
  const url = await serveHttp(site, { auth: ['certificate', 'token'], tls });
  const as = ({ cert, key } = {}, more = {}) => ({ tls: { ca: ca.cert, cert, key }, ...more });

  const caller = new Caller(url, as(ann));
  assert.deepEqual(await caller.tools(), ['fx__read']);
  const large = 'x'.repeat(3_000_000);
  assert.equal(JSON.parse(text(await caller.call('fx__read', { large }))).large, large);
  assert.equal((await site.audit('call'))[0].user, 'ann');
  assert.equal(await statusWith(url, as(ann, { headers: { host: 'mcp.example.test' } })), 200);
  assert.deepEqual([await statusWith(url, as()), await statusWith(url, as(nameless))], [401, 401]);
  await assert.rejects(statusWith(url, as(forged)));
  await assert.rejects(statusWith(url.replace('https', 'http')));
  const { token } = await createKey(site, '--user', 'ci');
  assert.equal(await statusWith(url, as({}, { token })), 200);

  const abort = new AbortController();
  const hang = caller.compose('tools/call', { name: 'fx__read', arguments: { do: 'hang' } });
  caller.send({ ...hang, signal: abort.signal }).catch(() => {});
  await server.got('tools/call', 2);
  abort.abort();
  await server.got('notifications/cancelled');

  const isServed = async () => (await statusWith(url, as(ann)).catch(() => 0)) === 200;
  process.kill((await site.pids('connector'))[0], 'SIGKILL');
  await until('a new connector serves', isServed);

  // A renewed certificate is taken up without ending any session.
  const session = await Caller.session(url, as(ann));
  const renewer = certificate(folder, 'renewer', '/CN=Another CA');
  certificate(folder, 'own', '/CN=server', renewer, names);
  await site.ok(['reload']);
  session.tls.ca = renewer.cert;
  await until('it is renewed', async () => (await session.request('ping').catch(() => ({}))).status === 200);

  listenOn(site, { auth: 'certificate', tls: { ...tls, key: ann.files.key } });
  assert.match((await site.run(['reload'])).output, /is not the key of/);
  const damaged = (first) => site.write('damaged.txt', first + String(ca.cert).replace(/\n.{8}/, '\n'));
  for (const [name, first] of [['cert', fs.readFileSync(tls.cert, 'utf8')], ['clientCa', ca.cert]]) {
    listenOn(site, { auth: 'certificate', tls: { ...tls, [name]: damaged(first) } });
    assert.match((await site.run(['reload'])).output, /damaged.txt holds a damaged certificate/);
  }
  listenOn(site, { auth: 'token', tls });
  await site.ok(['reload']);
  const trusting = (client) => ({ token, tls: { ...as(client).tls, ca: renewer.cert } });
  await until('the new terms hold', async () => (await statusWith(url, trusting(ann)).catch(() => 0)) === 200);
  await assert.rejects(statusWith(url, trusting()));
});
