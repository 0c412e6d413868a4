// A config that is a link, and is pointed elsewhere as dotfile managers and Kubernetes do.
import fs from 'node:fs';
import path from 'node:path';
import { assert, assertDenied, assertOk, scenario, until } from '../harness/index.js';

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

// Each gives the target of `link` in the workspace, and the name that the config then gets.
const LINKS = {
  'to the file': (site) => [site.configFile, `${site.workspace}/link`],
  'to its folder': (site) => [path.dirname(site.configFile), `${site.workspace}/link/config.json`],
  'in a relative name': (site) => [site.configFile, './link'],
  'behind another link': (site) => {
    fs.symlinkSync(`${site.workspace}/link`, `${site.root}/first`);
    return [site.configFile, `${site.root}/first`];
  },
  'or the guardrails': (site) => {
    const target = site.guardrails({});
    site.env.POSTERN_GUARDRAILS = `${site.workspace}/link`;
    return [target, site.configFile];
  },
};

for (const [kind, make] of Object.entries(LINKS)) {
  scenario(`no sandbox repoints a link that names the config: ${kind}`, async (site) => {
    site.fullMode();
    // A script, so that the sandbox has to stop it, and not the rules.
    const script = site.write('try.sh', 'ln -sfn other link; mv link moved; rm link; touch "$1"');
    const sandbox = { network: true, write: [site.workspace] };
    site.configure({ mcpServers: { s: { command: 'sh', args: [script, 'server'], sandbox } } });
    const [target, name] = make(site);
    const link = `${site.workspace}/link`;
    fs.symlinkSync(target, link);
    const tries = { server: ['tools'], command: ['exec', '--', 'sh', script, 'command'], agent: ['run', '--', 'sh', script, 'agent'] };
    for (const [who, words] of Object.entries(tries)) {
      await site.run(words, { env: { POSTERN_CONFIG: name } });
      await until(`the ${who} has tried`, () => site.exists(who));
      assert.equal(fs.readlinkSync(link), target, who);
    }
  });
}
