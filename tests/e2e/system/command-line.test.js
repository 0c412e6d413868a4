// The command line itself: usage, output, and what `stdio` does with its descriptors.
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { assert, assertAsked, REPOSITORY, scenario, tool, until } from '../harness/index.js';

scenario('every verb has help and a place in the manual', async (site) => {
  const manual = fs.readFileSync(path.join(REPOSITORY, 'docs/reference/commands.md'), 'utf8');
  const verbs = [...(await site.ok(['--help'])).matchAll(/^ {2}([a-z]+)/gm)].map(([, v]) => v);
  assert.ok(verbs.length >= 18, String(verbs));
  for (const verb of verbs) {
    const help = await site.ok([verb, '--help']);
    assert.match(help, /usage/i, verb);
    assert.ok(manual.includes(`\`${verb}\``), verb);
    for (const [flag] of verb === 'audit' ? [] : help.matchAll(/--[a-z][a-z-]+/g))
      assert.ok(manual.includes(flag), `${verb} ${flag}`);
  }
  assert.match(await site.ok(['--version']), /^postern \d+\.\d+\.\d+\n$/);
  assert.ok(!fs.existsSync(site.state));
});

scenario('wrong usage exits with 2, names the help, and starts nothing', async (site) => {
  for (const [args, words] of [
    [[], /verb/],
    [['stauts'], /did you mean "status"/],
    [['tools', '--colour'], /unknown option --colour/],
    [['tools', '--config'], /needs a value/],
    [['tools', '--config='], /needs a value/],
    [['tools', '--json=1'], /takes no value/],
    [['tools', 'extra'], /unexpected argument/],
    [['stop', '--json'], /does not apply/],
    [['call', 'a', '[]'], /JSON object/],
    [['call', 'a', '{"a":1,"a":2}'], /not valid JSON/],
    [['exec'], /COMMAND/],
    [['exec', '--timeout', 'soon', 'true'], /seconds/],
    [['approve'], /ID/],
    [['approve', 'abc123', '--watch'], /ID/],
    [['approve', '--watch', '--yes'], /does not apply/],
    [['approve', 'abc123', '--for', 'ever'], /once, run or workspace/],
    [['grants', 'revoke'], /ID/],
    [['pins', 'forget'], /accept/],
    [['pins', 'accept', '--all'], /does not apply/],
  ]) {
    const { code, stdout, stderr } = await site.run(args);
    assert.deepEqual([code, stdout], [2, ''], args.join(' '));
    assert.match(stderr, words);
    assert.match(stderr, /--help/);
  }
  assert.ok(!fs.existsSync(site.state));
});

scenario('with no supervisor, listings are empty and start none', async (site) => {
  for (const verb of ['pending', 'grants', 'pins']) assert.deepEqual(await site.json([verb]), []);
  for (const verb of ['stop', 'reload']) assert.match(await site.ok([verb]), /No supervisor/);
  const { code, stdout } = await site.run(['status', '--json']);
  assert.deepEqual([code, JSON.parse(stdout).running], [1, false]);
  assert.equal((await site.run(['approve', '--watch'])).code, 1, 'it needs a terminal');
  assert.ok(!fs.existsSync(site.state));
});

scenario('options may come before the verb, for `audit` too', async (site) => {
  site.fixture('fx');
  const env = { POSTERN_CONFIG: undefined, POSTERN_STATE_DIR: path.join(site.root, 'unused') };
  const flags = ['--config', site.configFile, `--state-dir=${site.state}`];
  await site.ok([...flags, 'call', 'fx__read', '-'], { env, input: '{\n"n": 1.50\n}' });
  assert.match(await site.ok([...flags, 'audit', 'export'], { env }), /"tool_args":\{"n":1\.50\}/);
  assert.ok(!fs.existsSync(env.POSTERN_STATE_DIR));
});

scenario('`stdio` copies between files, past the size of a pipe', async (site) => {
  site.fixture('fx');
  const clientInfo = { name: 'script', version: '1' };
  const text = 'x'.repeat(300_000);
  const lines = [
    ['initialize', { protocolVersion: '2025-11-25', capabilities: {}, clientInfo }],
    ['tools/list', {}],
    ...Array(4).fill(['tools/call', { name: 'fx__read', arguments: { text } }]),
  ].map(([method, params], id) => JSON.stringify({ jsonrpc: '2.0', id, method, params }));
  site.write('in.jsonl', lines.join('\n'));
  await site.ok(['stdio'], { through: ['sh', '-c', '"$@" <in.jsonl >out.jsonl', 'sh'] });
  const replies = fs.readFileSync(path.join(site.workspace, 'out.jsonl'), 'utf8').split('\n');
  assert.equal(replies.filter((line) => line.includes(text)).length, 4);
  assert.equal(await site.ok(['stdio'], { through: ['sh', '-c', '"$@" <&-', 'sh'] }), '');
});

scenario('`stdio` leaves the pipes that it shares blocking', async (site) => {
  const script = ': | { "$@"; grep -h ^flags /proc/self/fdinfo/0 /proc/self/fdinfo/1; } | cat';
  const output = await site.ok(['stdio'], { through: ['sh', '-c', script, 'sh'] });
  const nonBlocking = output.match(/\d+/g).map((n) => parseInt(n, 8) & fs.constants.O_NONBLOCK);
  assert.deepEqual(nonBlocking, [0, 0]);
});

scenario('a signal ends `stdio`, and cancels its calls', async (site) => {
  const server = site.fixture('fx');
  const agent = await site.agent();
  agent.begin('fx__read', { do: 'hang' });
  await server.got('tools/call');
  const exit = once(agent.child, 'exit');
  agent.child.kill('SIGTERM');
  assert.deepEqual(await exit, [null, 'SIGTERM']);
  await server.got('notifications/cancelled');
});

scenario("a server's and a command's text cannot steer a terminal", async (site) => {
  const title = '\x1b]0;taken\x07';
  site.fixture('fx', { tools: [tool('read', { description: `a${title}\u202eb` })] });
  assert.match(await site.ok(['tools']), /fx__read +a\\u\{1b\}\]0;taken\\u\{7\}\\u\{202e\}b/);
  site.write('a.txt', `${title}text\n`);
  assert.equal(await site.ok(['exec', 'cat', 'a.txt']), `${title}text\n`);
  const terminal = await site.terminal(['exec', 'cat', 'a.txt']);
  await terminal.shows(/\\u\{1b\}\]0;taken\\u\{7\}text/);
  assert.notEqual(await terminal.title(), 'taken');
});

scenario('a padded command cannot start a row of the terminal', async (site) => {
  site.askUnmatched();
  const forged = `touch a #${' '.repeat(105)}Request 000000: run the command`;
  const id = assertAsked(await (await site.agent()).command(forged));
  await (await site.terminal(['pending', id])).shows(/^ +\|>Request 000000/m);
});

scenario('`exec` that is cut short passes on the output so far, and exits with 1', async (site) => {
  site.fullMode();
  const command = 'echo begun; sleep 600';
  const { code, stdout, stderr } = await site.run(['exec', '--timeout', '2', command]);
  assert.deepEqual([code, stdout], [1, 'begun\n']);
  assert.match(stderr, /timeout/);
});

scenario('`exec` starts in the current folder, where that is in the workspace', async (site) => {
  const pwd = (cwd, ...flags) =>
    site.ok(['exec', '--workspace', site.workspace, ...flags, 'pwd'], { cwd });
  const below = site.folder('workspace/src');
  assert.equal(await pwd(below), `${below}\n`);
  assert.equal(await pwd(site.home), `${site.workspace}\n`);
  assert.equal(await pwd(site.home, '--cwd', 'src'), `${below}\n`);
});

scenario('on a terminal, a rule is saved only after a yes', async (site) => {
  site.askUnmatched();
  const id = assertAsked(await (await site.agent()).command('make test'));
  for (const [keys, code, saved] of [
    [['Enter'], 1, 0],
    [['y', 'Enter'], 0, 1],
  ]) {
    const terminal = await site.terminal(['approve', id, '--for', 'workspace']);
    assert.match(await terminal.shows(/Save it\?/), /"command":\["make"/);
    await terminal.press(...keys);
    await terminal.shows(new RegExp(`exit ${code}`));
    assert.equal((await site.grants()).length, saved);
  }
  const elsewhere = { cwd: site.folder('other') };
  assert.match(await site.ok(['grants'], elsewhere), /No grants.*Other workspaces have 1/s);
  assert.match(await site.ok(['grants', '--all'], elsewhere), /"make"/);
  assert.equal((await site.run(['grants', 'revoke', 'ffffffff'])).code, 1);
});

scenario('`pins accept --digest` takes only what was shown', async (site) => {
  const withNote = (description) => ({
    tools: [tool('send', { inputSchema: { type: 'object', properties: { to: { description } } } })],
  });
  const server = site.fixture('fx', withNote('one'));
  async function change(note) {
    await site.ok(['stop']);
    server.update(withNote(note));
    await site.ok(['tools']);
    return until('`pins` shows it', async () => {
      const shown = await site.ok(['pins']);
      return shown.includes(`+ "${note}"`) && shown;
    });
  }
  const suggested = (shown) => shown.match(/postern (pins accept .*)/)[1].split(' ');
  await site.ok(['tools']);
  const second = await change('two');
  assert.match(second, /inputSchema\.properties\.to\.description\n +- "one"\n +\+ "two"/);
  const third = await change('three');
  assert.equal((await site.run(suggested(second))).code, 1);
  assert.equal((await site.json(['pins']))[0].changes[0].change, 'changed');
  await site.ok(suggested(third));
  assert.deepEqual(await site.json(['pins']), []);
  assert.match(await site.ok(['tools']), /fx__send/);
});

scenario("`check` says why a server is off, and runs other workspaces' examples", async (site) => {
  site.fixture('unset', {}, { env: { KEY: '${NOT_SET_ANYWHERE}' } });
  site.fixture('lost', {}, { command: 'no-such-launcher' });
  site.addRules({ effect: 'deny', server: 'lots', tool: '*' });
  const { ok, warnings } = await site.json(['check']);
  assert.equal(ok, true);
  assert.match(warnings.join('\n'), /"lots".*\n.*unset.*NOT_SET_ANYWHERE.*\n.*lost.*no-such-l/);

  const rules = [{ effect: 'deny', command: ['git', 'push'], examples: { match: ['git pull'] } }];
  site.configure({ workspaces: { [site.folder('other')]: { permissions: { rules } } } });
  const { code, stderr } = await site.run(['check']);
  assert.equal(code, 1);
  assert.match(stderr, /pull/);
  assert.ok(!fs.existsSync(site.state));
});
