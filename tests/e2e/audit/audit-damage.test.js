// Bad pages in audit.db, and a bad state.db. SEED picks other pages, and ROUNDS more of them.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { assemble, Otlp } from '../harness/collectors.js';
import { assert, scenario, tool, until } from '../harness/index.js';
import { seeded } from '../harness/random.js';

const SEED = Number(process.env.SEED ?? 1);
const ROUNDS = Number(process.env.ROUNDS ?? 1);
const PAGE = 4096;
const { below, pick } = seeded(SEED);

const storeFile = (site, name) => path.join(site.state, 'store', name);
const linesOf = (text) => text.split('\n').slice(0, -1);
const seqOf = (line) => Number(line.match(/^\{"seq":(\d+)/)?.[1]);
const noise = (length) => Buffer.from(Array.from({ length }, () => below(256)));

function sql(file, statement) {
  const program = `import json, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
print(json.dumps(db.execute(sys.argv[2]).fetchall()))
db.close()`;
  return JSON.parse(execFileSync('python3', ['-c', program, file, statement]));
}

// The numbers of the pages of each kind, such as "records leaf".
function pagesByKind(file) {
  const kinds = {};
  for (const [kind, page] of sql(file, "SELECT name || ' ' || pagetype, pageno FROM dbstat"))
    (kinds[kind] ??= []).push(page);
  return kinds;
}

function overwritten(sound, offset, bytes) {
  const copy = Buffer.from(sound);
  bytes.copy(copy, offset);
  return copy;
}

// In place, so that the file keeps its owner.
function replaceFile(file, bytes) {
  for (const side of ['-wal', '-shm']) fs.rmSync(file + side, { force: true });
  fs.writeFileSync(file, bytes);
}

async function fillLog(site) {
  site.fixture('fx');
  site.addRules({ effect: 'deny', server: 'fx', tool: 'write' });
  const agent = await site.agent({ run: 'task' });
  const call = (_, n) =>
    agent.call(n % 7 ? 'fx__read' : 'fx__write', { n, text: `${'x'.repeat(n % 40 ? 9 : 14_000)} marmot${n % 3}` });
  await Promise.all(Array.from({ length: 600 }, call));
  await site.ok(['stop']);
  const file = storeFile(site, 'audit.db');
  const kinds = pagesByKind(file);
  return { file, kinds, sound: fs.readFileSync(file) };
}

// Whether the message names this record as lost.
function namesAsLost(stderr, seq) {
  const ranges = stderr.match(/\): records? ([\d, to]+) cannot be read/)?.[1].split(', ') ?? [];
  return ranges.map((range) => range.split(' to ').map(Number)).some(([a, b = a]) => seq >= a && seq <= b);
}

const QUERIES = [
  [],
  ['--sort', 'newest'],
  ['--sort', 'duration'],
  ['--sort', 'duration', '--tool', 'read'],
  ['--status', 'denied', '--since', '1h'],
  ['--run', 'task'],
  ['--contains', 'marmot1', '--sort', 'newest'],
  ['--format', 'bundle'],
];

// Each record is there as it was, in its place, or is named. Returns how many are missing.
function assertAccountedFor({ code, stdout, stderr }, expected, what) {
  const got = linesOf(stdout).filter((line) => !line.startsWith('{"proof"'));
  const seqs = new Set(got.map(seqOf));
  const missing = expected.map(seqOf).filter((seq) => seq && !seqs.has(seq));
  const kept = expected.filter((line) => seqs.has(seqOf(line)) && seqOf(line));
  assert.ok(got.join() === kept.join(), `${what}: wrong records. ${stderr}`);
  assert.equal(missing.find((seq) => !namesAsLost(stderr, seq)), undefined, `${what}: ${stderr}`);
  assert.equal(code, stderr ? 1 : 0, `${what}: ${stderr}`);
  if (stderr) assert.match(stderr, /audit\.db is damaged.*\n.*move audit\.db\*/, what);
  return missing.length;
}

scenario('whichever page is bad, each record is exported or named as lost', async (site) => {
  const { file, kinds, sound } = await fillLog(site);
  const expected = [];
  for (const query of QUERIES) expected.push(linesOf(await site.ok(['audit', 'export', ...query])));
  const count = expected[0].length;
  for (const kind of ['records leaf', 'records internal', 'records overflow', 'block_durations leaf', 'block_terms leaf'])
    assert.ok(kinds[kind], `the log has no ${kind}`);

  // Each is [what, the file, the most records that it may cost].
  const damages = function* () {
    for (const [kind, pages] of Object.entries(kinds)) {
      if (!/^(records|block_|head|checkpoints)/.test(kind)) continue;
      const at = (pick(pages) - 1) * PAGE;
      const most = { 'records leaf': 12, 'records overflow': 1 }[kind] ?? 0;
      yield [`${kind} at ${at}`, overwritten(sound, at, pick([Buffer.alloc, noise])(PAGE)), most];
      const sector = at + below(8) * 512;
      yield [`a sector of ${kind} at ${sector}`, overwritten(sound, sector, pick([Buffer.alloc, noise])(512)), most];
    }
    const size = Math.floor(sound.length / 2) + below(sound.length / 4);
    yield [`a cut at ${size}`, sound.subarray(0, size), count * 0.7];
  };
  for (let round = 0; round < ROUNDS; round++)
    for (const [damage, bytes, most] of damages()) {
      replaceFile(file, bytes);
      for (const [i, query] of QUERIES.entries()) {
        const what = `seed ${SEED}, ${damage}, export ${query.join(' ')}`;
        const result = await site.run(['audit', 'export', ...query]);
        if (/head leaf/.test(damage) && query.includes('bundle') && result.code === 1) continue;
        assert.ok(assertAccountedFor(result, expected[i], what) <= most, `${what}: ${result.stderr}`);
      }
    }
}, { timeout: ROUNDS * 180_000 });

scenario('every command and format reads on past a bad page, and names the same gap', async (site, context) => {
  const { file, kinds, sound } = await fillLog(site);
  const all = linesOf(await site.ok(['audit', 'export']));
  const lastCall = (await site.audit('call')).at(-1).call_id;
  replaceFile(file, overwritten(sound, (kinds['records leaf'].at(-50) - 1) * PAGE, Buffer.alloc(PAGE)));
  const plain = await site.run(['audit', 'export']);
  const left = all.length - assertAccountedFor(plain, all, 'a leaf');
  const [gap, first, last = first] = plain.stderr.match(/records? (\d+)(?: to (\d+))? cannot be read\n.*move audit\.db/);

  const run = async (...args) => {
    const { code, stdout, stderr } = await site.run(['audit', ...args]);
    assert.ok(code === 1 && stderr.includes(gap), `${args}: ${stderr}`);
    return stdout;
  };
  for (const format of ['csv', 'ocsf', 'syslog', 'text'])
    assert.equal(linesOf(await run('export', '--format', format)).length, left + (format === 'csv'));
  assert.equal(await run('tail', '-n', '9999'), plain.stdout);
  const calls = JSON.parse(await run('stats', '--json', '--by', 'run')).groups[0].calls;
  assert.equal(calls, plain.stdout.match(/"event":"call"/g).length);
  assert.ok((await run('show', 'task', '--json')).includes(lastCall));
  assert.ok(JSON.parse(await run('suggest', '--json')));
  await run('verify');

  const otlp = await Otlp.start(context);
  site.configure({ audit: { forward: { otel: { url: otlp.url } } } });
  await site.serve();
  const told = await until('the gap is forwarded', () =>
    otlp.bodies().map((body) => JSON.parse(body)).find(({ event }) => event === 'forward'),
  );
  assert.deepEqual([told.first, told.last], [first, last].map(Number));
  assert.equal(told.reason, 'damaged');
  assert.deepEqual([...assemble(otlp.bodies()).lines.values()].slice(0, left), linesOf(plain.stdout));
  assert.match((await site.run(['status'])).output, new RegExp(`records ${told.first} to ${told.last} .*damaged`));
});

scenario('a bad receipt, a bad first page and an emptied log are named', async (site) => {
  site.fixture('fx');
  await site.ok(['call', 'fx__read']);
  await site.ok(['stop']);
  const [{ call_id, seq }] = await site.audit('call');
  const file = storeFile(site, 'audit.db');
  const [page] = pagesByKind(file)['receipts leaf'];
  const sound = fs.readFileSync(file);
  replaceFile(file, overwritten(sound, (page - 1) * PAGE, noise(PAGE)));
  const shown = await site.run(['audit', 'show', call_id, '--json']);
  assert.deepEqual([shown.code, JSON.parse(shown.stdout).records.find(({ event }) => event === 'call').seq], [1, seq]);
  assert.match(shown.stderr, new RegExp(`receipt of record ${seq} cannot be read`));
  for (const bytes of [overwritten(sound, 0, noise(PAGE)), '']) {
    replaceFile(file, bytes);
    const { code, stderr } = await site.run(['audit', 'export']);
    assert.equal(code, 1);
    assert.match(stderr, /no record can be read.*move audit\.db\*/);
  }
});

scenario('whatever state.db holds, the log is read, and no pin is forgotten unasked', async (site) => {
  site.fixture('fx');
  await site.ok(['call', 'fx__read']);
  await site.ok(['stop']);
  const [{ call_id }] = await site.audit('call');
  const server = site.fixture('fx', { tools: [tool('read', { description: 'changed', annotations: { readOnlyHint: true } })] });
  const sent = server.calls().length;
  const file = storeFile(site, 'state.db');
  const kinds = pagesByKind(file);
  const sound = fs.readFileSync(file);
  const [index] = kinds['sqlite_autoindex_state_1 leaf'];
  const { uid, gid } = fs.statSync(file);
  for (const [what, bytes, mode = 0o600] of [
    ['garbage', noise(3 * PAGE)],
    ['empty', Buffer.alloc(0)],
    ['cut short', sound.subarray(0, 2 * PAGE)],
    ['newer', overwritten(sound, 63, Buffer.from([99]))],
    ['a bad page', overwritten(sound, (kinds['state leaf'][0] - 1) * PAGE, noise(PAGE))],
    ['an index that lost its rows', overwritten(sound, (index - 1) * PAGE + 3, Buffer.alloc(2))],
    ['unreadable', sound, 0],
    ['missing'],
  ]) {
    for (const side of ['', '-wal', '-shm']) fs.rmSync(file + side, { force: true });
    if (bytes) {
      fs.writeFileSync(file, bytes, { mode });
      fs.chownSync(file, uid, gid);
    }
    assert.match(await site.ok(['audit', 'export']), new RegExp(call_id), what);
    for (const args of [['verify'], ['stats'], ['show', call_id], ['export', '--format', 'bundle']])
      await site.ok(['audit', ...args]);
    const { code, output } = await site.run(['call', 'fx__read']);
    // The supervisor mends a file's mode, and then the pin holds.
    assert.ok(code !== 0 && (mode ? /state\.db/ : /state\.db|is held/).test(output), `${what}: ${output}`);
    if (!mode) {
      await site.run(['stop']);
      continue;
    }
    assert.match((await site.run(['status'])).output, what === 'newer' ? /use a newer one/ : /state\.db.*reset-state/s, what);
    await site.run(['stop']);
    if (bytes?.length) assert.match((await site.run(['audit', 'reset-state'])).stderr, /first run/);
    assert.ok(bytes ? fs.readFileSync(file).equals(bytes) : !fs.existsSync(file), what);
  }
  assert.equal(server.calls().length, sent);

  await site.ok(['audit', 'reset-state']);
  await site.ok(['call', 'fx__read']);
  assert.deepEqual((await site.audit('retention')).map(({ action }) => action), ['reset_state']);
});
