// The limits of a remote server and of its OAuth issuer: one past each, then at it.
import { assert, assertOk, assertStatus, tool, until } from '../harness/index.js';
import { COSTLY, KIB, MIB, cappedScenario, limitsOf } from '../harness/limits.js';
import { complaintOf, refusalIn, sized, times, x } from '../harness/limits.js';
import { Authority, Remote, json, reply } from '../harness/remote.js';

const redirect = (response) => response.writeHead(307, { location: '/mcp' }).end();

// No single line may be longer than curl takes.
const withHeadOf = (bytes) => (response, id) => {
  const body = JSON.stringify(reply(id, 'done'));
  const lines = ['HTTP/1.1 200 OK', 'content-type: application/json', 'connection: close', `content-length: ${body.length}`];
  const head = (pad) => [...lines, ...times(4, () => `a: ${x(60_000)}`), `b: ${pad}`, '', ''].join('\r\n');
  response.socket.end(sized(bytes, head) + body);
};

async function answering(site, context) {
  const remote = await Remote.add(site, context, 'r', { modern: true });
  site.allowAllTools();
  const agent = await site.agent();
  return async (answers) => {
    remote.script(...answers);
    return refusalIn(await agent.request('tools/call', { name: 'r__write', arguments: { n: remote.requests.length } }));
  };
}

limitsOf("a remote server's answer", answering, [
  ['redirects', 5, /redirect/, (n) => times(n, () => redirect)],
  ['its headers', 256 * KIB, /256 KiB/, (n) => [withHeadOf(n)]],
]);

const mirroring = (name, count) => {
  const properties = times(count, (i) => [`a${i}`, { type: 'string', 'x-mcp-header': `A${i}` }]);
  return tool(name, { inputSchema: { type: 'object', properties: Object.fromEntries(properties) } });
};

cappedScenario('a tool may mark 64 arguments as headers, and a request may have 256 KiB of headers', async (site, context) => {
  const remote = await Remote.add(site, context, 'r', { modern: true });
  remote.tools = [mirroring('past', 65), mirroring('most', 64)];
  const agent = await site.agent();
  assert.deepEqual(agent.listed.map(({ name }) => name).filter((name) => /^r__/.test(name)), ['r__most']);
  await until('the log says why', () => /past.*more than 64 arguments/.test(site.log()));

  // What Postern puts in a request's headers; curl adds the others.
  const ownBytes = ({ headers }) =>
    Object.entries(headers)
      .filter(([name]) => !['host', 'content-length', 'user-agent'].includes(name))
      .reduce((sum, pair) => sum + pair.join(': ').length, 0);
  assertOk(await agent.call('r__most', { a0: 'x' }));
  const room = 256 * KIB - ownBytes(remote.requests.at(-1));
  assertStatus(await agent.call('r__most', { a0: x(room + 2) }), 'failed', false, /256 KiB/);
  assertOk(await agent.call('r__most', { a0: x(room + 1) }));
});

cappedScenario(
  '900 requests are open at once, and one more fails unsent',
  async (site, context) => {
    const remote = await Remote.add(site, context, 'r', { modern: true, timeouts: { connect: 60, idle: 0, call: 0 } });
    const agent = await site.agent();
    const held = [];
    remote.script(...times(900, () => (response, id) => held.push(() => json(response, reply(id, 'done')))));
    const ids = times(900, (n) => agent.begin('r__read', { n }));
    await until('all are open', () => held.length === 900, 60_000);
    assertStatus(await agent.call('r__read'), 'failed', false, /900 requests/);
    for (const answer of held) answer();
    const replies = () => agent.messages.filter(({ id }) => ids.includes(id));
    await until('all are answered', () => replies().length === 900);
    for (const { result } of replies()) assertOk(result);
    assertOk(await agent.call('r__read'));
  },
  { skip: COSTLY },
);

async function issuing(site, context) {
  const oauth = { grant: 'client_credentials', clientId: 'ci', clientSecret: 'not-a-real-secret' };
  const authority = await Authority.guard(context, await Remote.add(site, context, 'r', { modern: true, oauth }));
  return async (answer) => {
    authority.refusals = times(9, () => [200, answer]);
    authority.valid = new Map([[answer.access_token, ['read']]]);
    const ended = await site.run(['call', 'r__read']);
    await site.ok(['stop']);
    return complaintOf(ended);
  };
}

limitsOf("an issuer's answer", issuing, [
  ['its bytes', 256 * KIB, /262144 bytes/, (n) => sized(n, (pad) => ({ access_token: 'a-token', pad }))],
  ['an access token', 16 * KIB, /16 KiB/, (n) => ({ access_token: x(n) })],
  ['a refresh token', 16 * KIB, /16 KiB/, (n) => ({ access_token: 'another-token', refresh_token: x(n) })],
]);

const trusting = (site, context) => async (pem) => {
  await Remote.add(site, context, 'r', { modern: true });
  site.configure({ mcpServers: { r: { tls: { ca: site.write('../ca.pem', pem) } } } });
  const ended = await site.run(['call', 'r__read']);
  await site.ok(['stop']);
  return complaintOf(ended);
};

limitsOf('a file for TLS', trusting, [['its bytes', MIB, /1048576 bytes/, (n) => '-----BEGIN CERTIFICATE-----\n'.padEnd(n, '\n')]]);
