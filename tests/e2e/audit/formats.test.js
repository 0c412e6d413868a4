// What an earlier Postern stored still works. fixtures/formats/N holds a store of format N, as
// `sqlite3 FILE .dump` prints it, and its bundle. Never edit one: add the next beside it.
import { execFileSync } from 'node:child_process';
import crypto from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { assert, REPOSITORY, scenario } from '../harness/index.js';
import { verifyBundle } from '../harness/second-verifier.js';

const SAVED = path.join(REPOSITORY, 'tests/fixtures/formats/1');
const BUNDLE = ['audit', 'export', '--format', 'bundle'];
// The saved log's key, whose 32 bytes are all 1.
const SIGNING_KEY = crypto
  .createPrivateKey({
    key: Buffer.from(`302e020100300506032b657004220420${'01'.repeat(32)}`, 'hex'),
    format: 'der',
    type: 'pkcs8',
  })
  .export({ type: 'pkcs8', format: 'pem' });

// Runs the script, and returns the file's version and tables.
function sqlite(file, script = '') {
  const program = `import sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.executescript(sys.stdin.buffer.read().decode())
print(*db.execute("pragma user_version"), *db.execute("select sql from sqlite_master order by name"), sep="\\n")
db.close()`;
  return execFileSync('python3', ['-c', program, file], { input: script, encoding: 'utf8' });
}

scenario('a saved store and its bundle verify, and the log goes on from there', async (site) => {
  site.env.AUDIT_KEY = SIGNING_KEY;
  site.configure({ audit: { signingKey: '${AUDIT_KEY}', retentionDays: 0 } });
  await site.ok(['tools']);
  await site.ok(['stop']);
  const files = ['audit', 'state'].map((name) => path.join(site.state, 'store', `${name}.db`));
  const today = files.map((file) => sqlite(file));
  for (const file of files) {
    fs.truncateSync(file); // it keeps its owner
    sqlite(file, fs.readFileSync(path.join(SAVED, `${path.basename(file, '.db')}.sql`)));
  }

  const bundleFile = path.join(SAVED, 'audit.bundle');
  const bundle = fs.readFileSync(bundleFile, 'utf8');
  assert.match(await site.ok(['audit', 'verify', bundleFile]), /^OK: 13 records/);
  assert.match(await site.ok(['audit', 'verify']), /^OK: 13 records/);
  assert.equal(await site.ok(BUNDLE), bundle);
  const [call] = await site.audit('call');
  assert.match(await site.ok(['audit', 'show', call.call_id]), /Receipt[^]*"stdout": "hello/);

  const checkpoint = await site.ok(['audit', 'checkpoint']);
  await site.ok(['exec', '--', 'true']);
  assert.deepEqual(await site.statuses(), ['ok', 'ok']);
  const { records } = verifyBundle(await site.ok(BUNDLE), { checkpoint });
  assert.deepEqual(records.slice(0, 13), verifyBundle(bundle, { checkpoint }).records);
  await site.ok(['stop']);
  assert.deepEqual(files.map((file) => sqlite(file)), today, 'new tables need a new version, and a migration');
});
