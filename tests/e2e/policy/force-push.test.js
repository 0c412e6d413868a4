// The manual's own force-push rule, and grants for git. Commands are only explained, never run.
import { assert, assertAsked, assertOk, scenario } from '../harness/index.js';
import { pages } from '../harness/manual.js';

const RULE = /"effect": "deny",\s+"command": \["git", "push"\],\s+"anyArg": \["-f"[^\]]*\]/g;

const FORCED = [
  'git push -f',
  'git push -uf origin main',
  'git push origin main --force',
  'git push origin +main',
  'git push origin topic +HEAD:main',
  'git push origin -- "+refs/heads/*:refs/heads/*"',
  'git push --force-with-lease',
  'git push --force-with-lease=main:abc origin main',
  'git push --force-w',
  'git push --mirror',
  'git -C sub push origin +main',
  'git -c remote.origin.push=+HEAD push',
  'sh -c "git push origin +main"',
];
const PLAIN = ['git push -u origin ui-fix', 'git push --follow-tags', 'git push origin c++'];

async function decisions(site, commands) {
  const found = [];
  for (const command of commands)
    found.push(`${command}: ${(await site.explain('run_command', { command })).decision}`);
  return found;
}

const assertAll = async (site, commands, decision) =>
  assert.deepEqual(await decisions(site, commands), commands.map((each) => `${each}: ${decision}`));

scenario("the manual's force-push rule catches every way to force, and no other push", async (site) => {
  const rules = pages()
    .flatMap(({ text }) => text.match(RULE) ?? [])
    .map((text) => JSON.stringify(JSON.parse(`{${text}}`)));
  assert.ok(rules.length >= 3);
  site.fullMode();
  for (const rule of new Set(rules)) {
    site.configure({ permissions: { rules: [JSON.parse(rule)] } });
    await assertAll(site, FORCED, 'deny');
    await assertAll(site, PLAIN, 'allow');
  }
});

scenario('a deny of --delete catches every way to delete a remote branch', async (site) => {
  site.fullMode();
  site.addRules({ effect: 'deny', command: ['git', 'push', '--delete'] });
  await assertAll(site, ['git push -d origin a', 'git push origin :a', 'git push --prune origin'], 'deny');
  await assertAll(site, ['git push origin a:b', 'git push --dry-run'], 'allow');
});

scenario('a grant for a plain push covers no forced one, and none can be saved', async (site) => {
  site.configure({ permissions: { unmatched: 'ask' } });
  const agent = await site.agent();
  await site.approve(assertAsked(await agent.call('run_command', { command: PLAIN[0] })), 'workspace');
  await assertAll(site, PLAIN, 'allow');
  await assertAll(site, FORCED, 'ask');
  const id = assertAsked(await agent.call('run_command', { command: FORCED[0] }));
  const { code, output } = await site.run(['approve', id, '--for', 'workspace', '--yes']);
  assert.equal(code, 1);
  assert.match(output, /only be approved once/);
});

scenario("a tool's grant covers no call that is forced", async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  await site.approve(assertAsked(await agent.call('fx__write', { n: 1 })), 'workspace');
  assertOk(await agent.call('fx__write', { n: 2, force: false }));
  for (const args of [{ force: true }, { forcePush: true }, { options: { overwrite: true } }])
    assertAsked(await agent.call('fx__write', args));
});
