// A suggested rule allows what a person approved, and no form that forces or discards.
import { assert, assertAsked, scenario } from '../harness/index.js';

scenario('suggested rules for git cover only its everyday forms', async (site) => {
  site.askUnmatched();
  const agent = await site.agent();
  const approved = ['git push', 'git checkout one', 'git checkout two'];
  for (const command of approved) await site.approve(assertAsked(await agent.command(command)));
  site.configure((await site.json(['audit', 'suggest'])).config);
  await site.ok(['reload']);
  const decision = async (command) => (await site.explain('run_command', { command })).decision;
  for (const command of [...approved, 'git checkout three']) assert.equal(await decision(command), 'allow', command);
  for (const command of ['git push -f', 'git push origin +main', 'git checkout -- .', 'git checkout -f one'])
    assert.equal(await decision(command), 'ask', command);
});

scenario('the name of a test or a package is not taken for an action', async (site) => {
  site.askUnmatched();
  const words = [['cargo', 'test'], ['npm', 'install'], ['pytest'], ['make', 'test']];
  site.addRules(...words.map((command) => ({ effect: 'allow', command, everyday: true })));
  const decision = async (command) => (await site.explain('run_command', { command })).decision;
  for (const command of ['cargo test drop', 'npm install -D clean-css', 'pytest -k delete'])
    assert.equal(await decision(command), 'allow', command);
  for (const command of ['npm install --force', 'make test clean']) assert.equal(await decision(command), 'ask', command);
});
