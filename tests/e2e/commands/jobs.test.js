// Commands that outlive their call: `background`, `manage_job` and `postern jobs`.
import { assert, assertOk, assertStatus, processesWith, scenario, text, until } from '../harness/index.js';
import { Job } from '../harness/jobs.js';

const gate = (name) => `until [ -e ${name} ]; do sleep 0.02; done`;

scenario('a job answers at once, gives only what is new, and its end is recorded', async (site) => {
  site.fullMode();
  site.configure({ timeouts: { call: 0.2 } });
  const agent = await site.agent();
  const job = await Job.start(agent, `echo one; sleep 0.4; echo past; ${gate('go')}; echo two >&2; exit 3`);
  await job.shows(/^one\npast\n$/);
  assert.deepEqual(await job.read(), { running: true, stdout: '', stderr: '' });
  site.write('go', '');
  assert.equal((await job.ended()).exit_code, 3);
  assert.equal(job.stderr, 'two\n');
  assert.deepEqual(await job.read(5), { running: false, exit_code: 3, stdout: '', stderr: '' });
  assert.match(text(await job.write('x')), /has ended/);

  const [end, [start]] = [await site.recorded('job'), await site.audit('call')];
  assert.deepEqual([end.action, end.job, end.exit_code, end.call_id], ['end', job.id, 3, start.call_id]);
  assert.equal(start.result.job, job.id);
});

scenario('a job outlives its session, and no other run can see or touch it', async (site) => {
  site.fullMode();
  const first = await site.agent({ run: 'mine' });
  const { id } = await Job.start(first, 'read line; echo "got $line"');
  await first.close();
  const stranger = new Job(await site.agent({ run: 'other' }), id);
  for (const action of ['read', 'write', 'stop'])
    assertStatus(await stranger.manage(action, { input: 'x\n' }), 'invalid_arguments', false, /no such job. None/);
  const job = new Job(await site.agent({ run: 'mine' }), id);
  assertOk(await job.write('it\n'));
  await job.ended();
  assert.equal(job.stdout, 'got it\n');
});

scenario('a reader that falls behind gets the end, and is told what it missed', async (site) => {
  site.fullMode();
  site.configure({ limits: { toolOutputBytes: 1000 } });
  const job = await Job.start(await site.agent(), 'seq 1000000');
  await site.recorded('job');
  const result = await job.manage('read');
  const { stdout, missed } = result.structuredContent;
  assert.deepEqual(missed, { stdout: 6888896 - 1000 });
  assert.match(stdout, /^\[\.\.\. 6887896 bytes left out \.\.\.\]\n[^]{992}1000000\n$/);
  assert.match(text(result), /missed/);
});

scenario('a character that comes in two pieces is read whole', async (site) => {
  site.fullMode();
  const job = await Job.start(await site.agent(), `printf 'a\\342\\202'; ${gate('go')}; printf '\\254'`);
  await job.shows(/a/);
  site.write('go', '');
  await job.ended();
  assert.equal(job.stdout, 'a€');
});

scenario('no part of a secret gets out through a read that falls in the middle of it', async (site) => {
  const secret = 'quince-marmot-0451-walrus';
  site.fullMode();
  site.fixture('fx', {}, { env: { API_TOKEN: secret } });
  site.write('key', secret);
  const job = await Job.start(await site.agent(), `echo ready; head -c 13 key; ${gate('go')}; tail -c +14 key; echo`);
  await job.shows(/ready/);
  await job.read(0.2);
  site.write('go', '');
  await job.ended();
  assert.equal(job.stdout, 'ready\n[redacted]\n');
  assert.equal(await site.ok(['exec', 'head -c 13 key; sleep 0.1; tail -c +14 key']), '[redacted]');
});

scenario('jobs are bounded, listed, and ended by the agent, a person or their own timeout', async (site) => {
  site.fullMode();
  site.configure({ limits: { jobs: 2 } });
  const script = site.write('wait.sh', 'echo up; while :; do sleep 0.1; done');
  const agent = await site.agent({ run: 'mine' });
  const [one, two] = [await Job.start(agent, `sh ${script}`), await Job.start(agent, `sh ${script} 2`)];
  assertStatus(await agent.command('true', { background: true }), 'failed', false, /limits\.jobs/, new RegExp(one.id));
  assertOk(await agent.command('true'));
  const listed = await site.json(['jobs']);
  assert.deepEqual(
    listed.map((each) => [each.id, each.run, each.kind, each.workspace]),
    [one, two].map((each) => [each.id, 'mine', 'background', site.workspace]),
  );
  assert.match(await site.ok(['jobs']), new RegExp(`${one.id} +mine +background`));
  assert.deepEqual(await site.json(['jobs', '--run', 'other']), []);

  assert.equal(assertOk(await one.manage('stop')).structuredContent.running, false);
  await site.ok(['jobs', 'stop', two.id]);
  assert.deepEqual(processesWith(script), []);
  assert.match((await two.read()).notes, /postern jobs stop/);
  assert.equal((await site.run(['jobs', 'stop', two.id])).code, 1);
  const timed = await Job.start(agent, `sh ${script}`, { timeout: 0.3 });
  assert.match((await timed.ended()).notes, /time limit/);

  await Job.start(agent, `sh ${script}`);
  await site.ok(['stop']);
  await until('the last job has gone', () => !processesWith(script).length);
  assert.equal((await site.audit('job')).length, 4);
});

scenario('a command gets the time that it asks for, unless the user set a limit', async (site) => {
  site.fullMode();
  site.configure({ timeouts: { call: 0.2 } });
  const agent = await site.agent();
  assertStatus(await agent.command('sleep 20', { timeout: 600 }), 'timeout', true, /timeouts\.call/);
});

scenario('what a command leaves running is drained, listed, and stopped as its job', async (site) => {
  site.fullMode();
  site.configure({ limits: { jobs: 1 } });
  const script = site.write('talk.sh', `${gate('go')}; seq 200000 && echo survived; sleep 600`);
  const agent = await site.agent();
  const { structuredContent: result } = assertOk(await agent.command(`sh ${script} & echo left`));
  assert.equal(result.stdout, 'left\n');
  assert.deepEqual((await site.json(['jobs'])).map((each) => [each.id, each.kind]), [[result.job, 'left running']]);
  const surplus = site.write('surplus.sh', 'sleep 600; true');
  assert.match(text(await agent.command(`sh ${surplus} &`)), /was ended.*limits\.jobs/);
  await until('the one too many has gone', () => !processesWith(surplus).length);
  site.write('go', '');
  const job = new Job(agent, result.job);
  await job.shows(/survived/);
  assertOk(await job.manage('stop'));
  assert.deepEqual([processesWith(script), await site.json(['jobs'])], [[], []]);
});
