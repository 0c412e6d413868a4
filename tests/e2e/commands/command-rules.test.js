// What happens to a command before any model. Catastrophic ones are only ever explained.
import { execFileSync } from 'node:child_process';
import path from 'node:path';
import { assert, assertAsked, assertDenied, assertOk, names, scenario } from '../harness/index.js';

const allow = (...command) => ({ effect: 'allow', command });
const deny = (...command) => ({ effect: 'deny', command });

function git(site, ...args) {
  const env = { ...site.env, HOME: site.home };
  const identity = ['-c', 'user.name=Tester', '-c', 'user.email=tester@example.com'];
  const options = { cwd: site.workspace, env, encoding: 'utf8', stdio: 'pipe' };
  return execFileSync('git', [...identity, ...args], options);
}

scenario('with no config, only the tools for commands are served', async (site) => {
  const env = { POSTERN_CONFIG: undefined };
  const agent = await site.agent({ env });
  assert.deepEqual(names(agent.listed), ['run_command', 'manage_job']);
  assert.equal((await agent.command('echo hello')).structuredContent.stdout, 'hello\n');
});

scenario('a deny applies to every part, through wrappers, and nothing runs', async (site) => {
  git(site, 'init');
  site.write('untracked.txt', '');
  site.fullMode();
  site.addRules(deny('git', 'clean'), allow('git'), allow('touch'));
  const agent = await site.agent();
  const commands = [
    ...['&&', ';', '\n', '||', '|', '&'].map((join) => `touch ran ${join} git clean -f`),
    ...['$(git clean -f)', '"`git clean -f`"', '<(git clean -f)'].map(
      (word) => `touch ran ${word}`,
    ),
    ...['env', 'env -u B A=1', 'A=1', 'nice -n 1', 'timeout 5', 'command', 'xargs'].map(
      (wrapper) => `touch ran; ${wrapper} git clean -f`,
    ),
    `touch ran; sh -c 'git clean -f'`,
    `touch ran; bash -ec "env sh -c 'git clean -f'"`,
    `touch ran; eval 'git clean -f'`,
    'touch ran; if true; then (git clean -f); fi',
    `touch ran; /usr/bin/git -C . "cl"'ean' -f`,
  ];
  for (const command of commands) assertDenied(await agent.command(command), /git clean/);
  assert.deepEqual([site.exists('ran'), site.exists('untracked.txt')], [false, true]);
  assert.deepEqual(
    await site.decisions(),
    commands.map(() => 'denied by rule'),
  );
  assert.deepEqual(await site.audit('call.begin'), []);
});

scenario('where a deny could match, a person is asked, and mode `full` denies', async (site) => {
  site.askUnmatched();
  site.addRules(deny('git', 'clean'), allow('git'));
  const agent = await site.agent();
  const commands = ['git $x', 'git "$(echo clean)"', '$tool clean', 'echo git clean | sh'];
  for (const command of commands) assertAsked(await agent.command(command), /could match/);
  site.fullMode();
  await site.ok(['reload']);
  for (const command of commands) assertDenied(await agent.command(command), /could match/);
  assertOk(await agent.command('echo "git clean" $HOME'));
  assert.deepEqual(await site.decisions(), [
    ...commands.map(() => 'needs_approval by rule'),
    ...commands.map(() => 'denied by rule'),
    'ok by mode',
  ]);
});

scenario('a command whose every part is allowed needs no prompt', async (site) => {
  site.write('src/Makefile', 'all:\n\t@echo built >&2\n');
  site.write('f', 'a;b\nc\n');
  site.configure({ permissions: { unmatched: 'deny' } });
  site.addRules(allow('make'), allow('grep'));
  const agent = await site.agent();
  const stdout = async (command) => assertOk(await agent.command(command)).structuredContent.stdout;
  assert.equal(await stdout('cd src && make 2>&1'), 'built\n');
  assert.equal(await stdout(`grep 'a;b' f`), 'a;b\n');
  assert.equal(await stdout('grep c f > found 2> /dev/null; grep -c . found'), '1\n');
  assertDenied(await agent.command('cat f'));
  assert.deepEqual(await site.decisions(), [...Array(3).fill('ok by rule'), 'denied by unmatched']);
});

scenario(
  'no allow rule covers another part, a dynamic word or a redirection outside',
  async (site) => {
    site.askUnmatched();
    site.addRules(allow('touch'));
    const agent = await site.agent();
    const commands = [
      'touch ran && mkdir other',
      'touch ran $NAME',
      'touch ran $(touch inner)',
      'touch ran > ../outside.txt',
      'cd .. && touch ran',
      'PATH=. touch ran',
      './touch ran',
      'touch ran "unclosed',
    ];
    for (const command of commands) assertAsked(await agent.command(command));
    assert.deepEqual([site.exists('ran'), site.exists('inner')], [false, false]);
    assert.deepEqual(
      await site.decisions(),
      commands.map(() => 'needs_approval by unmatched'),
    );
  },
);

scenario(
  'a force push is denied wherever its flag stands, and another push is not',
  async (site) => {
    git(site, 'init', '--bare', 'remote');
    git(site, 'init', '-b', 'ui-fix', 'sub');
    git(site, '-C', 'sub', 'commit', '--allow-empty', '-m', 'first');
    git(site, '-C', 'sub', 'remote', 'add', 'origin', '../remote');
    site.addRules({ ...deny('git', 'push'), anyArg: ['-f', '--force'] }, allow('git'));
    const agent = await site.agent();
    for (const command of ['git -C sub push -f', 'git push origin ui-fix --force', 'git push -uf'])
      assertDenied(await agent.command(command));
    assertOk(await agent.command('git push origin ui-fix', { cwd: 'sub' }));
    assert.match(git(site, '-C', 'remote', 'branch'), /ui-fix/);
    assert.deepEqual(await site.decisions(), [...Array(3).fill('denied by rule'), 'ok by rule']);
  },
);

scenario('catastrophic commands are refused in every mode', async (site) => {
  const model = await site.model();
  site.addRules(...['rm', 'dd', 'mkfs.ext4', 'cat'].map((program) => allow(program)));
  await site.agent();
  const commands = [
    ...['rm -rf /', 'rm -rf ~', 'sudo rm -fr "$HOME"', `true && sh -c 'rm -r /*'`],
    ...['dd if=/dev/zero of=/dev/sda', 'mkfs.ext4 /dev/nvme0n1', 'cat a > /dev/sda'],
    ':(){ :|:& };:',
  ];
  for (const mode of ['default', 'auto', 'full']) {
    site.configure({ permissions: { mode, acceptRisk: true } });
    await site.ok(['reload']);
    for (const command of commands) {
      const { decision, decided_by, rule } = await site.explain('run_command', { command });
      assert.deepEqual([decision, decided_by], ['deny', 'hard_limit'], `${command} in ${mode}`);
      assert.match(rule, /catastrophic/);
    }
  }
  assert.deepEqual([model.requests, await site.audit('call')], [[], []]);
});

scenario('a command that names a protected file is refused', async (site) => {
  site.fullMode();
  site.write('.env', 'marmot');
  const agent = await site.agent();
  const commands = ['cat .env', 'cat < ~/.ssh/id_ed25519', 'echo x >> ~/.bashrc'];
  for (const command of commands) assertDenied(await agent.command(command), /hard limit/);
  assert.deepEqual(
    await site.decisions(),
    commands.map(() => 'denied by hard_limit'),
  );
});

scenario(
  'harmless commands need no rule and no model, but their harmful forms do',
  async (site) => {
    site.askUnmatched();
    const model = await site.model();
    site.write('a.txt', 'b\na\n');
    const agent = await site.agent();
    const harmless = ['ls -la', 'cat a.txt | sort | head -n 1', 'find . -name "*.txt"', 'pwd'];
    for (const command of harmless) assertOk(await agent.command(command));
    assert.equal(model.requests.length, 0);

    const others = ['sort -o a.txt a.txt', 'cat a.txt > b.txt', 'find . -exec touch c.txt \\;'];
    for (const command of others) assertAsked(await agent.command(command));
    assert.equal(model.requests.length, others.length);
    assert.deepEqual(await site.decisions(), [
      ...harmless.map(() => 'ok by harmless'),
      ...others.map(() => 'needs_approval by review'),
    ]);
  },
);

scenario('`cwd` must lie in the workspace', async (site) => {
  site.fullMode();
  const inside = site.folder('workspace/src');
  site.link('out', site.folder('outside'));
  const agent = await site.agent();
  for (const cwd of ['src', inside])
    assert.equal((await agent.command('pwd', { cwd })).structuredContent.stdout, `${inside}\n`);
  for (const cwd of ['..', 'out', site.home, site.folder('workspace-2')])
    assertDenied(await agent.command('pwd', { cwd }), /cwd/);
  assert.deepEqual(await site.statuses(), ['ok', 'ok', ...Array(4).fill('denied')]);
});

scenario('a deleting command passes once, or by a rule that names it', async (site) => {
  site.askUnmatched();
  const [first, second] = [site.write('a.o', ''), site.write('b.o', '')];
  git(site, 'init');
  site.addRules(allow('git'), allow('find'), allow('unlink'));
  const agent = await site.agent();
  for (const command of ['git clean -f', 'find . -name "*.o" -delete'])
    assertAsked(await agent.command(command), /deletes/);
  const id = assertAsked(await agent.command('rm a.o'), /once/);
  for (const choice of ['run', 'workspace']) await assert.rejects(site.approve(id, choice), /once/);
  await site.approve(id);
  assertOk(await agent.command('rm a.o'));
  assertOk(await agent.command(`unlink ${path.basename(second)}`));

  assert.deepEqual([site.exists(first), site.exists(second)], [false, false]);
  const effects = (await site.audit('call')).slice(-2).map((record) => record.side_effect);
  assert.deepEqual(
    effects.map(({ type, target }) => [type, target]),
    [
      ['file_delete', [first]],
      ['file_delete', [second]],
    ],
  );
});

scenario(
  '"always allow" on a commit shows a narrow rule first, and stores no token',
  async (site) => {
    site.askUnmatched();
    const token = `ghp_${'Dummy1'.repeat(6)}`;
    git(site, 'init');
    site.write('../home/.gitconfig', '[user]\nname = Tester\nemail = tester@example.com\n');
    const commit = (message) => `git commit --allow-empty -m "${message}"`;
    const agent = await site.agent();
    const id = assertAsked(await agent.command(commit(`use ${token}`)));
    const { stdout } = await site.run(['approve', id, '--for', 'workspace']);
    assert.ok(stdout.includes(JSON.stringify(allow('git', 'commit'))));
    await site.approve(id, 'workspace');
    assertOk(await agent.command(commit(`use ${token}`)));
    assertOk(await agent.command(commit('another')));
    assertAsked(await agent.command('git push'));

    assert.deepEqual(
      (await site.grants()).map(({ rule }) => rule),
      [allow('git', 'commit')],
    );
    assert.deepEqual((await site.decisions()).slice(-2), [
      'ok by grant',
      'needs_approval by unmatched',
    ]);
    await site.ok(['stop']);
    // The journal keeps the workspace's files as they were, and git wrote the message into some.
    assert.deepEqual(site.stateFilesWith(token).filter((name) => !name.startsWith('journal/')), []);
  },
);

scenario('the size of a command is bounded, at the limit and one past it', async (site) => {
  site.fullMode();
  const agent = await site.agent();
  const long = (bytes) => 'true #'.padEnd(bytes, 'x');
  const wide = (words) => `true${' x'.repeat(words - 1)}`;
  const deep = (levels) => `${'( '.repeat(levels)}true${' )'.repeat(levels)}`;
  for (const [make, most] of [
    [long, 128 * 1024 - 1],
    [wide, 4096],
    [deep, 32],
  ]) {
    assertOk(await agent.command(make(most)));
    const refused = await agent.command(make(most + 1));
    assert.deepEqual([refused.isError, refused._meta?.['postern/sent']], [true, false], make.name);
  }
  assert.equal((await site.audit('call.begin')).length, 3);
});
