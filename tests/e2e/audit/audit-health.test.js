// What calls, stop, status, doctor and verify do when the store is slow, lost, damaged or wrongly keyed.
import { execFileSync } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { describe } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { alive, assert, assertOk, assertStatus, scenario, until } from '../harness/index.js';

const inStore = (site, name = '') => path.join(site.state, 'store', name);
const otherKey = () => generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' });

const FOREIGN_COMMIT = 'import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=60).execute("CREATE TABLE mine (a)")';

// An agent that has made one call, whose record is on disk.
async function working(site) {
  site.server = site.fixture('fx');
  site.allowAllTools();
  const agent = await site.agent();
  assertOk(await agent.call('fx__read'));
  await site.ok(['audit', 'checkpoint']);
  return agent;
}

// Pauses auditd, and has `count` calls answered meanwhile. Returns its pid.
async function readWhileStalled(site, agent, count) {
  const [auditd] = await site.pids('auditd');
  process.kill(auditd, 'SIGSTOP');
  for (const result of await Promise.all(Array.from({ length: count }, () => agent.call('fx__read')))) assertOk(result);
  return auditd;
}

// The reasons of the gaps, on which the store and a bundle must agree.
async function gaps(site) {
  const verify = async (...args) => JSON.parse(await site.ok(['audit', 'verify', '--json', ...args])).gaps;
  const found = await verify();
  const bundle = site.write('bundle', await site.ok(['audit', 'export', '--format', 'bundle']));
  assert.deepEqual(await verify(bundle), found);
  assert.equal((await site.ok(['audit', 'verify', bundle])).match(/^Gap before/gm)?.length ?? 0, found.length);
  return found.map(({ reason }) => reason);
}

async function assertDoctorFinds(site, state, remedy) {
  const { code, stdout } = await site.run(['doctor', '--json']);
  assert.deepEqual([code, JSON.parse(stdout).audit.state], [1, state]);
  assert.match((await site.run(['doctor'])).stdout, remedy);
}

// These mostly wait, so they do that side by side.
describe('a slow store', { concurrency: true }, () => {
  // Longer than any other wait of a stop.
  const STALL_MS = 6000;

  scenario('a stop waits for every record', async (site) => {
    const auditd = await readWhileStalled(site, await working(site), 300);
    const stop = site.run(['stop']);
    await sleep(STALL_MS);
    process.kill(auditd, 'SIGCONT');
    const { code, stderr } = await stop;
    assert.equal(code, 0);
    assert.match(stderr, /waiting for the last records/);
    assert.equal((await site.audit('call')).length, 301);
    assert.deepEqual(await gaps(site), []);
  });

  scenario('so do SIGTERM and an idle exit', async (site) => {
    site.configure({ timeouts: { supervisor: 0.2 } });
    const agent = await working(site);
    const [supervisor] = await site.pids('supervisor');
    const auditd = await readWhileStalled(site, agent, 300);
    await agent.close();
    await sleep(STALL_MS);
    process.kill(supervisor, 'SIGTERM');
    await sleep(STALL_MS);
    process.kill(auditd, 'SIGCONT');
    await until('it has ended', () => !alive(supervisor));
    assert.equal((await site.audit('call')).length, 301);
    assert.deepEqual(await gaps(site), []);
  });

  scenario('a stop replaces an auditd that stays silent', async (site) => {
    await readWhileStalled(site, await working(site), 10);
    await site.ok(['stop']);
    assert.equal((await site.audit('call')).length, 11);
    assert.deepEqual(await gaps(site), []);
  });

  scenario('if the next is silent too, the stop gives up and leaves a gap', async (site) => {
    const built = site.bin;
    site.bin = site.folder('bin');
    fs.cpSync(built, site.bin, { recursive: true });
    site.fixture('fx');
    const exited = once(await site.serve(), 'exit');
    await readWhileStalled(site, await working(site), 10);
    fs.renameSync(site.write('../silent', '#!/bin/sh\nexec /bin/sleep 600\n', 0o755), path.join(site.bin, 'postern-auditd'));
    assert.equal((await site.status()).audit.state, 'slow');
    const stop = await site.run(['stop']);
    site.bin = built;
    assert.equal(stop.code, 1);
    assert.match(stop.stderr, /has a gap: postern-auditd does not answer/);
    assert.deepEqual(await exited, [1, null]);
    assert.deepEqual(await gaps(site), ['unfinished']);
  });

  scenario('after a long silence calls wait, and then are refused', async (site) => {
    const agent = await working(site);
    const auditd = await readWhileStalled(site, agent, 1);
    await sleep(10_100);
    const refusal = await agent.call('fx__read');
    const held = agent.call('fx__read');
    await sleep(200);
    const sent = site.server.calls().length;
    process.kill(auditd, 'SIGCONT');
    assertStatus(refusal, 'failed', false, /does not answer.*stalled or overloaded disk/);
    assert.equal(sent, 2);
    assertOk(await held);
    assert.deepEqual(await site.statuses(), ['ok', 'ok', 'failed', 'ok']);
  });
});

for (const [role, reason] of [['broker', 'process_lost'], ['supervisor', 'unfinished']]) {
  scenario(`a ${role} that is killed leaves a gap`, async (site) => {
    await working(site);
    const [victim] = await site.pids(role);
    process.kill(victim, 'SIGKILL');
    await site.recorded('gap');
    await site.ok(['call', 'fx__read']);
    await site.ok(['stop']);
    assert.deepEqual(await gaps(site), [reason]);
  });

  scenario(`a stop fails if the ${role} is killed meanwhile`, async (site) => {
    const agent = await working(site);
    const [victim] = await site.pids(role);
    const auditd = await readWhileStalled(site, agent, 10);
    const stop = site.run(['stop']);
    await once(agent.child, 'exit');
    process.kill(victim, 'SIGKILL');
    process.kill(auditd, 'SIGCONT');
    assert.equal((await stop).code, 1);
    assert.deepEqual(await gaps(site), [reason]);
  });
}

const remove = (name) => (site) => fs.rmSync(inStore(site, name), { recursive: true });
// Each way to lose files, with the gaps that it leaves and the earlier calls that outlast it.
const LOSSES = {
  'the folder is deleted': [remove(''), ['store_lost'], 0],
  'the folder is moved': [(site) => fs.renameSync(inStore(site), path.join(site.root, 'old')), ['store_lost'], 0],
  'audit.db is deleted': [remove('audit.db'), ['store_lost'], 0],
  'audit.db is emptied': [(site) => fs.truncateSync(inStore(site, 'audit.db')), ['store_lost'], 0],
  'its journal is deleted': [remove('audit.db-wal'), [], 1],
  'its index is deleted': [remove('audit.db-shm'), [], 1],
};
for (const [name, [lose, expected, kept]] of Object.entries(LOSSES))
  scenario(`when ${name}, later calls are on record`, async (site) => {
    const agent = await working(site);
    const [first] = await site.pids('auditd');
    lose(site);
    await until('the store is opened anew', () => !alive(first));
    assertOk(await agent.call('fx__read'));
    assertOk(await agent.call('fx__write'));
    const { state, recording } = (await site.status()).audit;
    assert.deepEqual([state, recording], [expected.length ? 'deleted' : 'ok', true]);
    await site.ok(['stop']);
    assert.equal((await site.audit('call')).length, kept + 2);
    assert.deepEqual(await gaps(site), expected);
  });

scenario('an older log that takes the place of the open one gets a gap', async (site) => {
  await working(site);
  await site.ok(['stop']);
  const older = path.join(site.root, 'older.db');
  fs.copyFileSync(inStore(site, 'audit.db'), older);
  const agent = await working(site);
  fs.renameSync(older, inStore(site, 'audit.db'));
  assertOk(await agent.call('fx__read'));
  await site.ok(['stop']);
  assert.equal((await site.audit('call')).length, 2);
  assert.deepEqual(await gaps(site), ['store_lost']);
});

scenario('a log that is overwritten refuses calls, whose records go into the next', async (site) => {
  await working(site);
  await site.ok(['stop']); // so that the journal alone is not the whole log
  const agent = await working(site);
  const [first] = await site.pids('auditd');
  fs.writeFileSync(inStore(site, 'audit.db'), Buffer.alloc(1 << 20, 'junk'));
  await until('the store is opened anew', () => !alive(first));
  assertStatus(await agent.call('fx__read'), 'failed', false, /move audit.db\*/);
  for (const name of ['audit.db', 'audit.db-wal', 'audit.db-shm']) fs.rmSync(inStore(site, name), { force: true });
  await until('calls work', async () => !(await agent.call('fx__read')).isError);
  assert.equal((await site.statuses())[0], 'failed');
  assert.deepEqual(await gaps(site), ['store_lost']);
});

// Each is done while commits follow one another, when the journal's time is not read.
for (const [name, spoil] of Object.entries({
  'its journal is overwritten': (site) => fs.writeFileSync(inStore(site, 'audit.db-wal'), Buffer.alloc(1 << 22), { flag: 'r+' }),
  'another program commits to it': (site) => execFileSync('python3', ['-c', FOREIGN_COMMIT, inStore(site, 'audit.db')]),
}))
  scenario(`a busy log is opened anew when ${name}`, async (site) => {
    const agent = await working(site);
    const [first] = await site.pids('auditd');
    const writes = Array.from({ length: 8 }, async () => {
      while (alive(first)) await agent.call('fx__write');
    });
    await until('writes flow', () => site.server.calls().length > 20);
    spoil(site);
    await until('the store is opened anew', () => !alive(first));
    await Promise.all(writes);
    assert.match((await site.recorded('gap')).message, /overwritten or changed by another program/);
  });

scenario('without state.db calls are refused, with the remedy', async (site) => {
  const agent = await working(site);
  const [first] = await site.pids('auditd');
  remove('state.db')(site);
  await until('the store is opened anew', () => !alive(first));
  assertStatus(await agent.call('fx__read'), 'failed', false, /state.db is missing.*reset-state/);
  await assertDoctorFinds(site, 'deleted', /reset-state/);
});

scenario('a call that races a deletion is refused or in the new log', async (site) => {
  const agent = await working(site);
  remove('')(site);
  const results = await Promise.all([agent.call('fx__read'), agent.call('fx__write')]);
  await site.ok(['stop']);
  assertOk(results[0]);
  assert.equal((await site.audit('call')).length, 2);
  assert.equal((await site.audit())[0].event, 'gap');
});

scenario('a log that vanished between two starts is missed', async (site) => {
  await working(site);
  await site.ok(['stop']);
  remove('')(site);
  await site.ok(['call', 'fx__read']);
  assert.match((await site.audit())[0].message, /earlier log was deleted/);
  assert.deepEqual(await gaps(site), ['store_lost']);
});

for (const name of ['', 'control.sock'])
  scenario(`a supervisor ends without its ${name || 'state folder'}`, async (site) => {
    const agent = await working(site);
    const { processes } = await site.status();
    const exited = once(agent.child, 'exit');
    fs.rmSync(path.join(site.state, name), { recursive: true });
    await until('all have ended', () => !processes.some(({ pid }) => alive(pid)));
    assert.deepEqual(await exited, [1, null]);
    assert.match(site.log(), /files of its state folder .* were deleted/);
    assert.equal(fs.existsSync(site.state), name !== '');
  });

scenario('without its key calls are refused, until it is back', async (site) => {
  const agent = await working(site);
  const file = inStore(site, 'signing.key');
  const aside = inStore(site, 'aside');
  fs.renameSync(file, aside);
  assert.match(await site.ok(['status']), /calls are refused.*signing.key was deleted.*\n.*Put the log's key back/);
  assertStatus(await agent.call('fx__read'), 'failed', false, /Put the log's key back/);
  fs.renameSync(aside, file);
  assert.deepEqual((await site.status()).audit, { state: 'ok', recording: true });
  assertOk(await agent.call('fx__read'));
  assert.deepEqual(await site.statuses(), ['ok', 'failed', 'ok']);
});

scenario('with another key no call is answered, and the remedy works', async (site) => {
  await working(site);
  await site.ok(['stop']);
  await site.ok(['doctor']);
  site.configure({ audit: { signingKey: '${AUDIT_KEY}' } });
  site.env.AUDIT_KEY = otherKey();
  await assertDoctorFinds(site, 'wrong_key', /another key[^]*move audit.db\*/);

  const agent = await site.agent();
  assertStatus(await agent.call('fx__read'), 'failed', false, /signed by another key/);
  assert.equal(site.server.calls().length, 1);
  assert.equal((await site.status()).audit.state, 'wrong_key');
  for (const name of fs.readdirSync(inStore(site)).filter((each) => each.startsWith('audit.db')))
    fs.renameSync(inStore(site, name), path.join(site.root, name));
  await until('calls work', async () => !(await agent.call('fx__read')).isError);
  await site.ok(['stop']);
  assert.deepEqual(await gaps(site), ['store_lost']);
});

scenario('doctor finds a bad page, with and without a supervisor', async (site) => {
  const agent = await working(site);
  await Promise.all(Array.from({ length: 100 }, (_, n) => agent.call('fx__read', { word: `marmot${n}.` })));
  await site.ok(['stop']);
  const bytes = fs.readFileSync(inStore(site, 'audit.db'));
  const page = bytes.indexOf('"word":"marmot20."') & ~4095;
  fs.writeFileSync(inStore(site, 'audit.db'), bytes.fill(0xff, page, page + 4096));
  await assertDoctorFinds(site, 'damaged', /postern audit verify/);
  await site.agent();
  await assertDoctorFinds(site, 'damaged', /postern audit verify/);

  await site.ok(['stop']);
  site.configure({ audit: { retentionDays: 0.000001 } });
  assertOk(await (await site.agent()).call('fx__read'));
  const audit = await until('retention fails', () => site.status().then((s) => s.audit.problem && s.audit));
  assert.deepEqual([audit.state, audit.recording], ['damaged', true]);
  assert.match(audit.problem, /cannot prune/);
});

// A child may die of its parent's death first.
function signalIfThere(pid, signal) {
  try {
    process.kill(pid, signal);
  } catch (error) {
    assert.equal(error.code, 'ESRCH');
  }
}

for (const [name, spoil] of Object.entries({
  'has a bad frame': (file) => fs.writeFileSync(file, fs.readFileSync(file).fill('X', 100, 108)),
  'is cut short': (file) => fs.truncateSync(file, 5000),
  'is deleted': (file) => fs.rmSync(file),
}))
  scenario(`if the journal ${name} after a crash, the rest verifies with a gap`, async (site) => {
    const agent = await working(site);
    // A status makes auditd copy the mark that shows a crash into audit.db itself.
    const pids = (await site.status()).processes.map(({ pid }) => pid);
    assertOk(await agent.call('fx__write'));
    for (const signal of ['SIGSTOP', 'SIGKILL']) for (const pid of pids) signalIfThere(pid, signal);
    await until('all have ended', () => !pids.some(alive));
    spoil(inStore(site, 'audit.db-wal'));
    assert.deepEqual(await gaps(site), ['unfinished']);
    await site.ok(['call', 'fx__read']);
  });

scenario('a limit on file size, like a quota, counts as a full disk', async (site) => {
  site.fixture('fx');
  site.allowAllTools();
  const agent = await site.agent({ through: ['prlimit', '--fsize=400000'] });
  const refusal = await until('a call is refused', () => agent.call('fx__write').then((result) => result.isError && result));
  assertStatus(refusal, 'failed', false, /File too large.*Free some space/);
  assert.equal((await site.status()).audit.state, 'full');
  assert.equal((await site.run(['stop'])).code, 1);
  assert.deepEqual(await gaps(site), ['unfinished']);
});
