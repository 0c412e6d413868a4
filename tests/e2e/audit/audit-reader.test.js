// The commands that read the log can neither change the store nor get its signing key.
import { execFileSync, spawnSync } from 'node:child_process';
import crypto from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { BUILD, assert, assertOk, procStatus, scenario, until } from '../harness/index.js';
import { sanitized } from '../harness/limits.js';

const NOT_ROOT = process.getuid() !== 0 && 'only root can look into a confined process';
const COPIES_VARIABLES = sanitized && 'AddressSanitizer keeps a copy of the environment';

async function record(site) {
  site.fixture('fx');
  assertOk(await (await site.agent()).call('fx__read'));
  const [call] = await site.audit('call');
  await site.ok(['stop']);
  return call;
}

scenario("the reader's confinement keeps it from the key, and from writing the store", async (site) => {
  await record(site);
  const store = path.join(site.state, 'store');
  const attempts = [['read', 'signing.key'], ...fs.readdirSync(store).map((name) => ['write', name])];
  assert.ok(attempts.some(([, name]) => name === 'audit.db'));
  for (const [mode, outcome] of [['free', 'allowed'], ['confined', 'refused']])
    for (const [action, name] of attempts) {
      const run = spawnSync(path.join(BUILD, 'tests/query-confined'), [mode, action, path.join(store, name), store]);
      assert.equal(String(run.stdout), `trying\n${outcome}\n`, `${mode}: ${action} ${name}`);
    }
});

// A pipe with no room, so that a command waits at its first output.
function fullPipe(site, context) {
  const pipe = path.join(site.root, 'pipe');
  execFileSync('mkfifo', [pipe]);
  const fd = fs.openSync(pipe, fs.constants.O_RDWR | fs.constants.O_NONBLOCK);
  context.after(() => fs.closeSync(fd));
  assert.throws(() => {
    for (;;) fs.writeSync(fd, Buffer.alloc(4096));
  }, /EAGAIN/);
  return pipe;
}

const mappings = (pid) => fs.readFileSync(`/proc/${pid}/maps`, 'utf8').trim().split('\n').map((line) => line.split(/\s+/));

// A sanitizer's shadow memory is left out, by its size.
function writableMemory(pid) {
  const mem = fs.openSync(`/proc/${pid}/mem`, 'r');
  const parts = mappings(pid).flatMap(([range, rights]) => {
    const [from, to] = range.split('-').map((hex) => BigInt(`0x${hex}`));
    if (!rights.startsWith('rw') || to - from > 1n << 24n) return [];
    const part = Buffer.alloc(Number(to - from));
    fs.readSync(mem, part, 0, part.length, from);
    return [part];
  });
  fs.closeSync(mem);
  return Buffer.concat(parts);
}

for (const place of ['a variable', 'the config'])
  scenario(`no reading command holds a key from ${place}, or a way to write`, async (site, context) => {
    const { privateKey } = crypto.generateKeyPairSync('ed25519');
    const pem = privateKey.export({ type: 'pkcs8', format: 'pem' });
    const forms = [pem.split('\n')[1].slice(-40), Buffer.from(privateKey.export({ format: 'jwk' }).d, 'base64url')];
    if (place === 'a variable') site.env.AUDIT_KEY = pem;
    site.configure({ audit: { signingKey: place === 'a variable' ? '${AUDIT_KEY}' : pem } });
    const call = await record(site);
    const bundle = site.write('log.bundle', await site.ok(['audit', 'export', '--format', 'bundle']));
    const through = ['sh', '-c', `exec "$@" >${fullPipe(site, context)}`, 'sh'];

    for (const words of [['export'], ['tail'], ['show', call.call_id], ['verify'], ['verify', bundle], ['key'], ['checkpoint'], ['stats'], ['suggest']]) {
      const { pid } = site.spawn(['audit', ...words], { through });
      await until(`${words} waits to print`, () => fs.readFileSync(`/proc/${pid}/syscall`, 'utf8').split(' ')[1] === '0x1' && procStatus(pid).Seccomp === '2' && procStatus(pid).Name === 'postern-query');
      const { CapEff, NoNewPrivs } = procStatus(pid);
      assert.deepEqual([Number(CapEff), NoNewPrivs], [0, '1']);
      const held = fs.readdirSync(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`).filter((fd) => fs.readlinkSync(fd).startsWith(site.state));
      assert.equal(held.length > 0, words[1] !== bundle, `${words}`);
      for (const fd of held) {
        assert.match(fs.readlinkSync(fd), /\/(audit|state)\.db(-wal|-shm)?$/);
        assert.equal(fs.lstatSync(fd).mode & fs.constants.S_IWUSR, 0, `${words} may write ${fs.readlinkSync(fd)}`);
      }
      const memory = writableMemory(pid);
      assert.ok(memory.includes(words[0]), 'this is its memory');
      for (const form of forms) assert.ok(!memory.includes(form), `${words} holds the key`);
      process.kill(pid);
    }
  }, { skip: NOT_ROOT || (place === 'a variable' && COPIES_VARIABLES) });

scenario('readers that may not write the index keep reading while writers come and go', async (site) => {
  await record(site);
  const tail = site.spawn(['audit', 'tail', '-f', '--event', 'call']);
  let followed = '';
  tail.stdout.on('data', (bytes) => (followed += bytes));
  for (let round = 2; round <= 4; round++) {
    const readers = Promise.all(['verify', 'export', 'stats'].map((verb) => site.ok(['audit', verb])));
    assertOk(await (await site.agent()).call('fx__read'));
    await readers;
    await site.ok(['stop']);
    await until('tail has the call', () => followed.split('\n').length - 1 === round);
  }
  tail.kill();
});

scenario('a copy of audit.db alone can be read, also in a read-only folder', async (site) => {
  await record(site);
  const whole = await site.ok(['audit', 'export']);
  for (const mode of [0o700, 0o500]) {
    const store = site.folder(`copy${mode}/store`);
    fs.copyFileSync(path.join(site.state, 'store/audit.db'), path.join(store, 'audit.db'));
    fs.chmodSync(store, mode);
    const [copy, verdict] = [await site.run(['audit', 'export', '--state-dir', path.dirname(store)]), await site.run(['audit', 'verify', '--state-dir', path.dirname(store)])];
    fs.chmodSync(store, 0o700);
    assert.deepEqual([copy.code, copy.stderr, copy.stdout], [0, '', whole]);
    assert.equal(verdict.code, 0, verdict.output);
  }
});
