// Whose change it was, where several write one file at nearly the same time.
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Census } from '../harness/faults.js';
import { assert, descendants, procStatus, scenario, until } from '../harness/index.js';
import { Job } from '../harness/jobs.js';

const at = (site, name) => path.join(site.workspace, name);

async function conflicts(site, ...args) {
  const { steps } = JSON.parse((await site.run(['undo', '--json', '--dry-run', ...args])).stdout);
  return steps.filter((step) => step.conflict).map((step) => path.relative(site.workspace, step.path));
}

// As soon as a person could: until() looks too seldom.
async function appears(site, name) {
  for (const due = Date.now() + 60_000; !site.exists(name); await sleep(1)) assert.ok(Date.now() < due);
}

// In this script, `b TEXT` is a command of the agent's run, and so has another monitor.
const agent = (site, script) => ['run', '--run', 'r', '--', 'sh', '-c', `b() { ${site.bin}/postern exec -- "$1"; }; ${script}`];

scenario("a person's edit is told from the agent's in the middle of a burst", async (site) => {
  site.fullMode();
  site.write('many/old', 'old\n');
  const job = await Job.start(
    await site.agent({ run: 'r' }),
    `cd many; fill() { for i in $(seq 80); do echo 1 > $1$i; echo 2 >> $1$i; done; }
    fill a; rm a*; fill a; echo 1 > draft; mv draft moved; echo 2 >> moved
    for name in old new saved renamed closed; do
      fill $name-; echo agent > $name; [ $name != renamed ] || mv renamed elsewhere
      [ $name != closed ] || { sleep 0.3; chmod 600 closed; }
      : > ../$name.done; until [ -e ../$name.seen ]; do : > ../busy; done
    done`,
  );
  for (const name of ['old', 'new', 'saved', 'renamed', 'closed']) {
    await appears(site, `${name}.done`);
    if (name === 'saved') fs.renameSync(site.write('../swap', 'mine\n'), at(site, 'many/saved'));
    else fs.appendFileSync(at(site, name === 'renamed' ? 'many/elsewhere' : `many/${name}`), 'mine\n');
    site.write(`${name}.seen`, '');
  }
  await job.ended();
  assert.deepEqual(await conflicts(site), ['many/closed', 'many/elsewhere', 'many/new', 'many/old', 'many/saved']);
});

scenario("a person's edit is told from the agent's through any of a file's names", async (site) => {
  site.fullMode();
  const twins = { same: 'same', inside: 'inside-twin', beyond: '../beyond-twin' };
  for (const name of ['own', ...Object.keys(twins)])
    fs.linkSync(site.write(name, 'old\n'), at(site, name === 'beyond' ? twins.beyond : `${name}-twin`));
  const job = await Job.start(
    await site.agent({ run: 'r' }),
    `exec 5>> own; echo 1 >> own-twin; echo 2 >&5; exec 5>&-; echo 3 >> own
    for name in same inside beyond; do echo agent >> $name; : > $name.done; read -r _; done`,
  );
  for (const [name, twin] of Object.entries(twins)) {
    await appears(site, `${name}.done`);
    fs.appendFileSync(at(site, twin), 'mine\n');
    await job.write('\n');
  }
  await job.ended();
  assert.deepEqual(await conflicts(site), ['beyond', 'inside', 'inside-twin', 'same', 'same-twin']);
});

scenario('two monitors of one run can write one file, and the run is undone whole', async (site) => {
  site.fullMode();
  const names = ['turns', 'held', 'replaced', 'removed', 'moved'];
  for (const name of names) site.write(name, 'old\n');
  await site.ok(
    agent(
      site,
      `for i in 1 2 3 4 5 6; do echo a >> turns; b 'echo b >> turns'; done; echo a >> turns
      exec 5>> held 6>> replaced 7>> removed 8>> moved; for fd in 5 6 7 8; do echo a >&$fd; done
      b 'echo b >> held; sed -i s/a/b/ replaced; rm removed; mv moved elsewhere'
      echo a >&5; exec 5>&- 6>&- 7>&- 8>&-; sleep 0.3; b 'echo b >> turns; echo b >> held'`,
    ),
  );
  const held = site.read('held');
  site.write('held', `${held}mine\n`);
  assert.deepEqual(await conflicts(site), ['held']);
  site.write('held', held);
  await site.ok(['undo', '--yes']);
  assert.deepEqual(fs.readdirSync(site.workspace).sort(), names.toSorted());
  for (const name of names) assert.equal(site.read(name), 'old\n', name);
});

scenario('a monitor that is killed with a file open answers for it until then, and no longer', async (site) => {
  site.fullMode();
  for (const name of ['shared', 'edited']) site.write(name, 'old\n');
  const running = site.run(
    agent(site, `exec 5>> shared 6>> edited; b 'echo b >> shared; echo b >> edited'; echo a >&5; : > ready; sleep 600`),
  );
  await until('the agent has written', () => site.exists('ready'));
  const holds = (pid) => procStatus(pid).Name === 'sleep';
  const all = await until('it sleeps', async () => {
    const pids = (await site.pids('launcher')).flatMap(descendants);
    return pids.some(holds) && pids;
  });
  for (const pid of all.filter((each) => procStatus(each).Name === 'postern-monitor')) process.kill(pid, 'SIGKILL');
  await running;
  assert.deepEqual(await conflicts(site), []);
  await sleep(400);
  fs.appendFileSync(at(site, 'edited'), 'mine\n');
  assert.deepEqual(await conflicts(site), ['edited']);
  await site.ok(['exec', '--run', 'r', '--', 'echo b >> shared; echo b >> edited']);
  assert.deepEqual(await conflicts(site), ['edited']);
});

scenario("undoing a call does not take along what another monitor wrote to its open file", async (site) => {
  site.fullMode();
  site.write('log', 'old\n');
  const awaits = (name) => `until [ -e ${name} ]; do sleep 0.05; done`;
  const command = `exec 5>> log; echo command >&5; : > ready; ${awaits('written')}`;
  await site.ok(agent(site, `b '${command}' & ${awaits('ready')}; echo agent >> log; : > written; wait`));
  const { call_id: call } = (await site.audit('change')).find((record) => JSON.stringify(record).includes('/ready'));
  assert.deepEqual(await conflicts(site, call), ['log']);
  assert.deepEqual(await conflicts(site, 'r'), []);
});

scenario("what a job writes while its sandbox goes down is the job's", async (site) => {
  site.fullMode();
  for (const run of ['supervisor', 'launcher']) {
    await Job.start(await site.agent({ run }), 'while :; do echo line; done > log');
    await until('it writes', () => site.exists('log') && site.read('log'));
    const census = new Census(site);
    for (const pid of await census.find(run)) process.kill(pid, 'SIGKILL');
    await census.assertStopLeavesNothing();
    assert.deepEqual(await conflicts(site, run), []);
    await site.ok(['undo', '--yes', run]);
    assert.ok(!site.exists('log'));
  }
});
