// The console's filters and its history, in Chromium.
import { pageScenario, withPage } from '../harness/browser.js';
import { assert, assertDenied, assertOk, until } from '../harness/index.js';

const DEEDS = 'a.row .deed .lines > span';

const listing = (textOf) => async (expected) => {
  const same = async () => String(await textOf(DEEDS)) === String(expected);
  await until('the rows are right', same, 10_000).catch(async () => assert.deepEqual(await textOf(DEEDS), expected));
};

pageScenario('effects include what was refused, and a search reads only values', async (site) => {
  site.fullMode();
  site.addRules({ effect: 'deny', command: ['rm', 'keep.txt'] }, { effect: 'deny', command: ['make'] });
  for (const name of ['keep.txt', 'mary.txt', 'hidden.txt']) site.write(name, 'text');
  site.write('tidy.sh', 'rm hidden.txt');
  const agent = await site.agent();
  for (const command of ['rm keep.txt', 'make']) assertDenied(await agent.command(command));
  for (const command of ['rm mary.txt', 'echo "a\\b"', 'sh tidy.sh']) assertOk(await agent.command(command));
  await site.recorded('change', 2);

  await withPage(site, [], async ({ page, sees, textOf, screenshot }) => {
    const lists = listing(textOf);
    const pick = (menu, label) => page.getByLabel(menu, { exact: true }).selectOption({ label });
    await pick('Effect', 'Ran a command');
    await lists(['Ran sh tidy.sh', 'Ran echo "a\\b"', 'Ran rm mary.txt']);
    await pick('Outcome', 'Denied');
    await lists(['Tried to run make', 'Tried to run rm keep.txt']);
    await pick('Effect', 'Deleted files');
    await lists(['Tried to run rm keep.txt']);
    await pick('Outcome', 'Any outcome');
    await lists(['Ran rm mary.txt']);
    await screenshot('deletions');
    await page.getByRole('link', { name: 'every file that Postern saw deleted' }).click();
    await sees('.rows', /deleted hidden.txt.*deleted mary.txt/);

    await page.getByRole('link', { name: 'Clear' }).click();
    await sees('select', 'Effect');
    for (const [text, found] of [['MARY', ['Ran rm mary.txt']], ['"a\\b', ['Ran echo "a\\b"']], ['tool_args', []]]) {
      await page.getByRole('searchbox').fill(text);
      await page.keyboard.press('Enter');
      await lists(found);
    }
    await sees('.empty', 'No calls found');
  });
});

pageScenario('a day, a workspace, typed text and loaded rows are kept', async (site) => {
  site.fixture('fx');
  const other = site.folder('other');
  const agent = await site.agent({ run: 'long' });
  await Promise.all(Array.from({ length: 70 }, (_, n) => agent.call('fx__read', { name: `file-${n}` })));
  await site.ok(['call', 'fx__read', '{"name":"elsewhere"}'], { cwd: other });
  const { timestamp } = await site.recorded('call', 71);
  // In this zone it is about noon, so the test stays within one day.
  const behind = new Date(timestamp).getUTCHours() - 12;
  const timezoneId = `Etc/GMT${behind < 0 ? '' : '+'}${behind}`;
  const today = timestamp.slice(0, 10);

  await withPage(site, [], async ({ page, sees, hasRows, textOf, press, go, fitsPhone, screenshot }) => {
    const [day, search] = [page.getByLabel('One day'), page.getByRole('searchbox')];
    const menu = (name) => page.getByLabel(name, { exact: true });
    await hasRows(50);
    await screenshot('activity');
    await day.fill('2020-02-29');
    await sees('.empty', 'No calls found');
    assert.equal(await day.inputValue(), '2020-02-29');
    await page.getByRole('link', { name: 'Today' }).click();
    await sees('[aria-current]', 'Today');
    assert.equal(await day.inputValue(), today);
    await page.goBack();
    await sees('.empty', 'No calls found');
    assert.equal(await day.inputValue(), '2020-02-29');

    await go('activity', { workspace: other });
    await hasRows(1);
    await page.reload();
    await menu('Workspace').selectOption(site.workspace);
    await hasRows(50);
    await search.fill('file-6');
    await menu('Outcome').selectOption('ok');
    await hasRows(11);
    assert.equal(await search.inputValue(), 'file-6');
    await page.goBack();
    await hasRows(50);
    assert.equal(await menu('Outcome').inputValue(), '');

    await press('Show older calls');
    await hasRows(70);
    await search.fill('a draft');
    await page.locator('a.row').nth(65).click();
    const place = await page.evaluate('scrollY');
    assert.ok(place > 1000);
    await page.locator('dialog').getByRole('link', { name: 'long' }).click();
    await sees('h1', 'long');
    assertOk(await agent.call('fx__read', { name: 'meanwhile' }));
    await page.goBack();
    await sees('dialog', 'Called read');
    await page.goBack();
    await hasRows(71);
    assert.equal(await search.inputValue(), 'a draft');
    assert.ok(Math.abs((await page.evaluate('scrollY')) - place) < 100);
    assert.match((await textOf(DEEDS))[0], /meanwhile/);
    await fitsPhone();
    await go('runs');
    await hasRows(2);
    await fitsPhone();
    await screenshot('runs');
  }, { timezoneId });
});
