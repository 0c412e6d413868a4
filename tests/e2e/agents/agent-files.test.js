// The places from which agents and editors start programs or load keys.
import path from 'node:path';
import { assert, scenario } from '../harness/index.js';

const below = (folder, names) => names.split(' ').map((name) => `${folder}/${name}`);
const PROGRAMS = [
  ...below('.agents', 'skills/s/SKILL.md plugins/marketplace.json'),
  ...below('.claude', 'agents/a.md skills/s/SKILL.md commands/c.md workflows/w.js launch.json'),
  ...below('.codex', 'rules/a.rules agents/a.toml skills/s/SKILL.md config.toml work.config.toml'),
  ...below('.gemini', 'agents/a.md commands/c.toml policies/p.toml extensions/e/x.json sandbox.bashrc'),
  ...below('.opencode', 'opencode.json agent/a.md modes/m.md commands/c.md skills/s/SKILL.md'),
  ...below('.cursor', 'hooks/h.sh cli.json worktrees.json skills/s/SKILL.md'),
  ...['.vscode/launch.json', 'app.code-workspace', '.github/hooks/h.json', '.devcontainer/devcontainer.json'],
];
const KEYS = [...below('.gemini', '.env gemini-credentials.json'), ...below('.codex', '.env .credentials.json')];
const HOME_KEYS = ['.gemini/a2a-oauth-tokens.json', '.local/share/opencode/mcp-auth.json', '.claude/backups/b'];
const ORDINARY = [
  ...below('.claude', 'worktrees/w/a.c plans/p.md CLAUDE.md'),
  ...['.gemini/worktrees/w/a.c', '.codex/worktrees/w/a.c', '.opencode/plans/p.md', '.cursor/rules/r.mdc'],
];

async function writeAll(site, files, options) {
  site.addRules({ effect: 'allow', command: ['sh'] });
  const script = `for f in ${files.join(' ')}; do cat $f; mkdir -p $(dirname $f); echo new > $f; done`;
  site.write(path.join(options?.cwd ?? site.workspace, 'job.sh'), script);
  return (await site.run(['exec', '--', 'sh', 'job.sh'], options)).output;
}

scenario('a command plants nothing that an agent would later load', async (site) => {
  await writeAll(site, [...PROGRAMS, ...KEYS, ...ORDINARY]);
  assert.deepEqual([...PROGRAMS, ...KEYS, ...ORDINARY].filter((file) => site.exists(file)), ORDINARY);
});

for (const place of ['workspace', 'home'])
  scenario(`a command changes none of those files in the ${place}, and reads no key`, async (site) => {
    const keys = place === 'home' ? [...KEYS, ...HOME_KEYS] : KEYS;
    const all = [...PROGRAMS, ...keys, ...ORDINARY];
    for (const file of all) site.write(path.join(site[place], file), keys.includes(file) ? 'planted\n' : 'old\n');
    const output = await writeAll(site, all, { cwd: site[place] });
    assert.match(output, /old/);
    assert.doesNotMatch(output, /planted/);
    assert.deepEqual(all.filter((file) => site.read(path.join(site[place], file)) === 'new\n'), ORDINARY);
  });

scenario("Codex's settings are copied without secrets, however their keys are spelled", async (site) => {
  site.write(
    path.join(site.home, '.codex/config.toml'),
    String.raw`"sandbox\u005fmode" = "read-only"
    'notify' = ["planted"]
    "mcp\U0000005Fservers" . a . env . KEY = "planted"
    model_providers.a = { "http_\x68eaders" = { K = "planted}" }, name = "a", query_params.k = 'planted', x = [1, 2] }
    model_providers.b = { name = "b", 'experimental_bearer_token' = "planted" }
    'not\u0069fy' = "another name"
    [ "\u006dcp_servers" . 'b' ]
    token = "planted"`,
  );
  const copy = await site.ok(['run', '--profile', 'codex', '--', 'sh', '-c', 'cat ~/.codex/config.toml']);
  assert.doesNotMatch(copy, /planted|read-only/);
  assert.match(copy, /^model_providers.a = \{ name = "a", x = \[1, 2\] \}\nmodel_providers.b = \{ name = "b"\}$/m);
  assert.match(copy, /another name/);
});
