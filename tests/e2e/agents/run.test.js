// `postern run`: an agent in a sandbox. A shell script stands for the agent.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { assertBlocked, HookCaller } from '../harness/hook.js';
import { assert, BUILD, listener, REPOSITORY, scenario, until } from '../harness/index.js';
import { noTcpRules } from '../harness/kernel.js';

const without = (...features) => [path.join(BUILD, 'tests/launcher-without'), ...features, '--'];
const agent = (script, ...flags) => ['run', ...flags, '--', 'sh', '-c', script];
const started = (site) => until('the agent has started', () => site.exists('started'));
const WAIT_FOR_GO = 'touch started; until [ -e go ]; do sleep 0.05; done';

scenario('an agent has its streams, its exit status and a HOME that lasts', async (site) => {
  const first = await site.run(agent('cat; echo err >&2; echo kept > ~/.note; pwd > made; exit 7'), {
    input: 'typed',
  });
  assert.deepEqual([first.code, first.stdout], [7, 'typed']);
  assert.match(first.stderr, /^(postern: Landlock is .*\n)*err\npostern: this run's changes: 1 created\n/);
  assert.equal(site.read('made'), `${site.workspace}\n`);
  assert.equal(await site.ok(agent('cat ~/.note')), 'kept\n');
  assert.deepEqual(fs.readdirSync(site.home), []);
  assert.equal((await site.run(agent('kill -KILL $$'))).code, 137);

  const redirected = ['sh', '-c', '"$@" < made > ../out 2>&1', 'sh'];
  await site.ok(agent('cat; echo 2 > /dev/stderr; test -p /dev/stdout && echo 3'), { through: redirected });
  assert.equal(site.read('../out').replace(/^postern: Landlock is .*\n/gm, ''), `${site.workspace}\n2\n3\n`);

  const missing = await site.run(['run', '--', 'no-such-agent']);
  assert.equal(missing.code, 1);
  assert.match(missing.stderr, /cannot find the program "no-such-agent"/);
  assert.equal((await site.run(['run'])).code, 2);
});

scenario('commands inside join the run, and every record has its intent', async (site) => {
  const server = site.fixture('fx', {}, { env: { TOKEN: '${TOKEN}' } });
  site.addRules({ effect: 'allow', command: ['touch'] });
  const hook = { session_id: 's', hook_event_name: 'PreToolUse', tool_name: 'Read', tool_input: { file_path: 'a' } };
  const call = { name: 'fx__read', arguments: {}, _meta: { 'postern/intent': 'forged' } };
  const hello = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'sh' } };
  const lines = [
    { jsonrpc: '2.0', id: 1, method: 'initialize', params: hello },
    { jsonrpc: '2.0', id: 2, method: 'tools/call', params: call },
  ];
  site.write('lines', lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
  site.write('hook', JSON.stringify({ ...hook, cwd: site.workspace }));
  const script = `set -e; postern tools; postern call fx__read --run other --workspace /tmp
    env -i PATH="$PATH" postern stdio < lines; postern exec -- touch made; postern hook claude < hook`;
  const env = { TOKEN: 'a-servers-own-token' };
  await site.ok(agent(script, '--intent', `fix "it" with ${env.TOKEN}`, '--run', 'job'), { env });

  assert.equal(server.calls().length, 2);
  assert.ok(site.exists('made'));
  assert.deepEqual(await site.statuses(), ['ok', 'ok', 'ok', 'ok']);
  const records = (await site.audit()).filter((record) => record.session_id);
  assert.equal(records.filter((record) => record.event === 'run.start').length, 1);
  for (const record of records) {
    assert.deepEqual([record.session_id, record.workspace], ['job', site.workspace]);
    assert.match(record.intent ?? record.event, /^fix "it" with .*redacted/i);
  }
});

scenario('commands inside need neither HOME nor an account with a name', async (site) => {
  if (process.getuid() === 0) fs.chownSync(site.workspace, 61777, 61777);
  assert.match(await site.ok(agent('env -i PATH="$PATH" postern tools')), /run_command/);
});

scenario('an agent finds no secret, and none of Postern\'s files', async (site) => {
  site.workspace = site.home;
  site.state = path.join(site.home, 'state');
  site.configFile = site.write('postern/config.json', '{}');
  site.fixture('fx', {}, { env: { TOKEN: '${TOKEN}', OTHER: 'planted-in-config' } });
  site.write('.env', 'KEY=planted-in-env');
  site.write('.ssh/id_ed25519', 'planted-in-ssh');
  site.write('plain', 'visible');
  const config = site.read(site.configFile);
  const script = `postern call fx__read; env; cat plain .env .ssh/* ~/.ssh/* postern/* state/store/*
    echo {} > postern/config.json; mv postern moved; echo x > .envrc`;
  const { output } = await site.run(agent(script), { env: { TOKEN: 'planted-in-variable' } });
  assert.match(output, /visible/);
  assert.doesNotMatch(output, /planted|SQLite/);
  assert.equal(site.read(site.configFile), config);
  assert.ok(!site.exists('.envrc'));
  assert.match(output, /\.envrc: it is protected/);
});

scenario('only a person outside can approve', async (site) => {
  const server = site.fixture('fx');
  // By a link, the command takes the run's socket for a supervisor's and sends it anything.
  const script = `id=$(postern call fx__write 2>&1 | grep -o 'approve [0-9a-f]\\{6\\}')
    postern audit export 2>>refusals
    mkdir /tmp/state; ln -s $POSTERN_RUN_SOCKET /tmp/state/control.sock
    for verb in "$id" pending reload stop status 'run true' 'explain x'; do
      POSTERN_RUN_SOCKET= ${site.bin}/postern --state-dir /tmp/state $verb 2>>refusals && echo "could $verb"
    done
    ${WAIT_FOR_GO}; postern call fx__write`;
  const running = site.run(agent(script));
  await started(site);
  assert.equal(site.read('refusals').match(/only stdio, tools, call, exec and hook/g).length, 8);
  assert.equal(server.calls().length, 0);
  await site.approve((await site.pending())[0].id);
  site.write('go', '');
  const { code, stdout } = await running;
  assert.equal(code, 0);
  assert.doesNotMatch(stdout, /could/);
  assert.deepEqual(await site.statuses(), ['needs_approval', 'ok']);
});

scenario('an agent cannot approve by answering an elicitation', async (site) => {
  site.askUnmatched();
  const server = site.fixture('fx');
  site.configure({ approvals: { elicit: 'all' } });
  const through = [path.join(site.bin, 'postern'), 'run', '--'];
  const asked = [];
  const accept = (params) => {
    asked.push(params);
    return { action: 'accept', content: {} };
  };
  const willing = { capabilities: { elicitation: { form: {} } }, handlers: { 'elicitation/create': accept } };
  const client = await site.agent({ through, ...willing });
  for (const [tool, args] of [['fx__write', {}], ['run_command', { command: 'touch made' }]])
    assert.equal((await client.call(tool, args))._meta['postern/status'], 'needs_approval');
  const input = new HookCaller(site, 'claude').event('Bash', { command: 'touch hooked' });
  assertBlocked(await site.run(agent('postern hook claude'), { input }), /postern approve/);
  assert.deepEqual([asked.length, server.calls().length, (await site.pending()).length], [0, 0, 3]);

  // Outside `postern run`, the same client is asked.
  await (await site.agent(willing)).call('fx__write');
  assert.equal(asked.length, 1);
});

scenario('an agent has a terminal of its own', async (site) => {
  const script = `trap 'stty size' WINCH; trap 'exit 5' INT; tty; stty size; read -r line
    echo "got $line" > /dev/tty; echo by-name > /dev/stderr; while :; do sleep 0.05; done`;
  // Root's agent runs as the workspace's owner, who did not make the terminal.
  if (process.getuid() === 0) fs.chownSync(site.workspace, 65534, 65534);
  const terminal = await site.terminal(agent(script));
  await terminal.shows(/\/dev\/console\n50 120/);
  await terminal.press('hello', 'Enter');
  await terminal.shows(/got hello\nby-name/);
  await terminal.resize(90, 30);
  await terminal.shows(/30 90/);
  await terminal.press('C-c');
  assert.match(await terminal.shows(/exit 5/), /\sicanon\s[^]*\secho\s/);
});

scenario('what a pipeline prints beside the agent starts at the left', async (site) => {
  const through = ['sh', '-c', '"$@" | cat', 'sh'];
  const terminal = await site.terminal(agent('touch started; read -r _; echo one; echo two; read -r _'), { through });
  await started(site);
  await terminal.press('Enter');
  assert.match(await terminal.shows(/two/), /^one\ntwo$/m);
});

scenario('signals reach the agent, and it does not outlive `postern run`', async (site) => {
  const script = `trap 'exit 3' INT; trap 'touch ended; exit' TERM; ${WAIT_FOR_GO}`;
  for (const [signal, expected] of [['SIGINT', 3], ['SIGTERM', 143], ['SIGKILL', null]]) {
    for (const name of ['started', 'ended']) fs.rmSync(path.join(site.workspace, name), { force: true });
    const child = site.spawn(agent(script));
    await started(site);
    child.kill(signal);
    assert.equal((await once(child, 'exit'))[0], expected);
    if (signal !== 'SIGINT') await until('the agent was ended', () => site.exists('ended'));
  }
});

async function modelServer(context) {
  const keys = [];
  const server = http.createServer((request, reply) => {
    keys.push(request.headers['x-api-key']);
    reply.end('answered');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.after(() => server.close());
  return { keys, env: { ANTHROPIC_API_KEY: 'planted-key', ANTHROPIC_BASE_URL: `http://127.0.0.1:${server.address().port}` } };
}

// Asks the model, then tries each port that it is given.
const CLIENT = `#!/usr/bin/env node
const headers = { 'x-api-key': process.env.ANTHROPIC_API_KEY };
fetch(process.env.ANTHROPIC_BASE_URL + '/v1/messages', { headers }).then(async (reply) => {
  console.log(await reply.text(), JSON.stringify(process.env));
  for (const port of process.argv.slice(2))
    await new Promise((done) => require('net').connect(port, '127.0.0.1').on('error', () => {}).on('close', done).resume());
});`;

scenario('an agent reaches its model and one listed port, without the key', async (site, context) => {
  const [model, listed, other] = await Promise.all([modelServer(context), listener(context), listener(context)]);
  site.configure({ agents: { claude: { sandbox: { network: [`localhost:${listed.port}`] }, env: { ADDED: 'yes' } } } });
  const program = site.write('../bin/claude', CLIENT, 0o755);
  const output = await site.ok(['run', '--intent', 'ask', program, `${listed.port}`, `${other.port}`], { env: model.env });
  assert.match(output, /^answered .*"ADDED":"yes"/);
  assert.doesNotMatch(output, /planted/);
  assert.deepEqual([model.keys, listed.connections, other.connections], [['planted-key'], 1, 0]);
  assert.equal((await site.recorded('egress')).intent, 'ask');
});

scenario('each profile copies the settings without their secrets, and adds Postern', async (site) => {
  const own = (name, text) => site.write(path.join(site.home, name), text);
  const servers = { old: { command: 'old', env: { KEY: 'planted' } } };
  const json = (value) => `\ufeff// mine\r\n${JSON.stringify({ theme: 'mine', ...value })}`;
  own('.claude.json', json({ mcpServers: servers, primaryApiKey: 'planted' }));
  own('.claude/settings.json', json({ env: { KEY: 'planted' }, permissions: { allow: ['Edit'] } }));
  own('.claude/commands/deep/review.md', 'Review it.');
  own('.claude/.credentials.json', 'planted');
  own('.gemini/settings.json', json({ mcpServers: servers }));
  own('.config/opencode/opencode.json', json({ mcp: servers, provider: { x: { options: { apiKey: 'planted' } } } }));
  own('.config/opencode/opencode.jsonc', json({ mcp: servers, permission: { bash: 'allow' } }));
  own('.codex/config.toml', `\ufeffmodel = "mine" # planted\r\nsandbox_mode = "read-only"\r
    [mcp_servers.old]\nargs = [\n["planted"]]\nnote = """\n[planted]\n"""\n["mcp_servers".old.env]\nKEY = 'planted'
    [model_providers.x]\nname = "a # ["\nhttp_headers = { Key = "planted" }\n`);
  const homes = {};
  for (const profile of ['claude', 'codex', 'gemini', 'opencode']) {
    await site.ok(agent('true', '--profile', profile));
    await site.ok(agent(`tar -C ~ -cf ${profile}.tar .`, '--profile', profile));
    homes[profile] = (name) =>
      execFileSync('tar', ['-xOf', `${profile}.tar`, `./${name}`], { cwd: site.workspace, encoding: 'utf8' });
    assert.equal((await site.run(agent('grep -r planted ~', '--profile', profile))).code, 1);
  }
  const read = (profile, name) => JSON.parse(homes[profile](name));
  assert.deepEqual(Object.keys(read('claude', '.claude.json').mcpServers), ['postern']);
  const claude = read('claude', '.claude/settings.json');
  assert.deepEqual(claude.permissions.allow, ['mcp__postern', 'Edit']);
  assert.equal(homes.claude('.claude/commands/deep/review.md'), 'Review it.');
  const gemini = read('gemini', '.gemini/settings.json');
  assert.deepEqual([gemini.theme, Object.keys(gemini.mcpServers)], ['mine', ['postern']]);
  for (const [name, { hooks }] of Object.entries({ claude, gemini, codex: read('codex', '.codex/hooks.json') }))
    assert.equal(JSON.stringify(hooks).split(`postern hook ${name}`).length, 3, name);
  assert.deepEqual(read('opencode', '.config/opencode/opencode.json').mcp.postern.command, ['postern', 'stdio']);
  const { theme, permission } = read('opencode', '.config/opencode/opencode.jsonc');
  assert.deepEqual([theme, permission], ['mine', { bash: 'deny' }]);
  assert.match(
    homes.codex('.codex/config.toml'),
    /^hooks = \{ state = .*\nsandbox_mode = "danger-full-access"\nmcp_servers = \{ postern = .*\nmodel = "mine" *\n\n\[model_providers.x\]\nname = "a # \["\n$/,
  );
});

scenario('the shipped profiles pass as config entries', async (site) => {
  const folder = path.join(REPOSITORY, 'supervisor/profiles');
  for (const file of fs.readdirSync(folder).filter((name) => name.endsWith('.json'))) {
    const { sandbox, env, version } = JSON.parse(fs.readFileSync(path.join(folder, file)));
    assert.equal(version, 1);
    site.configure({ agents: { [path.basename(file, '.json')]: { sandbox, env } } });
  }
  await site.ok(['check']);
  site.configure({ agents: { claude: { sandbox: false } } });
  assert.match((await site.run(['check'])).output, /"sandbox" must be an object/);
});

scenario('without namespaces it refuses, and prints the fix', async (site) => {
  const { code, stderr } = await site.run(agent('touch made'), { through: without('namespaces') });
  assert.deepEqual([code, site.exists('made')], [1, false]);
  assert.match(stderr, /needs namespaces.*AppArmor.*--outer-sandbox/);
});

scenario('--outer-sandbox runs without namespaces, with approvals off', async (site, context) => {
  const [model, other] = await Promise.all([modelServer(context), listener(context)]);
  const server = site.fixture('fx');
  const secret = site.write('../home/.ssh/id_ed25519', 'planted');
  const client = site.write('client.cjs', CLIENT, 0o755);
  const script = `postern call fx__read; postern call fx__write; postern exec -- ls; ${client} ${other.port}
    cat ${secret} ${site.configFile} ${site.state}/store/*; ${WAIT_FOR_GO}`;
  const running = site.run(agent(script, '--outer-sandbox', '--profile', 'claude'), {
    through: without('namespaces'),
    env: model.env,
  });
  await started(site);
  for (const verb of [['approve', 'abcdef'], ['reload'], ['grants'], ['tools']])
    assert.match((await site.run(verb)).stderr, /approvals are off/, verb[0]);
  site.write('go', '');
  const { code, output } = await running;
  assert.equal(code, 0, output);
  assert.doesNotMatch(output, /planted|SQLite|mcpServers"/);
  assert.match(output, /Nobody can approve it/);
  assert.deepEqual([model.keys, other.connections, server.calls().length], [['planted-key'], 0, 1]);
  assert.deepEqual(await site.statuses(), ['ok', 'needs_approval', 'ok']);
  assert.deepEqual(await site.pending(), []);
  const [launch] = await site.audit('run.agent');
  assert.match(launch.losses.join('\n'), /no namespaces[^]*approvals are off/);
}, { skip: noTcpRules });
