// `postern hook`: an agent's own shell and file tools.
import fs from 'node:fs';
import { once } from 'node:events';
import { assertBlocked, HOOK_AGENTS, HookCaller } from '../harness/hook.js';
import { assert, descendants, read, REPOSITORY, SAFE, scenario, until } from '../harness/index.js';

const approvalIn = (answer) => answer.stderr.match(/postern approve (\w+)/)[1];
const patch = (...lines) => ({ command: `*** Begin Patch\n${lines.join('\n')}\n*** End Patch\n` });

for (const name of HOOK_AGENTS)
  scenario(`${name}: a command runs sandboxed, with its output and status`, async (site) => {
    site.fullMode();
    site.addRules({ effect: 'deny', command: ['git', 'push'] });
    site.write('../home/note', 'outside');
    const agent = new HookCaller(site, name);
    const command = `echo "it's $((1 + 1))"; test -e ${site.home}/note || echo hidden >&2\nexit 7`;
    const answer = await agent.askShell(command, { description: 'kept' });
    assert.equal(answer.input.description, 'kept');
    assert.equal(answer.decision, name === 'gemini' ? undefined : 'allow');
    assert.deepEqual(await agent.start(answer), { code: 7, stdout: "it's 2\n", stderr: 'hidden\n' });
    assertBlocked(await agent.askShell('git push'), /git push/);
    await new HookCaller(site, name, 'another / session').shell('true');

    const [ran, denied, other, ...rest] = await site.audit('call');
    assert.deepEqual(rest, []);
    assert.deepEqual(
      [ran.tool_name, ran.tool_args.command, ran.client_type, ran.result.exit_code],
      ['run_command', command, name, 7],
    );
    assert.equal((await site.audit('call.begin'))[0].call_id, ran.call_id);
    assert.equal(denied.result.status, 'denied');
    assert.equal(denied.session_id, ran.session_id);
    assert.notEqual(other.session_id, ran.session_id);
    assert.equal((await site.audit('run.start')).length, 2);
  });

scenario("a command has the agent's folder and timeout", async (site) => {
  site.fullMode();
  const cwd = site.folder('workspace/a b');
  const [claude, codex, gemini] = HOOK_AGENTS.map((name) => new HookCaller(site, name));
  assert.equal((await claude.shell('pwd', {}, { cwd })).stdout, `${cwd}\n`);
  assert.equal((await codex.shell('pwd', {}, { cwd })).stdout, `${cwd}\n`);
  assert.equal((await gemini.shell('pwd', { dir_path: 'a b' })).stdout, `${cwd}\n`);
  assert.deepEqual(await site.statuses(), ['ok', 'ok', 'ok']);
  assertBlocked(await claude.askShell('pwd', {}, { cwd: site.home }), /workspace/);
  // Codex started it in another folder than its hook was told.
  assert.equal((await codex.start(await codex.askShell('pwd'), { cwd })).stdout, `${cwd}\n`);
  assert.equal((await codex.start(await codex.askShell('pwd'), { cwd: site.home })).code, 1);

  for (const [command, folder] of [
    ['cd "a b" && true', cwd],
    ['cd "a b" && cd ..', site.workspace],
    ['cd "a b" | true', site.workspace],
  ]) {
    const { stdout } = await claude.start(await claude.askShell(command), { after: '; pwd' });
    assert.equal(stdout, `${folder}\n`, command);
  }
  const late = await claude.shell('sleep 60', { timeout: 300 });
  assert.match(late.stderr, /timeout of 0.27 s/);
});

scenario('with nobody watching it blocks at once, and one approval is one run', async (site) => {
  site.askUnmatched();
  const agent = new HookCaller(site, 'claude');
  const command = 'echo x >> tally';
  const first = await agent.askShell(command);
  assertBlocked(first, /postern approve/);
  await site.approve(approvalIn(first));
  const answer = await agent.askShell(command);
  const other = { ...answer, input: { command: answer.input.command.replace('tally', 'other') } };
  assert.match((await agent.start(other)).stderr, /postern approve/);
  assert.equal((await agent.start(answer)).code, 0);
  assert.match((await agent.start(answer)).stderr, /postern approve/);
  assert.equal(site.read('tally'), 'x\n');
  assert.ok(!site.exists('other'));
  assert.equal((await site.decisions())[2], 'ok by person');
});

scenario('with a watcher it waits, prompts once, and gives up in time', async (site) => {
  site.askUnmatched();
  site.configure({ approvals: { elicit: 'all' } });
  const watcher = await site.watch();
  const agent = new HookCaller(site, 'claude');
  const asked = agent.askShell('touch made');
  await watcher.answer('once');
  assert.equal((await asked).decision, 'allow');
  assert.equal((await agent.start(await asked)).code, 0);
  assert.ok(site.exists('made'));
  assert.deepEqual(await site.decisions(), ['ok by person']);

  const late = await agent.askShell('touch late', {}, { flags: ['--timeout', '2'] });
  assertBlocked(late, /Nobody decided|no answer in time/);
});

scenario('the model reviews once, and the last check still holds', async (site) => {
  const model = await site.model();
  const agent = new HookCaller(site, 'codex');
  site.write('build.sh', 'touch built');
  model.script(read('build.sh'), SAFE, read('build.sh'), SAFE);
  assert.equal((await agent.shell('sh build.sh')).code, 0);
  assert.equal(model.requests.length, 2);

  const answer = await agent.askShell('sh build.sh');
  site.write('build.sh', 'touch swapped');
  assert.match((await agent.start(answer)).stderr, /refused at the last check/);
  assert.ok(!site.exists('swapped'));
  assert.deepEqual(await site.decisions(), ['ok by review', 'denied by recheck']);
});

scenario('a held command obeys a new deny, and one never started is recorded', async (site) => {
  site.fullMode();
  const agent = new HookCaller(site, 'gemini');
  const answer = await agent.askShell('touch made');
  await agent.askShell('echo never');
  site.addRules({ effect: 'deny', command: ['touch'] });
  assert.equal((await agent.start(answer)).code, 1);
  await site.ok(['stop']);
  assert.deepEqual(await site.statuses(), ['denied', 'cancelled']);
  assert.ok(!site.exists('made'));
});

scenario("the agent's own prompt approves only where that is safe", async (site) => {
  site.askUnmatched();
  const [claude, ...others] = HOOK_AGENTS.map((name) => new HookCaller(site, name));
  site.configure({ approvals: { elicit: 'all' } });
  const answer = await claude.askShell('touch made');
  assert.equal(answer.decision, 'ask');
  assert.deepEqual(await site.pending(), []);
  assert.equal((await claude.start(answer)).code, 0);
  assert.equal((await site.audit('call'))[0].permission_check.via, 'elicitation');

  for (const agent of others) assertBlocked(await agent.askShell('touch x'), /postern approve/);
  const unattended = { permission_mode: 'bypassPermissions' };
  assertBlocked(await claude.askShell('touch x', {}, unattended), /postern approve/);
  const open = await claude.askShell('touch y');
  site.configure({ approvals: { elicit: 'tools' } });
  assert.equal((await claude.start(open)).code, 1);
  assert.ok(!site.exists('y'));
});

scenario('file tools get the path policy', async (site) => {
  const [claude, codex, gemini] = HOOK_AGENTS.map((name) => new HookCaller(site, name));
  const shared = site.folder('shared');
  site.configure({ commands: { sandbox: { read: [shared] } } });
  site.addRules({ effect: 'deny', args: { path: { under: 'vendor' } } });
  site.write('src/a.c', '');
  site.link('way-out', site.home);
  const at = (file) => ({ file_path: `${site.workspace}/${file}` });
  const cases = [
    [claude, 'Read', at('src/a.c')],
    [claude, 'Write', at('src/new/b.c')],
    [claude, 'Read', { file_path: `${shared}/a` }],
    [claude, 'Write', { file_path: `${site.home}/.claude/plans/plan.md` }],
    [claude, 'Grep', { pattern: 'x', path: 'src/a.c', glob: '*.c' }],
    [claude, 'Glob', { pattern: '**/*.{c,h}' }],
    [codex, 'apply_patch', patch('*** Update File: src/a.c', '+*** Add File: .env')],
    [gemini, 'read_many_files', { include: ['src/**'] }],
    [claude, 'Read', at('.env'), /environment files/],
    [claude, 'Read', { file_path: '~/.ssh/id_ed25519' }, /credentials/],
    [claude, 'Read', at('way-out/note'), /outside the workspace/],
    [claude, 'Write', { file_path: `${shared}/a` }, /commands.sandbox.write/],
    [claude, 'Edit', at('.claude/settings.json'), /settings/],
    [claude, 'NotebookEdit', { notebook_path: 'vendor/a.ipynb' }, /vendor/],
    [claude, 'Glob', { pattern: `${site.home}/*` }, /outside the workspace/],
    [claude, 'Grep', { pattern: 'x', glob: '.env' }, /environment files/],
    [codex, 'apply_patch', patch('*** Add File: a', '\u00a0*** Add File: .env\u2003\r'), /environ/],
    [codex, 'apply_patch', patch('*** Update File: src/a.c', '*** Move to: ../a.c'), /outside/],
    [codex, 'apply_patch', patch('*** Delete File: src/a.c'), /postern approve/],
    [codex, 'view_image', { path: `${site.home}/a.png` }, /outside/],
    [gemini, 'read_file', { file_path: '%252eenv' }, /environment files/],
    [gemini, 'read_many_files', { include: ['src/a.c', '.env'] }, /environment files/],
    [gemini, 'write_file', { file_path: '.git/hooks/pre-commit' }, /git's hooks/],
    [gemini, 'list_directory', { dir_path: '..' }, /outside/],
  ];
  for (const [agent, tool, input, reason] of cases) {
    const answer = await agent.ask(tool, input);
    if (reason) assertBlocked(answer, reason);
    else assert.deepEqual([answer.code, answer.output], [0, ''], tool);
  }
  const records = await site.audit('call');
  assert.deepEqual(
    records.map((each) => [each.client_type, each.tool_name, each.result.status === 'ok']),
    cases.map(([agent, tool, , reason]) => [agent.name, tool, !reason]),
  );
  assert.equal(records[0].side_effect.type, 'none');
  const written = { type: 'file_write', target: [at('src/new/b.c').file_path] };
  assert.deepEqual(records[1].side_effect, written);
  assert.equal((await site.audit('call.begin'))[0].call_id, records[1].call_id);
  const pinned = await gemini.ask('write_file', { file_path: '@.env', content: 'x' });
  assert.deepEqual(pinned.input, { ...at('@.env'), content: 'x' });
});

scenario('ask rules and "unmatched": "deny" hold for file tools', async (site) => {
  site.addRules({ effect: 'ask', server: 'postern', tool: 'Write' });
  site.configure({ permissions: { unmatched: 'deny' } });
  const agent = new HookCaller(site, 'claude');
  const input = { file_path: 'a.txt', content: 'x' };
  assertBlocked(await agent.ask('Edit', input), /unmatched/);
  await site.approve(approvalIn(await agent.ask('Write', input)));
  assertBlocked(await agent.ask('Write', { ...input, content: 'y' }), /postern approve/);
  assert.equal((await agent.ask('Write', input)).code, 0);
});

scenario('every error blocks', async (site) => {
  const agent = new HookCaller(site, 'claude');
  const good = agent.event('Bash', { command: 'ls' });
  for (const [args, input, reason] of [
    [['claude'], '', /cannot read the hook's input/],
    [['claude'], good.slice(0, -1), /cannot read the hook's input/],
    [['claude'], '[]', /tool_name/],
    [['claude'], agent.event('Bash', 'ls'), /tool_input/],
    [['claude'], agent.event('Bash', { command: ['ls'] }), /"command"/],
    [['claude'], agent.event('Bash', { command: 'ls\0' }), /NUL/],
    [['claude'], agent.event('Read', {}), /file_path/],
    [['claude'], agent.event('Bash', { command: 'ls' }, { session_id: 1 }), /session_id/],
    [['codex'], agent.event('apply_patch', { command: 'nothing' }), /names no file/],
    [['gemini'], good, /BeforeTool/],
    [[], good, /usage/],
    [['cursor'], good, /claude, codex, gemini or opencode/],
    [['claude', '--timeout', 'soon'], good, /--timeout/],
    [['claude', '--workspace', '/no/such'], good, /workspace/],
    [['claude', '--config', '/no/such.json'], good, /such.json/],
  ])
    assertBlocked(await site.run(['hook', ...args], { input }), reason);
  fs.writeFileSync(site.configFile, '{"permissions":');
  assertBlocked(await agent.askShell('ls'), /config.json/);
});

scenario('a hook that hangs, crashes or is ended blocks', async (site) => {
  const ends = [
    () => {},
    (child, worker) => process.kill(worker, 'SIGKILL'),
    (child) => child.kill('SIGTERM'),
  ];
  for (const end of ends) {
    // Its input stays open.
    const child = site.spawn(['hook', 'codex', '--timeout', end === ends[0] ? '0.1' : '60']);
    const closed = once(child, 'close');
    child.stdout.resume();
    if (end !== ends[0]) end(child, await until('it works', () => descendants(child.pid)[0]));
    assert.equal((await closed)[0], 2);
  }
});

scenario('other tools, and prompts outside `postern run`, pass untouched', async (site) => {
  const agent = new HookCaller(site, 'claude');
  const prompt = { hook_event_name: 'UserPromptSubmit', prompt: 'Fix it' };
  for (const answer of [
    await agent.ask('mcp__postern__run_command', { command: 'ls' }),
    await agent.ask(undefined, undefined, prompt),
  ])
    assert.deepEqual([answer.code, answer.output], [0, '']);
  assert.deepEqual(await site.pids('supervisor'), []);
});

scenario("CI's starter policy allows edits, but not every command", async (site) => {
  fs.copyFileSync(`${REPOSITORY}/supervisor/dist/ci-policy.json`, site.configFile);
  const agent = new HookCaller(site, 'claude');
  assert.equal((await agent.ask('Write', { file_path: 'src/a.c' })).code, 0);
  assertBlocked(await agent.ask('Write', { file_path: '.gitlab-ci.yml' }), /protect/);
  assertBlocked(await agent.askShell('git push'), /denies this/);
});
