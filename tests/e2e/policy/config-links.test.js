// A config that is a link, and is pointed elsewhere as dotfile managers and Kubernetes do.
import fs from 'node:fs';
import { assert, assertDenied, assertOk, scenario } from '../harness/index.js';

scenario('a reload follows a link that was pointed elsewhere, but not to an empty file', async (site) => {
  const point = (name, content) => {
    const target = site.write(`../${name}`, content);
    fs.rmSync(site.configFile, { force: true });
    fs.symlinkSync(target, site.configFile);
  };
  site.write('secret.txt', 'planted');
  point('one.json', JSON.stringify(site.config));
  const agent = await site.agent();
  assertOk(await agent.command('cat secret.txt'));

  point('two.json', JSON.stringify({ ...site.config, permissions: { protect: ['secret.txt'] } }));
  assert.match((await site.run(['tools'])).output, /two\.json; run `postern reload`/);
  assert.match(await site.ok(['reload']), /two\.json/);
  assertDenied(await agent.command('cat secret.txt'));
  await site.ok(['tools']);

  point('three.json', '');
  assert.match((await site.run(['reload'])).output, /three\.json, which is empty/);
  assertDenied(await agent.command('cat secret.txt'));
});
