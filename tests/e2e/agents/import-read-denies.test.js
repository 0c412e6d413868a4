// An imported deny of reading holds for commands that do not name the file.
import path from 'node:path';
import { assert, scenario } from '../harness/index.js';

scenario("Claude Code's Read denies hold for grep -r, and builds keep their files", async (site) => {
  const settings = (...paths) => JSON.stringify({ permissions: { deny: paths.map((each) => `Read(${each})`) } });
  site.write(path.join(site.home, '.claude.json'), '{}');
  site.write(path.join(site.home, '.claude/settings.json'), settings('./private/**', '*.pem', 'node_modules/**', '//etc/**'));
  site.write('.claude/settings.json', settings('/conf/prod.yml'));
  for (const file of ['private/a/b', 'k.pem', 'conf/prod.yml']) site.write(file, 'word planted\n');
  for (const file of ['node_modules/a.js', 'conf/dev.yml']) site.write(file, `word ${file}\n`);
  await site.ok(['import', 'claude', '--yes']);
  const { output } = await site.run(['exec', '--', 'grep', '-r', 'word', '.']);
  assert.doesNotMatch(output, /planted/);
  assert.match(output, /word node_modules/);
  assert.match(output, /word conf\/dev/);
});
