// Copies of a log in the console: they open as they are, and each fault is marked in its place.
// SEED picks other places.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { pageScenario, withPage } from '../harness/browser.js';
import { Console } from '../harness/console.js';
import { assert, scenario, until } from '../harness/index.js';
import { Network } from '../harness/network.js';
import { seeded } from '../harness/random.js';
import { markOf } from '../harness/second-verifier.js';

const { below } = seeded(Number(process.env.SEED ?? 1));
const PAGE = 4096;
const SQL = `import json, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
    db.execute("DROP TRIGGER " + name)
print(json.dumps([db.execute(each).fetchall() for each in sys.argv[2:]]))`;
const sql = (file, ...statements) => JSON.parse(execFileSync('python3', ['-c', SQL, file, ...statements]));
const parsed = (output) => output.trim().split('\n').map((line) => JSON.parse(line));
const range = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);

// Returns the records of the calls, whose arguments are note-0, note-1 and so on.
async function makeCalls(site, count, options = {}) {
  const agent = await site.agent(options);
  for (let n = 0; n < count; n++) await agent.call('fx__read', { note: `note-${n}` });
  await site.ok(['stop'], options);
  return parsed(await site.ok(['audit', 'export', '--event=call'], options));
}

function copyOf(site, name, files = ['audit.db']) {
  const folder = site.folder(name);
  for (const file of files) fs.copyFileSync(path.join(site.state, 'store', file), path.join(folder, file));
  return folder;
}

const contentOf = (folder) =>
  fs.readdirSync(folder).map((name) => [name, createHash('sha256').update(fs.readFileSync(path.join(folder, name))).digest('hex')]);

pageScenario('a copied store opens in every shape, and is left as it is', async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  const agent = await site.agent();
  await agent.call('fx__read');
  // Copied in use: the newest records are in the WAL alone, and a call has no end.
  agent.call('fx__write', { gate: 'never' }).catch(() => {});
  await until('the server has it', () => server.calls().length === 2);
  await site.recorded('call');
  const all = fs.readdirSync(path.join(site.state, 'store'));
  const inUse = [copyOf(site, 'whole/store', all), copyOf(site, 'no-shm/store', all.filter((name) => !name.endsWith('-shm')))];
  // After a stop audit.db has everything, though a console still reads it.
  await Console.with(site, [], async (web) => {
    await web.signIn();
    await web.json('/api/records');
    await site.ok(['stop']);
  });
  const noWal = copyOf(site, 'no-wal/store', all.filter((name) => !name.endsWith('-wal')));
  const [locked, bare, renamed] = ['locked/store', 'bare', 'renamed'].map((name) => copyOf(site, name));
  fs.renameSync(`${renamed}/audit.db`, `${renamed}/case-7.db`);
  fs.chmodSync(locked, 0o555);
  const asState = (folder) => [folder, ['--read-only', '--state-dir', path.dirname(folder)]];
  const shapes = [...[...inUse, noWal, locked].map(asState), [bare, ['--read-only', '--state-dir', bare]], [renamed, ['--from', `${renamed}/case-7.db`]]];

  for (const [folder, args] of shapes) {
    const before = contentOf(folder);
    await Console.with(site, args, async (web) => {
      await web.signIn();
      assert.equal((await web.json('/api/records?event=call&tool=read')).records.length, 1, folder);
      assert.equal((await web.json('/api/verify', 'POST')).problem, undefined, folder);
      const { ticket } = await web.json('/api/export?format=jsonl&event=call&tool=read', 'POST');
      assert.equal(parsed((await web.send(`/download?ticket=${ticket}`)).body).length, 1, folder);
    });
    assert.deepEqual(contentOf(folder), before, folder);
  }
  fs.chmodSync(locked, 0o755);

  await withPage(site, ['--from', bare], async ({ sees, hasRows, go, textOf }) => {
    await hasRows(2);
    await sees('aside', 'Log verified');
    await go('approvals');
    await sees('.empty', 'This console was started with --read-only');
    assert.deepEqual(await textOf('.banner'), [`Read-only: ${bare}`]);
  });
  assert.equal((await site.run(['status'])).code, 1, 'no supervisor was started');
});

pageScenario('records that were deleted, edited or cut short are marked, and hide no other', async (site) => {
  site.fixture('fx');
  const calls = await makeCalls(site, 9);
  const [first, , edited, , cut, , gone, goneToo] = calls.map(({ seq }) => seq);
  const folder = copyOf(site, 'copy');
  sql(`${folder}/audit.db`,
    'DELETE FROM records WHERE seq <= 2',
    `UPDATE records SET line = replace(line, 'note-2', 'harmless') WHERE seq = ${edited}`,
    `UPDATE records SET line = substr(line, 1, 150) WHERE seq = ${cut}`,
    `DELETE FROM records WHERE seq BETWEEN ${gone} AND ${goneToo}`);
  assert.ok(first > 2);

  await withPage(site, ['--from', folder], async ({ page, sees, hasRows, go, press, textOf, fitsPhone, screenshot }) => {
    const marks = ['Records 1 to 2 were deleted', `Record ${edited} was altered`, `Record ${cut} was cut short`, `Records ${gone} to ${goneToo} were deleted`];
    const order = () => page.locator('a.row').evaluateAll((rows) => rows.map((row) => Number(row.dataset.seq) || row.querySelector('.lines span').textContent));
    await hasRows(9);
    const [a, b, , c, , d, , , e] = calls.map(({ seq }) => seq);
    assert.deepEqual(await order(), [e, marks[3], d, marks[2], c, marks[1], b, a, marks[0]]);
    await sees('.banner', 'The log was tampered with');
    assert.doesNotMatch((await textOf('body'))[0], /Retention/);
    await fitsPhone();
    await screenshot('tampered');

    const download = async (act) => (await Promise.all([page.waitForEvent('download'), act()]))[0];
    await press('Export');
    assert.ok(await (await download(() => press('JSON Lines'))).failure());
    await sees('.banner', new RegExp(`The export failed, and no file was saved.*${edited}.*cannot be read`));
    await screenshot('export-failed');
    const partial = await download(() => press('Save what can be read'));
    assert.match(partial.suggestedFilename(), /-incomplete\.jsonl$/);
    assert.deepEqual(parsed(fs.readFileSync(await partial.path(), 'utf8')).map(({ seq }) => seq), [a, b, c, d, e]);

    await page.locator('a.row', { hasText: marks[1] }).press('Enter');
    await sees('.altered', '"note":"harmless"');
    await sees('[aria-label="Every fault"]', new RegExp(marks.join('.*')));
    await fitsPhone();
    await screenshot('integrity-tampered');
    await go('runs');
    await page.getByRole('link', { name: 'Go to record 1' }).click();
    await sees('[aria-label="Where it stands"]', marks[0]);
    await sees('[aria-label="Where it stands"] [data-seq="3"]', '');
  });
});

pageScenario('an edit that has its hash put right, and a cut that poses as retention, show too', async (site) => {
  site.fixture('fx');
  const calls = await makeCalls(site, 3);
  const lines = (await site.ok(['audit', 'export'])).split('\n');
  const { seq } = calls[1];
  const forgeries = [
    ['note-1', 'harmless', 'a.row:has-text("harmless")', 'May be altered'],
    [/"timestamp":"[^"]*"/, '"timestamp":"never"', 'a.row.damage', `Record ${seq} cannot be shown`],
  ];
  for (const [index, [from, to, row, words]] of forgeries.entries()) {
    const [folder, forged] = [copyOf(site, `forged-${index}`), lines[seq - 1].replace(from, to)];
    sql(`${folder}/audit.db`, `UPDATE records SET line = '${forged}', mark = 0x${markOf(forged)} WHERE seq = ${seq}`);
    await withPage(site, ['--from', folder], async ({ sees, hasRows }) => {
      await hasRows(3);
      await sees(row, words);
    });
  }
  const posed = copyOf(site, 'posed');
  sql(`${posed}/audit.db`, 'UPDATE head SET pruned = 2, pruned_edge = randomblob(32)', 'DELETE FROM records WHERE seq <= 2');
  await withPage(site, ['--from', posed], async ({ sees, hasRows, textOf }) => {
    await hasRows(3);
    await sees('.notice', /Tampering: the records from before .* were deleted/);
    assert.doesNotMatch((await textOf('main'))[0], /Retention/);
  });
});

pageScenario('what Postern pruned is retention, and a bad page is damage', async (site) => {
  site.fixture('fx');
  site.configure({ audit: { retentionBytes: 2 ** 20 } });
  const agent = await site.agent();
  await Promise.all(range(1, 600).map((n) => agent.call('fx__read', { n })));
  await site.recorded('retention');
  await makeCalls(site, 12);
  const folder = copyOf(site, 'copy');
  await withPage(site, ['--from', folder], async ({ sees, textOf }) => {
    await sees('.notice', 'Retention has pruned the records from before');
    await sees('aside', 'Log verified');
    assert.doesNotMatch((await textOf('body'))[0], /tamper/i);
  });

  const file = fs.readFileSync(`${folder}/audit.db`);
  const [pages] = sql(`${folder}/audit.db`, "SELECT pageno FROM dbstat WHERE name = 'records' AND pagetype = 'leaf'");
  const [page] = pages.find(([each]) => file.subarray((each - 1) * PAGE, each * PAGE).includes('"note-5"'));
  fs.writeFileSync(`${folder}/audit.db`, file.fill(0, (page - 1) * PAGE, page * PAGE));
  await withPage(site, ['--from', folder], async ({ sees, textOf }) => {
    await sees('.rows', /note-11.*cannot be readThe file is damaged here.*note-0/);
    await sees('.banner', 'The log is damaged');
    assert.doesNotMatch((await textOf('body'))[0], /tamper/i);
  });
});

// What a listing says of each seq, through all of its slices.
async function listed(web, sort, limit) {
  const [cursor, said] = [sort === 'newest' ? 'before' : 'after', []];
  for (let next = ''; next !== undefined;) {
    const slice = await web.json(`/api/records?marks=1&sort=${sort}&limit=${limit}${next === '' ? '' : `&${cursor}=${next}`}`);
    for (const { event, seq, last, fault } of slice.records) {
      const each = event === 'damage' ? range(seq, last).map((one) => [one, fault]) : [[seq, 'whole']];
      said.push(...(sort === 'newest' ? each.toReversed() : each));
    }
    ({ next } = slice);
  }
  return sort === 'newest' ? said.toReversed() : said;
}

scenario('every record is listed or marked once, in its place, whatever was done to the file', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  await Promise.all(range(1, 400).map((n) => agent.call('fx__read', { n })));
  await site.ok(['stop']);
  const records = parsed(await site.ok(['audit', 'export']));
  const size = records.length;

  async function assertListed(folder, check) {
    await Console.with(site, ['--from', folder], async (web) => {
      await web.signIn();
      const said = await listed(web, 'oldest', 200);
      assert.deepEqual(said.map(([seq]) => seq), range(1, size));
      assert.deepEqual(await listed(web, 'newest', 1 + below(30)), said);
      check(said.map(([, state]) => state));
      const calls = said.filter(([seq, state]) => state === 'whole' && records[seq - 1].event === 'call');
      assert.equal((await web.json('/api/summary?event=call')).groups.all[0].calls, calls.length);
    });
  }

  const states = Array(size).fill('whole');
  const changes = [size - 3, ...range(1, 12).map(() => 1 + below(size))].map((seq, index) => {
    const last = Math.min(seq + 3 + below(10), size);
    for (const each of range(seq, last)) states[each - 1] = index % 2 && states[each - 1] !== 'deleted' ? 'edited' : 'deleted';
    const change = index % 2 ? `UPDATE records SET line = substr(line, 1, ${below(99)})` : 'DELETE FROM records';
    return `${change} WHERE seq BETWEEN ${seq} AND ${last}`;
  });
  const byHand = copyOf(site, 'by-hand');
  sql(`${byHand}/audit.db`, ...changes);
  await assertListed(byHand, (said) => assert.deepEqual(said, states));

  const paged = copyOf(site, 'paged');
  const [pages] = sql(`${paged}/audit.db`, "SELECT pageno, ncell, pagetype FROM dbstat WHERE name = 'records' AND pagetype != 'overflow'");
  const sound = fs.readFileSync(`${paged}/audit.db`);
  const leaves = pages.filter(([, , type]) => type === 'leaf');
  for (const [page, cells, type] of [leaves[0], leaves[1 + below(leaves.length - 2)], leaves.at(-1), pages[0]]) {
    fs.writeFileSync(`${paged}/audit.db`, Buffer.from(sound).fill(0, (page - 1) * PAGE, page * PAGE));
    // What lies below a bad interior page is salvaged.
    const lost = Array(type === 'leaf' ? cells : 0).fill('unreadable');
    await assertListed(paged, (said) => assert.deepEqual(said.filter((state) => state !== 'whole'), lost));
  }
});

const NAME_HOST = 'import os, socket, sys\nsocket.sethostname(sys.argv[1])\nos.execv(sys.argv[2], sys.argv[2:])';
const OWN_NAME = process.getuid() === 0 ? ['--uts'] : ['--user', '--map-current-user', '--keep-caps', '--uts'];

pageScenario('bundles of several machines are filtered by machine, and their faults are marked', async (site) => {
  site.fixture('fx');
  const bundles = {};
  for (const [host, count] of [['build-1', 2], ['build-2', 4]]) {
    const through = ['unshare', ...OWN_NAME, 'python3', '-c', NAME_HOST, host];
    const options = { through, env: { POSTERN_STATE_DIR: path.join(site.root, host) } };
    await makeCalls(site, count, options);
    bundles[host] = await site.ok(['audit', 'export', '--format=bundle'], options);
  }
  const from = (...texts) => texts.flatMap((text, index) => ['--from', site.write(`${index}.bundle`, text)]);
  await withPage(site, from(...Object.values(bundles)), async ({ page, sees, hasRows, go, screenshot }) => {
    await hasRows(6);
    await page.getByLabel('Machine').selectOption('build-2');
    await hasRows(4);
    await go('proof');
    await sees('.proof', 'The logs are whole');
    await screenshot('integrity-bundles');
    await page.getByRole('link', { name: 'build-1' }).click();
    await hasRows(2);
  });

  const line = bundles['build-2'].split('\n').find((each) => each.includes('note-1'));
  const faulty = from(bundles['build-1'].replace('note-0', 'note-8'), bundles['build-2'].replace(line, line.slice(0, 99)).replace('note-0', 'note-7').replace('note-3', 'note-9'));
  await withPage(site, faulty, async ({ page, sees, hasRows, go, fitsPhone, screenshot }) => {
    await hasRows(6);
    await sees('a.row >> nth=2', `Record ${JSON.parse(line).seq} of build-2 is missing`);
    await sees('.banner', 'This copy was tampered with');
    const doubted = await page.locator('a.row.doubted').allTextContents();
    assert.deepEqual(doubted.map((row) => row.match(/note-\d|(May be a|A)ltered/g).join(' ')), ['note-9 Altered', 'note-7 Altered', 'note-8 Altered']);
    await screenshot('bundles-faulty');
    await go('activity', { host: 'build-1' });
    await hasRows(2);
    await go('proof');
    await sees('.machines', /Failedbuild-1Records \d+ to \d+ were edited.*Altered: record \d+\..*Failedbuild-2.*Altered: record \d+, record \d+\./);
    await fitsPhone();
    await screenshot('integrity-bundles-faulty');
  });
}, { skip: Network.missing() && 'this account cannot make a namespace' });
