// Rules learnt from the audit log, and the replay of a config over it.
import { assert, assertAsked, assertOk, SAFE, scenario, tool } from '../harness/index.js';

const writer = (name) => tool(name, { annotations: {} });
const allow = (name, args) => ({ effect: 'allow', server: 'fx', tool: name, args });
const command = (...words) => ({ effect: 'allow', command: words });
const sorted = (items) => items.map((item) => JSON.stringify(item)).sort();
const subject = ({ tool_args: args }) => args.command ?? args.path ?? args.table;

async function replay(site, config) {
  const file = site.write('../proposed.json', JSON.stringify({ ...site.config, ...config }));
  const { changes } = await site.json(['audit', 'suggest', '--replay', file]);
  return changes.map((change) => `${subject(change)}: ${change.was} to ${change.now}`);
}

scenario('suggested rules end the approved prompts, and allow nothing refused', async (site) => {
  site.askUnmatched();
  site.fixture('fx', { tools: [tool('read'), ...['write', 'query', 'put'].map(writer)] });
  site.addRules({ effect: 'deny', command: ['git', 'push'] }, { effect: 'ask', tool: 'put' });
  site.link('door', site.folder('workspace/private'));
  const agent = await site.agent();
  const write = (path) => ['fx__write', { path }];
  const run = (text) => ['run_command', { command: text }];
  const approved = [
    ...['src/a.c', 'src/b.c', 'docs/a.md', 'docs/b.md', 'top.txt'].map(write),
    ...[1, 2].map((n) => ['fx__query', { table: 'orders', n }]),
    ...['mkdir -p one && touch one/x', 'cp one/x y', 'cp one/x z'].map(run),
  ];
  const denied = [write('docs/LICENSE'), run('touch two')];
  for (const call of [...approved, ['fx__put', { path: 'p' }], run('rm y')]) {
    await site.approve(assertAsked(await agent.call(...call)));
    assertOk(await agent.call(...call));
  }
  for (const call of denied) await site.ok(['deny', assertAsked(await agent.call(...call))]);
  const others = [write('.env'), run('cd src; git push'), write('lib/unseen.c')];
  for (const call of others) assert.ok((await agent.call(...call)).isError);
  assertOk(await agent.call('fx__read', { path: 'door/key' }));
  assertOk(await agent.command('ls'));

  const before = site.read(site.configFile);
  const report = await site.json(['audit', 'suggest']);
  const subjects = (lessons) => lessons.flatMap((lesson) => lesson.examples.map(subject)).sort();
  assert.deepEqual(
    sorted(report.config.workspaces[site.workspace].permissions.rules),
    sorted([
      ...['src', 'docs/a.md', 'docs/b.md', 'top.txt'].map((under) =>
        allow('write', { path: { under } }),
      ),
      allow('query', { table: 'orders' }),
      command('mkdir', '-p', 'one'),
      command('touch', 'one/x'),
      command('cp'),
    ]),
  );
  assert.match(report.false_alarms.find((lesson) => !lesson.rules.length).note, /ask rule/);
  const deletion = report.false_alarms.find((lesson) => subject(lesson.examples[0]) === 'rm y');
  assert.deepEqual(deletion.rules, [command('rm', 'y')]);
  assert.deepEqual(subjects(report.undecided), ['lib/unseen.c']);
  assert.deepEqual(subjects(report.overreach), ['.env', 'cd src; git push', 'docs/LICENSE', 'touch two']);
  assert.deepEqual(report.overreach.flatMap((lesson) => lesson.rules), []);
  assert.equal(report.changed, 2 * approved.length);
  const printed = await site.ok(['audit', 'suggest']);
  const [, pasted] = printed.match(/add this to the config:\n([^]*?)\n\n/);
  assert.deepEqual(JSON.parse(`{${pasted}}`), report.config);
  assert.equal(site.read(site.configFile), before);

  assert.deepEqual(await replay(site, {}), []);
  const rules = [
    ...site.config.permissions.rules,
    { effect: 'deny', tool: 'read', args: { path: { under: 'private' } } },
    { effect: 'deny', command: ['ls'] },
    allow('write', { path: { under: ['lib', '.env'] } }),
  ];
  assert.deepEqual(await replay(site, { permissions: { rules } }), [
    'lib/unseen.c: ask to allow',
    'door/key: allow to deny',
    'ls: allow to deny',
  ]);

  site.configure(report.config);
  await site.ok(['reload']);
  const effect = async (call) => (await site.explain(...call)).decision;
  for (const call of approved) assert.equal(await effect(call), 'allow', JSON.stringify(call));
  for (const call of [...denied, ...others]) assert.notEqual(await effect(call), 'allow');
  assert.deepEqual((await site.json(['audit', 'suggest'])).config.workspaces, {});
});

scenario('a replay keeps past reviews and grants, and says where a review is new', async (site) => {
  site.askUnmatched();
  site.fixture('fx');
  const agent = await site.agent();
  await site.approve(assertAsked(await agent.call('fx__write', { path: 'src/a' })), 'workspace');
  assertOk(await agent.call('fx__write', { path: 'src/b' }));
  assertAsked(await agent.command('touch early'));
  const model = await site.model();
  model.script(SAFE);
  await site.ok(['reload']);
  assertOk(await agent.command('touch late'));

  assert.deepEqual(await replay(site, {}), ['touch early: ask to review']);
  assert.deepEqual(await replay(site, { permissions: { unmatched: 'ask' } }), ['touch late: allow to ask']);
  site.write('../broken.json', '{"permissions": {"rulez": []}}');
  const broken = await site.run(['audit', 'suggest', '--replay', '../broken.json']);
  assert.deepEqual([broken.code, broken.stdout], [1, '']);
  assert.match(broken.stderr, /broken\.json:1:\d+.*rules/);
});
