// One policy on many machines: its name, guardrails that change, and what they can require.
import fs from 'node:fs';
import { Otlp } from '../harness/collectors.js';
import { outerProxy, web } from '../harness/egress.js';
import { assert, assertDenied, assertOk, scenario, text, until } from '../harness/index.js';
import { Network } from '../harness/network.js';
import { NEEDS_USERS, Service } from '../harness/service.js';

const denies = (word) => ({ permissions: { rules: [{ effect: 'deny', command: [word] }] } });

// Gives the site a folder of guardrails, and returns a way to write one of its files.
function dropIns(site) {
  const folder = (site.env.POSTERN_GUARDRAILS = site.folder('drop-ins'));
  return (name, content) =>
    site.write(`${folder}/${name}`, typeof content === 'string' ? content : JSON.stringify(content));
}

async function refuses(site, args, pattern) {
  const { code, output } = await site.run(args);
  assert.equal(code, 1, output);
  assert.match(output, pattern);
}

scenario('a policy has one name, wherever its files lie and however they are laid out', async (site) => {
  const named = async () => JSON.parse((await site.run(['status', '--json'])).stdout).policy_sha256;
  const bare = await named();
  site.guardrails({ policyVersion: '2027.1', ...denies('touch') });
  await site.ok(['tools']);
  const status = await site.status();
  const [load] = await site.audit('config');
  assert.deepEqual([load.policy_sha256, load.policy_version], [status.policy_sha256, '2027.1']);
  assert.equal(status.policy_version, '2027.1');
  assert.notEqual(status.policy_sha256, bare);

  await site.ok(['stop']);
  const write = dropIns(site);
  const rules = '"permissions": {"rules": [{"command": ["touch"], "effect": "deny"}]}';
  write('a.json', `\ufeff{ // ours\r\n${rules},\r\n"policyVersion": "2027.1"}`);
  write('b.json', {});
  assert.equal(await named(), status.policy_sha256);
  write('b.json', denies('mkdir'));
  assert.notEqual(await named(), status.policy_sha256);
});

scenario('drop-ins hold with no reload, and none that is cut short or removed loosens', async (site) => {
  const write = dropIns(site);
  site.fullMode();
  await site.serve();
  const agent = await site.agent();
  const effect = async () => (await agent.command('touch made')).isError;
  assertOk(await agent.command('touch made'));

  site.write(site.configFile, '{ "broken');
  write('10.json.dpkg-new', 'not read');
  const file = write('10.json', denies('touch'));
  await until('the drop-in holds', effect);
  const { policy_sha256: name } = await site.status();
  assert.equal((await site.audit('config')).findLast((each) => each.action === 'reload').trigger, 'guardrails');

  const harms = [
    [() => write('10.json', '{"permissions": {"ru'), /10\.json:1:/],
    [() => write('10.json', ''), /now is empty/],
    [() => write('10.json', { permisions: {} }), /unknown key/],
    [() => fs.rmSync(file), /now is missing/],
  ];
  for (const [harm, problem] of harms) {
    harm();
    await until(`status says ${problem}`, async () => problem.test((await site.status()).policy_problem));
    assertDenied(await agent.command('touch made'), /10\.json/);
    assert.equal((await site.status()).policy_sha256, name);
  }
  await site.ok(['stop']);
  site.configure({});
  await refuses(site, ['exec', '--', 'touch made'], /10\.json had settings, and now is missing/);
  write('10.json', {});
  await site.ok(['exec', '--', 'touch made']);
});

scenario('a config that new guardrails forbid is not served under the old ones', async (site) => {
  const write = dropIns(site);
  site.fullMode();
  await site.ok(['exec', '--', 'true']);
  write('modes.json', { permissions: { modes: ['default'] } });
  await refuses(site, ['exec', '--', 'touch made'], /serves nobody.*permissions\.modes/);
  assert.ok(!site.exists('made'));
  site.configure({ permissions: { mode: 'default' } });
  await site.ok(['exec', '--', 'true']);
  assert.equal((await site.status()).policy_problem, undefined);
});

scenario('only the system service runs where the guardrails require it', async (site) => {
  const service = new Service(site);
  const guardrails = site.guardrails({ service: { required: true } });
  site.configure({ service: {} });
  await service.start();
  const ada = service.user('ada');
  await ada.ok(['exec', '--', 'true']);
  const own = `${ada.home}/state`;
  const dodges = [
    [['exec', '--state-dir', own, '--', 'true']],
    [['exec', '--', 'true'], { env: { POSTERN_STATE_DIR: own } }],
    [['serve', '--state-dir', own]],
    [['run', '--ci', '--', 'true']],
  ];
  for (const [args, options] of dodges) {
    const { code, output } = await ada.run(args, options);
    assert.notEqual(code, 0, `${args} under ${guardrails}`);
    assert.match(output, /service\.required/);
  }
  assert.ok(!fs.existsSync(own));
  site.write(`${ada.workspace}/.postern.json`, '{}');
  assert.match((await ada.run(['trust', '--yes', '--config', site.write('../plain.json', '{}')])).output, /only root/);
}, NEEDS_USERS);

scenario("private and CI supervisors forward to the guardrails' collector", async (site, context) => {
  const otlp = await Otlp.start(context);
  const collector = { url: `${otlp.url}/v1/logs` };
  site.guardrails({ audit: { forward: { fleet: collector } } });
  await site.ok(['exec', '--', 'echo private-call']);
  await until('the call arrives', () => otlp.bodies().some((body) => body.includes('private-call')));
  await site.ok(['stop']);
  await site.ok(['run', '--ci', '--', 'echo', 'from-a-job']);
  assert.ok(otlp.bodies().some((body) => body.includes('from-a-job')));
  otlp.refuse = (response) => Boolean(response.writeHead(503).end());
  await refuses(site, ['run', '--ci', '--', 'true'], /collector fleet, which lacks this job's records/);
  assert.ok(site.exists('postern-audit.bundle'));

  site.guardrails({ audit: { forward: { fleet: { ...collector, headers: { key: '${UNSET}' } } } } });
  await refuses(site, ['tools'], /require the collector fleet/);
  site.guardrails({ audit: { forward: { fleet: { url: '${WHERE}' } } } });
  await refuses(site, ['check'], /takes none/);
  site.guardrails({ audit: { forward: { fleet: collector } } });
  site.configure({ audit: { forward: { fleet: { url: `${otlp.url}/elsewhere` } } } });
  await refuses(site, ['check'], /already has a collector named "fleet"/);
});

scenario('servers are listed by program or URL, and a name counts for nothing', async (site) => {
  const allowed = [
    { command: '/opt/files', args: ['--root', '*'], env: ['TOKEN'] },
    { command: '/opt/plain' },
    { url: 'https://mcp.example.com/team' },
  ];
  site.guardrails({ servers: { allowed } });
  const cases = [
    [true, { command: '/opt/files', args: ['--root', '${workspace}', 'more'], env: { TOKEN: 't' } }],
    [true, { command: '/opt/plain' }],
    [true, { url: 'https://MCP.example.com:443/team/a?b' }],
    [true, { command: '/opt/other', disabled: true }],
    [false, { command: 'plain' }],
    [false, { command: '/opt/plain', args: ['-e'] }],
    [false, { command: '/opt/files', args: ['-e', 'x'] }],
    [false, { command: '/opt/files' }],
    [false, { command: '/opt/plain', env: { NODE_OPTIONS: '-r x' } }],
    [false, { command: '/opt/plain', envFile: '.env' }],
    [false, { url: 'https://mcp.example.com/teams' }],
    [false, { url: 'https://mcp.example.com/team/../other' }],
    [false, { url: 'https://mcp.example.com/team/${REST}' }],
    [false, { url: 'https://mcp.example.com@other.example/team' }],
    [false, { url: 'http://mcp.example.com/team' }],
    [false, { url: 'https://mcp.example.com/team', proxy: 'http://proxy.example:8080' }],
  ];
  for (const [passes, files] of cases) {
    site.write(site.configFile, JSON.stringify({ workspaces: { '/nowhere': { servers: { files } } } }));
    const { code, output } = await site.run(['check']);
    assert.deepEqual([code === 0, /servers\.allowed/.test(output)], [passes, !passes], JSON.stringify(files));
  }
});

scenario('a cap on hosts binds those that are listed, saved and asked for', async (site, context) => {
  const write = dropIns(site);
  const proxy = await outerProxy(site, context, (await web(context, 'from the origin')).port);
  site.configure({ permissions: { unmatched: 'contain' }, commands: { sandbox: { network: ['listed.test', 'a.ok.test'] } } });
  const agent = await site.agent();
  const get = (host) => agent.command(`curl -sS http://${host}/`);
  await site.approve((await get('saved.test')).structuredContent.refused[0].approval, 'workspace');
  assert.match(text(await get('saved.test')), /from the proxy/);

  const loop = 'until curl -sS http://listed.test/ | tee -a seen | grep -q guardrail; do sleep 0.1; done';
  site.configure({ agents: { sh: { sandbox: { network: ['listed.test'] } } } });
  const hosted = site.run(['run', '--', 'sh', '-c', loop]);
  await until('a hosted agent has connected', () => site.exists('seen') && /from the proxy/.test(site.read('seen')));

  write('a.json', { sandbox: { network: ['*.ok.test', 'listed.test'] } });
  write('b.json', { sandbox: { network: ['*.ok.test:80', 'saved.test'] } });
  assert.equal((await hosted).code, 0);
  await site.ok(['tools']);
  const before = proxy.requests.length;
  for (const host of ['listed.test', 'saved.test', 'asked.test', 'a.ok.test:81'])
    assert.match(text(await get(host)), /guardrail sandbox\.network/, host);
  assert.deepEqual([proxy.requests.length, await site.pending()], [before, []]);
  assert.match(text(await get('a.ok.test')), /from the proxy/);
  assert.ok((await get('b.ok.test')).structuredContent.refused[0].approval);
  site.configure({ commands: { sandbox: { network: true } } });
  await refuses(site, ['check'], /sandbox\.network/);
}, { skip: Network.missing() });
