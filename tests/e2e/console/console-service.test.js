// The console of the system service, with several users and approvers.
import { pageScenario, withPage } from '../harness/browser.js';
import { assert, assertAsked, assertDenied, assertOk, tool, until } from '../harness/index.js';
import { NEEDS_USERS, Service } from '../harness/service.js';

const BOTH = ['postern-approvers', 'postern-auditors'];

pageScenario('approvers decide, revoke and accept for every user, and an auditor only reads', async (site) => {
  const service = new Service(site);
  const [ann, bob] = [service.user('ann'), service.user('bob')];
  const [lea, max] = [service.user('lea', ...BOTH), service.user('max', ...BOTH)];
  const eve = service.user('eve', 'postern-auditors');
  const server = service.fixture('fx');
  await service.start();
  const [anns, bobs] = [await ann.agent(), await bob.agent()];
  const write = (agent, name) => agent.call('fx__write', { path: `docs/${name}` });
  const choose = ({ page }, text, name) =>
    page.locator('article, .grant', { hasText: text }).getByRole('button', { name }).click();
  const watching = async (tab) => {
    await tab.go('approvals');
    await tab.sees('.empty', 'Nothing is waiting');
  };
  const refusal = await ann.run(['console']);
  assert.deepEqual([refusal.code, refusal.stdout], [1, '']);

  await withPage(eve, [], async (auditor) => {
    await auditor.go('approvals');
    await auditor.sees('.banner', 'This page cannot decide calls');
    await ann.ok(['deny', assertAsked(await write(anns, 'unseen'))]);

    await withPage(lea, [], (leas) => withPage(max, [], async (maxs) => {
      await Promise.all([leas, maxs].map(watching));
      const calls = [write(anns, 'a'), write(bobs, 'b')];
      for (const tab of [leas, maxs]) for (const name of ['ann', 'bob']) await tab.sees('article', `for ${name}`);
      await choose(leas, 'for ann', 'Allow in this workspace');
      await choose(leas, 'for ann', 'Save the rule and allow');
      assertOk(await calls[0]);
      await maxs.sees('.grant', `Every run of ann in ${ann.workspace}Saved by lea`);
      assert.equal((await maxs.textOf('article')).length, 1, 'the rule is not bob’s');
      await choose(maxs, 'for bob', 'Deny');
      assertDenied(await calls[1]);

      assertOk(await write(anns, 'c'));
      await choose(maxs, 'of ann', 'Revoke');
      await leas.sees('section', /Saved approvals\s*None/);
      const again = write(anns, 'd');
      await choose(leas, 'for ann', 'Deny');
      assertDenied(await again);

      server.update({ tools: [tool('read', { description: 'Reads more.' })] });
      await bob.ok(['tools']);
      await until('it is held', async () => (await bob.json(['pins'])).length);
      await choose(leas, `${bob.workspace}, for bob`, 'Accept');
      await leas.sees('.notice', 'Accepted');
      assert.deepEqual(await bob.json(['pins']), []);
    }));

    assert.deepEqual(await auditor.textOf('article, .grant'), []);
    await auditor.go('activity', { approver: 'lea', status: 'ok' });
    await auditor.sees('a.row', 'lea');
  });

  const lines = (await eve.ok(['audit', 'export'])).trim().split('\n').map((line) => JSON.parse(line));
  const byConsole = lines.filter(({ via }) => via === 'console').map(({ action, approver, user }) => `${approver} ${action} ${user}`);
  assert.deepEqual(byConsole, ['lea approve ann', 'max deny bob', 'max revoke ann', 'lea deny ann', 'lea accept bob']);
}, NEEDS_USERS);
