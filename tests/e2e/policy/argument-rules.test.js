// Rules on arguments, what a refusal says, `postern explain`, and a rule's examples.
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import {
  assert,
  assertAsked,
  assertDenied,
  assertOk,
  scenario,
  text,
  tool,
} from '../harness/index.js';

// For each test: values that pass it, values that fail it, and values that it cannot judge.
const TESTS = {
  equals: [{ equals: 'main' }, ['main'], ['Main', 'main '], [7, { name: 'main' }, 'main\0']],
  in: [{ in: [1, 2] }, [1, 2], [3, 1.5], ['1', true]],
  notIn: [{ notIn: ['orders'] }, ['users'], ['orders'], [5, 'orders\0x']],
  glob: [{ glob: 'feature-*' }, ['feature-a'], ['my-feature-a'], [1, 'feature-\0']],
  regex: [{ regex: '^v\\d+$' }, ['v12'], ['v12\n', 'xv1'], [12, 'v1\0']],
  closed: [{ min: 1, max: 10 }, [1, 10, 2.5], [0, 10.001], ['5']],
  open: [{ above: 0, below: 1 }, [0.5], [0, 1], ['0.5']],
  under: [{ under: 'src' }, ['src/a', 'src'], ['src2/a', 'src/../a'], [3, 'src/a\0']],
};

for (const effect of ['allow', 'deny']) {
  scenario(
    `each test of an argument, at depth and on arrays, in a rule to ${effect}`,
    async (site) => {
      const server = site.fixture('fx', { tools: Object.keys(TESTS).map((name) => tool(name)) });
      if (effect === 'allow') site.configure({ permissions: { unmatched: 'deny' } });
      for (const [name, [test]] of Object.entries(TESTS))
        site.addRules({ effect, server: 'f?', tool: name, args: { outer: { value: test } } });
      const agent = await site.agent();

      const expected = [];
      async function check(name, value, matches) {
        const passes = matches === (effect === 'allow');
        const result = await agent.call(`fx__${name}`, { outer: { value } });
        assert.equal(
          !result.isError,
          passes,
          `${name} on ${JSON.stringify(value)}: ${text(result)}`,
        );
        expected.push(passes ? 'ok' : 'denied');
      }
      for (const [name, [, passing, failing, unjudged]] of Object.entries(TESTS)) {
        for (const value of [...passing, passing]) await check(name, value, true);
        for (const value of [...failing, failing]) await check(name, value, false);
        for (const value of [...unjudged, [...passing, ...failing]])
          await check(name, value, effect === 'deny');
      }
      assert.deepEqual(await site.statuses(), expected);
      assert.equal(server.calls().length, expected.filter((status) => status === 'ok').length);
    },
  );
}

scenario('a rule needs all of its arguments, in each element of a list', async (site) => {
  site.fixture('fx');
  const args = { branch: 'dev', 'edits.kind': { in: ['add', 'change'] } };
  site.addRules({ effect: 'allow', server: 'fx', tool: 'w*', args });
  const agent = await site.agent();
  const write = (branch, ...edits) => agent.call('fx__write', { branch, edits });
  assertOk(await write('dev', { kind: 'add' }, { kind: 'change' }));
  assertAsked(await write('dev', { kind: 'add' }, { kind: 'drop' }));
  assertAsked(await write('main', { kind: 'add' }));
  assertAsked(await write(undefined, { kind: 'add' }));
  assert.deepEqual(await site.statuses(), ['ok', ...Array(3).fill('needs_approval')]);
});

scenario('paths are compared after resolving ~, .., links and file: URIs', async (site) => {
  site.home = site.root;
  const server = site.fixture('fx');
  const rule = (effect, under) => ({ effect, server: 'fx', tool: '*', args: { path: { under } } });
  site.addRules(rule('allow', 'src'), rule('deny', 'src/generated'));
  site.link('alias', site.folder('workspace/src'));
  site.folder('workspace/src/generated');
  site.link('src/escape', site.folder('workspace/docs'));
  const agent = await site.agent();
  const spellings = (name) => [
    `src/${name}`,
    `~/workspace/src/${name}`,
    `docs/../src/${name}`,
    `alias/${name}`,
    pathToFileURL(path.join(site.workspace, 'src', name)).href.replace('src', '%73rc'),
  ];
  for (const each of spellings('a.c')) assertOk(await agent.call('fx__write', { path: each }));
  for (const each of spellings('generated/a.c'))
    assertDenied(await agent.call('fx__write', { path: each }));
  assertAsked(await agent.call('fx__write', { path: 'src/escape/a.c' }));

  assert.deepEqual(
    server.calls().map(({ params }) => params.arguments.path),
    spellings('a.c'),
  );
  assert.deepEqual(await site.decisions(), [
    ...Array(5).fill('ok by rule'),
    ...Array(5).fill('denied by rule'),
    'needs_approval by unmatched',
  ]);
});

scenario(
  'a refusal names its rule, and the rule that it proposes allows the call',
  async (site) => {
    site.fixture('fx');
    site.addRules({ effect: 'deny', server: 'fx', tool: 'read', args: { table: 'salaries' } });
    const agent = await site.agent();
    const denied = assertDenied(
      await agent.call('fx__read', { table: 'salaries' }),
      /config\.json:\d+/,
      /until the user/,
    );
    const [{ permission_check }] = await site.audit('call');
    assert.ok(text(denied).includes(permission_check.rule));
    assert.deepEqual([permission_check.tool_allowed, permission_check.data_allowed], [true, false]);

    const asked = await agent.call('fx__write', { path: 'src/a.c' });
    site.addRules(JSON.parse(text(asked).match(/\{"effect".*\}/)[0]));
    await site.ok(['reload']);
    assertOk(await agent.call('fx__write', { path: 'src/b.c' }));
    assertAsked(await agent.call('fx__write', { path: 'docs/b.c' }));
  },
);

scenario('`explain` shows each step of a decision, and calls nothing', async (site) => {
  const server = site.fixture('fx');
  site.addRules(
    { effect: 'deny', server: 'fx', tool: 'write', args: { force: true } },
    { effect: 'allow', server: 'fx', tool: 'write' },
  );
  await site.agent();
  const outcomes = ({ steps }) => steps.map(({ step, outcome }) => `${step}: ${outcome}`);
  const denied = await site.explain('fx__write', { force: true });
  assert.deepEqual([denied.decision, denied.decided_by], ['deny', 'rule']);
  assert.deepEqual(outcomes(denied), [
    'hard limits: pass',
    'guardrails: pass',
    'roles: pass',
    'deny rules: deny',
  ]);
  assert.equal(
    outcomes(await site.explain('fx__write', { force: false })).at(-1),
    'allow rules: allow',
  );
  assert.equal(outcomes(await site.explain('fx__put')).at(-1), 'unmatched: ask');

  const { stdout } = await site.run(['explain', 'fx__write', '{"force": true}']);
  assert.match(stdout, /hard limits.*guardrails.*roles.*deny rules/s);
  assert.ok(stdout.includes(denied.rule));
  assert.deepEqual([server.calls(), await site.audit('call'), await site.pending()], [[], [], []]);
});

scenario("`check` runs a rule's examples", async (site) => {
  const call = { effect: 'allow', server: 'fx', tool: 'write', args: { path: { under: 'src' } } };
  const push = { effect: 'deny', command: ['git', 'push'], anyArg: ['-f', '--force'] };
  site.fixture('fx');
  for (const [rule, inside, outside] of [
    [call, { args: { path: 'src/a.c' } }, { args: { path: 'src/../a.c' } }],
    [push, 'git -C sub push -f', 'git push origin ui-fix'],
  ]) {
    const check = (examples) => {
      site.configure({ permissions: { rules: [{ ...rule, examples }] } });
      return site.run(['check']);
    };
    assert.equal((await check({ match: [inside], noMatch: [outside] })).code, 0);
    for (const examples of [{ match: [outside] }, { noMatch: [inside] }]) {
      const { code, output } = await check(examples);
      assert.equal(code, 1);
      assert.match(output, /config\.json:\d+.*example/);
    }
  }
});

scenario('a relative path is judged from both the workspace and the cwd of its server', async (site) => {
  site.write('sub/kept', '');
  site.link('sub/out', site.folder('elsewhere'));
  const server = site.fixture('fx', {}, { cwd: 'sub' });
  site.addRules(
    { effect: 'deny', args: { path: { under: ['sub/vault', 'safe'] } } },
    { effect: 'allow', args: { path: { under: ['src', 'docs', 'sub/docs'] } } },
  );
  const agent = await site.agent();
  const write = (file) => agent.call('fx__write', { path: file });
  for (const file of ['vault/a', 'safe/a', 'out/a']) assertDenied(await write(file), /own cwd/);
  const id = assertAsked(await write('src/a'), /absolute/);
  assertOk(await write(path.join(site.workspace, 'src/a')));
  assertOk(await write('docs/a'));
  assert.equal(server.calls().length, 2);
  assert.deepEqual(
    (await site.audit('call')).at(-1).side_effect.target,
    ['sub/docs/a', 'docs/a'].map((file) => path.join(site.workspace, file)),
  );
  await site.approve(id, 'workspace');
  for (const file of ['src/a', 'src/b']) assertOk(await write(file));
});

scenario('a spelling from elsewhere gets an error that names the right one', async (site) => {
  const rule = (more) => ({ permissions: { rules: [{ effect: 'deny', ...more }] } });
  const test = (n) => rule({ args: { n } });
  const role = (ci) => ({ permissions: { roles: { ci } } });
  for (const [config, hint] of [
    [test({ gt: 1 }), /"above"/],
    [test({ $lte: 1 }), /"max"/],
    [test({ $in: [1] }), /"in"/],
    [test({ minimum: 1 }), /"min"/],
    [test({ min: 1, maximum: 2 }), /"max"/],
    [test({ range: { min: 1 } }), /"min" and "max"/],
    [test({ pattern: 'a' }), /"regex"/],
    [rule({ examples: [{ args: {} }] }), /"match" and "noMatch"/],
    [rule({ examples: { match: [{ arguments: {} }] } }), /"args"/],
    [role({ allow: ['fx'] }), /"servers" and "tools"/],
    [role(['fx']), /"users"/],
    [{ roles: {} }, /inside "permissions"/],
  ]) {
    const file = site.write('other.json', JSON.stringify(config));
    const { code, stdout, stderr } = await site.run(['check', '--config', file]);
    assert.equal(code, 1, JSON.stringify(config));
    assert.match(stdout + stderr, hint);
  }
  for (const word of ['--always', '--workspace', '--run', 'run']) {
    const { code, stderr } = await site.run(['approve', 'abc123', word]);
    assert.equal(code, 2);
    assert.match(stderr, /--for once\|run\|workspace/);
  }
});

scenario('a URI or ~ cannot name another file to a server that takes it as written', async (site) => {
  const server = site.fixture('fx', {}, { sandbox: { read: [site.folder(`${site.home}/notes`)] } });
  site.addRules({ effect: 'deny', args: { path: { under: 'vault' } } });
  const agent = await site.agent();
  const read = (file) => agent.call('fx__read', { path: file });
  const uri = (file) => pathToFileURL(path.join(site.workspace, file)).href;
  const plain = [uri('src/a'), '~/notes/a'];
  for (const file of [...plain, uri('語'.repeat(40)), `${uri('src')}/../a`]) assertOk(await read(file));

  const folded = encodeURIComponent(path.join(site.workspace, 'src/a/b').slice(1));
  assertDenied(await read(`file:///${folded}/../../vault`), /without "\.\."/);
  for (const name of ['file:', '~']) site.link(name, site.folder(`${site.workspace}/vault`));
  for (const file of plain) assertDenied(await read(file), /through a link/);
  assert.equal(server.calls().length, 4);
});
