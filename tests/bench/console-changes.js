// How long the console takes to show a run with 100,000 changes, beside `postern changes`.
import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';
import { Console } from '../e2e/harness/console.js';
import { Site } from '../e2e/harness/site.js';
import { median, printTable } from './contenders.js';

const [FOLDERS, FILES] = [100, 1000];
const ROUNDS = 3;

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

const site = new Site();
const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
const browser = await chromium.launch({ executablePath, args: ['--disable-gpu'] });
try {
  site.fullMode();
  site.configure({ timeouts: { call: 600 } });
  for (let i = 0; i < FOLDERS; i++) {
    const command = `mkdir d${i}; for file in $(seq ${FILES}); do echo $file > d${i}/f$file; done`;
    await site.ok(['exec', '--run', 'large', '--', command]);
  }
  await Console.with(site, [], async (web) => {
    const page = await browser.newPage({ locale: 'en-GB' });
    await page.goto(web.link);
    await page.getByText('Log verified').waitFor({ timeout: 120_000 });
    const view = `${web.url.origin}/#changes?${new URLSearchParams({ run: 'large', workspace: site.workspace })}`;
    const times = {};
    const measure = async (name, work) => (times[name] ??= []).push(await timed(work));
    // Playwright's own waiting looks only every half second.
    const shown = (selector) =>
      page.evaluate(async (wanted) => {
        while (!globalThis.document.querySelector(wanted)) await new Promise((resolve) => setTimeout(resolve, 5));
      }, selector);
    for (let round = 0; round < ROUNDS; round++) {
      await page.goto(`${web.url.origin}/#proof`);
      await measure('`postern changes`', () => site.ok(['changes', 'large']));
      await measure('The tree and the first differences', () => page.goto(view).then(() => shown('.diff')));
      await page.getByText('100,000 created').waitFor();
    }
    printTable([['100,000 changes', 'ms'], ...Object.entries(times).map(([name, all]) => [name, median(all).toFixed(0)])]);
  });
} finally {
  await browser.close();
  await site.close();
}
