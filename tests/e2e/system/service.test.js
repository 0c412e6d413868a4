// One root supervisor, and users who must be kept apart.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { Console } from '../harness/console.js';
import {
  REPOSITORY,
  SDK_CLIENTS,
  assert,
  assertAsked,
  assertDenied,
  assertOk,
  procStatus,
  scenario,
  text,
  tool,
  until,
} from '../harness/index.js';
import { Authority, Remote, login, serve } from '../harness/remote.js';
import { NEEDS_USERS, Service } from '../harness/service.js';

const shared = (name, body) =>
  scenario(name, (site, context) => body(new Service(site), site, context), NEEDS_USERS);

async function refused(user, args, why, options) {
  const { code, output } = await user.run(args, options);
  assert.equal(code, 1, output);
  assert.match(output, why);
  return output;
}

const sh = (user, command, options) => user.ok(['exec', '--', command], options);
const uidsOf = async (site, role) =>
  (await site.pids(role)).map((pid) => parseInt(procStatus(pid).Uid));

shared('users find the service, work as themselves, and see only their own', async (service, site) => {
  const team = service.group('team');
  const [ann, bob] = [service.user('ann', 'team'), service.user('bob')];
  const project = service.folder('project', ann.uid, team, 0o777);
  const server = service.fixture('fx');
  site.fullMode();
  await service.start();

  const agents = [
    await ann.agent({ cwd: project, run: 'same' }),
    await bob.agent({ cwd: project, run: 'same' }),
  ];
  await ann.agent({ run: 'private-run' });
  for (const agent of agents) assertOk(await agent.call('fx__read'));
  assert.notEqual(...server.calls().map((call) => call.instance));
  assert.equal(await sh(ann, 'id -un; id -Gn; echo x > ~/.note', { cwd: project }), 'ann\nann team\n');
  assert.equal(await sh(bob, 'id -un; id -Gn; find ~ -name .note', { cwd: project }), 'bob\nbob\n');
  assert.equal(await sh(ann, 'cat ~/.note', { cwd: project }), 'x\n');
  assert.deepEqual(new Set(await uidsOf(site, 'broker')), new Set([service.ids['postern-broker']]));
  assert.deepEqual(await uidsOf(site, 'auditd'), [service.ids['postern-audit']]);
  assert.deepEqual((await uidsOf(site, 'reviewer')).sort(), [ann.uid, ann.uid, bob.uid]);

  assert.match(await ann.ok(['status', '--json']), /private-run/);
  const seen = await bob.json(['status']);
  assert.doesNotMatch(JSON.stringify(seen), /private-run|\/ann\//);
  assert.equal(seen.processes.filter(({ role }) => role === 'broker').length, 1);
  const calls = (await site.audit('call')).filter(({ server: name }) => name === 'fx');
  assert.deepEqual(calls.map(({ user }) => user), ['ann', 'bob']);
  for (const name of fs.readdirSync(site.state))
    assert.equal(bob.can('test', '-r', `${site.state}/${name}`), name === 'control.sock', name);

  for (const verb of ['stop', 'reload']) await refused(bob, [verb], /only root/);
  await refused(bob, ['tools', '--config', `${bob.home}/own.json`], /its own --state-dir/);
  assert.match(await bob.ok(['check']), /system service .* does not read this config/);
  await site.ok(['stop']);
  await refused(bob, ['tools'], /system service is not running/);
  await refused(site, ['serve'], /use --system/);
  await refused(bob, ['serve', '--system'], /only root/);
});

shared("a workspace needs the caller's own rights, and ~ is the caller's", async (service, site) => {
  const team = service.group('team');
  const [ann, bob] = [service.user('ann', 'team'), service.user('bob')];
  const project = service.folder('project', 0, team, 0o770);
  fs.chmodSync(site.write(`${project}/notes`, 'for the team\n'), 0o640);
  fs.chownSync(`${project}/notes`, 0, team);
  site.write(`${ann.home}/diary/today`, 'dear diary');
  site.configure({ permissions: { protect: ['~/diary'] } });
  site.fullMode();
  await service.start();

  await ann.agent({ cwd: project });
  assert.equal(await sh(ann, 'cat notes', { cwd: project }), 'for the team\n');
  for (const folder of [project, ann.home, service.folder('unlisted', 0, 0, 0o711)])
    await refused(bob, ['tools', '--workspace', folder], /you cannot use .* Permission denied/);
  // As if the path had changed after the supervisor's check.
  const start = ['--child', bob.uid, `${bob.uid}+`, ann.workspace];
  const reviewer = spawnSync(`${site.bin}/postern-reviewer`, start, { encoding: 'utf8' });
  assert.match(reviewer.stderr, /cannot enter .* Permission denied/);
  await refused(ann, ['exec', '--', 'cat diary/today'], /protect/, { cwd: ann.home });
  assert.equal(await sh(ann, 'grep -rs dear . | wc -l', { cwd: ann.home }), '0\n');
});

shared('only approvers widen what a user may do', async (service, site) => {
  const [ann, bob] = [service.user('ann'), service.user('bob')];
  const boss = service.user('boss', 'postern-approvers');
  const server = service.fixture('fx');
  site.configure({ approvals: { elicit: 'all' } });
  await service.start();
  const agent = await ann.agent();
  const write = (n) => agent.call('fx__write', { n });

  assert.match(text(await write(1)), /Ask an approver to run/);
  assert.match(await boss.ok(['pending']), / ann +\//);
  const [{ id }] = await ann.json(['pending']);
  assert.deepEqual(await bob.json(['pending']), []);
  await refused(ann, ['approve', id], /approvers group/);
  for (const verb of ['approve', 'deny']) await refused(bob, [verb, id], /request/);
  await boss.ok(['approve', id]);
  assertOk(await write(1));
  assertAsked(await write(2));
  await ann.ok(['deny', (await ann.json(['pending']))[0].id]);
  assertDenied(await write(2));

  let prompts = 0;
  const decline = () => (prompts++, { action: 'decline' });
  const callAs = async (user) =>
    (await user.sdkClient(SDK_CLIENTS[0], decline)).callTool({ name: 'fx__put', arguments: {} });
  assertAsked(await callAs(ann));
  assert.equal(prompts, 0);
  assertDenied(await callAs(boss));
  assert.equal(prompts, 1);

  await boss.ok(['approve', (await boss.json(['pending']))[0].id, '--for', 'workspace', '--yes']);
  assertOk(await agent.call('fx__put'));
  const [grant] = await ann.json(['grants']);
  assert.deepEqual(await bob.json(['grants', '--all']), []);
  await refused(bob, ['grants', '--all', '--user', 'ann'], /approvers group/);
  await refused(bob, ['grants', 'revoke', grant.id], /no grant/);
  await boss.ok(['grants', 'revoke', grant.id, '--user', 'ann']);
  assertAsked(await agent.call('fx__put', { n: 1 }));
  const decisions = (await site.audit('approval')).map((each) => `${each.approver} ${each.action} ${each.user}`);
  assert.deepEqual(decisions, ['boss approve ann', 'ann deny ann', 'boss deny boss', 'boss approve ann', 'boss revoke ann']);

  server.update({ tools: [tool('fresh')] });
  process.kill(server.pids().find((pid) => parseInt(procStatus(pid).Uid) === ann.uid));
  await until('the change is held', async () => {
    await ann.run(['call', 'fx__read']);
    return /fresh/.test(await ann.ok(['pins']));
  });
  assert.doesNotMatch(await bob.ok(['pins', '--all']), /fresh/);
  await refused(ann, ['pins', 'accept'], /approvers group/);
  await site.ok(['pins', 'accept', '--user', 'ann', '--workspace', ann.workspace]);
  assert.match(await ann.ok(['tools']), /fx__fresh/);
});

shared("the administrator's secrets reach connectors, and nothing that runs as a user", async (service, site, context) => {
  const [ann, bob] = [service.user('ann'), service.user('bob')];
  const secret = site.write('../config/token', 'from-a-root-file', 0o600);
  const add = (name, value) => Remote.add(site, context, name, { headers: { 'x-key': value } });
  const remotes = {
    'from-a-root-file': await add('file', `\${file:${secret}}`),
    'from-a-variable': await add('variable', '${KEY}'),
    'from-her-home': await add('home', '${file:~/token}'),
  };
  await add('planted', `\${file:${bob.home}/token}`);
  await add('near', '${file:token}');
  await add('proc', '${file:/proc/self/maps}');
  const own = service.fixture('own', {}, { env: { KEY: '${file:~/token}' } });
  service.fixture('localfile', {}, { env: { KEY: `\${file:${secret}}` } });
  service.fixture('localvariable', {}, { env: { KEY: '${KEY}' } });
  site.write(`${ann.home}/token`, 'from-her-home');
  fs.symlinkSync(secret, `${bob.home}/token`);
  site.fullMode();
  await service.start({ KEY: 'from-a-variable' });

  const servers = async (user, options) => {
    const { stdout, stderr } = await user.run(['tools'], options);
    return { on: [...stdout.matchAll(/^(\w+)__read/gm)].map(([, name]) => name).sort(), stderr };
  };
  const hers = await servers(ann, { env: { KEY: 'her-choice' } });
  assert.deepEqual(hers.on, ['file', 'home', 'own', 'variable']);
  assert.match(hers.stderr, /localfile.*Permission denied/);
  assert.match(hers.stderr, /localvariable.*gives the variable KEY to no program/);
  assert.deepEqual((await servers(bob, { cwd: path.dirname(secret) })).on, ['file', 'variable']);
  assert.deepEqual(own.starts().map(({ env }) => env.KEY), ['from-her-home']);
  for (const [key, { requests }] of Object.entries(remotes))
    assert.deepEqual(new Set(requests.map(({ headers }) => headers['x-key'])), new Set([key]));
  assert.deepEqual(new Set(await uidsOf(site, 'connector')), new Set([service.ids['postern-connector']]));

  site.configure({ commands: { env: { KEY: '${KEY}' } } });
  await site.ok(['reload']);
  await refused(ann, ['exec', '--', 'env'], /gives the variable KEY to no program/);
});

// A program that calls the route in API_URL, and prints the answer and all that it was given.
const CALL_ROUTE = `${process.execPath} -e 'fetch(process.env.API_URL).then((r) => r.text()).then(console.log)'; env`;

async function keyedApi(context) {
  const keys = [];
  const { origin } = await serve(context, ({ headers }, response) => {
    keys.push(headers['x-api-key'] ?? headers.authorization);
    response.end('answered');
  });
  return { origin, keys };
}

shared("a user's command spends the administrator's key, and never has it", async (service, site, context) => {
  const ann = service.user('ann');
  const { origin, keys } = await keyedApi(context);
  const key = `\${file:${site.write('../config/key', 'secret-file', 0o600)}}+\${KEY}`;
  site.configure({ commands: { sandbox: { credentials: [{ url: origin, urlEnv: 'API_URL', key }] } } });
  site.fullMode();
  await service.start({ KEY: 'secret-variable' });
  const output = await sh(ann, CALL_ROUTE);
  assert.match(output, /^answered/);
  assert.doesNotMatch(output, /secret-|redacted/);
  assert.deepEqual(keys, ['Bearer secret-file+secret-variable']);
});

shared('`postern run` works for a user, whose variables steer no key but their own', async (service, site, context) => {
  const ann = service.user('ann');
  const boss = service.user('boss', 'postern-approvers');
  const [ours, hers] = [await keyedApi(context), await keyedApi(context)];
  const route = { url: '${ORIGIN}', urlEnv: 'API_URL', key: '${KEY}' };
  site.configure({ agents: { sh: { sandbox: { credentials: [route] } } } });
  site.askUnmatched();
  service.fixture('fx');
  await service.start({ ORIGIN: ours.origin, KEY: 'secret-variable' });
  const env = { ORIGIN: hers.origin, KEY: 'hers', http_proxy: hers.origin, ALL_PROXY: hers.origin };
  const run = (script) => ann.run(['run', '--run', 'job', '--', 'sh', '-c', script], { env });

  const { code, output } = await run(`id -un; postern call fx__read && ${CALL_ROUTE}`);
  assert.equal(code, 0, output);
  assert.match(output, /^ann\n[^]*^answered$/m);
  assert.doesNotMatch(output, /secret-/);
  assert.deepEqual([ours.keys, hers.keys], [['Bearer secret-variable'], []]);
  assert.match((await run('postern exec -- touch made')).output, /Ask an approver/);
  await boss.ok(['approve', (await boss.json(['pending']))[0].id]);
  assert.equal((await run('postern exec -- touch made')).code, 0);
  assert.equal(fs.statSync(`${ann.workspace}/made`).uid, ann.uid);
  const calls = await site.audit('call');
  assert.deepEqual(calls.map((each) => `${each.user} ${each.session_id}`), Array(3).fill('ann job'));

  const claude = site.write(`${ann.home}/bin/claude`, `#!/bin/sh\nAPI_URL=$ANTHROPIC_BASE_URL ${CALL_ROUTE}`, 0o755);
  await ann.ok(['run', '--', claude], { env: { ANTHROPIC_BASE_URL: hers.origin, ANTHROPIC_API_KEY: 'her-key' } });
  assert.deepEqual(hers.keys, ['her-key']);
  await refused(ann, ['run', '--outer-sandbox', '--', 'true'], /everyone's approvals/);
  await refused(ann, ['run', '--fail-on', 'denied', '--', 'touch', 'in-vain'], /auditors group.*--ci/);
  assert.ok(!fs.existsSync(`${ann.workspace}/in-vain`));
  await ann.ok(['run', '--ci', '--', 'true']);
});

shared("a login is one user's", async (service, site, context) => {
  const [ann, bob] = [service.user('ann'), service.user('bob')];
  await Authority.guard(context, await Remote.add(site, context, 'r'));
  await service.start();
  assert.equal((await login(ann, 'r')).code, 0);
  await ann.ok(['call', 'r__read']);
  assert.match((await bob.run(['tools'])).output, /HTTP 401.*postern login r/);
});

shared('auditors read the log, also while the service is down, and never the key', async (service, site) => {
  const [ann, eve] = [service.user('ann'), service.user('eve', 'postern-auditors')];
  await site.ok(['exec', '--', 'echo before']); // a store that another account owns
  await site.ok(['stop']);
  await service.start();
  await sh(ann, 'echo marmot');
  const reads = async () => {
    assert.match(await eve.ok(['audit', 'export', '--user', 'ann']), /marmot/);
    assert.match(await eve.ok(['audit', 'verify']), /^OK/);
    await Console.with(eve, [], async (web) => {
      await web.signIn();
      assert.match((await web.send('/api/records')).body, /marmot/);
    });
  };
  await reads();
  assert.equal(await eve.ok(['audit', 'key']), await site.ok(['audit', 'key']));
  await refused(ann, ['audit', 'export'], /auditors group/);
  await refused(ann, ['console'], /auditors group/);
  const files = fs.readdirSync(`${site.state}/store`).sort();
  const allowed = (right) => files.filter((name) => eve.can('test', right, `${site.state}/store/${name}`));
  assert.ok(files.some((name) => /key/.test(name)));
  assert.deepEqual(allowed('-r'), ['audit.db', 'audit.db-shm', 'audit.db-wal']);
  assert.deepEqual(allowed('-w'), []);
  await site.ok(['stop']);
  await reads();
});

shared("the console decides users' calls only for an auditor who is an approver too", async (service) => {
  const [ann, eve] = [service.user('ann'), service.user('eve', 'postern-auditors')];
  const boss = service.user('boss', 'postern-auditors', 'postern-approvers');
  service.fixture('fx');
  await service.start();
  const agent = await ann.agent();
  await Console.with(eve, [], async (web) => {
    await web.signIn();
    assert.match((await (await web.page()).next('apart')).text, /approvers group/);
    assertAsked(await agent.call('fx__put'));
  });
  await ann.ok(['deny', (await ann.json(['pending']))[0].id]);
  await Console.with(boss, [], async (web) => {
    await web.signIn();
    const page = await web.page();
    await page.next('watching');
    const result = agent.call('fx__write');
    const { request } = await page.next('request');
    assert.equal(request.user, 'ann');
    await page.decide(request.id, 'workspace');
    assertOk(await result);
    assert.deepEqual([(await ann.json(['grants'])).length, await boss.json(['grants'])], [1, []]);
    assert.equal((await web.json('/api/verify', 'POST')).ok, true);
    const { ticket } = await web.json('/api/export?format=jsonl', 'POST');
    assert.match((await web.send(`/download?ticket=${ticket}`)).body, /"approver":"boss","via":"console"/);
  });
});

shared("a user at a limit leaves the others served", async (service, site) => {
  service.group('staff');
  const [ann, bob] = [service.user('ann', 'staff'), service.user('bob', 'staff')];
  const [stranger, eve] = [service.user('stranger'), service.user('eve', 'postern-auditors')];
  service.fixture('fx');
  site.configure({ service: { users: 'staff', limits: { connections: 3, workspaces: 2, processes: 2 } } });
  await service.start();
  await refused(stranger, ['tools'], /service\.users/);

  const agent = await ann.agent();
  assertOk(await agent.call('fx__read'));
  assertOk(await (await ann.agent({ cwd: ann.home })).call('fx__read'));
  await refused(ann, ['tools'], /limit of 2 workspaces/, { cwd: site.workspace });
  assert.match(text(await agent.call('run_command', { command: 'true' })), /limit of 2 processes/);
  await ann.agent();
  await refused(ann, ['status'], /limit of 3 connections/);
  assert.equal(await sh(bob, 'echo served'), 'served\n');
  assert.match(await eve.ok(['audit', 'export', '--user', 'bob']), /served/);
});

shared("a user's unfinished messages have one bound in all", async (service, site) => {
  const [ann, bob] = [service.user('ann'), service.user('bob')];
  await service.start();
  const table = fs.readFileSync(`${REPOSITORY}/protocol/ipc/table.def`, 'utf8');
  const attach = [...table.matchAll(/^MESSAGE\((\w+)/gm)].findIndex(([, name]) => name === 'attach');
  const script = `const frame = Buffer.alloc(3 << 20);
    frame.writeUInt32BE(4 << 20);
    frame.writeUInt16BE(${attach}, 4);
    const quit = () => process.exit(0);
    for (let i = 0; i < 30; i++)
      net.connect('/var/lib/postern/control.sock').on('error', quit).on('end', quit).resume().write(frame);
    setTimeout(() => process.exit(1), 30000);`;
  assert.ok(ann.can(process.execPath, '-e', script));
  await until('the cause is logged', () => /too many unfinished messages/.test(site.log()));
  assert.equal(await sh(bob, 'echo served'), 'served\n');
});

scenario('`doctor` has the command that loads an AppArmor profile for this build', async (site) => {
  const { apparmor_command } = await site.json(['doctor']);
  assert.ok(apparmor_command.includes(`"${site.bin}/postern{,-launcher}"`), apparmor_command);
  assert.match(apparmor_command, /userns,.*apparmor_parser -r/);
});
