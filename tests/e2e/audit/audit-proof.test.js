// Keys, checkpoints and retention.
import { execFileSync } from 'node:child_process';
import crypto from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { alive, assert, assertOk, scenario, until } from '../harness/index.js';
import { verifyBundle } from '../harness/second-verifier.js';

const MIB = 2 ** 20;
const BUNDLE = ['audit', 'export', '--format', 'bundle'];

const newKeys = () =>
  crypto.generateKeyPairSync('ed25519', {
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
    publicKeyEncoding: { type: 'spki', format: 'pem' },
  });

function storeBytes(site) {
  const store = path.join(site.state, 'store');
  return fs
    .readdirSync(store)
    .reduce((sum, name) => sum + (fs.statSync(path.join(store, name), { throwIfNoEntry: false })?.size ?? 0), 0);
}

// The supervisor is held first, so that it starts no new auditd.
async function killEverything(site) {
  const { processes } = await site.status();
  const [supervisor, auditd] = ['supervisor', 'auditd'].map(
    (role) => processes.find((each) => each.role === role).pid,
  );
  process.kill(supervisor, 'SIGSTOP');
  process.kill(auditd, 'SIGKILL');
  process.kill(supervisor, 'SIGKILL');
  await until('all have ended', () => !processes.some(({ pid }) => alive(pid)));
}

async function assertFails(site, args, pattern, options) {
  const { code, output } = await site.run(args, options);
  assert.equal(code, 1, output);
  assert.match(output, pattern);
}

scenario('a supplied key signs the log, and a bundle needs nothing else', async (site) => {
  const { privateKey, publicKey } = newKeys();
  const server = site.fixture('fx');
  site.allowAllTools();
  await assertFails(site, ['audit', 'verify'], /nothing has been recorded/);
  site.configure({ audit: { signingKey: '${AUDIT_KEY}' } });
  assert.match((await site.run(['check'])).output, /will not start: audit.signingKey.*AUDIT_KEY/);
  await assertFails(site, ['tools'], /Ed25519/, { env: { AUDIT_KEY: publicKey } });
  site.env.AUDIT_KEY = privateKey.replaceAll('\n', '\r\n');

  const agent = await site.agent();
  assertOk(await agent.call('fx__read'));
  const checkpoint = await site.ok(['audit', 'checkpoint']);
  agent.call('fx__write', { do: 'hang' }).catch(() => {});
  await server.got('tools/call', 2);
  await killEverything(site);
  const bundle = await site.ok(BUNDLE);
  const key = await site.ok(['audit', 'key']);
  assert.match(verifyBundle(bundle, { key, checkpoint }).records.at(-1), /"status":"unknown"/);
  assert.equal(JSON.parse(await site.ok(['audit', 'key', '--json'])).pem, publicKey);
  assert.deepEqual(site.stateFilesWith('PRIVATE KEY'), []);
  assert.ok(!JSON.stringify(server.starts()).includes(privateKey.split('\n')[1]));

  const asOnWindows = (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`;
  const bare = { through: ['env', '-i'] };
  const verify = (...texts) => {
    const [b, k, c] = texts.map((text, i) => site.write(`given-${i}`, text));
    return ['audit', 'verify', b, '--key', k, '--checkpoint', c];
  };
  for (const save of [String, asOnWindows, (text) => asOnWindows(text).slice(0, -1), (text) => text.trimEnd(), (text) => `${text}\n`])
    for (const known of [key, publicKey])
      assert.match(await site.ok(verify(...[bundle, known, checkpoint].map(save)), bare), /^OK/);
  await assertFails(site, verify(bundle, newKeys().publicKey, checkpoint), /not the given key/);
  await assertFails(site, verify(bundle.replaceAll('\n', '\r'), key, checkpoint), /line breaks were changed/);
  await assertFails(site, verify(bundle.replace('"version":1', '"version":2,"new":1'), key, checkpoint), /has format 2.*newer/);
  await assertFails(site, verify(bundle, '', checkpoint), /holds neither/);
  await assertFails(site, verify(bundle, key, ''), /holds no checkpoint/);
  await assertFails(site, verify(bundle, key, checkpoint.replace(/\n\d+/, '\n1')), /was changed/);
  await assertFails(site, verify(await site.ok(['audit', 'export']), key, checkpoint), /--format/);

  const onTerminal = { through: ['sh', '-c', 'exec script -qec "$* >/dev/null" /dev/null', 'sh'] };
  for (const args of [BUNDLE, ['audit', 'verify'], verify(bundle, key, checkpoint)])
    assert.match(await site.ok(args, onTerminal), /\r(Exporting|Verifying): \d+ records, \d+%/);

  site.env.AUDIT_KEY = newKeys().privateKey;
  await assertFails(site, ['call', 'fx__write'], /signed by another key/);
  assert.equal(server.calls().length, 2);
});

scenario('a small size cap holds through kills in mid-write, and the rest verifies', async (site) => {
  const server = site.fixture('fx');
  site.allowAllTools();
  site.configure({ audit: { retentionBytes: MIB } });
  const agent = await site.agent();
  const early = await site.ok(['audit', 'checkpoint']);
  agent.call('fx__write', { do: 'hang', word: 'marmot' }).catch(() => {});
  await server.got('tools/call');

  let most = 0;
  const write = async (n) => {
    const args = n % 2 ? { do: 'blob', bytes: 20_000, fill: `${n}` } : { do: 'huge', bytes: 20_000 };
    await agent.call('fx__read', args);
    most = Math.max(most, storeBytes(site));
  };
  const burst = () => Array.from({ length: 60 }, (_, n) => write(n));
  for (let round = 0; round < 2; round++) {
    const auditd = await until('auditd runs', async () => (await site.pids('auditd'))[0]);
    const calls = burst();
    await calls[20 + 20 * round];
    process.kill(auditd, 'SIGKILL');
    await Promise.all(calls);
    await until('auditd is back', async () => (await site.run(['audit', 'verify'])).code === 0);
  }
  // Now, since the next burst may prune this record too.
  assert.ok((await site.audit('retention')).some(({ action }) => action === 'drop_attachments'));
  // Replies are short here, so that the broker dies with none half written.
  const padded = { do: 'result', result: { content: [] }, pad: 'x'.repeat(10_000) };
  const last = Array.from({ length: 200 }, () => agent.call('fx__read', padded).catch(() => {}));
  await last[10];
  await killEverything(site);
  most = Math.max(most, storeBytes(site));
  assert.ok(most < 1.5 * MIB, `the store reached ${most} bytes`);

  const said = await site.ok(['audit', 'verify', '--checkpoint', site.write('early', early)]);
  assert.match(said, /pruned records 1 to \d+[^]*not compared/);
  const { pruned, records } = verifyBundle(await site.ok(BUNDLE), { checkpoint: early });
  const parsed = records.map((line) => JSON.parse(line));
  assert.ok(pruned > 100 && parsed.length > 5);
  assert.ok(parsed.some(({ action, reason }) => action === 'prune' && reason === 'size'));
  // Its begin was pruned long ago.
  assert.equal(parsed.find(({ recovered }) => recovered).tool_args.word, 'marmot');

  await site.ok(['tools']);
  await site.ok(['stop']);
  assert.ok(storeBytes(site) <= MIB, `the store has ${storeBytes(site)} bytes`);
});

scenario('age prunes the oldest records, and a query that reaches them says so', async (site) => {
  site.fixture('fx');
  await site.serve();
  await site.ok(['call', 'fx__read', '{"do":"blob","bytes":9,"fill":"wombat"}']);
  await site.ok(['call', 'fx__read', '{"word":"marmot"}']);
  const [, old] = await site.audit('call');
  assert.equal((await site.run(['audit', 'export'])).stderr, '');

  site.configure({ workspaces: { '/a': { audit: { retentionDays: 1 } } } });
  await assertFails(site, ['check'], /belongs at the top level/);
  site.configure({ workspaces: undefined, audit: { retentionDays: 0.2 / 86400 } });
  await site.ok(['reload']);
  await until('the calls are pruned', async () => (await site.audit('call')).length === 0);
  site.configure({ audit: { retentionDays: undefined } });
  await site.ok(['reload']);
  await site.ok(['call', 'fx__read']);
  await site.ok(['stop']);

  const cut = (await site.audit('retention')).findLast(({ action }) => action === 'prune');
  assert.equal(cut.reason, 'age');
  assert.equal((await site.audit())[0].seq, cut.last + 1);
  assert.deepEqual(await site.statuses(), ['ok']);
  assert.deepEqual([...site.stateFilesWith('marmot'), ...site.stateFilesWith('wombat')], []);
  await site.ok(['audit', 'verify']);

  const notice = new RegExp(`pruned records 1 to ${cut.last}, up to ${cut.until}`);
  const later = new Date(Date.parse(cut.until) + 1).toISOString();
  for (const args of [['export'], ['export', '--since', '1h'], ['show', old.call_id]])
    assert.match((await site.run(['audit', ...args])).stderr, notice);
  assert.equal((await site.run(['audit', 'export', '--since', later])).stderr, '');
});

scenario('an export that retention overtakes says so', async (site) => {
  site.fixture('fx');
  const agent = await site.agent();
  await Promise.all(Array.from({ length: 100 }, () => agent.call('fx__read', { pad: 'x'.repeat(15_000) })));
  const slow = site.spawn(['audit', 'export']);
  await until('the export waits', () => slow.stdout.readableLength > 0);
  site.configure({ audit: { retentionDays: 0.01 / 86400 } });
  await site.ok(['reload']);
  await until('the calls are pruned', async () => (await site.audit('call')).length === 0);
  slow.stdout.resume();
  await until('it says so', () => /pruned records 1 to \d+.*\n.*left out/.test(site.log()));
});

scenario('a store that is newer, or damaged, is named at once and left as it is', async (site) => {
  site.fixture('fx');
  await site.ok(['call', 'fx__read']);
  await site.ok(['stop']);
  const setFormat = 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute("pragma user_version = 99")';
  for (const [name, spoil, pattern] of [
    ['audit.db', (file) => execFileSync('python3', ['-c', setFormat, file]), /audit.db has format 99.*newer/],
    ['state.db', (file) => fs.writeFileSync(file, 'text '.repeat(1000)), /state.db: file is not a database/],
  ]) {
    const file = path.join(site.state, 'store', name);
    const sound = fs.readFileSync(file);
    fs.rmSync(`${file}-wal`);
    spoil(file);
    const spoilt = fs.readFileSync(file);
    for (const args of [['call', 'fx__read'], ['tools'], ['grants']]) await assertFails(site, args, pattern);
    if (name === 'audit.db') await assertFails(site, ['audit', 'export'], pattern);
    assert.match(await site.ok(['status']), pattern);
    await site.ok(['stop']);
    assert.ok(fs.readFileSync(file).equals(spoilt));
    fs.writeFileSync(file, sound);
  }
  await site.ok(['call', 'fx__read']);
  await site.ok(['audit', 'verify']);
});
