// `postern import`, from each agent's files to a call through the entry that it leaves there.
import fs from 'node:fs';
import path from 'node:path';
import { assert, officialServer, scenario } from '../harness/index.js';

const files = (...args) => officialServer('filesystem', ...args);
const inHome = (site, name, content, mode) =>
  site.write(
    path.join(site.home, name),
    typeof content === 'string' ? content : JSON.stringify(content, null, 2),
    mode,
  );
const load = (file) => JSON.parse(fs.readFileSync(file, 'utf8'));
const rules = (block) =>
  block.permissions.rules
    .filter(({ tool }) => tool)
    .map(({ effect, server, tool }) => `${effect} ${server} ${tool}`)
    .sort();
// A server that is copied like any other, but not started.
const off = (entry) => ({ ...entry, disabled: true });

// Every file below the scratch folder but Postern's state, with its text.
function snapshot(site) {
  const all = fs
    .readdirSync(site.root, { recursive: true })
    .map((name) => path.join(site.root, name));
  const own = all.filter((file) => !file.startsWith(site.state) && fs.lstatSync(file).isFile());
  return Object.fromEntries(own.map((file) => [file, fs.readFileSync(file, 'utf8')]));
}

// A fixture server's entry as an agent would have it, and not in Postern's config.
function agentsOwn(site, name) {
  const { entry } = site.fixture(name);
  site.configure({ mcpServers: undefined });
  return entry;
}

scenario('Claude Code: servers, projects, lists and the hook move, once', async (site) => {
  const notes = site.folder('notes');
  const other = site.folder('other');
  site.write('../notes/a.txt', 'noted');
  const state = inHome(site, '.claude.json', {
    mcpServers: { 'my.files': { ...files(notes), env: { API_TOKEN: 'hunter2-hunter2' } } },
    projects: {
      [other]: {
        mcpServers: { local: agentsOwn(site, 'local') },
        disabledMcpServers: ['my.files'],
      },
      [site.workspace]: { disabledMcpjsonServers: ['unwanted'] },
    },
  });
  const shared = site.write(
    '.mcp.json',
    JSON.stringify({
      mcpServers: { team: agentsOwn(site, 'team'), unwanted: { command: 'absent' } },
    }),
  );
  const theirs = { matcher: 'Bash', hooks: [{ type: 'command', command: 'true' }] };
  const settings = inHome(site, '.claude/settings.json', {
    hooks: { PreToolUse: [theirs] },
    permissions: {
      allow: ['Bash(ls:*)', 'mcp__my_files__write_file', 'mcp__team', 'mcp__*'],
      ask: ['mcp__my_files__list_*'],
      deny: ['mcp__*__move_file', 'Read(./.env)'],
    },
  });
  site.write(
    '../other/.claude/settings.local.json',
    '{"permissions":{"deny":["mcp__local__put"]}}',
  );

  const before = snapshot(site);
  const plan = await site.ok(['import', '--dry-run']);
  assert.ok(plan.includes(`may write ${notes}`), plan);
  assert.deepEqual(snapshot(site), before);
  assert.ok(!fs.existsSync(site.state), 'a dry run starts nothing');

  const output = await site.ok(['import', '--yes']);
  assert.match(output, /my\.files started.*team started.*local started.*Tighten/s);
  assert.doesNotMatch(plan + output, /hunter2/);
  const config = load(site.configFile);
  assert.deepEqual(config.mcpServers['my.files'].sandbox, { write: [notes] });
  assert.deepEqual(config.mcpServers['my.files'].pathArgs, [
    'path',
    'paths',
    'source',
    'destination',
  ]);
  assert.deepEqual(rules(config), [
    'allow my.files write_file',
    'ask my.files list_*',
    'deny my.files *__move_file',
    'deny my.files _move_file',
    'deny my.files move_file',
  ]);
  assert.deepEqual(rules(config.workspaces[other]), [
    'deny local *__move_file',
    'deny local _move_file',
    'deny local move_file',
    'deny local put',
    'deny my.files *',
  ]);
  assert.equal(config.workspaces[site.workspace].mcpServers.unwanted.disabled, true);

  const listed = (await site.json(['tools'])).tools.map((tool) => tool.name);
  assert.ok(listed.includes('team__read') && !listed.includes('local__read'), `${listed}`);
  const write = listed.find((name) => /^my.files.*write_file/.test(name));
  await site.ok(['call', write, JSON.stringify({ path: `${notes}/b.txt`, content: 'new' })]);
  assert.equal(site.read('../notes/b.txt'), 'new');
  assert.equal((await site.explain('team__write')).decision, 'allow');
  assert.equal((await site.explain('team__read')).decision, 'allow');

  const args = ['stdio', '--config', site.configFile, '--state-dir', site.state];
  const postern = { type: 'stdio', command: fs.realpathSync(`${site.bin}/postern`), args };
  assert.deepEqual(load(state).mcpServers, { postern });
  assert.deepEqual(load(state).projects[other].mcpServers, {});
  assert.deepEqual(load(shared).mcpServers, { postern });
  const [kept, added] = load(settings).hooks.PreToolUse;
  assert.deepEqual(kept, theirs);
  assert.match(added.hooks[0].command, /postern hook claude .*\|\| exit 2$/);
  for (const file of [state, shared, settings])
    assert.equal(site.read(`${file}.bak`), before[file]);
  assert.equal(site.read(`${site.state}/backups/config.json.bak`), before[site.configFile]);

  const after = snapshot(site);
  await site.ok(['import', '--yes']);
  assert.deepEqual(snapshot(site), after);
});

scenario('each agent is found, read in its dialect and answered in it', async (site) => {
  const remote = { url: 'https://mcp.invalid/mcp' };
  const desktop = inHome(site, '.config/Claude/claude_desktop_config.json', {
    mcpServers: {
      same: off({ command: 'one', args: ['-a', '-b'] }),
      db: off({ command: 'docker', args: ['run', '-i', 'db'], alwaysAllow: ['query'] }),
      bridge: off({
        command: 'npx',
        args: ['mcp-remote', 'Key:${KEY}', '${OUTER}'],
        env: { KEY: 'k' },
      }),
    },
  });
  const cursor = inHome(site, '.cursor/mcp.json', {
    mcpServers: {
      same: off({ command: 'one  -a', args: ['-b'] }),
      db: off({ ...remote, novel: 1 }),
      postern: off(remote),
    },
  });
  inHome(site, '.cursor/cli-config.json', { permissions: { deny: ['Mcp(db:drop)', 'Shell(rm)'] } });
  const asks = { command: 'x', env: { KEY: '${input:key}' } };
  const vscode = site.write(
    '.vscode/mcp.json',
    JSON.stringify({ servers: { asks, ed: off(remote) } }),
  );
  const gemini = inHome(site, '.gemini/settings.json', {
    mcp: { allowed: ['gem'] },
    tools: { exclude: ['mcp_gem_drop'], allowed: ['gem__add', 'run_shell_command(git)'] },
    mcpServers: {
      gem: off({ command: 'g', args: ['--key=$GEM_KEY'], timeout: 600000, excludeTools: ['wipe'] }),
      unlisted: { command: 'u', trust: true },
    },
  });
  const opencode = inHome(site, '.config/opencode/opencode.json', {
    tools: { 'open_rm*': false, '*_delete*': false },
    permission: { open_get: 'allow', bash: 'ask' },
    mcp: {
      open: { type: 'local', command: ['o', '-v'], environment: { K: '{env:K}' }, enabled: false },
    },
  });
  inHome(site, '.codex/config.toml', '[mcp_servers.x]\n');

  const output = await site.ok(['import', '--yes']);
  assert.match(output, /x: stays with the agent/);
  assert.match(output, /warning: "sandbox": false, since it starts a container/);
  assert.match(output, /asks: stays with the agent.*\$\{input:/);
  assert.match(output, /leave out "novel"/);
  const config = load(site.configFile);
  const servers = config.mcpServers;
  assert.equal(
    Object.keys(servers).join(),
    'same,db,bridge,db-cursor,postern-cursor,gem,unlisted,open',
  );
  assert.equal(servers.db.sandbox, false);
  assert.deepEqual(servers.bridge.args, ['mcp-remote', 'Key:$${KEY}', '${OUTER}']);
  assert.deepEqual(servers.bridge.pathArgs, []);
  assert.deepEqual(servers['db-cursor'], off(remote));
  assert.deepEqual(servers.gem.args, ['--key=${GEM_KEY}']);
  assert.deepEqual([servers.gem.timeouts, servers.gem.excludeTools], [{ call: 600 }, ['wipe']]);
  assert.equal(servers.unlisted.disabled, true);
  assert.deepEqual(
    [servers.open.command, servers.open.args, servers.open.env],
    ['o', ['-v'], { K: '${K:-}' }],
  );
  assert.deepEqual(Object.keys(config.workspaces[site.workspace].mcpServers), ['ed']);
  assert.deepEqual(rules(config), [
    'allow db query',
    'allow gem add',
    'allow open get',
    'allow unlisted *',
    'deny db-cursor drop',
    'deny gem drop',
    'deny open *_delete*',
    'deny open delete*',
    'deny open rm*',
  ]);

  assert.ok(fs.statSync(load(desktop).mcpServers.postern.args.at(-1)).isDirectory());
  assert.equal(load(cursor).mcpServers.postern.args.at(-1), '${workspaceFolder}');
  assert.deepEqual(Object.keys(load(vscode).servers), ['asks', 'postern']);
  assert.deepEqual(load(gemini).mcp.allowed, ['gem', 'postern']);
  assert.deepEqual(load(gemini).mcpServers.postern.env, { GEM_KEY: '$GEM_KEY' });
  assert.match(load(gemini).hooks.BeforeTool[0].hooks[0].command, /hook gemini/);
  assert.equal(load(opencode).mcp.postern.command[1], 'stdio');
  assert.match(site.read(`${site.home}/.codex/hooks.json`), /hook codex/);

  const after = snapshot(site);
  await site.ok(['import', '--yes']);
  assert.deepEqual(snapshot(site), after);
});

scenario('a server gets what its entry names, but nothing protected or broad', async (site) => {
  const data = site.folder('data');
  const code = site.write('../code/main.js', '');
  const kube = inHome(site, '.kube/config', '');
  const args = [code, `--db=${data}/new.sqlite`, `${site.home}/new.json`, '/usr/share', '${KEY}'];
  const env = { KUBECONFIG: kube, KEY: '${KEY}', STORE: site.write('../store.json', '') };
  const file = inHome(site, '.claude.json', {
    mcpServers: { s: off({ command: 'node', args, env }) },
  });
  inHome(site, '.claude/settings.json', { permissions: { deny: ['Bash(git push:*)'] } });
  const output = await site.ok(['import', file]);
  assert.ok(output.includes(`warning: no sandbox shows ${kube}`), output);
  assert.match(output, /rule from .*settings.json: .*"deny".*"git","push"/);
  const sandbox = { network: true, read: ['/usr/share'], write: [data, env.STORE] };
  assert.deepEqual(
    load(site.configFile).mcpServers.s,
    off({ command: 'node', args, env, sandbox }),
  );
});

scenario('a server gets the open network only where its hosts cannot be asked about', async (site) => {
  const npx = (...args) => off({ command: 'npx', args });
  const servers = {
    plain: npx('some-server'),
    named: { ...npx('x', '--api=https://api.a.test/v1'), env: { DOCS: 'http://localhost:8080' } },
    fetched: off({ command: 'pnpm', args: ['dlx', 'some-server'] }),
    database: npx('x', 'postgresql://db.a.test/app'),
    mail: { ...npx('x'), env: { MAIL_HOST: 'mail.a.test' } },
    browser: npx('@playwright/mcp'),
  };
  await site.ok(['import', inHome(site, 'mcp.json', { mcpServers: servers })]);
  assert.deepEqual(
    Object.values(load(site.configFile).mcpServers).map((entry) => entry.sandbox.network),
    [undefined, ['api.a.test:443', 'localhost:8080'], ['@registries'], true, true, true],
  );
});

scenario('paths inside a URL, a list or a script are granted too', async (site) => {
  const [a, b, c, d, e] = ['a', 'b', 'c', 'd', 'e'].map((name) => site.folder(name));
  const spaced = site.folder('a b');
  const code = site.write('../code/main.js', '');
  const sandbox = { credentials: [{ url: 'https://a.test', key: 'walrus-7', urlEnv: 'U' }] };
  const servers = {
    urls: off({
      command: 'x',
      args: [`sqlite:///${a}/x.db`, `--dirs=${b},${c},${site.home}`, `https:/${e}`, 'a:/'],
      env: { STORE: `file://${d}` },
    }),
    script: off({ command: 'sh', args: ['-c', `cd "${a}" && /bin/sh ${code} 2>/dev/null`] }),
    spaced: off({ command: 'x', args: [spaced] }),
    keyed: off({ command: 'x', sandbox }),
  };
  const output = await site.ok(['import', inHome(site, 'mcp.json', { mcpServers: servers })]);
  assert.doesNotMatch(output, /walrus/);
  assert.deepEqual(
    Object.values(load(site.configFile).mcpServers).map((entry) => entry.sandbox),
    [
      { network: true, write: [a, b, c, d] },
      { read: [code], write: [a] },
      { write: [spaced] },
      sandbox,
    ],
  );
});

scenario("a project's server does not pass the trial for its namesake", async (site) => {
  const projects = { [site.workspace]: { mcpServers: { db: agentsOwn(site, 'db') } } };
  inHome(site, '.claude.json', { mcpServers: { db: { command: 'false' } }, projects });
  const { code, output } = await site.run(['import', '--yes']);
  assert.match(output, /takes the place of.*db did not start.*db started/s);
  assert.equal(code, 1);
});

scenario('both files keep their text, modes and links', async (site) => {
  const crlf = (text) => text.replaceAll('\n', '\r\n');
  const head = '\ufeff// mine\n{\n\t"z": 9007199254740993, "a": 1.0,\n\t"mcpServers": {\n';
  const tail = '\t}, /* "x", */\n\t"last": "\\u00e9",\n}\n';
  const old = crlf(
    `${head}\t\t// why, {\n\t\t"s": {"command": "s", "args": [1e400], "disabled": true},\n${tail}`,
  );
  const real = site.write('../dotfiles/mcp.json', old, 0o640);
  site.link('../mcp.json', real);
  site.write('../mcp.json.bak', 'older');
  const ours = '{ // mine\n  "mcpServers": {\n    "s": { "disabled": true } // why\n  }\n}\n';
  site.write(site.configFile, ours);
  fs.linkSync(site.configFile, `${site.root}/twin.json`);

  await site.ok(['import', '--yes', '../mcp.json']);
  const text = fs.readFileSync(real, 'utf8');
  assert.ok(text.startsWith(crlf(`${head}\t\t// why, {\n\t\t"postern": {\n\t\t\t"command"`)), text);
  assert.ok(text.endsWith(crlf(`\n\t\t}\n${tail}`)), text);
  assert.equal(fs.readlinkSync(`${site.root}/mcp.json`), real);
  assert.equal(fs.statSync(real).mode & 0o777, 0o640);
  assert.deepEqual([site.read('../mcp.json.bak'), site.read('../mcp.json.bak.2')], ['older', old]);
  assert.equal(fs.statSync(`${site.root}/mcp.json.bak.2`).mode & 0o777, 0o600);
  assert.match(
    site.read('../twin.json'),
    /^{ \/\/ mine\n.*\n {4}"s": { "disabled": true }, \/\/ why\n {4}"s-imported": {[^]*\[1e400\]/,
  );
});

scenario("removing any of an object's members leaves the others", async (site) => {
  const layouts = [
    (m) => m.join(','),
    (m) => `\n${m.join(' // a, b\n, ')}\n`,
    (m) => m.map((each) => `${each} /* , */,\n`).join(''),
  ];
  for (let moved = 0; moved < 8; moved++) {
    const entries = [0, 1, 2].map((n) => [`s${n}`, moved & (1 << n) ? off({ command: 'x' }) : 5]);
    const members = entries.map(([name, entry]) => `"${name}":${JSON.stringify(entry)}`);
    const named = layouts.map((layout, n) =>
      site.write(`../${moved}-${n}.json`, `{"mcpServers":{${layout(members)}}}`),
    );
    await site.ok(['import', '--yes', ...named]);
    const left = entries.filter(([, entry]) => entry === 5).map(([name]) => name);
    for (const file of named) {
      const strict = site
        .read(file)
        .replace(/\/\/ a, b|\/\* , \*\//g, '')
        .replace(/,(\s*})/g, '$1');
      assert.deepEqual(Object.keys(JSON.parse(strict).mcpServers), [...left, 'postern']);
    }
  }
});

scenario('a server that does not start holds back the switch', async (site) => {
  const env = { API_TOKEN: 'hunter2-hunter2' };
  const broken = { command: 'sh', args: ['-c', 'echo "bad $API_TOKEN" >&2; exit 3'], env };
  const file = inHome(site, '.cursor/mcp.json', {
    mcpServers: { good: agentsOwn(site, 'good'), broken },
  });
  const before = site.read(file);
  await site.ok(['tools']);
  const { code, output } = await site.run(['import', 'cursor', '--yes']);
  assert.equal(code, 1);
  assert.match(output, /good started.*broken did not start.*is unchanged.*--partial/s);
  assert.doesNotMatch(output, /hunter2/);
  assert.equal(site.read(file), before);

  await site.ok(['import', 'cursor', '--yes', '--partial']);
  assert.deepEqual(Object.keys(load(file).mcpServers), ['broken', 'postern']);
  assert.deepEqual(Object.keys(load(site.configFile).mcpServers), ['good', 'broken']);
});

scenario(
  "without a person, neither the agent nor the workspace's files are touched",
  async (site) => {
    const file = inHome(site, '.claude.json', { mcpServers: { mine: off({ command: 'x' }) } });
    site.write('.mcp.json', JSON.stringify({ mcpServers: { cloned: { command: 'x' } } }));
    site.write('.claude/settings.json', '{"permissions": {"allow": ["mcp__mine"]}}');
    fs.rmSync(site.configFile);
    const before = snapshot(site);
    assert.match(await site.ok(['import']), /Skipped .*\.mcp\.json.*repeat with --yes/s);
    const { [site.configFile]: config, ...rest } = snapshot(site);
    assert.deepEqual(rest, before);
    assert.deepEqual(Object.keys(JSON.parse(config)), ['mcpServers']);
    assert.equal(fs.statSync(site.configFile).mode & 0o777, 0o600);

    const terminal = await site.terminal(['import', file]);
    await terminal.shows(/point Claude Code at Postern.*\[y\/N\]/);
    await terminal.press('y', 'Enter');
    await terminal.shows(/install the hook.*\[y\/N\]/);
    await terminal.press('Enter');
    await terminal.shows(/exit 0/);
    assert.deepEqual(Object.keys(load(file).mcpServers), ['postern']);
    assert.ok(!site.exists(`${site.home}/.claude`));
  },
);

scenario('what cannot be imported is named, and changes nothing', async (site) => {
  const refuses = async (args, cause) => {
    const before = snapshot(site);
    const { code, stderr } = await site.run(['import', '--yes', ...args]);
    assert.match(stderr, cause);
    assert.equal(code, 1);
    assert.deepEqual(snapshot(site), before);
  };
  await refuses([], /found no agent/);
  await refuses(['cluade'], /no agent .* and no file/);
  await refuses([site.configFile], /own config/);
  await refuses([site.home], /not a regular file/);
  await refuses([site.write('a.json', '{\n"mcpServers": {')], /a\.json:2:\d+/);
  await refuses([site.write('b.json', '{"name": "app"}')], /has no "mcpServers"/);
  await refuses([site.write('c.json', '{"mcpServers": []}')], /must be an object/);
  inHome(site, '.claude.json', { mcpServers: { x: { command: 'x' } } });
  site.guardrails({ sandbox: { network: false } });
  await refuses([], /nothing was changed.*guardrails/);
  inHome(site, '.claude/settings.json', '{"permissions": {"deny": [');
  await refuses([], /allow and deny lists.*settings\.json:1/);
});
