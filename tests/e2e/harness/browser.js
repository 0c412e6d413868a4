// The console's page in headless Chromium. The tests of one file share a browser.
//
//   pageScenario('a call is listed', async (site) => {
//     await withPage(site, [], async ({ page, sees, go }) => {
//       await go('runs');
//       await sees('a.row', '1 call');
//     });
//   });
import path from 'node:path';
import { after } from 'node:test';
import { launchChromium, noBrowser } from './chromium.js';
import { Console } from './console.js';
import { assert, scenario, until } from './index.js';

const DESKTOP = { width: 1280, height: 800 };
const PHONE = { width: 375, height: 700 };

export { noBrowser };

let launched;
after(async () => (await launched)?.close());

export const pageScenario = (name, body, options = {}) =>
  scenario(name, body, { timeout: 180_000, ...options, skip: noBrowser || options.skip });

// Opens a console's link in a browser profile of its own. `options` are Playwright's, for a context.
export async function openPage(web, options = {}) {
  launched ??= launchChromium();
  const page = await (await launched).newPage({ locale: 'en-GB', viewport: DESKTOP, ...options });
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.stack));
  // A refused or broken request is for the page to explain, and is no fault of its code.
  page.on('console', (message) => {
    if (!message.text().startsWith('Failed to load resource')) faults.push(message.text());
  });
  page.on('request', (request) => {
    if (new URL(request.url()).origin !== web.url.origin) faults.push(request.url());
  });
  await page.goto(web.link);

  const textOf = (selector) => page.locator(selector).allTextContents();
  const sees = (selector, text) =>
    page
      .locator(selector, { hasText: text })
      .first()
      .waitFor()
      .catch(async () => assert.fail(`no ${selector} has ${text}:\n${await textOf('body')}\n${faults}`));
  const hasRows = (count) =>
    until(`${count} rows show`, async () => (await page.locator('a.row').count()) === count);
  const go = (view, settings = {}) =>
    page.goto(`${web.url.origin}/#${view}?${new URLSearchParams(settings)}`);
  const press = (name) => page.getByRole('button', { name }).click();

  // Fails if the page, or anything that `selector` finds, is too wide for a phone.
  async function fitsPhone(selector = 'nav, .row, .card') {
    await page.setViewportSize(PHONE);
    const tooWide = await page
      .locator(`html, ${selector}`)
      .evaluateAll((all) => all.filter((e) => e.scrollWidth > e.clientWidth + 1).map((e) => e.textContent));
    assert.deepEqual(tooWide, []);
    await page.setViewportSize(DESKTOP);
  }

  // With POSTERN_SCREENSHOTS=FOLDER, saves the view there in both themes and at a phone's width.
  async function screenshot(name) {
    const folder = process.env.POSTERN_SCREENSHOTS;
    if (!folder) return;
    const looks = [['dark', 'dark', DESKTOP], ['phone', 'light', PHONE], ['light', 'light', DESKTOP]];
    for (const [look, colorScheme, size] of looks) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize(size);
      await page.screenshot({ path: path.join(folder, `${name}-${look}.png`), fullPage: true, animations: 'disabled' });
    }
  }

  return { web, page, faults, textOf, sees, hasRows, go, press, fitsPhone, screenshot };
}

// Runs `body` with a page of `postern console ARGS`. An error in the page's scripts fails the test.
export function withPage(site, args, body, options) {
  return Console.with(site, args, async (web) => {
    const tab = await openPage(web, options);
    try {
      await body(tab);
      assert.deepEqual(tab.faults, []);
    } finally {
      await tab.page.close();
    }
  });
}
