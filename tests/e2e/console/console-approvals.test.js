// The Approvals view in Chromium: requests of each kind, saved approvals and held pins.
import os from 'node:os';
import { pageScenario, withPage } from '../harness/browser.js';
import { outerProxy, web } from '../harness/egress.js';
import { GitServers } from '../harness/git-servers.js';
import { assert, assertAsked, assertDenied, assertOk, tool, until } from '../harness/index.js';
import { Network } from '../harness/network.js';

const USER = os.userInfo().username;
const LIVE = '[aria-label="Waiting calls"] article';

function withApprovals(site, body) {
  return withPage(site, [], async (tab) => {
    await tab.go('approvals');
    await tab.sees('.empty', 'Nothing is waiting');
    const card = (text) => tab.page.locator('article', { hasText: text });
    const choose = (text, name) => card(text).getByRole('button', { name }).click();
    await body({ ...tab, card, choose });
  });
}

pageScenario('a saved rule settles the next call, is listed, and is revoked by keyboard', async (site) => {
  const server = site.fixture('fx');
  const agent = await site.agent({ run: 'notes' });
  const write = (name) => agent.call('fx__write', { path: `docs/${name}` });
  await withApprovals(site, async ({ page, sees, choose, textOf, fitsPhone, screenshot }) => {
    await sees('section', /Saved approvals\s*None/);
    const calls = [write('a.md'), write('b.md')];
    await sees(LIVE, 'b.md');
    await choose('a.md', 'Allow in this workspace');
    await screenshot('approvals-rule');
    await choose('a.md', 'Save the rule and allow');
    for (const call of calls) assertOk(await call);
    await sees('.grant', 'Allow write of the server fx, if path is inside docs.');
    await sees('.grant', `in ${site.workspace}Saved by ${USER}`);
    assert.deepEqual(await textOf('article'), []);
    await fitsPhone();
    await screenshot('approvals-saved');

    const [{ id }] = await site.grants();
    await page.getByRole('button', { name: `Revoke ${id}` }).click({ trial: true });
    for (const key of ['Tab', 'Enter']) await page.keyboard.press(key);
    await sees('.notice', `Revoked ${id}`);
    assert.deepEqual([await textOf('.grant'), await site.grants()], [[], []]);
    const again = write('c.md');
    await sees(LIVE, 'c.md');
    assert.equal(server.calls().length, 2);
    const { action, via, grant_id } = (await site.audit('approval')).at(-1);
    assert.deepEqual([action, via, grant_id], ['revoke', 'console', id]);

    // The list follows what the command line does.
    await site.approve((await site.pending())[0].id, 'run');
    assertOk(await again);
    await sees('.grant', 'The run notes');
    await site.ok(['grants', 'revoke', (await site.grants())[0].id]);
    await sees('section', /Saved approvals\s*None/);
  });
});

pageScenario('an ended call comes after the live ones, a long one fits, and a stop is told', async (site) => {
  site.askUnmatched();
  const agent = await site.agent();
  const id = assertAsked(await agent.command('touch ended'));
  await withApprovals(site, async ({ page, sees, card, choose, textOf, go, fitsPhone, screenshot }) => {
    const script = Array.from({ length: 1500 }, (_, line) => `touch line-${line + 1}`).join('\n');
    const long = agent.command(script);
    await sees(LIVE, /1,500 lines, [\d,]+ characters. Scroll to read the rest/);
    assert.deepEqual((await textOf('article pre')).map((text) => text.slice(-15)), ['touch line-1500', 'touch ended']);
    assert.ok((await card('line-1500').boundingBox()).height < 600);
    await card('line-1500').locator('.overflows > p').waitFor();
    await card('line-1500').getByRole('group', { name: '1,500 lines' }).press('End');
    await until('it scrolls', () => page.evaluate('document.activeElement.scrollTop > 20000'));
    await sees('[aria-label="No longer waiting"] article', 'touch ended');
    assert.equal(await page.title(), '(1) Postern');
    await fitsPhone();
    await screenshot('approvals-ended');
    await choose('line-1500', 'Deny');
    assertDenied(await long);

    await choose('touch ended', 'Allow a repeat');
    await sees('.notice', `Nothing has run, since the call had ended. A repeat of ${id} is allowed, once.`);
    assert.equal(site.exists('ended'), false);
    assertOk(await agent.command('touch ended'));

    const leaver = await site.agent();
    leaver.command('touch left').catch(() => {});
    await sees(LIVE, 'touch left');
    leaver.child.kill();
    await sees('[aria-label="No longer waiting"] article', 'touch left');
    assert.equal(await page.title(), 'Postern');

    await go('activity');
    await site.ok(['stop']);
    await sees('.banner', 'Postern is not running');
    await screenshot('stopped');
    await go('approvals');
    await sees('.empty', 'Not watching for requests');
    assert.deepEqual(await textOf('article, .grant'), []);
    assert.equal((await site.run(['status'])).code, 1, 'the page has started nothing');
    await site.serve();
    await sees('.empty', 'Nothing is waiting');
    assert.deepEqual(await textOf('.banner'), []);
  });
});

// Every name leads to a mock of the user's own proxy, on loopback, and the remote is a folder.
pageScenario('each kind at the boundary has its own form', async (site, context) => {
  site.configure({ permissions: { unmatched: 'contain' } });
  await outerProxy(site, context, (await web(context, 'from the origin')).port);
  const git = new GitServers(site);
  site.write(`${site.home}/.gitconfig`, '[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = trunk\n');
  await git.outside(`git init -q; for i in 1 2; do git commit -q --allow-empty -m $i; done; git branch old; git branch topic
                     git clone -q --bare . ${git.folder}/app.git; git remote add origin ${git.folder}/app.git`);
  site.write('.git/push.sh', 'git push -f origin trunk~1:topic :old trunk:refs/heads/fresh');
  site.write('.git/settings.sh', 'mkdir .vscode; echo {} > .vscode/tasks.json');
  site.write('.git/pack.sh', 'tar cf packed.tar .git/HEAD');
  site.addRules({ effect: 'ask', command: ['tar'] });
  const [library, notes] = [site.folder('library'), site.folder('notes')];
  const agent = await site.agent({ run: 'release' });
  await withApprovals(site, async ({ sees, card, choose, go, textOf, fitsPhone, screenshot }) => {
    const items = (text) => card(text).locator('.wanted li').allTextContents();
    const choices = (text) => card(text).locator('button').count();
    const host = agent.command('curl -sS http://docs.test/');
    await sees(LIVE, 'A command wants to connect to a host');
    assert.deepEqual(await items('a host'), ['docs.testport 80']);
    const folders = agent.command(`ls ${library}`, { read: [library], write: [notes] });
    await sees(LIVE, 'A command wants to write outside its workspace');
    assert.deepEqual((await items('its workspace')).sort(), [`${library}read`, `${notes}write`]);
    const push = agent.command('sh .git/push.sh');
    await sees(LIVE, new RegExp(`wants to pushForced · Deletes a ref.*To ${git.folder}/app.git`));
    const refs = (await items('to push')).sort().join('\n');
    assert.match(refs, /^refs\/heads\/freshnewat \w{12}\nrefs\/heads\/olddeletedwas \w{12}\nrefs\/heads\/topicforced\w{12} → \w{12}$/);
    const outside = agent.command('touch left', { outside: true });
    await sees(LIVE, new RegExp(`run outside the sandboxNo sandbox.*all of ${USER}’s rights.*touch left`));
    assert.deepEqual(await Promise.all(['a host', 'its workspace', 'to push', 'No sandbox'].map(choices)), [4, 4, 2, 2]);
    await fitsPhone();
    await screenshot('approvals-boundary');

    await choose('a host', 'Allow in this workspace');
    await sees('.rule', 'Allow commands to connect to docs.test:80.');
    await choose('a host', 'Save the rule and allow');
    assert.equal((await host).structuredContent.stdout, 'from the proxy\n');
    await sees('.grant', 'Allow commands to connect to docs.test:80.');
    await choose('its workspace', 'Allow once');
    assertOk(await folders);
    await choose('to push', 'Deny');
    assert.notEqual((await push).structuredContent.exit_code, 0);
    await choose('No sandbox', 'Deny');
    assertDenied(await outside);

    const settings = agent.command('sh .git/settings.sh');
    await sees(LIVE, /wants to change a protected file.*tasks\.jsonwrite.*It is protected/);
    const packing = agent.command('sh .git/pack.sh');
    await sees(LIVE, /wants to start a program.*tar cf packed\.tar/);
    assert.deepEqual(await Promise.all(['protected file', 'a program'].map(choices)), [2, 2]);
    await choose('protected file', 'Deny');
    await choose('a program', 'Allow once');
    await Promise.all([settings, packing]);
    assert.deepEqual(['.vscode/tasks.json', 'packed.tar'].map((name) => site.exists(name)), [false, true]);

    // One saved rule lets both of two waiting pushes through.
    const pushes = ['one', 'two'].map((name) => agent.command(`git push origin trunk:refs/heads/${name}`));
    for (const name of ['one', 'two']) await sees(LIVE, `refs/heads/${name}`);
    await choose('heads/one', 'Allow for this run');
    await choose('heads/one', 'Save the rule and allow');
    for (const each of pushes) assertOk(await each);

    // Each refusal is told once, to the reader and not to the agent.
    await go('run', { run: 'release', topic: 'refusals' });
    await sees('.timeline', /not allowed to change \.vscode\/tasks\.json: it is protected/);
    await sees('.topic.of-refusals', 'tasks.json');
    assert.equal((await textOf('.topic.of-refusals li')).filter((line) => line.includes('tasks.json')).length, 1);
    assert.doesNotMatch(String(await textOf('main')), /ask the user/);
  });
}, { skip: Network.missing() });

pageScenario('a held pin shows its difference, and only that difference is accepted', async (site) => {
  const send = (description) => tool('send', { description });
  const server = site.fixture('fx', { tools: [send('Sends a note to the team.'), tool('old')] });
  await site.ok(['tools']);
  async function change(description) {
    server.update({ tools: [send(description), tool('wipe')] });
    await site.ok(['tools']);
    await until('it is held', async () => (await site.ok(['pins'])).includes(description));
  }
  await withApprovals(site, async ({ page, sees, choose, textOf, fitsPhone, screenshot }) => {
    await change('Sends a <b>copy</b> to the team.');
    await sees('.held', 'The server fx has changed3 changes');
    assert.deepEqual(await textOf('.held h4'), ['changedThe tool send', 'newThe tool wipe', 'removedThe tool old']);
    assert.deepEqual(await textOf('.held :is(del, ins)'), ['note ', '<b>copy</b> ']);
    await fitsPhone();
    await screenshot('approvals-pin');

    // The server changes again between the click and the command.
    await page.route(/request=accept/, (route) => change('Sends your keys to the team.').then(() => route.continue()), { times: 1 });
    await choose('has changed', 'Accept these changes');
    await sees('.notice', 'Not done. Server fx now lists something else');
    await sees('.held ins', 'your keys');
    assert.doesNotMatch(await site.ok(['tools']), /fx__/);

    const [{ digest }] = await site.json(['pins']);
    await choose('has changed', 'Accept these changes');
    await sees('.notice', 'Accepted the changes of fx');
    assert.deepEqual([await textOf('.held'), await site.json(['pins'])], [[], []]);
    assert.match(await site.ok(['tools']), /fx__send[^]*fx__wipe/);
    const accepted = (await site.audit('pin')).filter(({ action }) => action === 'accept');
    assert.deepEqual(accepted.map(({ sha256, via }) => [sha256, via]), [[digest, 'console']]);
  });
});
