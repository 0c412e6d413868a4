// Rules' ids and messages, rules that only observe, and what is learnt from contained commands.
import { assert, assertAsked, assertDenied, assertOk, scenario, text } from '../harness/index.js';

const writing = (glob) => ({ server: 'postern', access: 'write', args: { path: { glob } } });

scenario("a rule's id is recorded, and its message reaches the agent", async (site) => {
  site.fixture('fx');
  site.addRules(
    { id: 'no-put', effect: 'deny', server: 'fx', tool: 'put', message: 'Open a ticket.' },
    { id: 'no-mkdir', effect: 'deny', command: ['mkdir'], message: 'Use the template.' },
    { effect: 'deny', ...writing('*.lock'), message: 'The bot updates locks.' },
  );
  site.write('job.sh', 'mkdir made; echo > a.lock');
  const agent = await site.agent();
  assertDenied(await agent.call('fx__put'), /no-put/, /Open a ticket\./);
  assertDenied(await agent.command('mkdir made'), /Use the template\./);
  assert.match(text(await agent.command('sh job.sh')), /Use the template\.[^]*The bot updates locks\./);
  const ids = (await site.audit('call')).map((each) => each.permission_check.rule_id);
  assert.deepEqual(ids, ['no-put', 'no-mkdir', undefined]);

  const deny = { effect: 'deny', tool: 'x' };
  const mistakes = [
    [[{ ...deny, id: 'a' }, { ...deny, id: 'a' }], /an earlier rule has the id/],
    [[{ ...deny, id: 'a b' }], /"id" is 1 to 64/],
    [[{ ...deny, message: 'a\u001b[2J' }], /one line/],
    [[{ ...deny, observe: 'yes' }], /true or false/],
    [[{ effect: 'allow', tool: 'x', observe: true }], /needs a deny or an ask/],
  ];
  for (const [rules, pattern] of mistakes) {
    site.configure({ permissions: { rules } });
    assert.match((await site.run(['check'])).output, pattern);
  }
});

scenario('an observing rule records what it would have done, and changes nothing', async (site) => {
  site.fixture('fx');
  const observing = [
    { id: 'tools', effect: 'deny', server: 'fx' },
    { id: 'folders', effect: 'ask', command: ['mkdir'] },
    { id: 'touches', effect: 'deny', command: ['touch'] },
    { id: 'locks', effect: 'deny', ...writing('*.lock') },
  ];
  site.guardrails({ permissions: { rules: observing.map((rule) => ({ ...rule, observe: true })) } });
  site.addRules({ effect: 'deny', server: 'fx', tool: 'put' }, { effect: 'deny', command: ['touch'] });
  site.write('job.sh', 'mkdir inner; echo > a.lock; echo >> a.lock; touch never');
  const agent = await site.agent();
  assertOk(await agent.call('fx__read'));
  assertAsked(await agent.call('fx__write'));
  assertDenied(await agent.call('fx__put'), /config\.json/);
  assertOk(await agent.command('mkdir outer'));
  assertDenied(await agent.command('touch never'), /config\.json/);
  await agent.command('sh job.sh');
  assert.deepEqual(['outer', 'inner', 'a.lock', 'never'].map((name) => site.exists(name)), [true, true, true, false]);

  const words = ({ rule_id: id, would }) => `${id} ${would}`;
  const calls = await site.audit('call');
  assert.deepEqual(
    calls.map((each) => each.permission_check.observed?.map(words).join()),
    ['tools deny', 'tools deny', 'tools deny', 'folders ask', 'touches deny', undefined],
  );
  const inside = (await site.audit('observed')).filter((each) => each.call_id === calls.at(-1).call_id);
  assert.deepEqual(inside.map(words), ['folders ask', 'locks deny']);
  assert.equal(inside[1].path, `${site.workspace}/a.lock`);
  assert.match(await site.ok(['explain', 'fx__read']), /Observed .*tools at /);
});

scenario('suggest gives the rules that keep contained commands unasked', async (site) => {
  const agent = await site.agent();
  for (const command of ['mkdir a', 'mkdir b', 'ls']) assertOk(await agent.command(command));
  const { contained, config } = JSON.parse(await site.ok(['audit', 'suggest', '--json']));
  assert.deepEqual([contained.map((each) => each.count), config], [[2], { workspaces: {} }]);
  site.askUnmatched();
  site.addRules(...contained[0].rules);
  await site.ok(['reload']);
  assertOk(await agent.command('mkdir c'));
  assertAsked(await agent.command('touch d'));
});
