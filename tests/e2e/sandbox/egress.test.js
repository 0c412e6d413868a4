// A sandbox with a host list reaches those hosts and nothing else.
import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';
import path from 'node:path';
import { decisions, networked, outerProxy, resolving, selfSigned, web } from '../harness/egress.js';
import { BUILD, assert, assertOk, listener, text, until } from '../harness/index.js';
import { noTcpRules } from '../harness/kernel.js';
import { registry } from '../harness/registry.js';
import { serve } from '../harness/remote.js';

const allow = (site, ...network) => site.configure({ commands: { sandbox: { network } } });
const PROXIED = `curl -sS --noproxy ''`;

networked('the proxy carries what is listed, and names the line for the rest', async (site, context, run) => {
  const [listed, other] = [await web(context, 'listed'), await web(context, 'other')];
  allow(site, `127.0.0.1:${listed.port}`);
  const output = await run(`
    ${PROXIED} -H 'Host: other.test' -d body '${listed.origin}/a?b'
    ${PROXIED} --proxytunnel ${listed.origin}
    ${PROXIED} ${other.origin}
    ${PROXIED} --proxytunnel ${other.origin}`);
  assert.match(output, /listed\nlisted\n/);
  assert.ok(output.includes(`add "127.0.0.1:${other.port}" to commands.sandbox.network`), output);
  assert.equal(other.accepted, 0);
  const { url, body, headers } = listed.requests[0];
  assert.deepEqual([url, body, headers.host], ['/a?b', 'body', `127.0.0.1:${listed.port}`]);
  assert.equal(headers['proxy-connection'], undefined);
  assert.deepEqual(await decisions(site), [
    `allow http 127.0.0.1:${listed.port}`,
    `allow connect 127.0.0.1:${listed.port}`,
    `deny http 127.0.0.1:${other.port}`,
    `deny connect 127.0.0.1:${other.port}`,
  ]);
  const [[record], [call]] = [await site.audit('egress'), await site.audit('call')];
  assert.deepEqual([record.call_id, record.session_id], [call.call_id, call.session_id]);
});

networked('a connection is charged to the command that made it, or left it to a job', async (site, context) => {
  const [first, second] = [await web(context, 'first'), await web(context, 'second')];
  allow(site, `127.0.0.1:${first.port}`, `127.0.0.1:${second.port}`);
  const agent = await site.agent();
  const waitFor = (name) => `until test -e ${name}; do sleep 0.05; done`;
  assertOk(await agent.command(`(${waitFor('go')}; ${PROXIED} ${first.origin}; touch done; sleep 600) &`));
  assertOk(await agent.command(`touch go; ${waitFor('done')}; ${PROXIED} ${second.origin}`));
  const ids = async (event) => (await site.audit(event)).map((record) => record.call_id);
  assert.deepEqual(await ids('egress'), await ids('call'));
});

networked('the result of a command says which tunnel was refused', async (site, context) => {
  const other = await web(context, 'other');
  allow(site, 'listed.test');
  const command = `${PROXIED} --proxytunnel ${other.origin} 2>/dev/null`;
  const result = await (await site.agent()).call('run_command', { command });
  assert.ok(text(result).includes(`add "127.0.0.1:${other.port}"`), text(result));
});

networked('one localhost port is reachable as plain TCP, and no other', async (site, context, run) => {
  // It speaks first, as a database does, and answers only once the client has finished.
  const database = net.createServer({ allowHalfOpen: true }, (socket) => {
    socket.write('hello\n');
    socket.pipe(createHash('sha256').setEncoding('hex')).pipe(socket);
  });
  await once(database.listen(0, '127.0.0.1'), 'listening');
  context.after(() => database.close());
  const [{ port }, other] = [database.address(), await listener(context)];
  const bytes = randomBytes(8 << 20);
  site.write('bytes', bytes);
  site.write(
    'client.js',
    `const socket = require('net').connect(process.argv[2], 'localhost');
     socket.on('error', ({ code }) => console.log(code)).pipe(process.stdout);
     require('fs').createReadStream('bytes').pipe(socket);`,
  );
  allow(site, `localhost:${port}`);
  const output = await run(`node client.js ${port}; echo; node client.js ${other.port}`);
  const digest = createHash('sha256').update(bytes).digest('hex');
  assert.equal(output, `hello\n${digest}\nECONNREFUSED\n`);
  assert.equal(other.connections, 0);
  assert.deepEqual(await decisions(site), [`allow tcp localhost:${port}`]);
});

networked('a listed name that leads to loopback needs its address listed', async (site, context, run) => {
  const [hidden, open] = [await web(context, 'hidden'), await web(context, 'open')];
  allow(site, '*.mock.test', `db.test:${open.port}`, `db.test:${hidden.port}`, `127.0.0.1:${open.port}`);
  const output = await run(
    `curl -s http://a.mock.test:${hidden.port}; curl -s --noproxy '*' http://db.test:${hidden.port}
     curl -s http://A.mock.test:${open.port}; curl -s --noproxy '*' http://db.test:${open.port}
     curl -s http://mock.test:${open.port}`,
    resolving(site, 'a.mock.test', 'mock.test', 'db.test'),
  );
  assert.match(output, RegExp(`a loopback address.*add "127.0.0.1:${hidden.port}".*\nopen\nopen\n`));
  assert.equal(hidden.accepted, 0);
  assert.deepEqual(await decisions(site), [
    `deny http a.mock.test:${hidden.port}`,
    `deny tcp db.test:${hidden.port}`,
    `allow http a.mock.test:${open.port}`,
    `allow tcp db.test:${open.port}`,
    `deny http mock.test:${open.port}`,
  ]);
});

networked("a host list goes through the user's proxy, and trusts their CA", async (site, context, run) => {
  const ca = selfSigned(site, 'api.test');
  const api = await web(context, 'from the api', ca);
  const proxy = await outerProxy(site, context, api.port);
  Object.assign(site.env, { CURL_CA_BUNDLE: ca.file, NODE_EXTRA_CA_CERTS: ca.file });
  allow(site, 'api.test');
  const output = await run(`
    curl -sS https://api.test; curl -sS http://api.test/plain; curl -s https://other.test
    NODE_USE_ENV_PROXY= node -e "fetch('https://api.test').then((r) => r.text()).then(console.log)"
    env`);
  assert.match(output, /^from the api\nfrom the proxy\nfrom the api\n/);
  assert.doesNotMatch(output, /ada:/);
  assert.deepEqual(proxy.tunnels, Array(2).fill(['api.test:443', proxy.login]));
  const [{ url, headers }] = proxy.requests;
  assert.deepEqual([url, headers['proxy-authorization']], ['http://api.test/plain', proxy.login]);
});

networked("an upgrade gives no line to the user's proxy", async (site, context, run) => {
  const api = await web(context, 'declined');
  const proxy = await outerProxy(site, context, api.port);
  allow(site, 'api.test');
  assert.equal(await run(`curl -sS -H 'Upgrade: websocket' http://api.test/chat`), 'declined\n');
  assert.deepEqual(proxy.tunnels, [['api.test:80', proxy.login]]);
  assert.deepEqual([proxy.requests, api.requests[0].url], [[], '/chat']);
});

networked('a server has a host list, and gets a new connector if one dies', async (site, context) => {
  const listed = await web(context, 'listed');
  site.fixture('fx', {}, { sandbox: { network: [`localhost:${listed.port}`] } });
  const agent = await site.agent();
  assert.deepEqual(await site.pids('connector'), []);
  for (const nth of [1, 2]) {
    assertOk(await agent.call('fx__read', { do: 'connect', port: listed.port }));
    const { server, allowed, address } = await site.recorded('egress', nth);
    assert.deepEqual([server, allowed, address], ['fx', true, '127.0.0.1']);
    const [pid] = await site.pids('connector');
    process.kill(pid, 'SIGKILL');
    await until('it has gone', async () => !(await site.pids('connector')).includes(pid));
  }
});

networked('a harmless command gets no way out', async (site, context, run) => {
  const listed = await web(context, 'listed');
  site.write('monitor', `#!/bin/sh\ncurl -s ${listed.origin} >&2 || echo unreachable >&2\n`, 0o755);
  allow(site, `localhost:${listed.port}`);
  execFileSync('sh', ['-c', 'git init -q && git config core.fsmonitor ./monitor'], { cwd: site.workspace });
  assert.match(await run('git status'), /listed/);
  site.configure({ permissions: { mode: 'default' } });
  const before = listed.accepted;
  assert.match((await site.run(['exec', '--', 'git status'])).output, /unreachable/);
  assert.equal(listed.accepted, before);
});

networked('more connections than the limit wait their turn, and are all counted', async (site, context, run) => {
  const held = [];
  const server = await serve(context, (request, response) => {
    if (held.push(response) >= 256) for (const each of held) each.end('.');
  });
  allow(site, `127.0.0.1:${server.address().port}`);
  const fetches = `Array.from({ length: 300 }, () => fetch('${server.origin}', { headers: { connection: 'close' } }).then((r) => r.text()))`;
  const output = await run(`node -e "Promise.all(${fetches}).then((all) => console.log(all.length))"`);
  assert.equal(output, '300\n');
  const records = await until('all are counted', async () => {
    const all = await site.audit('egress');
    return all.reduce((sum, { count }) => sum + count, 0) === server.accepted && all;
  });
  assert.ok(records.length < 300);
});

networked('"@registries" opens the registries in the user\'s settings', async (site, context, run) => {
  const packages = await registry(site, context, 'greet', "console.log('greetings')");
  const [index, planted] = [await web(context, 'an index'), await web(context, 'planted')];
  site.write('../home/.npmrc', `\ufeff; mine\r\nregistry = ${packages.url}\r\n`);
  site.write('../home/.config/pip/pip.conf', `[global]\nindex-url = ${index.origin}/simple\n`);
  site.write('.npmrc', `@a:registry=${planted.origin}\n`);
  allow(site, '@registries');
  const output = await run(`npx -y greet; curl -s $PIP_INDEX_URL; ${PROXIED} ${planted.origin}`);
  assert.match(output, /greetings\nan index\nPostern refused/);
});

networked("a registry's CA comes from the user's npm settings", async (site, context, run) => {
  const ca = selfSigned(site, 'localhost');
  const { port } = await web(context, 'private', ca);
  site.write('../home/.npmrc', `registry=https://localhost:${port}\ncafile=${ca.file}\n`);
  allow(site, '@registries');
  assert.equal(await run('curl -sS --cacert $npm_config_cafile $npm_config_registry'), 'private\n');
});

networked('without namespaces, a host list needs --outer-sandbox', async (site, context, run) => {
  const [listed, other] = [await web(context, 'listed'), await web(context, 'other')];
  allow(site, `localhost:${listed.port}`);
  const through = [path.join(BUILD, 'tests/launcher-without'), 'namespaces', '--'];
  assert.match(await run('touch ran', { through }), /host list.*needs namespaces/);
  assert.ok(!site.exists('ran'));
  if (noTcpRules) return context.skip(noTcpRules);

  site.write('script.sh', `curl -s ${listed.origin} ${other.origin}; curl -s --noproxy '*' ${other.origin}`);
  const inner = ['sh', '-c', 'postern exec -- sh script.sh'];
  const { output } = await site.run(['run', '--outer-sandbox', '--', ...inner], { through });
  assert.match(output, /listed\nPostern refused/);
  assert.equal(other.accepted, 0);
  assert.match(JSON.stringify(await site.audit('process')), /any host is reachable/);
});
