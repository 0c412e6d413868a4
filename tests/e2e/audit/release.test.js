// What release 0.1.0 wrote opens whole. fixtures/formats/0.1.0 has its very bytes: the config that its
// `import` made, a bundle, and the store as a kill left it in the midst of a call. Never edit them.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import zlib from 'node:zlib';
import { alive, assert, assertOk, assertStatus, descendants, FIXTURES, scenario, until } from '../harness/index.js';
import { signal } from '../harness/processes.js';
import { verifyBundle } from '../harness/second-verifier.js';

const SAVED = path.join(FIXTURES, 'formats/0.1.0');
const saved = (name) => zlib.brotliDecompressSync(fs.readFileSync(path.join(SAVED, `${name}.br`)));
const BUNDLE = saved('audit.bundle').toString();
const LINES = verifyBundle(BUNDLE).records;
const RECORDS = LINES.map((line) => JSON.parse(line));
const inStore = (site, name) => path.join(site.state, 'store', name);

function sql(file, statement, ...values) {
  const program = `import json, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
print(json.dumps(db.execute(sys.argv[2], sys.argv[3:]).fetchall()))
db.close()`;
  return JSON.parse(execFileSync('python3', ['-c', program, file, statement, ...values]));
}

function restoreStore(site) {
  for (const name of ['audit.db', 'audit.db-wal', 'state.db', 'state.db-wal', 'signing.key'])
    fs.writeFileSync(inStore(site, name), saved(name));
}

// A start makes the files with the right owners, which they then keep.
async function restore(site) {
  fs.copyFileSync(path.join(SAVED, 'config.json'), site.configFile);
  site.write('notes.mjs', fs.readFileSync(path.join(SAVED, 'notes.mjs')));
  await site.ok(['check']);
  await site.ok(['tools']);
  await site.ok(['stop']);
  restoreStore(site);
  // Saved state belongs to an account and a workspace, which are others here.
  const user = execFileSync('id', ['-un'], { encoding: 'utf8' }).trim();
  const move = "UPDATE state SET user = ?, workspace = replace(workspace, '/home/ann/app', ?) WHERE user = 'root'";
  sql(inStore(site, 'state.db'), move, user, site.workspace);
}

async function assertSearchesFindAll(site) {
  const took = (record) => record.result?.duration_ms;
  const slowest = RECORDS.filter(took).sort((a, b) => Math.trunc(took(b) * 1000) - Math.trunc(took(a) * 1000) || b.seq - a.seq);
  const { call_id } = RECORDS.find(({ tool_name }) => tool_name === 'save');
  for (const [filters, expected] of [
    [[], RECORDS],
    [['--sort', 'duration'], slowest],
    [['--run', 'first'], RECORDS.filter(({ session_id }) => session_id === 'first')],
    [['--call', call_id], RECORDS.filter((record) => record.call_id === call_id)],
    [['--status', 'denied'], RECORDS.filter(({ result }) => result?.status === 'denied')],
  ]) {
    assert.ok(expected.length > 0);
    const found = await site.ok(['audit', 'export', '--before', `${LINES.length + 1}`, ...filters]);
    assert.ok(found === expected.map(({ seq }) => `${LINES[seq - 1]}\n`).join(''), `export ${filters.join(' ')}`);
  }
}

scenario('a store, a bundle and a config of 0.1.0 open whole, and work goes on', async (site) => {
  await restore(site);
  const whole = new RegExp(`^OK: ${LINES.length} records`);
  assert.match(await site.ok(['audit', 'verify', '-'], { input: BUNDLE }), whole);

  // A copy that nothing can write stays at format 1.
  const copy = site.folder('copy/store');
  for (const name of ['audit.db', 'audit.db-wal']) fs.writeFileSync(path.join(copy, name), saved(name));
  assert.deepEqual(sql(path.join(copy, 'audit.db'), 'PRAGMA user_version'), [[1]]);
  sql(path.join(copy, 'audit.db'), 'DELETE FROM open_calls');
  const own = site.state;
  site.state = path.dirname(copy);
  assert.equal(await site.ok(['audit', 'export', '--format', 'bundle']), BUNDLE);
  assert.match(await site.ok(['audit', 'verify']), whole);
  await assertSearchesFindAll(site);
  assert.deepEqual(sql(path.join(copy, 'audit.db'), 'PRAGMA user_version'), [[1]]);
  site.state = own;

  const agent = await site.agent();
  assertOk(await agent.call('notes__read'));
  assertOk(await agent.call('notes__save'));
  assertOk(await agent.call('notes__publish'));
  assertStatus(await agent.call('notes__wipe'), 'denied', false);
  assert.deepEqual((await site.decisions()).slice(-4), ['ok by read_only', 'ok by rule', 'ok by grant', 'denied by rule']);
  assert.deepEqual((await site.json(['token', 'list'])).map(({ user }) => user), ['ci']);
  const [hang] = (await site.audit('call')).filter(({ tool_name }) => tool_name === 'hang');
  assert.deepEqual([hang.result.status, hang.recovered], ['unknown', true]);
  const scan = RECORDS.find(({ tool_name }) => tool_name === 'scan');
  assert.equal(await site.ok(['audit', 'show', scan.call_id, '--attachment', '1']), 'scanned bytes');
  await site.ok(['stop']);

  assert.deepEqual(sql(inStore(site, 'audit.db'), 'SELECT block FROM block_spans'), [[0], [1]]);
  await assertSearchesFindAll(site);
  const checkpoint = site.write('checkpoint', JSON.parse(BUNDLE.split('\n', 1)[0]).latest);
  assert.match(await site.ok(['audit', 'verify', '--checkpoint', checkpoint]), /agrees with the given checkpoint/);

  // The pins hold too.
  site.write('notes.mjs', site.read('notes.mjs').replace('description: name', "description: 'changed'"));
  assert.doesNotMatch(await site.ok(['tools']), /notes__read/);
});

scenario('a migration outlasts a kill before, at and after its commit', async (site) => {
  await restore(site);
  const kills = () => site.log().match(/auditd .*signal/g)?.length ?? 0;
  const versions = new Set();
  for (const nth of [1, 5, 14]) {
    restoreStore(site);
    const before = kills();
    const inject = ['-e', 'trace=fdatasync', '-e', `inject=fdatasync:signal=KILL:when=${nth}`];
    const { pid } = site.spawn(['serve'], { through: ['strace', '-f', '-o', '/dev/null', ...inject] });
    await until('auditd is killed', () => kills() > before);
    const pids = descendants(pid);
    for (const each of pids) signal(each);
    await until('all have ended', () => ![pid, ...pids].some(alive));
    versions.add(sql(inStore(site, 'audit.db'), 'PRAGMA user_version')[0][0]);
    await site.ok(['tools']);
    await site.ok(['stop']);
    assert.deepEqual(sql(inStore(site, 'audit.db'), 'SELECT block FROM block_spans'), [[0], [1]]);
    assert.deepEqual(verifyBundle(await site.ok(['audit', 'export', '--format', 'bundle'])).records.slice(0, LINES.length), LINES);
    await site.ok(['audit', 'verify']);
  }
  assert.deepEqual([...versions], [1, 2]);
});

// It is the same log, as it was first migrated.
scenario('the index of a saved log of format 2 verifies, and finds its records', async (site) => {
  const bytes = zlib.brotliDecompressSync(fs.readFileSync(path.join(SAVED, '../2/audit.db.br')));
  fs.writeFileSync(path.join(site.folder('state/store'), 'audit.db'), bytes);
  await site.ok(['audit', 'verify']);
  await assertSearchesFindAll(site);
});

// An old index that cannot be dropped, a page that new tables would move, and one that cannot be indexed.
for (const [name, nth, state] of [['records_by_call', 1, 'ok'], ['records', 0, 'damaged'], ['records', 30, 'damaged']])
  scenario(`a store of 0.1.0 goes on recording when leaf ${nth} of ${name} is bad`, async (site) => {
    await restore(site);
    const file = inStore(site, 'audit.db');
    const [page] = sql(file, "SELECT pageno FROM dbstat WHERE name = ? AND pagetype = 'leaf' ORDER BY 1", name)[nth];
    fs.writeFileSync(file, fs.readFileSync(file).fill(0xff, (page - 1) * 4096, page * 4096));
    const agent = await site.agent();
    assertOk(await agent.call('notes__save'));
    await until(`its state is ${state}`, async () => (await site.status()).audit.state === state);
    const { stdout } = await site.run(['audit', 'export', '--tool', 'save', '--event', 'call']);
    assert.equal(stdout.split('\n').length - 1, 131);
  });
