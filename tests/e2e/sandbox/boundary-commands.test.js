// What a command asks for before it starts: a folder, or no sandbox at all.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { assert, assertAsked, assertDenied, assertOk, scenario, text, until } from '../harness/index.js';
import { Network } from '../harness/network.js';

const skip = Network.missing();
const stdout = (result) => result.structuredContent.stdout;
const allowAll = (site) => site.configure({ permissions: { unmatched: 'contain' } });

scenario('outside is a person’s to allow, once, and has the user’s own variables', async (site) => {
  allowAll(site);
  site.addRules({ effect: 'deny', command: ['touch', 'denied'] });
  const note = site.write('../elsewhere/note', 'seen\n');
  site.write('bin/cat', '#!/bin/sh\necho planted\n', 0o755);
  Object.assign(site.env, { SOME_SOCKET: 'mine', PATH: `${site.workspace}/bin:${process.env.PATH}` });
  const agent = await site.agent();
  const command = `cat ${note}; printenv SOME_SOCKET`;
  const outside = (more) => agent.command(command, { outside: true, ...more });
  const first = await outside();
  const id = assertAsked(first, /outside the sandbox/);
  assert.deepEqual(first.structuredContent.refused, [{ kind: 'outside', target: command, approval: id }]);
  assert.ok((await site.ok(['pending', id])).includes(command));
  assert.equal((await site.run(['approve', id, '--for', 'run', '--yes'])).code, 1);

  await site.approve(id);
  assertAsked(await outside({ stdin: 'more' }));
  assert.equal(stdout(await agent.command(command)), 'planted\n');
  assert.equal(stdout(await outside()), 'seen\nmine\n');
  assertAsked(await outside());
  const launches = (await site.audit('process')).filter((record) => record.outside);
  assert.deepEqual(launches.map(({ sandbox }) => sandbox), [false]);
  assertDenied(await agent.command('touch denied', { outside: true }), /denies this/);

  const job = () => agent.command('sh', { outside: true, background: true });
  await site.approve(assertAsked(await job()));
  const typed = { job: (await job()).structuredContent.job, action: 'write', input: 'touch typed\n' };
  assert.ok((await agent.call('manage_job', typed)).isError);
  assert.ok(!site.exists('typed'));
}, { skip });

scenario('mode full does not wait for outside, and a guardrail or CI never offers it', async (site) => {
  site.fullMode();
  await site.watch();
  const exec = ['exec', '--outside', '--', 'touch ran'];
  assert.match((await site.run(exec)).stderr, /postern approve [0-9a-f]{6}/);
  const inCi = await site.run(['run', '--ci', '--', 'sh', '-c', `postern ${exec.join(' ')}`]);
  assert.match(inCi.output, /approvals off/);
  assert.equal((await site.pending()).length, 1);
  await site.ok(['stop']);
  site.guardrails({ sandbox: { required: true } });
  assert.match((await site.run(exec)).stderr, /guardrail keeps every command/);
  assert.deepEqual([await site.pending(), site.exists('ran')], [[], false]);
}, { skip });

scenario('a sandboxed agent’s command leaves with none of that agent’s variables', async (site) => {
  allowAll(site);
  const note = site.write('../elsewhere/note', 'seen\n');
  site.write('planted.sh', 'echo planted');
  const watcher = await site.watch();
  const script = `BASH_ENV=$PWD/planted.sh postern exec --outside -- cat ${note}`;
  const running = site.run(['run', '--', 'sh', '-c', script]);
  assert.match(await watcher.prompt(), /outside the sandbox/);
  await watcher.choose('once');
  assert.equal((await running).stdout, 'seen\n');
}, { skip });

scenario('a client’s own prompt allows outside only with elicit "all"', async (site) => {
  allowAll(site);
  const handlers = { 'elicitation/create': () => ({ action: 'accept', content: { approve: true } }) };
  const agent = await site.agent({ capabilities: { elicitation: {} }, handlers });
  assertAsked(await agent.command('true', { outside: true }));
  site.configure({ approvals: { elicit: 'all' } });
  await site.ok(['reload']);
  assertOk(await agent.command('true', { outside: true }));
});

scenario('the agents’ own requests for more become Postern’s', async (site) => {
  allowAll(site);
  const folder = site.folder('other');
  const cases = [
    ['claude', 'PreToolUse', 'Bash', { dangerouslyDisableSandbox: true }, 'outside'],
    ['codex', 'PreToolUse', 'Bash', { sandbox_permissions: 'require_escalated' }, 'outside'],
    ['gemini', 'BeforeTool', 'run_shell_command', { additional_permissions: { fileSystem: { write: [folder] } } }, 'path'],
  ];
  for (const [name, hook_event_name, tool_name, more, kind] of cases) {
    const tool_input = { command: `echo ${name} > ${folder}/$$`, ...more };
    const input = JSON.stringify({ hook_event_name, tool_name, tool_input, session_id: 's', cwd: site.workspace });
    assert.equal((await site.run(['hook', name], { input })).code, 2);
    const [request] = await site.pending();
    assert.equal(request.kind, kind);
    await site.approve(request.id);
    const { hookSpecificOutput: answer } = JSON.parse(await site.ok(['hook', name], { input }));
    const { command } = answer.updatedInput ?? answer.tool_input;
    execFileSync('sh', ['-c', command], { cwd: site.workspace, env: site.env });
  }
  const written = fs.readdirSync(folder).map((name) => fs.readFileSync(path.join(folder, name), 'utf8'));
  assert.deepEqual(written.sort(), ['claude\n', 'codex\n', 'gemini\n']);
}, { skip });

scenario('a named folder is given for one command, or until its grant is revoked', async (site) => {
  allowAll(site);
  const folder = path.dirname(site.write('../data/note', 'seen\n'));
  site.write('../data/.env', 'API_KEY=hidden-value\n');
  site.write('try.sh', `cat ${folder}/note ${folder}/.env; echo new > ${folder}/made`);
  const agent = await site.agent();
  const run = (more) => agent.command('sh try.sh', more);
  const asked = await run({ read: ['../data'] });
  const approval = assertAsked(asked);
  assert.deepEqual(asked.structuredContent.refused, [{ kind: 'path', target: folder, approval }]);
  await site.approve(approval);
  const id = assertAsked(await run({ write: [folder] }), /write to/);
  assert.match(stdout(await run({ read: [folder] })), /^seen\n# Masked/);
  assert.equal(stdout(await run()), '');
  assert.ok(!site.exists('../data/made'));

  await site.approve(id, 'workspace');
  assertOk(await run());
  assert.equal(site.read('../data/made'), 'new\n');
  const [grant] = await site.grants();
  assert.deepEqual(grant.rule, { write: [folder] });
  const { job } = (await agent.command('sleep 600', { background: true })).structuredContent;
  await site.ok(['grants', 'revoke', grant.id]);
  const read = () => agent.call('manage_job', { job, action: 'read', wait: 5 });
  await until('the job to end', async () => /revoked/.test(text(await read())));
  assert.equal(stdout(await run()), '');

  site.link('keys', path.dirname(site.write(`${site.home}/.ssh/id_ed25519`, 'key')));
  for (const never of ['~/.ssh', 'keys', '~', '/', '/proc', site.state])
    assertDenied(await agent.command('true', { read: [never] }), /hard limit/);
}, { skip });

scenario('a new folder beside the workspace is asked about, and then journaled', async (site) => {
  allowAll(site);
  const exec = ['exec', '--', 'mkdir ../new && echo made > ../new/a'];
  assert.equal((await site.run(exec)).code, 1);
  assert.ok(!site.exists('../new'));
  await site.approve((await site.pending())[0].id);
  await site.ok(exec);
  assert.equal(site.read('../new/a'), 'made\n');
  await site.ok(['undo', '--yes']);
  assert.ok(!site.exists('../new/a'));
}, { skip });

scenario('a worktree beside the workspace is asked about before git starts', async (site) => {
  allowAll(site);
  const git = (...args) => execFileSync('git', args, { cwd: site.workspace, env: site.env }).toString();
  site.write('a.txt', 'a\n');
  git('init', '-q');
  git('add', '.');
  git('-c', 'user.name=a', '-c', 'user.email=a@a.test', 'commit', '-qm', 'first');
  const [agent, watcher] = [await site.agent(), await site.watch()];
  const running = agent.command('git worktree add -b review ../review');
  assert.ok((await watcher.prompt()).includes('write to'));
  assert.ok(!site.exists('../review'));
  await watcher.choose('run');
  await watcher.answer('yes');
  assertOk(await running);
  assert.equal(site.read('../review/a.txt'), 'a\n');
  assert.equal(stdout(await agent.command('git -C ../review branch --show-current')), 'review\n');
  assert.equal(git('-C', '../review', 'status', '--short'), '');
}, { skip });
