// What the monitor puts before a person: a protected file, or a program that an ask rule matches.
import { assert, assertOk, scenario, text } from '../harness/index.js';
import { Network } from '../harness/network.js';

const skip = Network.missing();
const refused = (result) => result.structuredContent.refused;

scenario('a protected file can be allowed once, and a hard limit is never offered', async (site) => {
  site.addRules({ effect: 'allow', tool: 'run_command' });
  site.configure({ permissions: { protect: ['vault'] } });
  site.write('plant.sh', 'echo "$1" > .envrc && chmod 700 .envrc');
  site.write('vault.sh', 'echo x > vault');
  const agent = await site.agent();
  const first = await agent.command('sh plant.sh one');
  const [{ approval }] = refused(first);
  assert.deepEqual(refused(first), [{ kind: 'path', target: `${site.workspace}/.envrc`, approval }]);
  assert.match(text(first), new RegExp(`refused a write to .*postern approve ${approval}`));
  assert.equal((await site.run(['approve', approval, '--for', 'run', '--yes'])).code, 1);
  await site.approve(approval);
  assert.ok(!site.exists('.envrc'));
  assertOk(await agent.command('sh plant.sh one'));
  assert.equal(site.read('.envrc'), 'one\n');

  const watcher = await site.watch();
  for (const [choice, left] of [['deny', 'one\n'], ['once', 'two\n']]) {
    const running = agent.command('sh plant.sh two');
    assert.match(await watcher.prompt(), /write to .*\.envrc/);
    assertOk(await agent.command('touch others-go-on'));
    await watcher.choose(choice);
    await running;
    assert.equal(site.read('.envrc'), left);
  }
  const hard = await agent.command('sh vault.sh');
  assert.deepEqual([hard.isError, refused(hard), site.exists('vault')], [true, undefined, false]);
  const records = await site.audit('boundary');
  assert.deepEqual(records.map(({ action }) => action), ['deny', 'allow', 'deny', 'allow']);
  assert.equal(records[1].rule, `approval ${approval}`);
}, { skip });

scenario('an ask rule that a script meets waits for a person, and a deny does not', async (site) => {
  site.addRules(
    { effect: 'allow', tool: 'run_command' },
    { effect: 'ask', command: ['touch'] },
    { effect: 'deny', command: ['touch', 'denied'] },
  );
  site.write('go.sh', 'touch asked; touch denied');
  const agent = await site.agent();
  const [request, ...others] = refused(await agent.command('sh go.sh'));
  assert.deepEqual([request.kind, others, site.exists('asked')], ['program', [], false]);
  assert.match(request.target, /touch asked$/);
  await site.approve(request.approval);
  await agent.command('sh go.sh');
  assert.deepEqual([site.exists('asked'), site.exists('denied')], [true, false]);
}, { skip });
