// An agent's own denies and asks hold behind the hook, after an import, and under `postern run`.
import fs from 'node:fs';
import path from 'node:path';
import { HookCaller, assertBlocked } from '../harness/hook.js';
import { assert, scenario } from '../harness/index.js';
import { agentMissing, realAgent } from '../harness/real-agent.js';

const FULL = { permissions: { mode: 'full', acceptRisk: true } };
const put = (site, name, content) =>
  site.write(
    name.startsWith('~/') ? path.join(site.home, name.slice(2)) : name,
    typeof content === 'string' ? content : JSON.stringify(content),
  );

async function assertDecisions(site, expected) {
  for (const [decision, commands] of Object.entries(expected))
    for (const command of commands) {
      const input = JSON.stringify({ command });
      const { stdout } = await site.run(['explain', '--json', 'run_command', input]);
      assert.equal(JSON.parse(stdout).decision, decision, command);
    }
}

// `ask` lists harmless or allowed commands, which nothing but the rule would ask about.
const AGENTS = {
  claude: {
    files: {
      '~/.claude.json': {},
      '~/.claude/settings.json': {
        permissions: {
          deny: [
            ...['git push:*', 'curl *', 'npm publish', 'git * main', '* --prod', 'terra*'],
            ...['wget * | sh', 'rm -r ~/x*', 'echo \\(a\\)', 'export:*'],
          ]
            .map((pattern) => `Bash(${pattern})`)
            .concat('Read(./private/**)', 'Read(*.pem)', 'Read(build)', 'Edit(~/notes/**)')
            .concat('Read(//opt/keys/)', 'WebFetch(domain:example.com)'),
          ask: ['Bash(wc:*)'],
          allow: ['Bash(make test)', 'Bash(npm run:*)', 'Bash(cargo b*)'],
        },
      },
      '.claude/settings.json': {
        permissions: { deny: ['Bash(tac:*)', 'Edit(/gen/**)'], allow: ['Bash(python3:*)'] },
      },
      '.claude/settings.local.json': { permissions: { deny: ['Write(a.lock)'] } },
    },
    deny: [
      ...['git push', 'ls && git -C . push x', 'curl', 'sh -c "curl x"', 'npm publish'],
      ...['/usr/bin/git merge main', 'env deploy --prod', 'terraform plan', 'ls; wget x | sh'],
      ...['rm -r ~/xy', 'export A=b', 'tac f', 'cat private/a', 'cd src && head ../k.pem'],
      ...['tr a b < private/a', 'cat /opt/keys/a', 'echo x > gen/a', 'sed -i s/a/b/ sub/a.lock'],
      'touch ~/notes/a',
    ],
    ask: ['wc f'],
    allow: ['make test', 'npm run build', 'cargo build', 'cat gen/a', 'echo git push'],
    notAllowed: ['make test install', 'make', '"make test"', 'npm publish x', 'python3 a.py'],
  },
  gemini: {
    files: {
      '~/.gemini/settings.json': {
        tools: { exclude: ['run_shell_command(git push)'] },
        excludeTools: ['ShellTool(curl)'],
      },
      '~/.gemini/extensions/e/gemini-extension.json': { excludeTools: ['run_shell_command(tac)'] },
      '~/.gemini/policies/mine.toml': `\ufeff# Mine\r
        [[rule]]\r
        toolName = "run_shell_command"
        commandPrefix = ["npm", "terra\\u0066orm"] # both
        decision = "deny"
        priority = 100
        [[rule]]
        toolName = ["run_shell_command"]
        commandPrefix = "npm test"
        decision = "allow"
        priority = 200
        [[rule]]
        toolName = "run_shell_command"
        commandRegex = '''kubectl (delete|drain)\\b'''
        decision = "deny"
        priority = 1
        [[rule]]
        toolName = "run_shell_command"
        argsPattern = '"command":"wc'
        decision = "ask_user"
        priority = 1
        [[rule]]
        toolName = "*"
        modes = ["plan"]
        decision = "deny"
        priority = 1`,
      '.gemini/settings.json': { tools: { exclude: ['run_shell_command(nl)'] } },
    },
    deny: ['git push', 'curl x', 'tac f', 'npm i', 'terraform', 'ls; kubectl drain n', 'nl f'],
    ask: ['wc f'],
    allow: ['npm test', 'ls'],
    notAllowed: ['kubectl get'],
  },
  codex: {
    files: {
      '~/.codex/rules/default.rules': `
        prefix_rule(pattern = ["git", ["push", 'fetch']], decision = "forbidden",
                    justification = """Not from here""", match = [["git", "push"]])  # never
        prefix_rule(["wc"], "prompt")
        prefix_rule(pattern=["make", "test"], decision="allow")`,
      '.codex/rules/a.rules': `prefix_rule(pattern=["tac"], decision="forbidden")
        prefix_rule(pattern=["python3"])`,
    },
    deny: ['git push', 'git fetch x', 'bash -lc "tac f"'],
    ask: ['wc f'],
    allow: ['make test -j2'],
    notAllowed: ['make', 'python3 a.py'],
  },
  opencode: {
    files: {
      '~/.config/opencode/opencode.json': {
        permission: { bash: { 'git *': 'deny', 'git fetch*': 'allow', 'wc *': 'ask' } },
      },
      'opencode.json': { permission: { bash: { 'ta? *': 'deny' } } },
    },
    deny: ['git push', 'git fetch && git push', 'tac f'],
    ask: ['wc f'],
    allow: ['git fetch x'],
    notAllowed: ['make'],
  },
  cursor: {
    files: {
      '~/.cursor/mcp.json': {},
      '~/.cursor/cli-config.json': {
        permissions: { deny: ['Shell(tac)', 'Shell(git:push*)'], allow: ['Shell(make)'] },
      },
    },
    deny: ['tac f', 'git push x'],
    ask: [],
    allow: ['make all'],
    notAllowed: ['git fetch'],
  },
};

for (const [name, { files, deny, ask, allow, notAllowed }] of Object.entries(AGENTS)) {
  const install = (site) => Object.entries(files).forEach((file) => put(site, ...file));

  scenario(`${name}: an import keeps each deny and ask, and widens no allow`, async (site) => {
    site.askUnmatched();
    install(site);
    await site.ok(['import', name, '--yes']);
    await assertDecisions(site, { deny, ask: [...ask, ...notAllowed], allow });
    const config = site.read(site.configFile);
    await site.ok(['import', name, '--yes']);
    assert.equal(site.read(site.configFile), config);
  });

  if (['opencode', 'cursor'].includes(name)) continue;
  scenario(`${name}: the hook keeps them with no import, even in mode full`, async (site) => {
    install(site);
    site.configure(FULL);
    const caller = new HookCaller(site, name);
    for (const command of deny) assertBlocked(await caller.askShell(command), /denies this/);
    for (const command of allow) assert.equal((await caller.askShell(command)).code, 0, command);
    site.write('f', 'one\n');
    const asked = await caller.askShell(ask[0]);
    assertBlocked(asked, /postern approve/);
    await site.ok(['approve', asked.stderr.match(/postern approve (\w+)/)[1]]);
    assert.match((await caller.shell(ask[0])).stdout, /1 1 4 f/);
  });
}

scenario('an imported rule about files holds for file tools, by what they do', async (site) => {
  put(site, '~/.claude.json', {});
  put(site, '~/.claude/settings.json', { permissions: { deny: ['Read(a/**)', 'Edit(b/**)'] } });
  await site.ok(['import', 'claude', '--yes']);
  const caller = new HookCaller(site, 'claude');
  const code = async (tool, file_path) => (await caller.ask(tool, { file_path })).code;
  assert.deepEqual(
    [await code('Read', 'a/x'), await code('Read', 'b/x'), await code('Write', 'b/x')],
    [2, 0, 2],
  );
});

scenario('rules that cannot be read keep the hook out, or else block commands', async (site) => {
  put(site, '~/.codex/rules/a.rules', 'for x in ["rm"]:\n  prefix_rule([x], "forbidden")\n');
  const { code, output } = await site.run(['import', 'codex', '--yes']);
  assert.equal(code, 1);
  assert.match(output, /a\.rules: line 1 .*the hook is not installed/);
  assert.ok(!fs.existsSync(`${site.home}/.codex/hooks.json`));
  assertBlocked(await new HookCaller(site, 'codex').askShell('ls'), /a\.rules: line 1/);
});

scenario("Gemini CLI's allowlist still forbids the rest", async (site) => {
  const tools = { core: ['run_shell_command(ls)'] };
  const file = put(site, '~/.gemini/settings.json', { tools });
  await site.ok(['import', 'gemini', '--yes']);
  assert.match(JSON.parse(site.read(file)).tools.core[1], /postern exec\)$/);
  await assertDecisions(site, { allow: ['ls -l'], deny: ['pwd', 'ls; pwd', 'postern exec pwd'] });
});

scenario("Gemini CLI's policies about a server's tools move with it", async (site) => {
  put(site, '~/.gemini/settings.json', { mcpServers: { db: { command: 'x', disabled: true } } });
  const policy = (about, decision) => `[[rule]]\n${about}\ndecision="${decision}"\npriority=1\n`;
  const drop = policy('mcpName="db"\ntoolName="drop"', 'deny');
  put(site, '~/.gemini/policies/a.toml', drop + policy('toolName="mcp_db_put"', 'ask_user'));
  await site.ok(['import', 'gemini', '--yes']);
  assert.deepEqual(JSON.parse(site.read(site.configFile)).permissions.rules, [
    { effect: 'deny', server: 'db', tool: 'drop' },
    { effect: 'ask', server: 'db', tool: 'put' },
  ]);
});

const DENY_TOUCH = {
  claude: ['.claude/settings.json', { permissions: { deny: ['Bash(touch:*)'] } }],
  gemini: [
    '~/.gemini/policies/a.toml',
    '[[rule]]\ntoolName="run_shell_command"\ncommandPrefix="touch"\ndecision="deny"\npriority=1',
  ],
  codex: ['~/.codex/rules/a.rules', 'prefix_rule(pattern=["touch"], decision="forbidden")'],
};

for (const [name, file] of Object.entries(DENY_TOUCH)) {
  const options = { skip: agentMissing(name) };
  scenario(`${name}: its deny holds under run, for run_command too`, async (site, t) => {
    put(site, ...file);
    site.configure(FULL);
    const agent = await realAgent(site, t, name);
    await agent.underRun(
      agent.shell('touch a'),
      agent.mcp('run_command', { command: 'touch b' }),
      agent.shell('mkdir c'),
    );
    const made = ['a', 'b', 'c'].filter((each) => fs.existsSync(`${site.workspace}/${each}`));
    assert.deepEqual(made, ['c']);
  }, options);
}

scenario("a worktree has the main checkout's local rules", async (site) => {
  const permissions = { deny: ['Bash(tac:*)'] };
  put(site, '../main/.claude/settings.local.json', { permissions });
  put(site, '.git', 'gitdir: ../main/.git/worktrees/second\n');
  assertBlocked(await new HookCaller(site, 'claude').askShell('tac f'), /denies this/);
});

scenario('each run gets the denies that the user has by then', async (site) => {
  const inside = (profile, file) =>
    site.ok(['run', '--profile', profile, '--', 'sh', '-c', `cat ~/${file}`]);
  for (const name of ['first', 'second']) {
    put(site, '~/.claude/settings.json', { permissions: { deny: [`Read(~/${name})`] } });
    put(site, '~/.gemini/policies/a.toml', `# ${name}`);
    const settings = await inside('claude', '.claude/settings.json');
    assert.ok(settings.includes(`Read(/${site.home}/${name})`), settings);
    assert.match(await inside('gemini', '.gemini/policies/a.toml'), new RegExp(name));
  }
});
