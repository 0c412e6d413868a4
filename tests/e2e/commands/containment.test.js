// Contained commands run unasked, and Postern goes back to asking where they are not contained.
import fs from 'node:fs';
import path from 'node:path';
import { assertBlocked, HookCaller } from '../harness/hook.js';
import { assert, assertAsked, assertDenied, assertOk, BUILD, SAFE, scenario } from '../harness/index.js';

const without = (...features) => [path.join(BUILD, 'tests/launcher-without'), ...features, '--'];
const explain = (site, command, options) => site.explain('run_command', { command }, options);

scenario('by default a command runs unasked, whatever its text, and tools are still asked about', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  for (const command of ['touch a b', 'x=touch; $x c', 'echo "touch d" | sh', 'touch e$[1]', 'rm a'])
    assertOk(await agent.command(command));
  assert.deepEqual(fs.readdirSync(site.workspace), ['b', 'c', 'd', 'e1']);
  assertOk(await agent.command('ls'));
  assertAsked(await agent.call('fx__write'));
  const contained = Array(5).fill('ok by contained');
  assert.deepEqual(await site.decisions(), [...contained, 'ok by harmless', 'needs_approval by unmatched']);
  const { decision, decided_by } = await explain(site, 'make');
  assert.deepEqual([decision, decided_by], ['allow', 'contained']);
});

scenario('hard limits, denies and asks come first, and doubt is settled when a program starts', async (site) => {
  site.addRules({ effect: 'deny', command: ['mkdir'] }, { effect: 'ask', command: ['ln'] });
  site.write('.env', 'API_TOKEN=k7-planted-0123456789abcdef');
  const agent = await site.agent();
  assertDenied(await agent.command('cat .env'));
  assertDenied(await agent.command('mkdir a'));
  assertAsked(await agent.command('ln -s a b'));
  for (const program of ['touch a', 'mkdir b', 'ln -s a c']) await agent.command(`x='${program}'; $x`);
  assert.deepEqual(fs.readdirSync(site.workspace), ['.env', 'a']);
  const deciders = (await site.audit('call')).map((record) => record.permission_check.decided_by);
  assert.deepEqual(deciders, ['hard_limit', 'rule', 'rule', 'contained', 'contained', 'contained']);
});

scenario('what the config gives to commands decides whether they run unasked', async (site) => {
  const route = { url: 'https://api.example.org', key: 'planted-key-0123456789', urlEnv: 'API_URL' };
  const rows = [
    [{ sandbox: { network: ['@registries'] }, env: { RUST_LOG: 'debug' } }, 'allow', 'allow'],
    [{ sandbox: { network: ['db.example.org:5432'] } }, /a host\. "unmatched": "contain"/, 'allow'],
    [{ sandbox: { credentials: [route] } }, /credentials.*"contain"/, 'allow'],
    [{ env: { DB_PASSWORD: 'planted-password' } }, /commands\.env.*"contain"/, 'allow'],
    [{ sandbox: { network: true } }, /network is true/, /network is true/],
    [{ sandbox: false }, /sandbox is false/, /sandbox is false/],
  ];
  const cases = rows.flatMap(([commands, absent, contain]) => [
    [{ commands }, absent],
    [{ commands, permissions: { unmatched: 'contain' } }, contain],
  ]);
  cases.push([{ permissions: { unmatched: 'ask' } }, /^(?![^]*unasked)/]);
  await site.agent();
  for (const [config, expected] of cases) {
    site.write(site.configFile, JSON.stringify(config), 0o600);
    await site.ok(['reload']);
    const { decision, reason } = await explain(site, 'touch a');
    assert.equal(decision, expected === 'allow' ? 'allow' : 'ask', JSON.stringify(config));
    if (decision === 'ask') assert.match(reason, expected);
  }
});

scenario('a workspace that holds the home folder is not contained', async (site) => {
  site.configure({ permissions: { unmatched: 'contain' } });
  const { decision, reason } = await explain(site, 'touch a', { cwd: site.home });
  assert.equal(decision, 'ask');
  assert.match(reason, /holds the user's home/);
});

for (const [feature, words] of [['namespaces', /no namespaces/], ['landlock', /no monitor/]]) {
  scenario(`without ${feature} it asks as before, and says why`, async (site) => {
    site.through = without(feature);
    site.configure({ permissions: { unmatched: 'contain' } });
    site.addRules({ effect: 'deny', command: ['mkdir'] });
    const agent = await site.agent();
    assertAsked(await agent.command('touch a'), words, /postern doctor/);
    assertAsked(await agent.command('$x a'), /could match/);
  });
}

scenario('a guardrail can keep commands from running unasked', async (site) => {
  site.guardrails({ permissions: { unmatched: 'ask' } });
  assert.equal((await explain(site, 'touch a')).decision, 'ask');
  site.configure({ permissions: { unmatched: 'contain' } });
  assert.match((await site.run(['check'])).output, /"contain" is forbidden by the guardrail/);
});

scenario('mode auto still reviews', async (site) => {
  const model = await site.model();
  model.script(SAFE);
  assertOk(await (await site.agent()).command('touch a'));
  assert.deepEqual(await site.decisions(), ['ok by review']);
});

scenario("a hook's command runs unasked, unless a reload has ended its containment", async (site) => {
  const agent = new HookCaller(site, 'claude');
  await agent.start(await agent.askShell('touch a'));
  const held = await agent.askShell('touch b');
  site.configure({ commands: { sandbox: { network: true } } });
  await site.ok(['reload']);
  await agent.start(held);
  assertBlocked(await agent.askShell('touch c'), /postern approve/);
  assert.deepEqual(fs.readdirSync(site.workspace), ['a']);
  assert.equal((await site.decisions())[0], 'ok by contained');
});
