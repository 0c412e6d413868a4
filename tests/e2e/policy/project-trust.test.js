// A project's .postern.json, and `postern trust`.
import fs from 'node:fs';
import { assert, assertAsked, assertOk, scenario } from '../harness/index.js';

const allowing = (...words) =>
  JSON.stringify({ permissions: { rules: words.map((word) => ({ effect: 'allow', command: [word] })) } });
const decision = async (site, command, options) =>
  (await site.explain('run_command', { command }, options)).decision;

scenario('it does nothing until that content is trusted for that folder', async (site) => {
  site.askUnmatched();
  site.write('.postern.json', allowing('touch'));
  const agent = await site.agent();
  assertAsked(await agent.command('touch a'));
  assert.match((await site.run(['tools'])).stderr, /postern trust/);

  const asked = await site.run(['trust']);
  assert.equal(asked.code, 1);
  assert.match(asked.stdout, /Adds to permissions\.rules: .*"touch"/);
  assert.equal(await decision(site, 'touch a'), 'ask');
  await site.ok(['trust', '--yes']);
  assertOk(await agent.command('touch b'));
  await site.ok(['stop']);
  assert.equal(await decision(site, 'touch a'), 'allow');
  site.write('../copy/.postern.json', allowing('touch'));
  assert.equal(await decision(site, 'touch a', { cwd: `${site.root}/copy` }), 'ask');

  site.write('.postern.json', allowing('touch', 'mkdir'));
  assert.deepEqual([await decision(site, 'touch a'), await decision(site, 'mkdir a')], ['ask', 'ask']);
  await site.ok(['trust', '--yes']);
  assert.equal(await decision(site, 'mkdir a'), 'allow');
  await site.ok(['trust', 'revoke']);
  assert.equal(await decision(site, 'mkdir a'), 'ask');
  const words = (await site.audit('project')).filter((each) => /trust|revoke/.test(each.action));
  assert.deepEqual(words.map((each) => each.action), ['trust', 'trust', 'revoke']);
});

scenario('its restrictions outlast an edit, a removal and new guardrails, and check says so', async (site) => {
  const project = {
    permissions: {
      mode: 'default',
      unmatched: 'ask',
      protect: ['notes.txt'],
      rules: [{ effect: 'deny', command: ['mkdir'] }, { effect: 'allow', command: ['touch'] }],
    },
    mcpServers: { fx: { disabled: true }, own: { command: 'false', sandbox: false } },
  };
  const save = (content) => site.write('.postern.json', JSON.stringify(content));
  const check = async () => JSON.parse((await site.run(['check', '--json'])).stdout);
  const decisions = () => Promise.all(['mkdir a', 'touch a'].map((command) => decision(site, command)));
  site.fullMode();
  site.fixture('fx');
  site.guardrails({});
  save({ permisions: {} });
  assert.match((await check()).warnings.join('\n'), /not trusted[^]*\.postern\.json:1:.*unknown key/);
  save(project);
  await site.ok(['trust', '--yes']);
  assert.deepEqual([await decisions(), (await check()).rules], [['deny', 'allow'], 2]);

  save({ permissions: { rules: [{ effect: 'deny', command: ['touch'] }] } });
  assert.deepEqual(await decisions(), ['deny', 'ask']);
  fs.rmSync(`${site.workspace}/.postern.json`);
  await site.ok(['stop']);
  assert.deepEqual(await decisions(), ['deny', 'ask']);
  assert.equal(await decision(site, 'echo a > notes.txt'), 'deny');
  const { ok, mode, servers, rules, warnings } = await check();
  assert.deepEqual([ok, mode, servers, rules], [true, 'default', 0, 1]);
  assert.match(warnings.join('\n'), /not as it was trusted/);
  save(project);
  assert.deepEqual(await decisions(), ['deny', 'allow']);
  site.guardrails({ sandbox: { required: true } });
  assert.deepEqual(await decisions(), ['deny', 'ask']);
  assert.match((await check()).errors[0], /sandbox\.required/);

  await site.ok(['stop']);
  fs.truncateSync(`${site.state}/trusted/${fs.readdirSync(`${site.state}/trusted`)[0]}`, 200);
  assert.match((await site.run(['exec', '--', 'mkdir a'])).stderr, /is damaged/);
  await site.ok(['trust', 'revoke']);
  assert.deepEqual(await decisions(), ['allow', 'allow']);
});

scenario('an edit gives commands none of the network that the project had taken', async (site) => {
  const isShared = async () =>
    (await site.ok(['exec', '--', 'readlink /proc/self/ns/net'])).trim() === fs.readlinkSync('/proc/self/ns/net');
  site.fullMode();
  site.configure({ commands: { sandbox: { network: true } } });
  assert.ok(await isShared());
  for (const network of [false, ['listed.test']]) {
    site.write('.postern.json', JSON.stringify({ commands: { sandbox: { network } } }));
    await site.ok(['trust', '--yes']);
    site.write('.postern.json', '{}');
    assert.ok(!(await isShared()), `${network}`);
  }
  await site.ok(['trust', '--yes']);
  assert.ok(await isShared());
});

scenario('no sandbox writes it, and no agent trusts it', async (site) => {
  site.fullMode();
  const script = site.write('try.sh', 'echo {} > .postern.json; echo {} > x; mv x .postern.json; rm .postern.json; touch "$1"');
  await site.run(['exec', '--', 'sh', script, 'first']);
  assert.deepEqual([site.exists('first'), site.exists('.postern.json')], [true, false]);
  site.write('.postern.json', allowing('touch'));
  for (const verb of ['exec', 'run']) {
    await site.run([verb, '--', 'sh', script, verb]);
    assert.deepEqual([site.exists(verb), site.read('.postern.json')], [true, allowing('touch')]);
  }
  assert.match((await site.run(['run', '--', `${site.bin}/postern`, 'trust', '--yes'])).output, /a person can do this/);
  site.configure({ commands: { sandbox: { read: [site.bin] } } });
  const command = [`${site.bin}/postern`, 'trust', '--yes', '--state-dir', site.state];
  assert.match((await site.run(['exec', '--', 'sh', site.write('trust.sh', command.join(' '))])).output, /postern: /);
  assert.deepEqual(await site.audit('project'), []);
});

scenario('trust shows what would change, and guardrails bound it', async (site) => {
  const wide = {
    permissions: { mode: 'full', acceptRisk: true, unmatched: 'contain' },
    mcpServers: { x: { command: 'false', args: ['\u001b[2J'], sandbox: false, env: { K: '${KEY}' } } },
  };
  site.askUnmatched();
  site.guardrails({});
  site.write('.postern.json', JSON.stringify(wide));
  const shown = await site.ok(['trust', '--yes']);
  for (const words of [/unmatched to "contain", in place of "ask"/, /Adds the server x/, /no sandbox/, /your variables/])
    assert.match(shown, words);
  assert.ok(!shown.includes('\u001b'));
  assert.equal(await decision(site, 'touch a'), 'allow');

  site.guardrails({ sandbox: { required: true } });
  assert.equal(await decision(site, 'touch a'), 'ask');
  assert.match((await site.run(['tools'])).stderr, /left out.*sandbox\.required/);
  const refusals = [
    [wide, /sandbox\.required/],
    [{ review: { baseUrl: 'https://other.example' } }, /a project cannot set/],
    [{ listen: [] }, /unknown key/],
  ];
  for (const [content, pattern] of refusals) {
    site.write('.postern.json', JSON.stringify(content));
    const { code, output } = await site.run(['trust', '--yes']);
    assert.equal(code, 1);
    assert.match(output, pattern);
  }
});
