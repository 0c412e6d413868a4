// Every kind of tampering is caught and placed, in a bundle and in the store, before and after
// pruning. SEED picks other places.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { assert, scenario } from '../harness/index.js';
import { seeded } from '../harness/random.js';
import { markOf, Ranges, verifyBundle } from '../harness/second-verifier.js';

const SEED = Number(process.env.SEED ?? 1);
const { below, pick } = seeded(SEED);

const seqOf = (line) => Number(line.match(/^\{"seq":(\d+)/)?.[1]);
const spliced = (lines, at, count, ...added) => [
  ...lines.slice(0, at),
  ...added,
  ...lines.slice(at + count),
];
const forged = (line) => line.replace('"event_id":"0', '"event_id":"1');
const editHeader = (lines, changes) =>
  spliced(lines, 0, 1, JSON.stringify({ ...JSON.parse(lines[0]), ...changes }));

// What someone without the key can do after a change: renumber, and put the marks right.
function smoothed(lines) {
  let seq = JSON.parse(lines[0]).pruned;
  let marks = '';
  return lines.map((line) => {
    if (seqOf(line)) marks += markOf((line = line.replace(/\d+/, ++seq)));
    else if (marks) [line, marks] = [JSON.stringify({ proof: 'marks', marks }), ''];
    return line;
  });
}

function flipped(line) {
  const at = below(line.length);
  return line.slice(0, at) + (line[at] === 'A' ? 'B' : 'A') + line.slice(at + 1);
}

// Each row is [kind, the changed lines, the seq that verify must name or a test of it].
function bundleTamperings(lines, { pruned, size, tree }) {
  const indexes = [...lines.keys()];
  const at = pick(indexes.filter((i) => seqOf(lines[i]) && seqOf(lines[i + 1] ?? '')));
  const [line, next] = lines.slice(at);
  const seq = seqOf(line);
  const notAfter = (named) => named > pruned && named <= seq;
  const proofs = (kind) => indexes.filter((i) => lines[i].startsWith(`{"proof":"${kind}`));
  const edge = Ranges.edge(pruned + 1).map((range) => tree.hash(...range));
  const headless = editHeader(spliced(lines, 1, 1), {
    pruned: pruned + 1,
    edge: Buffer.concat(edge).toString('base64'),
  });
  return [
    ['an edit', spliced(lines, at, 1, forged(line)), seq],
    ['a changed byte', spliced(lines, at, 1, flipped(line)), seq],
    ['an added space', spliced(lines, at, 1, `${line} `), seq],
    ['a deletion', spliced(lines, at, 1), seq],
    ['a repeat', spliced(lines, at, 0, line), seq + 1],
    ['an empty line', spliced(lines, at, 0, ''), seq],
    ['a swap', spliced(lines, at, 2, next, line), seq],
    ['a smoothed edit', smoothed(spliced(lines, at, 1, forged(line))), notAfter],
    ['a smoothed deletion', smoothed(spliced(lines, at, 1))],
    ['a smoothed insertion', smoothed(spliced(lines, at, 0, forged(line)))],
    ['a smoothed swap', smoothed(spliced(lines, at, 2, next, line)), notAfter],
    ['a cut', lines.slice(0, at), seq],
    ['a cut in a line', [...lines.slice(0, at), line.slice(0, -9)]],
    ['a cut at a checkpoint', lines.slice(0, proofs('checkpoint')[0] + 1)],
    ['a cut of the last line', lines.slice(0, -1)],
    ['a cut of the last record', spliced(lines, lines.length - 3, 1), size],
    ['a cut of the first record', spliced(lines, 1, 1), pruned + 1],
    ['a cut that poses as retention', smoothed(headless), pruned + 1],
    ['an addition at the end', [...lines, line.replace(/\d+/, size + 1)]],
    ['nothing', []],
    ...['postern-bundle', 'marks', 'checkpoint'].flatMap((kind) => {
      const i = pick(proofs(kind));
      return [
        [`an edit of ${kind}`, spliced(lines, i, 1, flipped(lines[i]))],
        [`a deletion of ${kind}`, spliced(lines, i, 1)],
        [`a repeat of ${kind}`, spliced(lines, i, 0, lines[i])],
      ];
    }),
  ];
}

function storeTamperings({ pruned, size, records }) {
  const line = pick(records.slice(0, -1).filter((each) => each.includes('"receipt_sha256"')));
  const seq = seqOf(line);
  const quote = (text) => `'${text.replaceAll("'", "''")}'`;
  const change = (what) => `UPDATE records SET ${what} WHERE seq = ${seq}`;
  const copyAs = (to) => `CREATE TEMP TABLE copy AS SELECT * FROM records WHERE seq = ${seq};
    UPDATE copy SET seq = ${to}, line = ${quote(line.replace(/\d+/, to))};
    INSERT INTO records SELECT * FROM copy`;
  const edit = `line = ${quote(forged(line))}`;
  const swap = `${change('seq = -1')}; UPDATE records SET seq = ${seq} WHERE seq = ${seq + 1};
    UPDATE records SET seq = ${seq + 1} WHERE seq = -1`;
  const notAfter = (named) => named > pruned && named <= seq;
  return [
    ['an edit', change(edit), seq],
    ['a smoothed edit', change(`${edit}, mark = 0x${markOf(forged(line))}`), notAfter],
    ['a deletion', `DELETE FROM records WHERE seq = ${seq}`, seq],
    ['a swap', swap, seq],
    ['an insertion at the end', copyAs(size + 1), size + 1],
    ['an insertion at the start', copyAs(pruned), pruned + 1],
    ['a cut', `DELETE FROM records WHERE seq >= ${seq}`, seq],
    ['a cut of the start', `DELETE FROM records WHERE seq <= ${seq}`, pruned + 1],
    ['a changed status', change(`status = 'denied'`), seq],
    ['a changed user', change(`user = CAST(user AS BLOB)`), seq],
    ['a changed time', change('time = time - 1'), seq],
    ['a changed receipt', `UPDATE receipts SET receipt = '{}' WHERE seq = ${seq}`, seq],
    ['a deleted receipt', `DELETE FROM receipts WHERE seq = ${seq}`, seq],
    ['an emptied index', 'DELETE FROM block_terms'],
    ['hidden durations', 'UPDATE block_spans SET slowest = 0'],
    ['changed durations', 'UPDATE block_durations SET durations = zeroblob(length(durations))'],
    ['an index of what is not indexed yet', `INSERT INTO block_spans VALUES (${(size + 1) >> 8}, 0, 0, 0)`],
    ['a shifted index', 'UPDATE block_spans SET latest = 0'],
    ['a changed checkpoint', `UPDATE head SET note = replace(note, 'postern/', 'postern/x')`],
    ['no checkpoint', 'DELETE FROM head'],
  ];
}

// Makes a copy of the store for each script, and runs that on it with the triggers gone.
const TAMPER = `
import json, shutil, sqlite3, sys
store, copies = sys.argv[1:]
for number, script in enumerate(json.load(sys.stdin)):
    db = sqlite3.connect(shutil.copytree(store, f"{copies}/{number}/store") + "/audit.db")
    db.execute("pragma synchronous = off")
    for (name,) in db.execute("select name from sqlite_master where type = 'trigger'").fetchall():
        db.execute(f"drop trigger {name}")
    db.executescript(script)
    db.close()
`;

async function assertCaught(site, args, kind, place, options) {
  const { code, stdout, stderr } = await site.run(['audit', 'verify', '--json', ...args], options);
  const what = `seed ${SEED}, ${kind}: ${stderr}`;
  assert.equal(code, 1, what);
  const { ok, seq } = JSON.parse(stdout);
  assert.equal(ok, false, what);
  if (place === undefined) return stderr;
  assert.ok(typeof place === 'function' ? place(seq) : seq === place, what);
  assert.match(stderr, new RegExp(`records? (at )?.*\\b${seq}\\b`), what);
}

// Each session ends in a stop, which keeps a checkpoint.
async function makeCalls(site, count, bytes = 10) {
  const agent = await site.agent();
  const call = (_, n) => agent.call('fx__read', { n, text: `é\n"${'x'.repeat(bytes)}` });
  await Promise.all(Array.from({ length: count }, call));
  await site.ok(['stop']);
}

async function tamperInEveryWay(site, round) {
  const key = await site.ok(['audit', 'key']);
  const bundle = await site.ok(['audit', 'export', '--format', 'bundle']);
  const log = verifyBundle(bundle, { key });
  assert.equal(`${log.records.join('\n')}\n`, await site.ok(['audit', 'export']));
  assert.match(await site.ok(['audit', 'verify', '-'], { input: bundle }), /^OK/);

  for (const [kind, lines, place] of bundleTamperings(bundle.trimEnd().split('\n'), log)) {
    const input = lines.map((line) => `${line}\n`).join('');
    assert.throws(() => verifyBundle(input), undefined, `the second verifier misses ${kind}`);
    await assertCaught(site, ['-'], `${kind} in a bundle`, place, { input });
  }

  const rows = storeTamperings(log);
  const copies = site.folder(round);
  const input = JSON.stringify([...rows.map(([, script]) => script), '']);
  execFileSync('python3', ['-c', TAMPER, path.join(site.state, 'store'), copies], { input });
  for (const [i, [kind, , place]] of rows.entries())
    await assertCaught(site, ['--state-dir', `${copies}/${i}`], `${kind} in the store`, place);
  await site.ok(['audit', 'verify', '--state-dir', `${copies}/${rows.length}`]);
  return { ...log, copyWith: (kind) => `${copies}/${rows.findIndex(([name]) => name === kind)}` };
}

async function rollBack(site) {
  const backup = path.join(site.root, 'backup');
  const store = path.join(site.state, 'store');
  const older = await site.ok(['audit', 'export', '--format', 'bundle']);
  execFileSync('cp', ['-a', store, backup]);
  await makeCalls(site, 1);
  const checkpoint = await site.ok(['audit', 'checkpoint']);
  const given = ['--checkpoint', site.write('../checkpoint', checkpoint)];
  assert.match(await site.ok(['audit', 'verify', ...given]), /agrees with the given checkpoint/);

  fs.rmSync(store, { recursive: true });
  fs.renameSync(backup, store);
  await site.ok(['audit', 'verify']);
  assert.throws(() => verifyBundle(older, { checkpoint }), /rollback/);
  assert.match(await assertCaught(site, given, 'a rollback'), /rolled back: it ends/);
  await assertCaught(site, ['-', ...given], 'an old bundle', undefined, { input: older });
  await makeCalls(site, 5);
  assert.match(await assertCaught(site, given, 'a fork'), /rolled back and written anew/);
}

scenario('every kind of tampering is caught, before and after pruning', async (site) => {
  site.fixture('fx');
  await makeCalls(site, 280);
  await makeCalls(site, 3);
  const before = await tamperInEveryWay(site, 'before');
  assert.equal(before.pruned, 0);
  await rollBack(site);

  // Signing on top of an insertion would make it part of the log.
  site.allowAllTools();
  const env = { POSTERN_STATE_DIR: before.copyWith('an insertion at the end') };
  site.configure({ serviceUser: process.getuid() === 0 ? 'root' : undefined });
  const refused = await site.run(['call', 'fx__write'], { env });
  assert.equal((await site.run(['stop'], { env })).code, 1, 'the refusal has no record');
  assert.equal(refused.code, 1);
  assert.match(refused.output, /but its latest checkpoint/);

  site.configure({ serviceUser: undefined, audit: { retentionBytes: 2 ** 20 } });
  await makeCalls(site, 250);
  await makeCalls(site, 3);
  assert.ok((await tamperInEveryWay(site, 'after')).pruned > 0);
  await rollBack(site);
});
