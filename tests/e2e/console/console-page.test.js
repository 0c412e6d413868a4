// The console's page in headless Chromium, over real calls to the official filesystem server.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { pageScenario, withPage } from '../harness/browser.js';
import { tamper } from '../harness/console.js';
import {
  assert,
  assertDenied,
  assertOk,
  officialServer,
} from '../harness/index.js';

const USER = os.userInfo().username;
const HOSTILE = '=1+1 "a"\n<script>window.owned = 1</script><img src=x> \u202egnp.exe\u001b[2J';
const AS_SHOWN = HOSTILE.replace('\u202e', '\\u{202e}').replace('\u001b', '\\u{1b}');

async function approveInPage(site, agent, { page, sees, press }) {
  await page.keyboard.press('3');
  await sees('.empty', 'Nothing is waiting');

  const args = { path: path.join(site.workspace, 'docs/a.md'), content: HOSTILE };
  const write = agent.call('files__write_file', args, { 'postern/intent': '<b>Write it up</b>' });
  assert.equal(await page.locator('article pre').nth(1).textContent(), AS_SHOWN);
  assert.equal(await page.title(), '(1) Postern');
  await press('Allow in this workspace');
  const rule = await page.locator('.rule pre').textContent();
  await sees('.rule', 'Allow write_file of the server files, if path is inside docs.');
  assert.deepEqual(await site.grants(), []);
  await press('Save the rule and allow');
  assertOk(await write);
  assert.deepEqual((await site.grants())[0].rule, JSON.parse(rule));
  await sees('.notice', 'You can revoke it below');

  const [refused, allowed] = ['rm keep.txt', 'rm old.txt'];
  const denial = agent.call('run_command', { command: refused });
  await sees('article', refused);
  assert.deepEqual(await page.locator('article button').allTextContents(), ['Allow once', 'Deny']);
  const deletion = agent.call('run_command', { command: allowed });
  await sees('article', allowed);
  // The second request takes the first one's place, and a click at that moment must not reach it.
  await page.evaluate(`new MutationObserver((_, observer) => {
    observer.disconnect();
    document.querySelector('article .primary').click();
  }).observe(document.querySelector('.requests'), { childList: true })`);
  await page.getByRole('button', { name: 'Deny' }).first().click();
  assertDenied(await denial);
  await page.locator('article', { hasText: refused }).waitFor({ state: 'detached' });
  await page.getByRole('button', { name: 'Allow once' }).click({ trial: true });
  assert.equal((await site.pending()).length, 1);

  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  assertOk(await deletion);
  assert.deepEqual([site.exists('keep.txt'), site.exists('old.txt')], [true, false]);
}

async function investigate(site, { page, sees, hasRows }) {
  await page.keyboard.press('1');
  await hasRows(5);
  await sees('.chart:has-text("Calls") .figure', /^5$/);
  await sees('.chart:has-text("Refused") .figure', /^2$/);
  await sees('.chart:has-text("latency") .figure', /\d/);

  await page.getByLabel('Effect').selectOption('file_delete');
  await hasRows(1);
  await sees('a.row', new RegExp(`rm old.txt.*Done${USER}approved in the console`));
  await page.getByRole('button', { name: 'Export' }).click();
  const download = page.waitForEvent('download');
  await page.keyboard.press('Enter');
  assert.equal(
    fs.readFileSync(await (await download).path(), 'utf8'),
    await site.ok(['audit', 'export', '--format=csv', '--effect=file_delete', '--event=call']),
  );
  await page.goBack();
  await hasRows(5);

  await page.keyboard.press('/');
  await page.keyboard.type('=1+1 "A"\n');
  await hasRows(1);
  for (const key of ['Escape', 'j', 'Enter']) await page.keyboard.press(key);
  await sees('.headline', 'Called write_file on docs/a.md');
  await sees('.decision', new RegExp(`Allowed by ${USER}.*saved a rule.*<b>Write it up</b>`));
  assert.equal(await page.locator('.arguments pre').nth(1).textContent(), AS_SHOWN);
  assert.equal(await page.locator('main b, dialog :is(script, img, b)').count(), 0);
  assert.equal(await page.evaluate('window.owned'), undefined);
  await page.reload();

  await page.locator('dialog').getByRole('link', { name: 'tidy-up' }).click();
  await sees('h1', 'tidy-up');
  await sees('.timeline', /run began.*Looked at keep.txt.*\.env.*denied the request.*rm old.txt/);
  await page.locator('a.row.call').first().click();
  await sees('.arguments', '12345678901234567890');
  await page.keyboard.press('Escape');
  await page.keyboard.press('2');
  await sees('a.row.run', /tidy-up.*5 calls.*2 refused/);
}

async function traceGrant(site, agent, { page, sees }) {
  const args = { path: path.join(site.workspace, 'docs/c.md'), content: 'more' };
  await page.keyboard.press('1');
  assertOk(await agent.call('files__write_file', args));
  await page.locator('a.row', { hasText: 'by a saved approval' }).click();
  await sees('section:has-text("Related")', `${USER} approved the request to call write_file for this workspace`);
  await page.keyboard.press('Escape');
}

pageScenario(
  'a person approves calls, and then finds what was done, by whom and why',
  async (site) => {
    site.askUnmatched();
    site.configure({ mcpServers: { files: officialServer('filesystem', '${workspace}') } });
    const [kept] = ['keep.txt', 'old.txt', 'docs/b.md'].map((name) => site.write(name, 'text'));
    const agent = await site.agent({ run: 'tidy-up' });
    const read = `{"name":"files__read_text_file","arguments":{"path":${JSON.stringify(kept)},"n":12345678901234567890}}`;
    await agent.exchange(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${read}}`);
    assertDenied(await agent.call('files__read_text_file', { path: site.write('.env', 'A=1') }));

    await withPage(site, [], async (browser) => {
      const { web, page, sees } = browser;
      await browser.hasRows(2);
      assert.equal(page.url(), `${web.url.origin}/`);
      await approveInPage(site, agent, browser);
      await investigate(site, browser);
      await traceGrant(site, agent, browser);
      await browser.fitsPhone();

      await browser.go('proof');
      await sees('.proof', 'The log is whole');
      await sees('.proof', (await site.ok(['audit', 'key'])).trim());
      const background = () =>
        page.evaluate('getComputedStyle(document.documentElement).background');
      const light = await background();
      await page.emulateMedia({ colorScheme: 'dark' });
      assert.notEqual(await background(), light);
      await page.keyboard.press('t');
      assert.equal(await background(), light);

      await site.ok(['stop']);
      tamper(site, 'rm old.txt', 'ls old.txt');
      await page.getByRole('button', { name: 'Verify again' }).click();
      await sees('aside', /Log not verified.*from record \d+/);
    });
  },
);
