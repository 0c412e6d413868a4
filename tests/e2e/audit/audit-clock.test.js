// The machine's clock jumps. The real executables run with a library that shifts their clocks.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { assert, assertOk, BUILD, scenario, until } from '../harness/index.js';

const HOUR = 3600;
const DAY = 24 * HOUR;

// Children get an empty environment, so a script stands in for each that tells the time.
function shiftClocks(site) {
  const bin = site.folder('bin');
  const [library, file] = [path.join(BUILD, 'tests/libclock-shift.so'), path.join(bin, 'shift')];
  fs.cpSync(site.bin, bin, { recursive: true });
  for (const role of ['supervisor', 'broker', 'auditd']) {
    const program = path.join(bin, `postern-${role}`);
    fs.renameSync(program, `${program}.real`);
    const env = `LD_PRELOAD=${library} CLOCK_SHIFT=${file} ASAN_OPTIONS="$ASAN_OPTIONS:verify_asan_link_order=0"`;
    const all = role === 'auditd' ? 'CLOCK_SHIFT_ALL=1' : '';
    site.write(program, `#!/bin/sh\n${env} ${all} exec ${program}.real "$@"\n`, 0o755);
  }
  site.bin = bin;
  let [wall, ran] = [0, 0];
  const write = (flag) => fs.writeFileSync(file, new BigInt64Array([wall, ran].map(BigInt)), { flag });
  write('w');
  return {
    jump(seconds) {
      wall += seconds;
      write('r+');
    },
    // Lets Postern run, an hour and a half at a time.
    async run(hours) {
      for (let left = hours; left > 0; left -= 1.5) {
        ran += 1.5 * HOUR;
        this.jump(1.5 * HOUR);
        await site.grants(); // which makes auditd read the clock
      }
    },
  };
}

const KEYED = { name: 'fx__write', _meta: { 'postern/idempotencyKey': 'once' } };

// A record, a receipt, an attachment, a run and an idempotency key. Returns a check of them all.
async function saveOneOfEach(site) {
  const server = site.fixture('fx');
  site.allowAllTools();
  await site.run(['reload']);
  const agent = await site.agent({ run: 'task' });
  assertOk(await agent.call('fx__read', { do: 'blob', bytes: 9, fill: 'wombat' }));
  await agent.request('tools/call', KEYED);
  const before = await site.audit();
  const { call_id } = before.find(({ event }) => event === 'call');
  return async () => {
    await (await site.agent({ run: 'task' })).request('tools/call', KEYED);
    assert.equal(server.calls().length, 2, 'the keyed call was sent again');
    assert.equal((await site.audit('run.start')).filter((r) => r.session_id === 'task').length, 1);
    assert.deepEqual((await site.audit()).slice(0, before.length), before);
    assert.ok(JSON.parse(await site.ok(['audit', 'show', call_id, '--json'])).receipt);
    await site.ok(['audit', 'show', call_id, '--attachment', '1']);
  };
}

async function restart(site, between) {
  await site.ok(['stop']);
  between();
  await site.serve();
}

const statusText = async (site) => (await site.run(['status'])).output;
const words = async (site) => (await site.audit('call')).map((call) => call.tool_args.word);
const say = (site, word) => site.ok(['call', 'fx__read', JSON.stringify({ word })]);

scenario('starts with a wrong clock destroy nothing, and status says so', async (site) => {
  const clock = shiftClocks(site);
  const assertAllKept = await saveOneOfEach(site);
  for (const [days, pattern] of [
    [100, /jumped ahead by 100 days, or Postern was off.*\s.*set it/s],
    [3550, /jumped ahead by 3650 days/],
    [-3750, /jumped back by 100 days/],
  ]) {
    await restart(site, () => clock.jump(days * DAY));
    await clock.run(3);
    assert.match(await statusText(site), pattern);
    assert.match((await site.run(['doctor'])).output, pattern);
    await assertAllKept();
  }
  await restart(site, () => clock.jump(100 * DAY));
  assert.doesNotMatch(await statusText(site), /jumped/);
  for (let n = 0; n < 5; n++) await restart(site, () => clock.jump(25 * DAY));
  await assertAllKept();
  await site.ok(['audit', 'verify']);
});

scenario('a jump while Postern runs destroys nothing, though it lasts for days', async (site) => {
  const clock = shiftClocks(site);
  const assertAllKept = await saveOneOfEach(site);
  clock.jump(100 * DAY);
  await clock.run(48);
  assert.match(await statusText(site), /jumped ahead by 100 days\b(?!,)/);
  await assertAllKept();
});

scenario('what was saved while the clock was behind outlives its correction', async (site) => {
  const clock = shiftClocks(site);
  await site.serve();
  await site.grants();
  clock.jump(-200 * DAY);
  const assertAllKept = await saveOneOfEach(site);
  await clock.run(27);
  await restart(site, () => clock.jump(200 * DAY));
  await clock.run(54);
  await assertAllKept();
});

scenario('after a long time switched off, the old is pruned within about a day', async (site) => {
  const clock = shiftClocks(site);
  site.fixture('fx');
  await say(site, 'old');
  await restart(site, () => clock.jump(100 * DAY));
  await say(site, 'new');
  await clock.run(21);
  assert.deepEqual(await words(site), ['old', 'new']);
  await clock.run(6);
  await until('the old call is pruned', async () => (await words(site)).join() === 'new');
  assert.doesNotMatch(await statusText(site), /jumped/);
  await site.ok(['audit', 'verify']);
});

scenario('a wrong time in a record neither blocks nor hastens pruning', async (site) => {
  const clock = shiftClocks(site);
  site.fixture('fx');
  site.configure({ audit: { retentionDays: 0.5 } });
  await site.serve();
  for (const [word, days] of [['past', -100], ['future', 3000], ['right', 0]]) {
    clock.jump(days * DAY);
    await say(site, word);
    await site.audit();
    clock.jump(-days * DAY);
  }
  await clock.run(9);
  assert.deepEqual(await words(site), ['past', 'future', 'right']);
  await say(site, 'young');
  await clock.run(10.5);
  await until('the three are pruned', async () => (await words(site)).join() === 'young');
  const [{ until: newest }] = await site.audit('retention');
  assert.ok(Date.parse(newest) < Date.now() + DAY * 1000, newest);
});

scenario('a store that has no clock of its own yet outlives a wrong first start', async (site) => {
  const clock = shiftClocks(site);
  const assertAllKept = await saveOneOfEach(site);
  const forget = `import sqlite3, sys
with sqlite3.connect(sys.argv[1]) as db:
    assert db.execute("DELETE FROM state WHERE user = '' AND space = 11").rowcount`;
  await restart(site, () => {
    execFileSync('python3', ['-c', forget, path.join(site.state, 'store/state.db')]);
    clock.jump(100 * DAY);
  });
  await clock.run(3);
  await assertAllKept();
  await clock.run(24);
  await until('the old calls are pruned', async () => (await site.audit())[0].seq > 1);
});
