// A host that is not listed is put before a person. Every name here leads to a mock of the user's
// own proxy, on loopback, so none is ever resolved.
import { decisions, outerProxy, web } from '../harness/egress.js';
import { assert, assertOk, scenario, text, until } from '../harness/index.js';
import { Network } from '../harness/network.js';

const skip = Network.missing();
const get = (...hosts) => hosts.map((host) => `curl -sS http://${host}/`).join('; ');
const refused = (result) => result.structuredContent.refused;
const stdout = (result) => result.structuredContent.stdout;

function hosted(name, body) {
  const prepared = async (site, context) => {
    site.configure({ permissions: { unmatched: 'contain' } });
    const origin = await web(context, 'from the origin');
    await body(site, await outerProxy(site, context, origin.port));
  };
  scenario(name, prepared, { skip });
}

hosted('with nobody to ask it is refused at once, and the approved repeat goes through', async (site, proxy) => {
  const [agent, stranger] = [await site.agent(), await site.agent()];
  const command = `curl -sSZ --parallel-immediate http://a.test/ http://b.test/`;
  const first = await agent.command(command);
  const [{ approval }] = refused(first);
  assert.deepEqual(
    refused(first).sort((a, b) => a.target.localeCompare(b.target)),
    ['a.test:80', 'b.test:80'].map((target) => ({ kind: 'host', target, approval })),
  );
  assert.match(text(first), new RegExp(`connection to a.test:80.*postern approve ${approval}`));
  const [request, ...others] = await site.pending();
  assert.deepEqual([request.kind, request.command, request.targets.length, others], ['host', command, 2, []]);

  await site.approve(approval);
  assert.ok(refused(await stranger.command(command)), 'it is bound to the run');
  assert.ok(refused(await agent.command(get('a.test'))), 'and to the command');
  assert.equal(proxy.requests.length, 0);
  const repeat = await agent.command(command);
  assert.deepEqual([refused(repeat), proxy.requests.length], [undefined, 2]);
  const [again] = refused(await agent.command(command));
  assert.notEqual(again.approval, approval);

  await site.ok(['deny', again.approval]);
  assert.match(text(await agent.command(command)), /A person refused/);
  const [record] = await site.audit('approval');
  assert.deepEqual([record.kind, record.targets.sort()], ['host', ['a.test:80', 'b.test:80']]);
  const allowed = (await site.audit('egress')).filter((each) => each.allowed);
  assert.deepEqual(allowed.map((each) => each.rule), [`approval ${approval}`, `approval ${approval}`]);
});

hosted('a saved answer covers one host and port, until it is revoked', async (site, proxy) => {
  const server = site.fixture('fx');
  const [agent, stranger] = [await site.agent(), await site.agent()];
  const save = async (host, choice) =>
    site.approve(refused(await agent.command(get(host)))[0].approval, choice);
  await save('a.test', 'run');
  await save('b.test', 'workspace');
  const others = ['a.test:81', 'x.a.test'];
  const missed = async (who) =>
    refused(await who.command(get('a.test', 'b.test', ...others))).map(({ target }) => target);
  assert.deepEqual(await missed(agent), ['a.test:81', 'x.a.test:80']);
  assert.deepEqual(await missed(stranger), ['a.test:80', 'a.test:81', 'x.a.test:80']);
  const fetched = await agent.call('fx__read', { do: 'fetch', url: 'http://b.test/' });
  assert.equal(fetched._meta['postern/refused'][0].target, 'b.test:80', 'nor does it cover a server');
  assert.equal(server.calls().length, 1);

  const grant = (await site.grants()).find(({ scope }) => scope === 'workspace');
  assert.deepEqual(grant.rule, { host: ['b.test:80'] });
  const script = `${get('b.test')}; touch waiting; until test -e go; do sleep 0.05; done; ${get('b.test')}`;
  const running = agent.command(script);
  await until('the first request', () => site.exists('waiting'));
  const tunnel = agent.command(`node -e "net.connect(80, 'b.test').resume()"`);
  await until('the tunnel', () => proxy.tunnels.length);
  await site.ok(['grants', 'revoke', grant.id]);
  await tunnel;
  site.write('go', '');
  assert.match(stdout(await running), /^from the proxy\nPostern refused a connection to b.test:80/);
});

hosted('a person who watches is asked at that moment, and the clock stops', async (site, proxy) => {
  const [agent, watcher] = [await site.agent(), await site.watch()];
  const meta = { progressToken: 'p' };
  const running = agent.command(get('a.test', 'a.test'), { timeout: 1.9 }, meta);
  assert.match(await watcher.prompt(), /connect to a\.test:80[^]*curl -sS/);
  // The second of these comes after two seconds.
  const beats = () => agent.notifications('progress').filter(({ message }) => /Waiting/.test(message));
  await until('the time limit to pass', () => beats().length >= 2);
  assert.equal(proxy.requests.length, 0);
  await watcher.choose('once');
  assertOk(await running);
  assert.equal(proxy.requests.length, 2);

  const denied = agent.command(get('b.test', 'b.test'));
  await watcher.answer('deny');
  assert.deepEqual(refused(await denied), [{ kind: 'host', target: 'b.test:80' }]);

  site.fullMode();
  await site.ok(['reload']);
  assert.ok(refused(await agent.command(get('c.test')))[0].approval, 'mode full does not wait');
  assert.equal(proxy.requests.length, 2);
});

hosted('a program that ignores proxies is asked about too, also in a server', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  const direct = `curl -sS --noproxy '*' http://a.test/`;
  await site.approve(refused(await agent.command(direct))[0].approval);
  assert.equal(stdout(await agent.command(direct)), 'from the origin\n');
  assert.deepEqual(await decisions(site), ['deny tcp a.test:80', 'allow tcp a.test:80']);

  const fetch = () => agent.call('fx__read', { do: 'fetch', url: 'http://b.test/' });
  const first = await fetch();
  assert.match(first.content.at(-1).text, /refused a connection to b\.test:80/);
  await site.approve(first._meta['postern/refused'][0].approval, 'workspace');
  assert.match(text(await fetch()), /from the (origin|proxy)/);
  assert.deepEqual((await site.grants())[0].rule, { host: ['b.test:80'], server: 'fx' });
  assert.ok(refused(await agent.command(get('b.test'))), "a server's answer is not for commands");
});

hosted('npm is told at once which host it lacks', async (site) => {
  site.env.npm_config_registry = 'http://registry.internal';
  const { code, output } = await site.run(['exec', '--', 'npm view left-pad']);
  assert.equal(code, 1);
  assert.match(output, /connection to registry\.internal:80.*postern approve [0-9a-f]{6}/);
});

hosted('no answer opens loopback, a closed network or what a guardrail forbids', async (site, proxy) => {
  const run = async (command) => JSON.parse((await site.run(['exec', '--json', '--', command])).stdout);
  await site.approve(refused(await run(get('a.test')))[0].approval, 'workspace');
  const local = await run(`curl -sS --noproxy '' ${proxy.origin} http://localhost:${proxy.port}`);
  assert.match(stdout(local), /Postern refused/);

  site.configure({ commands: { sandbox: { network: false } } });
  await site.ok(['reload']);
  assert.match(text(await run(get('a.test'))), /Could not resolve host/);
  await site.ok(['stop']);
  site.configure({ commands: { sandbox: { network: undefined } } });
  site.guardrails({ sandbox: { network: false } });
  assert.match(text(await run(get('a.test'))), /Could not resolve host/);
  assert.deepEqual([await site.pending(), proxy.requests], [[], []]);
});
