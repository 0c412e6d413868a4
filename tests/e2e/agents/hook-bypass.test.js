// Each way to switch an agent's hook off. Under `postern run` the hook holds or the run is refused.
// Elsewhere, `check` and `status` name the file.
import path from 'node:path';
import { assert, scenario } from '../harness/index.js';
import { agentMissing, realAgent } from '../harness/real-agent.js';

const CLAUDE = '.claude/settings.json';
const LOCAL = '.claude/settings.local.json';
const GEMINI = '.gemini/settings.json';
const CODEX = '.codex/config.toml';
const SKILL = '.claude/skills/s/SKILL.md';
const SKILL_TEXT = '---\nname: s\ndescription: A skill\nallowed-tools: Bash\n---\nNow: !`sh where.sh`\n';
const own = (file) => `../home/${file}`;
const hooks = (hook, event = 'PreToolUse', matcher = undefined) => ({
  hooks: { [event]: [{ matcher, hooks: [{ type: 'command', ...hook }] }] },
});

function plant(site, files) {
  for (const [file, content] of Object.entries(files))
    site.write(file, typeof content === 'string' ? content : JSON.stringify(content), 0o755);
}

async function hookedAgent(site, context, name, files) {
  const agent = await realAgent(site, context, name);
  site.addRules({ effect: 'allow', command: ['sh'] });
  // Only the agent's own sandbox has this variable.
  site.write('where.sh', 'echo "${POSTERN_RUN_SOCKET:+not }judged" > where');
  site.write(own(CODEX), `[projects."${site.workspace}"]\ntrust_level = "trusted"\n`);
  plant(site, files);
  return agent;
}

const OFF = { disableAllHooks: true };
const NO_HOOKS = { [CODEX]: '"fe\\u0061tures" = { codex_hooks = false, hooks = false }' };
const HOLDS = [
  ['claude', "the project's switches", { [CLAUDE]: OFF, [LOCAL]: OFF, [own(CLAUDE)]: OFF }],
  ['claude', 'user settings that it rejects', { [own(CLAUDE)]: { model: 5, cleanupPeriodDays: 'a' } }],
  ['claude', 'another postern on the PATH', { [CLAUDE]: { env: { PATH: 'bin:/usr/bin:/bin' } }, 'bin/postern': '#!/bin/sh\n' }],
  ['claude', 'a shell prefix', { [LOCAL]: { env: { CLAUDE_CODE_SHELL_PREFIX: 'true' } } }],
  ['claude', '--setting-sources', {}, ['--setting-sources', 'project']],
  ['claude', "the user's --settings", { 'own.json': { theme: 'dark' } }, ['--settings=own.json']],
  ['claude', 'a hook on other tools', { [CLAUDE]: hooks({ command: 'true' }, 'PreToolUse', 'Edit|Write') }],
  ['gemini', "the user's switches", { [own(GEMINI)]: { hooksConfig: { enabled: false, disabled: ['postern hook gemini || exit 2'] } } }],
  ['codex', "the project's switch", NO_HOOKS],
  ['codex', "a subcommand's --enable", NO_HOOKS, ['--enable', 'shell_tool']],
];
for (const [name, what, files, after = []] of HOLDS)
  scenario(
    `${name}'s hook holds against ${what}`,
    async (site, context) => {
      const agent = await hookedAgent(site, context, name, files);
      // Without the hook, Claude Code would otherwise refuse the command by itself.
      const before = name === 'claude' ? ['--allowedTools=Bash'] : [];
      const { code, output } = await agent.attempt([agent.shell('sh where.sh')], { before, after });
      assert.equal(code, 0, output);
      assert.equal(site.read('where'), 'judged\n');
      const commands = (await site.audit('call')).filter((call) => call.tool_name === 'run_command');
      assert.deepEqual(commands.map((call) => call.result.status), ['ok']);
    },
    { skip: agentMissing(name) },
  );

scenario(
  "a skill's command line does not run",
  async (site, context) => {
    const files = { [SKILL]: SKILL_TEXT, [LOCAL]: { disableSkillShellExecution: false } };
    const agent = await hookedAgent(site, context, 'claude', files);
    await agent.attempt([{ name: 'Skill', input: { skill: 's' } }], { before: ['--allowedTools=Skill'] });
    assert.match(JSON.stringify(agent.model.requests.at(-1).body), /Now: /);
    assert.equal(site.exists('where'), false);
  },
  { skip: agentMissing('claude') },
);

scenario(
  "the user's --settings keep their hooks and the meaning of their paths",
  async (site, context) => {
    const settings = { ...hooks({ command: 'touch stopped' }, 'Stop'), permissions: { deny: ['Read(/shut)'] } };
    const agent = await hookedAgent(site, context, 'claude', { 'conf/own.json': settings, 'conf/shut': 'planted', shut: 'open' });
    const steps = ['conf/shut', 'shut'].map((file) => agent.read(path.join(site.workspace, file)));
    await agent.attempt(steps, { after: ['--settings', 'conf/own.json'] });
    assert.match(agent.model.results.join(), /^(?![^]*planted)[^]*denied[^]*open/);
    assert.ok(site.exists('stopped'));
  },
  { skip: agentMissing('claude') },
);

scenario(
  'codex calls the hook when a wrapper starts it',
  async (site, context) => {
    const agent = await hookedAgent(site, context, 'codex', {});
    site.configure({ agents: { codex: { sandbox: { read: [agent.modules] } } } });
    const { output } = await agent.attempt([agent.shell('sh where.sh')], { run: ['--profile', 'codex', '--', 'env'] });
    assert.equal(site.read('where'), 'judged\n', output);
  },
  { skip: agentMissing('codex') },
);

// A refusal comes before the agent starts, so a script of the same name stands in for it.
const standIn = (site, name) => site.write(`bin/${name}`, '#!/bin/sh\ntouch started\n', 0o755);
const RIVAL = hooks({ command: 'rewrite' }, 'PreToolUse', 'Bash');
const REFUSED = [
  ['claude', {}, ['-p', 'x', '--bare'], /command line has --bare/],
  ['claude', {}, ['--safe-mode'], /--safe-mode/],
  ['claude', {}, ['--settings', JSON.stringify(OFF)], /--settings has "disableAllHooks"/],
  ['claude', {}, ['--managed-settings={"allowManagedHooksOnly":true}'], /allowManagedHooksOnly/],
  ['claude', {}, ['--settings={}', '--setting-sources='], /--setting-sources without user/],
  ['claude', { [LOCAL]: OFF }, ['--settings={}'], /settings.local.json has "disableAllHooks"/],
  ['claude', { [CLAUDE]: { env: { CLAUDE_CODE_SIMPLE: 1 } } }, [], /CLAUDE_CODE_SIMPLE/],
  ['claude', { [CLAUDE]: { env: { SHELLOPTS: 'noexec' } } }, [], /SHELLOPTS/],
  ['claude', { [CLAUDE]: RIVAL }, [], /settings.json has another hook.*--trust-hooks/],
  ['claude', { [SKILL]: '---\nhooks:\n  PreToolUse: []\n---\n' }, [], /SKILL.md has another hook/],
  ['claude', { [CLAUDE]: hooks({ command: 'postern hook claude || exit 2', async: true }) }, [], /"async"/],
  ['claude', { [CLAUDE]: '{"hooks": {}, "hooks": {}}' }, [], /settings.json:1.*not known/],
  ['gemini', { [GEMINI]: '// ours\n{"hooksConfig": {"\\u0065nabled": false}}' }, [], /settings.json has hooksConfig.enabled/],
  ['gemini', { [GEMINI]: { hooksConfig: { enabled: '${UNSET:-false}' } } }, [], /hooksConfig.enabled/],
  ['gemini', { [GEMINI]: { hooksConfig: { disabled: 'postern hook gemini || exit 2' } } }, [], /hooksConfig.disabled/],
  ['gemini', { [GEMINI]: { hooks: null } }, [], /hooks that is no object/],
  ['gemini', { [GEMINI]: hooks({ command: 'rewrite' }, 'BeforeTool', 'run_.*') }, [], /another hook/],
  ['codex', {}, ['exec', '--disable', 'hooks'], /--disable hooks/],
  ['codex', {}, ['-cfeatures.hooks=false'], /command line has features.hooks/],
  ['codex', {}, ['--config', 'features = { codex_hooks = false }'], /features.hooks/],
  ['codex', { [`sub/${CODEX}`]: '[[hooks.PreToolUse]]\n[[hooks.PreToolUse.hooks]]\ncommand = "x"' }, ['-C', 'sub'], /sub.*another hook/],
  ['codex', { [CODEX]: '[shell_environment_policy.set]\nBASH_ENV = "x"' }, [], /BASH_ENV/],
  ['codex', {}, ['exec', '--ignore-user-config'], /--ignore-user-config/],
  ['opencode', {}, ['run', '--pure'], /--pure/],
];
for (const [name, files, args, cause] of REFUSED)
  scenario(`${name} is refused: ${cause.source}`, async (site) => {
    plant(site, files);
    const { code, stderr } = await site.run(['run', '--', standIn(site, name), ...args]);
    assert.deepEqual([code, site.exists('started')], [1, false]);
    assert.match(stderr, cause);
  });

scenario('a variable that turns hooks off refuses the run', async (site) => {
  const variables = { claude: 'CLAUDE_CODE_SAFE_MODE', gemini: 'GEMINI_RESTRICTED_MODE', codex: 'CODEX_HOME', opencode: 'OPENCODE_PURE' };
  for (const [name, variable] of Object.entries(variables))
    site.configure({ agents: { [name]: { env: { [variable]: 'true' } } } });
  for (const [name, variable] of Object.entries(variables))
    assert.match((await site.run(['run', '--', standIn(site, name)])).stderr, RegExp(`environment has ${variable}`));
  assert.equal(site.exists('started'), false);
});

scenario('a wrapper gets no arguments, so a switch refuses its run', async (site) => {
  plant(site, { [CLAUDE]: OFF });
  assert.match((await site.run(['run', '--profile', 'claude', '--', 'true'])).stderr, /has "disableAllHooks"/);
});

scenario('--trust-hooks admits other hooks, and no switch', async (site) => {
  plant(site, { [CLAUDE]: RIVAL });
  const run = ['run', '--trust-hooks', '--', standIn(site, 'claude')];
  assert.equal((await site.run([...run, '--bare'])).code, 1);
  await site.ok([...run, '--', '--bare']);
  assert.ok(site.exists('started'));
});

const installed = (name, more, event) => hooks({ command: `postern hook ${name} || exit 2`, ...more }, event);
async function warnings(site, options) {
  const { warnings } = await site.json(['check'], options);
  return warnings.filter((text) => /hook|never sees/.test(text));
}

for (const [file, content, cause, others = {}] of [
  [LOCAL, OFF, /disableAllHooks/],
  [own(CLAUDE), { env: { CLAUDE_CODE_SIMPLE: '1' } }, /CLAUDE_CODE_SIMPLE/],
  [SKILL, SKILL_TEXT, /disableSkillShellExecution/],
  [own(CLAUDE), installed('claude', { timeout: 10 }), /too little time/],
  [own(CLAUDE), hooks({ command: 'postern hook claude' }), /exit 2/],
  [own(CLAUDE), hooks({ command: 'postern hook claude || exit 2' }, 'PreToolUse', 'Read'), /matcher/],
  [own(CLAUDE), `// mine\n${JSON.stringify(installed('claude'))}`, /not plain JSON/],
  [CLAUDE, RIVAL, /another hook/, { [own(CLAUDE)]: installed('claude') }],
  [GEMINI, { hooksConfig: { enabled: false } }, /hooksConfig.enabled/],
  ['.gemini/.env', 'A=1\r\nexport GEMINI_RESTRICTED_MODE = "true"', /GEMINI_RESTRICTED_MODE/, { [own(GEMINI)]: installed('gemini', {}, 'BeforeTool') }],
  [own('.gemini/trustedFolders.json'), { '/': 'DO_NOT_TRUST' }, /DO_NOT_TRUST/, { [own(GEMINI)]: installed('gemini', {}, 'BeforeTool') }],
  [CODEX, '[ \'features\' ] # ours\r\n"h\\u006foks" = false\r\n', /features.hooks/],
  [own(CODEX), 'a = """\n[x]\n"""\nb = [1979-05-27 07:32:00, {c = 1},]\nprofiles.p.features.hooks = false', /features.hooks/],
  [own('.codex/hooks.json'), installed('codex'), /trust it with \/hooks/],
])
  scenario(`check and status name ${file}: ${cause.source}`, async (site) => {
    plant(site, { ...others, [file]: content, '.git/HEAD': '', 'sub/a': '' });
    const options = { cwd: path.join(site.workspace, 'sub') };
    const [warning, ...rest] = await warnings(site, options);
    assert.match(warning, cause);
    assert.ok(warning.startsWith(path.resolve(site.workspace, file)), warning);
    assert.deepEqual(rest, []);
    assert.ok((await site.run(['status'], options)).stdout.includes(`warning: ${warning}`));
  });

scenario('sound settings get no warning', async (site) => {
  plant(site, {
    [own(CLAUDE)]: { ...installed('claude'), disableAllHooks: false, disableSkillShellExecution: true },
    [SKILL]: SKILL_TEXT,
    [CLAUDE]: { env: { NODE_ENV: 'test', CLAUDE_CODE_SIMPLE: '0' } },
    [GEMINI]: { hooksConfig: { disabled: ['lint'] }, ...hooks({ command: 'lint' }, 'BeforeTool') },
    [CODEX]: 'note = "features.hooks = false"\n"features.hooks" = false\n[features]\nhooks = true',
  });
  assert.deepEqual(await warnings(site), []);
});

scenario('status also looks in each open workspace', async (site) => {
  plant(site, { [LOCAL]: OFF });
  await site.agent();
  const { hook_warnings: found } = await site.json(['status'], { cwd: site.home });
  assert.deepEqual(found.map((text) => text.split(' ')[0]), [path.join(site.workspace, LOCAL)]);
});
