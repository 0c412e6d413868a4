// The console on a log of a million records, beside the command line. A store is costly to make, so
// it is kept in the build folder.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { Console } from '../e2e/harness/console.js';
import { launchChromium } from '../e2e/harness/chromium.js';
import { BUILD, Site } from '../e2e/harness/index.js';

const CALLS = 900_000;
const BUSY = 100_000;
const ROWS = 50;
const ROUNDS = 3;
const STATE = path.join(BUILD, 'bench-console');
const QUERIES = [
  {},
  { tool: 'search' },
  { status: 'timeout' },
  { effect: 'file_delete' },
  { run: 'run-77' },
  { contains: 'file77.c' },
];

function makeStore() {
  if (fs.existsSync(STATE)) return;
  const partial = `${STATE}.partial`;
  fs.rmSync(partial, { recursive: true, force: true });
  fs.mkdirSync(`${partial}/store`, { recursive: true, mode: 0o700 });
  execFileSync(path.join(BUILD, 'tests/auditd-fill'), [`${partial}/store`, CALLS, 1000, BUSY]);
  fs.renameSync(partial, STATE);
}

function timeCommand(query) {
  const all = { event: 'call', sort: 'newest', limit: ROWS, ...query };
  const words = Object.entries(all).map(([name, value]) => `--${name}=${value}`);
  const start = performance.now();
  execFileSync(path.join(BUILD, 'bin/postern'), ['audit', 'export', '--state-dir', STATE, ...words]);
  return performance.now() - start;
}

// From a change of the address until each selector in turn finds something, by the page's clock.
async function timePage(page, view, settings, selectors) {
  await page.evaluate('location.hash = "#proof"');
  await page.waitForTimeout(200);
  const hash = `#${view}?${new URLSearchParams(settings)}`;
  return page.evaluate(`(async () => {
    const start = performance.now(), times = [];
    location.hash = ${JSON.stringify(hash)};
    for (const selector of ${JSON.stringify(selectors)}) {
      while (!document.querySelector(selector))
        await new Promise((resolve) => new MutationObserver((_, self) => resolve(self.disconnect()))
          .observe(document.body, { childList: true, subtree: true }));
      times.push(performance.now() - start);
    }
    return times;
  })()`);
}

async function leastOf(measure) {
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) rounds.push(await measure());
  return rounds[0].map((_, column) => Math.min(...rounds.map((times) => times[column])));
}

const printRow = (name, ...cells) =>
  console.log(name.padEnd(26) + cells.map((cell) => (cell.toFixed?.(1) ?? cell).padStart(14)).join(''));

async function measure(page) {
  printRow(`${ROWS} rows, ms, least of ${ROUNDS}`, 'command line', 'the page', 'ratio');
  for (const query of QUERIES) {
    const { contains, ...rest } = query;
    const settings = { range: 'all', ...rest, ...(contains && { text: contains }) };
    const [command, rows] = await leastOf(async () => [
      timeCommand(query),
      ...(await timePage(page, 'activity', settings, ['.rows:not([aria-busy]) a.row.call'])),
    ]);
    printRow(Object.entries(query).flat().join(' ') || 'the newest calls', command, rows, rows / command);
  }
  printRow('\nA run’s page, ms', 'first cards', 'all counted');
  const counted = '.subtitle .badges > :first-child:not(.counting)';
  for (const run of ['run-77', 'busy'])
    printRow(run, ...(await leastOf(() => timePage(page, 'run', { run, workspace: '/srv/app' }, ['.topic', counted]))));
}

makeStore();
const site = new Site();
const browser = await launchChromium();
try {
  await Console.with(site, ['--read-only', '--state-dir', STATE], async (web) => {
    const page = await browser.newPage();
    await page.goto(web.link);
    await measure(page);
  });
  console.log(`\nThe page was verifying the log meanwhile. Load average ${os.loadavg()[0].toFixed(1)}`);
} finally {
  await browser.close();
  await site.close();
}
