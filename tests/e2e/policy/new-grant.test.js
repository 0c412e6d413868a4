// A rule that is saved settles the other requests that it covers, and no more than those.
import { outerProxy, web } from '../harness/egress.js';
import { assert, assertDenied, assertOk, scenario, text, until } from '../harness/index.js';
import { Network } from '../harness/network.js';

const skip = Network.missing();

// Starts each call once the one before it waits, and returns [request, result] for each.
async function waiting(site, ...starts) {
  const all = [];
  for (const start of starts) {
    const result = start();
    const isNew = (request) => request.live && !all.some(([{ id }]) => id === request.id);
    all.push([await until('it waits', async () => (await site.pending()).find(isNew)), result]);
  }
  return all;
}

async function onlyLeft(site, ...others) {
  const left = (await site.pending()).map(({ id, live }) => [id, live]);
  assert.deepEqual(left, others.map(([{ id }]) => [id, true]));
  for (const [{ id }] of others) await site.ok(['deny', id]);
  return Promise.all(others.map(([, result]) => result));
}

scenario('a tool’s calls go through, but not in another folder or another run', async (site) => {
  const server = site.fixture('fx');
  const [agent, stranger] = [await site.agent(), await site.agent()];
  await site.watch();
  const write = (who, path) => () => who.call('fx__write', { path });
  const [first, second, ...others] = await waiting(site,
    write(agent, 'docs/a'), write(agent, 'docs/deep/b'), write(agent, 'src/c'), write(stranger, 'docs/d'));
  await site.approve(first[0].id, 'run');
  assertOk(await first[1]);
  assertOk(await second[1]);
  for (const result of await onlyLeft(site, ...others)) assertDenied(result);
  assert.equal(server.calls().length, 2);
  const [grant] = await site.grants();
  const { permission_check } = (await site.audit('call')).find((call) => call.tool_args.path === 'docs/deep/b');
  assert.deepEqual([permission_check.decided_by, permission_check.grant_id], ['grant', grant.id]);
});

scenario('commands of another run go through, but no deletion and none that leaves the sandbox', async (site) => {
  site.askUnmatched();
  site.write('old', '');
  const [agent, stranger] = [await site.agent(), await site.agent()];
  await site.watch();
  const [first, second, ...others] = await waiting(site,
    () => agent.command('mkdir a'), () => stranger.command('mkdir a/../b || mkdir b'),
    () => agent.command('mkdir c && rm old'), () => agent.command('mkdir d', { outside: true }));
  await site.approve(first[0].id, 'workspace');
  assertOk(await first[1]);
  assertOk(await second[1]);
  for (const result of await onlyLeft(site, ...others)) assertDenied(result);
  assert.deepEqual(['a', 'b', 'c', 'd'].map((name) => site.exists(name)), [true, true, false, false]);
  assert.ok((await site.decisions()).includes('ok by grant'));
});

scenario('commands that name the same folder go through', async (site) => {
  site.configure({ permissions: { unmatched: 'contain' } });
  const [shared, other] = [site.folder('shared'), site.folder('other')];
  const agent = await site.agent();
  await site.watch();
  const touch = (folder, name) => () => agent.command(`touch ${folder}/${name}`, { write: [folder] });
  const [first, second, third] = await waiting(site, touch(shared, 'a'), touch(shared, 'b'), touch(other, 'c'));
  await site.approve(first[0].id, 'workspace');
  assertOk(await first[1]);
  assertOk(await second[1]);
  assertDenied((await onlyLeft(site, third))[0]);
  assert.deepEqual([site.exists(`${shared}/b`), site.exists(`${other}/c`)], [true, false]);
}, { skip });

// Every name leads to a mock of the user's own proxy, on loopback.
scenario('programs that wait for the same host go through', async (site, context) => {
  site.configure({ permissions: { unmatched: 'contain' } });
  await outerProxy(site, context, (await web(context, 'from the origin')).port);
  const agent = await site.agent();
  await site.watch();
  const get = (address) => () => agent.command(`curl -sS http://${address}`);
  const [first, second, third] = await waiting(site, get('a.test/1'), get('a.test/2'), get('b.test/'));
  await site.approve(first[0].id, 'workspace');
  for (const [, result] of [first, second]) assert.equal((await result).structuredContent.stdout, 'from the proxy\n');
  assert.match(text((await onlyLeft(site, third))[0]), /A person refused/);
}, { skip });
