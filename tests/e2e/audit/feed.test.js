// `audit verify --feed`, `--from` and `audit key --rotate`, on what real supervisors have sent.
import { execFileSync } from 'node:child_process';
import crypto from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import zlib from 'node:zlib';
import { Otlp } from '../harness/collectors.js';
import { Console } from '../harness/console.js';
import { assert, assertOk, REPOSITORY, scenario, until } from '../harness/index.js';
import { leafHash, Ranges, verifyBundle } from '../harness/second-verifier.js';

const SAVED = path.join(REPOSITORY, 'tests/fixtures/formats/1');
const text = (lines) => `${lines.join('\n')}\n`;
const parsed = (output) => output.split('\n').filter(Boolean).map((line) => JSON.parse(line));
const shuffled = (lines) => lines.toSorted((a, b) => Buffer.compare(leafHash(a), leafHash(b)));

async function verify(site, feed, ...flags) {
  const input = Array.isArray(feed) ? text(feed) : feed;
  const { code, stdout, stderr } = await site.run(['audit', 'verify', '--json', '--feed', '-', ...flags], { input });
  const verdict = JSON.parse(stdout);
  assert.equal(code, verdict.ok ? 0 : 1);
  return { ...verdict, stderr, of: (id) => verdict.logs.find((log) => log.log_id === id) };
}

async function collect(site, context, settings = {}) {
  const otlp = await Otlp.start(context);
  site.configure({ audit: { forward: { otel: { url: otlp.url, ...settings } } } });
  return otlp;
}

// Two state folders have each made some calls, of which one is long, and stopped twice.
async function twoMachines(site, context) {
  const otlp = await collect(site, context, { messageBytes: 2048 });
  site.fixture('fx');
  const machines = [];
  for (const name of ['a', 'b']) {
    const options = { env: { POSTERN_STATE_DIR: path.join(site.root, name) } };
    const agent = await site.agent({ run: 'nightly', ...options });
    for (const note of [`short ${name}`, 'é"'.repeat(2000)]) assertOk(await agent.call('fx__read', { note }));
    for (const verb of ['stop', 'tools', 'stop']) await site.ok([verb], options);
    const lines = (await site.ok(['audit', 'export'], options)).split('\n').slice(0, -1);
    machines.push({ lines, id: JSON.parse(lines[0]).log_id, key: await site.ok(['audit', 'key'], options) });
  }
  return [otlp.bodies(), ...machines];
}

scenario('a feed proves each machine, however it was saved', async (site, context) => {
  const [feed, a, b] = await twoMachines(site, context);
  const ofA = (test) => feed.filter((line) => line.includes(a.id) && test(JSON.parse(line)));
  const without = (lines) => feed.filter((line) => !lines.includes(line));
  const records = a.lines.map((line) => JSON.parse(line));
  const policy = records.findLast((record) => record.event === 'config').policy_sha256;

  await context.test('every message names its log and machine', async () => {
    for (const message of feed.map((line) => JSON.parse(line))) {
      assert.ok([a.id, b.id].includes(message.log_id));
      assert.equal(message.host, os.hostname());
    }
    assert.equal(records.find((record) => record.event === 'heartbeat').policy_sha256, policy);
    assert.deepEqual((await verify(site, feed)).of(a.id), {
      log_id: a.id, host: os.hostname(), ok: true, last_seen: records.at(-1).timestamp, policy_sha256: policy,
      state: 'stopped', key: a.key.trim(), records: records.length, proven: records.length, gap_count: 0,
    });
  });

  await context.test('order, repeats and the way of saving make no difference', async () => {
    const request = (body) => ({ resourceLogs: [{ scopeLogs: [{ scope: { name: 'postern.audit' }, logRecords: [{ body: { stringValue: body } }] }] }] });
    const { logs } = await verify(site, feed);
    for (const [name, saved] of Object.entries({
      shuffled: shuffled([...feed, ...feed.slice(5, 40)]),
      reversed: feed.toReversed(),
      'BOM and CRLF': `\ufeff${feed.join('\r\n')}\r\n\r\n`,
      'no last line break': feed.join('\n'),
      'a cut last line': text(feed) + feed[0].slice(0, 50),
      "rsyslog's usual format": feed.map((line) => `2026-01-15T10:00:00.000+00:00 box postern ${line}`),
      OTLP: feed.map((line) => JSON.stringify(request(line))),
    })) {
      const verdict = await verify(site, saved);
      assert.deepEqual([verdict.ok, verdict.logs], [true, logs], name);
    }
    const files = [feed.slice(0, 9), feed.slice(9)].map((lines, i) => site.write(`feed.${i}`, text(lines)));
    assert.match(await site.ok(['audit', 'verify', '--feed', ...files]), /^OK .*\n.*\nOK /);
    assert.match((await verify(site, zlib.gzipSync(text(feed)))).problem, /compressed/);
    assert.match((await verify(site, Buffer.from(`\ufeff${text(feed)}`, 'utf16le'))).problem, /UTF-16/);
    assert.match((await verify(site, feed.map((line) => line.replaceAll('\\', '\\\\')))).stderr, /backslashes doubled/);
    assert.match((await verify(site, '')).problem, /no log/);
  });

  await context.test('each kind of change fails its own log, and no other', async () => {
    const [call] = ofA((each) => each.event === 'call' && !each.part);
    const [part] = ofA((each) => each.part?.offset > 0);
    const checkpoints = ofA((each) => each.event === 'checkpoint');
    const swap = (from, to) => feed.map((line) => (line === from ? to : line));
    const edited = call.replace('short a', 'short x');
    const added = JSON.stringify({ ...JSON.parse(call), seq: records.length + 1 });
    const dated = (past, timestamp) => JSON.stringify({ ...JSON.parse(call), seq: records.length + past, timestamp });
    const [first] = ofA((each) => each.event === 'checkpoint' && each.edge);
    for (const [changed, problem] of [
      [without([call]), /gap: record \d+ is missing/],
      [without([part]), /gap: record \d+ is missing/],
      [without(ofA((each) => each.seq === records.length)), /gap/],
      [without(ofA((each) => each.seq <= JSON.parse(first).size)), /gap: records 1 to .*--partial/],
      [swap(call, edited), /were edited/],
      [[...feed, edited], /was edited: its copies on line \d+ and line \d+ differ/],
      [swap(part, part.replace('é', 'è')), /were edited/],
      [[...feed, part.replace('é', 'è')], /parts disagree/],
      [swap(call, call.replace('{"seq":', '{"seq": ')), /printed anew/],
      [[...feed, call.replace(/"event_id":"./, '"event_id":"x')], /forks/],
      [without(checkpoints), /no checkpoint/],
      [without(checkpoints.slice(-1)), /no checkpoint proves its records from/],
      [[...feed, added.replace(/"timestamp":"\d+/, '"timestamp":"2001')], /no checkpoint proves its records from/],
      [[...feed, added], /no checkpoint proves its records from/],
      [[...feed, dated(1, new Date()), dated(2, new Date('2001-01-01'))], /no checkpoint proves its records from/],
      [[...feed, dated(1, new Date()), dated(2, new Date('2201-01-01'))], /no checkpoint proves its records from/],
      [swap(first, first.replace(a.key.trim(), b.key.trim())), /signature fails/],
    ]) {
      const verdict = await verify(site, changed);
      assert.match(verdict.of(a.id).problem ?? '', problem);
      assert.deepEqual([verdict.ok, verdict.of(b.id).ok], [false, true]);
    }
    const restarting = (await verify(site, [...feed, dated(1, new Date())])).of(a.id);
    assert.deepEqual([restarting.ok, restarting.records - restarting.proven], [true, 1]);
    const later = without(ofA((each) => each.seq <= JSON.parse(first).size));
    assert.ok((await verify(site, later, '--partial')).ok);
    assert.ok(!(await verify(site, later.filter((line) => line !== a.lines.at(-2)), '--partial')).ok);
    const stray = JSON.stringify({ ...JSON.parse(call), log_id: undefined });
    assert.match((await verify(site, [...feed, stray])).problem, /name no log: 1, from line \d+/);
  });

  await context.test('a damaged line is named, and hides no verdict', async () => {
    const lines = [feed[0].slice(0, 40) + feed[0], '\0\0\xff junk', '{"other":1}', ...feed.slice(1)];
    const verdict = await verify(site, lines);
    assert.deepEqual([verdict.ok, verdict.damaged.map(({ line }) => line)], [false, [1, 2, 3]]);
    assert.deepEqual(verdict.logs.map((log) => log.ok), [true, true]);
    assert.match(verdict.stderr, /-: line 2 is not a JSON object/);
  });

  await context.test('only the given keys are trusted, and silence can be a failure', async () => {
    const only = await verify(site, feed, '--key', site.write('a.pub', a.key));
    assert.deepEqual([only.of(a.id).ok, only.of(b.id).ok], [true, false]);
    const both = site.write('keys', `\ufeff# laptops\r\n${a.key.trim()} a\r\n\r\n${b.key}`);
    assert.ok((await verify(site, feed, '--key', both, '--max-silence', '1d')).ok);
    assert.deepEqual((await verify(site, ofA(() => true), '--key', both)).unheard_keys, [b.key.trim()]);
    assert.match((await verify(site, feed, '--max-silence', '0s')).of(a.id).problem, /silent since/);
  });

  await context.test('--from gives each record once, to every reader', async () => {
    const file = site.write('feed', text(shuffled([...feed, ...feed])));
    const from = (...args) => site.ok(['audit', ...args, '--from', file]);
    assert.equal(await from('export'), text([...a.lines, ...b.lines]));
    assert.equal(await from('export', '--log', b.id, '--after', '2', '--before', '5'), text(b.lines.slice(2, 4)));
    assert.equal(await from('export', '--host', 'elsewhere'), '');
    const stats = JSON.parse(await from('stats', '--by', 'log', '--host', os.hostname(), '--json'));
    assert.deepEqual(stats.groups.map(({ log, calls }) => [log, calls]).sort(), [[a.id, 2], [b.id, 2]].sort());
    const call = JSON.parse(b.lines.find((line) => line.includes('short b')));
    assert.match(await from('show', call.call_id), /^Host[^]*short b/);
    assert.match((await site.run(['audit', 'show', 'nightly', '--from', file])).stderr, /several places.*--log/);
    assert.match(await from('show', 'nightly', '--log', b.id), /\n2 calls/);
    site.addRules({ effect: 'deny', server: 'fx', tool: 'read' });
    assert.match(await from('suggest', '--replay', site.configFile), /\b4\b.*den/s);
    assert.equal(fs.existsSync(site.state), false);

    await Console.with(site, ['--from', file], async (web) => {
      await web.signIn();
      const found = (await web.json(`/api/records?event=call&log=${b.id}`)).records;
      assert.equal(found.length, 2);
      const { place } = found.find((record) => record.call_id === call.call_id);
      assert.deepEqual(JSON.parse((await web.json(`/api/call?seq=${place}`)).line), call);
      assert.equal((await web.json('/api/verify', 'POST')).logs.length, 2);
    });
  });
});

scenario('a collector hears of heartbeats, of its removal, and of a log that was replaced', async (site, context) => {
  const otlp = await collect(site, context, { heartbeat: 0.2 });
  await site.serve();
  const beats = () => otlp.bodies().filter((body) => body.includes('"event":"heartbeat"'));
  await until('an idle machine reports', () => beats().length >= 3);

  const other = await collect(site, context);
  await site.ok(['reload']);
  const [{ log_id: id }] = await until('the old collector is told', async () => {
    const { logs } = await verify(site, otlp.bodies());
    return logs[0].state === 'removed' && logs;
  });
  await site.ok(['stop']);
  assert.equal(JSON.parse(otlp.bodies().at(-2)).action, 'remove');
  assert.equal((await verify(site, [...otlp.bodies(), ...other.bodies()])).of(id).state, 'stopped');

  fs.rmSync(site.state, { recursive: true });
  for (const verb of ['tools', 'stop']) await site.ok([verb]);
  const { logs } = await verify(site, [...otlp.bodies(), ...other.bodies()]);
  assert.deepEqual(logs.map((log) => [log.log_id === id, log.ok, log.state]), [[true, false, 'replaced'], [false, true, 'stopped']]);
});

scenario('a new collector can prove a log that retention has cut', async (site, context) => {
  site.configure({ audit: { retentionDays: 0.3 / 86400 } });
  await site.serve();
  await site.recorded('retention');
  const otlp = await collect(site, context);
  site.configure({ audit: { retentionDays: 0 } });
  await site.ok(['reload']);
  await site.ok(['audit', 'key', '--rotate']);
  await site.ok(['stop']);
  assert.ok(!otlp.bodies().some((body) => body.startsWith('{"seq":1,')));
  assert.equal((await verify(site, otlp.bodies())).problem, undefined);
  await site.ok(['audit', 'verify']);
});

const pemOf = (seed) =>
  crypto
    .createPrivateKey({ key: Buffer.from(`302e020100300506032b657004220420${seed.repeat(32)}`, 'hex'), format: 'der', type: 'pkcs8' })
    .export({ type: 'pkcs8', format: 'pem' });

scenario('a log of the first release is forwarded, proven and given a new key', async (site, context) => {
  site.env.AUDIT_KEY = pemOf('01');
  site.configure({ audit: { signingKey: '${AUDIT_KEY}', retentionDays: 0 } });
  for (const verb of ['tools', 'stop']) await site.ok([verb]);
  for (const name of ['audit', 'state']) {
    const file = path.join(site.state, 'store', `${name}.db`);
    const load = 'import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(sys.stdin.buffer.read().decode()); db.close()';
    fs.truncateSync(file);
    execFileSync('python3', ['-c', load, file], { input: fs.readFileSync(path.join(SAVED, `${name}.sql`)) });
  }
  const bundle = fs.readFileSync(path.join(SAVED, 'audit.bundle'), 'utf8');
  const { key, latest } = JSON.parse(bundle.split('\n')[0]);
  const { records } = verifyBundle(bundle);
  const old = site.write('old.pub', key);
  assert.equal(await site.ok(['audit', 'export', '--from', '-'], { input: bundle }), text(records));
  const edited = await site.run(['audit', 'export', '--from', '-'], { input: bundle.replace('"root"', '"toor"') });
  assert.deepEqual([edited.code, /were edited/.test(edited.stderr)], [1, true]);

  // As that release sent it.
  const sent = [...records, JSON.stringify({ event: 'checkpoint', origin: latest.split('\n')[0], size: 13, note: latest })];
  assert.match((await verify(site, sent)).problem, /give it with --key/);
  assert.equal((await verify(site, sent, '--key', old)).logs[0].proven, 13);

  assert.match((await site.run(['audit', 'key', '--rotate'])).stderr, /comes from audit.signingKey/);
  assert.notEqual((await site.ok(['audit', 'key', '--rotate', '--key', site.write('next.pem', pemOf('02'))])).trim(), key);
  site.env.AUDIT_KEY = pemOf('02');
  const otlp = await collect(site, context);
  for (const verb of ['tools', 'stop']) await site.ok([verb]);
  for (const feed of [otlp.bodies(), [...sent, ...otlp.bodies()]]) {
    const { ok, logs } = await verify(site, feed, '--key', old);
    assert.deepEqual([ok, logs.length, logs[0].proven], [true, 1, (await site.audit()).length]);
  }
  assert.equal(await site.ok(['audit', 'export', '--from', '-'], { input: text(otlp.bodies()) }), await site.ok(['audit', 'export']));
});

// A checkpoint's message, as anyone who has that secret could make it.
function signedBy(secret, origin, lines, suffix = '') {
  const typed = Buffer.concat([Buffer.of(1), crypto.createPublicKey(secret).export({ type: 'spki', format: 'der' }).subarray(-32)]);
  const id = crypto.createHash('sha256').update('postern\n').update(typed).digest().subarray(0, 4);
  const tree = new Ranges();
  lines.forEach((line, i) => tree.set(i, i + 1, leafHash(line)));
  const body = `${origin}${suffix}\n${lines.length}\n${tree.hash(0, lines.length).toString('base64')}\n`;
  const note = `${body}\n— postern ${Buffer.concat([id, crypto.sign(null, Buffer.from(body), secret)]).toString('base64')}\n`;
  return { event: 'checkpoint', log_id: origin, size: lines.length, note, key: `postern+${id.toString('hex')}+${typed.toString('base64')}` };
}

scenario('a key rotates within one log, and only its predecessor can vouch for it', async (site, context) => {
  const otlp = await collect(site, context);
  const keyFile = path.join(site.state, 'store/signing.key');
  await site.ok(['tools']);
  const keys = [await site.ok(['audit', 'key'])];
  const firstSecret = fs.readFileSync(keyFile, 'utf8');
  const checkpoint = site.write('checkpoint', await site.ok(['audit', 'checkpoint']));
  keys.push(await site.ok(['audit', 'key', '--rotate']));
  await site.ok(['stop']);
  const secondSecret = fs.readFileSync(keyFile);
  keys.push(await site.ok(['audit', 'key', '--rotate']));
  assert.equal(new Set(keys).size, 3);

  // As a crash between the commit and the renaming leaves the files.
  execFileSync('cp', ['-p', keyFile, `${keyFile}.next`]);
  fs.writeFileSync(keyFile, secondSecret);
  await site.ok(['exec', '--', 'true']);
  assert.equal((await site.status()).audit.state, 'ok');
  await site.ok(['stop']);
  assert.deepEqual([await site.ok(['audit', 'key']), fs.existsSync(`${keyFile}.next`)], [keys[2], false]);

  const bundle = await site.ok(['audit', 'export', '--format', 'bundle']);
  const { records } = verifyBundle(bundle, { key: keys[2] });
  const feed = otlp.bodies();
  for (const key of keys) {
    const trust = ['--key', site.write('key.pub', key)];
    assert.match(await site.ok(['audit', 'verify', ...trust, '--checkpoint', checkpoint]), /rotated 2 times/);
    await site.ok(['audit', 'verify', '-', ...trust], { input: bundle });
    assert.equal((await verify(site, feed, ...trust)).logs[0].key, keys[2].trim());
  }

  const { log_id: id, timestamp } = JSON.parse(records.at(-1));
  const longer = [...records, JSON.stringify({ seq: records.length + 1, event: 'call', timestamp, log_id: id })];
  const stranger = pemOf('03');
  const voucher = signedBy(stranger, id, longer, `/key/${keys[2].trim()}`);
  const claim = { seq: longer.length + 1, event: 'key', timestamp, log_id: id, previous: voucher.key, key: keys[2].trim(), voucher: voucher.note };
  for (const [lines, problem] of [
    [[...feed, longer.at(-1), JSON.stringify(signedBy(stranger, id, longer))], /neither vouched/],
    [[...feed, longer.at(-1), JSON.stringify(signedBy(firstSecret, id, longer))], /after record \d+ had replaced that key/],
    [[...feed, longer.at(-1), JSON.stringify(signedBy(stranger, id, longer)), JSON.stringify(claim)], /was not the log's/],
  ])
    assert.match((await verify(site, lines)).problem, problem);

  // A stranger who claims to be the predecessor of a trusted key gains nothing.
  const early = records.slice(0, 2);
  const forged = [...early, JSON.stringify({ seq: 3, event: 'call', timestamp, log_id: id })];
  const usurper = signedBy(stranger, id, forged, `/key/${keys[0].trim()}`);
  const lines = [signedBy(firstSecret, id, early), signedBy(stranger, id, forged), { ...claim, seq: 4, key: keys[0].trim(), voucher: usurper.note }];
  const verdict = await verify(site, [...forged, ...lines.map((each) => JSON.stringify(each))], '--key', site.write('key.pub', keys[0]));
  assert.match(verdict.problem, /record 4 names the key \S+, which has not signed that/);
});

scenario("a CI job's bundle names its repository, commit and job, and many can be read at once", async (site) => {
  const jobs = {
    github: { GITHUB_SERVER_URL: 'https://git.example', GITHUB_REPOSITORY: 'acme/app', GITHUB_SHA: 'a1', GITHUB_RUN_ID: '7', GITHUB_JOB: 'fix' },
    jenkins: { GIT_URL: 'https://user:t0ken@git.example/lib', GIT_COMMIT: 'b2', POSTERN_CI_JOB: 'nightly' },
  };
  for (const [name, env] of Object.entries(jobs)) await site.ok(['run', '--ci', '--bundle', name, '--', 'true'], { env });
  assert.match(await site.ok(['audit', 'verify', 'github']), /CI: repository https:\/\/git.example\/acme\/app, commit a1, job 7\/fix/);
  const found = parsed(await site.ok(['audit', 'export', '--event', 'ci', '--from', 'github', 'jenkins']));
  assert.deepEqual(found.map(({ repository, commit, job }) => [repository, commit, job]), [
    ['https://git.example/acme/app', 'a1', '7/fix'],
    ['https://git.example/lib', 'b2', 'nightly'],
  ]);
  const { logs } = await verify(site, site.read('github') + site.read('jenkins'));
  assert.deepEqual(logs.map((log) => [log.ok, log.state, log.ci.commit]), [[true, 'bundle', 'a1'], [true, 'bundle', 'b2']]);
});
