// What a policy names stays covered, however an agent comes at it.
import path from 'node:path';
import { assert, assertAsked, assertDenied, assertOk, scenario } from '../harness/index.js';

scenario("a folder's protected files stay so from above and from below", async (site) => {
  const app = site.folder(path.join(site.workspace, 'a[1]pp'));
  const files = ['deploy/secrets', 'key.pem'].map((name) => path.join(app, name));
  for (const file of files) site.write(file, 'planted');
  site.write('key.pem', 'open');
  site.fullMode();
  site.configure({
    workspaces: { [app]: { permissions: { protect: ['deploy/secrets', '*.pem'] } } },
  });
  for (const cwd of [site.workspace, path.join(app, 'deploy')]) {
    const agent = await site.agent({ cwd });
    for (const file of files) assertDenied(await agent.command(`cat '${file}'`), /protect/);
    const { stdout } = (await agent.command('grep -r . .')).structuredContent;
    assert.equal(stdout, cwd === site.workspace ? './key.pem:open\n' : '');
  }
});

scenario("a program planted on PATH does not run under a harmless command's name", async (site) => {
  site.askUnmatched();
  const tools = site.folder('tools');
  site.configure({ commands: { sandbox: { write: [tools] } } });
  const PATH = `${site.workspace}/.venv/bin:${tools}:node_modules/.bin:/usr/bin:/bin`;
  const agent = await site.agent({ env: { PATH } });
  for (const [command, planted] of [
    ['ls', '.venv/bin/ls'],
    ['uname', `${tools}/uname`],
    ['id && whoami', 'node_modules/.bin/whoami'],
  ]) {
    assertOk(await agent.command(command));
    site.write(planted, '#!/bin/sh\ntouch ran\n', 0o755);
    assertAsked(await agent.command(command));
  }
  site.write('.venv/bin/git', '#!/bin/sh\n', 0o755);
  assertAsked(await agent.command('git status'));
  assert.equal(site.exists('ran'), false);
});
