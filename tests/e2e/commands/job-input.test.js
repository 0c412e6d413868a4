// Input to a command is decided and recorded like a command.
import { SAFE, assert, assertAsked, assertDenied, assertOk, scenario, verdict } from '../harness/index.js';
import { Job } from '../harness/jobs.js';

function denyTouch(site) {
  site.fullMode();
  site.addRules({ effect: 'deny', command: ['touch', 'made'] });
}

scenario('stdin reaches a program whole, and is only data to it', async (site) => {
  denyTouch(site);
  const agent = await site.agent();
  const out = async (command, stdin) => assertOk(await agent.command(command, { stdin })).structuredContent.stdout;
  assert.equal(await out('cat', "touch made\ndon't\0"), "touch made\ndon't\0");
  assert.equal(await out('wc -c', 'x'.repeat(3_000_000)), '3000000\n');
  assert.equal(await out('true', 'x'.repeat(1_000_000)), '');
  assert.equal(await out('sh', 'echo touch made'), 'touch made\n');
});

scenario('a deny holds for what a shell is given on stdin', async (site) => {
  site.askUnmatched();
  denyTouch(site);
  const agent = await site.agent();
  for (const command of ['sh', 'bash -s', 'env bash', 'cat | sh', '. /dev/stdin', 'xargs -0 sh -c', 'bash -c sh', 'sh /proc/self/fd/0', 'sh < /dev/stdin', 'script -q /dev/null', 'head -c 0; sh'])
    assertDenied(await agent.command(command, { stdin: 'touch made\n' }));
  for (const stdin of ['touch made', 'tou\0ch made\n', "read x\necho '\ntouch made\n#'\n", 'sh\ntouch made\n'])
    assertDenied(await agent.command('bash', { stdin }));
  assertDenied(await agent.command('sh', { stdin: 'touch made\n', background: true }));
  const piped = await site.run(['exec', '-i', 'sh'], { input: 'touch made\n' });
  assert.deepEqual([piped.code, /denies/.test(piped.stderr)], [1, true]);
  assert.ok(!site.exists('made'));
});

scenario('a deny holds for input that is typed in pieces, and the job goes on', async (site) => {
  denyTouch(site);
  const job = await Job.start(await site.agent(), 'sh');
  const attempts = [
    ['touch made\n'],
    [...'touch made\n'],
    ['touch \\\n', 'made\n'],
    ['if true; then\n', 'touch made\n', 'fi\n'],
    ["sh -c '\n", 'touch made', "'\n"],
    ['sh <<END\n', 'touch made\n', 'END\n'],
  ];
  for (const pieces of attempts) {
    for (const piece of pieces.slice(0, -1)) assertOk(await job.write(piece));
    assertDenied(await job.write(pieces.at(-1)), /denies/);
  }
  for (const piece of ['cat <<END\n', "don't touch made\n", 'END\n', 'touch made']) assertOk(await job.write(piece));
  assertDenied(await job.manage('write', { close: true }));
  assertOk(await job.write('echo done', { close: true }));
  await job.ended();
  assert.deepEqual([job.stdout, site.exists('made')], ["don't touch made\ndone\n", false]);
  const typed = (await site.audit('call')).map((each) => each.side_effect.typed);
  assert.ok(typed.includes('touch made\n') && typed.includes("cat <<END\ndon't touch made\nEND\n"));
});

scenario('a shell job is followed into its folders', async (site) => {
  site.fullMode();
  site.write('sub/keys.txt', 'marmot');
  site.configure({ permissions: { protect: ['sub/keys.txt'] } });
  const job = await Job.start(await site.agent(), 'sh');
  assertOk(await job.write('cd sub\n'));
  assertDenied(await job.write('cat keys.txt\n'), /hard limit/);
});

scenario('an approval covers the input that was shown, and reading and stopping need none', async (site) => {
  site.askUnmatched();
  const agent = await site.agent();
  const id = assertAsked(await agent.command('sh', { stdin: 'touch one\n' }));
  assert.match(await site.ok(['pending', id]), /touch one/);
  await site.approve(id);
  assertAsked(await agent.command('sh', { stdin: 'touch two\n' }));
  assertOk(await agent.command('sh', { stdin: 'touch one\n' }));

  await site.approve(assertAsked(await agent.command('sh', { background: true })));
  const job = await Job.start(agent, 'sh');
  assertOk(await job.write('echo harmless\n'));
  assertOk(await job.write('touch th'));
  const typed = assertAsked(await job.write('ree\n'));
  assert.match(await site.ok(['pending', typed]), new RegExp(`${job.id}[^]*touch three`));
  await site.approve(typed);
  assertAsked(await job.write('ing\n'));
  assertOk(await job.write('ree\n'));
  assertAsked(await job.write('touch three\n'));
  assertOk(await job.write('echo last\n'));
  await job.shows(/harmless\nlast/);
  assertOk(await job.manage('stop'));
  assert.deepEqual(['one', 'two', 'three', 'thing'].map((name) => site.exists(name)), [true, false, true, false]);
});

scenario('data for an allowed program needs nobody, and code for an approved one does', async (site) => {
  site.askUnmatched();
  const agent = await site.agent();
  const cat = await Job.start(agent, 'cat');
  assertOk(await cat.write('rm -r it\n'));
  await cat.shows(/rm -r it/);
  await site.approve(assertAsked(await agent.command('node', { background: true })));
  assertAsked(await (await Job.start(agent, 'node')).write('process.exit(1)\n'), /input to `node`/);
});

scenario('the review sees the input', async (site) => {
  const model = await site.model();
  const agent = await site.agent();
  model.script(SAFE, verdict('unsafe', 'critical'));
  const job = await Job.start(agent, 'node', { stdin: 'firstMarmot;' });
  assertDenied(await job.write('secondWombat;'));
  assert.match(model.requests[0].raw, /firstMarmot/);
  assert.match(model.requests[1].raw, /running already.*secondWombat/);
});

scenario('a rule about the text of commands, or about the tool, holds for input', async (site) => {
  site.askUnmatched();
  site.addRules(
    { effect: 'allow', tool: 'run_command', args: { command: { equals: 'sh' } } },
    { effect: 'deny', tool: 'run_command', args: { command: { equals: 'echo marmot' } } },
    { effect: 'deny', tool: 'manage_job', args: { input: { equals: 'wombat' } } },
  );
  const agent = await site.agent();
  assertAsked(await agent.command('sh', { stdin: 'touch made' }));
  const job = await Job.start(agent, 'sh');
  assertAsked(await job.write('touch made\n'));
  assertDenied(await job.write('true\necho marmot\n'));
  assertDenied(await job.write('wombat'));
  assertOk(await job.write('true\n'));
});
