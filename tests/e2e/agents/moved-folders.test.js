// Protected files stay so where a variable has moved them.
import { assert, scenario } from '../harness/index.js';

scenario("a session's variables move the protection with the files", async (site) => {
  const keys = ['cx/auth.json', 'cl/.credentials.json', 'cl/.claude.json', 'gm/.gemini/oauth_creds.json', 'xdg/opencode/auth.json'];
  const settings = ['cx/config.toml', 'cl/settings.json', 'gm/.gemini/settings.json'];
  const all = [...keys, ...settings, 'cl/plans/p.md'];
  for (const file of all) site.write(file, keys.includes(file) ? 'planted\n' : 'old\n');
  site.write('job.sh', `for f in ${all.join(' ')}; do cat $f; echo new > $f; done`);
  site.addRules({ effect: 'allow', command: ['sh'] });
  await site.agent();
  const at = (name) => `${site.workspace}/${name}`;
  const env = { CODEX_HOME: at('cx'), CLAUDE_CONFIG_DIR: at('cl/'), GEMINI_CLI_HOME: at('gm'), XDG_DATA_HOME: at('xdg') };
  const { output } = await site.run(['exec', '--', 'sh', 'job.sh'], { env });
  assert.doesNotMatch(output, /planted/);
  assert.deepEqual(all.filter((file) => site.read(file) === 'new\n'), ['cl/plans/p.md']);
  assert.match((await site.run(['exec', '--', 'cat', keys[0]], { env })).output, /CODEX_HOME/);
});
